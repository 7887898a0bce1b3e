// REDUCE of floats over one dimension of a walk. The order of combining depends on the shape alone.
#include "reductions.cuh"

// Combines value i into result i % COUNT, if `lanes` has it.
template <int COUNT>
DEVICE_INLINE void accumulate(tm_reduction function, float (&values)[PIECE_LENGTH], uint32_t lanes,
                              float identity, float (&results)[COUNT]) {
    replace_outside(lanes, identity, values);
    with_reduction(function, [&](auto known) {
#pragma unroll
        for (int i = 0; i < PIECE_LENGTH; i++)
            results[i % COUNT] = combined<CONSTANT_OF(known)>(results[i % COUNT], values[i]);
    });
}

DEVICE_INLINE void store_result(const gpu_track &y, const place &at, float value) {
    tm_float_store(y.array.type, y.array.data, offset_of(y, at), value);
}

// A crew gives the result over its part of a row.
KERNEL(reduce_rows, gpu_reduce_args, MAX_BLOCK_THREADS) {
    place at = place_of_thread<PIECE_RUNS>(args.walk);
    start_in_order();
    float values[PIECE_LENGTH], result[1] = {identity_of(args.function)};
    load_floats(args.x, piece_of<PIECE_RUNS>(args.x, at), values);
    accumulate(args.function, values, at.lanes, result[0], result);
    with_reduction(args.function, [&](auto known) {
        result[0] = combine_crew(args.crew, result[0],
                                 [](float a, float b) { return combined<CONSTANT_OF(known)>(a, b); });
    });
    if ((args.crew.is_block ? threadIdx.x : team_member(args.walk.team_shift)) || !at.lanes) return;
    at.of[0] = (int)((uint32_t)at.of[0] / (blockDim.x * PIECE_LENGTH));
    store_result(args.y, at, result[0]);
}

// A block is one stack. Each thread takes one run of every row that is a whole number of all the stacks apart.
KERNEL(reduce_columns, gpu_reduce_args, GPU_BLOCK_THREADS, 4) {
    __shared__ __align__(16) float of_thread[GPU_BLOCK_THREADS * RUN_LENGTH];
    const place first = place_of_thread<1>(args.walk);
    const int rows_apart = (int)args.walk.stacks.value << args.walk.stack_shift;
    const float identity = identity_of(args.function);
    const uint32_t columns = holds_index(args.x, 2, first.of[2]) && holds_index(args.x, 3, first.of[3])
                                 ? lanes_within<1>(first, args.x.begin[0], args.x.end[0])
                                 : 0;
    piece x = {offset_of(args.x, first), rows_apart * args.x.strides[1]};
    float results[RUN_LENGTH];
#pragma unroll
    for (float &result : results) result = identity;
    start_in_order();
    for (int row = first.of[1]; row < args.walk.lengths[1]; row += PIECE_RUNS * rows_apart) {
        uint32_t lanes = x.lanes = 0;
#pragma unroll
        for (int k = 0; k < PIECE_RUNS; k++) {
            if (row + k * rows_apart < args.walk.lengths[1]) lanes |= ALL_LANES<1> << k * RUN_LENGTH;
            if (holds_index(args.x, 1, row + k * rows_apart)) x.lanes |= columns << k * RUN_LENGTH;
        }
        float values[PIECE_LENGTH];
        load_floats(args.x, x, values);
        accumulate(args.function, values, lanes, identity, results);
        x.offset += (int64_t)PIECE_RUNS * x.gap;
    }
    tm_lanes_copy(TM_TYPE_F32, RUN_LENGTH, of_thread + threadIdx.x * RUN_LENGTH, results);
    __syncthreads();
    // From here a thread has one of the block's columns.
    if (threadIdx.x >= first.step) return;
    float result = identity;
    with_reduction(args.function, [&](auto known) {
#pragma unroll 4
        for (int i = threadIdx.x; i < GPU_BLOCK_THREADS * RUN_LENGTH; i += first.step)
            result = combined<CONSTANT_OF(known)>(result, of_thread[i]);
    });
    place at = first;
    at.of[0] += (int)threadIdx.x - team_member(args.walk.team_shift) * RUN_LENGTH;
    at.of[1] >>= args.walk.stack_shift;
    if (at.of[0] < args.walk.lengths[0]) store_result(args.y, at, result);
}
