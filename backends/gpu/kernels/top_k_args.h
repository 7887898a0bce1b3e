// Arguments of TOP_K's kernels.
//
// A row is cut into parts, and each part gives a list: its first `kept` keys in order, or all that it has.
// Neighbouring lists are then merged, until the row has one. A row's lists lie end to end in scratch.
#pragma once

#include "args.h"

enum { TOP_K_THREADS = 128, TOP_K_ITEMS = 32, TOP_K_PART = TOP_K_THREADS * TOP_K_ITEMS };

// The lists of each row at one stage.
typedef struct gpu_key_lists {
    uint64_t *keys; // NULL for the last, which goes to y
    int64_t span;   // the columns that a list is from
    int count;
    int length; // of each but the last
    int total;  // of all
} gpu_key_lists;

// For the rows from `first_row` on. The loop's operands are y and x.
typedef struct gpu_top_k_args {
    gpu_array y, x;
    int64_t y_stride, x_stride, kept;
    int columns;
    uint32_t flags;
    int64_t first_row, row_count;
    gpu_key_lists from, to;
    int merge_shift, team_shift; // `1 << merge_shift` lists make one, and `1 << team_shift` threads search them
    tm_loop rows;
} gpu_top_k_args;
