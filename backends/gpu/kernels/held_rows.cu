// RMS_NORM and SOFTMAX along a walk, for rows that a crew can keep in its registers.
#include "pieces.cuh"

// The second operand is taken half a piece at a time, for want of registers.
constexpr int HALF = PIECE_LENGTH / 2;

DEVICE_INLINE piece half_of(const piece &whole, int first) {
    return runs_of<PIECE_RUNS / 2>(whole, first / RUN_LENGTH);
}

DEVICE_INLINE float sum_of_crew(gpu_crew crew, float value) {
    return combine_crew(crew, value, [](float a, float b) { return a + b; });
}

KERNEL(rms_norm_held, gpu_held_args, MAX_BLOCK_THREADS) {
    const place at = place_of_thread<PIECE_RUNS>(args.walk);
    start_in_order();
    float x[PIECE_LENGTH], squares = 0;
    load_floats(args.x, piece_of<PIECE_RUNS>(args.x, at), x);
    replace_outside(at.lanes, 0, x);
#pragma unroll
    for (const float value : x) squares += value * value;
    const float scale = rsqrtf(sum_of_crew(args.crew, squares) / (float)args.walk.lengths[0] + args.constant);
    const piece weights = piece_of<PIECE_RUNS>(args.other, at), y = piece_of<PIECE_RUNS>(args.y, at);
#pragma unroll
    for (int first = 0; first < PIECE_LENGTH; first += HALF) {
        float values[HALF];
        load_floats(args.other, half_of(weights, first), values);
#pragma unroll
        for (int i = 0; i < HALF; i++) values[i] *= x[first + i] * scale;
        store_values<FLOATS>(args.y, half_of(y, first), values);
    }
}

KERNEL(softmax_held, gpu_held_args, MAX_BLOCK_THREADS) {
    const place at = place_of_thread<PIECE_RUNS>(args.walk);
    start_in_order();
    float scores[PIECE_LENGTH];
    load_floats(args.x, piece_of<PIECE_RUNS>(args.x, at), scores);
    const gpu_array sinks = args.sinks.array;
    const float sink = sinks.data && is_row(args.walk, at)
                           ? tm_float_load(sinks.type, sinks.data, offset_of(args.sinks, at))
                           : -INFINITY;
    const piece masks = piece_of<PIECE_RUNS>(args.other, at), y = piece_of<PIECE_RUNS>(args.y, at);
#pragma unroll
    for (int first = 0; first < PIECE_LENGTH; first += HALF) {
        float mask[HALF] = {};
        if (args.other.array.data) load_floats(args.other, half_of(masks, first), mask);
#pragma unroll
        for (int i = 0; i < HALF; i++) scores[first + i] = fmaf(scores[first + i], args.constant, mask[i]);
    }
    replace_outside(y.lanes, -INFINITY, scores);
    float peak = sink, sum = 0;
#pragma unroll
    for (const float score : scores) peak = fmaxf(peak, score);
    peak = combine_crew(args.crew, peak, [](float a, float b) { return fmaxf(a, b); });
    if (peak == -INFINITY) peak = 0;
#pragma unroll
    for (float &score : scores) sum += score = expf(score - peak);
    sum = sum_of_crew(args.crew, sum) + expf(sink - peak);
    const float scale = sum == 0 ? 0 : 1 / sum;
#pragma unroll
    for (int first = 0; first < PIECE_LENGTH; first += HALF) {
        float values[HALF];
#pragma unroll
        for (int i = 0; i < HALF; i++) values[i] = scores[first + i] * scale;
        store_values<FLOATS>(args.y, half_of(y, first), values);
    }
}
