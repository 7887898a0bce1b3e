// Arguments of the kernels that take any operands, an element at a time.
#pragma once

#include <tm/kit/indexer.h>

#include "quantize_args.h"

enum { VIEW_Y, VIEW_A, VIEW_B, VIEW_COUNT };
enum { VIEW_POOL_WORDS = 360 }; // what a kernel's arguments have room for, in words of 8 bytes

// The operands' indexers, each cut off after its last step. They lie end to end in the pool, but for those that
// do not fit there and are in scratch.
typedef struct gpu_views {
    int32_t words[VIEW_COUNT];
    const uint64_t *spilled[VIEW_COUNT];
    gpu_array a;              // which may be in tiles
    const uint8_t *words_end; // of the whole 32-bit words in the buffer that is written
    gpu_fault *fault;
    uint64_t pool[VIEW_POOL_WORDS];
} gpu_views;

typedef struct gpu_spill_args {
    uint64_t *to;
    tm_indexer indexer;
} gpu_spill_args;

// COPY, UNARY, BINARY, GLU, GATHER, SCATTER, and the elements of a QUANTIZE whose planes are written.
typedef struct gpu_general_map_args {
    tm_opcode code;
    int64_t count;
    union { // this and `binary` as in gpu_map_args
        tm_unary_params unary;
        tm_glu_params glu;
    };
    tm_binary_function binary;
    // Gather and scatter: view b is the indices, `rows` for each table.
    int64_t columns, rows;
    gpu_lookup lookup;
    gpu_quantizer quantizer;
    gpu_views views;
} gpu_general_map_args;

// The planes of a QUANTIZE. A crew has a group.
typedef struct gpu_scales_args {
    gpu_crew crew;
    int64_t groups;
    gpu_quantizer quantizer;
    // Each group's range if it is known already. Without zero points a high is max|x|, and has no low.
    bool has_ranges;
    const float *lows, *highs;
    gpu_views views;
} gpu_scales_args;

// REDUCE and SCAN, along lines that are cut into chunks. A team of `1 << team_shift` lanes has a chunk. The
// loops' offsets are the numbers of y's and x's elements. A reduction's chunks give neighbouring elements of y.
typedef struct gpu_fold_args {
    tm_reduction function;
    bool scans, is_exclusive;
    int team_shift;
    int64_t chunks, chunk_length;
    const uint8_t *carries; // [lines, chunks]: a scan's result over the chunks before each
    tm_loop lines, along;
    gpu_views views;
} gpu_fold_args;

typedef struct gpu_general_compare_args {
    int64_t count; // -1 to start the result
    gpu_comparison comparison;
    gpu_views views;
} gpu_general_compare_args;
