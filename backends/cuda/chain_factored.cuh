// Decoders for a matmul that can scale its sums at each step. They take one instruction a pair where the usual
// ones take two.
//
// Q4_K, Q5_K and Q6_K have a float for the step and small integers for its runs. Bare codes are subnormal f16s,
// whose products with those integers need no offset removed first. The float is applied to the sums, and the
// minimums are one more product, with the sums of x's runs.
#pragma once

#include "kernels/tile_decoder.cuh"

template <tm_type TYPE> struct factored_decoder : linear_decoder<TYPE> {
    using linear = linear_decoder<TYPE>;
    // Codes count in 2^-24, or in 2^-20 for a lane's second row. With these both rows' weights count in 2^-16.
    static constexpr uint32_t UNITS = (constant_pair(256) & 0xffff) | constant_pair(16) << 16;

    struct step_scales : linear::step_scales {
        float factors[2];
    };

    static __device__ __forceinline__ step_scales decode_step(typename linear::step_bits bits, int lane) {
        float factors[2];
#pragma unroll
        for (int row = 0; row < 2; row++) {
            uint32_t &word = bits.of[linear::MINIMUMS ? 4 * row : 2];
            factors[row] = pair_half(word, linear::MINIMUMS ? 0 : row) * 0x1p16F;
            if constexpr (linear::MINIMUMS) word = __byte_perm(word, UNITS, row ? 0x3276 : 0x3254);
        }
        if constexpr (!linear::MINIMUMS) bits.of[2] = UNITS;
        step_scales out = {linear::decode_step(bits, lane), {factors[0], factors[1]}};
        // Q6_K's bias takes the place of a minimum, in each weight. As an f16, the bits 0x8000 | n are -n
        // codes.
#pragma unroll
        for (int i = 0; i < 4 && !linear::MINIMUMS; i++)
            out.negated_minimum[i / 2][i % 2] = pair_mul(
                out.scale[i / 2][i % 2], 0x10001U * (0x8000 | linear::BIAS << i / 2 * linear::ODD_SHIFT));
        return out;
    }

    static __device__ __forceinline__ void decode_chunk(const typename linear::chunk_bits &bits,
                                                        const step_scales &step, int chunk,
                                                        uint32_t (*out)[4]) {
#pragma unroll
        for (int pair = 0; pair < 16; pair++) {
            const uint32_t codes = linear::codes(bits, pair, 0),
                           scale = pair_repeat(step.scale[pair % 2][chunk / 2], chunk % 2),
                           bias = pair_repeat(step.negated_minimum[pair % 2][chunk / 2], chunk % 2);
            out[pair / 4][pair % 4] = linear::MINIMUMS ? pair_mul(codes, scale) : pair_fma(codes, scale, bias);
        }
    }

    // Turns a step's sums into what the usual decoder would have given. `run_sums` is a right operand.
    static __device__ __forceinline__ void finish(const step_scales &step, const uint32_t *run_sums,
                                                  float *sums) {
#pragma unroll
        for (int i = 0; i < MMA_SUMS; i++) sums[i] *= step.factors[i / MMA_RUN];
        const auto &minimums = step.negated_minimum;
        const uint32_t left[] = {minimums[0][0], minimums[1][0], minimums[0][1], minimums[1][1]};
        if constexpr (linear::MINIMUMS) wave_multiply<false>(sums, left, run_sums);
    }
};

template <typename Decoder> struct factored_form { using type = Decoder; };

#define FACTORED(known)                                                                                        \
    template <> struct factored_form<tile_decoder<known>> { using type = factored_decoder<known>; };
FACTORED(TM_TYPE_Q4_K)
FACTORED(TM_TYPE_Q5_K)
FACTORED(TM_TYPE_Q6_K)
#undef FACTORED

template <typename Decoder> using held_decoder = typename factored_form<Decoder>::type;
template <typename Decoder> constexpr bool IS_FACTORED = false;
template <tm_type TYPE> constexpr bool IS_FACTORED<factored_decoder<TYPE>> = true;
