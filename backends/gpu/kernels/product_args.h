// The arguments of the tiled matmuls.
#pragma once

#include "args.h"

// Decoders go by the type that they decode. Integers go by the unsigned type of their width.
enum {
    DECODER_NVFP4 = 0x80 | TM_TYPE_E2M1, // e2m1 alone is MXFP4
    DECODER_LONG_U4 = 0x80 | TM_TYPE_U4, // for groups of at least half a step
};
#define PLANE_DECODERS(X)                                                                                      \
    X(TM_TYPE_E2M1)                                                                                            \
    X(DECODER_NVFP4) X(TM_TYPE_U4) X(DECODER_LONG_U4) X(TM_TYPE_U8) X(TM_TYPE_E4M3) X(TM_TYPE_E5M2)

enum { SHORTEST_SHARED_SHIFT = 5 }; // of a group's columns, for every decoder but NVFP4's

// The planes of a matrix, or of a stack of experts. Scales and zero points have the same groups.
typedef struct gpu_planes {
    const uint8_t *scales, *zeros;
    const float *outer; // one for a matrix
    int last_row, last_column;
    int row_shift, column_shift;   // from an element to its group
    int row_groups, expert_groups; // from one to the next
    int outer_stride;
    int scale_bytes, scale_shift; // the shift makes an f32 of any scale but an f16
    int zero_shift;               // from a zero point to its byte
    bool scale_is_f16, outer_divides;
    float unit; // of an integer code
    // Signed codes and zero points are made unsigned by flipping their top bits, which adds to them.
    uint32_t code_signs;            // those bits in a word of codes
    uint32_t zero_mask, zero_signs; // in each half of a word
    uint32_t zero_addends;          // two f16s: 1024, plus what a zero point gains, less what a code gains
} gpu_planes;

// One output of a tiled matmul: x times `weights`, or the GLU of that and x times `up`; plus `addend`.
typedef struct gpu_product {
    const uint8_t *weights, *up;
    gpu_array y, addend;
    int64_t y_stride, addend_stride;
    tm_type decoder;
    int band_bytes, chunk_bytes, slice_chunks; // what tiles.h gives for the type, which is slow to look up here
    int columns;
    int first_block;
    int block_bands;  // that each block takes, from each of its matrices
    int first_column; // in a row of the partial sums: a multiple of FINISH_COLUMNS. `up` follows in whole bands
    bool gated;
} gpu_product;

enum {
    MATVEC_ROWS = 8,
    MATVEC_THREADS = 512,
    PANEL_ROW_BYTES = 2 * CHUNK_COLUMNS,
    PREPARE_SHARED_BYTES = 2 * GPU_BLOCK_THREADS / TILE_LANES * sizeof(float), // for the narrowest waves
    FINISH_COLUMNS = 4 * GPU_BLOCK_THREADS,                                    // that a block takes
};

// Products of the same rows x, which may first be normalized and weighted.
typedef struct gpu_tiled_args {
    gpu_array x, norm_weight;
    int64_t x_stride;
    int rows, depth, steps;
    bool normalizes;
    bool x_direct;   // x and norm_weight are floats whose fours are aligned
    bool has_planes; // all the products' weights do, or none
    bool in_bytes;   // a chain's matvec may round x to integers, and the formats allow it
    float epsilon;
    float gate_linear, gate_cubic; // a GLU's function is g * sigmoid(g * (linear + cubic * g^2))
    int blocks;                    // across the columns
    int prefetch_bytes;            // how far ahead of its loads each wave prefetches
    int batch_bands;               // a chain's matvec: the bands that it takes before it adds up their sums
    // gemm only:
    int panel_rows, row_blocks, splits, split_steps, partial_columns, finish_parts;
    uint8_t *panels;   // x as 16-bit floats: for each panel_rows rows, a panel for each chunk of each step
    float *row_scales; // what each row's sums must be multiplied by
    float *partials;   // [splits][rows][partial_columns], if the depth is split
    int count;
    gpu_product products[GPU_MAX_PARTS];
    gpu_planes planes[GPU_MAX_PARTS]; // of each product, or of a gated one's two matrices; only if has_planes
} gpu_tiled_args;

// A row of x in a matvec's shared memory; the padding puts neighbouring rows in different banks.
TM_INLINE int staged_row_bytes(int steps) {
    return steps * STEP_COLUMNS * 2 + 16;
}

TM_INLINE int staged_bytes(int rows, int steps) {
    return rows * staged_row_bytes(steps) + 2 * steps * MATVEC_ROWS * (int)sizeof(float);
}

// chain_bytes.cuh: for each step, x, the sum of each 16 columns in two forms, its unit and its sum of squares.
enum { BYTES_STEP_BYTES = 2 * STEP_COLUMNS + 8 * STEP_COLUMNS / LANE_COLUMNS + 16, BYTES_PARTS = 4 };

#define BYTES_TYPES(X)                                                                                         \
    X(TM_TYPE_Q4_K) X(TM_TYPE_Q6_K) X(TM_TYPE_Q4_0) X(TM_TYPE_Q8_0) X(TM_TYPE_Q5_K) X(TM_TYPE_Q5_0)

// The steps of panels that a block holds. Without `async` copies, more would only take room.
#define GEMM_STAGES(panel_rows, async) ((panel_rows) >= 64 || !(async) ? 2 : 4)
