// Choosing each token's experts and their weights, and adding up the experts' results by those weights.
#pragma once

#include "fours.cuh"
#include "routing_args.h"

struct route_memory {
    uint64_t keys[ROUTE_MAX_COLUMNS];
    float of_waves[ROUTE_MAX_COLUMNS / WAVE];
};
static_assert(sizeof(route_memory) <= ROUTE_SHARED_BYTES, "the host sizes a chain's shared memory by it");

// Over the threads that take part.
template <typename Team> DEVICE_INLINE float team_softmax(float score, bool takes_part, float *of_waves) {
    const float most = team_reduce<Team, true>(takes_part ? score : -INFINITY, of_waves);
    const float power = takes_part ? expf(score - (most == -INFINITY ? 0 : most)) : 0;
    const float sum = team_reduce<Team, false>(power, of_waves);
    return sum == 0 ? 0 : power / sum;
}

template <tm_unary_function FUNCTION> DEVICE_INLINE float apply(const tm_unary_params &params, float x) {
    const tm_unary_params known = {0, FUNCTION, params.alpha, params.beta};
    return tm_unary_apply(&known, x);
}

// A thread has an element of the row, whose place in the order is the count of those before it.
template <typename Team>
DEVICE_INLINE void route_row(const gpu_route_args &args, int64_t row, route_memory &memory) {
    uint64_t *keys = memory.keys;
    const int column = thread_index();
    const bool exists = column < args.columns;
    float value;
    load_floats<1>(args.x, &value, [&](int) {
        return spot{row * args.x_strides[0] + column * args.x_strides[1], exists};
    });
    if (args.before == ROUTE_SOFTMAX)
        value = team_softmax<Team>(value * args.scale_before, exists, memory.of_waves);
    if (args.before == ROUTE_SIGMOID) value = apply<TM_UNARY_SIGMOID>({}, value);

    const uint64_t key = keys[column] = exists ? tm_top_k_key(args.flags, value, column) : UINT64_MAX;
    Team::sync();
    int rank = 0;
#pragma unroll 1
    for (int first = 0; first < args.columns; first += WAVE)
#pragma unroll
        for (int i = 0; i < WAVE; i++) rank += keys[first + i] < key;
    if (args.order.data && exists && rank < args.listed)
        tm_index_store(args.order.type, args.order.data,
                       row * args.order_strides[0] + rank * args.order_strides[1], column);

    const bool chosen = exists && rank < args.chosen;
    if (args.after == ROUTE_SOFTMAX)
        value = team_softmax<Team>(value * args.scale_after, chosen, memory.of_waves);
    if (args.after == ROUTE_SHARES)
        value /=
            apply<TM_UNARY_CLAMP>(args.clamp, team_reduce<Team, false>(chosen ? value : 0, memory.of_waves));
    value = apply<TM_UNARY_AFFINE>(args.affine, value);
    store_floats<1>(args.weights, &value, [&](int) { return spot{row * args.chosen + rank, chosen}; });
}

// A thread has an element of y, which may be the addend. `wait` returns once the operands may be read.
template <typename Wait> DEVICE_INLINE void mix_part(const gpu_mix_args &args, uint32_t block, Wait wait) {
    constexpr int BATCH = 8;
    const uint32_t across = (args.columns + GPU_BLOCK_THREADS - 1) / GPU_BLOCK_THREADS, row = block / across;
    const int column = (block - row * across) * GPU_BLOCK_THREADS + thread_index();
    wait();
    if (column >= args.columns) return;
    float sum = 0, addend;
    load_floats<1>(args.addend.array, &addend, [&](int) {
        return spot{row * args.addend.stride + column, args.addend.array.data != nullptr};
    });
#pragma unroll 1
    for (int first = 0; first < args.chosen; first += BATCH) {
        const auto place = [&](const int64_t(&strides)[2], int i, int offset) {
            return spot{row * strides[0] + (first + i) * strides[1] + offset, first + i < args.chosen};
        };
        float terms[BATCH], weights[BATCH];
        load_floats<BATCH>(args.terms, terms, [&](int i) { return place(args.term_strides, i, column); });
        load_floats<BATCH>(args.weights, weights, [&](int i) { return place(args.weight_strides, i, 0); });
#pragma unroll
        for (int i = 0; i < BATCH; i++) sum += terms[i] * weights[i];
    }
    sum += addend;
    store_floats<1>(args.y.array, &sum, [&](int) { return spot{row * args.y.stride + column, true}; });
}
