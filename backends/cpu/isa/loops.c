#include "isa.h"

enum { LANES = 32 }; // partial results that a compiler can keep in vector registers

TM_INLINE void unary_loop(tm_unary_function function, tm_unary_params params, const float *x, float *y,
                          int64_t count) {
    params.function = function;
#pragma omp simd
    for (int64_t i = 0; i < count; i++) y[i] = tm_unary_apply(&params, x[i]);
}

// The functions that are built on exp take the vectorized one. GELU_TANH is x * sigmoid(2 z) for its tanh(z).
TM_INLINE void sigmoid_loop(tm_unary_function function, float steepness, const float *x, float *y,
                            int64_t count) {
#pragma omp simd
    for (int64_t i = 0; i < count; i++)
        y[i] = function == TM_UNARY_GELU_TANH ? -1.59576912F * x[i] * (1 + 0.044715F * x[i] * x[i])
                                              : -steepness * x[i];
    CPU_OWN(cpu_isa).exp_sum(y, 0, count);
#pragma omp simd
    for (int64_t i = 0; i < count; i++) y[i] = (function == TM_UNARY_SIGMOID ? 1 : x[i]) / (1 + y[i]);
}

static void unary(tm_unary_params params, const float *x, float *y, int64_t count) {
    switch (params.function) {
    case TM_UNARY_AFFINE: unary_loop(TM_UNARY_AFFINE, params, x, y, count); break;
    case TM_UNARY_CLAMP: unary_loop(TM_UNARY_CLAMP, params, x, y, count); break;
    case TM_UNARY_NEG: unary_loop(TM_UNARY_NEG, params, x, y, count); break;
    case TM_UNARY_ABS: unary_loop(TM_UNARY_ABS, params, x, y, count); break;
    case TM_UNARY_SQUARE: unary_loop(TM_UNARY_SQUARE, params, x, y, count); break;
    case TM_UNARY_SQRT: unary_loop(TM_UNARY_SQRT, params, x, y, count); break;
    case TM_UNARY_RELU: unary_loop(TM_UNARY_RELU, params, x, y, count); break;
    case TM_UNARY_SIGMOID: sigmoid_loop(TM_UNARY_SIGMOID, 1, x, y, count); break;
    case TM_UNARY_SILU: sigmoid_loop(TM_UNARY_SILU, 1, x, y, count); break;
    case TM_UNARY_GELU_TANH: sigmoid_loop(TM_UNARY_GELU_TANH, 1, x, y, count); break;
    case TM_UNARY_SWISH: sigmoid_loop(TM_UNARY_SWISH, params.alpha, x, y, count); break;
    case TM_UNARY_EXP: CPU_OWN(cpu_isa).exp_sum(memcpy(y, x, (size_t)count * sizeof *y), 0, count); break;
    default:
        for (int64_t i = 0; i < count; i++) y[i] = tm_unary_apply(&params, x[i]);
    }
}

TM_INLINE void binary_loop(tm_binary_function function, const float *a, const float *b, float *y,
                           int64_t count) {
#pragma omp simd
    for (int64_t i = 0; i < count; i++) y[i] = tm_binary_apply(function, a[i], b[i]);
}

static void binary(tm_binary_function function, const float *a, const float *b, float *y, int64_t count) {
    switch (function) {
    case TM_BINARY_ADD: binary_loop(TM_BINARY_ADD, a, b, y, count); break;
    case TM_BINARY_SUB: binary_loop(TM_BINARY_SUB, a, b, y, count); break;
    case TM_BINARY_MUL: binary_loop(TM_BINARY_MUL, a, b, y, count); break;
    default: binary_loop(TM_BINARY_DIV, a, b, y, count);
    }
}

TM_INLINE void add_columns(cpu_tile x, cpu_tile addend, cpu_tile y, int64_t rows, int64_t columns) {
    for (int64_t r = 0; r < rows; r++) {
        const float *from = x.data + r * x.stride;
        float *to = y.data + r * y.stride;
        if (addend.data) {
            binary_loop(TM_BINARY_ADD, from, addend.data + r * addend.stride, to, columns);
            continue;
        }
#pragma omp simd
        for (int64_t i = 0; i < columns; i++) to[i] = from[i];
    }
}

static void add_rows(cpu_tile x, cpu_tile addend, cpu_tile y, int64_t rows, int64_t columns) {
    if (columns == CPU_PANEL)
        add_columns(x, addend, y, rows, CPU_PANEL);
    else
        add_columns(x, addend, y, rows, columns);
}

