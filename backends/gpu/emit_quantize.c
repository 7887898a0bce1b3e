// QUANTIZE: one launch of quantize.cu if a block can hold a group; else the planes first, and then the
// elements.
#include "emit_general.h"
#include "formation.h"

enum { STRAND_Y, STRAND_X, STRAND_SCALES, STRAND_ZEROS };
enum { LARGE_GROUP = 1024 }; // elements

static bool has_zeros(const tm_operand *y) {
    return y->plane_count > 1 && y->planes[1].role == TM_PLANE_ZERO_POINT;
}

static bool is_power_of_two(int64_t number) {
    return (number & (number - 1)) == 0;
}

static bool groups_suit_pieces(const gpu_course *course) {
    return course->axes[0].of[STRAND_SCALES].group == SHORT_GROUP ||
           gpu_course_groups_hold(course, STRAND_SCALES, PIECE_LENGTH);
}

static bool lay_course(const gpu_emitter *emitter, const tm_node *node, gpu_course *course) {
    const tm_operand *y = &node->output;
    if (tm_bits_of(y->type) > 8 || y->type == TM_TYPE_E8M0) return false;
    gpu_course_start(course, emitter, y);
    gpu_course_add(course, y);
    gpu_course_add(course, &node->inputs[0]);
    for (int p = 0; p <= has_zeros(y); p++) gpu_course_add_plane(course, &y->planes[p]);
    if (!gpu_course_settle(course, STRAND_Y, 0)) return false;
    gpu_course_transpose(course);
    return groups_suit_pieces(course);
}

// Arranges the threads so that a crew holds a group, if one can.
static bool form_crews(const gpu_course *course, gpu_formation *formation, gpu_crew *out_crew) {
    enum { MOST_TRANSPOSED_PIECES = 4 }; // wider teams would use too little of each line that they read
    const gpu_axis *axes = course->axes;
    const int64_t columns = axes[0].of[STRAND_SCALES].group, rows = axes[1].of[STRAND_SCALES].group;
    const int64_t pieces = tm_ceil_div(columns, PIECE_LENGTH);
    const int shift = gpu_shift_to_reach(pieces), stack_shift = gpu_shift_to_reach(rows);
    if (axes[2].of[STRAND_SCALES].group > 1 || axes[3].of[STRAND_SCALES].group > 1 ||
        (columns < axes[0].length && !is_power_of_two(pieces) && pieces % BLOCK_GRAIN) ||
        (rows < axes[1].length && !is_power_of_two(rows)) || pieces << stack_shift > MAX_BLOCK_THREADS ||
        (course->is_transposed && pieces > MOST_TRANSPOSED_PIECES))
        return false;
    if (rows > 1) {
        *formation = (gpu_formation){.runs = PIECE_RUNS,
                                     .team_shift = shift,
                                     .stack_shift = stack_shift,
                                     .block_threads = 1 << (shift + stack_shift)};
        *out_crew = (gpu_crew){.is_block = true};
        return columns != SHORT_GROUP && shift <= MAX_TEAM_SHIFT && formation->block_threads >= BLOCK_GRAIN;
    }
    const gpu_formation in_crews = gpu_crew_formation(columns, out_crew);
    if (out_crew->is_block) *formation = in_crews;
    formation->team_shift = (int)tm_max(formation->team_shift, in_crews.team_shift);
    return true;
}

static bool makes_groups(const gpu_quantizer *quantizer) {
    return quantizer->makes_scales || quantizer->makes_zeros;
}

static bool form_threads(const gpu_course *course, const gpu_quantizer *quantizer, gpu_formation *out_formation,
                         gpu_crew *out_crew) {
    *out_formation = gpu_formation_of(course, PIECE_RUNS);
    *out_crew = (gpu_crew){0};
    return !makes_groups(quantizer) || form_crews(course, out_formation, out_crew);
}

// Takes the flat walk in place of one that fits, if there is one.
static void try_flat(gpu_course *course, const gpu_quantizer *quantizer, gpu_formation *formation,
                     gpu_crew *crew) {
    gpu_course flat = *course;
    gpu_formation flat_formation;
    gpu_crew flat_crew;
    if (!gpu_course_flatten(&flat) || !groups_suit_pieces(&flat) ||
        !form_threads(&flat, quantizer, &flat_formation, &flat_crew))
        return;
    *course = flat;
    *formation = flat_formation;
    *crew = flat_crew;
}

