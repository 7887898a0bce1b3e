// Unpacking the tiles of ../bands.h, and the integer arithmetic on what comes out.
//
// Levels are multiplied without a sign, with a bias added. Sums start from the quantizer's offsets, which takes
// the bias off in integers, so weights of zero give exactly zero.
#pragma once

#include "../bands.h"
#include "x86.h"

enum { GROUP_STEPS = CPU_GROUP / CPU_WORD }; // a lane takes a word of codes at a time
enum { TILE_LEAD_BYTES = 4096 };             // by which requests for tiles run ahead of their use

TM_INLINE bool has_minimums(tm_type type) {
    return type == TM_TYPE_Q2_K || type == TM_TYPE_Q4_K || type == TM_TYPE_Q5_K || type == TM_TYPE_Q4_1 ||
           type == TM_TYPE_Q5_1;
}

TM_INLINE bool has_wide_levels(tm_type type) {
    return type == TM_TYPE_Q8_0 || type == TM_TYPE_IQ4_NL || type == TM_TYPE_IQ4_XS;
}

TM_INLINE int level_bias(tm_type type) {
    if (type == TM_TYPE_GGUF_MXFP4 || type == TM_TYPE_GGUF_NVFP4) return tm_code_level(type, 7);
    return has_wide_levels(type) ? 128 : tm_format_of(type).bias;
}

// A run is summed in integers and then scaled. Without VNNI the sums are int16s, which hold a group's products
// of 4-bit codes or of 5-bit ones centred on zero, and half a group's of one bit more.
TM_INLINE int runs_of(tm_type type) {
    const bool overflows = !HAS_VNNI && (type == TM_TYPE_Q5_K || type == TM_TYPE_Q5_1);
    return overflows || type == TM_TYPE_Q2_K || type == TM_TYPE_Q3_K || type == TM_TYPE_Q6_K ||
                   type == TM_TYPE_GGUF_NVFP4
               ? 2
               : 1;
}

// For the same reason wide levels then go as two parts: the high nibbles, which have all the bias, and the low.
TM_INLINE int parts_of(tm_type type) {
    return !HAS_VNNI && has_wide_levels(type) ? 2 : 1;
}

TM_INLINE int part_factor(tm_type type, int part) {
    return parts_of(type) == 2 && part == 0 ? 16 : 1;
}

TM_INLINE words start_of_sums(tm_type type, const cpu_span *x, int group, int run, int part) {
    return all_words(level_bias(type) && part == 0 ? (uint32_t)x->offsets[run][group] : 0);
}

TM_INLINE words activations(const cpu_span *x, int group, int step) {
    return all_words(load_32(x->codes[group] + CPU_WORD * step));
}

typedef struct scaling {
    floats scales, minimums;
} scaling;

// Adds a run's finished sums to the results so far.
TM_INLINE floats add_run(tm_type type, floats results, words sums, scaling w, const cpu_span *x, int group,
                         int run) {
    results = WIDE(fmadd_ps)(to_floats(sums), w.scales * x->scales[group], results);
    return has_minimums(type) ? WIDE(fnmadd_ps)(w.minimums, all_floats(x->sums[run][group]), results) : results;
}

// LANES rows of a tile.
typedef struct lanes {
    const uint8_t *tile;
    int first;
} lanes;

TM_INLINE const uint8_t *piece_at(lanes rows, int byte, int width) {
    return rows.tile + byte * CPU_BAND + rows.first * width;
}

// Moves `width` bits of each byte from bit `from` to bit `to`, and clears the others.
TM_INLINE words move_fields(words bytes, int from, int to, int width) {
    return (from > to ? bytes >> (from - to) : bytes << (to - from)) & (((1U << width) - 1) << to) * 0x01010101;
}

// A field of each row's block, which lies within a word.
TM_INLINE words field(lanes rows, int bit, int width) {
    return load_words(piece_at(rows, bit / 32 * CPU_WORD, CPU_WORD)) >> bit % 32 & ((1U << width) - 1);
}

TM_INLINE floats f16_at(tm_type type, lanes rows, int byte) {
    if (cpu_narrow_bytes(type)) return load_floats(TM_TYPE_F16, piece_at(rows, byte, 2), 0, LANES);
    return WIDE(cvtph_ps)(narrow(field(rows, 8 * byte, 16)));
}

