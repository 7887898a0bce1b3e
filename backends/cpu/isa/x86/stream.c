// Bands times one int8 token: each tile is used as it streams from memory.
#include "tiles.h"

// `group` is the activations' and `i` the block's first element in it.
TM_INLINE floats add_group(tm_type type, floats results, lanes rows, int i, const cpu_span *x, int group) {
    const int steps = GROUP_STEPS / runs_of(type);
    CPU_UNROLL
    for (int run = 0; run < runs_of(type); run++) {
        words total = {0};
        CPU_UNROLL
        for (int part = 0; part < parts_of(type); part++) {
            words sums = start_of_sums(type, x, group, run, part);
            CPU_UNROLL
            for (int step = run * steps; step < (run + 1) * steps; step++) {
                sums = add_products(sums, unpack_levels(type, rows, i + CPU_WORD * step, part),
                                    activations(x, group, step));
                KEEP(sums); // or the compiler does every product first, and spills them
            }
            total += finish_sums(sums, part_factor(type, part));
        }
        results =
            add_run(type, results, total, unpack_scaling(type, rows, i + run * TM_SCALE_RUN), x, group, run);
    }
    return results;
}

TM_INLINE void stream(tm_type type, cpu_matrix w, const cpu_span *x, int64_t span_stride, float *y) {
    const tm_format format = tm_format_of(type);
    const int block_groups = format.elements / CPU_GROUP, together = (int)tm_min(block_groups, 4);
    const int64_t band_bytes = w.row_bytes * CPU_BAND, vectors = tm_ceil_div(w.rows, LANES);
    const int64_t skipped = (tm_ceil_div(w.rows, CPU_BAND) - 1) * band_bytes;
    for (int64_t first = 0, byte = 0; first < w.columns / CPU_GROUP;
         first += block_groups, byte += format.bytes * CPU_BAND) {
        const cpu_span *span = x + first / CPU_SPAN_GROUPS * span_stride;
        const int group = block_groups == CPU_SPAN_GROUPS ? 0 : (int)(first % CPU_SPAN_GROUPS);
        // At its end, each band's run goes on in the next call's.
        const int64_t ahead = TILE_LEAD_BYTES + (byte + TILE_LEAD_BYTES >= band_bytes ? skipped : 0);
        CPU_UNROLL
        for (int start = 0; start < block_groups; start += together) {
#pragma GCC unroll 1
            for (unsigned row = 0; row < vectors * LANES; row += LANES) {
                const lanes rows = {w.data + row / CPU_BAND * band_bytes + byte, (int)(row % CPU_BAND)};
                floats results = load_singles(y + row, LANES);
                CPU_UNROLL
                for (int g = start; g < start + together; g++) {
                    prefetch_share(type, rows, g, ahead);
                    results = add_group(type, results, rows, g * CPU_GROUP, span, group + g);
                }
                store_singles(y + row, results, LANES);
            }
        }
    }
}

void CPU_OWN(x86_multiply_stream)(const cpu_matrix *w, const cpu_span *x, int64_t span_stride, float *y) {
    switch (w->type) { CPU_BLOCK_CASES(stream, *w, x, span_stride, y) }
}
