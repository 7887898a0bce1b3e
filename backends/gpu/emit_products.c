// Tiled matmuls: which ops are one, and their arguments.
#include "products.h"

enum { MAX_ROWS = 1 << 24 };

static tm_loop row_loop(const tm_operand *operand) {
    return tm_loop_make(operand, operand->rank - 1, operand, NULL, NULL, NULL);
}

int64_t gpu_row_stride(const tm_operand *operand) {
    return row_loop(operand).strides[0][0];
}

bool gpu_is_rows(const tm_operand *operand) {
    // Dimensions merge for every value of a variable only if it is the outermost.
    bool outermost = true;
    for (int d = 0; d < operand->rank; d++) {
        if (operand->variables[d] && (!outermost || d == operand->rank - 1)) return false;
        outermost &= operand->shape[d] == 1;
    }
    const tm_loop rows = row_loop(operand);
    return tm_format_of(operand->type).kind == TM_CLASS_FLOAT && tm_operand_is_plain(operand) &&
           tm_stride(operand, 0) == 1 && rows.rank == 1 && rows.count <= MAX_ROWS;
}

bool gpu_is_one_matrix(const tm_operand *operand) {
    for (int d = 0; d < operand->rank - 2; d++)
        if (operand->strides[d] && (operand->shape[d] != 1 || operand->variables[d])) return false;
    return true;
}

tm_type gpu_decoder_of(const tm_node *node) {
    const tm_operand *w = &node->inputs[1];
    if (!gpu_is_tiled(w) ||
        node->matmul.precision < (w->type == TM_TYPE_BF16 ? TM_PRECISION_BF16 : TM_PRECISION_F16))
        return TM_TYPE_NONE;
    if (tm_is_block(w->type) || tm_format_of(w->type).kind == TM_CLASS_FLOAT)
        return w->plane_count ? TM_TYPE_NONE : w->type;
    return gpu_plane_decoder(w, node->code == TM_OP_EXPERT_MATMUL);
}

bool gpu_is_product_but_for_x(const tm_node *node) {
    return node->code == TM_OP_MATMUL && gpu_decoder_of(node) && gpu_is_one_matrix(&node->inputs[1]) &&
           gpu_is_rows(&node->output);
}

bool gpu_is_product(const tm_node *node) {
    return gpu_is_product_but_for_x(node) && gpu_is_rows(&node->inputs[0]);
}

bool gpu_is_sigmoid_glu(const tm_node *node) {
    const tm_unary_function function = node->glu.function;
    return function == TM_UNARY_SILU || function == TM_UNARY_GELU_TANH || function == TM_UNARY_SWISH;
}

bool gpu_is_fused_glu(const tm_node *node) {
    return gpu_is_sigmoid_glu(node) && tm_glu_is_plain(&node->glu);
}

const tm_operand *gpu_product_output(const gpu_work *work, int part) {
    const tm_node *const *nodes = work->nodes + part_role(part, 0);
    return &nodes[nodes[ROLE_LAST] ? ROLE_LAST : nodes[ROLE_GLU] ? ROLE_GLU : ROLE_MAIN]->output;
}

const tm_operand *gpu_product_addend(const gpu_work *work, int part) {
    return work->nodes[part_role(part, ROLE_LAST)] ? gpu_side_input(work, part_role(part, ROLE_LAST)) : NULL;
}

const tm_operand *gpu_products_input(const gpu_work *work) {
    return &work->nodes[work->nodes[ROLE_NORM] ? ROLE_NORM : ROLE_MAIN]->inputs[0];
}

const tm_operand *gpu_products_norm_weight(const gpu_work *work) {
    return gpu_norm_weight(work, ROLE_NORM, ROLE_SCALE);
}

bool gpu_weights_change(const gpu_work *work) {
    for (int role = ROLE_MAIN; role < STEP_ROLES; role++) {
        const tm_node *node = work->nodes[role];
        if (node && (node->code == TM_OP_MATMUL || node->code == TM_OP_EXPERT_MATMUL) &&
            node->inputs[1].storage != TM_STORAGE_CONSTANT)
            return true;
    }
    return false;
}

