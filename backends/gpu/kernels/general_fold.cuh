// REDUCE, SCAN and COMPARE on any operands. The order of combining depends on the shape alone.
#pragma once

#include "tally.cuh"
#include "views.cuh"

OUT_OF_LINE uint64_t combine_codes(tm_type wide, tm_reduction function, uint64_t a, uint64_t b) {
    return tm_reduce_combine(wide, function, a, b);
}

// A code of tm_reduce_type.
DEVICE_INLINE uint64_t load_term(const gpu_fold_args &args, tm_reduction function, int64_t number) {
    const uint64_t term = tm_reduce_term(indexer_of(VIEW_A).type, function, load_code(VIEW_A, number));
    if (args.function != GPU_REDUCE_FINITE_PEAK) return term;
    return tm_f32_bits(tm_finite_peak_add(0, tm_f32_from_bits((uint32_t)term)));
}

KERNEL(general_fold, gpu_fold_args, GPU_BLOCK_THREADS, 4) {
    start_with_views(args.views);
    const tm_reduction function =
        args.function == GPU_REDUCE_FINITE_PEAK ? (tm_reduction)TM_REDUCE_MAX_ABS : args.function;
    const tm_type type = indexer_of(VIEW_A).type, wide = tm_reduce_type(type, function);
    const int team = 1 << args.team_shift, lane = threadIdx.x % WAVE, member = lane & (team - 1);
    const int64_t item = grid_thread() >> args.team_shift;
    const int64_t chunk = quotient(item, args.lines.count), line = item - chunk * args.lines.count;
    const tm_offsets start = tm_loop_offsets(&args.lines, line);
    const int64_t first = chunk * args.chunk_length, end = tm_min(first + args.chunk_length, args.along.count);
    const uint64_t identity = tm_reduce_identity(type, function);
    uint64_t total = identity;
    if (args.carries && chunk > 0 && chunk < args.chunks)
        total = tm_code_load(wide, args.carries, line * args.chunks + chunk);
    // Lanes with nothing to do go through the same rounds, since the whole wave exchanges values.
    for (int64_t done = 0; done < args.chunk_length; done += team) {
        const int64_t i = first + done + member;
        const tm_offsets at = i < end ? tm_loop_offsets(&args.along, i) : tm_offsets{};
        uint64_t own = i < end ? load_term(args, function, start.of[1] + at.of[1]) : identity;
        for (int distance = 1; args.scans && distance < team; distance *= 2) {
            const uint64_t before = value_of_lane(own, lane - distance);
            if (member >= distance) own = combine_codes(wide, function, before, own);
        }
        const uint64_t through = combine_codes(wide, function, total, own);
        if (!args.scans) {
            total = through;
            continue;
        }
        const uint64_t before = value_of_lane(through, lane - 1);
        if (i < end)
            store_code(args.views, start.of[0] + at.of[0], wide,
                       !args.is_exclusive ? through
                       : member           ? before
                                          : total);
        total = value_of_lane(through, lane - member + team - 1);
    }
    if (args.scans) return;
    for (int distance = 1; distance < team; distance *= 2)
        total = combine_codes(wide, function, total, value_across(total, distance));
    if (member == 0 && chunk < args.chunks) store_code(args.views, start.of[0] + chunk, wide, total);
}

KERNEL(general_compare, gpu_general_compare_args, GPU_BLOCK_THREADS, 4) {
    start_with_views(args.views);
    const tm_compare_params &params = args.comparison.params;
    tally own = empty_tally();
    if (args.count < 0 && threadIdx.x == 0) {
        *args.comparison.differing = own.differing;
        *args.comparison.first = own.first;
    }
    for (int64_t item = grid_thread(); item < args.count; item += grid_threads()) {
        if (tm_codes_match(indexer_of(VIEW_A).type, params.comparison, params.ulps, load_code(VIEW_A, item),
                           load_code(VIEW_B, item)))
            continue;
        if (own.differing++ == 0) own.first = item;
    }
    add_to_result(args.comparison, own);
}