// Whether the shapes let one launch do all that the quantizer asks.
static bool fits_one_pass(const gpu_emitter *emitter, const tm_node *node, const gpu_quantizer *quantizer,
                          gpu_course *course, gpu_formation *out_formation, gpu_crew *out_crew) {
    if (!lay_course(emitter, node, course)) return false;
    return form_threads(course, quantizer, out_formation, out_crew);
}

// quantize.cu has no lock for the bytes past a buffer's last whole word.
static bool may_write_tail(const gpu_emitter *emitter, const tm_operand *array) {
    return tm_is_sub_byte(array->type) && !gpu_has_whole_words(emitter, array);
}

static bool holds(void assume(gpu_quantize_args *), const gpu_quantize_args *args) {
    gpu_quantize_args known;
    memcpy(&known, args, sizeof known); // with its padding
    assume(&known);
    return memcmp((const uint8_t *)&known, (const uint8_t *)args, sizeof known) == 0;
}

static gpu_kernel flat_kernel_for(const gpu_quantize_args *args) {
    if (holds(assume_nvfp4, args)) return GPU_KERNEL_quantize_nvfp4;
    return holds(assume_nibbles_with_zeros, args) ? GPU_KERNEL_quantize_nibbles : GPU_KERNEL_quantize_flat;
}

static gpu_kernel kernel_for(const gpu_quantize_args *args) {
    if (holds(assume_nvfp4_rows, args)) return GPU_KERNEL_quantize_nvfp4_rows;
    if (holds(assume_nibble_rows, args)) return GPU_KERNEL_quantize_nibble_rows;
    if (holds(assume_signed_nibble_rows, args)) return GPU_KERNEL_quantize_signed_nibble_rows;
    if (holds(assume_square_rows, args)) return GPU_KERNEL_quantize_square_rows;
    return holds(assume_quantize_rows, args) ? GPU_KERNEL_quantize_rows : GPU_KERNEL_quantize;
}

// Gives TM_PENDING, and launches nothing, if the operands do not suit.
static tm_status emit_walk(gpu_emitter *emitter, const tm_node *node, const gpu_quantizer *quantizer) {
    const tm_operand *y = &node->output;
    gpu_quantize_args args = {.nan_code = (uint32_t)tm_nan_code(y->type, false), .quantizer = *quantizer};
    gpu_course course;
    gpu_formation formation;
    int64_t blocks;
    if (!fits_one_pass(emitter, node, quantizer, &course, &formation, &args.crew) ||
        course.axes[0].of[STRAND_Y].stride != 1 ||
        (quantizer->makes_zeros && may_write_tail(emitter, &y->planes[1].array)))
        return TM_PENDING;
    try_flat(&course, quantizer, &formation, &args.crew);
    if (!gpu_course_walk(&course, formation, &args.walk, &blocks)) return TM_PENDING;
    args.piece_groups = course.axes[0].of[STRAND_SCALES].group == SHORT_GROUP ? 2 : 1;
    args.y = gpu_course_track(&course, STRAND_Y);
    args.x = gpu_course_track(&course, STRAND_X);
    if (args.crew.is_block || has_zeros(y)) args.lead = gpu_lead_of(emitter, &node->inputs[0], &args.x);
    args.scales = gpu_course_plane(&course, STRAND_SCALES);
    if (has_zeros(y)) args.zeros = gpu_course_plane(&course, STRAND_ZEROS);
    return gpu_emit(emitter, course.is_flat ? flat_kernel_for(&args) : kernel_for(&args), blocks,
                    formation.block_threads, formation.block_threads * REGROUP_STAGING_BYTES, &args);
}

// Reduces x to f32 scratch of this shape.
static tm_status measure(gpu_emitter *emitter, const tm_operand *x, const int64_t *shape, tm_reduction function,
                         const float **out_results) {
    const tm_operand results = gpu_take_array(emitter, TM_TYPE_F32, x->rank, shape);
    *out_results = (const float *)results.address;
    return gpu_emit_reduce(emitter, x, &results, function);
}