static void describe_product(const gpu_work *work, int part, gpu_tiled_args *args) {
    const tm_node *const *nodes = work->nodes + part_role(part, 0);
    const tm_operand *w = &nodes[ROLE_MAIN]->inputs[1], *y = gpu_product_output(work, part),
                     *addend = gpu_product_addend(work, part);
    args->products[part] =
        (gpu_product){.weights = (const uint8_t *)w->address,
                      .up = nodes[ROLE_UP] ? (const uint8_t *)nodes[ROLE_UP]->inputs[1].address : NULL,
                      .y = gpu_array_of(y),
                      .addend = gpu_array_of(addend),
                      .y_stride = gpu_row_stride(y),
                      .addend_stride = addend ? gpu_row_stride(addend) : 0,
                      .decoder = gpu_decoder_of(nodes[ROLE_MAIN]),
                      .band_bytes = band_bytes(w->type, (int)tm_length(w, 0)),
                      .chunk_bytes = tile_chunk_bytes(w->type),
                      .slice_chunks = tile_slice_chunks(w->type),
                      .columns = (int)tm_length(w, 1),
                      .gated = nodes[ROLE_UP] != NULL};
    args->has_planes = w->plane_count > 0;
    args->planes[part] = gpu_describe_planes(w);
    if (nodes[ROLE_UP]) args->planes[1] = gpu_describe_planes(&nodes[ROLE_UP]->inputs[1]);
}

int64_t gpu_number_blocks(gpu_tiled_args *args) {
    int64_t blocks = 0;
    for (int p = 0; p < args->count; p++) {
        args->products[p].first_block = (int)blocks;
        blocks += tm_ceil_div(product_bands(&args->products[p]), args->products[p].block_bands);
    }
    return args->blocks = (int)blocks;
}

gpu_tiled_args gpu_describe_products(const gpu_work *work) {
    const tm_node *norm = work->nodes[ROLE_NORM], *glu = work->nodes[ROLE_GLU];
    const tm_operand *x = gpu_products_input(work), *weight = gpu_products_norm_weight(work);
    const bool cubic = glu && glu->unary.function == TM_UNARY_GELU_TANH; // (1 + tanh(a)) / 2 is sigmoid(2a)
    gpu_tiled_args args = {.x = gpu_array_of(x),
                           .norm_weight = gpu_array_of(weight),
                           .x_stride = gpu_row_stride(x),
                           .rows = (int)row_loop(x).count,
                           .depth = (int)tm_length(x, 0),
                           .steps = (int)tm_ceil_div(tm_length(x, 0), STEP_COLUMNS),
                           .normalizes = norm != NULL,
                           .x_direct = gpu_fours_aligned(x) && (!weight || gpu_fours_aligned(weight)),
                           .epsilon = norm ? norm->norm.epsilon : 0,
                           .gate_linear = cubic ? 1.5957691216F : 1,
                           .gate_cubic = cubic ? 0.0713548163F : 0,
                           .count = work->step->part_count};
    if (glu && glu->unary.function == TM_UNARY_SWISH) args.gate_linear = glu->unary.alpha;
    for (int p = 0; p < args.count; p++) describe_product(work, p, &args);
    return args;
}

tm_status gpu_emit_products(gpu_emitter *emitter, const gpu_work *work) {
    gpu_tiled_args args = gpu_describe_products(work);
    if (args.rows == 0) return TM_OK;
    if (emitter->lengths_vary) gpu_reserve_for_any_gemm(emitter, &args);
    return gpu_plan_matvec(emitter->device, &args) ? gpu_emit_matvec(emitter, work, &args)
                                                   : gpu_emit_gemm(emitter, work, &args);
}

tm_status gpu_emit_staged_product(gpu_emitter *emitter, const tm_node *node) {
    const tm_operand *x = &node->inputs[0];
    tm_node copy = {.code = TM_OP_COPY, .inputs = {*x}}, product = *node;
    copy.output = product.inputs[0] = gpu_take_array(emitter, TM_TYPE_F32, x->rank, x->shape);
    TM_TRY(gpu_emit_copy(emitter, &copy));
    const gpu_step step = {.kind = STEP_PRODUCTS, .part_count = 1};
    return gpu_emit_products(emitter, &(gpu_work){.step = &step, .nodes[ROLE_MAIN] = &product});
}
