// A chain's matmul for one row, on integers. Turning each weight into a float takes half as long as reading it,
// which leaves too little time to catch up after a barrier.
//
// So the bare codes go into the matrix instruction, as bytes, and the scales are applied to its sums. Each step
// of x is rounded to 16-bit integers, which is 256 times finer than TM_PRECISION_INT8 asks. The instruction's
// eight rows of activations keep the sums apart: rows 2t and 2t + 1 hold the high and the low bytes of lane t's
// columns alone, so each lane gets the sums of its own run of weights, which have one scale.
#pragma once

#include "chain_matvec.cuh"

struct bytes_step {
    uint32_t x[STEP_CHUNKS][4][2]
              [4];            // [chunk][t][high, low]: each word has four columns in the order 0, 2, 1, 3
    int sums[4][STEP_CHUNKS]; // [t][chunk]
    float float_sums[4][STEP_CHUNKS];
    float unit, squares, spare[2];
};
static_assert(sizeof(bytes_step) == BYTES_STEP_BYTES, "the host sizes shared memory by it");

template <tm_type TYPE> struct bytes_sums {
    using Decoder = tile_decoder<TYPE>;
    static constexpr bool IS_SHORT = true;
    static constexpr int HIGH_BITS = TYPE == TM_TYPE_Q6_K ? 2 : TYPE == TM_TYPE_Q5_0 || TYPE == TM_TYPE_Q5_K;
    static constexpr int ODD_FACTOR =
        TYPE == TM_TYPE_Q8_0 || HIGH_BITS ? 1 : 16; // saves a shift for the second row
    const bytes_step *steps;
    int lane;
    uint4 x[STEP_CHUNKS] = {}; // stays zero in the lanes that supply none of it
    uint4 run_sums = {};       // floats if the format has minimums
    float step[2] = {}, offsets[2] = {}, totals[2] = {};

    // Four columns of one of the lane's two rows.
    static __device__ __forceinline__ uint32_t codes(const typename Decoder::chunk_bits &bits, int word,
                                                     int row) {
        if constexpr (TYPE == TM_TYPE_Q8_0)
            return __byte_perm(bits.low[2 * word], bits.low[2 * word + 1], row ? 0x7362 : 0x5140) ^ 0x80808080;
        if constexpr (!HIGH_BITS) return bits.low[word] & 0x0f0f0f0fU << 4 * row;
        const int bit = lane_high_bit(TYPE, 4 * word + row, 0), shift = bit % 32 - 4;
        const uint32_t high = shift < 0 ? bits.high[bit / 32] << -shift : bits.high[bit / 32] >> shift;
        return mask_or(high, 0x10101010U * ((1 << HIGH_BITS) - 1), bits.low[word] >> 4 * row & 0x0f0f0f0f);
    }

    __device__ __forceinline__ void add_chunk(const typename Decoder::chunk_bits &bits,
                                              const typename Decoder::step_scales &scales, int at, int chunk) {
        if (chunk == 0) {
            run_sums = Decoder::MINIMUMS ? *(const uint4 *)steps[at].float_sums[lane % 4]
                                         : *(const uint4 *)steps[at].sums[lane % 4];
#pragma unroll
            for (int i = 0; i < STEP_CHUNKS; i++)
                shared_load_if(lane / 8 == lane % 4, x[i], (const uint4 *)steps[at].x[i] + lane / 4);
        }
        const int run_sum = chunk == 0   ? run_sums.x
                            : chunk == 1 ? run_sums.y
                            : chunk == 2 ? run_sums.z
                                         : run_sums.w;
        int sums[4] = {0, run_sum * -Decoder::BIAS, 0, run_sum * (-Decoder::BIAS * ODD_FACTOR)};
#pragma unroll
        for (int half = 0; half < 2; half++) {
            const uint32_t a[] = {codes(bits, 2 * half, 0), codes(bits, 2 * half, 1),
                                  codes(bits, 2 * half + 1, 0), codes(bits, 2 * half + 1, 1)};
            wave_mma_bytes(sums, a, half ? x[chunk].z : x[chunk].x, half ? x[chunk].w : x[chunk].y);
        }
#pragma unroll
        for (int row = 0; row < 2; row++) {
            const float scale = Decoder::WIDE ? pair_half(scales.scale[row][chunk / 2], chunk % 2)
                                              : pair_half(bits.scales, row);
            step[row] += scale * (float)(sums[2 * row] * 256 + sums[2 * row + 1]);
            if constexpr (Decoder::MINIMUMS)
                offsets[row] +=
                    pair_half(scales.negated_minimum[row][chunk / 2], chunk % 2) * __int_as_float(run_sum);
        }
    }

    __device__ __forceinline__ void end_step(int at) {
#pragma unroll
        for (int row = 0; row < 2; row++) {
            const float sum = step[row] * (row ? 1.0F / ODD_FACTOR : 1);
            totals[row] += (Decoder::MINIMUMS ? sum + offsets[row] : sum) * steps[at].unit;
            step[row] = offsets[row] = 0;
        }
    }

    // To [TILE_ROWS][BYTES_PARTS].
    __device__ __forceinline__ void save(float *to, int rows, bool ends, int) {
#pragma unroll
        for (int row = 0; row < 2; row++) {
            if (rows) to[row * WAVE + lane] = totals[row];
            totals[row] = ends ? 0 : totals[row];
        }
    }
};

