#include "router.cuh"
#include "routing.cuh"

template <int SIDE, bool DIRECT> DEVICE_INLINE void router(const gpu_router_args &args) {
    extern __shared__ __align__(16) float of_waves[];
    let_next_kernel_start();
    multiply_square<whole_block, SIDE, 1, DIRECT>(args, blockIdx.x, of_waves,
                                                  [] { wait_for_previous_kernel(); });
}

KERNEL(router_dots, gpu_router_args, ROUTER_MAX_THREADS, 1) {
    args.direct ? router<1, true>(args) : router<1, false>(args);
}

KERNEL(router_squares, gpu_router_args, GPU_BLOCK_THREADS) {
    router<ROUTER_SQUARE, true>(args);
}

KERNEL(route, gpu_route_args, ROUTE_MAX_COLUMNS) {
    __shared__ __align__(16) route_memory memory;
    start_in_order();
    route_row<whole_block>(args, blockIdx.x, memory);
}

KERNEL(mix, gpu_mix_args, GPU_BLOCK_THREADS) {
    let_next_kernel_start();
    mix_part(args, blockIdx.x, [] { wait_for_previous_kernel(); });
}
