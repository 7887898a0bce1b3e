// Launches for general.cu that several ops share.
#include "emit_general.h"

#include <stddef.h>

static tm_status add_view(gpu_emitter *emitter, const tm_operand *operand, int view, int *used,
                          gpu_views *views) {
    gpu_spill_args spill;
    tm_indexer_make(operand, &spill.indexer);
    const size_t bytes = offsetof(tm_indexer, steps) + (size_t)spill.indexer.step_count * sizeof(tm_view_step);
    views->words[view] = (int32_t)(bytes / sizeof *views->pool);
    if (*used + views->words[view] <= VIEW_POOL_WORDS) {
        memcpy(views->pool + *used, &spill.indexer, bytes);
        *used += views->words[view];
        return TM_OK;
    }
    views->spilled[view] = spill.to = gpu_take(emitter, sizeof spill.indexer);
    return gpu_emit(emitter, GPU_KERNEL_spill, 1, GPU_BLOCK_THREADS, 0, &spill);
}

const uint8_t *gpu_words_end(const gpu_emitter *emitter, const tm_operand *array) {
    // What the backend allocates is whole words. The stream's own scratch is in no buffer.
    if (!emitter->launches_for_real || !array->buffer || !array->buffer->imported)
        return (const uint8_t *)UINTPTR_MAX;
    return (const uint8_t *)((array->buffer->info.address + array->buffer->info.bytes) & ~(uint64_t)3);
}

bool gpu_has_whole_words(const gpu_emitter *emitter, const tm_operand *array) {
    return (uintptr_t)gpu_words_end(emitter, array) == UINTPTR_MAX || array->buffer->info.bytes % 4 == 0;
}

tm_status gpu_views_make(gpu_emitter *emitter, const tm_operand *y, const tm_operand *a, const tm_operand *b,
                         gpu_views *views) {
    const tm_operand *operands[VIEW_COUNT] = {y, a, b};
    views->a = gpu_array_of(a);
    if (y) views->words_end = gpu_words_end(emitter, y);
    views->fault = emitter->fault;
    for (int view = 0, used = 0; view < VIEW_COUNT; view++)
        if (operands[view] && tm_operand_present(operands[view]))
            TM_TRY(add_view(emitter, operands[view], view, &used, views));
    return TM_OK;
}

int64_t gpu_general_blocks(const gpu_emitter *emitter, int64_t items) {
    enum { BLOCKS_EACH = 16 }; // few enough that a block's copy of the views is little of its work
    return tm_min(gpu_looping_blocks(items), (int64_t)emitter->device->limits.processors * BLOCKS_EACH);
}

tm_status gpu_emit_general_map(gpu_emitter *emitter, const tm_node *node, gpu_general_map_args *args) {
    const tm_operand *y = &node->output, *x = &node->inputs[0], *listed = node->code == TM_OP_SCATTER ? x : y;
    args->code = node->code;
    args->count = tm_operand_elements(listed);
    if (node->code == TM_OP_GATHER || node->code == TM_OP_SCATTER) {
        args->columns = tm_length(listed, 0);
        args->rows = tm_length(listed, 1);
        args->lookup = gpu_lookup_of(emitter, node);
        args->lookup.table_stride = args->columns;
    }
    TM_TRY(gpu_views_make(emitter, y, x, &node->inputs[1], &args->views));
    return gpu_emit(emitter, tm_is_block(y->type) ? GPU_KERNEL_general_encode : GPU_KERNEL_general_map,
                    gpu_general_blocks(emitter, args->count / tm_format_of(y->type).elements),
                    GPU_BLOCK_THREADS, 0, args);
}
