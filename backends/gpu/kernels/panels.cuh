// The passes before and after a matmul of many rows. A block has GPU_BLOCK_THREADS threads.
#pragma once

#include "products.cuh"

// Rounds a row of x to 16 bits, in panels: see group_multiply for their layout. A lane's 16 columns of a chunk
// are spread over the panel's 8 pieces, a pair in each (see tiles.h), so a thread that takes the same four
// columns of each of four lanes fills two pieces. It keeps PASSES such sets, which is the whole of most rows.
// Where lanes load their own pieces the columns stay in order, and a set is 16 neighbours.
template <int PASSES, bool DIRECT, bool WEIGHTED>
DEVICE_INLINE void prepare_row(const gpu_tiled_args &args, int row, float *shared) {
    constexpr int SPAN = PASSES * GPU_BLOCK_THREADS;
    const int sets = args.steps * STEP_COLUMNS / 16;
    four x[4 * PASSES] = {}; // left undefined, it would hold its registers through a whole chain
    const auto load = [&](uint32_t first) {
        const int column = first / 4 * CHUNK_COLUMNS + first % 4 * (HAS_WIDE_GROUPS ? LANE_COLUMNS : 4);
        const auto place = [&](int i) {
            const int pass = i / 4 * 16 * GPU_BLOCK_THREADS;
            return spot{pass + i % 4 * (HAS_WIDE_GROUPS ? 4 : LANE_COLUMNS), column + pass < args.depth};
        };
        four weight[4 * PASSES];
        load_fours<4 * PASSES, DIRECT>(array_from(args.x, row * args.x_stride + column), x, place);
        if (WEIGHTED) load_fours<4 * PASSES, DIRECT>(array_from(args.norm_weight, column), weight, place);
        float squares = 0;
#pragma unroll
        for (int i = 0; i < 16 * PASSES; i++) {
            squares += x[i / 4].of[i % 4] * x[i / 4].of[i % 4];
            if (WEIGHTED) x[i / 4].of[i % 4] *= weight[i / 4].of[i % 4];
        }
        return squares;
    };
    float squares = 0, peak = 0;
#pragma unroll 1
    for (int first = 0; first < sets; first += SPAN) {
        squares += load(first + thread_index());
#pragma unroll
        for (int i = 0; i < 16 * PASSES; i++) peak = fmaxf(peak, fabsf(x[i / 4].of[i % 4]));
    }
    const float2 of_wave = {wave_max_size(peak), wave_sum(squares)};
    if (thread_index() % WAVE == 0) ((float2 *)shared)[thread_index() / WAVE] = of_wave;
    team_sync<GPU_BLOCK_THREADS>();
    squares = 0;
#pragma unroll
    for (int wave = 0; wave < GEMM_WAVES; wave++) {
        peak = fmaxf(peak, shared[2 * wave]);
        squares += shared[2 * wave + 1];
    }
    const range_shift shift = shift_for(peak);
    if (thread_index() == 0) args.row_scales[row] = shift.back * norm_scale(args, squares);

    const int line = row & (args.panel_rows - 1);
    uint8_t *to = args.panels + ((int64_t)(row - line) * args.steps * STEP_CHUNKS + line) * PANEL_ROW_BYTES;
#pragma unroll 1
    for (uint32_t first = thread_index(); first < (uint32_t)sets; first += SPAN) {
        if (__builtin_expect(sets > SPAN, 0)) load(first);
#pragma unroll
        for (int i = 0; i < 2 * PASSES; i++) {
            const uint32_t set = first + i / 2 * GPU_BLOCK_THREADS, piece = set % 4 * 2 + i % 2;
            uint32_t pairs[4];
#pragma unroll
            for (int t = 0; t < 4; t++) {
                const float *two =
                    HAS_WIDE_GROUPS ? x[2 * i + t / 2].of + t % 2 * 2 : x[i / 2 * 4 + t].of + i % 2 * 2;
                pairs[t] = pair_as(wants_bf16(args), two[0] * shift.into, two[1] * shift.into);
            }
            if (set < (uint32_t)sets)
                ((uint4 *)(to + (int64_t)(set / 4) * args.panel_rows * PANEL_ROW_BYTES))[piece ^ line % 8] = {
                    pairs[0], pairs[1], pairs[2], pairs[3]};
        }
    }
}

