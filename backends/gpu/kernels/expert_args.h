// The arguments of the tiled expert matmuls. A pair is a row of the output: a token and one of its experts.
#pragma once

#include "product_args.h"

enum {
    EXPERT_THREADS = MATVEC_THREADS, // in a block that groups or sorts pairs
    EXPERT_MATVEC_PAIRS = 256,
    EXPERT_PANEL_ROWS = 32,
    NO_PAIR = -1,
    NO_ROWS = -1,
};

// Of the pairs that have `expert`, those from number `first_rank`.
typedef struct pair_group {
    int expert, first_rank, rows;
} pair_group;

// The start of a matvec's shared memory.
typedef struct pair_groups {
    pair_group groups[EXPERT_MATVEC_PAIRS];
    int experts[EXPERT_MATVEC_PAIRS]; // of each pair
    int pairs[MATVEC_ROWS];           // of the group that the block is at
} pair_groups;

// Pairs whose index is bad or padding have expert number E, which has no weights and no biases.
typedef struct gpu_expert_args {
    gpu_tiled_args tiled; // one product, with the first expert's weights; a gemm's rows are the pairs
    gpu_lookup experts;   // its stride is in bytes
    int pairs, chosen;
    int64_t x_strides[2], index_strides[2]; // from token to token, and between a token's pairs
    gpu_array biases[2];                    // [E, columns], for `weights` and `up`
    int64_t bias_strides[2];
    tm_glu_params glu; // for its limit and offset
    // matvec only:
    int group_rows;  // the most pairs that share a pass over the weights
    int run_bands;   // the most bands that a block takes at a time
    bool guesses;    // the indices are probably there before the kernel's turn, and name different experts
    int pair_blocks; // in a chain: those that share out a pair's bands
    // gemm only. Each expert has whole blocks of panel rows:
    int32_t *pair_rows;
    int32_t *row_pairs;     // or NO_PAIR
    int32_t *block_experts; // or NO_ROWS
} gpu_expert_args;
