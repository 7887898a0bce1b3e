// Bands times f32 tokens, for ops that allow no int8. A panel's weights decode to f32 with a row in each lane.
#include "panel.h"

enum { VECTORS = 2, DECODED_GROUPS = 4 }; // at a time: few enough for the first-level cache

enum { FEW_TOKENS = 2 }; // for which decoding again costs less than storing

typedef float decoded[DECODED_GROUPS * CPU_GROUP][VECTORS * LANES];

// Decodes one group of two vectors. It stores the weights in `to`, or adds their products with x to `sums`.
TM_INLINE void decode_group(bool stores, tm_type type, const slice *w, float (*to)[VECTORS * LANES],
                            const float *x, floats (*sums)[CPU_WORD]) {
    const integers bias = WIDE(set1_epi8)((char)level_bias(type));
    const int runs = runs_of(type), steps = GROUP_STEPS / runs;
    const bool in_parts = parts_of(type) == 2;
    CPU_UNROLL
    for (int v = 0; v < VECTORS; v++)
        for (int run = 0; run < runs; run++) {
            const floats scales = w[v].scalings[run].scales;
            const floats minimums = has_minimums(type) ? w[v].scalings[run].minimums : all_floats(0);
            for (int step = run * steps; step < (run + 1) * steps; step++) {
                const words first = w[v].levels[0][step],
                            biased = in_parts ? first << 4 | w[v].levels[1][step] : first;
                const words levels = (words)WIDE(sub_epi8)((integers)biased, bias);
                CPU_UNROLL
                for (int i = 0; i < CPU_WORD; i++) {
                    const words level = (words)((ints)(levels << (24 - 8 * i)) >> 24);
                    const floats weights = WIDE(fmsub_ps)(to_floats(level), scales, minimums);
                    if (stores)
                        store_singles(to[CPU_WORD * step + i] + v * LANES, weights, LANES);
                    else
                        sums[v][i] = WIDE(fmadd_ps)(weights, all_floats(x[CPU_WORD * step + i]), sums[v][i]);
                }
            }
        }
}

static void multiply_one(const panel *w, int first, const float *x, float *y) {
    const tm_type type = w->type;
    floats sums[VECTORS][CPU_WORD] = {0};
    for (int g = 0; g < w->groups; g++)
        decode_group(false, type, &w->slices[g][first], NULL, x + g * CPU_GROUP, sums);
    CPU_UNROLL
    for (int v = 0; v < VECTORS; v++, y += LANES)
        store_singles(y, load_singles(y, LANES) + ((sums[v][0] + sums[v][1]) + (sums[v][2] + sums[v][3])),
                      LANES);
}

static void multiply_many(const panel *w, int first, cpu_tile x, int64_t tokens, cpu_tile y) {
    const tm_type type = w->type;
    _Alignas(floats) decoded weights;
    for (int start = 0; start < w->groups; start += DECODED_GROUPS) {
        const int groups = (int)tm_min(DECODED_GROUPS, w->groups - start);
        for (int g = 0; g < groups; g++)
            decode_group(true, type, &w->slices[start + g][first], weights + g * CPU_GROUP, NULL, NULL);
        const cpu_matrix turned = {TM_TYPE_F32, (uint8_t *)weights, groups * CPU_GROUP, VECTORS * LANES,
                                   sizeof *weights};
        CPU_OWN(x86_mix_rows)(&turned, (cpu_tile){x.data + start * CPU_GROUP, x.stride}, tokens, y);
    }
}

void CPU_OWN(x86_dot_bands)(const cpu_matrix *w, cpu_tile x, int64_t tokens, float (*y)[CPU_PANEL]) {
    panel unpacked;
    for (int64_t column = 0; column < w->columns; column += CPU_SPAN) {
        CPU_OWN(x86_fill_panel)(w, NULL, column, &unpacked);
        for (int first = 0; first < unpacked.vectors; first += VECTORS) {
            for (int64_t t = 0; t < tokens && tokens <= FEW_TOKENS; t++)
                multiply_one(&unpacked, first, x.data + t * x.stride + column, y[t] + first * LANES);
            if (tokens > FEW_TOKENS)
                multiply_many(&unpacked, first, (cpu_tile){x.data + column, x.stride}, tokens,
                              (cpu_tile){*y + first * LANES, CPU_PANEL});
        }
    }
}
