// Taking operands a matrix or a chunk of a row at a time.
#pragma once

#include "line.h"

// Whether `dot_rows` and `mix_rows` can read the operand's rows where they are.
bool cpu_is_float_matrix(const tm_operand *operand);
// Part of an input's last two dimensions in a form that those two take, decoded into `spare` if need be.
cpu_matrix cpu_float_matrix(const cpu_job *job, int input, int64_t offset, int64_t rows, int64_t columns,
                            float *spare);

// The needs of an op that visits each output element once.
cpu_needs cpu_needs_per_element(const tm_node *node, double work, double workspace_floats);

// The tasks of a row loop, and the part of each operand that one of them covers.
typedef struct cpu_chunk {
    tm_offsets offsets;
    int64_t number; // of its first element, in row-major order
    int64_t count;
} cpu_chunk;

int64_t cpu_chunk_count(const tm_row_loop *loop);
cpu_chunk cpu_chunk_at(const tm_row_loop *loop, int64_t task);

static inline cpu_line cpu_chunk_line(const tm_row_loop *loop, const cpu_chunk *chunk, int place) {
    return (cpu_line){chunk->offsets.of[place], loop->column_strides.of[place], chunk->count};
}

// For an operand with no steps.
static inline cpu_row cpu_chunk_row(const tm_row_loop *loop, const cpu_chunk *chunk, const tm_operand *operand,
                                    int place) {
    return cpu_row_at(operand, chunk->offsets.of[place], loop->column_strides.of[place], chunk->count);
}
