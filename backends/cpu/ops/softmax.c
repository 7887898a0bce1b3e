// SOFTMAX, a row at a time.
#include "rows.h"

static void softmax(const cpu_isa *isa, float *s, float highest, float sink, int64_t count) {
    const float most = fmaxf(highest, sink), shift = most == -INFINITY ? 0 : most;
    const float sum = isa->exp_sum(s, shift, count) + expf(sink - shift), scale = sum == 0 ? 0 : 1 / sum;
    isa->loops->scale(s, scale, count);
}

static void run(const cpu_job *job) {
    const tm_operand *output = &job->node->output, *input = &job->node->inputs[0];
    const tm_operand *mask = &job->node->inputs[1], *sinks = &job->node->inputs[2];
    const tm_loop rows = tm_loop_make(output, output->rank - 1, output, input, mask, sinks);
    const int64_t count = tm_length(output, 0);
    const float scale = job->node->softmax.scale;
    CPU_FOR_EACH(task, job, rows.count) {
        const tm_offsets at = tm_loop_offsets(&rows, task);
        const cpu_row row = cpu_last_row(output, at.of[0]);
        const float *x = cpu_row_values(job->isa, cpu_last_row(input, at.of[1]), job->workspace);
        const float sink = tm_operand_present(sinks)
                               ? tm_float_load(sinks->type, (const void *)sinks->address, at.of[3])
                               : -INFINITY;
        float *s = cpu_row_place(row, job->workspace);
        const float *m = tm_operand_present(mask)
                             ? cpu_row_values(job->isa, cpu_last_row(mask, at.of[2]), job->workspace + count)
                             : NULL;
        softmax(job->isa, s, job->isa->loops->score(x, scale, m, false, s, count), sink, count);
        cpu_row_store(job->isa, row, s);
    }
}

static cpu_needs needs(const tm_node *node) {
    return cpu_needs_per_element(node, 4, 2 * (double)tm_length(&node->output, 0));
}

const cpu_kernel cpu_softmax = {.needs = needs, .run = run};
