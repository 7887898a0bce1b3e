// COPY, GATHER and SCATTER: launches for cast.cu and blocks.cu.
#include "emit_general.h"
#include "formation.h"

enum { STRAND_Y, STRAND_X, STRAND_INDICES };

// Whether going through f32 rounds only once. An integer that it rounds is past the range of a narrower one.
static bool casts_through_f32(const tm_operand *x, tm_type to) {
    if (tm_bits_of(x->type) > 32 || tm_bits_of(to) > 32) return false;
    return x->plane_count || tm_fits_f32(x->type) || to == TM_TYPE_F32 ||
           (tm_is_fixed_point(to) && tm_fits_f32(to));
}

static gpu_kernel kernel_for(const tm_operand *x, tm_type to) {
    if (gpu_is_tiled(x)) return gpu_is_float(to) ? GPU_KERNEL_decode_tiles : GPU_KERNEL_general_map;
    if (x->type == to && !x->plane_count) return GPU_KERNEL_move;
    if (tm_is_block(to)) return GPU_KERNEL_encode_blocks;
    if (tm_is_block(x->type)) return gpu_is_float(to) ? GPU_KERNEL_decode_blocks : GPU_KERNEL_general_map;
    return casts_through_f32(x, to) ? GPU_KERNEL_cast : GPU_KERNEL_general_map;
}

// Moves rows that have no gaps in units of `type`, if they are made of those. Runs of 16 bits are the fastest.
static bool count_in_units(gpu_course *course, tm_type type) {
    const int64_t bits = tm_bits_of(course->strands[STRAND_Y].array.type), unit = tm_bits_of(type);
    bool whole = course->axes[0].length * bits / unit <= LONGEST_AXIS;
    for (int s = STRAND_Y; s <= STRAND_X; s++)
        whole &= gpu_course_whole_units(course, s, (int)unit / 8) && !gpu_course_is_padded(course, s);
    if (!whole) return false;
    course->axes[0].length = course->axes[0].length * bits / unit;
    for (int s = 0; s < course->count; s++) course->axes[0].of[s].end = course->axes[0].length;
    for (int s = STRAND_Y; s <= STRAND_X; s++) {
        course->strands[s].array.type = type;
        course->strands[s].start = course->strands[s].start * bits / unit;
        for (int d = 1; d < course->rank; d++)
            course->axes[d].of[s].stride = course->axes[d].of[s].stride * bits / unit;
    }
    return true;
}

// The zero point goes first.
static bool add_planes(gpu_course *course, const tm_operand *x) {
    if (x->plane_count > WALK_PLANES || (x->plane_count && x->step_count)) return false;
    for (int zeros = 1; zeros >= 0; zeros--)
        for (int p = 0; p < x->plane_count; p++) {
            if (x->planes[p].role == TM_PLANE_GROUP_INDEX) return false;
            if ((x->planes[p].role == TM_PLANE_ZERO_POINT) == zeros)
                gpu_course_add_plane(course, &x->planes[p]);
        }
    return true;
}

// A gather or scatter keeps its rows on axis 1, where the table's index takes their place.
static bool lay_course(const gpu_emitter *emitter, const tm_node *node, gpu_course *course) {
    const tm_operand *y = &node->output, *x = &node->inputs[0];
    const bool indexed = node->code != TM_OP_COPY;
    const int64_t table_rows = tm_length(node->code == TM_OP_GATHER ? x : y, 1);
    if (indexed && (table_rows == 0 || table_rows > INT32_MAX)) return false;
    tm_operand indices = node->inputs[1];
    gpu_course_start(course, emitter, node->code == TM_OP_SCATTER ? x : y);
    gpu_course_add(course, y);
    gpu_course_add(course, x);
    if (indexed) {
        indices.shape[indices.rank++] = 1;
        gpu_course_add(course, &indices);
    }
    // Only whole runs can be cut from these, so they choose the columns.
    const bool x_leads = tm_operand_is_quantized(x) || tm_is_sub_byte(x->type) || gpu_is_tiled(x);
    if (!add_planes(course, x) ||
        !gpu_course_settle(course, x_leads && !tm_is_block(y->type) ? STRAND_X : STRAND_Y, indexed ? 2 : 0))
        return false;
    if (!indexed) gpu_course_transpose(course);
    return true;
}

static gpu_kernel flat_form_of(gpu_kernel kernel) {
    switch (kernel) {
    case GPU_KERNEL_cast: return GPU_KERNEL_cast_flat;
    case GPU_KERNEL_decode_blocks: return GPU_KERNEL_decode_blocks_flat;
    case GPU_KERNEL_encode_blocks: return GPU_KERNEL_encode_blocks_flat;
    default: return kernel;
    }
}