DEVICE_INLINE void prepare_direct_row(const gpu_tiled_args &args, int row, float *shared) {
    const bool one_pass = args.depth <= 16 * GPU_BLOCK_THREADS;
    if (args.norm_weight.data)
        one_pass ? prepare_row<1, true, true>(args, row, shared)
                 : prepare_row<2, true, true>(args, row, shared);
    else
        one_pass ? prepare_row<1, true, false>(args, row, shared)
                 : prepare_row<4, true, false>(args, row, shared);
}

// Adds up the splits of COUNT neighbouring fours of a product's row in a fixed order, and stores the outputs.
// `wait` returns once the sums may be read.
template <int COUNT, typename Wait>
DEVICE_INLINE void finish_fours(const gpu_tiled_args &args, const gpu_product &product, int row, int column,
                                bool inside, four *out, Wait wait) {
    constexpr int TOGETHER = 8 / COUNT;
    const int split_floats = args.rows * args.partial_columns;
    const gpu_array partials = array_from({(uint8_t *)args.partials, TM_TYPE_F32},
                                          row * args.partial_columns + product.first_column + column),
                    y = array_from(product.y, row * product.y_stride + column),
                    addend = array_from(product.addend, row * product.addend_stride + column);
    wait();
    const float scale = args.row_scales ? args.row_scales[row] : 1;
    four added[COUNT], gates[COUNT];
    load_fours<COUNT>(addend, added, [&](int i) { return spot{4 * i, inside && product.addend.data}; });
#pragma unroll
    for (int i = 0; i < COUNT; i++) out[i] = gates[i] = {};
#pragma unroll 1
    for (int matrix = 0; matrix <= product.gated; matrix++) {
#pragma unroll
        for (int i = 0; i < COUNT; i++) gates[i] = out[i], out[i] = {};
#pragma unroll 1
        for (int split = 0; split < args.splits; split += TOGETHER) {
            four parts[TOGETHER * COUNT];
            load_fours<TOGETHER * COUNT>(partials, parts, [&](int i) {
                return spot{(split + i / COUNT) * split_floats + matrix * bands_of(product) * TILE_ROWS +
                                i % COUNT * 4,
                            inside && split + i / COUNT < args.splits};
            });
#pragma unroll
            for (int i = 0; i < 4 * TOGETHER * COUNT; i++)
                out[i / 4 % COUNT].of[i % 4] += parts[i / 4].of[i % 4];
        }
    }
#pragma unroll
    for (int i = 0; i < 4 * COUNT; i++) {
        float &sum = out[i / 4].of[i % 4];
        sum = (product.gated ? gated(args, gates[i / 4].of[i % 4] * scale, sum * scale) : sum * scale) +
              added[i / 4].of[i % 4];
    }
#pragma unroll
    for (int i = 0; i < COUNT; i++)
        if (inside) store_aligned_four(array_from(y, 4 * i), out[i]);
}

// A block takes FINISH_COLUMNS columns of a row.
template <typename Wait> DEVICE_INLINE void finish_part(const gpu_tiled_args &args, uint32_t block, Wait wait) {
    const int row = block / args.finish_parts, start = (block - row * args.finish_parts) * FINISH_COLUMNS;
    int which = 0;
    while (which + 1 < args.count && start >= args.products[which + 1].first_column) which++;
    const gpu_product &product = args.products[which];
    const int column = start + 4 * thread_index() - product.first_column;
    four sums;
    finish_fours<1>(args, product, row, column, column < product.columns, &sums, wait);
}
