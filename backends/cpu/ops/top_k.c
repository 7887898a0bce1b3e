// TOP_K, a row at a time, through a heap of the lowest keys so far, with the highest of those on top.
#include "rows.h"

static void sift_down(uint64_t *heap, int64_t count, int64_t at) {
    const uint64_t key = heap[at];
    for (int64_t child; (child = 2 * at + 1) < count; at = child) {
        child += child + 1 < count && heap[child + 1] > heap[child];
        if (key > heap[child]) break;
        heap[at] = heap[child];
    }
    heap[at] = key;
}

static int64_t take_last(uint64_t *heap, int64_t count) {
    const uint32_t place = (uint32_t)heap[0];
    heap[0] = heap[count - 1];
    sift_down(heap, count - 1, 0);
    return place;
}

static void keep_lowest(const cpu_job *job, cpu_row row, uint64_t *heap, int64_t kept) {
    const uint32_t flags = job->node->top_k.flags;
    // Most values fail to pass the worst that is kept, which takes less to see than their keys do.
    const float sign = flags & TM_TOP_K_SMALLEST ? -1 : 1;
    float bar = NAN;
    for (int64_t i = 0; i < kept; i++) heap[i] = UINT64_MAX;
    for (int64_t first = 0; first < row.count; first += CPU_CHUNK) {
        const cpu_row part = cpu_row_part(row, first, tm_min(CPU_CHUNK, row.count - first));
        const float *values = cpu_row_values(job->isa, part, job->workspace);
        for (int64_t i = 0; i < part.count; i++) {
            if (sign * values[i] <= bar) continue;
            const uint64_t key = tm_top_k_key(flags, values[i], (uint32_t)(first + i));
            if (key > heap[0]) continue;
            heap[0] = key;
            sift_down(heap, kept, 0);
            if (heap[0] != UINT64_MAX)
                bar = sign * tm_float_load(row.type, row.data, (uint32_t)heap[0] * row.stride);
        }
    }
}

static void run(const cpu_job *job) {
    const tm_operand *y = &job->node->output, *x = &job->node->inputs[0];
    const tm_loop rows = tm_loop_make(y, y->rank - 1, y, x, NULL, NULL);
    const int64_t kept = tm_min(tm_length(x, 0), tm_length(y, 0));
    uint64_t *heap = (uint64_t *)(job->workspace + CPU_CHUNK);
    CPU_FOR_EACH(task, job, rows.count) {
        const tm_offsets at = tm_loop_offsets(&rows, task);
        keep_lowest(job, cpu_last_row(x, at.of[1]), heap, kept);
        for (int64_t rank = tm_length(y, 0); rank-- > 0;)
            tm_index_store(y->type, (void *)y->address, at.of[0] + rank * tm_stride(y, 0),
                           rank < kept ? take_last(heap, rank + 1) : -1);
    }
}

static cpu_needs needs(const tm_node *node) {
    return (cpu_needs){.workspace_floats = CPU_CHUNK + 2 * (double)tm_min(tm_length(&node->inputs[0], 0),
                                                                          tm_length(&node->output, 0)),
                       .work = 4 * (double)tm_operand_elements(&node->inputs[0]) +
                               16 * (double)tm_operand_elements(&node->output)};
}

const cpu_kernel cpu_top_k = {.needs = needs, .run = run};
