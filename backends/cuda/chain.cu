// The build compiles this once for each CHAIN_NAME and CHAIN_ROWS, since each takes a while. Other GPUs than
// Hopper get empty modules, and run each phase as a kernel of its own.
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
#include "chain.cuh"

#define CHAIN_KERNEL(name, args_type) KERNEL(name, args_type, CHAIN_THREADS, 1)

#if CHAIN_ROWS < 128
CHAIN_KERNEL(CHAIN_NAME, gpu_chain_args) {
    run_chain<CHAIN_ROWS, ALL_DECODERS>(args);
}
#else
// So many rows are never chained, and a graph keeps all of each kernel's arguments on the device. So these take
// only the start of a gpu_chain_args.
struct one_phase_args {
    uint64_t words[(offsetof(gpu_chain_args, words) + sizeof(gpu_tiled_args)) / sizeof(uint64_t)];
};

CHAIN_KERNEL(CHAIN_NAME, one_phase_args) {
    run_chain<CHAIN_ROWS, WITHOUT_PLANES>((const gpu_chain_args &)args);
}

CHAIN_KERNEL(chain_128_planes, one_phase_args) {
    run_chain<CHAIN_ROWS, WITH_PLANES>((const gpu_chain_args &)args);
}
#endif
#endif
