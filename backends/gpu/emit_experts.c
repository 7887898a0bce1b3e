// Launches for expert_matvec.cu and expert_gemm.cu.
#include "kernels/expert_args.h"
#include "products.h"

enum {
    MAX_EXPERTS = 4096,
    MAX_PAIRS = 1 << 22,
    MAX_COLUMNS = 1 << 22,
    RUN_LINES = 48, // a matvec's bands at a time, in all its matrices
    FEW_PAIRS = 16,
    MATVEC_PREFETCH_BYTES = 2304,
    GEMM_PREFETCH_BYTES = 4096,
};

bool gpu_is_expert_product(const tm_node *node) {
    const tm_operand *y = &node->output, *w = &node->inputs[1];
    return node->code == TM_OP_EXPERT_MATMUL && gpu_decoder_of(node) && y->rank <= 3 && gpu_is_rows(y) &&
           tm_stride(&node->inputs[0], 0) == 1 && w->shape[0] <= MAX_EXPERTS && w->shape[1] <= MAX_COLUMNS &&
           tm_operand_elements(&node->inputs[2]) <= MAX_PAIRS;
}

static int matvec_bytes(gpu_limits limits, const gpu_expert_args *args) {
    return (int)sizeof(pair_groups) + staged_bytes(args->group_rows, args->tiled.steps) +
           (RUN_LINES + matvec_waves(limits)) * args->group_rows * TILE_ROWS * (int)sizeof(float);
}

// False if there are too many pairs or their rows are too long. Two blocks must fit a multiprocessor,
// and leave it some cache.
static bool plan_matvec(gpu_limits limits, int64_t tokens, gpu_expert_args *args) {
    args->group_rows = (int)tm_min(tokens, MATVEC_ROWS);
    while (args->group_rows && matvec_bytes(limits, args) > shared_share(limits, 3)) args->group_rows--;
    args->run_bands = RUN_LINES / product_matrices(&args->tiled.products[0]);
    // Where each pair has a row of x to itself, an earlier expert matmul has usually made those.
    args->guesses = tokens == 1 && args->x_strides[1] != 0;
    return args->group_rows && args->pairs <= EXPERT_MATVEC_PAIRS;
}

// Whether a phase has already waited for these indices, in all the same blocks, and leaves them as they are.
static bool has_same_experts(const gpu_phase *phase, const gpu_expert_args *args) {
    if (!phase || phase->kind != CHAIN_EXPERTS) return false;
    const gpu_expert_args *before = phase->args;
    const gpu_product *product = &before->tiled.products[0];
    return product->y_stride >= 0 && args->index_strides[1] >= 0 &&
           !gpu_overlap(
               product->y.data,
               tm_bytes_of(product->y.type, (args->pairs - 1) * product->y_stride + product->columns),
               args->experts.indices.data,
               tm_bytes_of(args->experts.indices.type, (args->pairs - 1) * args->index_strides[1] + 1)) &&
           before->experts.indices.data == args->experts.indices.data &&
           before->experts.indices.type == args->experts.indices.type &&
           before->index_strides[1] == args->index_strides[1] && before->pairs == args->pairs &&
           before->pair_blocks >= args->pair_blocks;
}

// A chain takes one token's pairs, whose experts are all different as a rule.
static tm_status emit_matvec(gpu_emitter *emitter, const gpu_work *work, gpu_expert_args *args) {
    gpu_tiled_args *tiled = &args->tiled;
    const int processors = emitter->device->limits.processors, pairs = args->pairs;
    const gpu_product *product = &tiled->products[0];
    tiled->rows = 1;
    tiled->prefetch_bytes = MATVEC_PREFETCH_BYTES;
    tiled->batch_bands = GPU_BLOCK_THREADS / TILE_ROWS;
    args->pair_blocks = (int)tm_min(processors / pairs, product_bands(product));
    gpu_phase phase = {
        .kind = CHAIN_EXPERTS,
        .kernel = tiled->has_planes ? GPU_KERNEL_expert_matvec_planes : GPU_KERNEL_expert_matvec,
        .chain_kernel = GPU_KERNEL_chain_matvec,
        // With few pairs a block keeps to one of them. With more, one block reads while another changes group.
        .blocks = pairs <= FEW_PAIRS && pairs <= processors ? processors / pairs * pairs : 2 * processors,
        .threads = MATVEC_THREADS,
        .shared_bytes = matvec_bytes(emitter->device->limits, args),
        .args = args,
        .args_bytes = sizeof *args,
        .chains = pairs == args->chosen && args->pair_blocks && tiled->x_direct,
        .weights_change = gpu_weights_change(work),
        .weight_bytes = pairs * gpu_weight_bytes(tiled),
        .work_bytes = staged_bytes(1, tiled->steps) + tiled->batch_bands * product_matrices(product) *
                                                          CHAIN_WAVES * TILE_ROWS * (int)sizeof(float)};
    phase.follows = has_same_experts(gpu_chain_last(emitter, &phase), args);
    return gpu_emit_phase(emitter, &phase);
}

