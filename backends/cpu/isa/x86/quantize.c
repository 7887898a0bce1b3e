// Activations to int8, with the sums that let the kernels take off a format's bias and minimums. A group fills
// a vector of 256 bits, and a span's groups then take a lane each.
#include <float.h>

#include "tiles.h"

// The greater int32s, or the sums of int16s.
TM_INLINE __m256i join(bool peaks, __m256i a, __m256i b) {
    return peaks ? _mm256_max_epi32(a, b) : _mm256_add_epi16(a, b);
}

// Lane g of the two results joins the first and the last four lanes of vector g.
TM_INLINE void join_lanes(bool peaks, const __m256i *vectors, __m256i *out) {
    __m256i twos[4], fours[2];
    CPU_UNROLL
    for (int i = 0; i < 4; i++)
        twos[i] = join(peaks, _mm256_unpacklo_epi32(vectors[2 * i], vectors[2 * i + 1]),
                       _mm256_unpackhi_epi32(vectors[2 * i], vectors[2 * i + 1]));
    CPU_UNROLL
    for (int i = 0; i < 2; i++)
        fours[i] = join(peaks, _mm256_unpacklo_epi64(twos[2 * i], twos[2 * i + 1]),
                        _mm256_unpackhi_epi64(twos[2 * i], twos[2 * i + 1]));
    out[0] = _mm256_permute2x128_si256(fours[0], fours[1], 0x20);
    out[1] = _mm256_permute2x128_si256(fours[0], fours[1], 0x31);
}

// Compared as bits, a NaN is the largest size, so it reaches the result through the scale.
TM_INLINE __m256 find_peaks(const float *from, int groups) {
    __m256i sizes[CPU_SPAN_GROUPS] = {0}, peaks[2];
    CPU_UNROLL
    for (int g = 0; g < CPU_SPAN_GROUPS; g++) {
        if (g >= groups) continue;
        CPU_UNROLL
        for (int i = 0; i < CPU_GROUP; i += 8)
            sizes[g] =
                _mm256_max_epi32(sizes[g], load_256(from + g * CPU_GROUP + i) & _mm256_set1_epi32(INT32_MAX));
    }
    join_lanes(true, sizes, peaks);
    return _mm256_castsi256_ps(_mm256_max_epi32(peaks[0], peaks[1]));
}

TM_INLINE __m256i quantize_group(const float *from, float inverse) {
    __m256i levels[4];
    CPU_UNROLL
    for (int i = 0; i < 4; i++) levels[i] = _mm256_cvtps_epi32(_mm256_loadu_ps(from + 8 * i) * inverse * 127);
    const __m256i packed =
        _mm256_packs_epi16(_mm256_packs_epi32(levels[0], levels[1]), _mm256_packs_epi32(levels[2], levels[3]));
    return _mm256_permutevar8x32_epi32(packed, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
}

void CPU_OWN(x86_quantize)(tm_type weights, const float *from, int groups, cpu_span *to) {
    const __m256 peaks = find_peaks(from, groups), scales = peaks / 127;
    const __m256 inverses = _mm256_and_ps(1 / peaks, _mm256_cmp_ps(peaks, _mm256_set1_ps(FLT_MIN), _CMP_GE_OQ));
    _mm256_storeu_ps(to->scales, scales);
    // Sums of codes as pairs of int16s, which meet in the same way as AVX2's products.
    __m256i pairs[CPU_SPAN_GROUPS] = {0}, runs[2];
    for (int g = 0; g < groups; g++) {
        const __m256i codes = quantize_group(from + g * CPU_GROUP, inverses[g]);
        _mm256_storeu_si256((void *)to->codes[g], codes);
        pairs[g] = _mm256_maddubs_epi16(_mm256_set1_epi8(1), codes);
    }
    join_lanes(false, pairs, runs);
    if (runs_of(weights) == 1) runs[0] = _mm256_add_epi16(runs[0], runs[1]);
    const __m256i bias = _mm256_set1_epi16((short)-(level_bias(weights) / part_factor(weights, 0)));
    CPU_UNROLL
    for (int run = 0; run < 2; run++) {
        _mm256_storeu_ps(to->sums[run],
                         scales * _mm256_cvtepi32_ps(_mm256_madd_epi16(runs[run], _mm256_set1_epi16(1))));
        _mm256_storeu_si256((void *)to->offsets[run], HAS_VNNI ? _mm256_madd_epi16(runs[run], bias)
                                                               : _mm256_mullo_epi16(runs[run], bias));
    }
}
