// COMPARE: launches for compare.cu, and for general_fold.cuh, which takes any operands.
#include "emit_general.h"
#include "formation.h"

enum { STRAND_A, STRAND_B, STRAND_NUMBERS };

static bool lay_walk(const gpu_emitter *emitter, const tm_node *node, gpu_compare_args *args,
                     int64_t *out_blocks) {
    const tm_operand *a = &node->inputs[0];
    if (!gpu_is_float(a->type) || tm_operand_elements(a) == 0) return false;
    const tm_operand numbers = gpu_dense_array(TM_TYPE_U8, a->rank, a->shape);
    gpu_course course;
    gpu_course_start(&course, emitter, a);
    gpu_course_add(&course, a);
    gpu_course_add(&course, &node->inputs[1]);
    gpu_course_add(&course, &numbers);
    if (!gpu_course_settle(&course, STRAND_A, 0)) return false;
    course.count--; // numbers are never loaded, so their order is no reason to transpose
    gpu_course_transpose(&course);
    course.count++;
    if (!gpu_course_walk(&course, gpu_formation_of(&course, MAP_RUNS), &args->walk, out_blocks)) return false;
    args->a = gpu_course_track(&course, STRAND_A);
    args->b = gpu_course_track(&course, STRAND_B);
    args->numbers = gpu_course_track(&course, STRAND_NUMBERS);
    return true;
}

tm_status gpu_emit_compare(gpu_emitter *emitter, const tm_node *node) {
    const uint64_t result = node->output.address;
    const gpu_comparison comparison = {
        node->compare, (unsigned long long *)result,
        (unsigned long long *)(result + (uint64_t)tm_stride(&node->output, 0) * sizeof(int64_t))};
    gpu_general_compare_args general = {.count = -1, .comparison = comparison};
    TM_TRY(gpu_emit(emitter, GPU_KERNEL_general_compare, 1, GPU_BLOCK_THREADS, 0, &general));
    gpu_compare_args args = {.comparison = comparison};
    int64_t blocks;
    if (lay_walk(emitter, node, &args, &blocks))
        return gpu_emit_spread(emitter, GPU_KERNEL_compare, blocks, 0, &args);
    general.count = tm_operand_elements(&node->inputs[0]);
    TM_TRY(gpu_views_make(emitter, NULL, &node->inputs[0], &node->inputs[1], &general.views));
    return gpu_emit(emitter, GPU_KERNEL_general_compare, gpu_general_blocks(emitter, general.count),
                    GPU_BLOCK_THREADS, 0, &general);
}
