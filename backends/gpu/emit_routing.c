// Launches for routing.cu, which a chain may take over.
#include "kernels/routing_args.h"
#include "products.h"

static gpu_rows rows_of(const tm_operand *operand) {
    return (gpu_rows){gpu_array_of(operand), operand ? gpu_row_stride(operand) : 0};
}

// Only one token's experts run in a chain, so only then are these worth having in it.
static tm_status emit_around_experts(gpu_emitter *emitter, bool chains, gpu_phase phase) {
    phase.chain_kernel = GPU_KERNEL_chain_matvec;
    phase.chains = chains;
    phase.work_bytes = ROUTE_SHARED_BYTES;
    return gpu_emit_phase(emitter, &phase);
}

bool gpu_is_router(const tm_node *node) {
    enum { MAX_COLUMNS = 512, MAX_DEPTH = 1 << 20, MAX_OUTPUTS = 1 << 30 };
    const tm_operand *w = &node->inputs[1];
    return node->code == TM_OP_MATMUL && tm_format_of(w->type).kind == TM_CLASS_FLOAT && !gpu_is_tiled(w) &&
           !node->has_planes && gpu_is_one_matrix(w) && tm_stride(w, 0) == 1 &&
           tm_length(w, 1) <= MAX_COLUMNS && tm_length(w, 0) > 0 && tm_length(w, 0) <= MAX_DEPTH &&
           tm_length(w, 0) % 4 == 0 && gpu_is_rows(&node->inputs[0]) && gpu_is_rows(&node->output) &&
           tm_operand_elements(&node->output) <= MAX_OUTPUTS;
}

tm_status gpu_emit_router(gpu_emitter *emitter, const gpu_work *work) {
    enum { DOTS_A_PROCESSOR = 8 }; // past this, reading the operands again for each output takes too long
    const tm_node *norm = work->nodes[ROLE_NORM], *sum = work->nodes[ROLE_INPUT_SUM];
    const tm_operand *residual = sum ? &sum->inputs[1] : NULL;
    const tm_operand *x = sum ? &sum->inputs[0] : gpu_products_input(work),
                     *w = &work->nodes[ROLE_MAIN]->inputs[1];
    const tm_operand *y = gpu_product_output(work, 0), *weight = gpu_products_norm_weight(work);
    const int64_t outputs = tm_operand_elements(y), processors = emitter->device->limits.processors;
    const gpu_router_args args = {
        .y = rows_of(y),
        .x = rows_of(x),
        .w = {gpu_array_of(w), tm_stride(w, 1)},
        .addend = rows_of(gpu_product_addend(work, 0)),
        .residual = rows_of(residual),
        .sum = rows_of(gpu_stored_output(work, ROLE_INPUT_SUM)),
        .normalized = rows_of(gpu_stored_output(work, work->nodes[ROLE_SCALE] ? ROLE_SCALE : ROLE_NORM)),
        .norm_weight = gpu_array_of(weight),
        .rows = (int)(tm_operand_elements(x) / tm_length(x, 0)),
        .columns = (int)tm_length(y, 0),
        .depth = (int)tm_length(x, 0),
        .normalizes = norm != NULL,
        .direct = gpu_fours_aligned(x) && gpu_fours_aligned(w) && (!weight || gpu_fours_aligned(weight)) &&
                  (!residual || gpu_fours_aligned(residual)),
        .epsilon = norm ? norm->norm.epsilon : 0};
    const bool dots = !args.direct || outputs <= DOTS_A_PROCESSOR * processors;
    const int64_t side = dots ? 1 : ROUTER_SQUARE,
                  blocks = tm_ceil_div(args.rows, side) * tm_ceil_div(args.columns, side);
    // Few blocks want short loops; many want few waves, each of which has all the sums to add up.
    const int few = dots ? ROUTER_MAX_THREADS : GPU_BLOCK_THREADS, many = GPU_BLOCK_THREADS / (dots ? 1 : 2);
    const int most = blocks <= processors ? few : many, lanes = emitter->device->limits.wave_lanes;
    const int threads = (int)tm_round_up(tm_max(tm_min(args.depth / 4, most), side * side), lanes);
    return emit_around_experts(
        emitter, dots && args.direct && args.rows == 1,
        (gpu_phase){.kind = CHAIN_ROUTER,
                    .kernel = dots ? GPU_KERNEL_router_dots : GPU_KERNEL_router_squares,
                    .blocks = blocks,
                    .threads = threads,
                    .shared_bytes = threads / lanes * (int)(side * (side + 1) * sizeof(float)),
                    .args = &args,
                    .args_bytes = sizeof args});
}

