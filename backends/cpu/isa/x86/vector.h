// Vectors as wide as the instruction set that is being compiled for: AVX-512 with VNNI, or AVX2 with FMA and
// F16C. The compiler's operators work on them, and this has the rest.
#pragma once

#include <immintrin.h>

#include "../isa.h"

#ifdef CPU_AVX512
#define WIDE(name) _mm512_##name
typedef __m512 floats;
typedef __m512i integers;
enum { LANES = 16, REGISTERS = 32, HAS_VNNI = true };
#else
#define WIDE(name) _mm256_##name
typedef __m256 floats;
typedef __m256i integers;
enum { LANES = 8, REGISTERS = 16, HAS_VNNI = false };
#endif

typedef uint32_t words __attribute__((vector_size(sizeof(floats))));
typedef int32_t ints __attribute__((vector_size(sizeof(floats))));

// Makes the compiler have the value in a register here.
#define KEEP(vector) __asm__ volatile("" : "+v"(vector))
// Makes it reach nearby memory from this pointer, and not keep one for each address.
#define ANCHOR(pointer) __asm__ volatile("" : "+r"(pointer))

TM_INLINE __m128i load_128(const void *from) {
    return _mm_loadu_si128(from);
}

TM_INLINE __m256i load_256(const void *from) {
    return _mm256_loadu_si256(from);
}

TM_INLINE uint32_t load_32(const void *from) {
    uint32_t value;
    memcpy(&value, from, sizeof value);
    return value;
}

TM_INLINE words load_words(const void *from) {
    words value;
    memcpy(&value, from, sizeof value);
    return value;
}

TM_INLINE void store_words(void *to, words value) {
    memcpy(to, &value, sizeof value);
}

TM_INLINE words all_words(uint32_t value) {
    return (words)WIDE(set1_epi32)((int)value);
}

TM_INLINE floats all_floats(float value) {
    return WIDE(set1_ps)(value);
}

TM_INLINE floats to_floats(words values) {
    return __builtin_convertvector((ints)values, floats);
}

TM_INLINE ints lane_numbers(void) {
    static const int32_t numbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return (ints)load_words(numbers);
}

// A byte for each lane.
TM_INLINE __m128i load_bytes(const void *from) {
    return LANES == 8 ? _mm_loadl_epi64(from) : load_128(from);
}

// `mask` is the result of a comparison.
TM_INLINE words choose(ints mask, words chosen, words other) {
    return ((words)mask & chosen) | (~(words)mask & other);
}

// These differ between the two sets. Their `halves` have 16 bits for each lane, and `count` is from 1 to LANES.
#ifdef CPU_AVX512
typedef __m256i halves;

TM_INLINE __mmask16 first_lanes(int64_t count) {
    return (__mmask16)((1U << count) - 1);
}

TM_INLINE halves load_halves(const void *from, int64_t count) {
    return count == LANES ? load_256(from) : _mm256_maskz_loadu_epi16(first_lanes(count), from);
}

TM_INLINE floats load_singles(const float *from, int64_t count) {
    return count == LANES ? _mm512_loadu_ps(from) : _mm512_maskz_loadu_ps(first_lanes(count), from);
}

TM_INLINE void store_singles(float *to, floats values, int64_t count) {
    if (count == LANES)
        _mm512_storeu_ps(to, values);
    else
        _mm512_mask_storeu_ps(to, first_lanes(count), values);
}

TM_INLINE halves narrow(words values) {
    return _mm512_cvtepi32_epi16((integers)values);
}

// Out of sixteen, from `lane` on.
TM_INLINE halves halves_from(__m256i sixteen, int lane) {
    (void)lane;
    return sixteen;
}

// Only the low bits of a place count.
TM_INLINE floats look_up(floats table, words places) {
    return _mm512_permutexvar_ps((integers)places, table);
}

TM_INLINE __m256 fold_to_eight(floats values) {
    return _mm512_castps512_ps256(values) + _mm512_extractf32x8_ps(values, 1);
}

TM_INLINE integers repeat_128(__m128i bytes) {
    return _mm512_broadcast_i32x4(bytes);
}

// The even or the odd 128-bit parts of one vector, and then those of the other.
TM_INLINE floats alternate_parts(floats a, floats b, bool odd) {
    return odd ? _mm512_shuffle_f32x4(a, b, 0xdd) : _mm512_shuffle_f32x4(a, b, 0x88);
}

// Adds the products of each lane's four unsigned weights and four signed activations.
TM_INLINE words add_products(words sums, words weights, words x) {
    return (words)_mm512_dpbusd_epi32((integers)sums, (integers)weights, (integers)x);
}

