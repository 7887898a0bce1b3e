// UNARY, BINARY and GLU: launches for map.cu.
#include "emit_general.h"
#include "formation.h"

static bool lay_walk(const gpu_emitter *emitter, const tm_node *node, int runs, gpu_map_args *args,
                     int64_t *out_blocks) {
    gpu_course course;
    gpu_course_start(&course, emitter, &node->output);
    gpu_course_add(&course, &node->output);
    gpu_course_add(&course, &node->inputs[0]);
    if (args->binary) gpu_course_add(&course, &node->inputs[1]);
    if (!gpu_course_settle(&course, 0, 0)) return false;
    gpu_course_transpose(&course);
    gpu_formation formation = gpu_formation_of(&course, runs);
    args->skewed = formation.skewed = gpu_course_skews(&course);
    if (!gpu_course_walk(&course, formation, &args->walk, out_blocks)) return false;
    args->y = gpu_course_track(&course, 0);
    args->a = gpu_course_track(&course, 1);
    if (args->binary) args->b = gpu_course_track(&course, 2);
    return true;
}

tm_status gpu_emit_map(gpu_emitter *emitter, const tm_node *node) {
    gpu_map_args args = {.binary = node->code == TM_OP_GLU ? TM_BINARY_MUL : 0};
    if (node->code == TM_OP_BINARY)
        args.binary = node->binary.function;
    else
        args.glu = node->glu;
    const bool is_short = tm_operand_elements(&node->output) <
                          (int64_t)emitter->device->limits.processors * MAX_BLOCK_THREADS * RUN_LENGTH;
    int64_t blocks;
    if (!lay_walk(emitter, node, is_short ? 1 : MAP_RUNS, &args, &blocks))
        return gpu_emit_general_map(emitter, node,
                                    &(gpu_general_map_args){.glu = args.glu, .binary = args.binary});
    return gpu_emit_spread(emitter, is_short ? GPU_KERNEL_map_short : GPU_KERNEL_map, blocks,
                           STORE_STAGING_BYTES, &args);
}
