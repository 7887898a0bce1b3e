// What the two matmuls for a few rows share: x in shared memory, one step of a band, and the outputs.
#pragma once

#include "products.cuh"

// x as 16-bit floats, each step of each row shifted into their range. It takes staged_bytes.
struct staged_x {
    uint8_t *rows;  // [rows][staged_row_bytes]
    float *shifts;  // [steps][MATVEC_ROWS]: what undoes the shift
    float *squares; // [steps][MATVEC_ROWS]

    __device__ __forceinline__ staged_x(const gpu_tiled_args &args, uint8_t *memory)
        : rows(memory), shifts((float *)(memory + args.rows * staged_row_bytes(args.steps))),
          squares(shifts + args.steps * MATVEC_ROWS) {}
};

// Each wave takes BATCH steps at a time.
template <int WAVES, int BATCH, bool DIRECT, bool WEIGHTED>
DEVICE_INLINE void stage_x(const gpu_tiled_args &args, const staged_x &staged, int wave, int lane) {
    constexpr int FOURS = STEP_COLUMNS / 4 / WAVE; // a lane's, of a step
    const float rows_a_step = __fdividef(1, (float)args.steps);
    for (int first = wave; first < args.steps * args.rows; first += BATCH * WAVES) {
        const auto row_of = [&](int b) { return (int)(((float)(first + b * WAVES) + 0.5F) * rows_a_step); };
        const auto step_of = [&](int b) { return first + b * WAVES - row_of(b) * args.steps; };
        const auto place = [&](int i, int64_t stride) {
            const int column = step_of(i / FOURS) * STEP_COLUMNS + (i % FOURS * WAVE + lane) * 4;
            return spot{row_of(i / FOURS) * stride + column,
                        row_of(i / FOURS) < args.rows && column < args.depth};
        };
        four x[FOURS * BATCH], weight[FOURS * BATCH];
        load_fours<FOURS * BATCH, DIRECT>(args.x, x, [&](int i) { return place(i, args.x_stride); });
        if (WEIGHTED)
            load_fours<FOURS * BATCH, DIRECT>(args.norm_weight, weight, [&](int i) { return place(i, 0); });
#pragma unroll
        for (int b = 0; b < BATCH; b++) {
            float squares = 0, peak = 0;
#pragma unroll
            for (int i = 0; i < 4 * FOURS; i++) {
                float &value = x[FOURS * b + i / 4].of[i % 4];
                squares += value * value;
                if (WEIGHTED) value *= weight[FOURS * b + i / 4].of[i % 4];
                peak = fmaxf(peak, fabsf(value));
            }
            const range_shift shift = shift_for(wave_max_size(peak));
            if (WEIGHTED || args.normalizes) squares = wave_sum(squares);
            const int row = row_of(b), step = step_of(b);
            if (row >= args.rows) continue;
#pragma unroll
            for (int half = 0; half < FOURS; half++) {
                const float *v = x[FOURS * b + half].of;
                ((uint2 *)(staged.rows +
                           row * staged_row_bytes(args.steps)))[(FOURS * step + half) * WAVE + lane] = {
                    pair_as(wants_bf16(args), v[0] * shift.into, v[1] * shift.into),
                    pair_as(wants_bf16(args), v[2] * shift.into, v[3] * shift.into)};
            }
            if (lane) continue;
            staged.shifts[step * MATVEC_ROWS + row] = shift.back;
            staged.squares[step * MATVEC_ROWS + row] = squares;
        }
    }
}

