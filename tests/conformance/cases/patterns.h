// The runs of ops in a decoder that backends fuse, built so that fusion.c can vary what fusion must respect.
#pragma once

#include "cases.h"
#include "harness/script.h"

typedef enum hazard {
    NO_HAZARD,
    HOST_READS, // the chosen intermediate is in a buffer
    READ_TWICE, // a last op reads the chosen intermediate again
    REUSE,      // an output takes the memory of an input that has been read
    VARYING,    // the row count is a variable, and inputs and outputs are slots
} hazard;

typedef struct pattern pattern;

typedef struct builder {
    const pattern *pattern;
    int64_t rows;
    hazard hazard;
    int chosen;
    script *script;
    int intermediates; // made so far
    view chosen_view;
    view x; // the first input
} builder;

struct pattern {
    const char *name;
    void (*build)(builder *b);
    int64_t intermediates;
    int64_t depth;          // of x
    const char *weights[3]; // schemes or types, as many as it has matmuls
    bool variant;           // see each build function
};

// The parts that patterns are built from, each of `rows` rows unless it is given a shape.
view bound_if_varying(const builder *b, view v);
view input(builder *b, int64_t width);
view intermediate(builder *b, int64_t width);
view intermediate_of(builder *b, tm_type type, dims shape);
// `spent` is an input that no later op reads, if there is one.
view result(builder *b, int64_t width, view spent);
// Packed constants in the pattern's format number `which`. Those with planes ignore `contents`.
view weights_of(const builder *b, int which, dims shape, values contents);
view normalize(builder *b, view x);

// expert_patterns.c
void build_router(builder *b);
void build_shares(builder *b);
void build_top_softmax(builder *b);
void build_expert_glu(builder *b);
void build_expert_sum(builder *b);
void build_mixture(builder *b);

extern const pattern patterns[];
extern const int pattern_count;
