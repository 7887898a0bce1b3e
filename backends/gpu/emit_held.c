// The phases of a chain's matmul for up to HELD_ROWS rows.
#include "kernels/held_args.h"
#include "products.h"

bool gpu_plan_held(const tm_device *device, const gpu_work *work, gpu_tiled_args *args) {
    if (!gpu_has_chains(device) || args->rows > HELD_ROWS || !args->x_direct) return false;
    const int64_t splits = tm_ceil_div(args->steps, (int64_t)HELD_STEPS * CHAIN_WAVES);
    if (splits > 1 && (!gpu_can_split(work, args) || gpu_partial_bytes(args, splits) > GPU_SPLIT_BYTES))
        return false;
    args->panel_rows = HELD_ROWS;
    args->row_blocks = 1;
    args->split_steps = (int)tm_ceil_div(args->steps, splits);
    args->splits = (int)tm_ceil_div(args->steps, args->split_steps);
    gpu_divide_bands(args, (int)tm_max(device->limits.processors / args->splits, 1));
    return true;
}

// Whether the waves that stage x can take over a phase, because all that it does is to make their own parts
// of x.
static bool can_absorb(const gpu_phase *phase, const gpu_tiled_args *args) {
    if (!phase || phase->kind != CHAIN_FINISH) return false;
    const gpu_tiled_args *source = phase->args;

    const int64_t size = sizeof(float), x_bytes = ((args->rows - 1) * args->x_stride + args->depth) * size;
    return gpu_makes_x(source, args) && args->x_stride >= 0 &&
           !gpu_overlap(args->x.data, x_bytes, args->norm_weight.data,
                        args->norm_weight.data ? args->depth * size : 0) &&
           !gpu_overlap(source->partials, gpu_partial_bytes(source, source->splits), args->panels,
                        held_bytes(args->steps));
}

tm_status gpu_emit_held(gpu_emitter *emitter, const gpu_work *work, gpu_tiled_args *args) {
    gpu_take_gemm_workspace(emitter, args);
    args->row_scales = NULL;
    const gpu_phase common = {.kernel = GPU_KERNEL_COUNT,
                              .chain_kernel =
                                  args->rows <= HELD_ROWS / 2 ? GPU_KERNEL_chain_8 : GPU_KERNEL_chain_16,
                              .args = args,
                              .args_bytes = tiled_args_bytes(args),
                              .chains = true};
    gpu_phase stage = common, multiply = common;
    stage.kind = CHAIN_STAGE;
    stage.blocks = 1;
    stage.follows = can_absorb(gpu_chain_last(emitter, &stage), args);
    TM_TRY(gpu_emit_phase(emitter, &stage));
    multiply.kind = CHAIN_GEMM;
    multiply.blocks = 1;
    multiply.weights_change = gpu_weights_change(work);
    multiply.work_bytes = HELD_SLOTS * HELD_SLOT_BYTES;
    TM_TRY(gpu_emit_phase(emitter, &multiply));
    return gpu_emit_finish(emitter, common);
}