// A wave's running sums for one band, in the shape of wave_multiply's product. Lanes of rows that do not exist
// compute on whatever is there, and store nothing.
template <typename Decoder> struct band_sums {
    static constexpr bool IS_SHORT = false; // a step's code is, so that unrolling it saves more than it costs
    const uint8_t *x;
    const float *shifts;
    float step[2][MMA_SUMS], totals[MMA_SUMS];

    __device__ __forceinline__ band_sums(const gpu_tiled_args &args, const staged_x &staged, int lane)
        : x(staged.rows + min(mma_group(lane), args.rows - 1) * staged_row_bytes(args.steps) +
            mma_member(lane) * 2 * MEMBER_COLUMNS),
          shifts(staged.shifts + mma_member(lane) * MMA_RUN % MATVEC_ROWS), step{}, totals{} {}

    // Takes the turn that starts at `chunk`, of which the lane has `own`.
    __device__ __forceinline__ void add_chunk(const typename Decoder::chunk_bits &bits,
                                              const typename Decoder::step_scales &scales, int at, int chunk,
                                              int own = 0) {
        turn_weights weights;
        Decoder::decode_chunk(bits, scales, chunk + own, weights.decoded);
        weights.deal();
        const uint4 *columns = (const uint4 *)(x + (at * STEP_CHUNKS + chunk) * 2 * CHUNK_COLUMNS);
#pragma unroll
        for (int piece = 0; piece < LANE_PIECES; piece++) {
            const uint4 b = columns[piece_column(piece) / 8];
            const uint32_t words[] = {b.x, b.y, b.z, b.w};
#pragma unroll
            for (int i = 0; i < PIECE_OPERANDS; i++)
                weights.multiply<Decoder::BF16>(step[(piece * PIECE_OPERANDS + i) % 2], piece, i, words);
        }
    }

    __device__ __forceinline__ void end_step(int at) {
#pragma unroll
        for (int i = 0; i < MMA_SUMS; i++) {
            const float2 shift = ((const float2 *)(shifts + at * MATVEC_ROWS))[i % MMA_RUN / 2];
            totals[i] += (step[0][i] + step[1][i]) * (i % 2 ? shift.y : shift.x);
            step[0][i] = step[1][i] = 0;
        }
    }

    // Stores the sums so far as [rows][TILE_ROWS], and starts again if the band `ends`.
    __device__ __forceinline__ void save(float *to, int rows, bool ends, int lane) {
#pragma unroll
        for (int i = 0; i < MMA_SUMS; i++) {
            const int row = mma_member(lane) * MMA_RUN + i % MMA_RUN;
            if (row < rows) to[row * TILE_ROWS + mma_group(lane) + i / MMA_RUN * MMA_GROUPS] = totals[i];
            totals[i] = ends ? 0 : totals[i];
        }
    }
};

// The chunks of a step that exist. Past them a kernel takes the last one again, against zeros.
template <typename Decoder> DEVICE_INLINE int chunks_of_step(const gpu_tiled_args &args, int step) {
    return Decoder::WIDE ? STEP_CHUNKS : min(STEP_CHUNKS, args.depth / CHUNK_COLUMNS - step * STEP_CHUNKS);
}

DEVICE_INLINE float row_scale(const gpu_tiled_args &args, const staged_x &staged, int row) {
    float squares = 0;
#pragma unroll 4
    for (int step = 0; step < (args.normalizes ? args.steps : 0); step++)
        squares += staged.squares[step * MATVEC_ROWS + row];
    return norm_scale(args, squares);
}

// Output number `item` of a run of bands.
struct output {
    int row, band, inner;
    bool inside;
    gpu_array y, addends;
    float addend = 0;

    __device__ __forceinline__ output(const gpu_tiled_args &args, const gpu_product &product, int first_band,
                                      int bands, int item) {
        band = (int)(((float)(item / TILE_ROWS) + 0.5F) * __fdividef(1, (float)args.rows));
        row = item / TILE_ROWS - band * args.rows;
        inner = item % TILE_ROWS;
        const int column = (first_band + band) * TILE_ROWS + inner;
        inside = band < bands && column < product.columns;
        y = array_from(product.y, row * product.y_stride + column);
        addends = array_from(product.addend, row * product.addend_stride + column);
    }

    __device__ __forceinline__ void load_addend(const gpu_product &product) {
        if (product.addend.data) load_floats<1>(addends, &addend, [&](int) { return spot{0, inside}; });
    }

    __device__ __forceinline__ float value(const gpu_tiled_args &args, const gpu_product &product, float scale,
                                           float sum, float up) const {
        return (product.gated ? gated(args, sum * scale, up * scale) : sum * scale) + addend;
    }

    __device__ __forceinline__ void store(float value) const {
        store_floats<1>(y, &value, [&](int) { return spot{0, true}; });
    }
};
