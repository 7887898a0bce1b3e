// The loops over f32 that a decoder spends its time in, apart from its products. They are portable C, compiled
// once for each instruction set. An output may be exactly one of the inputs.
#pragma once

#include <tm/kit/math.h>

// Rows of f32, a stride of elements apart: one row a token.
typedef struct cpu_tile {
    float *data;
    int64_t stride;
} cpu_tile;

// Numbers that are in the order of their floats, with NaNs at both ends. A compiler vectorizes the search for
// the greatest or least only among integers.
TM_INLINE int32_t cpu_rank_of(float value) {
    const int32_t bits = (int32_t)tm_f32_bits(value);
    return bits ^ (bits >> 31 & INT32_MAX);
}

TM_INLINE float cpu_of_rank(int32_t rank) {
    return tm_f32_from_bits((uint32_t)cpu_rank_of(tm_f32_from_bits((uint32_t)rank)));
}

typedef struct cpu_loops {
    // `y` is apart from `x`.
    void (*unary)(tm_unary_params params, const float *x, float *y, int64_t count);
    void (*binary)(tm_binary_function function, const float *a, const float *b, float *y, int64_t count);
    // y = x + addend, or x if the addend has no data.
    void (*add_rows)(cpu_tile x, cpu_tile addend, cpu_tile y, int64_t rows, int64_t columns);
    // RMS_NORM of one row. `weight` may be NULL.
    void (*normalize)(const float *x, const float *weight, float epsilon, float *y, int64_t count);
    // The cosine and sine of position * frequency, times the magnitude.
    void (*turn)(const float *frequencies, float position, float magnitude, int count, float *out_cosines,
                 float *out_sines);
    // Turns each pair of one head.
    void (*rotate)(tm_rope_pairing pairing, int pairs, const float *cosines, const float *sines, const float *x,
                   float *y);
    // y = scale * x + mask, where `mask` may be NULL. If it `hides`, a mask of -infinity does so even to a NaN.
    // Returns the largest result that is not a NaN, or -infinity.
    float (*score)(const float *x, float scale, const float *mask, bool hides, float *y, int64_t count);
    void (*scale)(float *x, float factor, int64_t count);
} cpu_loops;

extern const cpu_loops cpu_loops_plain, cpu_loops_avx2, cpu_loops_avx512;