// See float_rows.
struct bytes_rows {
    static constexpr bool TAKES_PLANES = false;
    static constexpr int PART_FLOATS = TILE_ROWS * BYTES_PARTS;
    const gpu_tiled_args &args;
    bytes_step *const steps;
    float *const partials;
    const gpu_array x, weight; // from the thread's first columns on

    __device__ __forceinline__ bytes_rows(const gpu_tiled_args &arguments, uint8_t *memory, int wave, int lane)
        : args(arguments), steps((bytes_step *)memory), partials((float *)(steps + arguments.steps)),
          x(array_from(arguments.x, wave * STEP_COLUMNS + 4 * lane)),
          weight(array_from(arguments.norm_weight, wave * STEP_COLUMNS + 4 * lane)) {}

    // A lane has four columns of each half of the step.
    __device__ __forceinline__ void stage_step(four *values, const four *weights, int step, int lane) const {
        constexpr uint32_t ROUNDER =
            0x4b400080;                   // adding this float leaves an integer, plus 128, in the low bits
        constexpr float HEADROOM = 0.99F; // keeps the high byte under 128
        float squares = 0;
        uint32_t peak = 0; // as bits, in which a NaN is the largest
#pragma unroll
        for (int i = 0; i < 8; i++) {
            float &value = values[i / 4].of[i % 4];
            squares += value * value;
            if (args.norm_weight.data) value *= weights[i / 4].of[i % 4];
            peak = max(peak, __float_as_uint(value) & 0x7fffffff);
        }
        const float size = wave_max_size(__uint_as_float(peak));
        const range_shift shift = shift_for(size);
        squares = wave_sum(squares);
        const bool inside = step < args.steps;
#pragma unroll
        for (int half = 0; half < 2; half++) {
            uint32_t bits[4], sum = 0 - 4 * ROUNDER;
#pragma unroll
            for (int i = 0; i < 4; i++)
                sum += bits[i] =
                    __float_as_uint(fmaf(values[half].of[i], shift.into * HEADROOM, __uint_as_float(ROUNDER)));
            const uint32_t even = __byte_perm(bits[0], bits[2], 0x5140),
                           odd = __byte_perm(bits[1], bits[3], 0x5140);
            sum += wave_read(sum, lane ^ 1);
            sum += wave_read(sum, lane ^ 2);
            const int chunk = 2 * half + lane / 16, t = lane / 4 % 4;
            if (inside) steps[step].x[chunk][t][0][lane % 4] = __byte_perm(even, odd, 0x7632);
            if (inside) steps[step].x[chunk][t][1][lane % 4] = __byte_perm(even, odd, 0x5410) ^ 0x80808080;
            if (inside && lane % 4 == 0) steps[step].sums[t][chunk] = (int)sum;
            if (inside && lane % 4 == 1) steps[step].float_sums[t][chunk] = (float)(int)sum;
        }
        if (inside && lane == 0)
            *(float2 *)&steps[step].unit = {shift.back * (1 / HEADROOM) + size * 0, squares};
    }

    // Two steps at a time, with the next two on their way. It takes no experts, so there is no offset.
    __device__ __forceinline__ void stage(int64_t, const float *mail, int wave, int lane) const {
        constexpr int STRIDE = CHAIN_WAVES * STEP_COLUMNS;
        const int start = wave * STEP_COLUMNS + 4 * lane, columns = args.depth - start;
        const auto places = [&](int first, bool wanted) {
            return [=](int i) {
                const int column = first + i / 2 * STRIDE + i % 2 * STEP_COLUMNS / 2;
                return spot{column, wanted && column < columns};
            };
        };
        four next[4], next_weights[4];
        const auto load = [&](int first) {
            load_fours<4>({weight.data, args.norm_weight.data ? weight.type : TM_TYPE_F32}, next_weights,
                          places(first, args.norm_weight.data));
            mail ? mail_look<4>(mail + start, next, places(first, true))
                 : load_fours<4>(x, next, places(first, true));
        };
        load(0);
#pragma unroll 1
        for (int step = wave, first = 0; step < args.steps; step += 2 * CHAIN_WAVES, first += 2 * STRIDE) {
            while (mail && mail_is_late<4>(next)) mail_look<4>(mail + start, next, places(first, true));
            four values[4], weights[4];
            memcpy(values, next, sizeof next);
            memcpy(weights, next_weights, sizeof next);
            load(first + 2 * STRIDE);
            stage_step(values, weights, step, lane);
            stage_step(values + 2, weights + 2, step + CHAIN_WAVES, lane);
        }
    }

    __device__ __forceinline__ float scale(int lane) const {
        if (!args.normalizes) return 1;
        float squares = 0;
#pragma unroll 1
        for (int step = lane; step < args.steps; step += WAVE) squares += steps[step].squares;
        return norm_scale(args, wave_sum(squares));
    }

    __device__ __forceinline__ float part(const float *from, int inner) const {
        const float4 parts = ((const float4 *)from)[inner];
        return (parts.x + parts.y) + (parts.z + parts.w);
    }

    template <typename Call>
    __device__ __forceinline__ void with_sums(const gpu_product &product, int lane, Call call) const {
#define WITH_SUMS(known)                                                                                       \
    if (product.decoder == (known)) return call(tile_decoder<known>{}, bytes_sums<known>{steps, lane});
        BYTES_TYPES(WITH_SUMS)
#undef WITH_SUMS
    }
};