TM_INLINE floats mxfp4_scales(lanes rows) {
    const words codes = (words)WIDE(cvtepu8_epi32)(load_bytes(piece_at(rows, 0, 1)));
    return (floats)choose((ints)codes > 1, (codes - 1) << 23, (codes + 1) << 21);
}

// tm_block_scaling, for element i of each row's block.
TM_INLINE scaling unpack_scaling(tm_type type, lanes rows, int i) {
    const int start = tm_format_of(type).header_offset, bit = 8 * start, run = i / TM_SCALE_RUN;
    switch (type) {
    case TM_TYPE_Q4_1:
    case TM_TYPE_Q5_1: return (scaling){f16_at(type, rows, 0), -f16_at(type, rows, 2)};
    case TM_TYPE_Q2_K:
        return (scaling){f16_at(type, rows, start) * to_floats(field(rows, 8 * run, 4)),
                         f16_at(type, rows, start + 2) * to_floats(field(rows, 8 * run + 4, 4))};
    case TM_TYPE_Q3_K: {
        const words low = field(rows, bit + run % 8 * 8 + run / 8 * 4, 4),
                    high = field(rows, bit + 64 + run % 4 * 8 + run / 4 * 2, 2);
        return (scaling){.scales = f16_at(type, rows, start + 12) * to_floats((low | high << 4) - 32)};
    }
    case TM_TYPE_Q4_K:
    case TM_TYPE_Q5_K: {
        const int column = 32 + i / 32 % 4 * 8;
        words pair[2];
        CPU_UNROLL
        for (int p = 0; p < 2; p++)
            pair[p] = i < 128
                          ? field(rows, column + 32 * p, 6)
                          : field(rows, column + 64 + 4 * p, 4) | (field(rows, column + 32 * p + 2, 6) & 48);
        return (scaling){f16_at(type, rows, 0) * to_floats(pair[0]),
                         f16_at(type, rows, 2) * to_floats(pair[1])};
    }
    case TM_TYPE_Q6_K: {
        const ints tops =
            (ints)(load_words(piece_at(rows, start + run / 4 * 4, CPU_WORD)) << (24 - run % 4 * 8));
        return (scaling){.scales = f16_at(type, rows, start + 16) * to_floats((words)(tops >> 24))};
    }
    case TM_TYPE_IQ4_XS: {
        const words low = field(rows, 32 + i / 32 * 4, 4), high = field(rows, 16 + i / 32 * 2, 2);
        return (scaling){.scales = f16_at(type, rows, 0) * to_floats((low | high << 4) - 32)};
    }
    case TM_TYPE_GGUF_MXFP4: return (scaling){.scales = mxfp4_scales(rows)};
    case TM_TYPE_GGUF_NVFP4: { // as an f16, its bits give 2^-8 of its value
        const words codes = field(rows, 8 * run, 8), sizes = codes & (words)(codes != 0x7f) & 0x7f;
        return (scaling){.scales = WIDE(cvtph_ps)(narrow(sizes << 7)) * 128};
    }
    default: return (scaling){.scales = f16_at(type, rows, 0)};
    }
}

// One part of the biased levels of the four elements from i.
TM_INLINE words unpack_levels(tm_type type, lanes rows, int i, int part) {
    const tm_format format = tm_format_of(type);
    const int low = tm_block_low_bit(type, i);
    const int high = cpu_has_fifth_bits(type) ? 8 * format.header_bytes + i / 4 : tm_block_high_bit(type, i);
    words codes = move_fields(load_words(piece_at(rows, low / 8, CPU_WORD)), low % 8, 0, format.low_bits);
    if (format.high_bits)
        codes |= move_fields(load_words(piece_at(rows, high / 8, CPU_WORD)), high % 8, format.low_bits,
                             format.high_bits);
    const words levels = levels_of(type, codes, level_bias(type));
    return parts_of(type) == 1 ? levels : move_fields(levels, part ? 0 : 4, 0, 4);
}

// Asks for the share of a later tile that goes with one vector of one group of this one. Spread out like this,
// the requests never hold the arithmetic up.
TM_INLINE void prefetch_share(tm_type type, lanes rows, int group, int64_t ahead) {
    const tm_format format = tm_format_of(type);
    const int bytes = format.bytes * CPU_GROUP * LANES / format.elements;
    cpu_prefetch(rows.tile, ahead + (group * (CPU_BAND / LANES) + rows.first / LANES) * bytes, bytes);
}
