// REDUCE and SCAN on any operands: launches for general_fold.cuh.
#include <tm/kit/reduce.h>

#include "emit_general.h"
#include "formation.h"

enum { LOOP_Y, LOOP_X };

// x's lengths along the dimensions in the mask `dimensions`, with the strides that number y's and x's elements.
static tm_loop loop_over(const tm_operand *x, const tm_operand *y, uint32_t dimensions) {
    tm_operand lengths = *x;
    const tm_operand x_numbers = gpu_dense_array(x->type, x->rank, x->shape),
                     y_numbers = gpu_dense_array(y->type, y->rank, y->shape);
    for (int d = 0; d < x->rank; d++)
        if (!(dimensions >> d & 1)) lengths.shape[d] = 1;
    return tm_loop_make(&lengths, x->rank, &y_numbers, &x_numbers, NULL, NULL);
}

static tm_loop one_dimension(int64_t length, int64_t stride) {
    return (tm_loop){.count = length, .rank = 1, .shape = {length}, .strides = {{stride, stride}}};
}

// Makes line n start at element n * `apart` of one operand.
static void number_in_order(tm_loop *lines, int operand, int64_t apart) {
    for (int d = 0; d < lines->rank; apart *= lines->shape[d++]) lines->strides[d][operand] = apart;
}

// Lanes share a line if its elements are neighbours, and lines are cut up until they keep the GPU busy.
static void divide_work(const gpu_emitter *emitter, gpu_fold_args *args) {
    enum { THREADS_EACH = 2048, LEAST_ROUNDS = 8 };
    const int64_t length = args->along.count;
    const bool shares = args->along.strides[0][LOOP_X] == 1;
    args->team_shift = shares ? (int)tm_min(gpu_shift_to_reach(length), MAX_TEAM_SHIFT) : 0;
    const int64_t room =
        ((int64_t)emitter->device->limits.processors * THREADS_EACH >> args->team_shift) / args->lines.count;
    const int64_t chunks = tm_max(tm_min(room, length / (LEAST_ROUNDS << args->team_shift)), 1);
    args->chunk_length = tm_round_up(tm_ceil_div(length, chunks), 1 << args->team_shift);
    args->chunks = length ? tm_ceil_div(length, args->chunk_length) : 1;
}

static tm_status launch(gpu_emitter *emitter, const tm_operand *x, const tm_operand *y, gpu_fold_args args) {
    TM_TRY(gpu_views_make(emitter, y, x, NULL, &args.views));
    return gpu_emit(emitter, GPU_KERNEL_general_fold,
                    tm_ceil_div(args.lines.count * args.chunks << args.team_shift, GPU_BLOCK_THREADS),
                    GPU_BLOCK_THREADS, 0, &args);
}

// With several chunks to a line, their totals come first. A reduction then reduces those, and a scan scans
// them. NOLINTNEXTLINE(misc-no-recursion): each level is at least LEAST_ROUNDS times smaller.
static tm_status emit_fold(gpu_emitter *emitter, const tm_operand *x, const tm_operand *y,
                           gpu_fold_args *args) {
    divide_work(emitter, args);
    if (args->chunks == 1) return launch(emitter, x, y, *args);
    const tm_operand totals = gpu_take_array(emitter, tm_reduce_type(x->type, args->function), 1,
                                             (int64_t[]){args->lines.count * args->chunks});
    gpu_fold_args inner = *args;
    inner.scans = false;
    number_in_order(&inner.lines, LOOP_Y, args->chunks);
    TM_TRY(launch(emitter, x, &totals, inner));

    if (!args->scans) inner.lines = args->lines;
    number_in_order(&inner.lines, LOOP_X, args->chunks);
    inner.along = one_dimension(args->chunks, 1);
    inner.scans = inner.is_exclusive = args->scans;
    TM_TRY(emit_fold(emitter, &totals, args->scans ? &totals : y, &inner));
    args->carries = (const uint8_t *)totals.address;
    return args->scans ? launch(emitter, x, y, *args) : TM_OK;
}

tm_status gpu_emit_general_reduce(gpu_emitter *emitter, const tm_operand *x, const tm_operand *y,
                                  tm_reduction function) {
    uint32_t reduced = 0;
    for (int d = 0; d < x->rank; d++) reduced |= (uint32_t)(x->shape[d] != y->shape[d]) << d;
    return emit_fold(emitter, x, y,
                     &(gpu_fold_args){.function = function,
                                      .lines = loop_over(x, y, ~reduced),
                                      .along = loop_over(x, y, reduced)});
}

tm_status gpu_emit_general_scan(gpu_emitter *emitter, const tm_operand *x, const tm_operand *y,
                                tm_scan_params params) {
    const uint32_t scanned = 1U << params.dimension;
    return emit_fold(emitter, x, y,
                     &(gpu_fold_args){.function = params.function,
                                      .scans = true,
                                      .is_exclusive = params.flags & TM_SCAN_EXCLUSIVE,
                                      .lines = loop_over(x, y, ~scanned),
                                      .along = loop_over(x, y, scanned)});
}
