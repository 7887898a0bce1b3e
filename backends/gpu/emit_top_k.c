// TOP_K: launches for top_k.cu.
#include "emit.h"
#include "kernels/top_k_args.h"

tm_status gpu_emit_top_k(gpu_emitter *emitter, const tm_node *node) {
    enum { MAX_COLUMNS = 1 << 18 }; // the time can grow as the square
    const tm_operand *y = &node->output, *x = &node->inputs[0];
    if (tm_length(x, 0) > MAX_COLUMNS)
        return TM_UNSUPPORTED("rows of over %d elements are too long", MAX_COLUMNS);
    const gpu_top_k_args args = {.y = gpu_array_of(y),
                                 .x = gpu_array_of(x),
                                 .y_stride = tm_stride(y, 0),
                                 .x_stride = tm_stride(x, 0),
                                 .kept = tm_length(y, 0),
                                 .columns = (int)tm_length(x, 0),
                                 .flags = node->top_k.flags,
                                 .rows = tm_loop_make(y, y->rank - 1, y, x, NULL, NULL)};
    return gpu_emit(emitter, GPU_KERNEL_top_k,
                    gpu_looping_blocks(
                        gpu_wave_threads(emitter->device, args.rows.count * tm_max(args.columns, args.kept))),
                    GPU_BLOCK_THREADS, 0, &args);
}
