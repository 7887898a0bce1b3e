// Narrow elements to f32, with their planes applied on the way: into memory, or straight into a sum of
// products.
#include "x86.h"

enum { PREFETCH_BYTES = 8192 }; // callers take a few rows in turn, which is too short a run for the hardware

// CPU_SCALED_RUN elements.
typedef uint16_t shorts __attribute__((vector_size(2 * CPU_SCALED_RUN)));
typedef int16_t signed_shorts __attribute__((vector_size(sizeof(shorts))));

// Each lane takes the two bytes that hold its code, and multiplies that up to the top.
TM_INLINE shorts six_bit_tops(const uint8_t *from) {
    const __m128i bytes = _mm_insert_epi32(_mm_loadl_epi64((const void *)from), (int)load_32(from + 8), 2);
    const shorts pairs = {0x100, 0x100, 0x201, 0x302, 0x403, 0x403, 0x504, 0x605,
                          0x706, 0x706, 0x807, 0x908, 0xa09, 0xa09, 0xb0a, 0xc0b};
    return (shorts)_mm256_shuffle_epi8(_mm256_broadcastsi128_si256(bytes), (__m256i)pairs) *
           (shorts){1024, 16, 64, 256, 1024, 16, 64, 256, 1024, 16, 64, 256, 1024, 16, 64, 256};
}

// An f16's high byte holds any e2m1.
TM_INLINE shorts e2m1_halves(const uint8_t *from) {
    uint8_t table[16];
    CPU_UNROLL
    for (uint32_t code = 0; code < 16; code++)
        table[code] = tm_f16_encode(tm_element_decode(TM_TYPE_E2M1, code)) >> 8;
    const __m256i bytes = _mm256_cvtepu8_epi32(_mm_loadl_epi64((const void *)from));
    const __m256i codes =
        (_mm256_slli_epi32(bytes, 8) | _mm256_slli_epi32(bytes, 20)) & _mm256_set1_epi16(0x0f00);
    return (shorts)_mm256_shuffle_epi8(_mm256_broadcastsi128_si256(load_128(table)), codes);
}

// The fields of small floats, moved to those of an f16 with no change of the exponent.
TM_INLINE shorts minifloat_halves(tm_type type, const uint8_t *from) {
    const tm_format format = tm_format_of(type);
    const int size_bits = format.low_bits - 1, low = 10 - format.mantissa_bits;
    const uint16_t size_mask = (uint16_t)(((1 << size_bits) - 1) << low);
    const shorts moved = format.low_bits == 8
                             ? (shorts)_mm256_cvtepi8_epi16(load_128(from)) << low
                             : (shorts)((signed_shorts)six_bit_tops(from) >> (15 - size_bits - low));
    if (type == TM_TYPE_E5M2) return moved;
    const shorts codes = moved & (uint16_t)(size_mask | 0x8000);
    // Only in a NaN does adding 1 carry into the bit that e4m3's exponent leaves spare, which makes it f16's
    // NaN.
    return type == TM_TYPE_E4M3 ? codes | ((codes + (uint16_t)(1 << low)) & 0x4000) : codes;
}

TM_INLINE floats load_nibbles(tm_type type, const uint8_t *from) {
    const words places = (words)(lane_numbers() % 8 * 4);
    words eights = all_words(load_32(from));
    if (LANES == 8)
        return to_floats(type == TM_TYPE_U4 ? eights >> places & 15
                                            : (words)((ints)(eights << (28 - places)) >> 28));
    eights = choose(lane_numbers() < 8, eights, all_words(load_32(from + 4)));
    floats table;
    CPU_UNROLL
    for (uint32_t code = 0; code < LANES; code++) table[code] = tm_element_decode(type, code);
    return look_up(table, eights >> places);
}

// The elements from `lane` on of the run at `from`. The compiler shares the work between a run's vectors.
TM_INLINE floats load_elements(tm_type type, const uint8_t *from, int lane) {
    const tm_format format = tm_format_of(type);
    if (format.low_bits == 4 && (LANES == 16 || type != TM_TYPE_E2M1))
        return load_nibbles(type, from + lane / 2);
    if (type == TM_TYPE_E2M1) return WIDE(cvtph_ps)(halves_from((__m256i)e2m1_halves(from), lane));
    if (!tm_is_fixed_point(type))
        return WIDE(cvtph_ps)(halves_from((__m256i)minifloat_halves(type, from), lane)) *
               tm_power_of_two(15 - format.exponent_bias);
    const __m128i bytes = load_bytes(from + lane);
    return to_floats((words)(type == TM_TYPE_U8 ? WIDE(cvtepu8_epi32)(bytes) : WIDE(cvtepi8_epi32)(bytes))) *
           tm_power_of_two(-format.mantissa_bits);
}

