// What the attention kernels share: where a row is, and merging its parts.
//
// A part is "spilled" as its highest score, its total weight, two spare floats and its sums.
#pragma once

#include "attention_args.h"
#include "fours.cuh"

constexpr int ATTENTION_THREADS = ATTENTION_WAVES * WAVE, DECODE_WAVES = GPU_BLOCK_THREADS / WAVE;

// One row's place in the operands.
struct place {
    int batch, head, query;

    __device__ int64_t in(const gpu_attention_operand &operand) const {
        return batch * operand.strides[0] + head * operand.strides[1] + query * operand.strides[2];
    }
};

// `unit` counts batches times key heads. Rows past the end repeat the last one, and are never stored.
DEVICE_INLINE place place_of(const gpu_attention_args &args, int unit, int row) {
    row = min(row, args.queries * args.group - 1);
    return {unit / args.key_heads, unit % args.key_heads * args.group + row % args.group, row / args.group};
}

DEVICE_INLINE float weight_of(float score, float peak) {
    return __expf(score - (peak == -INFINITY ? 0 : peak));
}

struct output_row {
    gpu_array y;
    int head;

    __device__ __forceinline__ output_row(const gpu_attention_args &args, place row)
        : y(array_from(args.y.array, row.in(args.y))), head(row.head) {}

    // Stores four columns from their sums, the row's highest score and its total weight.
    __device__ __forceinline__ void store(const gpu_attention_args &args, int column, four sums, float peak,
                                          float total) const {
        if (args.sinks.data)
            total += weight_of(tm_float_load(args.sinks.type, args.sinks.data, head * args.sink_stride), peak);
        const float scale = peak == -INFINITY ? 0 : 1 / total;
        for (float &sum : sums.of) sum *= scale;
        float_store_four(y, column * args.y.strides[3], args.y.strides[3], args.value_size - column, sums);
    }
};

DEVICE_INLINE float *partial_of(const gpu_attention_args &args, int unit, int row, int split) {
    const int floats = spilled_floats(args.value_size);
    return args.partials + (((int64_t)unit * args.queries * args.group + row) * args.splits + split) * floats;
}

// Merges four columns of `count` spilled forms of one row, which lie `stride` floats apart.
template <int UNROLL>
DEVICE_INLINE four merge(const float *first, int count, int stride, int column, float &out_peak,
                         float &out_total) {
    four sums = {};
    out_peak = -INFINITY;
    out_total = 0;
    for (int start = 0; start < count; start += UNROLL) {
        float2 heads[UNROLL];
        float4 parts[UNROLL];
#pragma unroll
        for (int i = 0; i < UNROLL; i++) {
            const float *from = first + (start + i) * stride;
            heads[i] = start + i < count ? *(const float2 *)from : float2{-INFINITY, 0};
            parts[i] = start + i < count ? *(const float4 *)(from + 4 + column) : float4{};
        }
        float peak = out_peak;
#pragma unroll
        for (int i = 0; i < UNROLL; i++) peak = fmaxf(peak, heads[i].x);
        const float old = weight_of(out_peak, peak);
        for (float &sum : sums.of) sum *= old;
        out_total *= old;
        out_peak = peak;
#pragma unroll
        for (int i = 0; i < UNROLL; i++) {
            const float added = weight_of(heads[i].x, peak);
            sums = {{sums.of[0] + parts[i].x * added, sums.of[1] + parts[i].y * added,
                     sums.of[2] + parts[i].z * added, sums.of[3] + parts[i].w * added}};
            out_total += heads[i].y * added;
        }
    }
    return sums;
}

DEVICE_INLINE void spill_four(float *row, int column, four sums, float peak, float total) {
    if (column == 0) *(float2 *)row = {peak, total};
    *(float4 *)(row + 4 + column) = {sums.of[0], sums.of[1], sums.of[2], sums.of[3]};
}

// Merges four columns of the `count` parts that waves spilled, and stores them or leaves them to merge_splits.
template <int UNROLL>
DEVICE_INLINE void merge_waves(const gpu_attention_args &args, const float *first, int count, int stride,
                               int unit, int row, int split, int column) {
    if (row >= args.queries * args.group || column >= args.value_size) return;
    float peak, total;
    const four sums = merge<UNROLL>(first, count, stride, column, peak, total);
    if (args.splits == 1)
        output_row(args, place_of(args, unit, row)).store(args, column, sums, peak, total);
    else
        spill_four(partial_of(args, unit, row, split), column, sums, peak, total);
}

// A wave merges the splits of one row, in a fixed order. Rows are counted through all units. `wait` returns
// once the splits may be read.
template <typename Wait>
DEVICE_INLINE void merge_splits(const gpu_attention_args &args, int index, int lane, Wait wait) {
    const int rows = args.queries * args.group, unit = index / rows, row = index - unit * rows;
    const float *first = partial_of(args, unit, row, 0);
    const output_row to(args, place_of(args, unit, row));
    wait();
    if (unit >= args.units) return;
    for (int column = 4 * lane; column < args.value_size; column += 4 * WAVE) {
        float peak, total;
        const four sums = merge<16>(first, args.splits, spilled_floats(args.value_size), column, peak, total);
        to.store(args, column, sums, peak, total);
    }
}
