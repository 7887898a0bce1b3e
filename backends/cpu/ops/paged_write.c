#include <tm/kit/paged.h>
#include <tm/kit/quantize.h>

#include "rows.h"

static void write_head(const cpu_job *job, cpu_row from, cpu_row to, const tm_head_scales *scales,
                       int64_t head) {
    const float scale = tm_head_scale(scales, head);
    for (int64_t done = 0; done < to.count; done += CPU_CHUNK) {
        const int64_t count = tm_min(CPU_CHUNK, to.count - done);
        const cpu_row source = cpu_row_part(from, done, count), target = cpu_row_part(to, done, count);
        if (!scales->data) {
            cpu_row_convert(job->isa, source, target);
            continue;
        }
        const float *values = cpu_row_values(job->isa, source, job->workspace);
        float *scaled = job->workspace + CPU_CHUNK;
        job->isa->codecs->group_scaled(values, (cpu_groups){count, count}, false, &scale, &(float){0}, scaled);
        cpu_row_cast(job->isa, target, scaled);
    }
}

// Threads share out the slots, not the tokens, so of repeated slots the last always wins.
static void run(const cpu_job *job) {
    const tm_operand *x = &job->node->inputs[0], *slots = &job->node->inputs[1], *cache = &job->node->output;
    const tm_head_scales scales = tm_head_scales_of(cache);
    const int64_t page_size = cache->shape[1];
    for (int64_t token = 0; token < x->shape[0]; token++) {
        const int64_t given =
            tm_index_load(slots->type, (const void *)slots->address, token * slots->strides[0]);
        const int64_t slot = cpu_check_index(job->fault, &job->node->rows, given, cache->shape[0] * page_size);
        if (slot < 0 || slot % job->share_count != job->share) continue;
        const int64_t offset = slot / page_size * cache->strides[0] + slot % page_size * cache->strides[1];
        for (int64_t head = 0; head < x->shape[1]; head++)
            write_head(job, cpu_last_row(x, token * x->strides[0] + head * x->strides[1]),
                       cpu_last_row(cache, offset + head * cache->strides[2]), &scales, head);
    }
}

static cpu_needs needs(const tm_node *node) {
    return (cpu_needs){.workspace_floats = 2 * CPU_CHUNK,
                       .work = (double)tm_operand_elements(&node->inputs[0])};
}

const cpu_kernel cpu_paged_write = {.needs = needs, .run = run};