static tm_status emit_gemm(gpu_emitter *emitter, gpu_expert_args *args) {
    gpu_tiled_args *tiled = &args->tiled;
    const int64_t pairs = tiled->rows, experts = args->experts.table_rows + 1;
    const int64_t row_blocks = tm_min((pairs + experts * (EXPERT_PANEL_ROWS - 1)) / EXPERT_PANEL_ROWS, pairs);
    const int64_t rows = row_blocks * EXPERT_PANEL_ROWS, number = sizeof(int32_t);
    tiled->products[0].block_bands =
        2 * gpu_block_waves(emitter->device) / product_matrices(&tiled->products[0]);
    tiled->prefetch_bytes = GEMM_PREFETCH_BYTES;
    tiled->panel_rows = EXPERT_PANEL_ROWS;
    tiled->row_blocks = (int)row_blocks;
    tiled->splits = 1;
    tiled->split_steps = tiled->steps;
    tiled->panels = gpu_take(emitter, rows * tiled->steps * STEP_CHUNKS * PANEL_ROW_BYTES);
    tiled->row_scales = gpu_take(emitter, rows * (int64_t)sizeof(float));
    args->pair_rows = gpu_take(emitter, pairs * number);
    args->row_pairs = gpu_take(emitter, rows * number);
    args->block_experts = gpu_take(emitter, row_blocks * number);
    const int64_t units = gpu_number_blocks(tiled) * row_blocks;
    TM_TRY(gpu_emit(emitter, GPU_KERNEL_expert_sort, experts, EXPERT_THREADS, (int)(experts * number), args));
    TM_TRY(gpu_emit(emitter, GPU_KERNEL_expert_prepare, pairs, GPU_BLOCK_THREADS, PREPARE_SHARED_BYTES, args));
    return gpu_emit(emitter, tiled->has_planes ? GPU_KERNEL_expert_gemm_planes : GPU_KERNEL_expert_gemm, units,
                    GPU_BLOCK_THREADS, gemm_shared_bytes(emitter->device->limits, EXPERT_PANEL_ROWS), args);
}

tm_status gpu_emit_experts(gpu_emitter *emitter, const gpu_work *work) {
    const tm_node *node = work->nodes[ROLE_MAIN], *glu = work->nodes[ROLE_GLU], *bias = work->nodes[ROLE_BIAS];
    const tm_operand *x = &node->inputs[0], *w = &node->inputs[1], *indices = &node->inputs[2];
    gpu_expert_args args = {.tiled = gpu_describe_products(work),
                            .experts = gpu_lookup_of(emitter, node),
                            .chosen = (int)tm_length(indices, 0),
                            .x_strides = {tm_stride(x, 2), tm_stride(x, 1)},
                            .index_strides = {tm_stride(indices, 1), tm_stride(indices, 0)},
                            .glu = glu ? glu->glu : (tm_glu_params){0}};
    if (args.tiled.rows == 0) return TM_OK;
    args.pairs = args.tiled.rows;
    args.experts.table_stride = w->strides[0] / (w->shape[1] * w->shape[2]) * (int64_t)w->matrix_bytes;
    for (int matrix = 0; matrix < 2; matrix++) {
        const tm_node *gather = work->nodes[ROLE_BIAS_ROWS + matrix];
        args.biases[matrix] = gpu_array_of(gather ? &gather->inputs[0] : NULL);
        args.bias_strides[matrix] = gather ? tm_stride(&gather->inputs[0], 1) : 0;
    }
    if (bias && !glu) {
        args.tiled.products[0].y = gpu_array_of(&bias->output);
        args.tiled.products[0].y_stride = gpu_row_stride(&bias->output);
    }
    const int64_t tokens = indices->rank ? indices->shape[0] : 1;
    return plan_matvec(emitter->device->limits, tokens, &args) ? emit_matvec(emitter, work, &args)
                                                               : emit_gemm(emitter, &args);
}
