// Which tiled weights with planes have a decoder, and what it is told of those.
#include "products.h"

enum { WHOLE_SHIFT = 30 };

// The planes that a decoder can use. NULL if absent.
typedef struct known_planes {
    const tm_operand_plane *scale, *zero, *outer;
} known_planes;

static bool find_planes(const tm_operand *w, known_planes *out_planes) {
    *out_planes = (known_planes){0};
    for (int p = 0; p < w->plane_count; p++) {
        const tm_operand_plane *plane = &w->planes[p];
        const tm_operand_plane **place = plane->role == TM_PLANE_ZERO_POINT ? &out_planes->zero
                                         : out_planes->scale                ? &out_planes->outer
                                                                            : &out_planes->scale;
        if (*place || plane->role == TM_PLANE_GROUP_INDEX) return false;
        *place = plane;
    }
    return out_planes->scale && out_planes->scale->role == TM_PLANE_SCALE;
}

// The shift from an index to its group, or -1 if the group's length is not a power of two.
static int group_shift(const tm_operand *w, const tm_operand_plane *plane, int from_last) {
    const int64_t group = plane->group[w->rank - 1 - from_last];
    if (tm_length(&plane->array, from_last) == 1) return WHOLE_SHIFT;
    return group & (group - 1) ? -1 : __builtin_ctzll((uint64_t)group);
}

// From one matrix of a stack to the next, in the plane's elements.
static int64_t matrix_stride(const tm_operand_plane *plane) {
    return tm_length(&plane->array, 2) > 1 ? tm_stride(&plane->array, 2) : 0;
}

// Kernels number a plane's elements in 32 bits, and know of at most one dimension of matrices.
static bool has_simple_stack(const tm_operand *w, const tm_operand_plane *plane, bool of_experts) {
    const tm_operand *array = &plane->array;
    if (!of_experts && !gpu_is_one_matrix(array)) return false;
    if (of_experts && matrix_stride(plane) && plane->group[w->rank - 3] != 1) return false;
    return (int64_t)(array->region.end - array->region.begin) <= tm_bytes_of(array->type, INT32_MAX);
}

static bool suits_zero_points(const tm_operand *w, known_planes planes) {
    const tm_operand *zeros = &planes.zero->array;
    const int bits = tm_bits_of(zeros->type);
    return tm_format_of(zeros->type).kind == TM_CLASS_INTEGER && (bits == 4 || bits == 8) &&
           memcmp(planes.zero->group, planes.scale->group, (size_t)w->rank * sizeof *planes.zero->group) == 0 &&
           matrix_stride(planes.zero) == matrix_stride(planes.scale);
}

tm_type gpu_plane_decoder(const tm_operand *w, bool of_experts) {
    known_planes planes;
    if (!find_planes(w, &planes)) return TM_TYPE_NONE;
    for (int p = 0; p < w->plane_count; p++)
        if (!has_simple_stack(w, &w->planes[p], of_experts)) return TM_TYPE_NONE;
    const tm_type scale = planes.scale->array.type, codes = tile_code_type(w->type);
    const int rows = group_shift(w, planes.scale, 1), columns = group_shift(w, planes.scale, 0);
    if (rows < 0 || (rows > 0 && 1 << rows < TILE_ROWS) || columns < 0) return TM_TYPE_NONE;

    if (w->type == TM_TYPE_E2M1 && scale == TM_TYPE_E4M3) {
        const tm_operand *outer = planes.outer ? &planes.outer->array : NULL;
        const bool is_one =
            !outer || (outer->type == TM_TYPE_F32 && tm_length(outer, 0) * tm_length(outer, 1) == 1);
        return is_one && !planes.zero && 1 << columns >= LANE_COLUMNS ? DECODER_NVFP4 : TM_TYPE_NONE;
    }
    if (planes.outer || columns < SHORTEST_SHARED_SHIFT) return TM_TYPE_NONE;
    if (w->type == TM_TYPE_E2M1) return scale == TM_TYPE_E8M0 && !planes.zero ? w->type : TM_TYPE_NONE;
    if (tm_format_of(scale).kind != TM_CLASS_FLOAT && !(scale == TM_TYPE_E8M0 && codes == TM_TYPE_U8))
        return TM_TYPE_NONE;
    if (w->type == TM_TYPE_E4M3 || w->type == TM_TYPE_E5M2) return planes.zero ? TM_TYPE_NONE : w->type;
    const bool is_whole = tm_format_of(w->type).kind == TM_CLASS_INTEGER;
    if (planes.zero && !(is_whole && suits_zero_points(w, planes))) return TM_TYPE_NONE;
    if (codes == TM_TYPE_U4 && 1 << columns >= STEP_COLUMNS / 2 &&
        (!planes.zero || tm_is_sub_byte(planes.zero->array.type)))
        return DECODER_LONG_U4;
    return codes == TM_TYPE_U4 || codes == TM_TYPE_U8 ? codes : TM_TYPE_NONE;
}

// What turns a code into one without a sign, by an exclusive or or by an addition.
static uint32_t sign_of(tm_type type) {
    return tm_is_twos_complement(type) ? 1U << (tm_bits_of(type) - 1) : 0;
}

gpu_planes gpu_describe_planes(const tm_operand *w) {
    known_planes planes;
    if (!find_planes(w, &planes)) return (gpu_planes){0};
    const tm_operand *scales = &planes.scale->array;
    const int bits = tm_bits_of(scales->type);
    gpu_planes out = {
        .scales = (const uint8_t *)scales->address,
        .last_row = (int)tm_length(w, 1) - 1,
        .last_column = (int)tm_length(w, 0) - 1,
        .row_shift = group_shift(w, planes.scale, 1),
        .column_shift = group_shift(w, planes.scale, 0),
        .row_groups = (int)tm_length(scales, 0),
        .expert_groups = (int)matrix_stride(planes.scale),
        .scale_bytes = bits / 8,
        .scale_shift = scales->type == TM_TYPE_E8M0 ? 23 : 32 - bits,
        .scale_is_f16 = scales->type == TM_TYPE_F16,
        .unit = w->type == TM_TYPE_S2F6 ? tm_element_decode(TM_TYPE_S2F6, 1) : 1,
        .code_signs = sign_of(w->type) * (tm_bits_of(w->type) == 4 ? 0x11111111 : 0x01010101),
    };
    const uint32_t zero_sign = planes.zero ? sign_of(planes.zero->array.type) : 0;
    out.zero_signs = zero_sign * 0x10001;
    out.zero_addends = tm_f16_encode((float)(1024 + zero_sign - sign_of(w->type))) * 0x10001U;
    if (planes.zero) {
        out.zeros = (const uint8_t *)planes.zero->array.address;
        out.zero_shift = tm_is_sub_byte(planes.zero->array.type);
        out.zero_mask = out.zero_shift ? 0x000f000f : 0x00ff00ff;
    }
    if (planes.outer) {
        out.outer = (const float *)planes.outer->array.address;
        out.outer_stride = (int)matrix_stride(planes.outer);
        out.outer_divides = planes.outer->role == TM_PLANE_DIVISOR;
    }
    return out;
}