// May change the kernel for one that suits the walk.
static bool lay_walk(const gpu_emitter *emitter, const tm_node *node, gpu_kernel *chosen, gpu_copy_args *args,
                     int64_t *out_blocks, bool *out_flat) {
    gpu_course course;
    if (*chosen == GPU_KERNEL_general_map || !lay_course(emitter, node, &course)) return false;
    if (*chosen == GPU_KERNEL_move && !count_in_units(&course, TM_TYPE_U16) &&
        !count_in_units(&course, TM_TYPE_U8)) {
        if (tm_bits_of(node->output.type) > 32) return false;
        // These have no NaNs, so every code comes back from f32 as it was.
        if (tm_is_sub_byte(node->output.type)) *chosen = GPU_KERNEL_cast;
    }
    const gpu_kernel kernel = *chosen;
    *out_flat = node->code == TM_OP_COPY && gpu_course_flatten(&course);
    gpu_formation formation = gpu_formation_of(&course, PIECE_RUNS);
    args->skewed = formation.skewed = node->code == TM_OP_COPY && gpu_course_skews(&course);
    // A small team's runs share their lines of a tile, so the later ones need not wait for the memory.
    if (kernel == GPU_KERNEL_decode_tiles) formation.team_shift = (int)tm_min(formation.team_shift, 2);
    if (kernel == GPU_KERNEL_encode_blocks)
        formation.team_shift = (int)tm_max(
            formation.team_shift, gpu_shift_to_reach(tm_format_of(node->output.type).elements / PIECE_LENGTH));
    if (!gpu_course_walk(&course, formation, &args->walk, out_blocks)) return false;
    args->y = gpu_course_track(&course, STRAND_Y);
    args->x = gpu_course_track(&course, STRAND_X);
    if (node->code != TM_OP_COPY) args->indices = gpu_course_track(&course, STRAND_INDICES);
    for (int s = 0; s < course.count; s++) {
        if (!course.strands[s].role) continue;
        if (!gpu_course_groups_hold(&course, s, RUN_LENGTH)) return false;
        args->planes[args->plane_count++] = gpu_course_plane(&course, s);
    }
    return true;
}

static bool suits_rows(const gpu_copy_args *args) {
    gpu_copy_args known;
    memcpy(&known, args, sizeof known); // with its padding
    assume_copy_rows(&known);
    return memcmp((const uint8_t *)&known, (const uint8_t *)args, sizeof known) == 0;
}

static tm_status emit_data(gpu_emitter *emitter, const tm_node *node) {
    const tm_operand *x = &node->inputs[0], *y = &node->output;
    gpu_kernel kernel = kernel_for(x, y->type);
    gpu_copy_args args = {.code = node->code};
    int64_t blocks;
    bool is_flat;
    if (!lay_walk(emitter, node, &kernel, &args, &blocks, &is_flat))
        return gpu_emit_general_map(emitter, node, &(gpu_general_map_args){0});
    if (node->code != TM_OP_COPY) {
        args.lookup = gpu_lookup_of(emitter, node);
        args.lookup.table_stride = 1;
    } else if (x->plane_count || kernel == GPU_KERNEL_encode_blocks) {
        args.lead = gpu_lead_of(emitter, x, &args.x);
    }
    if (kernel != GPU_KERNEL_move && !tm_is_block(y->type)) {
        const tm_coding coding = tm_format_of(x->type).coding;
        if ((coding == TM_CODING_IEEE || coding == TM_CODING_FINITE) && !x->plane_count)
            args.sign_bit = (uint32_t)tm_sign_bit(x->type);
        for (int negative = 0; negative < 2; negative++)
            args.nan_codes[negative] = (uint32_t)tm_nan_code(y->type, negative);
    }
    const int staging = kernel == GPU_KERNEL_encode_blocks ? REGROUP_STAGING_BYTES : STORE_STAGING_BYTES;
    if (kernel == GPU_KERNEL_cast && !is_flat && suits_rows(&args)) kernel = GPU_KERNEL_cast_rows;
    return gpu_emit_spread(emitter, is_flat ? flat_form_of(kernel) : kernel, blocks, staging, &args);
}

static void count_in_bytes(tm_operand *blocks) {
    blocks->shape[blocks->rank - 1] = tm_bytes_of(blocks->type, tm_length(blocks, 0));
    for (int d = 0; d < blocks->rank - 1; d++)
        blocks->strides[d] = tm_bytes_of(blocks->type, blocks->strides[d]);
    blocks->type = TM_TYPE_U8;
    blocks->layout = TM_LAYOUT_STRIDED;
}

// y has no planes.
static tm_status emit_array(gpu_emitter *emitter, const tm_node *node) {
    const tm_operand *x = &node->inputs[0], *y = &node->output;
    const bool same_bits = x->type == y->type && !x->plane_count;
    // Floats are gathered as values, so that a few rows do not unpack a whole table.
    if (gpu_is_tiled(y) ||
        (gpu_is_tiled(x) && (tm_is_block(y->type) || (same_bits && node->code == TM_OP_COPY))))
        return gpu_emit_tiled_copy(emitter, node);
    if (!same_bits || !tm_is_block(y->type)) return emit_data(emitter, node);
    tm_node bytes = *node;
    count_in_bytes(&bytes.output);
    count_in_bytes(&bytes.inputs[0]);
    return emit_data(emitter, &bytes);
}

tm_status gpu_emit_copy(gpu_emitter *emitter, const tm_node *node) {
    if (node->code == TM_OP_SCATTER && tm_operand_elements(&node->inputs[0]) == 0) return TM_OK;
    if (!node->output.plane_count) return emit_array(emitter, node);
    tm_node part = *node;
    part.output.plane_count = part.inputs[0].plane_count = 0;
    TM_TRY(emit_array(emitter, &part));
    for (int p = 0; p < node->output.plane_count; p++) {
        part.output = node->output.planes[p].array;
        part.inputs[0] = node->inputs[0].planes[p].array;
        part.output.layout = part.inputs[0].layout = TM_LAYOUT_STRIDED;
        TM_TRY(emit_data(emitter, &part));
    }
    return TM_OK;
}
