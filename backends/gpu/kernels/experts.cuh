// What the tiled expert matmuls share: a pair's operands, and the ops fused after its sums.
#pragma once

#include "expert_args.h"
#include "products.cuh"

DEVICE_INLINE int64_t pair_offset(const gpu_expert_args &args, const int64_t (&strides)[2], uint32_t pair) {
    const uint32_t token = pair / args.chosen;
    return token * strides[0] + (pair - token * args.chosen) * strides[1];
}

// Volatile, so that a guess made before the wait leaves nothing stale in a cache.
DEVICE_INLINE int64_t index_of(const gpu_expert_args &args, int pair) {
    const gpu_array indices = args.experts.indices;
    const int64_t at = pair_offset(args, args.index_strides, pair);
    return indices.type == TM_TYPE_I32 ? ((const volatile int32_t *)indices.data)[at]
                                       : ((const volatile int64_t *)indices.data)[at];
}

DEVICE_INLINE int expert_at(const gpu_expert_args &args, int64_t index) {
    int64_t unused = 0;
    return (int)(add_table_row(args.experts, index, unused) ? index : args.experts.table_rows);
}

DEVICE_INLINE int expert_of(const gpu_expert_args &args, int pair) {
    return expert_at(args, index_of(args, pair));
}

DEVICE_INLINE bool has_weights(const gpu_expert_args &args, int expert) {
    return expert < args.experts.table_rows;
}

DEVICE_INLINE uint8_t *float_address(gpu_array array, int64_t index) {
    return array.data + index * (array.type == TM_TYPE_F32 ? 4 : 2);
}

// The arguments of a matmul in which every row of x is this pair's.
DEVICE_INLINE gpu_tiled_args with_row_of(const gpu_expert_args &args, int pair) {
    gpu_tiled_args tiled = args.tiled;
    tiled.x.data = float_address(tiled.x, pair_offset(args, args.x_strides, pair));
    tiled.x_stride = 0;
    tiled.rows = 1;
    tiled.normalizes = false;
    return tiled;
}

DEVICE_INLINE float bias_of(const gpu_expert_args &args, int matrix, int expert, int column) {
    float bias;
    load_floats<1>(args.biases[matrix], &bias, [&](int) {
        return spot{expert * args.bias_strides[matrix] + column, args.biases[matrix].data &&
                                                                     has_weights(args, expert) &&
                                                                     column < args.tiled.products[0].columns};
    });
    return bias;
}

DEVICE_INLINE float expert_glu(const gpu_expert_args &args, float gate, float up) {
    return gated(args.tiled, tm_glu_gate(&args.glu, gate), tm_glu_up(&args.glu, up));
}

// From an output's sums, with their biases.
DEVICE_INLINE void store_pair(const gpu_expert_args &args, int pair, int column, float sum, float up) {
    const gpu_product &product = args.tiled.products[0];
    if (product.gated) sum = expert_glu(args, sum, up);
    store_floats<1>(product.y, &sum, [&](int) {
        return spot{pair * product.y_stride + column, column < product.columns};
    });
}

// How many of the block's threads before this one say yes. It starts with a barrier.
DEVICE_INLINE int count_before(bool yes, int &out_total) {
    __shared__ int of_wave[EXPERT_THREADS / WAVE];
    const int wave = threadIdx.x / WAVE, lane = threadIdx.x % WAVE;
    const auto votes = wave_vote(yes);
    __syncthreads();
    if (lane == 0) of_wave[wave] = __popcll(votes);
    __syncthreads();
    int before = __popcll(votes & ((1ULL << lane) - 1));
    out_total = 0;
#pragma unroll
    for (int other = 0; other < EXPERT_THREADS / WAVE; other++) {
        out_total += of_wave[other];
        before += other < wave ? of_wave[other] : 0;
    }
    return before;
}
