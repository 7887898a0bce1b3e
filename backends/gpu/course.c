#include "course.h"

#include <inttypes.h>

#include "emit_general.h"

static gpu_axis whole_axis(int64_t length) {
    gpu_axis axis = {.length = length};
    for (int s = 0; s < COURSE_STRANDS; s++) axis.of[s] = (gpu_bearing){.group = 1, .end = length};
    return axis;
}

static bool is_padded(const gpu_axis *axis, int strand) {
    return axis->of[strand].begin > 0 || axis->of[strand].end < axis->length;
}

static bool has_padding(const gpu_course *course, const gpu_axis *axis) {
    bool padded = false;
    for (int s = 0; s < course->count; s++) padded |= is_padded(axis, s);
    return padded;
}

void gpu_course_start(gpu_course *course, const gpu_emitter *emitter, const tm_operand *shape) {
    course->emitter = emitter;
    course->rank = shape->rank;
    course->count = 0;
    course->has_planes = course->is_flat = course->is_transposed = false;
    for (int d = 0; d < shape->rank; d++) course->axes[d] = whole_axis(tm_length(shape, d));
}

void gpu_course_add(gpu_course *course, const tm_operand *operand) {
    for (int d = 0; d < course->rank; d++)
        course->axes[d].of[course->count].stride = tm_length(operand, d) > 1 ? tm_stride(operand, d) : 0;
    course->strands[course->count++] =
        (gpu_strand){.array = gpu_array_of(operand),
                     .operand = operand,
                     .whole_words = gpu_has_whole_words(course->emitter, operand)};
}

void gpu_course_add_plane(gpu_course *course, const tm_operand_plane *plane) {
    const int strand = course->count;
    gpu_course_add(course, &plane->array);
    course->strands[strand].array.tiled_rows = 0;
    course->strands[strand].role = plane->role;
    course->has_planes = true;
    for (int d = 0; d < course->rank; d++)
        course->axes[d].of[strand].group = plane->group[course->rank - 1 - d];
}

void gpu_course_move_axis(gpu_course *course, int from, int to) {
    if (from == to) return;
    const gpu_axis moved = course->axes[from];
    for (int d = from, way = to > from ? 1 : -1; d != to; d += way) course->axes[d] = course->axes[d + way];
    course->axes[to] = moved;
}

// Leaves `inner` of axis d there, and puts the rest after it.
static bool split_axis(gpu_course *course, int d, int64_t inner) {
    gpu_axis *axis = &course->axes[d], outer = whole_axis(axis->length / inner);
    if (course->rank == COURSE_AXES || course->has_planes || has_padding(course, axis) || axis->length % inner)
        return false;
    for (int s = 0; s < course->count; s++) {
        outer.of[s].stride = axis->of[s].stride * inner;
        axis->of[s].end = inner;
    }
    axis->length = inner;
    course->axes[course->rank] = outer;
    gpu_course_move_axis(course, course->rank++, d + 1);
    return true;
}

// Until now a view's stride along axis d has counted the elements of its step. Finds the step's axis there.
static bool follow_step(gpu_course *course, int strand, int d, const tm_view_step *step) {
    gpu_bearing *bearing = &course->axes[d].of[strand];
    const tm_view_axis *axis = &step->axes[step->rank - 1];
    int64_t apart = bearing->stride;
    for (; apart >= axis->length; axis--) {
        if (apart % axis->length) return false;
        apart /= axis->length;
    }
    const int64_t room = axis->length / apart;
    if (axis->length % apart || (room % course->axes[d].length && !split_axis(course, d, room))) return false;
    bearing->stride = apart * axis->stride;
    if (axis->valid_end - axis->valid_begin == axis->length) return true;
    bearing->begin = axis->valid_begin;
    bearing->end = axis->valid_end;
    course->strands[strand].start -= axis->valid_begin * axis->stride;
    return course->axes[d].length == axis->length;
}

static bool follow_view(gpu_course *course, int strand) {
    const tm_operand *operand = course->strands[strand].operand;
    if (!operand->step_count) return true;
    const tm_view_step *step = operand->steps;
    if (operand->step_count > 1 || tm_operand_is_quantized(operand)) return false;
    for (int a = 0; a < step->rank; a++)
        if (step->axes[a].valid_end <= step->axes[a].valid_begin) return false;
    course->strands[strand].start = step->start;
    course->strands[strand].fill = step->fill;
    for (int d = 0; d < course->rank; d++)
        if (course->axes[d].of[strand].stride && !follow_step(course, strand, d, step)) return false;
    return true;
}

static bool runs_on(const gpu_course *course, const gpu_axis *inner, const gpu_axis *outer) {
    bool joins =
        !course->has_planes && inner->length <= LONGEST_AXIS / outer->length && !has_padding(course, inner);
    for (int s = 0; joins && s < course->count; s++)
        joins = outer->of[s].stride == inner->length * inner->of[s].stride;
    return joins;
}

static void join(const gpu_course *course, gpu_axis *inner, const gpu_axis *outer) {
    for (int s = 0; s < course->count; s++) {
        inner->of[s].begin = outer->of[s].begin * inner->length;
        inner->of[s].end = outer->of[s].end * inner->length;
    }
    inner->length *= outer->length;
}

