// COPY, GATHER and SCATTER: moving rows, with conversion.
#include <stdlib.h>

#include "rows.h"

enum { OUTPUT, SOURCE, INDEX }; // places in a row loop

// Converts as many of the source's elements as `to` has.
static void convert_line(const cpu_job *job, cpu_line from, cpu_row to) {
    const tm_operand *x = &job->node->inputs[0];
    int64_t done = 0;
    for (tm_piece piece; cpu_line_next(x, &from, &piece); done += piece.count) {
        const cpu_row part = cpu_row_part(to, done, piece.count);
        if (!x->plane_count || piece.padded) {
            cpu_row_convert(job->isa, cpu_piece_row(x, &piece), part);
            continue;
        }
        float *values = cpu_row_place(part, job->workspace);
        cpu_piece_load(job, 0, &piece, values);
        cpu_row_cast_decoded(job->isa, part, values);
    }
}

static void convert_plain(const cpu_job *job, const tm_row_loop *loop, const cpu_chunk *chunk,
                          const tm_operand *x, const tm_operand *y) {
    cpu_row_convert(job->isa, cpu_chunk_row(loop, chunk, x, SOURCE), cpu_chunk_row(loop, chunk, y, OUTPUT));
}

static void convert(const cpu_job *job, const tm_row_loop *loop, const cpu_chunk *chunk) {
    const tm_operand *x = &job->node->inputs[0], *y = &job->node->output;
    if (!x->step_count && !y->step_count) {
        convert_plain(job, loop, chunk, x, y);
        return;
    }
    cpu_line from = cpu_chunk_line(loop, chunk, SOURCE), to = cpu_chunk_line(loop, chunk, OUTPUT);
    for (tm_piece piece; cpu_line_next(y, &to, &piece); from.offset += piece.count * from.stride) {
        from.count = piece.count;
        if (!piece.padded) convert_line(job, from, cpu_piece_row(y, &piece));
    }
}

// The data and each plane are arrays of their own, and the tasks run through one after another.
static void copy_with_planes(const cpu_job *job) {
    const tm_operand *x = &job->node->inputs[0], *y = &job->node->output;
    tm_row_loop loops[1 + TM_MAX_PLANES];
    int64_t starts[2 + TM_MAX_PLANES] = {0};
    for (uint32_t a = 0; a <= y->plane_count; a++) {
        const tm_node arrays = {
            .code = TM_OP_COPY, .output = *tm_operand_array(y, a), .inputs = {*tm_operand_array(x, a)}};
        loops[a] = tm_row_loop_make(&arrays);
        starts[a + 1] = starts[a] + cpu_chunk_count(&loops[a]);
    }
    CPU_FOR_EACH(task, job, starts[1 + y->plane_count]) {
        uint32_t a = 0;
        while (a < y->plane_count && task >= starts[a + 1]) a++;
        const cpu_chunk chunk = cpu_chunk_at(&loops[a], task - starts[a]);
        convert_plain(job, &loops[a], &chunk, tm_operand_array(x, a), tm_operand_array(y, a));
    }
}

// The dimension of the loop along which the source has no gaps, if it has wide ones along the output's rows; or
// -1.
static int transposed_dimension(const tm_node *node, const tm_row_loop *loop) {
    const tm_operand *x = &node->inputs[0], *y = &node->output;
    if (x->step_count || y->step_count || tm_is_block(x->type) || tm_is_block(y->type) ||
        tm_is_sub_byte(x->type) ||
        llabs(tm_bytes_of(x->type, loop->column_strides.of[SOURCE])) < CPU_CACHE_LINE)
        return -1;
    for (int d = 0; d < loop->rows.rank; d++)
        if (loop->rows.strides[d][SOURCE] == 1) return d;
    return -1;
}

