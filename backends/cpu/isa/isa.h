// The primitives that each instruction set supplies. Everything else in the backend is plain C over them.
// No pointer needs more alignment than its elements do.
#pragma once

#include "codecs.h"
#include "loops.h"

// A file that is compiled once for each instruction set names what it exports with this.
#if defined(CPU_AVX512)
#define CPU_OWN(name) name##_avx512
#elif defined(CPU_AVX2)
#define CPU_OWN(name) name##_avx2
#else
#define CPU_OWN(name) name##_plain
#endif

// Unrolled, the kernels take GCC minutes to instrument.
#ifdef __SANITIZE_ADDRESS__
#define CPU_UNROLL
#else
#define CPU_UNROLL _Pragma("GCC unroll 16")
#endif

// Calls `function` with a constant type as its first argument, so that inlining makes a copy for each type.
#define CPU_TYPE_CASE(id, function, ...)                                                                       \
    case TM_TYPE_##id:                                                                                         \
        function(TM_TYPE_##id, __VA_ARGS__);                                                                   \
        break;
#define CPU_FLOAT_CASES(...)                                                                                   \
    CPU_TYPE_CASE(F32, __VA_ARGS__) CPU_TYPE_CASE(F16, __VA_ARGS__) CPU_TYPE_CASE(BF16, __VA_ARGS__)
// clang-format off
#define CPU_BLOCK_CASES(...)                                                                                   \
    CPU_TYPE_CASE(Q4_0, __VA_ARGS__) CPU_TYPE_CASE(Q4_1, __VA_ARGS__) CPU_TYPE_CASE(Q5_0, __VA_ARGS__)         \
    CPU_TYPE_CASE(Q5_1, __VA_ARGS__) CPU_TYPE_CASE(Q8_0, __VA_ARGS__) CPU_TYPE_CASE(Q2_K, __VA_ARGS__)         \
    CPU_TYPE_CASE(Q3_K, __VA_ARGS__) CPU_TYPE_CASE(Q4_K, __VA_ARGS__) CPU_TYPE_CASE(Q5_K, __VA_ARGS__)         \
    CPU_TYPE_CASE(Q6_K, __VA_ARGS__) CPU_TYPE_CASE(IQ4_NL, __VA_ARGS__) CPU_TYPE_CASE(IQ4_XS, __VA_ARGS__)     \
    CPU_TYPE_CASE(GGUF_MXFP4, __VA_ARGS__) CPU_TYPE_CASE(GGUF_NVFP4, __VA_ARGS__)
// The element types that have loops of their own when they come with scales.
#define CPU_SCALED_CASES(...)                                                                                  \
    CPU_TYPE_CASE(I4, __VA_ARGS__) CPU_TYPE_CASE(U4, __VA_ARGS__) CPU_TYPE_CASE(I8, __VA_ARGS__)               \
    CPU_TYPE_CASE(U8, __VA_ARGS__) CPU_TYPE_CASE(S2F6, __VA_ARGS__) CPU_TYPE_CASE(E2M1, __VA_ARGS__)           \
    CPU_TYPE_CASE(E2M3, __VA_ARGS__) CPU_TYPE_CASE(E3M2, __VA_ARGS__) CPU_TYPE_CASE(E4M3, __VA_ARGS__)         \
    CPU_TYPE_CASE(E5M2, __VA_ARGS__)
// clang-format on

enum { CPU_CACHE_LINE = 64 };

// The address may be past the end of the operand: a prefetch never faults.
TM_INLINE void cpu_prefetch(const void *base, int64_t ahead, int64_t bytes) {
    for (int64_t at = 0; at < bytes; at += CPU_CACHE_LINE)
        __builtin_prefetch((const void *)((uintptr_t)base + (uintptr_t)(ahead + at)));
}

// The same, into the second-level cache, which has room for more and takes more requests at once.
TM_INLINE void cpu_prefetch_far(const void *base, int64_t ahead, int64_t bytes) {
    for (int64_t at = 0; at < bytes; at += CPU_CACHE_LINE)
        __builtin_prefetch((const void *)((uintptr_t)base + (uintptr_t)(ahead + at)), 0, 2);
}

enum {
    CPU_GROUP = 32, // activations that share an int8 scale
    CPU_SPAN_GROUPS = 8,
    CPU_SPAN = CPU_GROUP * CPU_SPAN_GROUPS, // whole blocks of every format
    CPU_BAND = 16,                          // weight rows that are packed together
    CPU_PANEL = 2 * CPU_BAND,               // weight rows in one call of `multiply_int8`
    // The same for bands and one token, since several runs of memory come faster than one.
    CPU_STREAM_ROWS = 4 * CPU_BAND,
};

// Up to CPU_SPAN activations of one token, as int8. A group is one or two runs, as the weights' scales need.
typedef struct cpu_span {
    int8_t codes[CPU_SPAN_GROUPS][CPU_GROUP];
    float scales[CPU_SPAN_GROUPS];
    float sums[2][CPU_SPAN_GROUPS];      // of each run's quantized values
    int32_t offsets[2][CPU_SPAN_GROUPS]; // the instruction set's own
} cpu_span;

// The same as bf16, with zeros to the end of the last group.
typedef struct cpu_bf16_span {
    uint16_t codes[CPU_SPAN];
    uint8_t gap[CPU_CACHE_LINE]; // keeps the tokens' groups out of each other's cache sets
} cpu_bf16_span;

// Rows of adjacent elements.
typedef struct cpu_matrix {
    tm_type type;
    const uint8_t *data;
    int64_t rows, columns, row_bytes;
} cpu_matrix;

enum { CPU_SCALED_RUN = 16, CPU_NIBBLE_STEP = 64 };

// Planes along a row: (element - zero) * scale * outer. Lengths are multiples of CPU_SCALED_RUN, or reach the
// end.
typedef struct cpu_scaling {
    const float *scales, *zeros; // one for each group; `zeros` may be NULL
    int64_t first_length, group;
    float outer;
} cpu_scaling;

// Planes over a matrix of one of CPU_SCALED_CASES: (element - zero) * scale. Each row has `groups` of each,
// and the next few floats may be read too.
typedef struct cpu_scales {
    const float *scales, *zeros; // `zeros` may be NULL
    int64_t group, groups;       // a group's length is a multiple of CPU_SCALED_RUN, as is a row's
    tm_type kin;                 // a block format that multiplies int8 in the same way, or TM_TYPE_NONE
    // They also suit one token of int8: 4-bit elements, whose rows and groups fit steps of CPU_NIBBLE_STEP.
    bool streams;
} cpu_scales;

typedef struct cpu_isa {
    const char *name;
    const cpu_codecs *codecs;
    const cpu_loops *loops;
    // From any float or block type.
    void (*decode)(tm_type type, const void *from, float *to, int64_t count);
    // To any float type.
    void (*encode)(tm_type type, const float *from, void *to, int64_t count);
    // x = exp(x - shift), and returns the sum. Results below f32's normal range may be 0.
    float (*exp_sum)(float *x, float shift, int64_t count);
    // y[t][row] += sum(x[t][column] * w[row][column]), for a float `w`.
    void (*dot_rows)(const cpu_matrix *w, cpu_tile x, int64_t tokens, cpu_tile y);
    // y[t][column] += sum(x[t][row] * w[row][column]), for a float `w`.
    void (*mix_rows)(const cpu_matrix *w, cpu_tile x, int64_t tokens, cpu_tile y);
    // Quantizes whole groups, to be multiplied by weights of the given type.
    void (*quantize)(tm_type weights, const float *from, int groups, cpu_span *to);
    // As `dot_rows`, for up to CPU_PANEL rows: in bands, or with `scales` that have a kin. Span s of token t is
    // x[s * span_stride + t]. What it leaves in y past w's rows is unspecified.
    void (*multiply_int8)(const cpu_matrix *w, const cpu_scales *scales, const cpu_span *x, int64_t span_stride,
                          int64_t tokens, float (*y)[CPU_PANEL]);

    // A set has both of these two or neither.

    void (*round_span)(const float *from, int count, cpu_bf16_span *to);
    // As `multiply_int8`, and also for a float `w`. It may write y for a whole number of sixteens of tokens.
    void (*multiply_bf16)(const cpu_matrix *w, const cpu_scales *scales, const cpu_bf16_span *x,
                          int64_t span_stride, int64_t tokens, float (*y)[CPU_PANEL]);

    // A set has all the rest or none, and is given `scales` only if it has them.

    // As `multiply_int8` for bands, with f32 tokens.
    void (*dot_bands)(const cpu_matrix *w, cpu_tile x, int64_t tokens, float (*y)[CPU_PANEL]);
    // As `dot_rows`, for one token.
    void (*dot_scaled)(const cpu_matrix *w, const cpu_scales *scales, const float *x, float *y);
    // False for a type that is not in CPU_SCALED_CASES. `count` is a multiple of CPU_SCALED_RUN.
    bool (*decode_scaled)(tm_type type, const uint8_t *from, const cpu_scaling *scaling, float *to,
                          int64_t count);
} cpu_isa;

// The part of `codecs->encode` for block formats.
void CPU_OWN(cpu_encode_blocks)(tm_type type, const float *from, uint8_t *to, int64_t count);

extern const cpu_isa cpu_isa_plain, cpu_isa_avx2, cpu_isa_avx512, cpu_isa_amx;

// The best that this processor runs, or the one that TM_CPU_ISA names.
tm_status cpu_isa_select(const cpu_isa **out_isa);
// Gets what the set needs from the system. If that is refused, gives the next best set.
const cpu_isa *cpu_isa_enable(const cpu_isa *isa);