static float sum_of_squares(const float *x, int64_t count) {
    float lanes[LANES] = {0}, sum = 0;
    int64_t i = 0;
    for (; i + LANES <= count; i += LANES) {
#pragma omp simd
        for (int lane = 0; lane < LANES; lane++) lanes[lane] += x[i + lane] * x[i + lane];
    }
    for (; i < count; i++) sum += x[i] * x[i];
    for (int lane = 0; lane < LANES / 4; lane++)
        sum +=
            (lanes[lane] + lanes[lane + LANES / 2]) + (lanes[lane + LANES / 4] + lanes[lane + 3 * LANES / 4]);
    return sum;
}

static void normalize(const float *x, const float *weight, float epsilon, float *y, int64_t count) {
    const float factor = 1 / sqrtf(sum_of_squares(x, count) / (float)count + epsilon);
    if (weight) {
#pragma omp simd
        for (int64_t i = 0; i < count; i++) y[i] = x[i] * factor * weight[i];
    } else {
#pragma omp simd
        for (int64_t i = 0; i < count; i++) y[i] = x[i] * factor;
    }
}

// Taylor's series for an angle less the nearest multiple of pi / 2, which are within 2^-27 there.
static void turn(const float *frequencies, float position, float magnitude, int count, float *out_cosines,
                 float *out_sines) {
#pragma omp simd
    for (int i = 0; i < count; i++) {
        const double angle = position * frequencies[i], shifted = angle * M_2_PI + 0x1.8p52;
        uint64_t bits;
        memcpy(&bits, &shifted, sizeof bits);
        const uint32_t quarters = (uint32_t)bits;
        const float rest = (float)(angle - (shifted - 0x1.8p52) * M_PI_2);
        const float r = fabsf(rest) > 1 ? 0 : rest,
                    q = r * r; // it is greater only if the angle has no fraction left
        const float sine = r + r * q * (-1.F / 6 + q * (1.F / 120 + q * (-1.F / 5040 + q * (1.F / 362880))));
        const float cosine =
            1 + q * (-1.F / 2 + q * (1.F / 24 + q * (-1.F / 720 + q * (1.F / 40320 - q * (1.F / 3628800)))));
        out_sines[i] =
            magnitude * tm_f32_from_bits(tm_f32_bits(quarters & 1 ? cosine : sine) ^ (quarters & 2) << 30);
        out_cosines[i] = magnitude * tm_f32_from_bits(tm_f32_bits(quarters & 1 ? sine : cosine) ^
                                                      ((quarters + 1) & 2) << 30);
    }
}

// Pair i is elements i * step and i * step + gap.
TM_INLINE void rotate_pairs(int step, int gap, int pairs, const float *cosines, const float *sines,
                            const float *x, float *y) {
#pragma omp simd
    for (int64_t i = 0; i < pairs; i++) {
        const float a = x[i * step], b = x[i * step + gap];
        y[i * step] = a * cosines[i] - b * sines[i];
        y[i * step + gap] = a * sines[i] + b * cosines[i];
    }
}

static void rotate(tm_rope_pairing pairing, int pairs, const float *cosines, const float *sines, const float *x,
                   float *y) {
    if (pairing == TM_ROPE_HALVES)
        rotate_pairs(1, pairs, pairs, cosines, sines, x, y);
    else
        rotate_pairs(2, 1, pairs, cosines, sines, x, y);
}

TM_INLINE float score_loop(const float *x, float scale, const float *mask, bool hides, float *y,
                           int64_t count) {
    int32_t most = cpu_rank_of(-INFINITY);
#pragma omp simd reduction(max : most)
    for (int64_t i = 0; i < count; i++) {
        float value = scale * x[i];
        if (hides) value = tm_f32_from_bits(tm_f32_bits(value) & -(uint32_t)(mask[i] != -INFINITY));
        if (mask) value += mask[i];
        y[i] = value;
        const int32_t rank = cpu_rank_of(value > -INFINITY ? value : -INFINITY);
        most = rank > most ? rank : most;
    }
    return cpu_of_rank(most);
}

static float score(const float *x, float scale, const float *mask, bool hides, float *y, int64_t count) {
    if (!mask) return score_loop(x, scale, NULL, false, y, count);
    return hides ? score_loop(x, scale, mask, true, y, count) : score_loop(x, scale, mask, false, y, count);
}

static void scale(float *x, float factor, int64_t count) {
    for (int64_t i = 0; i < count; i++) x[i] *= factor;
}

const cpu_loops CPU_OWN(cpu_loops) = {unary, binary, add_rows, normalize, turn, rotate, score, scale};
