// The arguments of the kernels on a paged cache.
//
// The host does not know the sequences' lengths, so paged_survey cuts them into tasks on the device, and the
// other kernels are launched for the most tasks that there can be. Rows are counted through all the batch's
// queries, times the heads of a group, with heads innermost.
#pragma once

#include <tm/kit/paged.h>

#include "attention_args.h"

// Some rows of one sequence, and a share of their keys. A block does it for one key head.
typedef struct gpu_paged_task {
    int sequence, first_row;
    int end_query, keys; // of the sequence
    int split, splits;   // there is no task if `splits` is 0
    int first_part;      // where the splits leave their sums
    int unused;
} gpu_paged_task;

// The work of one kernel, which takes the sequences with from `fewest_rows` to `most_rows` rows.
typedef struct gpu_paged_list {
    gpu_paged_task *tasks;
    gpu_paged_task *merges; // one task of each set of splits
    int task_count, merge_count;
    int fewest_rows, most_rows;
    int rows;        // of a task
    int parts;       // keys are split until about this many tasks have equal work,
    int fewest_keys; // but into no shares under this
} gpu_paged_list;

// A cache's strides are those of pages, heads, slots and columns. q's and y's are as for one batch.
typedef struct gpu_paged_args {
    gpu_attention_operand y, q, k, v, lse;
    gpu_array sinks;
    int64_t sink_stride;
    tm_head_scales key_scales, value_scales;
    const int32_t *pages;
    int64_t page_strides[2];
    int page_count, page_size;
    int key_heads, group, key_size, value_size;
    tm_paged_attention_params params;
    gpu_paged_list list;
    float *partials; // as in attention.cuh, for each part, key head and row of a task
    uint8_t *zeros;  // PAGED_ZERO_BYTES of them, in place of a line that is not read
    gpu_fault *fault;
} gpu_paged_args;

enum { PAGED_LISTS = 2, PAGED_ZERO_BYTES = 256 };

typedef struct gpu_survey_args {
    gpu_paged_args of;
    tm_batch batch;
    gpu_paged_list lists[PAGED_LISTS];
} gpu_survey_args;

// paged_tiles.cu takes PAGED_COLUMNS of the keys at a time, and each of its blocks that many of the values.
enum { PAGED_COLUMNS = 128, PAGED_TILE_BYTES = ATTENTION_KEYS * 2 * PAGED_COLUMNS };
#define PAGED_SLOTS(async) ((async) ? 3 : 1)

TM_INLINE int paged_slices(int columns) {
    return columns ? (columns + PAGED_COLUMNS - 1) / PAGED_COLUMNS : 1;
}

// The rows' notes, the slots and their scales, and q. At the end the waves spill their rows over it all.
TM_INLINE int paged_shared_bytes(int key_size, int rows, bool async) {
    const int spilled = 16 * ATTENTION_WAVES * (PAGED_COLUMNS + 4) * 4;
    const int bytes = ATTENTION_NOTES_BYTES + PAGED_SLOTS(async) * (PAGED_TILE_BYTES + ATTENTION_KEYS * 4) +
                      rows * 2 * paged_slices(key_size) * PAGED_COLUMNS;
    return bytes > spilled ? bytes : spilled;
}

enum { PAGED_WRITE_HEADS = 4 }; // that a thread takes

// x's strides are those of tokens, heads and columns, and the cache's are as above.
typedef struct gpu_paged_write_args {
    gpu_attention_operand x, cache;
    gpu_lookup slots; // into a table whose stride is 1
    int64_t slot_stride;
    tm_head_scales scales;
    int64_t tokens, heads, size, page_size;
} gpu_paged_write_args;
