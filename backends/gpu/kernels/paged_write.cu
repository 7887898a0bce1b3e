// A thread writes four columns of a few heads to its token's slot.
#include <tm/kit/quantize.h>

#include "paged_args.h"
#include "run_codec.cuh"

struct four_codes {
    uint32_t of[4];
};

template <int BITS> struct alignas(BITS / 2) packed_four { uint32_t words[BITS / 8]; };

// A direct operand has aligned rows of whole fours. Of another, the codes past `count` repeat the last. So do
// the heads past `heads`, so that no branch keeps the loads apart.
template <int BITS>
DEVICE_INLINE void load_codes(const gpu_attention_operand &from, int64_t at, int heads, int64_t count,
                              four_codes (&codes)[PAGED_WRITE_HEADS]) {
    const auto start = [&](int head) { return at + min(head, heads - 1) * from.strides[1]; };
    if (from.direct) {
#pragma unroll
        for (int h = 0; h < PAGED_WRITE_HEADS; h++) {
            const packed_four<BITS> packed =
                *(const packed_four<BITS> *)(from.array.data + start(h) * (BITS / 8));
#pragma unroll
            for (int i = 0; i < 4; i++)
                codes[h].of[i] = packed.words[i * BITS / 32] >> i * BITS % 32 & ~0U >> (32 - BITS);
        }
        return;
    }
#pragma unroll
    for (int i = 0; i < 4 * PAGED_WRITE_HEADS; i++)
        codes[i / 4].of[i % 4] = (uint32_t)tm_field_load(
            BITS, from.array.data, start(i / 4) + tm_min(i % 4, count - 1) * from.strides[3]);
}

template <int BITS>
DEVICE_INLINE void store_codes(const gpu_attention_operand &to, int64_t at, int64_t count, four_codes codes) {
    if (to.direct) {
        packed_four<BITS> packed = {};
#pragma unroll
        for (int i = 0; i < 4; i++) packed.words[i * BITS / 32] |= codes.of[i] << i * BITS % 32;
        *(packed_four<BITS> *)(to.array.data + at * (BITS / 8)) = packed;
        return;
    }
#pragma unroll
    for (int i = 0; i < 4; i++)
        if (i < count) tm_field_store(BITS, to.array.data, at + i * to.strides[3], codes.of[i], false);
}

template <tm_type TYPE> DEVICE_INLINE four_codes encode_four(four values) {
    constexpr int IN_WORD = 32 / tm_bits<TYPE>::value;
    run_codes run;
#pragma unroll
    for (int i = 0; i < 4 / IN_WORD; i++) run.words[i] = encode_word<TYPE, IN_WORD>(values.of + i * IN_WORD);
    four_codes codes;
#pragma unroll
    for (int i = 0; i < 4; i++) codes.of[i] = code_in<TYPE>(run, i);
    if (!nan_lanes<4>(values.of)) return codes;
#pragma unroll
    for (int i = 0; i < 4; i++)
        if (values.of[i] != values.of[i]) codes.of[i] = (uint32_t)tm_element_encode(TYPE, values.of[i]);
    return codes;
}

// `codes` are x's, and `at` is where they go in the cache.
DEVICE_INLINE void write_four(const gpu_paged_write_args &args, four_codes codes, float scale, int64_t at,
                              int64_t count) {
    four values;
    with_float_type(args.x.array.type, [&](auto type) {
#pragma unroll
        for (int i = 0; i < 4; i++) values.of[i] = tm_element_decode(CONSTANT_OF(type), codes.of[i]);
    });
    if (args.scales.data)
        for (float &value : values.of) value = tm_steps_in(value, scale);
    with_constant<TM_TYPE_BF16, TM_TYPE_F16, TM_TYPE_E4M3, TM_TYPE_E5M2, TM_TYPE_E4M3FNUZ, TM_TYPE_E5M2FNUZ,
                  TM_TYPE_F32>(args.cache.array.type, [&](auto type) {
        if (args.x.array.type != CONSTANT_OF(type) || args.scales.data)
            codes = encode_four<CONSTANT_OF(type)>(values);
        store_codes<tm_bits<CONSTANT_OF(type)>::value>(args.cache, at, count, codes);
    });
}

KERNEL(paged_write, gpu_paged_write_args, GPU_BLOCK_THREADS, 4) {
    constexpr int HEADS = PAGED_WRITE_HEADS;
    start_in_order();
    const int64_t fours = (args.size + 3) / 4, groups = (args.heads + HEADS - 1) / HEADS;
    const int64_t *x_strides = args.x.strides, *strides = args.cache.strides;
    for (int64_t item = grid_thread(); item < args.tokens * groups * fours; item += grid_threads()) {
        const int64_t line = quotient(item, fours), token = quotient(line, groups);
        const int64_t column = 4 * (item - line * fours), head = HEADS * (line - token * groups);
        const int heads = (int)tm_min(args.heads - head, HEADS);
        const int64_t given =
            tm_index_load(args.slots.indices.type, args.slots.indices.data, token * args.slot_stride);
        const int64_t from = token * x_strides[2] + head * x_strides[1] + column * x_strides[3];
        float scales[HEADS];
        four_codes codes[HEADS];
#pragma unroll
        for (int h = 0; h < HEADS; h++) scales[h] = tm_head_scale(&args.scales, head + min(h, heads - 1));
        with_constant<16, 32>(args.x.array.type == TM_TYPE_F32 ? 32 : 16, [&](auto bits) {
            load_codes<CONSTANT_OF(bits)>(args.x, from, heads, args.size - column, codes);
        });
        int64_t slot = 0;
        if (!add_table_row(args.slots, given, slot)) continue;
        const int64_t page = quotient(slot, args.page_size);
        const int64_t to = page * strides[0] + head * strides[1] + (slot - page * args.page_size) * strides[2] +
                           column * strides[3];
#pragma unroll
        for (int h = 0; h < HEADS; h++)
            if (h < heads) write_four(args, codes[h], scales[h], to + h * strides[1], args.size - column);
    }
}
