// Gathers consecutive launches into chains (kernels/chain_args.h), on a GPU that has them.
#pragma once

#include "emit.h"
#include "kernels/chain_args.h"

// A launch, and what it would be in a chain.
typedef struct gpu_phase {
    chain_kind kind;
    gpu_kernel kernel;       // its own, or GPU_KERNEL_COUNT if it has none
    gpu_kernel chain_kernel; // the one that can run it, or 0 if all can
    int64_t blocks;
    int threads, shared_bytes;
    const void *args;
    size_t args_bytes; // that are in use
    bool chains;       // it can join a chain
    bool weights_change;
    bool follows;         // see chain_phase. It must be the phase that gpu_chain_last gives.
    int64_t weight_bytes; // of a matvec
    int work_bytes;       // of a chain's shared memory
} gpu_phase;

struct gpu_chain {
    gpu_kernel kernel; // 0 until a phase decides it
    int words;

    gpu_phase phases[CHAIN_PHASES];
    gpu_chain_args args;
    gpu_rotate_args spare; // a phase's own kernel is given whole arguments, which may reach this far
};

// Makes the emitter gather its launches in `chain`, until gpu_chain_detach. That launches what is left,
// unless `status` is an error, which it passes on.
void gpu_chain_attach(gpu_emitter *emitter, gpu_chain *chain);
tm_status gpu_chain_detach(gpu_emitter *emitter, tm_status status);
tm_status gpu_emit_phase(gpu_emitter *emitter, const gpu_phase *phase);

// The phase that one with these arguments would come right after in a chain, or NULL.
const gpu_phase *gpu_chain_last(const gpu_emitter *emitter, const gpu_phase *next);

bool gpu_has_chains(const tm_device *device);