TM_INLINE words finish_sums(words sums, int factor) {
    return sums * (uint32_t)factor;
}
#else
typedef __m128i halves;

TM_INLINE halves load_halves(const void *from, int64_t count) {
    halves values = {0};
    if (count == LANES) return load_128(from);
    memcpy(&values, from, (size_t)count * sizeof(uint16_t));
    return values;
}

TM_INLINE floats load_singles(const float *from, int64_t count) {
    if (count == LANES) return _mm256_loadu_ps(from);
    return _mm256_maskload_ps(from, (integers)(lane_numbers() < (int)count));
}

// A masked store is very slow on AMD's processors.
TM_INLINE void store_singles(float *to, floats values, int64_t count) {
    if (count == LANES)
        _mm256_storeu_ps(to, values);
    else
        for (int lane = 0; lane < count; lane++) to[lane] = values[lane];
}

TM_INLINE halves narrow(words values) {
    const integers low = (integers)(values & UINT16_MAX);
    return _mm_packus_epi32(_mm256_castsi256_si128(low), _mm256_extracti128_si256(low, 1));
}

TM_INLINE halves halves_from(__m256i sixteen, int lane) {
    return lane ? _mm256_extracti128_si256(sixteen, 1) : _mm256_castsi256_si128(sixteen);
}

TM_INLINE floats look_up(floats table, words places) {
    return _mm256_permutevar8x32_ps(table, (integers)places);
}

TM_INLINE __m256 fold_to_eight(floats values) {
    return values;
}

TM_INLINE integers repeat_128(__m128i bytes) {
    return _mm256_broadcastsi128_si256(bytes);
}

TM_INLINE floats alternate_parts(floats a, floats b, bool odd) {
    return odd ? _mm256_permute2f128_ps(a, b, 0x31) : _mm256_permute2f128_ps(a, b, 0x20);
}

// Here a lane's sum is a pair of int16s, each with two of the four products, until it is finished.
TM_INLINE words add_products(words sums, words weights, words x) {
    return (words)_mm256_add_epi16((integers)sums, _mm256_maddubs_epi16((integers)weights, (integers)x));
}

TM_INLINE words finish_sums(words sums, int factor) {
    return (words)_mm256_madd_epi16((integers)sums, _mm256_set1_epi16((short)factor));
}
#endif

// `count` elements of a float type, and zeros after them.
TM_INLINE floats load_floats(tm_type type, const void *base, int64_t index, int64_t count) {
    if (type == TM_TYPE_F32) return load_singles((const float *)base + index, count);
    const halves codes = load_halves((const uint16_t *)base + index, count);
    return type == TM_TYPE_F16 ? WIDE(cvtph_ps)(codes) : (floats)((words)WIDE(cvtepu16_epi32)(codes) << 16);
}

// The instruction for this is slower on many processors.
TM_INLINE floats gather(const float *base, words places) {
    floats values;
    CPU_UNROLL
    for (int lane = 0; lane < LANES; lane++) values[lane] = base[places[lane]];
    return values;
}

TM_INLINE float sum_lanes(floats values) {
    const __m256 eight = fold_to_eight(values);
    __m128 sum = _mm256_castps256_ps128(eight) + _mm256_extractf128_ps(eight, 1);
    sum += _mm_movehl_ps(sum, sum);
    return _mm_cvtss_f32(_mm_add_ss(sum, _mm_movehdup_ps(sum)));
}

// Of LANES vectors: first within their 128-bit parts, and then of those parts.
TM_INLINE void transpose(floats *square) {
    floats mixed[LANES];
    CPU_UNROLL
    for (int round = 0; round < 2; round++) {
        CPU_UNROLL
        for (int i = 0; i < LANES; i++) {
            const floats *pair = square + i / 4 * 4 + i % 4 / 2;
            mixed[i] = i % 2 ? WIDE(unpackhi_ps)(pair[0], pair[2]) : WIDE(unpacklo_ps)(pair[0], pair[2]);
        }
        CPU_UNROLL
        for (int i = 0; i < LANES; i++) square[i] = mixed[i];
    }
    CPU_UNROLL
    for (int parts = 1; parts < LANES / 4; parts *= 2) {
        CPU_UNROLL
        for (int i = 0; i < LANES; i++) {
            const floats *pair = square + i % (LANES / 2) / 4 * 8 + i % 4;
            mixed[i] = alternate_parts(pair[0], pair[4], i >= LANES / 2);
        }
        CPU_UNROLL
        for (int i = 0; i < LANES; i++) square[i] = mixed[i];
    }
}
