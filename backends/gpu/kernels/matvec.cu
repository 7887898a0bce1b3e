// Tiled matmul for a few rows, where the time goes to reading the weights.
//
// A block takes a run of bands. Waves prefetch their pieces while the kernel before this one is still running.
#include "matvec_run.cuh"

template <decoder_set SET> DEVICE_INLINE void matvec(const gpu_tiled_args &args) {
    extern __shared__ __align__(16) uint8_t memory[];
    let_next_kernel_start();
    const int wave = wave_index(), lane = threadIdx.x % WAVE, steps = args.steps;
    const gpu_product &product = product_of_block(args, blockIdx.x);
    const int first_band = (blockIdx.x - product.first_block) * product.block_bands;
    const int bands = min(product.block_bands, bands_of(product) - first_band);
    const staged_x staged(args, memory);
    const band_run run(args, product, bands, (float *)(memory + staged_bytes(args.rows, steps)));
    const piece mine = run.piece_of(product, (int64_t)first_band * product.band_bytes, wave);
    wave_prefetch(mine.weights, min(mine.bytes, args.prefetch_bytes), lane);
    prefetch_norm_weight(args);
    if (SET == WITH_PLANES) prefetch_run_planes<MATVEC_THREADS>(args, product, 0, first_band, bands);

    wait_for_previous_kernel();
    if (args.x_direct)
        args.norm_weight.data ? stage_x<MATVEC_WAVES, 2, true, true>(args, staged, wave, lane)
                              : stage_x<MATVEC_WAVES, 4, true, false>(args, staged, wave, lane);
    else
        args.norm_weight.data ? stage_x<MATVEC_WAVES, 1, false, true>(args, staged, wave, lane)
                              : stage_x<MATVEC_WAVES, 1, false, false>(args, staged, wave, lane);
    __syncthreads();
    with_decoder<SET>(product, [&](auto decoder) {
        multiply<decltype(decoder)>(args, staged, mine,
                                    origin_of(args, product, mine.matrix).moved(first_band, 0), lane);
    });
    __syncthreads();

    for (int item = threadIdx.x; item < bands * TILE_ROWS * args.rows; item += MATVEC_THREADS) {
        output out(args, product, first_band, bands, item);
        if (!out.inside) continue;
        out.load_addend(product);
        float sum = 0, up = 0;
        run.add_up(product, out.band, out.row, out.inner, sum, up);
        out.store(out.value(args, product, row_scale(args, staged, out.row), sum, up));
    }
}

// Two blocks fit a multiprocessor, so the next kernel's can start beside this one's.
KERNEL(matvec, gpu_tiled_args, MATVEC_THREADS, 2) {
    matvec<WITHOUT_PLANES>(args);
}

KERNEL(matvec_planes, gpu_tiled_args, MATVEC_THREADS, 2) {
    matvec<WITH_PLANES>(args);
}
