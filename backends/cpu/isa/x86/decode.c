// Floats and blocks to f32. Both instruction sets use this in AVX2.
#include "x86.h"

// Moves `width` bits of each byte from bit `from` to bit `to`, and clears the others.
TM_INLINE __m256i move_bits(__m256i bytes, int from, int to, int width) {
    if (from > to) bytes = _mm256_srli_epi16(bytes, from - to);
    if (from < to) bytes = _mm256_slli_epi16(bytes, to - from);
    return bytes & _mm256_set1_epi8((char)(((1 << width) - 1) << to));
}

// The codes of one group, a byte each, before the format's bias is taken off. Only Q8_0's are signed.
TM_INLINE __m256i unpack_codes(tm_type type, const uint8_t *span, int group) {
    const tm_format format = tm_format_of(type);
    if (format.elements == CPU_SPAN && type != TM_TYPE_IQ4_XS) {
        const int low = tm_block_low_bit(type, group * CPU_GROUP),
                  high = tm_block_high_bit(type, group * CPU_GROUP);
        const __m256i codes = move_bits(load_256(span + low / 8), low % 8, 0, format.low_bits);
        if (!format.high_bits) return codes;
        return codes | move_bits(load_256(span + high / 8), high % 8, format.low_bits, format.high_bits);
    }
    const int groups = format.elements / CPU_GROUP; // in a block
    const uint8_t *block = span + group / groups * format.bytes;
    const uint8_t *low = block + tm_block_low_bit(type, group % groups * CPU_GROUP) / 8;
    if (type == TM_TYPE_Q8_0) return load_256(low);
    const __m256i twice = _mm256_broadcastsi128_si256(load_128(low));
    if (type == TM_TYPE_GGUF_NVFP4) {
        const __m256i runs = _mm256_permute4x64_epi64(twice, 0x50);
        return move_bits(_mm256_srlv_epi64(runs, _mm256_setr_epi64x(0, 4, 0, 4)), 0, 0, 4);
    }
    const __m256i nibbles = move_bits(_mm256_srlv_epi64(twice, _mm256_setr_epi64x(0, 0, 4, 4)), 0, 0, 4);
    if (!format.high_bits) return nibbles;
    // Byte i gets the byte that holds bit i, and is tested for that bit.
    const int64_t ones = 0x0101010101010101;
    const __m256i bit = _mm256_set1_epi64x((int64_t)UINT64_C(0x8040201008040201));
    const __m256i spread =
        _mm256_shuffle_epi8(_mm256_set1_epi32((int)load_32(block + tm_block_high_bit(type, 0) / 8)),
                            _mm256_setr_epi64x(0, ones, 2 * ones, 3 * ones));
    // What is left of the top bit is negative, so its 16 starts negated.
    return nibbles | _mm256_sign_epi8(_mm256_set1_epi64x((int64_t)UINT64_C(0xf010101010101010)), spread & bit);
}

TM_INLINE void decode_floats(tm_type type, const void *from, float *to, int64_t count) {
    int64_t i = 0;
    for (; i + 8 <= count; i += 8) _mm256_storeu_ps(to + i, load_floats(type, from, i, LANES));
    for (; i < count; i++) to[i] = tm_float_load(type, from, i);
}

TM_INLINE void decode_blocks(tm_type type, const uint8_t *restrict block, float *restrict to, int64_t count) {
    const tm_format format = tm_format_of(type);
    for (; count > 0; count -= format.elements, block += format.bytes) {
        CPU_UNROLL
        for (int group = 0; group < format.elements / CPU_GROUP; group++, to += CPU_GROUP) {
            int8_t levels[CPU_GROUP];
            store_words(levels, levels_of(type, (words)unpack_codes(type, block, group), 0));
            const tm_scaling scalings[] = {tm_block_own_scaling(type, block, group * CPU_GROUP),
                                           tm_block_own_scaling(type, block, group * CPU_GROUP + TM_SCALE_RUN)};
            CPU_UNROLL
            for (int i = 0; i < CPU_GROUP; i += 8) {
                const tm_scaling scaling = scalings[i / TM_SCALE_RUN];
                const __m256i wide = _mm256_cvtepi8_epi32(_mm_loadl_epi64((void *)(levels + i)));
                _mm256_storeu_ps(to + i, _mm256_cvtepi32_ps(wide) * scaling.scale - scaling.minimum);
            }
        }
    }
}

void x86_decode(tm_type type, const void *from, float *to, int64_t count) {
    switch (type) {
        CPU_FLOAT_CASES(decode_floats, from, to, count)
        CPU_BLOCK_CASES(decode_blocks, from, to, count)
    }
}
