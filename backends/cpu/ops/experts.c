// EXPERT_MATMUL. The rows of x are staged in the order of their experts, so that an expert's share a pass over
// its weights.
#include "multiply.h"

enum { OUTPUT, SOURCE, INDEX }; // places in the loop

// Rows that have no expert come last, under number E.
typedef struct grouping {
    tm_loop rows;
    int64_t *order; // the row that each staged token is
    int64_t *ends;  // of each expert's tokens
} grouping;

static int64_t expert_of(const cpu_job *job, const tm_loop *rows, int64_t row) {
    const tm_operand *indices = &job->node->inputs[2];
    const tm_rows_params params = tm_expert_rows(&job->node->experts);
    const int64_t experts = job->node->inputs[1].shape[0];
    const int64_t index =
        tm_index_load(indices->type, (const void *)indices->address, tm_loop_offsets(rows, row).of[INDEX]);
    const int64_t expert = cpu_check_index(job->fault, &params, index, experts);
    return expert < 0 ? experts : expert;
}

// Each thread sorts for itself, which costs less than waiting for one that did.
static grouping group_rows(const cpu_job *job) {
    const tm_operand *y = &job->node->output, *inputs = job->node->inputs;
    const int64_t experts = inputs[1].shape[0];
    grouping groups = {.rows = tm_loop_make(y, y->rank - 1, y, &inputs[0], &inputs[2], NULL),
                       .order = (int64_t *)(job->workspace + CPU_TILE_SPARE + CPU_TILE_SUMS)};
    groups.ends = memset(groups.order + groups.rows.count, 0, (size_t)(experts + 2) * sizeof(int64_t));
    for (int64_t row = 0; row < groups.rows.count; row++) groups.ends[expert_of(job, &groups.rows, row) + 1]++;
    for (int64_t expert = 1; expert <= experts; expert++) groups.ends[expert] += groups.ends[expert - 1];
    for (int64_t row = 0; row < groups.rows.count; row++)
        groups.order[groups.ends[expert_of(job, &groups.rows, row)]++] = row;
    return groups;
}

static cpu_staged staged_of(const cpu_job *job, const grouping *groups) {
    const int64_t count = groups->rows.count;
    return cpu_staged_of(job, count, count / tm_max(job->node->inputs[1].shape[0], 1), job->staging);
}

static void stage(const cpu_job *job) {
    const grouping groups = group_rows(job);
    const cpu_staged staged = staged_of(job, &groups);
    CPU_FOR_EACH(token, job, staged.count) {
        cpu_stage_token(job, &staged, tm_loop_offsets(&groups.rows, groups.order[token]).of[SOURCE], token);
    }
}

// Every token has a task for each panel, but only one that starts a tile has work.
static void multiply(const cpu_job *job) {
    const grouping groups = group_rows(job);
    const cpu_staged staged = staged_of(job, &groups);
    const tm_operand *y = &job->node->output, *w = &job->node->inputs[1];
    const int64_t columns = tm_length(y, 0), panels = tm_ceil_div(columns, CPU_PANEL);
    float *sums = job->workspace + CPU_TILE_SPARE;
    int64_t expert = 0;
    CPU_FOR_EACH(task, job, staged.count * panels) {
        const int64_t first = task / panels, column = task % panels * CPU_PANEL;
        if (expert && first < groups.ends[expert - 1]) expert = 0;
        while (groups.ends[expert] <= first) expert++;
        if ((first - (expert ? groups.ends[expert - 1] : 0)) % CPU_TILE_TOKENS) continue;
        const int64_t tokens = tm_min(CPU_TILE_TOKENS, groups.ends[expert] - first);
        const int64_t count = tm_min(CPU_PANEL, columns - column);
        if (expert < w->shape[0])
            cpu_multiply(job, &staged,
                         (cpu_patch){expert * w->strides[0], expert, column, count, first, tokens}, sums);
        else
            memset(sums, 0, (size_t)tokens * CPU_PANEL * sizeof(float));
        for (int64_t t = 0; t < tokens; t++) {
            const int64_t start = tm_loop_offsets(&groups.rows, groups.order[first + t]).of[OUTPUT];
            cpu_row_store(job->isa, cpu_row_at(y, start + column * tm_stride(y, 0), tm_stride(y, 0), count),
                          sums + t * CPU_PANEL);
        }
    }
}

static cpu_needs needs(const tm_node *node) {
    cpu_needs result = cpu_multiply_needs(node);
    const double numbers = (double)tm_operand_elements(&node->inputs[2]) + (double)node->inputs[1].shape[0] + 2;
    result.workspace_floats += numbers * sizeof(int64_t) / sizeof(float);
    return result;
}

const cpu_kernel cpu_expert_matmul = {.needs = needs, .prepare = stage, .run = multiply};
