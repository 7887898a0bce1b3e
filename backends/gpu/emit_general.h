// What the ops' launches of general.cu share. Each op tries a walk first, and these take the rest.
#pragma once

#include "emit.h"
#include "kernels/general_args.h"

static inline bool gpu_is_float(tm_type type) {
    return tm_format_of(type).kind == TM_CLASS_FLOAT;
}

// `views` starts as zeros. `y` or `b` may be NULL.
tm_status gpu_views_make(gpu_emitter *emitter, const tm_operand *y, const tm_operand *a, const tm_operand *b,
                         gpu_views *views);
const uint8_t *gpu_words_end(const gpu_emitter *emitter, const tm_operand *array);
bool gpu_has_whole_words(const gpu_emitter *emitter, const tm_operand *array);
int64_t gpu_general_blocks(const gpu_emitter *emitter, int64_t items);

// `args` has the op's functions or its quantizer, and zeros elsewhere.
tm_status gpu_emit_general_map(gpu_emitter *emitter, const tm_node *node, gpu_general_map_args *args);

// emit_fold.c. `function` may be GPU_REDUCE_FINITE_PEAK.
tm_status gpu_emit_general_reduce(gpu_emitter *emitter, const tm_operand *x, const tm_operand *y,
                                  tm_reduction function);
tm_status gpu_emit_general_scan(gpu_emitter *emitter, const tm_operand *x, const tm_operand *y,
                                tm_scan_params params);