// An axis along which the strand does not move comes last.
static uint64_t distance_along(const gpu_axis *axis, int strand) {
    return (uint64_t)imaxabs(axis->of[strand].stride) - 1;
}

bool gpu_course_settle(gpu_course *course, int lead, int pinned) {
    enum { SPLIT_LENGTH = 4096 };
    for (int s = 0; s < course->count; s++)
        if (!follow_view(course, s)) return false;
    for (int d = pinned + 1; d < course->rank; d++) {
        int to = d;
        while (to > pinned &&
               distance_along(&course->axes[to - 1], lead) > distance_along(&course->axes[d], lead))
            to--;
        gpu_course_move_axis(course, d, to);
    }
    int rank = pinned;
    for (int d = pinned; d < course->rank; d++) {
        if (course->axes[d].length == 1) continue;
        if (rank > pinned && runs_on(course, &course->axes[rank - 1], &course->axes[d]))
            join(course, &course->axes[rank - 1], &course->axes[d]);
        else
            course->axes[rank++] = course->axes[d];
    }
    course->rank = rank;
    for (int d = 0; d < course->rank; d++)
        if (course->axes[d].length > LONGEST_AXIS && (d < pinned || !split_axis(course, d, SPLIT_LENGTH)))
            return false;
    for (int d = course->rank; d < WALK_RANK; d++) course->axes[d] = whole_axis(1);
    return course->rank <= WALK_RANK;
}

void gpu_course_transpose(gpu_course *course) {
    for (int s = 0; s < course->count && !course->is_transposed; s++) {
        if (course->strands[s].role || imaxabs(course->axes[0].of[s].stride) <= 1) continue;
        for (int d = 1; d < course->rank && !course->is_transposed; d++) {
            course->is_transposed = distance_along(&course->axes[d], s) == 0;
            if (course->is_transposed) gpu_course_move_axis(course, d, 1);
        }
    }
}

bool gpu_course_aligned(const gpu_course *course, int strand, int bytes) {
    const gpu_strand *of = &course->strands[strand];
    const int64_t bits = tm_bits_of(of->array.type), unit = 8 * bytes;
    bool aligned = course->axes[0].of[strand].stride == 1 && !is_padded(&course->axes[0], strand) &&
                   ((int64_t)((uintptr_t)of->array.data % 16) * 8 + of->start * bits) % unit == 0;
    for (int d = 1; d < course->rank; d++) aligned &= course->axes[d].of[strand].stride * bits % unit == 0;
    return aligned;
}

bool gpu_course_whole_units(const gpu_course *course, int strand, int bytes) {
    return gpu_course_aligned(course, strand, bytes) &&
           course->axes[0].length * tm_bits_of(course->strands[strand].array.type) % (INT64_C(8) * bytes) == 0;
}

// How many neighbouring elements share one of the strand's, if it is dense in the order of the axes; else 0.
static int64_t flat_group(const gpu_course *course, int strand) {
    int64_t group = 1, stride = 1;
    for (int d = 0; d < course->rank; d++) {
        const gpu_axis *axis = &course->axes[d];
        const gpu_bearing *bearing = &axis->of[strand];
        const int64_t size = tm_min(bearing->group, axis->length);
        if (is_padded(axis, strand) || axis->length % size || (size > 1 && stride > 1) ||
            (size < axis->length && bearing->stride != stride))
            return 0;
        group *= size;
        stride *= axis->length / size;
    }
    return group;
}

bool gpu_course_flatten(gpu_course *course) {
    int64_t length = 1;
    for (int d = 0; d < course->rank; d++) length *= course->axes[d].length;
    if (length > LONGEST_AXIS || length % (BLOCK_GRAIN * PIECE_LENGTH)) return false;
    gpu_axis row = whole_axis(length);
    for (int s = 0; s < course->count; s++) {
        const gpu_strand *strand = &course->strands[s];
        row.of[s] = (gpu_bearing){.stride = 1, .group = flat_group(course, s), .end = length};
        if (!row.of[s].group || (strand->role && row.of[s].group % RUN_LENGTH) || strand->start ||
            (!strand->role && (uintptr_t)strand->array.data % 16))
            return false;
    }
    course->rank = 1;
    for (int d = 0; d < WALK_RANK; d++) course->axes[d] = d ? whole_axis(1) : row;
    return course->is_flat = true;
}

bool gpu_course_is_padded(const gpu_course *course, int strand) {
    bool padded = false;
    for (int d = 0; d < course->rank; d++) padded |= is_padded(&course->axes[d], strand);
    return padded;
}

bool gpu_course_groups_hold(const gpu_course *course, int plane, int columns) {
    const int64_t group = course->axes[0].of[plane].group;
    return group % columns == 0 || group >= course->axes[0].length;
}

bool gpu_course_skews(const gpu_course *course) {
    bool skews =
        !course->has_planes && course->axes[0].of[0].stride == 1 && course->axes[0].length >= PIECE_LENGTH;
    for (int s = 0; s < course->count; s++) {
        const gpu_array array = course->strands[s].array;
        skews &= !tm_is_block(array.type) && !tm_is_sub_byte(array.type) && !array.tiled_rows;
    }
    return skews && !gpu_course_aligned(course, 0, (int)tm_min(tm_bits_of(course->strands[0].array.type), 16));
}
