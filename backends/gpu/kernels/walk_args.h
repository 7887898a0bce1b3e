// How the fast kernels share a tensor among threads.
//
// A run is 8 neighbouring columns, which are whole bytes in any type. A thread takes a piece: a few runs of one
// row. A team of neighbouring threads interleaves its runs, so that each access of the team has no gaps. Teams
// go down a stack of rows before they go along, which makes an operand that is transposed as cheap to reach.
//
// A flat walk has one row of whole waves, the largest teams, and operands and planes that are dense and
// aligned. Kernels whose names end in _flat are compiled for that case, in which finding a piece costs next to
// nothing.
#pragma once

#include "args.h"

enum {
    RUN_LENGTH = 8,
    PIECE_RUNS = 4, // unless a kernel names another count
    PIECE_LENGTH = PIECE_RUNS * RUN_LENGTH,
    WALK_RANK = 4, // columns, rows and two more, which is also the order of every array below
    WALK_PLANES = 3,
    MAX_TEAM_SHIFT = 5, // a team fits in any vendor's wave,
    BLOCK_GRAIN = 64,   // and this many threads are whole waves
    MAX_BLOCK_THREADS = 1024,
    // Shared memory for each thread, through which a wave rearranges its bytes.
    STORE_STAGING_BYTES = 32,
    REGROUP_STAGING_BYTES = 72,
};

// Divides numbers below 2^31 by multiplying.
typedef struct gpu_divisor {
    uint32_t value, factor, shift;
} gpu_divisor;

// From the lowest up, the digits of a thread's number are its place in the team, its row in the stack, the
// team's place along the row, the stack, and the two outer indices.
typedef struct gpu_walk {
    int team_shift, stack_shift;
    gpu_divisor teams, stacks, layers;
    int32_t lengths[WALK_RANK];
    int32_t is_matrix; // the outer lengths are 1, and the stacks cover the rows
} gpu_walk;

// An operand along a walk. If it is padded, indices outside [begin, end) read as the fill and drop writes.
// Rows of a sub-byte type have no gaps or padding, and are whole, aligned runs unless it has `whole_words`.
typedef struct gpu_track {
    gpu_array array;
    int bits;
    uint32_t fill; // its code, repeated to fill the word
    int64_t start;
    int32_t strides[WALK_RANK];
    int32_t is_padded, begin[WALK_RANK], end[WALK_RANK];
    int32_t whole_words;  // its rows have no gaps or padding, and the words that hold them are in its buffer
    int32_t shares_bytes; // a row may start or end inside a byte
} gpu_track;

// A matrix whose rows have no gaps is the usual walk that is not flat. Kernels whose names end in _rows are
// compiled with the arguments that an assume_ function sets as constants. Such a kernel suits any launch whose
// arguments the function leaves as they were.

TM_INLINE void assume_matrix(gpu_walk *walk, int team_shift, int stack_shift) {
    walk->team_shift = team_shift;
    walk->stack_shift = stack_shift;
    walk->is_matrix = walk->lengths[3] = 1;
}

TM_INLINE void assume_no_gaps(gpu_track *track) {
    track->start = track->is_padded = 0;
    track->strides[0] = track->whole_words = 1;
}

// Threads that work long on what they load leave the memory idle, unless they also prefetch `bytes` further on.
// Those whose elements are before `end` do so.
typedef struct gpu_lead {
    int32_t bytes, element_bytes, end;
} gpu_lead;

typedef struct gpu_plane_track {
    uint8_t *data;
    tm_type type;
    tm_plane_role role;
    int bits;
    gpu_divisor groups[WALK_RANK];
    int32_t strides[WALK_RANK];
} gpu_plane_track;

enum { MAP_RUNS = 2 }; // but map_short, for ops that do not fill the GPU, has one

// UNARY, BINARY and GLU: a unary function of a, a binary one of that and b, or both. An absent one is 0.
typedef struct gpu_map_args {
    gpu_walk walk;
    bool skewed; // each row's runs start up to a run early, so that y's are aligned
    gpu_track y, a, b;
    union {
        tm_unary_params unary;
        tm_glu_params glu; // plain for the other two
    };
    tm_binary_function binary;
} gpu_map_args;

// COPY, GATHER and SCATTER.
typedef struct gpu_copy_args {
    gpu_walk walk;
    bool skewed;
    gpu_track y, x;
    gpu_lead lead;
    tm_opcode code;
    gpu_track indices;
    gpu_lookup lookup;
    uint32_t sign_bit;     // of x's codes, if its NaNs keep their sign
    uint32_t nan_codes[2]; // y's, by sign
    int plane_count;
    gpu_plane_track planes[WALK_PLANES]; // x's, in the order that they apply
} gpu_copy_args;

TM_INLINE void assume_copy_rows(gpu_copy_args *args) {
    assume_matrix(&args->walk, MAX_TEAM_SHIFT, 0);
    assume_no_gaps(&args->y);
    assume_no_gaps(&args->x);
    args->skewed = false;
    args->code = TM_OP_COPY;
}

// Threads that combine their values: the first `1 << shift` of a team and each such number after, or the block.
typedef struct gpu_crew {
    int shift;
    bool is_block;
} gpu_crew;

// RMS_NORM and SOFTMAX. A crew has a row.
typedef struct gpu_held_args {
    gpu_walk walk;
    gpu_crew crew;
    gpu_track y, x, other, sinks; // the other is the weight or the mask
    float constant;               // epsilon or scale
} gpu_held_args;

enum { GPU_REDUCE_FINITE_PEAK = 0x100 }; // a tm_reduction of our own: max|x| over the finite x

// Along the columns, or along the rows. That dimension of y has one result for each block that shares it.
typedef struct gpu_reduce_args {
    gpu_walk walk;
    gpu_crew crew;
    gpu_track y, x;
    tm_reduction function;
} gpu_reduce_args;

// SCAN along the columns or along the rows, which may be cut into parts. `totals` then has an f32 for each part
// of each line: the result over that part if it `makes_totals`, and y is left alone; else over those before.
typedef struct gpu_scan_args {
    gpu_walk walk;
    gpu_crew crew;
    gpu_track y, x, totals;
    tm_reduction function;
    int32_t part_rows; // a multiple of PIECE_RUNS
    bool is_exclusive, makes_totals;
} gpu_scan_args;

typedef struct gpu_comparison {
    tm_compare_params params;
    unsigned long long *differing, *first;
} gpu_comparison;

// An offset along `numbers` is an element's place in row-major order.
typedef struct gpu_compare_args {
    gpu_walk walk;
    gpu_track a, b, numbers;
    gpu_comparison comparison;
} gpu_compare_args;
