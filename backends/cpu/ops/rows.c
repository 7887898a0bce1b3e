#include "rows.h"

bool cpu_is_float_matrix(const tm_operand *operand) {
    return tm_format_of(operand->type).kind == TM_CLASS_FLOAT && tm_stride(operand, 0) == 1 &&
           !operand->step_count;
}

cpu_matrix cpu_float_matrix(const cpu_job *job, int input, int64_t offset, int64_t rows, int64_t columns,
                            float *spare) {
    const tm_operand *operand = &job->node->inputs[input];
    const int64_t row_stride = tm_stride(operand, 1);
    if (cpu_is_float_matrix(operand))
        return (cpu_matrix){operand->type, cpu_last_row(operand, offset).data, rows, columns,
                            tm_bytes_of(operand->type, row_stride)};
    // Rows that lie end to end are one line.
    const int64_t together = tm_stride(operand, 0) == 1 && row_stride == columns ? rows : 1;
    for (int64_t r = 0; r < rows; r += together)
        cpu_line_load(job, input,
                      (cpu_line){offset + r * row_stride, tm_stride(operand, 0), together * columns},
                      spare + r * columns);
    return (cpu_matrix){TM_TYPE_F32, (uint8_t *)spare, rows, columns, tm_bytes_of(TM_TYPE_F32, columns)};
}

cpu_needs cpu_needs_per_element(const tm_node *node, double work, double workspace_floats) {
    return (cpu_needs){.workspace_floats = workspace_floats,
                       .work = work * (double)tm_operand_elements(&node->output)};
}

int64_t cpu_chunk_count(const tm_row_loop *loop) {
    return loop->rows.count * tm_ceil_div(loop->columns, CPU_CHUNK);
}

cpu_chunk cpu_chunk_at(const tm_row_loop *loop, int64_t task) {
    const int64_t chunks = tm_ceil_div(loop->columns, CPU_CHUNK), first = task % chunks * CPU_CHUNK;
    cpu_chunk chunk = {tm_loop_offsets(&loop->rows, task / chunks), task / chunks * loop->columns + first,
                       tm_min(CPU_CHUNK, loop->columns - first)};
    for (int i = 0; i < TM_LOOP_OPERANDS; i++) chunk.offsets.of[i] += first * loop->column_strides.of[i];
    return chunk;
}