TM_INLINE void decode_groups(tm_type type, bool has_zeros, bool has_outer, const uint8_t *from,
                             cpu_scaling scaling, float *to, int64_t count) {
    for (int64_t i = 0, end = scaling.first_length; i < count; end += scaling.group) {
        const float scale = *scaling.scales++, zero = has_zeros ? *scaling.zeros++ : 0;
        for (const int64_t stop = tm_min(end, count); i < stop;
             i += CPU_SCALED_RUN, from += tm_bytes_of(type, CPU_SCALED_RUN)) {
            floats run[CPU_SCALED_RUN / LANES];
            CPU_UNROLL
            for (int lane = 0; lane < CPU_SCALED_RUN; lane += LANES)
                run[lane / LANES] = load_elements(type, from, lane);
            CPU_UNROLL
            for (int lane = 0; lane < CPU_SCALED_RUN; lane += LANES) {
                floats values = run[lane / LANES];
                if (has_zeros) values -= zero;
                values *= scale;
                if (has_outer) values *= scaling.outer;
                store_singles(to + i + lane, values, LANES);
            }
        }
    }
}

TM_INLINE void decode_type(tm_type type, const uint8_t *from, const cpu_scaling *scaling, float *to,
                           int64_t count) {
    cpu_prefetch(from, PREFETCH_BYTES, tm_bytes_of(type, count));
    if (scaling->zeros)
        decode_groups(type, true, true, from, *scaling, to, count);
    else if (scaling->outer != 1)
        decode_groups(type, false, true, from, *scaling, to, count);
    else
        decode_groups(type, false, false, from, *scaling, to, count);
}

bool CPU_OWN(x86_decode_scaled)(tm_type type, const uint8_t *from, const cpu_scaling *scaling, float *to,
                                int64_t count) {
    switch (type) {
        CPU_SCALED_CASES(decode_type, from, scaling, to, count)
    default: return false;
    }
    return true;
}

enum { ROWS = 4 }; // that are summed together, for the latency of each sum

// The last row takes the places of any that are missing.
TM_INLINE void dot_rows(tm_type type, bool has_zeros, const cpu_matrix *w, const cpu_scales *by, int64_t first,
                        const float *x, float *y) {
    const int64_t count = tm_min(ROWS, w->rows - first), step = tm_bytes_of(type, CPU_SCALED_RUN);
    const uint8_t *rows[ROWS];
    int64_t tables[ROWS], byte = 0;
    floats sums[ROWS] = {0};
    CPU_UNROLL
    for (int r = 0; r < ROWS; r++) {
        rows[r] = w->data + (first + tm_min(r, count - 1)) * w->row_bytes;
        tables[r] = (first + tm_min(r, count - 1)) * by->groups;
    }
    const uint8_t *next = rows[0] + tm_max(ROWS, PREFETCH_BYTES / 2 / tm_max(w->row_bytes, 1)) * w->row_bytes;
    for (int64_t g = 0, k = 0; g < by->groups; g++) {
        floats scales[ROWS], zeros[ROWS];
        CPU_UNROLL
        for (int r = 0; r < ROWS; r++) {
            scales[r] = all_floats(by->scales[tables[r] + g]);
            if (has_zeros) zeros[r] = all_floats(by->zeros[tables[r] + g]);
        }
        for (const int64_t stop = tm_min(k + by->group, w->columns); k < stop;
             k += CPU_SCALED_RUN, byte += step) {
            cpu_prefetch(next, ROWS * byte, 1);
            CPU_UNROLL
            for (int r = 0; r < ROWS; r++) {
                CPU_UNROLL
                for (int lane = 0; lane < CPU_SCALED_RUN; lane += LANES) {
                    floats weights = load_elements(type, rows[r] + byte, lane);
                    if (has_zeros) weights -= zeros[r];
                    sums[r] = WIDE(fmadd_ps)(weights * scales[r], load_singles(x + k + lane, LANES), sums[r]);
                }
            }
        }
    }
    CPU_UNROLL
    for (int r = 0; r < ROWS; r++)
        if (r < count) y[first + r] += sum_lanes(sums[r]);
}

TM_INLINE void dot_type(tm_type type, cpu_matrix w, cpu_scales by, const float *x, float *y) {
    for (int64_t first = 0; first < w.rows; first += ROWS) {
        if (by.zeros)
            dot_rows(type, true, &w, &by, first, x, y);
        else
            dot_rows(type, false, &w, &by, first, x, y);
    }
}

void CPU_OWN(x86_dot_scaled)(const cpu_matrix *w, const cpu_scales *scales, const float *x, float *y) {
    switch (w->type) { CPU_SCALED_CASES(dot_type, *w, *scales, x, y) }
}
