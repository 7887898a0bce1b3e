// What the launches of fused matmuls share.
#pragma once

#include "chain.h"

// A step's operands, or NULL for those that it lacks.
const tm_operand *gpu_products_input(const gpu_work *work);
const tm_operand *gpu_products_norm_weight(const gpu_work *work);
const tm_operand *gpu_product_output(const gpu_work *work, int part);
const tm_operand *gpu_product_addend(const gpu_work *work, int part);
bool gpu_weights_change(const gpu_work *work);

// The decoder for tiled weights with planes, or TM_TYPE_NONE if none can read those; and what it needs of them.
tm_type gpu_plane_decoder(const tm_operand *w, bool of_experts);
gpu_planes gpu_describe_planes(const tm_operand *w);

// The arguments, but for how the work is divided.
gpu_tiled_args gpu_describe_products(const gpu_work *work);

// Numbers the blocks of each product, once it has its block_bands, and returns their count.
int64_t gpu_number_blocks(gpu_tiled_args *args);

// Gives `blocks` blocks, or more if they must, as few bytes of weights each as can be.
void gpu_divide_bands(gpu_tiled_args *args, int blocks);
int64_t gpu_weight_bytes(const gpu_tiled_args *args);

// Divides the work for a matvec. False if there are too many rows or they are too long.
bool gpu_plan_matvec(const tm_device *device, gpu_tiled_args *args);
tm_status gpu_emit_matvec(gpu_emitter *emitter, const gpu_work *work, gpu_tiled_args *args);

tm_status gpu_emit_gemm(gpu_emitter *emitter, const gpu_work *work, gpu_tiled_args *args);
// The same for a held matmul, on arguments that have been divided for a gemm.
bool gpu_plan_held(const tm_device *device, const gpu_work *work, gpu_tiled_args *args);
tm_status gpu_emit_held(gpu_emitter *emitter, const gpu_work *work, gpu_tiled_args *args);

// What both of those need to split the depth. `common` has what all the matmul's phases share.
bool gpu_can_split(const gpu_work *work, const gpu_tiled_args *args);
void gpu_take_gemm_workspace(gpu_emitter *emitter, gpu_tiled_args *args);
tm_status gpu_emit_finish(gpu_emitter *emitter, gpu_phase common);

static inline int64_t gpu_partial_bytes(const gpu_tiled_args *args, int64_t splits) {
    return splits > 1 ? splits * args->rows * args->partial_columns * (int64_t)sizeof(float) : 0;
}

static inline bool gpu_overlap(const void *first, int64_t first_bytes, const void *second,
                               int64_t second_bytes) {
    return (uintptr_t)first < (uintptr_t)second + (uint64_t)second_bytes &&
           (uintptr_t)second < (uintptr_t)first + (uint64_t)first_bytes;
}

// Whether the only output of `source` is exactly the x of `args`, in f32.
static inline bool gpu_makes_x(const gpu_tiled_args *source, const gpu_tiled_args *args) {
    const gpu_product *product = &source->products[0];
    return source->count == 1 && source->rows == args->rows && product->columns == args->depth &&
           product->y.data == args->x.data && (args->rows == 1 || product->y_stride == args->x_stride) &&
           product->y.type == TM_TYPE_F32 && args->x.type == TM_TYPE_F32;
}

// Enough workspace for these products with any smaller count of rows.
void gpu_reserve_for_any_gemm(gpu_emitter *emitter, const gpu_tiled_args *args);

static inline int matvec_waves(gpu_limits limits) {
    return MATVEC_THREADS / limits.wave_lanes;
}

// The shared memory for one of `blocks` that should fit a processor together. 64 KB is too little to divide.
static inline int shared_share(gpu_limits limits, int blocks) {
    enum { SMALL = 64 << 10, STATIC_BYTES = 256 };
    return limits.shared_bytes <= SMALL ? limits.shared_bytes - STATIC_BYTES : limits.shared_bytes / blocks;
}

static inline int gemm_shared_bytes(gpu_limits limits, int panel_rows) {
    return GEMM_STAGES(panel_rows, limits.async_copies) * STEP_CHUNKS * panel_rows * PANEL_ROW_BYTES;
}

static inline int product_bands(const gpu_product *product) {
    return (int)tm_ceil_div(product->columns, TILE_ROWS);
}

static inline int product_matrices(const gpu_product *product) {
    return product->gated ? 2 : 1;
}

static inline size_t tiled_args_bytes(const gpu_tiled_args *args) {
    if (args->has_planes) return sizeof *args;
    return offsetof(gpu_tiled_args, products) + (size_t)args->count * sizeof(gpu_product);
}
