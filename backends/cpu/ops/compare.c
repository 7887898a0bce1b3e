// COMPARE. A first pass tallies parts of the elements, and the second adds those up.
#include <tm/kit/reduce.h>

#include "rows.h"

enum { PARTS = 64 };
enum { DIFFERING, FIRST, TALLY_WORDS }; // as in the result

// The usual outcome, found without widening the codes.
static bool are_same_numbers(const cpu_job *job, const tm_row_loop *loop, const cpu_chunk *chunk) {
    const tm_operand *inputs = job->node->inputs;
    if (inputs[0].step_count || inputs[1].step_count || tm_is_sub_byte(inputs[0].type)) return false;
    const cpu_row a = cpu_chunk_row(loop, chunk, &inputs[0], 1), b = cpu_chunk_row(loop, chunk, &inputs[1], 2);
    return a.stride == 1 && b.stride == 1 &&
           memcmp(a.data, b.data, (size_t)tm_bytes_of(a.type, a.count)) == 0 &&
           !job->isa->codecs->has_nan(cpu_row_values(job->isa, a, job->workspace), a.count);
}

static void tally_chunk(const cpu_job *job, const tm_row_loop *loop, int64_t task, int64_t *tally) {
    const tm_operand *inputs = job->node->inputs;
    const tm_compare_params params = job->node->compare;
    const tm_type type = inputs[0].type;
    const cpu_chunk chunk = cpu_chunk_at(loop, task);
    if (are_same_numbers(job, loop, &chunk)) return;
    uint64_t *a = (uint64_t *)job->workspace, *b = a + CPU_CHUNK;
    cpu_line_load_codes(&inputs[0], cpu_chunk_line(loop, &chunk, 1), a);
    cpu_line_load_codes(&inputs[1], cpu_chunk_line(loop, &chunk, 2), b);
    if (params.comparison != TM_COMPARE_VALUE && memcmp(a, b, (size_t)chunk.count * sizeof *a) == 0) return;
    for (int64_t i = 0; i < chunk.count; i++)
        if (!tm_codes_match(type, params.comparison, params.ulps, a[i], b[i]) && tally[DIFFERING]++ == 0)
            tally[FIRST] = chunk.number + i;
}

static void tally_parts(const cpu_job *job) {
    tm_node pairs = *job->node;
    pairs.output = pairs.inputs[0];
    const tm_row_loop loop = tm_row_loop_make(&pairs);
    const int64_t chunks = cpu_chunk_count(&loop), share = tm_ceil_div(chunks, PARTS);
    CPU_FOR_EACH(part, job, PARTS) {
        int64_t tally[TALLY_WORDS] = {0};
        for (int64_t task = part * share; task < tm_min((part + 1) * share, chunks); task++)
            tally_chunk(job, &loop, task, tally);
        memcpy((int64_t *)job->staging + part * TALLY_WORDS, tally, sizeof tally);
    }
}

static void finish(const cpu_job *job) {
    int64_t result[TALLY_WORDS] = {[FIRST] = -1};
    for (int64_t part = PARTS - 1; part >= 0; part--) {
        const int64_t *tally = (const int64_t *)job->staging + part * TALLY_WORDS;
        result[DIFFERING] += tally[DIFFERING];
        if (tally[DIFFERING]) result[FIRST] = tally[FIRST];
    }
    cpu_row_cast_codes(cpu_last_row(&job->node->output, 0), TM_TYPE_I64, (const uint64_t *)result);
}

// With no work declared, the second pass runs on one thread.
static cpu_needs needs(const tm_node *node) {
    return (cpu_needs){.staging_bytes = PARTS * sizeof(int64_t[TALLY_WORDS]),
                       .workspace_floats = sizeof(uint64_t[2][CPU_CHUNK]) / (double)sizeof(float),
                       .prepare_work = PARTS + 4 * (double)tm_operand_elements(&node->inputs[0])};
}

const cpu_kernel cpu_compare = {.needs = needs, .prepare = tally_parts, .run = finish};
