// SCAN: launches for scan.cu. Lines that are too long or too few are cut into parts. The parts' totals then
// come first, and are scanned in turn.
#include <stdlib.h>

#include "emit_general.h"
#include "formation.h"

enum { STRAND_Y, STRAND_X, STRAND_LINE };

static int64_t cut_columns(const gpu_emitter *emitter, const gpu_course *course, gpu_formation *out_formation,
                           int32_t *out_part_rows) {
    enum { LEAST_ROWS = 16 };
    const gpu_axis *axes = course->axes;
    *out_formation = gpu_formation_of(course, 1);
    const int64_t across = tm_round_up(tm_ceil_div(axes[0].length, RUN_LENGTH), 1 << out_formation->team_shift);
    const int64_t room = (int64_t)emitter->device->limits.processors * MAX_BLOCK_THREADS / across /
                         axes[2].length / axes[3].length;
    const int64_t parts = tm_max(tm_min(room, axes[1].length / LEAST_ROWS), 1);
    *out_part_rows = (int32_t)tm_round_up(tm_ceil_div(axes[1].length, parts), PIECE_RUNS);
    return out_formation->stacks = tm_ceil_div(axes[1].length, *out_part_rows);
}

// Puts the axes in the order of strand `lead`. Gives the axis that the lines then lie along, 0 or 1; or -1 if
// no walk can take the operands.
static int lay_course(const gpu_emitter *emitter, const tm_operand *x, const tm_operand *y, uint32_t dimension,
                      int lead, gpu_course *course) {
    // A strand that moves along the lines alone keeps their axis apart, and shows where it goes.
    tm_operand line = gpu_dense_array(TM_TYPE_U8, x->rank, x->shape);
    for (int d = 0; d < x->rank; d++) line.strides[d] = d == (int)dimension;
    gpu_course_start(course, emitter, x);
    gpu_course_add(course, y);
    gpu_course_add(course, x);
    gpu_course_add(course, &line);
    if (!gpu_is_float(x->type) || !gpu_is_float(y->type) || !gpu_course_settle(course, lead, 0)) return -1;
    int axis = -1, found = 0;
    for (int d = 0; d < course->rank; d++)
        if (course->axes[d].of[STRAND_LINE].stride) axis = d, found++;
    if (found != 1) return -1;
    if (axis == 0) return 0;
    gpu_course_move_axis(course, axis, 1);
    // A thread's rows are a 32-bit count of bytes apart.
    const bool suits = llabs(course->axes[1].of[STRAND_X].stride) <= INT32_MAX / 16 &&
                       !gpu_course_is_padded(course, STRAND_X) && !gpu_course_is_padded(course, STRAND_Y);
    return suits ? 1 : -1;
}

// NOLINTNEXTLINE(misc-no-recursion): each level is many times smaller.
static tm_status emit_scan(gpu_emitter *emitter, const tm_operand *x, const tm_operand *y,
                           tm_scan_params params, int lead) {
    gpu_course course;
    const int axis = lay_course(emitter, x, y, params.dimension, lead, &course);
    if (axis < 0) return gpu_emit_general_scan(emitter, x, y, params);
    gpu_scan_args args = {.function = params.function, .is_exclusive = params.flags & TM_SCAN_EXCLUSIVE};
    gpu_formation formation;
    const int64_t parts = axis ? cut_columns(emitter, &course, &formation, &args.part_rows)
                               : gpu_cut_rows(course.axes[0].length, &formation, &args.crew);
    int64_t blocks, shape[WALK_RANK];
    for (int d = 0; d < WALK_RANK; d++) shape[WALK_RANK - 1 - d] = d == axis ? parts : course.axes[d].length;
    tm_operand totals = gpu_dense_array(TM_TYPE_F32, WALK_RANK, shape);
    if (!gpu_course_walk(&course, formation, &args.walk, &blocks) ||
        (parts > 1 && tm_operand_elements(&totals) > MOST_PARTIALS))
        return gpu_emit_general_scan(emitter, x, y, params);
    args.y = gpu_course_track(&course, STRAND_Y);
    args.x = gpu_course_track(&course, STRAND_X);
    const gpu_kernel kernel = axis ? GPU_KERNEL_scan_columns : GPU_KERNEL_scan_rows;
    const int threads = formation.block_threads;
    if (parts > 1) {
        totals = gpu_take_array(emitter, TM_TYPE_F32, WALK_RANK, shape);
        args.totals = (gpu_track){.array = gpu_array_of(&totals), .bits = 32};
        for (int d = 0; d < WALK_RANK; d++) args.totals.strides[d] = (int32_t)tm_stride(&totals, d);
        args.makes_totals = true;
        TM_TRY(gpu_emit(emitter, kernel, blocks, threads, threads * STORE_STAGING_BYTES, &args));
        args.makes_totals = false;
        params.dimension = (uint32_t)(WALK_RANK - 1 - axis);
        params.flags = TM_SCAN_EXCLUSIVE;
        // These are few and in the cache, so time goes by the steps that a thread takes, and a crew takes
        // fewest.
        TM_TRY(emit_scan(emitter, &totals, &totals, params, STRAND_LINE));
    }
    return gpu_emit(emitter, kernel, blocks, threads, threads * STORE_STAGING_BYTES, &args);
}

tm_status gpu_emit_scan(gpu_emitter *emitter, const tm_node *node) {
    return emit_scan(emitter, &node->inputs[0], &node->output, node->scan, STRAND_X);
}
