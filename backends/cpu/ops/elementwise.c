// UNARY, BINARY and GLU. The output may be an input, so element i is read before it is written.
#include "elementwise.h"

#include "rows.h"

// A GLU's gate or up after its limit and offset, in `spare` if it has any.
static const float *adjusted(tm_glu_params params, bool is_up, const float *x, float *spare, int64_t count) {
    if (tm_glu_is_plain(&params)) return x;
#pragma omp simd
    for (int64_t i = 0; i < count; i++)
        spare[i] = is_up ? tm_glu_up(&params, x[i]) : tm_glu_gate(&params, x[i]);
    return spare;
}

void cpu_glu(const cpu_isa *isa, const tm_node *node, const float *gate, const float *up, float *y,
             int64_t count, float *spare) {
    float *gated = spare + CPU_CHUNK;
    isa->loops->unary(node->unary, adjusted(node->glu, false, gate, spare, count), gated, count);
    isa->loops->binary(TM_BINARY_MUL, gated, adjusted(node->glu, true, up, spare, count), y, count);
}

static void run(const cpu_job *job) {
    const tm_node *node = job->node;
    const tm_row_loop loop = tm_row_loop_make(node);
    float *first = job->workspace, *second = first + CPU_CHUNK, *spare = second + CPU_CHUNK;
    CPU_FOR_EACH(task, job, cpu_chunk_count(&loop)) {
        const cpu_chunk chunk = cpu_chunk_at(&loop, task);
        const cpu_line output = cpu_chunk_line(&loop, &chunk, 0);
        const float *a = cpu_line_values(job, 0, cpu_chunk_line(&loop, &chunk, 1), first);
        float *y = cpu_line_place(job, output, second);
        if (node->code == TM_OP_UNARY) {
            if (y == a) y = second;
            job->isa->loops->unary(node->unary, a, y, chunk.count);
        } else {
            const float *b = cpu_line_values(job, 1, cpu_chunk_line(&loop, &chunk, 2), second);
            if (node->code == TM_OP_GLU)
                cpu_glu(job->isa, node, a, b, y, chunk.count, spare);
            else
                job->isa->loops->binary(node->binary.function, a, b, y, chunk.count);
        }
        cpu_line_store(job, output, y);
    }
}

static cpu_needs needs(const tm_node *node) {
    return cpu_needs_per_element(node, node->code == TM_OP_BINARY ? 1 : 4, 4 * CPU_CHUNK);
}

const cpu_kernel cpu_elementwise = {.needs = needs, .run = run};
