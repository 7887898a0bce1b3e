// Launches for gemm.cu, or the phases of a chain that stand in for them.
#include "products.h"

enum { PREFETCH_BYTES = 4096, MAX_PANEL_ROWS = 128 };

// Picks the panel height and the split with the least time by a rough model, in a multiprocessor's cycles.
static void choose_shape(gpu_tiled_args *args, gpu_limits limits, bool chained, bool may_split) {
    const int64_t partial_bytes = (int64_t)args->rows * args->partial_columns * (int64_t)sizeof(float);
    enum { FINISH_CYCLES = 3500, PARTIAL_BYTES_A_CYCLE = 1500 };
    int64_t least = INT64_MAX;
    for (int rows = chained ? 32 : 16; rows <= (chained ? MAX_PANEL_ROWS : 64); rows *= chained ? 2 : 4) {
        // A chain has one height, so all of a model's matmuls must agree on it.
        if (chained && args->rows <= CHAIN_MAX_ROWS && (rows < args->rows || least != INT64_MAX)) continue;
        const int64_t step_cycles = chained ? 2400 + 28 * rows : 1200 + 60 * rows;
        const int64_t unit_cycles = 1500 + 25 * rows, row_blocks = tm_ceil_div(args->rows, rows);
        for (int split_steps = args->steps; split_steps > 0; split_steps = split_steps * 7 / 8) {
            const int64_t splits = tm_ceil_div(args->steps, split_steps),
                          even_steps = tm_ceil_div(args->steps, splits);
            if (splits > 1 && (!may_split || splits * partial_bytes > GPU_SPLIT_BYTES)) break;
            const int64_t rounds = tm_ceil_div(args->blocks * row_blocks * splits, limits.processors);
            const int64_t cycles =
                rounds * (unit_cycles + even_steps * step_cycles) +
                (splits > 1 ? FINISH_CYCLES + splits * partial_bytes / PARTIAL_BYTES_A_CYCLE : 0);
            if (cycles >= least) continue;
            least = cycles;
            args->panel_rows = rows;
            args->row_blocks = (int)row_blocks;
            args->splits = (int)splits;
            args->split_steps = (int)even_steps;
        }
    }
}

// finish_part takes whole, aligned fours.
bool gpu_can_split(const gpu_work *work, const gpu_tiled_args *args) {
    bool aligned = true;
    for (int p = 0; p < args->count; p++) {
        const tm_operand *addend = gpu_product_addend(work, p);
        aligned &= args->products[p].columns % 4 == 0 && gpu_fours_aligned(gpu_product_output(work, p)) &&
                   (!addend || gpu_fours_aligned(addend));
    }
    return aligned;
}

static void divide_work(gpu_tiled_args *args, const tm_device *device, bool may_split) {
    int64_t partial_columns = 0;
    for (int p = 0; p < args->count; p++) {
        gpu_product *product = &args->products[p];
        product->block_bands = 2 * gpu_block_waves(device) / product_matrices(product);
        product->first_column = (int)tm_round_up(partial_columns, FINISH_COLUMNS);
        args->finish_parts =
            (int)tm_ceil_div((int64_t)product->first_column + product->columns, FINISH_COLUMNS);
        partial_columns =
            product->first_column + (int64_t)product_bands(product) * TILE_ROWS * product_matrices(product);
    }
    args->partial_columns = (int)tm_min(partial_columns, INT32_MAX); // anything near that is never split
    args->prefetch_bytes = PREFETCH_BYTES;
    gpu_number_blocks(args);
    choose_shape(args, device->limits, gpu_has_chains(device), may_split);
}

// It is no larger for operands that turn out not to be aligned.
static void take_workspace(gpu_emitter *emitter, gpu_tiled_args *args, int64_t partial_bytes) {
    const int64_t rows = tm_round_up(args->rows, MAX_PANEL_ROWS);
    args->row_scales = gpu_take(emitter, rows * (int64_t)sizeof(float));
    args->panels = gpu_take(emitter, rows * args->steps * STEP_CHUNKS * PANEL_ROW_BYTES);
    args->partials = gpu_take(emitter, partial_bytes);
}

void gpu_reserve_for_any_gemm(gpu_emitter *emitter, const gpu_tiled_args *args) {
    gpu_tiled_args copy = *args;
    const uint64_t taken = emitter->taken;
    take_workspace(emitter, &copy, GPU_SPLIT_BYTES);
    emitter->taken = taken;
}

void gpu_take_gemm_workspace(gpu_emitter *emitter, gpu_tiled_args *args) {
    take_workspace(emitter, args, gpu_partial_bytes(args, args->splits));
}

tm_status gpu_emit_finish(gpu_emitter *emitter, gpu_phase common) {
    const gpu_tiled_args *args = common.args;
    common.kind = CHAIN_FINISH;
    common.kernel = GPU_KERNEL_gemm_finish;
    common.blocks = args->splits > 1 ? (int64_t)args->rows * args->finish_parts : 0;
    common.threads = GPU_BLOCK_THREADS;
    return gpu_emit_phase(emitter, &common);
}

static gpu_kernel chain_kernel_of(const gpu_tiled_args *args) {
    if (args->panel_rows < MAX_PANEL_ROWS)
        return args->panel_rows == 32 ? GPU_KERNEL_chain_32 : GPU_KERNEL_chain_64;
    return args->has_planes ? GPU_KERNEL_chain_128_planes : GPU_KERNEL_chain_128;
}

tm_status gpu_emit_gemm(gpu_emitter *emitter, const gpu_work *work, gpu_tiled_args *args) {
    divide_work(args, emitter->device, gpu_can_split(work, args));
    const int64_t units = (int64_t)args->blocks * args->row_blocks * args->splits;
    if (units > INT32_MAX) return TM_UNSUPPORTED("the op is too large for one launch");
    // Which of the two runs depends on addresses, and the workspace must not.
    const uint64_t taken = emitter->taken;
    gpu_take_gemm_workspace(emitter, args);
    if (gpu_plan_held(emitter->device, work, args)) {
        emitter->taken = taken;
        return gpu_emit_held(emitter, work, args);
    }

    const gpu_phase common = {.chain_kernel = chain_kernel_of(args),
                              .threads = GPU_BLOCK_THREADS,
                              .args = args,
                              .args_bytes = tiled_args_bytes(args),
                              .chains = args->rows <= CHAIN_MAX_ROWS};
    gpu_phase prepare = common, multiply = common;
    prepare.kind = CHAIN_PREPARE;
    prepare.kernel = GPU_KERNEL_gemm_prepare;
    prepare.blocks = args->rows;
    prepare.shared_bytes = PREPARE_SHARED_BYTES;
    prepare.chains &= args->x_direct;
    TM_TRY(gpu_emit_phase(emitter, &prepare));

    if (gpu_has_chains(emitter->device)) {
        multiply.kind = CHAIN_GEMM;
        multiply.kernel = GPU_KERNEL_COUNT;
        multiply.blocks = 1;
        multiply.weights_change = gpu_weights_change(work);
        multiply.work_bytes =
            args->panel_rows * PANEL_ROW_BYTES * panel_stages(args->panel_rows) * PANEL_STAGE_CHUNKS;
        TM_TRY(gpu_emit_phase(emitter, &multiply));
    } else {
        TM_TRY(gpu_emit(emitter, args->panel_rows == 16 ? GPU_KERNEL_gemm_16 : GPU_KERNEL_gemm_64, units,
                        GPU_BLOCK_THREADS, gemm_shared_bytes(emitter->device->limits, args->panel_rows), args));
    }
    return gpu_emit_finish(emitter, common);
}
