// SCAN. The output may be the input, so a line is read before it is written.
#include <tm/kit/reduce.h>

#include "rows.h"
#include "terms.h"

typedef struct layout {
    cpu_reduction how;
    bool exclusive;
    tm_loop scans, terms;
} layout;

static cpu_line moved(cpu_line line, int64_t by) {
    line.offset += by;
    return line;
}

// Replaces the terms by their running totals, and returns the last.
static uint64_t accumulate(cpu_reduction how, bool exclusive, uint64_t total, cpu_terms *terms, int64_t count) {
    for (int64_t i = 0; i < count; i++) {
        const uint64_t before = total;
        total = tm_reduce_combine(how.wide, how.function, total, cpu_term(&how, terms, i));
        cpu_term_set(&how, terms, i, exclusive ? before : total);
    }
    return total;
}

// The usual case, without a trip through integer registers for each term.
static uint64_t accumulate_sums(bool exclusive, uint64_t start, float *terms, int64_t count) {
    float total = tm_f32_from_bits((uint32_t)start);
    for (int64_t i = 0; i < count; i++) {
        const float before = total;
        total += terms[i];
        terms[i] = exclusive ? before : total;
    }
    return tm_f32_bits(total);
}

static void scan_along(const cpu_job *job, const layout *shape, int64_t scan) {
    const cpu_reduction how = shape->how;
    const tm_offsets start = tm_loop_offsets(&shape->scans, scan);
    cpu_terms *terms = (cpu_terms *)job->workspace;
    uint64_t total = how.identity;
    for (int64_t first = 0; first < shape->terms.count; first += CPU_CHUNK) {
        const cpu_line x = moved(cpu_loop_line(&shape->terms, CPU_OF_X, first, CPU_CHUNK), start.of[CPU_OF_X]);
        cpu_terms_load(job, &how, x, terms);
        total = how.wide == TM_TYPE_F32 && how.function == TM_REDUCE_SUM
                    ? accumulate_sums(shape->exclusive, total, terms->values, x.count)
                    : accumulate(how, shape->exclusive, total, terms, x.count);
        cpu_terms_store(job, &how,
                        moved(cpu_loop_line(&shape->terms, CPU_OF_Y, first, CPU_CHUNK), start.of[CPU_OF_Y]),
                        terms);
    }
}

static void scan_across(const cpu_job *job, const layout *shape, int64_t first_scan) {
    const cpu_reduction *how = &shape->how;
    const cpu_line x = cpu_loop_line(&shape->scans, CPU_OF_X, first_scan, CPU_CHUNK);
    const cpu_line y = cpu_loop_line(&shape->scans, CPU_OF_Y, first_scan, CPU_CHUNK);
    cpu_terms *terms = (cpu_terms *)job->workspace, *totals = terms + 1;
    cpu_terms_clear(how, totals, x.count);
    for (int64_t i = 0; i < shape->terms.count; i++) {
        const tm_offsets at = tm_loop_offsets(&shape->terms, i);
        cpu_terms_load(job, how, moved(x, at.of[CPU_OF_X]), terms);
        if (!shape->exclusive) cpu_terms_add(how, totals, terms, x.count);
        cpu_terms_store(job, how, moved(y, at.of[CPU_OF_Y]), totals);
        if (shape->exclusive) cpu_terms_add(how, totals, terms, x.count);
    }
}

static void run(const cpu_job *job) {
    const tm_node *node = job->node;
    const layout shape = {cpu_reduction_of(node, node->scan.function), node->scan.flags & TM_SCAN_EXCLUSIVE,
                          cpu_dimensions(node, ~(1U << node->scan.dimension)),
                          cpu_dimensions(node, 1U << node->scan.dimension)};
    const int64_t width = cpu_works_across(&shape.scans, &shape.terms) ? CPU_CHUNK : 1;
    CPU_FOR_EACH(tile, job, cpu_tile_count(&shape.scans, width))
    (width > 1 ? scan_across : scan_along)(job, &shape, cpu_tile_start(&shape.scans, width, tile));
}

static cpu_needs needs(const tm_node *node) {
    return cpu_needs_per_element(node, 2, 2 * CPU_TERMS_FLOATS);
}

const cpu_kernel cpu_scan = {.needs = needs, .run = run};
