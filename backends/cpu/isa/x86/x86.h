// What the files for x86 share. Those that name their functions with CPU_OWN are compiled once for each width
// of vector.h.
#pragma once

#include "vector.h"

// tm_code_level of a byte of codes each, plus `bias`.
TM_INLINE words levels_of(tm_type type, words codes, int bias) {
    const tm_format format = tm_format_of(type);
    if (format.low_bits + format.high_bits != 4 || tm_code_level(type, 15) == 15 - format.bias)
        return (words)WIDE(sub_epi8)((integers)codes, WIDE(set1_epi8)((char)(format.bias - bias)));
    int8_t table[16];
    CPU_UNROLL
    for (uint32_t code = 0; code < 16; code++) table[code] = (int8_t)(tm_code_level(type, code) + bias);
    return (words)WIDE(shuffle_epi8)(repeat_128(load_128(table)), (integers)codes);
}

// The primitives that table.c gathers.
void x86_decode(tm_type type, const void *from, float *to, int64_t count);
bool CPU_OWN(x86_decode_scaled)(tm_type type, const uint8_t *from, const cpu_scaling *scaling, float *to,
                                int64_t count);
void CPU_OWN(x86_dot_scaled)(const cpu_matrix *w, const cpu_scales *scales, const float *x, float *y);
void CPU_OWN(x86_dot_bands)(const cpu_matrix *w, cpu_tile x, int64_t tokens, float (*y)[CPU_PANEL]);
void CPU_OWN(x86_dot_rows)(const cpu_matrix *w, cpu_tile x, int64_t tokens, cpu_tile y);
void CPU_OWN(x86_mix_rows)(const cpu_matrix *w, cpu_tile x, int64_t tokens, cpu_tile y);
void CPU_OWN(x86_quantize)(tm_type weights, const float *from, int groups, cpu_span *to);
void x86_round_span(const float *from, int count, cpu_bf16_span *to);
void x86_multiply_bf16(const cpu_matrix *w, const cpu_scales *scales, const cpu_bf16_span *x,
                       int64_t span_stride, int64_t tokens, float (*y)[CPU_PANEL]);
// These two are for one token.
void x86_stream_scaled(const cpu_matrix *w, const cpu_scales *scales, const cpu_span *x, int64_t span_stride,
                       float *y);
void CPU_OWN(x86_multiply_stream)(const cpu_matrix *w, const cpu_span *x, int64_t span_stride, float *y);
