// Matmul in f32 with a few plain rows of weights, such as a router has. Those are too few to fill the chip, so
// a block takes a small square of the output and its threads share out the depth.
#pragma once

#include "fours.cuh"
#include "routing_args.h"

// Weights have left the cache since their last use, and the wait for x can hide fetching them.
template <typename Team> DEVICE_INLINE void prefetch_floats(gpu_array array, int64_t first, int count) {
    constexpr int APART = 16;
#pragma unroll 1
    for (int at = thread_index() * APART; at < count && array.data; at += Team::threads() * APART)
        prefetch_line(array.data + (first + at) * (array.type == TM_TYPE_F32 ? 4 : 2));
}

// COUNT fours of each of ROWS rows, `apart` columns from one to the next. Four i is of row i % ROWS.
template <int ROWS, int COUNT, bool DIRECT> struct router_fours {
    const gpu_router_args &args;
    int column, apart;

    __device__ __forceinline__ void load(gpu_rows from, int top, int rows, four *to) const {
        load_fours<ROWS * COUNT, DIRECT>(from.array, to, [&](int i) {
            const int k = column + i / ROWS * apart;
            return spot{(top + i % ROWS) * from.stride + k, top + i % ROWS < rows && k < args.depth};
        });
    }

    // x with the residual, and COUNT fours of the norm's weights.
    __device__ __forceinline__ void load_inputs(int top, four *x, four *weights) const {
        four residual[ROWS * COUNT] = {};
#pragma unroll
        for (int i = 0; i < COUNT; i++) weights[i] = {{1, 1, 1, 1}};
        if (args.norm_weight.data)
            router_fours<1, COUNT, DIRECT>{args, column, apart}.load({args.norm_weight, 0}, 0, 1, weights);
        load(args.x, top, args.rows, x);
        if (!args.residual.array.data) return;
        load(args.residual, top, args.rows, residual);
#pragma unroll
        for (int i = 0; i < 4 * ROWS * COUNT; i++) x[i / 4].of[i % 4] += residual[i / 4].of[i % 4];
    }
};

template <bool DIRECT>
DEVICE_INLINE void store_inputs(const gpu_router_args &args, int row, int k, float scale) {
    four x, weight;
    const auto store = [&](gpu_rows to) {
        store_floats<4>({to.array.data, TM_TYPE_F32}, x.of, [&](int i) {
            return spot{row * to.stride + k + i, to.array.data != nullptr};
        });
    };
    router_fours<1, 1, DIRECT>{args, k, 0}.load_inputs(row, &x, &weight);
    store(args.sum);
#pragma unroll
    for (int i = 0; i < 4; i++) x.of[i] = x.of[i] * scale * weight.of[i];
    store(args.normalized);
}

// A thread loads BATCH fours of a row together. `wait` returns once the operands may be read.
template <typename Team, int SIDE, int BATCH, bool DIRECT, typename Wait>
DEVICE_INLINE void multiply_square(const gpu_router_args &args, uint32_t block, float *of_waves, Wait wait) {
    // Each row of the square, followed by the row's sum of squares.
    constexpr int WIDTH = SIDE + 1;
    const uint32_t across = (args.columns + SIDE - 1) / SIDE, place = block % across;
    const int top = block / across * SIDE, left = place * SIDE, thread = thread_index();
    if (top == 0) {
        for (int column = left; column < min(left + SIDE, args.columns); column++)
            prefetch_floats<Team>(args.w.array, column * args.w.stride, args.depth);
        prefetch_floats<Team>(args.norm_weight, 0, args.depth);
        prefetch_floats<Team>(args.addend.array, left, 1);
    }
    wait();

    const int own_row = top + thread / SIDE, own_column = left + thread % SIDE;
    const bool has_output = thread < SIDE * SIDE && own_row < args.rows && own_column < args.columns;
    float addend, sums[SIDE * WIDTH] = {};
    load_floats<1>(args.addend.array, &addend, [&](int) {
        return spot{own_row * args.addend.stride + own_column, has_output && args.addend.array.data};
    });
#pragma unroll 1
    for (int k = 4 * thread; k < args.depth; k += 4 * BATCH * Team::threads()) {
        const router_fours<SIDE, BATCH, DIRECT> fours = {args, k, 4 * Team::threads()};
        four x[SIDE * BATCH], w[SIDE * BATCH], weights[BATCH];
        fours.load(args.w, left, args.columns, w);
        fours.load_inputs(top, x, weights);
#pragma unroll
        for (int i = 0; i < 4 * SIDE * BATCH; i++) {
            const int row = i / 4 % SIDE, turn = i / 4 / SIDE;
            const float value = x[i / 4].of[i % 4], weighted = value * weights[turn].of[i % 4];
            sums[row * WIDTH + SIDE] += value * value;
#pragma unroll
            for (int column = 0; column < SIDE; column++)
                sums[row * WIDTH + column] += weighted * w[turn * SIDE + column].of[i % 4];
        }
    }
#pragma unroll
    for (int i = 0; i < SIDE * WIDTH; i++) {
        const float sum = wave_sum(sums[i]);
        if (thread % WAVE == 0) of_waves[thread / WAVE * SIDE * WIDTH + i] = sum;
    }
    Team::sync();

    const auto total = [&](int row, int column) {
        float sum = 0;
#pragma unroll 4
        for (int wave = 0; wave < Team::threads() / WAVE; wave++)
            sum += of_waves[(wave * SIDE + row) * WIDTH + column];
        return sum;
    };
    const auto scale = [&](int row) {
        return args.normalizes ? rsqrtf(__fdividef(total(row, SIDE), (float)args.depth) + args.epsilon) : 1;
    };
    if (has_output) {
        const float value = total(own_row - top, own_column - left) * scale(own_row - top) + addend;
        store_floats<1>(args.y.array, &value, [&](int) {
            return spot{own_row * args.y.stride + own_column, true};
        });
    }
    // The blocks that have the same rows share out storing them.
    const uint32_t fours = args.depth / 4, count = args.normalizes ? min(SIDE, args.rows - top) * fours : 0;
#pragma unroll 1
    for (uint32_t item = place * Team::threads() + thread; item < count; item += across * Team::threads()) {
        const int row = SIDE > 1 ? item / fours : 0;
        store_inputs<DIRECT>(args, top + row, 4 * (item - row * fours), scale(row));
    }
}
