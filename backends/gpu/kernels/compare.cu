// COMPARE of floats along a walk.
#include "pieces.cuh"
#include "tally.cuh"

// A bit for each element that differs.
template <tm_type TYPE, tm_comparison COMPARISON>
DEVICE_INLINE uint32_t differing_lanes(uint64_t ulps, const run_codes (&a)[MAP_RUNS],
                                       const run_codes (&b)[MAP_RUNS]) {
    uint32_t lanes = 0;
#pragma unroll
    for (int i = 0; i < MAP_RUNS * RUN_LENGTH; i++) {
        const run_codes &left = a[i / RUN_LENGTH], &right = b[i / RUN_LENGTH];
        const int lane = i % RUN_LENGTH;
        const bool matches =
            COMPARISON == TM_COMPARE_VALUE
                ? decode_lane<TYPE>(left, lane) == decode_lane<TYPE>(right, lane)
                : tm_codes_match(TYPE, COMPARISON, ulps, code_in<TYPE>(left, lane), code_in<TYPE>(right, lane));
        if (!matches) lanes |= 1U << i;
    }
    return lanes;
}

KERNEL(compare, gpu_compare_args, GPU_BLOCK_THREADS, 4) {
    const tm_compare_params &params = args.comparison.params;
    const place at = place_of_thread<MAP_RUNS>(args.walk);
    start_in_order();
    run_codes a[MAP_RUNS], b[MAP_RUNS];
    load_codes<FLOATS>(args.a, piece_of<MAP_RUNS>(args.a, at), a);
    load_codes<FLOATS>(args.b, piece_of<MAP_RUNS>(args.b, at), b);
    uint32_t lanes;
    with_float_type(args.a.array.type, [&](auto type) {
        with_constant<TM_COMPARE_VALUE, TM_COMPARE_BITS, TM_COMPARE_ULPS>(
            params.comparison, [&](auto comparison) {
                lanes =
                    at.lanes & differing_lanes<CONSTANT_OF(type), CONSTANT_OF(comparison)>(params.ulps, a, b);
            });
    });
    tally own = empty_tally();
    if (lanes)
        own = {(unsigned long long)__popc(lanes),
               (unsigned long long)lane_offset(args.numbers, piece_of<MAP_RUNS>(args.numbers, at),
                                               __ffs(lanes) - 1)};
    add_to_result(args.comparison, own);
}
