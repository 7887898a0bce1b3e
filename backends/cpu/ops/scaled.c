#include "scaled.h"

static bool has_loops(tm_type type) {
#define NOTE(known, variable) (variable) = (known)
    tm_type found = TM_TYPE_NONE;
    switch (type) { CPU_SCALED_CASES(NOTE, found) }
    return found != TM_TYPE_NONE;
}

// A matmul's own leading dimensions are left to the general way.
static bool is_one_matrix(const tm_operand *w) {
    for (uint32_t array = 0; array <= w->plane_count; array++)
        for (int d = 0; d < w->rank - 2; d++)
            if (tm_operand_array(w, array)->strides[d] && w->shape[d] > 1) return false;
    return true;
}

static tm_type kin_of(const cpu_scaled *w, const tm_plane_map *zero) {
    const tm_type type = w->first.type;
    if (w->first.columns % CPU_GROUP || (zero && (zero->type != type || type == TM_TYPE_E2M1)))
        return TM_TYPE_NONE;
    if (tm_bits_of(type) == 4) return w->group % CPU_GROUP ? TM_TYPE_Q6_K : TM_TYPE_Q5_0;
    const bool is_signed_byte = type == TM_TYPE_I8 || type == TM_TYPE_S2F6;
    return is_signed_byte && !zero && w->group % CPU_GROUP == 0 ? TM_TYPE_Q8_0 : TM_TYPE_NONE;
}

static int64_t group_along_row(const cpu_scaled *w, const tm_plane_map *plane) {
    const int last = w->planes.rank - 1;
    return plane->strides[last] ? tm_min(plane->group[last], w->first.columns) : w->first.columns;
}

bool cpu_scaled_find(const cpu_isa *isa, const tm_node *node, cpu_scaled *out) {
    const tm_operand *w = &node->inputs[1];
    const bool has_experts = node->code == TM_OP_EXPERT_MATMUL;
    if (!isa->dot_scaled || (!has_experts && node->code != TM_OP_MATMUL) || !w->plane_count || w->step_count ||
        !has_loops(w->type) || (!has_experts && !is_one_matrix(w)))
        return false;
    const int64_t columns = tm_length(w, 0), expert_stride = has_experts ? w->strides[0] : 0;
    if (!columns || columns % CPU_SCALED_RUN || tm_stride(w, 0) != 1 ||
        (tm_stride(w, 1) | expert_stride) % CPU_PACK)
        return false;
    out->first = (cpu_matrix){w->type, (const uint8_t *)w->address, tm_length(w, 1), columns,
                              tm_bytes_of(w->type, tm_stride(w, 1))};
    out->expert_bytes = tm_bytes_of(w->type, expert_stride);
    tm_planes_make(w, &out->planes);
    const tm_plane_map *plane = out->planes.of, *end = plane + out->planes.count;
    const tm_plane_map *zero = plane->role == TM_PLANE_ZERO_POINT ? plane++ : NULL;
    if (plane == end || plane->role != TM_PLANE_SCALE) return false;
    out->group = group_along_row(out, plane);
    out->groups = tm_ceil_div(columns, out->group);
    while (++plane < end)
        if (group_along_row(out, plane) != columns) return false;
    out->kin = kin_of(out, zero);
    out->streams = out->kin && tm_bits_of(w->type) == 4 && columns % CPU_NIBBLE_STEP == 0 &&
                   (out->group % CPU_NIBBLE_STEP == 0 || CPU_NIBBLE_STEP % out->group == 0);
    return out->group % CPU_SCALED_RUN == 0 && out->groups * (zero ? 2 : 1) <= CPU_SCALED_TABLE &&
           (!zero || group_along_row(out, zero) == out->group);
}

// `groups` values for each row.
static void load_plane(const cpu_isa *isa, const cpu_scaled *w, const tm_plane_map *plane, int64_t expert,
                       int64_t row, int64_t rows, int64_t groups, float *to) {
    const int down = w->planes.rank - 2;
    const int64_t start = down ? expert / plane->group[0] * plane->strides[0] : 0;
    const int64_t stride = groups > 1 ? plane->strides[down + 1] : plane->strides[down];
    const bool runs_on = plane->group[down] == 1 && plane->strides[down] == groups * stride;
    for (int64_t r = 0; r < rows; r += runs_on ? rows : 1)
        cpu_row_load(isa,
                     cpu_row_in(plane->type, (uintptr_t)plane->data,
                                start + (row + r) / plane->group[down] * plane->strides[down], stride,
                                runs_on ? rows * groups : groups),
                     to + r * groups);
}

cpu_matrix cpu_scaled_rows(const cpu_isa *isa, const cpu_scaled *w, int64_t expert, int64_t row, int64_t rows,
                           float tables[CPU_PANEL * CPU_SCALED_TABLE], cpu_scales *out_scales) {
    const tm_plane_map *plane = w->planes.of;
    float *zeros = plane->role == TM_PLANE_ZERO_POINT ? tables + rows * w->groups : NULL;
    if (zeros) load_plane(isa, w, plane++, expert, row, rows, w->groups, zeros);
    load_plane(isa, w, plane++, expert, row, rows, w->groups, tables);
    for (float outer[CPU_PANEL]; plane < w->planes.of + w->planes.count; plane++) {
        load_plane(isa, w, plane, expert, row, rows, 1, outer);
        for (int64_t r = 0; r < rows; r++) {
            float *scales = tables + r * w->groups;
            if (plane->role == TM_PLANE_SCALE) isa->loops->scale(scales, outer[r], w->groups);
            for (int64_t g = 0; g < w->groups && plane->role == TM_PLANE_DIVISOR; g++) scales[g] /= outer[r];
        }
    }
    *out_scales = (cpu_scales){tables, zeros, w->group, w->groups, w->kin, w->streams};
    cpu_matrix part = w->first;
    part.data += expert * w->expert_bytes + row * part.row_bytes;
    part.rows = rows;
    return part;
}
