// A thread writes four columns of a few heads to its token's slot. It holds them as runs, a head after another.
#include "paged_args.h"
#include "quantizer.cuh"

constexpr int HEADS = PAGED_WRITE_HEADS, VALUES = 4 * HEADS, RUNS = VALUES / RUN_LENGTH;

// A thread's part of x or the cache. A direct operand has aligned rows of whole fours.
struct head_fours {
    const gpu_attention_operand &operand;
    int64_t start;
    int heads, columns; // that exist

    // Those past the last repeat it, so that no branch keeps the loads apart.
    __device__ int64_t index(int i) const {
        return start + min(i / 4, heads - 1) * operand.strides[1] +
               min(i % 4, columns - 1) * operand.strides[3];
    }
    __device__ bool has(int i) const {
        return i / 4 < heads && i % 4 < columns;
    }
};

template <int BITS> DEVICE_INLINE uint32_t *word_of(run_codes (&runs)[RUNS], int i) {
    return runs[i / RUN_LENGTH].words + i % RUN_LENGTH * BITS / 32;
}

template <int BITS> DEVICE_INLINE void load_heads(const head_fours &from, run_codes (&runs)[RUNS]) {
    const uint8_t *data = from.operand.array.data;
    if (from.operand.direct) {
#pragma unroll
        for (int i = 0; i < VALUES; i += 4)
            tm_lanes_copy(TM_TYPE_U8, BITS / 2, word_of<BITS>(runs, i), data + from.index(i) * (BITS / 8));
        return;
    }
#pragma unroll
    for (int i = 0; i < VALUES; i++) {
        uint32_t &word = *word_of<BITS>(runs, i);
        word = (i * BITS % 32 ? word : 0) | (uint32_t)tm_field_load(BITS, data, from.index(i)) << i * BITS % 32;
    }
}

template <int BITS> DEVICE_INLINE void store_heads(const head_fours &to, run_codes (&runs)[RUNS]) {
    uint8_t *data = to.operand.array.data;
    if (to.operand.direct) {
#pragma unroll
        for (int i = 0; i < VALUES; i += 4)
            if (to.has(i))
                tm_lanes_copy(TM_TYPE_U8, BITS / 2, data + to.index(i) * (BITS / 8), word_of<BITS>(runs, i));
        return;
    }
#pragma unroll
    for (int i = 0; i < VALUES; i++)
        if (to.has(i)) tm_field_store(BITS, data, to.index(i), *word_of<BITS>(runs, i) >> i * BITS % 32, false);
}

// A cache of 8 bits has no use for the smallest quotients, so it may take the quick way.
DEVICE_INLINE void divide(const float (&scales)[HEADS], bool is_narrow, float (&values)[VALUES]) {
    float peak = 0;
#pragma unroll
    for (const float value : values) peak = max_or_nan(peak, fabsf(value));
#pragma unroll
    for (const float scale : scales) is_narrow &= is_ordinary(scale, peak);
    if (is_narrow) {
#pragma unroll
        for (int i = 0; i < VALUES; i++)
            values[i] = exact_quotient(values[i], scales[i / 4], 1 / scales[i / 4]);
    } else {
#pragma unroll
        for (int i = 0; i < VALUES; i++) values[i] = tm_steps_in(values[i], scales[i / 4]);
    }
}

// Stores the right code over each of `nans`. Only one that is not scaled keeps its sign.
DEVICE_INLINE void mend_nans(const head_fours &x, const head_fours &cache, bool is_scaled, uint32_t nans) {
    const gpu_array from = x.operand.array, to = cache.operand.array;
#pragma unroll 1
    for (; nans; nans &= nans - 1) {
        const int i = __ffs(nans) - 1;
        const bool negative =
            !is_scaled && (tm_code_load(from.type, from.data, x.index(i)) & tm_sign_bit(from.type));
        if (cache.has(i)) tm_code_store(to.type, to.data, cache.index(i), tm_nan_code(to.type, negative));
    }
}

KERNEL(paged_write, gpu_paged_write_args, GPU_BLOCK_THREADS, 4) {
    start_in_order();
    const int64_t fours = (args.size + 3) / 4, groups = (args.heads + HEADS - 1) / HEADS;
    const int64_t *x_strides = args.x.strides, *strides = args.cache.strides;
    const tm_type x_type = args.x.array.type, cache_type = args.cache.array.type;
    const int64_t item = grid_thread(), line = quotient(item, fours), token = quotient(line, groups);
    if (token >= args.tokens) return;
    const int64_t column = 4 * (item - line * fours), head = HEADS * (line - token * groups);
    const int64_t given =
        tm_index_load(args.slots.indices.type, args.slots.indices.data, token * args.slot_stride);
    const head_fours x = {args.x, token * x_strides[2] + head * x_strides[1] + column * x_strides[3],
                          (int)tm_min(args.heads - head, HEADS), (int)tm_min(args.size - column, 4)};
    float scales[HEADS], values[VALUES];
#pragma unroll
    for (int h = 0; h < HEADS; h++) scales[h] = tm_head_scale(&args.scales, head + min(h, x.heads - 1));
    run_codes runs[RUNS];
    x_type == TM_TYPE_F32 ? load_heads<32>(x, runs) : load_heads<16>(x, runs);
    int64_t slot = 0;
    if (!add_table_row(args.slots, given, slot)) return;
    const int64_t page = quotient(slot, args.page_size);
    const head_fours cache = {args.cache,
                              page * strides[0] + head * strides[1] +
                                  (slot - page * args.page_size) * strides[2] + column * strides[3],
                              x.heads, x.columns};
    const bool converts = x_type != cache_type || args.scales.data;
    if (converts) decode_runs<FLOATS>(x_type, runs, values);
    if (args.scales.data) divide(scales, cache_type > TM_TYPE_BF16, values);
    const uint32_t nans = converts ? nan_lanes<VALUES>(values) : 0;
    with_constant<TM_TYPE_BF16, TM_TYPE_F16, TM_TYPE_E4M3, TM_TYPE_E5M2, TM_TYPE_E4M3FNUZ, TM_TYPE_E5M2FNUZ,
                  TM_TYPE_F32>(cache_type, [&](auto type) {
        if (converts) encode_runs<CONSTANT_OF(type)>(values, runs);
        store_heads<tm_bits<CONSTANT_OF(type)>::value>(cache, runs);
    });
    mend_nans(x, cache, args.scales.data, nans);
}
