// What the two matmuls for many rows share: how the work is divided, and storing its sums.
//
// A unit of work is panel_rows rows by two bands for each wave: neighbours, or the same band of a GLU's two
// matrices. Where that leaves multiprocessors idle the depth is split too.
#pragma once

#include "products.cuh"

DEVICE_INLINE int unit_count(const gpu_tiled_args &args) {
    return args.blocks * args.splits * args.row_blocks;
}

struct gemm_unit {
    const gpu_product &product;
    int first_row, split, first_band, first_chunk, chunks;

    // Units that share weights are neighbours, so they run together and the weights are read from memory once.
    __device__ __forceinline__ gemm_unit(const gpu_tiled_args &args, uint32_t index)
        : product(product_of_block(args, index / (args.row_blocks * args.splits))) {
        first_row = index % args.row_blocks * args.panel_rows;
        split = index / args.row_blocks % args.splits;
        first_band = (index / (args.row_blocks * args.splits) - product.first_block) * product.block_bands;
        first_chunk = split * args.split_steps * STEP_CHUNKS;
        chunks = min(args.split_steps * STEP_CHUNKS, args.depth / CHUNK_COLUMNS - first_chunk);
    }

    __device__ __forceinline__ int band(int wave, int which) const {
        return first_band + wave + (product.gated ? 0 : which * GEMM_WAVES);
    }

    // Past the last band it gives that one.
    __device__ __forceinline__ const uint8_t *weights(int wave, int which) const {
        return (which && product.gated ? product.up : product.weights) +
               (int64_t)min(band(wave, which), bands_of(product) - 1) * product.band_bytes +
               first_chunk * product.chunk_bytes;
    }

    __device__ __forceinline__ step_place place(const gpu_tiled_args &args, int wave, int which,
                                                int expert) const {
        return origin_of(args, product, which && product.gated, expert)
            .moved(band(wave, which), first_chunk * CHUNK_COLUMNS);
    }

    // Of the unit's sums: the output, or its split's part of the partial sums.
    __device__ __forceinline__ gpu_array destination(const gpu_tiled_args &args) const {
        if (args.splits == 1) return product.y;
        return {(uint8_t *)(args.partials + split * args.rows * args.partial_columns + product.first_column),
                TM_TYPE_F32};
    }

    __device__ __forceinline__ int64_t destination_stride(const gpu_tiled_args &args) const {
        return args.splits == 1 ? product.y_stride : args.partial_columns;
    }

    __device__ __forceinline__ const uint8_t *panels(const gpu_tiled_args &args) const {
        return args.panels +
               ((int64_t)first_row * args.steps * STEP_CHUNKS + (int64_t)first_chunk * args.panel_rows) *
                   PANEL_ROW_BYTES;
    }
};

// A lane's sums for ROWS rows by a band: products of wave_multiply's shape, one after another.
template <int ROWS> constexpr int BAND_SUMS = ROWS *TILE_ROWS / WAVE;

// The place in those of the lane's row `i`, at one half of the band.
DEVICE_INLINE constexpr int sum_of(int i, int half) {
    return i / MMA_RUN * MMA_SUMS + half * MMA_RUN + i % MMA_RUN;
}

// `sums` has each of the wave's bands.
template <int ROWS>
DEVICE_INLINE void store_sums(const gpu_tiled_args &args, int index, float (*sums)[BAND_SUMS<ROWS>]) {
    // Found again here, so that none of it takes registers while the sums are made.
    const int wave = wave_index(), lane = thread_index() % WAVE;
    const gemm_unit unit(args, wave_read(index, 0));
    constexpr int PIECE =
        BAND_SUMS<ROWS> < 32 ? BAND_SUMS<ROWS> : 32; // values whose loads are in flight together
    const gpu_product &product = unit.product;
    const int first_row = unit.first_row + mma_member(lane) * MMA_RUN;
    const bool whole = args.splits == 1;
    if (whole) {
        float scales[(ROWS + WAVE - 1) / WAVE];
        load_floats<(ROWS + WAVE - 1) / WAVE>({(uint8_t *)args.row_scales, TM_TYPE_F32}, scales, [&](int i) {
            const int row = unit.first_row + i * WAVE + lane;
            return spot{row, row < args.rows};
        });
#pragma unroll
        for (int i = 0; i < ROWS / MMA_MEMBERS; i++) {
            const float scale =
                wave_read(scales[mma_offset(i) / WAVE], mma_offset(i) % WAVE + mma_member(lane) * MMA_RUN);
#pragma unroll
            for (int j = 0; j < 2 * MMA_HALVES; j++) sums[j % 2][sum_of(i, j / 2)] *= scale;
        }
        if (product.gated)
#pragma unroll
            for (int i = 0; i < BAND_SUMS<ROWS>; i++) sums[0][i] = gated(args, sums[0][i], sums[1][i]);
    }
    const gpu_array to = unit.destination(args);
    const int64_t stride = unit.destination_stride(args);
#pragma unroll
    for (int which = 0; which < 2; which++) {
        if (which && whole && product.gated) break;
        const int column = unit.band(wave, which) * TILE_ROWS + mma_group(lane);
        const int shift = which && product.gated ? bands_of(product) * TILE_ROWS : 0;
        const int columns = product.columns - column;
#pragma unroll
        for (int first = 0; first < BAND_SUMS<ROWS>; first += PIECE) {
            const int top = wave_read(first_row + first / MMA_SUMS * MMA_GROUPS, lane),
                      rows = args.rows - top; // opaque: else all addresses are kept at once
            const auto place = [&](int i, int64_t row_stride) {
                const int row = i / MMA_SUMS * MMA_GROUPS + i % MMA_RUN,
                          across = i % MMA_SUMS / MMA_RUN * MMA_GROUPS;
                return spot{top * row_stride + column + shift + row * row_stride + across,
                            row < rows && across < columns};
            };
            if (whole && product.addend.data) {
                float addends[PIECE];
                load_floats<PIECE>(product.addend, addends,
                                   [&](int i) { return place(i, product.addend_stride); });
#pragma unroll
                for (int i = 0; i < PIECE; i++) sums[which][first + i] += addends[i];
            }
            store_floats<PIECE>(to, sums[which] + first, [&](int i) { return place(i, stride); });
        }
    }
}
