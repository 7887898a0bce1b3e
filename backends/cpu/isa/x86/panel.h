// Bands times several int8 tokens. A span of the tiles is unpacked into a panel, which all the tokens then use.
#pragma once

#include "tiles.h"

// One group of LANES rows.
typedef struct slice {
    words levels[2][GROUP_STEPS]; // by part
    scaling scalings[2];          // by run
} slice;

typedef struct panel {
    slice slices[CPU_SPAN_GROUPS][CPU_PANEL / LANES];
    tm_type type;
    int groups, vectors;
} panel;

// Once unpacked, each format multiplies like one of a few.
TM_INLINE tm_type kin_of(tm_type type) {
    if (parts_of(type) == 2) return TM_TYPE_Q8_0;
    if (runs_of(type) == 2) return has_minimums(type) ? TM_TYPE_Q2_K : TM_TYPE_Q6_K;
    return has_minimums(type) ? TM_TYPE_Q4_K : TM_TYPE_Q4_0;
}

// clang-format off
#define KIN_CASES(...)                                                                                         \
    CPU_TYPE_CASE(Q4_0, __VA_ARGS__) CPU_TYPE_CASE(Q8_0, __VA_ARGS__) CPU_TYPE_CASE(Q2_K, __VA_ARGS__)         \
    CPU_TYPE_CASE(Q4_K, __VA_ARGS__) CPU_TYPE_CASE(Q6_K, __VA_ARGS__)
// clang-format on

// Weights of the next call, which are asked for a little at a time while many tokens keep the processor busy.
typedef struct lookahead {
    uintptr_t next;
    int64_t bytes; // in each turn
} lookahead;

// The share of them that goes with `count` columns from `column`.
TM_INLINE lookahead lookahead_of(const cpu_matrix *w, int64_t column, int64_t count, int64_t turns) {
    return (lookahead){(uintptr_t)w->data +
                           (uintptr_t)(CPU_PANEL * (w->row_bytes + tm_bytes_of(w->type, column))),
                       tm_ceil_div(CPU_PANEL * tm_bytes_of(w->type, count), turns)};
}

TM_INLINE void look_ahead(lookahead *weights) {
    cpu_prefetch_far((const void *)weights->next, 0, weights->bytes);
    weights->next += (uintptr_t)weights->bytes;
}

// The span from `column`. It fills whole pairs of vectors.
void CPU_OWN(x86_fill_panel)(const cpu_matrix *w, const cpu_scales *scales, int64_t column, panel *out);
// Its part for one vector, if there are `scales`.
void CPU_OWN(x86_fill_scaled)(const cpu_matrix *w, const cpu_scales *scales, int64_t column, int vector,
                              panel *out);
// Adds to y, with a span of each token.
void CPU_OWN(x86_multiply_panel)(const panel *w, const cpu_span *x, int64_t tokens, float (*y)[CPU_PANEL]);
