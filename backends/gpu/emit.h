// Turning steps into kernel launches. The same code runs dry, to learn what a step needs or why it is declined.
#pragma once

#include "backend.h"
#include "step.h"

// The most that a step takes for the partial results of split work.
enum { GPU_SPLIT_BYTES = 32 << 20 };

typedef struct gpu_chain gpu_chain;

typedef struct gpu_emitter {
    const tm_device *device;
    bool launches_for_real;
    gpu_queue *queue;
    gpu_fault *fault;
    uint64_t workspace; // the address of scratch that each step may use afresh
    // Lengths may be smaller in a real run, which may then take another path. Reserve for that too.
    bool lengths_vary;
    uint64_t taken, most_taken;
    uint32_t launches;
    gpu_chain *chain; // launches that wait to run as one: see chain.h
    uint64_t commons; // the stream's
} gpu_emitter;

tm_status gpu_emit_work(gpu_emitter *emitter, const gpu_work *work);
tm_status gpu_emit_node(gpu_emitter *emitter, const tm_node *node);

// What must hold of an operand that is in a buffer, beyond the kit's checks.
tm_status gpu_check_operand(const tm_device *device, const tm_operand *operand);

// ---- For the emit_*.c files ----

tm_status gpu_emit(gpu_emitter *emitter, gpu_kernel kernel, int64_t blocks, int threads, int shared_bytes,
                   const void *args);
void *gpu_take(gpu_emitter *emitter, int64_t bytes);
// A row-major operand with no memory, and one in scratch.
tm_operand gpu_dense_array(tm_type type, int rank, const int64_t *shape);
tm_operand gpu_take_array(gpu_emitter *emitter, tm_type type, int rank, const int64_t *shape);
// Blocks for a kernel that loops over `items` threads' worth of work.
int64_t gpu_looping_blocks(int64_t items);

// The threads of a count of waves, and the waves of a block of GPU_BLOCK_THREADS.
static inline int64_t gpu_wave_threads(const tm_device *device, int64_t waves) {
    return waves * device->limits.wave_lanes;
}

static inline int gpu_block_waves(const tm_device *device) {
    return GPU_BLOCK_THREADS / device->limits.wave_lanes;
}

bool gpu_is_tiled(const tm_operand *operand);
gpu_array gpu_array_of(const tm_operand *operand);
gpu_lookup gpu_lookup_of(const gpu_emitter *emitter, const tm_node *node);
// Whether every row starts at a multiple of `bytes` and has no gaps.
bool gpu_rows_aligned(const tm_operand *operand, int bytes);

// The same for floats, and fours of them.
static inline bool gpu_fours_aligned(const tm_operand *operand) {
    return gpu_rows_aligned(operand, (int)tm_bytes_of(operand->type, 4));
}

// emit_map.c, emit_copy.c and emit_quantize.c
tm_status gpu_emit_map(gpu_emitter *emitter, const tm_node *node);
tm_status gpu_emit_copy(gpu_emitter *emitter, const tm_node *node);
tm_status gpu_emit_quantize(gpu_emitter *emitter, const tm_node *node);

// emit_repack.c. The second is for a copy that writes tiles, or a copy or gather that reads their bits.
tm_status gpu_emit_packing(gpu_emitter *emitter, bool packs, const gpu_pack_args *args);
tm_status gpu_emit_tiled_copy(gpu_emitter *emitter, const tm_node *node);

// emit_reduce.c, emit_scan.c and emit_compare.c
tm_status gpu_emit_reduce(gpu_emitter *emitter, const tm_operand *x, const tm_operand *y,
                          tm_reduction function);
tm_status gpu_emit_scan(gpu_emitter *emitter, const tm_node *node);
tm_status gpu_emit_compare(gpu_emitter *emitter, const tm_node *node);

// emit_rows.c. `other` is the norm's weight or the softmax's mask.
tm_status gpu_emit_rows(gpu_emitter *emitter, const tm_node *node, const tm_operand *other,
                        const tm_operand *y);

// emit_rotate.c
tm_status gpu_emit_rotate(gpu_emitter *emitter, const gpu_work *work);

// emit_matmul.c
tm_status gpu_emit_matmul(gpu_emitter *emitter, const tm_node *node);

// emit_top_k.c
tm_status gpu_emit_top_k(gpu_emitter *emitter, const tm_node *node);

// emit_routing.c
bool gpu_is_router(const tm_node *node);
tm_status gpu_emit_router(gpu_emitter *emitter, const gpu_work *work);
tm_status gpu_emit_route(gpu_emitter *emitter, const gpu_work *work);
tm_status gpu_emit_mix(gpu_emitter *emitter, const gpu_work *work);

// emit_experts.c
bool gpu_is_expert_product(const tm_node *node);
tm_status gpu_emit_experts(gpu_emitter *emitter, const gpu_work *work);

// emit_products.c. An operand is "rows" if it is a matrix once its leading dimensions are merged.
bool gpu_is_rows(const tm_operand *operand);
int64_t gpu_row_stride(const tm_operand *operand);
// Whether the last two dimensions are all that does not repeat.
bool gpu_is_one_matrix(const tm_operand *operand);
// For the weights of either kind of matmul. TM_TYPE_NONE unless they are tiles that a decoder can read, and
// the precision lets the tensor cores take them.
tm_type gpu_decoder_of(const tm_node *node);
// A matmul that would be a product if its x were rows of floats, and its launches, which first make it so.
bool gpu_is_product_but_for_x(const tm_node *node);
tm_status gpu_emit_staged_product(gpu_emitter *emitter, const tm_node *node);
bool gpu_is_product(const tm_node *node);
tm_status gpu_emit_products(gpu_emitter *emitter, const gpu_work *work);

// Whether a GLU can be part of a tiled expert matmul, and of any tiled matmul.
bool gpu_is_sigmoid_glu(const tm_node *node);
bool gpu_is_fused_glu(const tm_node *node);

// chain.c
tm_status gpu_chain_flush(gpu_emitter *emitter);

// emit_attention.c
tm_status gpu_emit_attention(gpu_emitter *emitter, const tm_node *node);
// Whether the rows of floats are whole eights, in aligned pairs.
bool gpu_has_pairs(const tm_operand *floats);

// emit_paged.c
tm_status gpu_emit_paged_attention(gpu_emitter *emitter, const tm_node *node);
tm_status gpu_emit_paged_write(gpu_emitter *emitter, const tm_node *node);
