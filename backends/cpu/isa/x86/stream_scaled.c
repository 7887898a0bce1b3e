// Rows of 4-bit elements with scales, times one int8 token. A lane takes eight adjacent elements. Both
// instruction sets use this in AVX2.
#include "x86.h"

enum { ROWS = 4, PREFETCH_BYTES = 4096 }; // rows share the work on the token

// CPU_NIBBLE_STEP activations, in the order of the weights' nibbles.
typedef struct step {
    words evens, odds;
    floats sums, scales; // of each lane's
} step;

TM_INLINE floats lane_sums(words evens, words odds, const step *x) {
    return to_floats(finish_sums(add_products(add_products((words){0}, evens, x->evens), odds, x->odds), 1));
}

TM_INLINE step step_of(const cpu_span *x, int group) {
    const __m256i apart = repeat_128(_mm_setr_epi8(0, 2, 4, 6, 8, 10, 12, 14, 1, 3, 5, 7, 9, 11, 13, 15));
    const __m256i first =
        _mm256_shuffle_epi8(_mm256_loadu2_m128i((void *)x->codes[group + 1], (void *)x->codes[group]), apart);
    const __m256i second = _mm256_shuffle_epi8(
        _mm256_loadu2_m128i((void *)(x->codes[group + 1] + 16), (void *)(x->codes[group] + 16)), apart);
    step result = {.evens = (words)_mm256_unpacklo_epi64(first, second),
                   .odds = (words)_mm256_unpackhi_epi64(first, second),
                   .scales =
                       _mm256_blend_ps(all_floats(x->scales[group]), all_floats(x->scales[group + 1]), 0xf0)};
    result.sums = lane_sums(all_words(0x01010101), all_words(0x01010101), &result);
    return result;
}

// Codes become levels without a sign, which are this much too large. Those of e2m1 are twice its values.
TM_INLINE int bias_of(tm_type type) {
    return type == TM_TYPE_E2M1 ? tm_code_level(TM_TYPE_GGUF_MXFP4, 7) : type == TM_TYPE_I4 ? 8 : 0;
}

TM_INLINE words levels_at(tm_type type, words bytes, int shift) {
    const words codes = (type == TM_TYPE_I4 ? bytes ^ 0x88888888 : bytes) >> shift & 0x0f0f0f0f;
    return type == TM_TYPE_E2M1 ? levels_of(TM_TYPE_GGUF_MXFP4, codes, bias_of(type)) : codes;
}

// Each lane's value out of the next four in a table.
TM_INLINE floats spread(const float *table, ints places) {
    return _mm256_permutevar_ps((floats)repeat_128(load_128(table)), (integers)places);
}

// The last row takes the places of any that are missing. Sums of integers are exact in f32.
TM_INLINE void stream_rows(tm_type type, bool has_zeros, const cpu_matrix *w, const cpu_scales *by,
                           int64_t first, const cpu_span *x, int64_t span_stride, float *y) {
    const int64_t count = tm_min(ROWS, w->rows - first), shortest = tm_min(by->group, CPU_NIBBLE_STEP);
    const ints places = lane_numbers() * 8 >> __builtin_ctzll((uint64_t)shortest);
    const int64_t step_groups = CPU_NIBBLE_STEP / shortest, ahead = tm_max(ROWS * w->row_bytes, PREFETCH_BYTES);
    floats sums[ROWS] = {0};
    for (int64_t k = 0, group = 0, end = 0; k < w->columns; k += CPU_NIBBLE_STEP) {
        if (k >= end) {
            group += k ? step_groups : 0;
            end += step_groups * by->group;
        }
        step token =
            step_of(x + (uint64_t)k / CPU_SPAN * span_stride, (int)((uint64_t)k % CPU_SPAN / CPU_GROUP));
        if (type == TM_TYPE_E2M1) token.scales *= 0.5F;
        cpu_prefetch(w->data, first * w->row_bytes + ahead + ROWS * k / 2, ROWS * CPU_NIBBLE_STEP / 2);
        CPU_UNROLL
        for (int r = 0; r < ROWS; r++) {
            const int64_t row = first + tm_min(r, count - 1), at = row * by->groups + group;
            const words bytes = load_words(w->data + row * w->row_bytes + k / 2);
            floats products = lane_sums(levels_at(type, bytes, 0), levels_at(type, bytes, 4), &token);
            if (bias_of(type)) products -= token.sums * (float)bias_of(type);
            if (has_zeros) products = _mm256_fnmadd_ps(spread(by->zeros + at, places), token.sums, products);
            sums[r] = _mm256_fmadd_ps(products, spread(by->scales + at, places) * token.scales, sums[r]);
        }
    }
    CPU_UNROLL
    for (int r = 0; r < ROWS; r++)
        if (r < count) y[first + r] += sum_lanes(sums[r]);
}

TM_INLINE void stream(tm_type type, cpu_matrix w, cpu_scales by, const cpu_span *x, int64_t span_stride,
                      float *y) {
    for (int64_t first = 0; first < w.rows; first += ROWS) {
        if (by.zeros)
            stream_rows(type, true, &w, &by, first, x, span_stride, y);
        else
            stream_rows(type, false, &w, &by, first, x, span_stride, y);
    }
}

void x86_stream_scaled(const cpu_matrix *w, const cpu_scales *scales, const cpu_span *x, int64_t span_stride,
                       float *y) {
    switch (w->type) {
        CPU_TYPE_CASE(I4, stream, *w, *scales, x, span_stride, y)
        CPU_TYPE_CASE(U4, stream, *w, *scales, x, span_stride, y)
        CPU_TYPE_CASE(E2M1, stream, *w, *scales, x, span_stride, y)
    }
}
