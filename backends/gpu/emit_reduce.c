// REDUCE: launches for reduce.cu. Each takes one axis and leaves a smaller reduction in scratch.
#include <stdlib.h>

#include "emit_general.h"
#include "formation.h"

enum { STRAND_Y, STRAND_X };

typedef struct stage {
    gpu_kernel kernel;
    gpu_formation formation;
    gpu_crew crew;
    int axis;
    int64_t parts; // the results along that axis
} stage;

static bool is_reduced(const gpu_course *course, int axis) {
    return course->axes[axis].length > 1 && course->axes[axis].of[STRAND_Y].stride == 0;
}

static stage along_columns(const gpu_course *course) {
    stage plan = {.kernel = GPU_KERNEL_reduce_rows};
    plan.parts = gpu_cut_rows(course->axes[0].length, &plan.formation, &plan.crew);
    return plan;
}

static stage along_rows(const gpu_emitter *emitter, const gpu_course *course) {
    enum { RESIDENT_BLOCKS = 4, LEAST_ROUNDS = 2 };
    const gpu_axis *axes = course->axes;
    const int team_shift = gpu_formation_of(course, 1).team_shift;
    const int stack_shift = gpu_shift_to_reach(GPU_BLOCK_THREADS) - team_shift;
    const int64_t blocks = tm_ceil_div(axes[0].length, RUN_LENGTH << team_shift);
    const int64_t room = (int64_t)emitter->device->limits.processors * RESIDENT_BLOCKS / blocks /
                         axes[2].length / axes[3].length;
    const int64_t parts = tm_max(tm_min(room, axes[1].length / (LEAST_ROUNDS * PIECE_RUNS << stack_shift)), 1);
    return (stage){.kernel = GPU_KERNEL_reduce_columns,
                   .formation = {.runs = 1,
                                 .team_shift = team_shift,
                                 .stack_shift = stack_shift,
                                 .block_threads = GPU_BLOCK_THREADS,
                                 .stacks = parts},
                   .axis = 1,
                   .parts = parts};
}

static bool plan_stage(const gpu_emitter *emitter, gpu_course *course, stage *out_stage) {
    int axis = 0;
    while (axis < course->rank && !is_reduced(course, axis)) axis++;
    if (axis == course->rank) return false;
    if (axis) gpu_course_move_axis(course, axis, 1);
    *out_stage = axis ? along_rows(emitter, course) : along_columns(course);
    // A thread's rows are a 32-bit gap apart.
    const int64_t most_stride = INT32_MAX / (out_stage->parts << out_stage->formation.stack_shift);
    return axis == 0 || llabs(course->axes[1].of[STRAND_X].stride) <= most_stride;
}

// Gives TM_PENDING, and launches nothing, if the operands do not suit. Otherwise x and y become the reduction
// that remains, and x is absent if none does.
static tm_status emit_stage(gpu_emitter *emitter, tm_operand *x, tm_operand *y, tm_reduction function) {
    if (!gpu_is_float(x->type) || y->step_count || tm_operand_elements(x) == 0) return TM_PENDING;
    gpu_course course;
    gpu_course_start(&course, emitter, x);
    gpu_course_add(&course, y);
    gpu_course_add(&course, x);
    course.strands[STRAND_Y].array.type = gpu_is_float(y->type) ? y->type : TM_TYPE_F32;
    stage plan;
    gpu_reduce_args args = {.function = function};
    int64_t blocks;
    if (!gpu_course_settle(&course, STRAND_X, 0) || !plan_stage(emitter, &course, &plan) ||
        !gpu_course_walk(&course, plan.formation, &args.walk, &blocks))
        return TM_PENDING;
    args.crew = plan.crew;
    args.y = gpu_course_track(&course, STRAND_Y);
    args.x = gpu_course_track(&course, STRAND_X);

    course.axes[plan.axis].length = plan.parts;
    bool remains = !gpu_is_float(y->type);
    int64_t shape[WALK_RANK], count = 1;
    for (int d = 0; d < WALK_RANK; d++) {
        remains |= is_reduced(&course, d);
        count *= shape[WALK_RANK - 1 - d] = course.axes[d].length;
    }
    if (remains && count > MOST_PARTIALS) return TM_PENDING;
    *x = remains ? gpu_take_array(emitter, TM_TYPE_F32, WALK_RANK, shape) : (tm_operand){0};
    if (remains) args.y.array = gpu_array_of(x);
    y->rank = WALK_RANK;
    for (int d = 0; d < WALK_RANK && remains; d++) {
        args.y.strides[d] = (int32_t)tm_stride(x, d);
        y->strides[WALK_RANK - 1 - d] = course.axes[d].of[STRAND_Y].stride;
        y->shape[WALK_RANK - 1 - d] = is_reduced(&course, d) ? 1 : course.axes[d].length;
    }
    return gpu_emit(emitter, plan.kernel, blocks, plan.formation.block_threads, 0, &args);
}

tm_status gpu_emit_reduce(gpu_emitter *emitter, const tm_operand *x, const tm_operand *y,
                          tm_reduction function) {
    const uint64_t taken = emitter->taken;
    tm_operand from = *x, to = *y;
    tm_status status = TM_OK;
    while (status == TM_OK && tm_operand_present(&from)) status = emit_stage(emitter, &from, &to, function);
    if (status == TM_PENDING) status = gpu_emit_general_reduce(emitter, &from, &to, function);
    emitter->taken = taken; // the partial results are free for the next kernel
    return status;
}
