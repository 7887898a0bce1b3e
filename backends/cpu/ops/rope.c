// ROPE, a token at a time, so that its heads share the sines and cosines.
#include "rows.h"

static void find_frequencies(const tm_node *node, int pairs, float *out_frequencies) {
    const tm_operand *factors = &node->inputs[2];
    // The base's powers come one from another, since a powf for each would be most of one token's work.
    tm_rope_params unit_base = node->rope;
    unit_base.base = 1;
    const double ratio = pow(node->rope.base, -1.0 / pairs);
    double power = 1;
    for (int i = 0; i < pairs; i++) {
        out_frequencies[i] = (float)(power * tm_rope_frequency(&unit_base, i));
        power *= ratio;
        if (tm_operand_present(factors))
            out_frequencies[i] /= ((const float *)factors->address)[i * factors->strides[0]];
    }
}

static void run(const cpu_job *job) {
    const tm_rope_params *params = &job->node->rope;
    const tm_operand *output = &job->node->output, *input = &job->node->inputs[0],
                     *positions = &job->node->inputs[1];
    const tm_loop tokens = tm_loop_make(output, output->rank - 2, output, input, positions, NULL);
    const int pairs = (int)params->rotary_dims / 2;
    float *frequencies = job->workspace, *cosines = frequencies + pairs, *sines = cosines + pairs,
          *spare = sines + pairs;
    find_frequencies(job->node, pairs, frequencies);
    CPU_FOR_EACH(task, job, tokens.count) {
        const tm_offsets at = tm_loop_offsets(&tokens, task);
        const float position =
            (float)tm_index_load(positions->type, (const void *)positions->address, at.of[2]);
        job->isa->loops->turn(frequencies, position, params->magnitude, pairs, cosines, sines);
        for (int64_t head = 0; head < tm_length(output, 1); head++) {
            const cpu_row row = cpu_last_row(output, at.of[0] + head * tm_stride(output, 1));
            const float *x =
                cpu_row_values(job->isa, cpu_last_row(input, at.of[1] + head * tm_stride(input, 1)), spare);
            float *y = cpu_row_place(row, spare);
            job->isa->loops->rotate(params->pairing, pairs, cosines, sines, x, y);
            for (int64_t i = params->rotary_dims; i < row.count; i++) y[i] = x[i];
            cpu_row_store(job->isa, row, y);
        }
    }
}

static cpu_needs needs(const tm_node *node) {
    return cpu_needs_per_element(node, 2, 3 * (double)tm_length(&node->output, 0));
}

const cpu_kernel cpu_rope = {.needs = needs, .run = run};