static tm_status emit_planes(gpu_emitter *emitter, const tm_node *node, const gpu_quantizer *quantizer,
                             bool may_take) {
    const tm_operand *x = &node->inputs[0], *y = &node->output, *scales = &y->planes[0].array;
    gpu_scales_args args = {.groups = makes_groups(quantizer) ? tm_operand_elements(scales) : 1,
                            .quantizer = *quantizer};
    int64_t members = 1;
    bool is_reduction = true;
    for (int d = 0; d < y->rank; d++) {
        members *= tm_min(y->planes[0].group[d], y->shape[d]);
        is_reduction &= scales->shape[d] == 1 || scales->shape[d] == y->shape[d];
    }
    const bool measures = makes_groups(quantizer) && may_take && is_reduction && members >= LARGE_GROUP;
    if (measures)
        TM_TRY(
            measure(emitter, x, scales->shape, has_zeros(y) ? TM_REDUCE_MAX : TM_REDUCE_MAX_ABS, &args.highs));
    if (measures && has_zeros(y)) TM_TRY(measure(emitter, x, scales->shape, TM_REDUCE_MIN, &args.lows));
    args.has_ranges = measures;
    if (!measures)
        args.crew = (gpu_crew){(int)tm_min(gpu_shift_to_reach(members), MAX_TEAM_SHIFT), members > LARGE_GROUP};
    TM_TRY(gpu_views_make(emitter, y, x, NULL, &args.views));
    if (has_zeros(y)) args.views.words_end = gpu_words_end(emitter, &y->planes[1].array);
    const int64_t blocks =
        args.crew.is_block ? args.groups : tm_ceil_div(args.groups << args.crew.shift, GPU_BLOCK_THREADS);
    return gpu_emit(emitter, GPU_KERNEL_general_scales, blocks, GPU_BLOCK_THREADS, 0, &args);
}

tm_status gpu_emit_quantize(gpu_emitter *emitter, const tm_node *node) {
    static const int64_t ones[TM_MAX_RANK] = {1, 1, 1, 1, 1, 1, 1, 1};
    const tm_operand *y = &node->output;
    const tm_operand_plane *scales = y->planes, *zeros = has_zeros(y) ? scales + 1 : NULL;
    gpu_quantizer quantizer = {.element = y->type,
                               .limits = tm_limits_of(y->type),
                               .rule = node->quantize.rule,
                               .scale_type = scales->array.type,
                               .zero_type = zeros ? zeros->array.type : TM_TYPE_NONE,
                               .scales = (uint8_t *)scales->array.address,
                               .zeros = zeros ? (uint8_t *)zeros->array.address : NULL,
                               .makes_scales = scales->written,
                               .makes_zeros = zeros && zeros->written};
    const tm_operand_plane *outer = y->plane_count > 1 + has_zeros(y) ? &y->planes[y->plane_count - 1] : NULL;
    quantizer.has_outer = outer != NULL;
    quantizer.makes_outer = outer && outer->written;
    if (outer) quantizer.outer = (float *)outer->array.address;
    if (quantizer.makes_outer)
        TM_TRY(measure(emitter, &node->inputs[0], ones, GPU_REDUCE_FINITE_PEAK, &quantizer.finite_peak));
    tm_status status = emit_walk(emitter, node, &quantizer);
    if (status != TM_PENDING) return status;

    if (makes_groups(&quantizer) || quantizer.makes_outer) {
        // Scratch is sized before addresses are known, so only the shapes may be a reason to take some.
        gpu_course course;
        const bool may_take =
            !fits_one_pass(emitter, node, &quantizer, &course, &(gpu_formation){0}, &(gpu_crew){0});
        TM_TRY(emit_planes(emitter, node, &quantizer, may_take));
    }
    quantizer.makes_scales = quantizer.makes_zeros = quantizer.makes_outer = false;
    status = emit_walk(emitter, node, &quantizer);
    return status != TM_PENDING
               ? status
               : gpu_emit_general_map(emitter, node, &(gpu_general_map_args){.quantizer = quantizer});
}
