// Ops that reduce along a row: one block a row, which reads it again from the cache for each pass.
#include "common.cuh"

// Up to four neighbouring columns.
struct columns {
    int64_t first, count;
};

// One row of the operands.
struct row_access {
    const gpu_row_args &args;
    tm_offsets at;

    __device__ four load(gpu_array array, int operand, columns part) const {
        const int64_t stride = args.column_strides.of[operand];
        return float_load_four(array, at.of[operand] + part.first * stride, stride, part.count);
    }

    // In an order that depends on the shape alone.
    template <typename Body> __device__ void read(Body body) const {
        for (int64_t first = 4 * threadIdx.x; first < args.columns; first += 4 * blockDim.x)
            body(columns{first, args.columns - first});
    }

    // Stores what `body` gives. The first part is short if that aligns the others. A long row's end comes
    // first, since the cache still has it.
    template <typename Body> __device__ void write(Body body) const {
        const int64_t stride = args.column_strides.of[0];
        const int early =
            (int)(((uintptr_t)args.y.data >> (args.y.type == TM_TYPE_F32 ? 2 : 1)) + at.of[0]) & 3;
        const int64_t last = ((args.columns + early - 1) & ~3) - early;
        for (int64_t start = last - 4 * threadIdx.x; start > -4; start -= 4 * blockDim.x) {
            const int64_t first = tm_max(start, 0);
            const columns part = {first, tm_min(start + 4, args.columns) - first};
            float_store_four(args.y, at.of[0] + first * stride, stride, part.count, body(part));
        }
    }
};

KERNEL(rms_norm, gpu_row_args, 1024) {
    start_in_order();
    for (int64_t index = blockIdx.x; index < args.rows.count; index += gridDim.x) {
        const row_access row = {args, tm_loop_offsets(&args.rows, index)};
        float squares = 0;
        row.read([&](columns part) {
            for (const float x : row.load(args.x, 1, part).of) squares += x * x;
        });
        const float scale = rsqrtf(block_reduce<false>(squares) / (float)args.columns + args.constant);
        row.write([&](columns part) {
            four x = row.load(args.x, 1, part);
            const four weight = args.other.data ? row.load(args.other, 2, part) : four{{1, 1, 1, 1}};
#pragma unroll
            for (int i = 0; i < 4; i++) x.of[i] = x.of[i] * scale * weight.of[i];
            return x;
        });
    }
}

DEVICE_INLINE four scores_at(const row_access &row, columns part) {
    const gpu_row_args &args = row.args;
    four x = row.load(args.x, 1, part);
    const four mask = args.other.data ? row.load(args.other, 2, part) : four{};
#pragma unroll
    for (int i = 0; i < 4; i++) x.of[i] = i < part.count ? fmaf(x.of[i], args.constant, mask.of[i]) : -INFINITY;
    return x;
}

// What is taken off scores whose largest is `peak`.
DEVICE_INLINE float base_of(float peak) {
    return peak == -INFINITY ? 0 : peak;
}

KERNEL(softmax, gpu_row_args, 1024) {
    start_in_order();
    for (int64_t index = blockIdx.x; index < args.rows.count; index += gridDim.x) {
        const row_access row = {args, tm_loop_offsets(&args.rows, index)};
        const float sink =
            args.sinks.data ? tm_float_load(args.sinks.type, args.sinks.data, row.at.of[3]) : -INFINITY;
        float own_peak = sink, sum = 0;
        row.read([&](columns part) {
            const four scores = scores_at(row, part);
            const float before = own_peak;
            for (const float score : scores.of) own_peak = fmaxf(own_peak, score);
            sum *= expf(before - base_of(own_peak));
            for (const float score : scores.of) sum += expf(score - base_of(own_peak));
        });
        const float base = base_of(block_reduce<true>(own_peak));
        sum = block_reduce<false>(sum * expf(own_peak - base)) + expf(sink - base);
        const float scale = sum == 0 ? 0 : 1 / sum;
        row.write([&](columns part) {
            four scores = scores_at(row, part);
            for (float &score : scores.of) score = expf(score - base) * scale;
            return scores;
        });
    }
}
