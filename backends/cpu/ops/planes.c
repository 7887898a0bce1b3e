#include "planes.h"

// A dimension along which nothing changes keeps its stride of 0, so that kernels still see it repeat.
static void number_elements(tm_operand *input, tm_view_step *step) {
    *step = tm_step_of(input);
    for (int64_t d = input->rank - 1, inner = 1; d >= 0; inner *= input->shape[d--]) {
        bool repeats = input->strides[d] == 0;
        for (int p = 0; p < input->plane_count; p++) repeats &= input->planes[p].array.strides[d] == 0;
        input->strides[d] = repeats ? 0 : inner;
    }
    input->steps = step;
    input->step_count = 1;
}

// Makes a plane count its groups along a matrix's rows joined end to end, if it can.
static bool join_groups(tm_plane_map *plane, int across, int64_t rows, int64_t columns) {
    const int down = across - 1;
    const bool one_a_row = !plane->strides[across] || plane->group[across] >= columns;
    const bool one_a_column = !plane->strides[down] || plane->group[down] >= rows;
    if (one_a_row) {
        plane->group[across] = tm_min(plane->group[down], rows) * columns;
        plane->strides[across] = one_a_column ? 0 : plane->strides[down];
        return true;
    }
    return plane->group[down] == 1 && columns % plane->group[across] == 0 &&
           plane->strides[down] == columns / plane->group[across] * plane->strides[across];
}

// Finding a piece in the data and in each plane takes as long as decoding several hundred elements. So where
// the rows of a product's weights follow each other in all of those, they become one axis and a piece spans
// them.
static void join_rows(tm_view_step *step, tm_planes *planes) {
    const int across = step->rank - 1;
    const int64_t rows = step->axes[across - 1].length, columns = step->axes[across].length;
    if (!columns || step->axes[across].stride != 1 || step->axes[across - 1].stride != columns) return;
    tm_planes joined = *planes;
    for (int p = 0; p < planes->count; p++)
        if (planes->of[p].role == TM_PLANE_GROUP_INDEX || !join_groups(&joined.of[p], across, rows, columns))
            return;
    *planes = joined;
    step->axes[across - 1] = (tm_view_axis){1, 0, 0, 1};
    step->axes[across] = (tm_view_axis){rows * columns, 1, 0, rows * columns};
}

void cpu_planes_prepare(tm_node *node, cpu_plane_inputs *out_inputs) {
    if (node->code == TM_OP_PAGED_ATTENTION) return; // it applies its scales to whole sums
    for (int i = 0; i < 2 && !node->output.plane_count; i++) {
        tm_operand *input = &node->inputs[i];
        tm_planes_make(input, &out_inputs->planes[i]);
        if (!input->plane_count || input->step_count) continue;
        number_elements(input, &out_inputs->steps[i]);
        if (i == 1 && (node->code == TM_OP_MATMUL || node->code == TM_OP_EXPERT_MATMUL))
            join_rows(&out_inputs->steps[i], &out_inputs->planes[i]);
    }
}

static void apply_one_by_one(const cpu_job *job, const tm_planes *planes, tm_piece piece, float *values) {
    tm_bad_index bad = {0};
    for (int64_t i = 0; i < piece.count; i++) {
        values[i] = tm_planes_value(planes, piece.index, values[i], &bad);
        if (piece.axis >= 0) piece.index[piece.axis] += piece.axis_stride;
    }
    if (bad.found) cpu_fault_raise(job->fault, bad.index);
}

// The plane's elements from that of the piece's first one on, along the piece's axis.
static cpu_row plane_row(const tm_planes *planes, const tm_plane_map *plane, const tm_piece *piece,
                         int64_t count) {
    return cpu_row_in(plane->type, (uintptr_t)plane->data,
                      tm_plane_offset(plane, planes->rank, piece->index, 0), plane->strides[piece->axis],
                      count);
}

// Reads the piece's group indices, if they are all good and a table of each plane's groups is worth making.
static bool choose_groups(const cpu_job *job, const tm_planes *planes, const tm_piece *piece, int32_t *chosen) {
    const tm_plane_map *index = &planes->of[0];
    if (piece->axis != planes->rank - 1 || index->group[piece->axis] != 1) return false;
    cpu_row_convert(job->isa, plane_row(planes, index, piece, piece->count),
                    cpu_row_of(TM_TYPE_I32, chosen, piece->count));
    uint32_t greatest = 0;
    for (int64_t i = 0; i < piece->count; i++)
        greatest = (uint32_t)chosen[i] > greatest ? (uint32_t)chosen[i] : greatest;
    for (int p = 1; p < planes->count; p++)
        if (planes->of[p].indexed_groups > CPU_CHUNK || !tm_plane_has_group(&planes->of[p], greatest))
            return false;
    return true;
}