tm_status gpu_emit_route(gpu_emitter *emitter, const gpu_work *work) {
    const tm_node *const *nodes = work->nodes, *score = nodes[ROLE_SCORE], *share = nodes[ROLE_SHARE];
    const tm_operand *x = &nodes[score ? ROLE_SCORE : ROLE_CHOOSE]->inputs[0],
                     *order = &nodes[ROLE_CHOOSE]->output;
    gpu_route_args args = {.x = gpu_array_of(x),
                           .order = gpu_array_of(gpu_stored_output(work, ROLE_CHOOSE)),
                           .weights = gpu_array_of(&nodes[work->step->last]->output),
                           .x_strides = {tm_stride(x, 1), tm_stride(x, 0)},
                           .order_strides = {tm_stride(order, 1), tm_stride(order, 0)},
                           .columns = (int)tm_length(x, 0),
                           .listed = (int)tm_length(order, 0),
                           .chosen = (int)tm_length(&nodes[ROLE_PICK]->inputs[1], 0),
                           .flags = nodes[ROLE_CHOOSE]->top_k.flags,
                           .clamp = nodes[ROLE_CLAMP] ? nodes[ROLE_CLAMP]->unary
                                                      : (tm_unary_params){.alpha = -INFINITY, .beta = INFINITY},
                           .affine =
                               nodes[ROLE_AFFINE] ? nodes[ROLE_AFFINE]->unary : (tm_unary_params){.alpha = 1}};
    if (score) args.before = score->code == TM_OP_SOFTMAX ? ROUTE_SOFTMAX : ROUTE_SIGMOID;
    if (share) args.after = share->code == TM_OP_SOFTMAX ? ROUTE_SOFTMAX : ROUTE_SHARES;
    if (args.before == ROUTE_SOFTMAX) args.scale_before = score->softmax.scale;
    if (args.after == ROUTE_SOFTMAX) args.scale_after = share->softmax.scale;
    return emit_around_experts(
        emitter, tm_length(x, 1) == 1 && args.columns <= GPU_BLOCK_THREADS,
        (gpu_phase){.kind = CHAIN_ROUTE,
                    .kernel = GPU_KERNEL_route,
                    .blocks = tm_length(x, 1),
                    .threads = (int)tm_round_up(args.columns, emitter->device->limits.wave_lanes),
                    .args = &args,
                    .args_bytes = sizeof args});
}

tm_status gpu_emit_mix(gpu_emitter *emitter, const gpu_work *work) {
    const tm_node *weigh = work->nodes[ROLE_WEIGH];
    const tm_operand *weights = gpu_side_input(work, ROLE_WEIGH),
                     *terms = &weigh->inputs[weights == weigh->inputs];
    const gpu_mix_args args = {
        .y = rows_of(&work->nodes[work->step->last]->output),
        .addend = rows_of(work->nodes[ROLE_RESIDUAL] ? gpu_side_input(work, ROLE_RESIDUAL) : NULL),
        .terms = gpu_array_of(terms),
        .weights = gpu_array_of(weights),
        .term_strides = {tm_stride(terms, 2), tm_stride(terms, 1)},
        .weight_strides = {tm_stride(weights, 2), tm_stride(weights, 1)},
        .columns = (int)tm_length(terms, 0),
        .chosen = work->step->part_count};
    return emit_around_experts(
        emitter, tm_length(terms, 2) == 1,
        (gpu_phase){.kind = CHAIN_MIX,
                    .kernel = GPU_KERNEL_mix,
                    .blocks = tm_length(terms, 2) * tm_ceil_div(args.columns, GPU_BLOCK_THREADS),
                    .threads = GPU_BLOCK_THREADS,
                    .args = &args,
                    .args_bytes = sizeof args});
}
