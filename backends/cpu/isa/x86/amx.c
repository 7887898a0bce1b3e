// Products on Intel's matrix unit, in bf16. With int8 each group's sums would have to leave the unit to be
// scaled, which takes about as long as VNNI takes to make them. Here the weights are scaled first, and the sums
// stay.
#include "panel.h"

enum { SIDE = 16, PAIRS = CPU_GROUP / 2 }; // a register has SIDE rows, each of a vector

// For each group, and each half of the rows: two columns in each lane, and a row in each.
typedef words pairs[CPU_SPAN_GROUPS][CPU_PANEL / LANES][PAIRS];

// The high halves of two vectors' lanes.
TM_INLINE words join_halves(words low, words high) {
    const __m128i down = _mm_setr_epi32(0x0302, 0x0706, 0x0b0a, 0x0f0e);
    return (words)_mm512_mask_shuffle_epi8((integers)high, 0x3333333333333333, (integers)low, repeat_128(down));
}

// To nearest even, except that nothing finite becomes infinite.
TM_INLINE halves round_finite(floats values) {
    const words bits = (words)values, size = bits & INT32_MAX;
    const words kept = choose((ints)size > 0x7f800000, bits | 0x400000, bits);
    return narrow(choose((ints)size >= 0x7f7f0000, kept, bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

// Up to CPU_GROUP elements of a float type, and zeros after them.
TM_INLINE words load_group(tm_type type, const void *base, int64_t index, int64_t count) {
    halves parts[2] = {0};
    CPU_UNROLL
    for (int i = 0; i < 2; i++) {
        const int64_t first = index + i * LANES, length = tm_min(count - i * LANES, LANES);
        if (length <= 0) continue;
        parts[i] = type == TM_TYPE_BF16 ? load_halves((const uint16_t *)base + first, length)
                                        : round_finite(load_floats(type, base, first, length));
    }
    return (words)_mm512_inserti64x4(_mm512_castsi256_si512(parts[0]), parts[1], 1);
}

void x86_round_span(const float *from, int count, cpu_bf16_span *to) {
    for (int i = 0; i < count; i += CPU_GROUP)
        store_words(to->codes + i, load_group(TM_TYPE_F32, from, i, count - i));
}

// The last row takes the places of any that are missing.
TM_INLINE void fill_from_floats(tm_type type, const cpu_matrix *w, int64_t column, int64_t count, pairs to) {
    for (int v = 0; v < CPU_PANEL / LANES; v++)
        for (int64_t k = 0; k < count; k += CPU_GROUP) {
            floats square[LANES];
            for (int r = 0; r < LANES; r++) {
                const uint8_t *row = w->data + tm_min(v * LANES + r, w->rows - 1) * w->row_bytes;
                cpu_prefetch_far(row, tm_bytes_of(type, column + k + CPU_SPAN), tm_bytes_of(type, CPU_GROUP));
                square[r] = (floats)load_group(type, row, column + k, count - k);
            }
            transpose(square);
            memcpy(to[k / CPU_GROUP][v], square, sizeof square);
        }
}

// Rounding a NaN's payload up must not carry out of it.
TM_INLINE floats plain_nans(floats values) {
    return (floats)choose((ints)((words)values & INT32_MAX) > 0x7f800000, all_words(0x7fc00000), (words)values);
}

// Ties round away from zero, which takes one instruction.
static void fill_from_panel(const panel *w, pairs to) {
    const int runs = runs_of(w->type), steps = GROUP_STEPS / runs;
    const integers bias = _mm512_set1_epi8((char)level_bias(w->type));
    const bool minimums = has_minimums(w->type);
    // A level goes to the top of its lane, which gives it its sign and makes it 2^24 times as large.
    const words first_bytes = (words)repeat_128(_mm_setr_epi32(0, 4, 8, 12)) << 24 | 0x808080;
    for (int g = 0; g < w->groups; g++)
        for (int v = 0; v < CPU_PANEL / LANES; v++)
            for (int run = 0; run < runs; run++) {
                const slice *from = &w->slices[g][v];
                const floats scales = plain_nans(from->scalings[run].scales) * 0x1p-24F;
                floats offsets = {0};
                if (minimums) offsets = plain_nans(from->scalings[run].minimums);
                for (int step = run * steps; step < (run + 1) * steps; step++) {
                    const integers levels = _mm512_sub_epi8((integers)from->levels[0][step], bias);
                    words bits[CPU_WORD];
                    CPU_UNROLL
                    for (uint32_t i = 0; i < CPU_WORD; i++) {
                        const integers tops = _mm512_shuffle_epi8(levels, (integers)(first_bytes + (i << 24)));
                        bits[i] = (words)_mm512_fmsub_ps(to_floats((words)tops), scales, offsets) + 0x8000;
                    }
                    to[g][v][2 * step] = join_halves(bits[0], bits[1]);
                    to[g][v][2 * step + 1] = join_halves(bits[2], bits[3]);
                }
            }
}

static void fill(const cpu_matrix *w, const cpu_scales *scales, int64_t column, int64_t count, pairs to) {
    panel unpacked;
    switch (w->type) {
        CPU_FLOAT_CASES(fill_from_floats, w, column, count, to)
    default: CPU_OWN(x86_fill_panel)(w, scales, column, &unpacked); fill_from_panel(&unpacked, to);
    }
}

static void configure(void) {
    static const struct {
        uint8_t palette, unused[15];
        uint16_t row_bytes[16];
        uint8_t rows[16];
    } shapes = {1, {0}, {64, 64, 64, 64, 64, 64, 64, 64}, {SIDE, SIDE, SIDE, SIDE, SIDE, SIDE, SIDE, SIDE}};
    __asm__ volatile("ldtilecfg %0" : : "m"(shapes)); // GCC's own function says that it reads only 8 bytes
}

// Registers 0 to 3 have the sums of one or two blocks of SIDE tokens, 4 and 5 the blocks, and 6 and 7 the
// weights.
TM_INLINE void multiply_blocks(pairs w, int groups, const cpu_bf16_span *first, const cpu_bf16_span *second,
                               lookahead *next, float (*y)[CPU_PANEL]) {
    __asm__ volatile("" ::: "memory"); // GCC does not know what memory the unit's instructions use
    _tile_loadd(0, y[0], sizeof *y);
    _tile_loadd(1, y[0] + LANES, sizeof *y);
    if (second) _tile_loadd(2, y[SIDE], sizeof *y);
    if (second) _tile_loadd(3, y[SIDE] + LANES, sizeof *y);
    for (int g = 0; g < groups; g++) {
        look_ahead(next);
        _tile_loadd(4, first->codes + g * CPU_GROUP, sizeof *first);
        _tile_loadd(6, w[g][0], sizeof(words));
        _tile_dpbf16ps(0, 4, 6);
        _tile_loadd(7, w[g][1], sizeof(words));
        _tile_dpbf16ps(1, 4, 7);
        if (!second) continue;
        _tile_loadd(5, second->codes + g * CPU_GROUP, sizeof *second);
        _tile_dpbf16ps(2, 5, 6);
        _tile_dpbf16ps(3, 5, 7);
    }
    _tile_stored(0, y[0], sizeof *y);
    _tile_stored(1, y[0] + LANES, sizeof *y);
    if (second) _tile_stored(2, y[SIDE], sizeof *y);
    if (second) _tile_stored(3, y[SIDE] + LANES, sizeof *y);
    __asm__ volatile("" ::: "memory");
}

// The unit always reads SIDE tokens, so fewer are copied to `spare`. None give NULL.
static const cpu_bf16_span *block_of(const cpu_bf16_span *x, int64_t first, int64_t tokens,
                                     cpu_bf16_span *spare) {
    if (first >= tokens) return NULL;
    return tokens - first >= SIDE ? x + first : memcpy(spare, x + first, (size_t)(tokens - first) * sizeof *x);
}

void x86_multiply_bf16(const cpu_matrix *w, const cpu_scales *scales, const cpu_bf16_span *x,
                       int64_t span_stride, int64_t tokens, float (*y)[CPU_PANEL]) {
    pairs weights;
    _Alignas(words) cpu_bf16_span spare[SIDE];
    configure();
    for (int64_t column = 0; column < w->columns; column += CPU_SPAN, x += span_stride) {
        const int64_t count = tm_min(CPU_SPAN, w->columns - column);
        const int groups = (int)tm_ceil_div(count, CPU_GROUP);
        fill(w, scales, column, count, weights);
        lookahead next = lookahead_of(w, column, count, tm_ceil_div(tokens, 2 * SIDE) * groups);
        for (int64_t t = 0; t < tokens; t += 2 * SIDE)
            multiply_blocks(weights, groups, block_of(x, t, tokens, spare),
                            block_of(x, t + SIDE, tokens, spare), &next, y + t);
    }
    _tile_release(); // or the system would save the unit's registers whenever it switches threads
}
