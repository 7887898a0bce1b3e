// RMS_NORM, a row at a time.
#include "elementwise.h"
#include "rows.h"

void cpu_normalize(const cpu_isa *isa, const tm_node *node, int64_t x_offset, int64_t weight_offset, float *y,
                   float *spare) {
    const cpu_row x = cpu_last_row(&node->inputs[0], x_offset);
    const tm_operand *weight = &node->inputs[1];
    const float *weights = tm_operand_present(weight)
                               ? cpu_row_values(isa, cpu_last_row(weight, weight_offset), spare + x.count)
                               : NULL;
    isa->loops->normalize(cpu_row_values(isa, x, spare), weights, node->norm.epsilon, y, x.count);
}

static void run(const cpu_job *job) {
    const tm_operand *output = &job->node->output, *input = &job->node->inputs[0],
                     *weight = &job->node->inputs[1];
    const tm_loop rows = tm_loop_make(output, output->rank - 1, output, input, weight, NULL);
    CPU_FOR_EACH(task, job, rows.count) {
        const tm_offsets at = tm_loop_offsets(&rows, task);
        const cpu_row row = cpu_last_row(output, at.of[0]);
        float *y = cpu_row_place(row, job->workspace);
        cpu_normalize(job->isa, job->node, at.of[1], at.of[2], y, job->workspace);
        cpu_row_store(job->isa, row, y);
    }
}

static cpu_needs needs(const tm_node *node) {
    return cpu_needs_per_element(node, 1, 2 * (double)tm_length(&node->output, 0));
}

const cpu_kernel cpu_rms_norm = {.needs = needs, .run = run};
