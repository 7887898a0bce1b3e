#include "panel.h"

enum { VECTORS = 2, TOKENS = REGISTERS / 4 }; // whose sums take half the registers

TM_INLINE void unpack(tm_type type, lanes rows, int vector, panel *to) {
    const tm_format format = tm_format_of(type);
    const int groups = to->groups;
#pragma GCC unroll 1
    for (int first = 0; first < groups; first += format.elements / CPU_GROUP) {
        CPU_UNROLL
        for (int g = 0; g < format.elements / CPU_GROUP; g++) {
            slice *out = &to->slices[first + g][vector];
            prefetch_share(type, rows, g, TILE_LEAD_BYTES);
            CPU_UNROLL
            for (int i = 0; i < GROUP_STEPS * parts_of(type); i++)
                out->levels[i / GROUP_STEPS][i % GROUP_STEPS] =
                    unpack_levels(type, rows, g * CPU_GROUP + i % GROUP_STEPS * CPU_WORD, i / GROUP_STEPS);
            CPU_UNROLL
            for (int run = 0; run < runs_of(type); run++) {
                const scaling found = unpack_scaling(type, rows, g * CPU_GROUP + run * TM_SCALE_RUN);
                out->scalings[run].scales = found.scales;
                if (has_minimums(type)) out->scalings[run].minimums = found.minimums;
            }
        }
        rows.tile += format.bytes * CPU_BAND;
    }
}

void CPU_OWN(x86_fill_panel)(const cpu_matrix *w, const cpu_scales *scales, int64_t column, panel *out) {
    out->type = scales ? scales->kin : w->type;
    out->groups = (int)tm_min(CPU_SPAN, w->columns - column) / CPU_GROUP;
    out->vectors = (int)tm_round_up(w->rows, VECTORS * LANES) / LANES;
    for (int v = 0; v < out->vectors && scales; v++) CPU_OWN(x86_fill_scaled)(w, scales, column, v, out);
    for (int v = 0; v < out->vectors && !scales; v++) {
        const lanes rows = {cpu_tile_at(w, tm_min(v * LANES, w->rows - 1), column), v * LANES % CPU_BAND};
        switch (w->type) { CPU_BLOCK_CASES(unpack, rows, v, out) }
    }
}

// Adds one part of a run's products to `totals`.
TM_INLINE void add_part(tm_type type, int tokens, const slice *w, const cpu_span *x, int group, int run,
                        int part, words (*totals)[VECTORS]) {
    const int steps = GROUP_STEPS / runs_of(type);
    words sums[TOKENS][VECTORS];
    CPU_UNROLL
    for (int t = 0; t < tokens; t++) sums[t][0] = sums[t][1] = start_of_sums(type, x + t, group, run, part);
    CPU_UNROLL
    for (int step = run * steps; step < (run + 1) * steps; step++) {
        CPU_UNROLL
        for (int t = 0; t < tokens; t++) {
            const words four = activations(x + t, group, step);
            CPU_UNROLL
            for (int v = 0; v < VECTORS; v++) {
                words sum = add_products(sums[t][v], w[v].levels[part][step], four);
                KEEP(sum); // or the compiler does every product first, and spills them
                sums[t][v] = sum;
            }
        }
    }
    CPU_UNROLL
    for (int i = 0; i < tokens * VECTORS; i++)
        totals[i / VECTORS][i % VECTORS] +=
            finish_sums(sums[i / VECTORS][i % VECTORS], part_factor(type, part));
}

TM_INLINE void multiply_tokens(tm_type type, int tokens, const panel *w, const cpu_span *x,
                               float (*y)[CPU_PANEL]) {
    const int vectors = w->vectors, groups = w->groups;
    for (int first = 0; first < vectors; first += VECTORS)
        for (int g = 0; g < groups; g++) {
            const slice *slices = &w->slices[g][first];
            float *results = *y + first * LANES;
            ANCHOR(results);
            if (first == 0) // the next tokens
                cpu_prefetch(x + tokens, g * tokens * (int64_t)sizeof *x / CPU_SPAN_GROUPS,
                             tokens * (int64_t)sizeof *x / CPU_SPAN_GROUPS);
            CPU_UNROLL
            for (int run = 0; run < runs_of(type); run++) {
                words totals[TOKENS][VECTORS] = {0};
                CPU_UNROLL
                for (int part = 0; part < parts_of(type); part++) {
                    __asm__ volatile("" ::: "memory"); // operands are cheaper to load again than to keep
                    add_part(type, tokens, slices, x, g, run, part, totals);
                }
                const scaling scalings[] = {slices[0].scalings[run], slices[1].scalings[run]};
                CPU_UNROLL
                for (int i = 0; i < tokens * VECTORS; i++) {
                    const int t = i / VECTORS, v = i % VECTORS;
                    float *to = results + t * CPU_PANEL + v * LANES;
                    store_singles(
                        to, add_run(type, load_singles(to, LANES), totals[t][v], scalings[v], x + t, g, run),
                        LANES);
                }
            }
        }
}

TM_INLINE void multiply_as(tm_type type, const panel *w, const cpu_span *x, int64_t tokens,
                           float (*y)[CPU_PANEL]) {
    int64_t t = 0;
    for (; t + TOKENS <= tokens; t += TOKENS) multiply_tokens(type, TOKENS, w, x + t, y + t);
    // One token has too few sums to hide VNNI's latency.
    for (; HAS_VNNI && t + 2 <= tokens; t += 2) multiply_tokens(type, 2, w, x + t, y + t);
    for (; t < tokens; t++) multiply_tokens(type, 1, w, x + t, y + t);
}

void CPU_OWN(x86_multiply_panel)(const panel *w, const cpu_span *x, int64_t tokens, float (*y)[CPU_PANEL]) {
    switch (kin_of(w->type)) { KIN_CASES(multiply_as, w, x, tokens, y) }
}
