// SCAN of floats over one dimension of a walk. The order of combining depends on the shape alone.
#include "reductions.cuh"

// Scans each run by itself, and gives the result over the team's elements before each. Returns that over all.
template <tm_reduction FUNCTION>
DEVICE_INLINE float scan_in_team(int team, float (&values)[PIECE_LENGTH], float (&before)[PIECE_RUNS]) {
    const int lane = threadIdx.x % WAVE, member = lane & (team - 1);
    float through[PIECE_RUNS], total = identity<FUNCTION>();
#pragma unroll
    for (int i = 0; i < PIECE_LENGTH; i++)
        through[i / RUN_LENGTH] = values[i] =
            combined<FUNCTION>(i % RUN_LENGTH ? values[i - 1] : total, values[i]);
    for (int distance = 1; distance < team; distance *= 2) {
#pragma unroll
        for (float &own : through) {
            const float earlier = value_of_lane(own, lane - distance);
            if (member >= distance) own = combined<FUNCTION>(earlier, own);
        }
    }
#pragma unroll
    for (int k = 0; k < PIECE_RUNS; k++) {
        const float earlier = value_of_lane(through[k], lane - 1);
        before[k] = member ? combined<FUNCTION>(total, earlier) : total;
        total = combined<FUNCTION>(total, value_of_lane(through[k], lane | (team - 1)));
    }
    return total;
}

// A crew has a part of a row.
KERNEL(scan_rows, gpu_scan_args, MAX_BLOCK_THREADS) {
    __shared__ float of_team[MAX_BLOCK_THREADS >> MAX_TEAM_SHIFT];
    const place at = place_of_thread<PIECE_RUNS>(args.walk);
    place part = at;
    part.of[0] = (int)((uint32_t)at.of[0] / (blockDim.x * PIECE_LENGTH));
    float *part_total = (float *)args.totals.array.data;
    const bool has_total = part_total && at.length;
    if (has_total) part_total += offset_of(args.totals, part);
    start_in_order();
    float values[PIECE_LENGTH], carry = identity_of(args.function);
    load_floats(args.x, piece_of<PIECE_RUNS>(args.x, at), values);
    replace_outside(at.lanes, carry, values);
    if (has_total && !args.makes_totals) carry = *part_total;
    with_reduction(args.function, [&](auto known) {
        constexpr tm_reduction FUNCTION = CONSTANT_OF(known);
        float before[PIECE_RUNS];
        const float total = scan_in_team<FUNCTION>(at.team, values, before);
        if (args.crew.is_block) {
            if (team_member(MAX_TEAM_SHIFT) == 0) of_team[threadIdx.x >> MAX_TEAM_SHIFT] = total;
            __syncthreads();
            for (int i = 0; i < threadIdx.x >> MAX_TEAM_SHIFT; i++)
                carry = combined<FUNCTION>(carry, of_team[i]);
        }
        if (has_total && args.makes_totals && threadIdx.x == blockDim.x - 1)
            *part_total = combined<FUNCTION>(carry, total);
        if (args.is_exclusive) {
#pragma unroll
            for (int i = PIECE_LENGTH - 1; i >= 0; i--)
                values[i] = i % RUN_LENGTH ? values[i - 1] : identity<FUNCTION>();
        }
#pragma unroll
        for (int i = 0; i < PIECE_LENGTH; i++)
            values[i] = combined<FUNCTION>(combined<FUNCTION>(carry, before[i / RUN_LENGTH]), values[i]);
    });
    if (!args.makes_totals) store_values<FLOATS>(args.y, piece_of<PIECE_RUNS>(args.y, at), values);
}

// Combines a row's values into the results, and replaces them with those that y gets.
DEVICE_INLINE void scan_row(const gpu_scan_args &args, float (&results)[RUN_LENGTH],
                            float (&values)[RUN_LENGTH]) {
    with_reduction(args.function, [&](auto known) {
#pragma unroll
        for (int i = 0; i < RUN_LENGTH; i++) {
            const float before = results[i];
            results[i] = combined<CONSTANT_OF(known)>(before, values[i]);
            values[i] = args.is_exclusive ? before : results[i];
        }
    });
}

// A stack is a part, and a thread takes one run of each of its rows. No operand is padded.
KERNEL(scan_columns, gpu_scan_args, GPU_BLOCK_THREADS, 4) {
    place at = place_of_thread<1>(args.walk);
    const piece totals = piece_of<1>(args.totals, at);
    const uint32_t columns = at.lanes;
    float results[RUN_LENGTH];
#pragma unroll
    for (float &result : results) result = identity_of(args.function);
    start_in_order();
    if (args.totals.array.data && !args.makes_totals) load_floats(args.totals, totals, results);
    at.of[1] *= args.part_rows;
    piece x = {offset_of(args.x, at), args.x.strides[1]}, y = piece_of<1>(args.y, at);
    for (int done = 0; done < args.part_rows; done += PIECE_RUNS, x.offset += PIECE_RUNS * x.gap) {
        const int rows = args.walk.lengths[1] - at.of[1] - done;
        x.lanes = rows <= 0 ? 0 : columns * 0x01010101 >> max(PIECE_RUNS - rows, 0) * RUN_LENGTH;
        run_codes runs[PIECE_RUNS];
        load_codes<FLOATS>(args.x, x, runs);
        // One copy of the code serves every row. The runs move up, since registers cannot be indexed.
#pragma unroll 1
        for (int k = 0; k < PIECE_RUNS; k++) {
            float values[RUN_LENGTH];
            decode_runs<FLOATS, 1>(args.x.array.type, {runs[0]}, values);
#pragma unroll
            for (int i = 1; i < PIECE_RUNS; i++) runs[i - 1] = runs[i];
            if (k < rows) scan_row(args, results, values);
            if (args.makes_totals) continue;
            if (k >= rows) y.lanes = y.span.end = 0;
            store_values<FLOATS>(args.y, y, values);
            y.offset += args.y.strides[1];
            y.span.offset += args.y.strides[1];
        }
    }
    if (args.makes_totals) store_values<FLOATS>(args.totals, totals, results);
}