// A square at a time, so that both sides are taken in whole cache lines.
static void transpose(const cpu_job *job, tm_row_loop loop, int down) {
    enum { SIDE = 64 };
    const tm_operand *x = &job->node->inputs[0], *y = &job->node->output;
    const int64_t height = loop.rows.shape[down], row_stride = loop.rows.strides[down][OUTPUT];
    const int64_t stacks = tm_ceil_div(height, SIDE), across = tm_ceil_div(loop.columns, SIDE);
    const tm_offsets strides = loop.column_strides;
    loop.rows.count /= height;
    loop.rows.shape[down] = 1;
    uint64_t square[SIDE * SIDE];
    CPU_FOR_EACH(task, job, loop.rows.count * stacks * across) {
        const tm_offsets at = tm_loop_offsets(&loop.rows, task / across / stacks);
        const int64_t top = task / across % stacks * SIDE, rows = tm_min(SIDE, height - top);
        const int64_t left = task % across * SIDE, columns = tm_min(SIDE, loop.columns - left);
        for (int64_t c = 0; c < columns; c++)
            cpu_row_convert(job->isa,
                            cpu_row_at(x, at.of[SOURCE] + (left + c) * strides.of[SOURCE] + top, 1, rows),
                            cpu_row_in(x->type, (uintptr_t)square, c * SIDE, 1, rows));
        for (int64_t r = 0; r < rows; r++)
            cpu_row_convert(job->isa, cpu_row_in(x->type, (uintptr_t)square, r, SIDE, columns),
                            cpu_row_at(y, at.of[OUTPUT] + (top + r) * row_stride + left * strides.of[OUTPUT],
                                       strides.of[OUTPUT], columns));
    }
}

static void copy(const cpu_job *job) {
    if (job->node->output.plane_count) {
        copy_with_planes(job);
        return;
    }
    const tm_row_loop loop = tm_row_loop_make(job->node);
    const int down = transposed_dimension(job->node, &loop);
    if (down >= 0) {
        transpose(job, loop, down);
        return;
    }
    CPU_FOR_EACH(task, job, cpu_chunk_count(&loop)) {
        const cpu_chunk chunk = cpu_chunk_at(&loop, task);
        convert(job, &loop, &chunk);
    }
}

// The table's row for a chunk, or -1 for padding or a fault.
static int64_t table_row(const cpu_job *job, const tm_row_loop *loop, const cpu_chunk *chunk) {
    const tm_operand *indices = &job->node->inputs[1];
    const int64_t index =
        tm_index_load(indices->type, (const void *)indices->address, chunk->offsets.of[INDEX]);
    return cpu_check_index(job->fault, &job->node->rows, index, loop->table_rows);
}

static void write_zeros(const cpu_job *job, cpu_row to) {
    // Zero bytes are what zero converts to in every element type, and decode to zeros in every block format.
    static const uint64_t zero;
    if (tm_is_block(to.type))
        memset(to.data, 0, (size_t)tm_bytes_of(to.type, to.count));
    else
        cpu_row_convert(job->isa, cpu_row_repeating(to.type, &zero, to.count), to);
}

static void gather(const cpu_job *job) {
    const tm_row_loop loop = tm_row_loop_make(job->node);
    CPU_FOR_EACH(task, job, cpu_chunk_count(&loop)) {
        cpu_chunk chunk = cpu_chunk_at(&loop, task);
        const int64_t row = table_row(job, &loop, &chunk);
        chunk.offsets.of[SOURCE] += row * loop.table_stride;
        if (row >= 0)
            convert(job, &loop, &chunk);
        else
            write_zeros(job, cpu_chunk_row(&loop, &chunk, &job->node->output, OUTPUT));
    }
}

// Threads share out the table's rows, not the source's, so of repeated indices the last always wins.
static void scatter(const cpu_job *job) {
    const tm_row_loop loop = tm_row_loop_make(job->node);
    const int64_t count = cpu_chunk_count(&loop);
    for (int64_t task = 0; task < count; task++) {
        cpu_chunk chunk = cpu_chunk_at(&loop, task);
        const int64_t row = table_row(job, &loop, &chunk);
        if (row < 0 || row % job->share_count != job->share) continue;
        chunk.offsets.of[OUTPUT] += row * loop.table_stride;
        convert(job, &loop, &chunk);
    }
}

static cpu_needs needs(const tm_node *node) {
    return cpu_needs_per_element(node, 1, CPU_CHUNK);
}

static cpu_needs scatter_needs(const tm_node *node) {
    const double rows = (double)tm_operand_elements(&node->inputs[1]);
    return (cpu_needs){.work = rows * (double)tm_length(&node->output, 0)};
}

const cpu_kernel cpu_copy = {.needs = needs, .run = copy};
const cpu_kernel cpu_gather = {.needs = needs, .run = gather};
const cpu_kernel cpu_scatter = {.needs = scatter_needs, .run = scatter};
