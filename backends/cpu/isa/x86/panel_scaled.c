// Filling a panel from rows of integers or e2m1 with scales, as if they were blocks of the scales' `kin`.
#include "panel.h"

// A vector of levels, without a bias. Past `count` elements they are unspecified.
TM_INLINE words load_levels(tm_type type, const uint8_t *from, int64_t count) {
    if (tm_bits_of(type) == 8) return (words)load_singles((const float *)from, tm_min(count / CPU_WORD, LANES));
    const words pairs = (words)WIDE(cvtepu8_epi16)(load_halves(from, tm_min(count / CPU_WORD, LANES)));
    const words codes = (pairs | pairs << 4) & 0x0f0f0f0f;
    if (type == TM_TYPE_E2M1) return levels_of(TM_TYPE_GGUF_MXFP4, codes, 0);
    return type == TM_TYPE_I4 ? levels_of(TM_TYPE_Q4_0, codes ^ 0x08080808, 0) : codes;
}

TM_INLINE void fill_levels(tm_type type, const cpu_matrix *w, int64_t column, int vector, panel *out) {
    const int64_t columns = out->groups * CPU_GROUP;
    for (int first = 0; first < columns; first += LANES * CPU_WORD) {
        floats square[LANES];
        CPU_UNROLL
        for (int r = 0; r < LANES; r++) {
            const uint8_t *row = w->data + tm_min(vector * LANES + r, w->rows - 1) * w->row_bytes;
            square[r] = (floats)load_levels(type, row + tm_bytes_of(type, column + first),
                                            LANES * CPU_WORD == CPU_GROUP ? CPU_GROUP : columns - first);
        }
        transpose(square);
        CPU_UNROLL
        for (int i = 0; i < LANES; i++)
            out->slices[first / CPU_GROUP + i / GROUP_STEPS][vector].levels[0][i % GROUP_STEPS] =
                (words)square[i];
    }
}

// Gives the levels their scales, takes off their zero points and adds the bias.
static void fill_scales(const cpu_matrix *w, const cpu_scales *by, int64_t column, int vector, panel *out) {
    const int runs = runs_of(by->kin), steps = GROUP_STEPS / runs, parts = parts_of(by->kin);
    const float unit = w->type == TM_TYPE_E2M1 ? 0.5F : w->type == TM_TYPE_S2F6 ? 1.F / 64 : 1;
    const ints rows = lane_numbers() + vector * LANES, last = (ints)all_words((uint32_t)w->rows - 1);
    const words places = choose(rows < last, (words)rows, (words)last) * (uint32_t)by->groups;
    const words bias = all_words((uint32_t)level_bias(by->kin));
    words addends = bias * 0x01010101;
    floats scales = {0};
    for (int64_t run = 0, group = column / by->group, loaded = 0; run < out->groups * runs; run++) {
        if (column + run * steps * CPU_WORD >= loaded) {
            scales = gather(by->scales + group, places) * unit;
            if (by->zeros)
                addends = (bias - (words)WIDE(cvtps_epi32)(gather(by->zeros + group, places))) * 0x01010101;
            loaded = ++group * by->group;
        }
        slice *to = &out->slices[run >> (runs - 1)][vector];
        const int within = (int)run & (runs - 1);
        to->scalings[within].scales = scales;
        for (int step = within * steps; step < (within + 1) * steps; step++) {
            const words levels = (words)WIDE(add_epi8)((integers)to->levels[0][step], (integers)addends);
            to->levels[0][step] = parts == 1 ? levels : move_fields(levels, 4, 0, 4);
            if (parts == 2) to->levels[1][step] = move_fields(levels, 0, 0, 4);
        }
    }
}

void CPU_OWN(x86_fill_scaled)(const cpu_matrix *w, const cpu_scales *scales, int64_t column, int vector,
                              panel *out) {
    // The next call's rows, in the order of their addresses.
    const int64_t bytes = tm_bytes_of(w->type, out->groups * CPU_GROUP);
    cpu_prefetch_far(w->data, w->rows * (w->row_bytes + tm_bytes_of(w->type, column)) + vector * LANES * bytes,
                     LANES * bytes);
    switch (w->type) {
        CPU_TYPE_CASE(I4, fill_levels, w, column, vector, out)
        CPU_TYPE_CASE(U4, fill_levels, w, column, vector, out)
        CPU_TYPE_CASE(E2M1, fill_levels, w, column, vector, out)
    default: fill_levels(TM_TYPE_I8, w, column, vector, out);
    }
    fill_scales(w, scales, column, vector, out);
}