TM_INLINE void apply_as(tm_plane_role role, const float *table, const int32_t *chosen, int64_t first_length,
                        int64_t group, int64_t count, float *restrict values) {
    for (int64_t i = 0; chosen && i < count; i++) values[i] = tm_plane_apply(role, values[i], table[chosen[i]]);
    for (int64_t i = 0, end = first_length; !chosen && i < count; end += group) {
        const float of_plane = *table++;
        for (const int64_t stop = tm_min(end, count); i < stop; i++)
            values[i] = tm_plane_apply(role, values[i], of_plane);
    }
}

static void apply_plane(const cpu_job *job, const tm_planes *planes, const tm_plane_map *plane,
                        const tm_piece *piece, const int32_t *chosen, float *values) {
    const int64_t group = plane->group[piece->axis], into = piece->index[piece->axis] % group;
    const int64_t groups = chosen ? plane->indexed_groups : tm_ceil_div(into + piece->count, group);
    float table[CPU_CHUNK];
    cpu_row_load(job->isa, plane_row(planes, plane, piece, groups), table);
    if (plane->role == TM_PLANE_SCALE)
        apply_as(TM_PLANE_SCALE, table, chosen, group - into, group, piece->count, values);
    else if (plane->role == TM_PLANE_DIVISOR)
        apply_as(TM_PLANE_DIVISOR, table, chosen, group - into, group, piece->count, values);
    else
        apply_as(TM_PLANE_ZERO_POINT, table, chosen, group - into, group, piece->count, values);
}

// Takes the zero point, the first scale and an outer one in the same pass as the elements. Returns how many
// planes that is, or 0 if it has loaded nothing.
static int load_scaled(const cpu_job *job, const tm_planes *planes, const tm_piece *piece, cpu_row row,
                       float *values) {
    const tm_plane_map *zero = planes->of[0].role == TM_PLANE_ZERO_POINT ? planes->of : NULL;
    int taken = zero ? 2 : 1;
    const tm_plane_map *scale = &planes->of[taken - 1], *outer = scale + 1;
    if (!job->isa->decode_scaled || piece->axis_stride != 1 || row.stride != 1 || row.first ||
        row.count % CPU_SCALED_RUN || taken > planes->count || scale->role != TM_PLANE_SCALE)
        return 0;
    const int64_t group = scale->group[piece->axis], first_length = group - piece->index[piece->axis] % group;
    if ((zero && zero->group[piece->axis] != group) ||
        (first_length < row.count && (first_length | group) % CPU_SCALED_RUN))
        return 0;
    const int64_t groups = 1 + tm_ceil_div(tm_max(row.count - first_length, 0), group);
    float scales[CPU_CHUNK / CPU_SCALED_RUN], zeros[CPU_CHUNK / CPU_SCALED_RUN];
    cpu_scaling scaling = {scales, zero ? zeros : NULL, first_length, group, 1};
    cpu_row_load(job->isa, plane_row(planes, scale, piece, groups), scales);
    if (zero) cpu_row_load(job->isa, plane_row(planes, zero, piece, groups), zeros);
    if (taken < planes->count && outer->role == TM_PLANE_SCALE && !outer->strides[piece->axis]) {
        cpu_row_load(job->isa, plane_row(planes, outer, piece, 1), &scaling.outer);
        taken++;
    }
    return job->isa->decode_scaled(row.type, row.data, &scaling, values, row.count) ? taken : 0;
}

void cpu_planes_load(const cpu_job *job, const tm_planes *planes, const tm_piece *piece, cpu_row row,
                     float *values) {
    const int taken = load_scaled(job, planes, piece, row, values);
    if (!taken) cpu_row_load(job->isa, row, values);
    const bool has_index = planes->of[0].role == TM_PLANE_GROUP_INDEX;
    int32_t chosen[CPU_CHUNK];
    if (piece->axis_stride != 1 || (has_index && !choose_groups(job, planes, piece, chosen))) {
        apply_one_by_one(job, planes, *piece, values);
        return;
    }
    for (const tm_plane_map *plane = planes->of + has_index + taken; plane < planes->of + planes->count;
         plane++)
        apply_plane(job, planes, plane, piece, plane->indexed_groups ? chosen : NULL, values);
}
