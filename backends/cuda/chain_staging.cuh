// The phase before a held matmul: it rounds x to 16 bits, in the order in which that one's lanes load it.
//
// A wave takes a step of a row. If x is the result of a split matmul, it first adds up the splits, which saves
// that matmul a phase.
#pragma once

#include "kernels/held_args.h"
#include "kernels/panels.cuh"

// A step is, for each 8 rows and each 32 columns, 16 bytes from each lane of a wave. See tiles.h for which.
enum { HELD_TILES = HELD_ROWS / MMA_GROUPS, HELD_PIECES = 2 * STEP_CHUNKS };

DEVICE_INLINE uint4 *held_piece(const gpu_tiled_args &args, int step, int tile, int piece, int lane) {
    return (uint4 *)args.panels + ((step * HELD_TILES + tile) * HELD_PIECES + piece) * WAVE + lane;
}

// For each row: what undoes the step's shift into f16's range, and the step's sum of squares.
DEVICE_INLINE float *held_units(const gpu_tiled_args &args, int step) {
    return (float *)(args.panels + args.steps * HELD_STEP_BYTES + step * HELD_NOTE_BYTES);
}

DEVICE_INLINE float *held_squares(const gpu_tiled_args &args, int step) {
    return held_units(args, step) + HELD_ROWS;
}

// As f16s, for each chunk: the sum of the 16 columns of lane `lane` of a tile that starts at `first_row`.
DEVICE_INLINE uint16_t *held_run_sums(const gpu_tiled_args &args, int step, int first_row, int lane) {
    return (uint16_t *)(held_squares(args, step) + HELD_ROWS) + (first_row * MMA_MEMBERS + lane) * STEP_CHUNKS;
}

// `source` is the split matmul, or null. `wait` returns once the operands may be read.
template <typename Wait>
DEVICE_INLINE void stage_step(const gpu_tiled_args &args, const gpu_tiled_args *source, uint32_t item, int lane,
                              Wait wait) {
    const int row = item / args.steps, step = item - row * args.steps, column = step * STEP_COLUMNS + 8 * lane;
    const bool inside = row < args.rows && column < args.depth, weighted = args.norm_weight.data;
    const gpu_array x = array_from(args.x, row * args.x_stride + column),
                    weight = array_from(args.norm_weight, column);
    uint4 *const to = settled(held_piece(args, step, row / MMA_GROUPS, lane / 8 * 2 + lane % 2,
                                         mma_lane(row % MMA_GROUPS, lane % 8 / 2)));
    if (inside && weighted) prefetch_line(weight.data);
    wait();
    if (row >= args.rows) return;
    four values[2], weights[2];
    load_fours<2>({weight.data, weighted ? weight.type : TM_TYPE_F32}, weights, [&](int i) {
        return spot{4 * i, inside && weighted};
    });
    if (source)
        finish_fours<2>(*source, source->products[0], row, column, inside, values, [] {});
    else
        load_fours<2>(x, values, [&](int i) { return spot{4 * i, inside}; });
    float squares = 0, peak = 0, scaled[8];
#pragma unroll
    for (int i = 0; i < 8; i++) {
        const float value = inside ? values[i / 4].of[i % 4] : 0;
        squares += value * value;
        scaled[i] = weighted ? value * weights[i / 4].of[i % 4] : value;
        peak = fmaxf(peak, fabsf(scaled[i]));
    }
    // With room for the sum of a run.
    const range_shift shift = shift_for(wave_max_size(peak));
    const float into = shift.into / LANE_COLUMNS, back = shift.back * LANE_COLUMNS;
    uint32_t pairs[4];
    float run_sum = 0;
#pragma unroll
    for (int i = 0; i < 4; i++) {
        pairs[i] = pair_as(wants_bf16(args), scaled[2 * i] * into, scaled[2 * i + 1] * into);
        run_sum += pair_half(pairs[i], 0) + pair_half(pairs[i], 1);
    }
    *to = {pairs[0], pairs[1], pairs[2], pairs[3]};
    run_sum += value_across(run_sum, 1);
    if (lane % 2) held_run_sums(args, step, row, lane % 8 / 2)[lane / 8] = (uint16_t)pair_of<false>(run_sum, 0);
    if (args.normalizes) squares = wave_sum(squares);
    if (lane < 2) (lane ? held_squares(args, step) : held_units(args, step))[row] = lane ? squares : back;
}

// The steps are spread over as many blocks as there are.
template <typename Wait>
DEVICE_INLINE void run_staging(const gpu_tiled_args &args, const gpu_tiled_args *source, Wait wait) {
    const int first = wave_index() * gridDim.x + gridDim.x - 1 - blockIdx.x;
#pragma unroll 1
    for (int item = first; item == first || item < args.rows * args.steps; item += CHAIN_WAVES * gridDim.x)
        stage_step(args, source, item, thread_index() % WAVE, [&] {
            if (item == first) wait();
        });
}
