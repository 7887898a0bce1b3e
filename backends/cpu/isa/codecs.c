#include "isa.h"

// Calls `function` with each element type that is not a float.
#define OTHER_CASE(id, name, kind, function, ...)                                                              \
    case TM_TYPE_##id:                                                                                         \
        if (TM_CLASS_##kind != TM_CLASS_FLOAT) function(TM_TYPE_##id, from, to, count);                        \
        break;
#define DECODE_CASE(id, name, kind, ...) OTHER_CASE(id, name, kind, decode_elements, )
#define ENCODE_CASE(id, name, kind, ...) OTHER_CASE(id, name, kind, encode_elements, )

// No element is wider than the limit, which only tells the analyzer that `type` is not a block format.
TM_INLINE int whole_bits(tm_type type) {
    return (int)tm_min(8 * tm_format_of(type).bytes, 64);
}

TM_INLINE void decode_elements(tm_type type, const void *restrict from, float *restrict to, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        to[i] = tm_element_decode(type, tm_field_load(whole_bits(type), from, i));
}

static void decode(tm_type type, const void *from, float *to, int64_t count) {
    switch (type) { TM_ELEMENT_TYPES(DECODE_CASE) }
}

TM_INLINE void encode_elements(tm_type type, const float *restrict from, void *restrict to, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        tm_field_store(whole_bits(type), to, i, tm_element_encode(type, from[i]), false);
}

static void encode(tm_type type, const float *from, void *to, int64_t count) {
    switch (type) {
        TM_ELEMENT_TYPES(ENCODE_CASE)
    default: CPU_OWN(cpu_encode_blocks)(type, from, to, count);
    }
}

// The fewest elements that make whole bytes.
TM_INLINE int unit_of(int bits) {
    return bits == 4 ? 2 : CPU_PACK;
}

TM_INLINE void unpack_width(int bits, const uint8_t *restrict from, uint8_t *restrict to, int64_t count) {
    const int unit = unit_of(bits), bytes = unit * bits / 8;
    for (int64_t u = 0; u < count / unit; u++)
        for (int i = 0; i < unit; i++) to[u * unit + i] = (uint8_t)tm_field_load(bits, from + u * bytes, i);
}

static void unpack(int bits, const uint8_t *from, uint8_t *to, int64_t count) {
    switch (bits) {
    case 2: unpack_width(2, from, to, count); break;
    case 4: unpack_width(4, from, to, count); break;
    default: unpack_width(6, from, to, count);
    }
}

TM_INLINE void pack_width(int bits, const uint8_t *restrict from, uint8_t *restrict to, int64_t count) {
    const int unit = unit_of(bits), bytes = unit * bits / 8;
    for (int64_t u = 0; u < count / unit; u++) {
        uint32_t word = 0;
        for (int i = 0; i < unit; i++) word |= (uint32_t)from[u * unit + i] << i * bits;
        for (int i = 0; i < bytes; i++) to[u * bytes + i] = (uint8_t)(word >> 8 * i);
    }
}

static void pack(int bits, const uint8_t *from, uint8_t *to, int64_t count) {
    switch (bits) {
    case 2: pack_width(2, from, to, count); break;
    case 4: pack_width(4, from, to, count); break;
    default: pack_width(6, from, to, count);
    }
}

static bool has_nan(const float *values, int64_t count) {
    int found = 0;
    for (int64_t i = 0; i < count; i++) found |= -(values[i] != values[i]);
    return found;
}

// As signed integers, the greatest bits are those of the highest value or of a positive NaN. As unsigned ones,
// they are those of the lowest value or of a negative NaN, if there is any negative value.
static void range_add(const float *x, cpu_groups groups, tm_range *ranges) {
    for (int64_t first = 0; first < groups.columns; first += groups.group, ranges++) {
        int32_t high = 0;
        uint32_t low = 0;
        for (int64_t i = first, end = tm_min(first + groups.group, groups.columns); i < end; i++) {
            const uint32_t bits = tm_f32_bits(x[i]);
            high = (int32_t)bits > high ? (int32_t)bits : high;
            low = bits > low ? bits : low;
        }
        *ranges = tm_range_add(tm_range_add(*ranges, tm_f32_from_bits((uint32_t)high)), tm_f32_from_bits(low));
    }
}

static void mx_scaled(const float *restrict x, cpu_groups groups, const uint8_t *scales, float *restrict to) {
    for (int64_t first = 0; first < groups.columns; first += groups.group) {
        const uint8_t scale = *scales++;
        for (int64_t i = first, end = tm_min(first + groups.group, groups.columns); i < end; i++)
            to[i] = tm_mx_scaled(scale, x[i]);
    }
}

static void group_scaled(const float *restrict x, cpu_groups groups, bool whole, const float *steps,
                         const float *zero_points, float *restrict to) {
    for (int64_t first = 0; first < groups.columns; first += groups.group) {
        const float step = *steps++, zero_point = *zero_points++;
        for (int64_t i = first, end = tm_min(first + groups.group, groups.columns); i < end; i++)
            to[i] = tm_group_scaled(whole, step, zero_point, x[i]);
    }
}

const cpu_codecs CPU_OWN(cpu_codecs) = {decode,  encode,    unpack,    pack,
                                        has_nan, range_add, mx_scaled, group_scaled};
