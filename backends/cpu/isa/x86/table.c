// The instruction set's table, with its encoders and exp.
#include "panel.h"

TM_INLINE halves encode_bf16(floats values) {
    const words bits = (words)values, rounded = (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
    return narrow(choose((ints)(bits & INT32_MAX) > 0x7f800000, all_words(0x7fff), rounded));
}

TM_INLINE void encode_floats(tm_type type, const float *from, void *to, int64_t count) {
    int64_t i = 0;
    for (; i + LANES <= count; i += LANES) {
        const floats values = load_singles(from + i, LANES);
        if (type == TM_TYPE_F32) {
            store_singles((float *)to + i, values, LANES);
            continue;
        }
        const halves codes =
            type == TM_TYPE_F16 ? WIDE(cvtps_ph)(values, _MM_FROUND_TO_NEAREST_INT) : encode_bf16(values);
        memcpy((uint16_t *)to + i, &codes, sizeof codes);
    }
    for (; i < count; i++) tm_float_store(type, to, i, from[i]);
}

static void encode(tm_type type, const float *from, void *to, int64_t count) {
    switch (type) { CPU_FLOAT_CASES(encode_floats, from, to, count) }
}

enum { EXP_VECTORS = 4 }; // that go in step, since each is a long chain of dependent instructions

// exp(x) = 2^n exp(r), with |r| <= ln(2) / 2, where Taylor's series to r^7 is within 2^-27. It takes `count`
// lanes of each vector, and returns their sums.
TM_INLINE floats exp_vectors(int vectors, int64_t count, float *values, float shift) {
    static const float terms[] = {1.F / 720, 1.F / 120, 1.F / 24, 1.F / 6, 1.F / 2, 1, 1};
    const floats lowest = all_floats(-87.33654F), highest = all_floats(89);
    floats r[EXP_VECTORS], series[EXP_VECTORS], sums = {0};
    words whole[EXP_VECTORS];
    ints kept[EXP_VECTORS];
    CPU_UNROLL
    for (int v = 0; v < vectors; v++) {
        const floats x = load_singles(values + v * LANES, count) - shift;
        const floats clamped = WIDE(max_ps)(lowest, WIDE(min_ps)(highest, x)); // in this order a NaN stays
        kept[v] = ~(x < lowest) & (lane_numbers() < (int)count);
        whole[v] = (words)WIDE(cvtps_epi32)(clamped * 1.44269504F);
        const floats n = to_floats(whole[v]), coarse = WIDE(fnmadd_ps)(n, all_floats((float)M_LN2), clamped);
        r[v] = WIDE(fnmadd_ps)(n, all_floats((float)(M_LN2 - (float)M_LN2)), coarse);
        series[v] = all_floats(1.F / 5040);
    }
    CPU_UNROLL
    for (size_t i = 0; i < sizeof terms / sizeof *terms; i++) {
        CPU_UNROLL
        for (int v = 0; v < vectors; v++) {
            floats next = WIDE(fmadd_ps)(series[v], r[v], all_floats(terms[i]));
            KEEP(next);
            series[v] = next;
        }
    }
    // 2^128 is no f32, so the power is two factors. Lanes that are too low are cleared before they can be
    // subnormal, which is slow.
    CPU_UNROLL
    for (int v = 0; v < vectors; v++) {
        const words half = (words)((ints)whole[v] >> 1);
        const floats result = (floats)((ints)series[v] & kept[v]) * (floats)((half + 127) << 23) *
                              (floats)((whole[v] - half + 127) << 23);
        store_singles(values + v * LANES, result, count);
        sums += result;
    }
    return sums;
}

static float exp_sum(float *x, float shift, int64_t count) {
    floats sums = {0};
    int64_t i = 0;
    for (; i + EXP_VECTORS * LANES <= count; i += EXP_VECTORS * LANES)
        sums += exp_vectors(EXP_VECTORS, LANES, x + i, shift);
    for (; i < count; i += LANES) sums += exp_vectors(1, tm_min(count - i, LANES), x + i, shift);
    return sum_lanes(sums);
}

static void multiply_int8(const cpu_matrix *w, const cpu_scales *scales, const cpu_span *x, int64_t span_stride,
                          int64_t tokens, float (*y)[CPU_PANEL]) {
    enum { TURN_TOKENS = 16 };
    if (tokens == 1 && scales && scales->streams) {
        x86_stream_scaled(w, scales, x, span_stride, *y);
        return;
    }
    if (tokens > 1 || scales) {
        panel unpacked;
        for (int64_t column = 0; column < w->columns; column += CPU_SPAN, x += span_stride) {
            CPU_OWN(x86_fill_panel)(w, scales, column, &unpacked);
            lookahead weights =
                lookahead_of(w, column, unpacked.groups * CPU_GROUP, tm_ceil_div(tokens, TURN_TOKENS));
            for (int64_t t = 0; t < tokens; t += TURN_TOKENS) {
                if (tokens > TURN_TOKENS) look_ahead(&weights);
                CPU_OWN(x86_multiply_panel)(&unpacked, x + t, tm_min(TURN_TOKENS, tokens - t), y + t);
            }
        }
        return;
    }
    CPU_OWN(x86_multiply_stream)(w, x, span_stride, *y);
}

#define VECTOR_LOOPS                                                                                           \
    .codecs = &CPU_OWN(cpu_codecs), .loops = &CPU_OWN(cpu_loops), .decode = x86_decode,                        \
    .decode_scaled = CPU_OWN(x86_decode_scaled), .dot_scaled = CPU_OWN(x86_dot_scaled),                        \
    .dot_bands = CPU_OWN(x86_dot_bands), .encode = encode, .exp_sum = exp_sum,                                 \
    .dot_rows = CPU_OWN(x86_dot_rows), .mix_rows = CPU_OWN(x86_mix_rows), .quantize = CPU_OWN(x86_quantize),   \
    .multiply_int8 = multiply_int8

const cpu_isa CPU_OWN(cpu_isa) = {.name = HAS_VNNI ? "avx512" : "avx2", VECTOR_LOOPS};

#ifdef CPU_AVX512
const cpu_isa cpu_isa_amx = {
    .name = "amx", .round_span = x86_round_span, .multiply_bf16 = x86_multiply_bf16, VECTOR_LOOPS};
#endif
