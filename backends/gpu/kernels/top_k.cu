// TOP_K of rows of any length. A wave takes an element and counts those that come before it, which is its place
// in the result. Most waves can stop early, unless the whole row is sorted.
#include "fours.cuh"
#include "top_k_args.h"

KERNEL(top_k, gpu_top_k_args, GPU_BLOCK_THREADS) {
    constexpr int BATCH = 8;
    start_in_order();
    const int lane = threadIdx.x % WAVE;
    const int64_t row_items = tm_max(args.columns, args.kept);
    for (int64_t item = grid_thread() / WAVE; item < args.rows.count * row_items;
         item += grid_threads() / WAVE) {
        const int64_t row = quotient(item, row_items), place = item - row * row_items;
        const tm_offsets at = tm_loop_offsets(&args.rows, row);
        if (place >= args.columns) {
            if (lane == 0) tm_index_store(args.y.type, args.y.data, at.of[0] + place * args.y_stride, -1);
            continue;
        }
        const uint64_t key = tm_top_k_key(
            args.flags, tm_float_load(args.x.type, args.x.data, at.of[1] + place * args.x_stride), place);
        int rank = 0;
        for (int first = 0; first < args.columns && rank < args.kept; first += BATCH * WAVE) {
            const auto column = [&](int i) { return first + i * WAVE + lane; };
            float others[BATCH];
            load_floats<BATCH>(args.x, others, [&](int i) {
                return spot{at.of[1] + column(i) * args.x_stride, column(i) < args.columns};
            });
#pragma unroll
            for (int i = 0; i < BATCH; i++)
                rank += count_bits(wave_vote(column(i) < args.columns &&
                                             tm_top_k_key(args.flags, others[i], column(i)) < key));
        }
        if (lane == 0 && rank < args.kept)
            tm_index_store(args.y.type, args.y.data, at.of[0] + rank * args.y_stride, place);
    }
}
