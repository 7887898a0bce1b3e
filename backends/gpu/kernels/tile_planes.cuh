// Decoders of elements whose scales are in planes.
//
// The planes keep their plain layout, and come straight from the device's memory. The four lanes that share a
// pair of rows each fetch and convert a quarter of a step's groups, and pass them around.
#pragma once

#include "data_primitives.cuh"
#include "product_args.h"
#include "tile_tables.cuh"

// A step of a band, as its planes know it. Rows and columns past the matrix read its last groups.
struct step_place {
    const gpu_planes *planes;
    int expert, band, column;

    __device__ __forceinline__ step_place moved(int bands, int columns) const {
        return {planes, expert, band + bands, column + columns};
    }

    __device__ __forceinline__ int group(int row, int across) const {
        return expert * planes->expert_groups +
               (min(band * TILE_ROWS + row, planes->last_row) >> planes->row_shift) * planes->row_groups +
               (min(column + across, planes->last_column) >> planes->column_shift);
    }
};

DEVICE_INLINE const uint8_t *element_address(const uint8_t *array, int index, int bytes) {
    return (const uint8_t *)wide_multiply_add(index, bytes, (int64_t)array);
}

// By all of `threads` threads, for whole bands from `first` on.
DEVICE_INLINE void prefetch_planes(step_place first, int bands, int thread, int threads) {
    constexpr int LINE_BYTES = 128;
    const gpu_planes &planes = *first.planes;
    const int begin = first.group(0, 0), end = first.group(bands * TILE_ROWS - 1, planes.last_column);
    const int groups_a_line = LINE_BYTES >> planes.scale_bytes / 2;
#pragma unroll 1
    for (int64_t at = begin + thread * groups_a_line; at <= end; at += threads * groups_a_line) {
        prefetch_line(planes.scales + at * planes.scale_bytes);
        if (planes.zeros) prefetch_line(planes.zeros + (at >> planes.zero_shift));
    }
}

// A scale past f16's range has only zeros under it, which must stay zeros. One that is not finite gives NaN.
DEVICE_INLINE uint32_t scale_pair_of(float first, float second) {
    const auto limited = [](float scale) { return fmaf(scale, 0, fminf(fmaxf(scale, -65504), 65504)); };
    return pair_of<false>(limited(first), limited(second));
}

// Two e4m3s, from one half of a word.
DEVICE_INLINE uint32_t e4m3_pair(uint32_t bytes, int half) {
    if constexpr (CONVERTS_FP8) return fp8_pair_to_f16<false>((uint16_t)(bytes >> 16 * half));
    const uint32_t tops = __byte_perm(bytes, 0, half ? 0x3424 : 0x1404), sizes = tops & 0x7f007f00;
    const uint32_t nans = (sizes + 0x01000100) & 0x80008000;
    return pair_mul(mask_or(tops, 0x80008000, (sizes | nans) >> 1), constant_pair(256));
}

// A lane fetches groups of 32 columns in two turns, one for each half of the step, and longer ones in one.
struct group_share {
    static constexpr int TURNS = 2;
    int lane;
    bool twice;

    __device__ __forceinline__ bool needs(int turn) const {
        return turn == 0 || twice;
    }

    __device__ __forceinline__ int column(int turn) const {
        return twice ? turn * STEP_COLUMNS / 2 + (lane % 4 << SHORTEST_SHARED_SHIFT)
                     : lane % 2 * STEP_COLUMNS / 2 + lane % 4 / 2 * CHUNK_COLUMNS;
    }

    // What the lane that fetched this one's group has made of it. A turn that is not needed repeats the first.
    __device__ __forceinline__ uint32_t of_chunk(const uint32_t (&turns)[TURNS], int chunk) const {
        return wave_read(::of_chunk(turns, chunk),
                         wave_lane_of((lane & ~3) + chunk % 2 * 2 + (twice ? lane / 2 % 2 : chunk / 2)));
    }
};

template <tm_type TYPE, int WORDS> struct plane_decoder : block_decoder<TYPE, false> {
    static constexpr bool PLANES = true;
    static constexpr int SLICE_CHUNKS = WORDS >= 8 ? 2 : STEP_CHUNKS;

    struct chunk_bits {
        uint32_t words[WORDS];
    };

    template <source FROM>
    static __device__ __forceinline__ chunk_bits load_chunk(const uint8_t *step, int chunk, int lane) {
        chunk_bits bits;
        load_codes<TYPE, FROM>(bits.words, nullptr, step, chunk, lane);
        return bits;
    }
};

// Both FP4 formats double their levels and halve their scales, so that no scale is larger than its weights.
using doubled_e2m1 = e2m1_levels<1>;

struct mxfp4_decoder : plane_decoder<TM_TYPE_E2M1, 4> {
    struct step_bits {
        uint32_t scales[group_share::TURNS][2]; // [turn][row]
    };
    struct step_scales {
        uint32_t scales[group_share::TURNS];
        group_share share;
        doubled_e2m1 levels;
    };

    static __device__ __forceinline__ step_bits load_step(step_place at, int lane) {
        step_bits bits;
#pragma unroll
        for (int i = 0; i < 2 * group_share::TURNS; i++)
            bits.scales[i / 2][i % 2] =
                at.planes->scales[at.group(lane / 4 + i % 2 * 8, group_share{lane, true}.column(i / 2))];
        return bits;
    }

    static __device__ __forceinline__ step_scales decode_step(const step_bits &bits, const gpu_planes &,
                                                              int lane) {
        const auto scale = [&](int turn, int row) { return __uint_as_float(bits.scales[turn][row] << 23) / 2; };
        step_scales out = {{}, {lane, true}, doubled_e2m1(lane)};
#pragma unroll
        for (int turn = 0; turn < group_share::TURNS; turn++)
            out.scales[turn] = scale_pair_of(scale(turn, 0), scale(turn, 1));
        return out;
    }

    static __device__ __forceinline__ void decode_chunk(const chunk_bits &bits, const step_scales &step,
                                                        int chunk, uint32_t (*out)[4]) {
        step.levels.decode(bits.words, step.share.of_chunk(step.scales, chunk), out);
    }
};

// A group is a lane's own columns, so there is nothing to pass around.
struct nvfp4_decoder : plane_decoder<TM_TYPE_E2M1, 4> {
    struct step_bits {
        uint32_t scales[STEP_CHUNKS][2];
        float outer;
    };
    struct step_scales {
        uint32_t scales[STEP_CHUNKS];
        doubled_e2m1 levels;
    };

    static __device__ __forceinline__ step_bits load_step(step_place at, int lane) {
        const gpu_planes &planes = *at.planes;
        step_bits bits;
#pragma unroll
        for (int i = 0; i < 2 * STEP_CHUNKS; i++)
            bits.scales[i / 2][i % 2] =
                planes.scales[at.group(lane / 4 + i % 2 * 8, i / 2 * CHUNK_COLUMNS + lane % 4 * LANE_COLUMNS)];
        bits.outer = planes.outer ? planes.outer[at.expert * planes.outer_stride] : 1;
        return bits;
    }

    static __device__ __forceinline__ step_scales decode_step(const step_bits &bits, const gpu_planes &planes,
                                                              int lane) {
        const float outer = planes.outer_divides ? __fdividef(0.5F, bits.outer) : bits.outer / 2;
        step_scales out = {{}, doubled_e2m1(lane)};
#pragma unroll
        for (int chunk = 0; chunk < STEP_CHUNKS; chunk++) {
            const uint32_t inner = e4m3_pair(bits.scales[chunk][0] | bits.scales[chunk][1] << 8, 0);
            out.scales[chunk] = scale_pair_of(pair_half(inner, 0) * outer, pair_half(inner, 1) * outer);
        }
        return out;
    }

    static __device__ __forceinline__ void decode_chunk(const chunk_bits &bits, const step_scales &step,
                                                        int chunk, uint32_t (*out)[4]) {
        step.levels.decode(bits.words, of_chunk(step.scales, chunk), out);
    }
};

// Integers and FP8, with any scales and groups that gpu_planes describes.
//
// A scale may be far below f16's normal range while its weights are within it. So it is applied as a power of
// two, which an integer's offset takes along for nothing, and then as the rest.
template <tm_type TYPE, int WORDS = TYPE == TM_TYPE_U4 ? 4 : 8>
struct grouped_decoder : plane_decoder<TYPE, WORDS> {
    static constexpr bool INTEGERS = TYPE == TM_TYPE_U4 || TYPE == TM_TYPE_U8;
    // An integer's code goes in the mantissa of this f16. The second row's nibbles stay four bits up.
    static constexpr uint32_t FIRST_BASE = constant_pair(1024),
                              SECOND_BASE = constant_pair(WORDS == 4 ? 64 : 1024);
    static constexpr uint32_t NEGATED_BASES = ((FIRST_BASE & 0xffff) | SECOND_BASE << 16) ^ 0x80008000;

    struct step_bits {
        uint32_t scales[group_share::TURNS][2], zeros[group_share::TURNS][2]; // [turn][row]
        uint32_t
            zero_shifts[group_share::TURNS]; // rows 8 apart have their zero points in the same half of a byte
    };
    struct step_scales {
        uint32_t powers[group_share::TURNS], rests[group_share::TURNS], offsets[group_share::TURNS];
        uint32_t signs;
        group_share share;
    };

    static __device__ __forceinline__ group_share share_of(const gpu_planes &planes, int lane) {
        return {lane, planes.column_shift == SHORTEST_SHARED_SHIFT};
    }

    static __device__ __forceinline__ uint32_t load_scale(const gpu_planes &planes, int group) {
        const uint8_t *from = element_address(planes.scales, group, planes.scale_bytes);
        uint32_t scale = load_if<16>(planes.scale_bytes & 2, from, 0);
        if constexpr (WORDS == 8) scale = load_if<8>(planes.scale_bytes & 1, from, scale);
        return load_if<32>(planes.scale_bytes & 4, from, scale);
    }

    // The byte that has it.
    static __device__ __forceinline__ uint32_t load_zero(const gpu_planes &planes, int group) {
        return load_if<8>(planes.zero_mask, element_address(planes.zeros, group >> planes.zero_shift, 1), 0);
    }

    static __device__ __forceinline__ float scale_of(const gpu_planes &planes, uint32_t code) {
        const float scale =
            planes.scale_is_f16 ? pair_half(code, 0) : __uint_as_float(code << planes.scale_shift);
        return WORDS == 8 ? planes.unit * scale : scale;
    }

    // What `levels` needs added for the two rows, from zero points at the bottom of each half of a word.
    static __device__ __forceinline__ uint32_t offsets_of(const gpu_planes &planes, uint32_t codes) {
        const uint32_t zeros = (codes & planes.zero_mask) ^ planes.zero_signs ^ constant_pair(-1024);
        return pair_add(pair_add(zeros, planes.zero_addends), NEGATED_BASES);
    }

    static __device__ __forceinline__ step_bits load_step(step_place at, int lane) {
        const gpu_planes &planes = *at.planes;
        const group_share share = share_of(planes, lane);
        step_bits bits = {};
#pragma unroll
        for (int turn = 0; turn < group_share::TURNS; turn++) {
            if (!share.needs(turn)) break;
            const int groups[] = {at.group(lane / 4, share.column(turn)),
                                  at.group(lane / 4 + 8, share.column(turn))};
#pragma unroll
            for (int row = 0; row < 2; row++) {
                bits.scales[turn][row] = load_scale(planes, groups[row]);
                if constexpr (INTEGERS) bits.zeros[turn][row] = load_zero(planes, groups[row]);
            }
            bits.zero_shifts[turn] = (groups[0] & planes.zero_shift) * 4;
        }
        return bits;
    }

    static __device__ __forceinline__ step_scales decode_step(const step_bits &bits, const gpu_planes &planes,
                                                              int lane) {
        step_scales out = {{}, {}, {}, planes.code_signs, share_of(planes, lane)};
#pragma unroll
        for (int turn = 0; turn < group_share::TURNS; turn++) {
            out.powers[turn] = out.powers[0], out.rests[turn] = out.rests[0],
            out.offsets[turn] = out.offsets[0];
            if (!out.share.needs(turn)) break;
            float powers[2], rests[2];
#pragma unroll
            for (int row = 0; row < 2; row++) {
                const float scale = scale_of(planes, bits.scales[turn][row]);
                powers[row] = fminf(fmaxf(__uint_as_float(__float_as_uint(scale) & 0x7f800000), 0x1p-14F),
                                    INTEGERS ? 1 : 0x1p15F);
                rests[row] = scale * __uint_as_float(0x7f000000 - __float_as_uint(powers[row]));
            }
            out.powers[turn] = pair_of<false>(powers[0], powers[1]);
            out.rests[turn] = scale_pair_of(rests[0], rests[1]);
            if constexpr (INTEGERS) {
                const uint32_t codes =
                    (bits.zeros[turn][0] | bits.zeros[turn][1] << 16) >> bits.zero_shifts[turn];
                out.offsets[turn] = pair_mul(offsets_of(planes, codes), out.powers[turn]);
            }
        }
        return out;
    }

    // A pair's elements, each plus a constant if they are integers.
    static __device__ __forceinline__ uint32_t levels(const uint32_t *words, uint32_t signs, int pair) {
        const int row = pair % 2;
        if constexpr (TYPE == TM_TYPE_E4M3) return e4m3_pair(words[pair / 2], row);
        if constexpr (TYPE == TM_TYPE_E5M2) return __byte_perm(words[pair / 2], 0, row ? 0x3424 : 0x1404);
        if constexpr (TYPE == TM_TYPE_U8)
            return __byte_perm(words[pair / 2] ^ signs, FIRST_BASE, row ? 0x5352 : 0x5150);
        const uint32_t mask = 0x000f000fU << 4 * row;
        return (words[pair / 4] >> pair % 4 / 2 * 8 & mask) ^
               mask_or(signs, mask, row ? SECOND_BASE : FIRST_BASE);
    }

    static __device__ __forceinline__ void
    decode_chunk(const typename plane_decoder<TYPE, WORDS>::chunk_bits &bits, const step_scales &step,
                 int chunk, uint32_t (*out)[4]) {
        const uint32_t powers = step.share.of_chunk(step.powers, chunk),
                       rests = step.share.of_chunk(step.rests, chunk),
                       offsets = INTEGERS ? step.share.of_chunk(step.offsets, chunk) : 0;
#pragma unroll
        for (int pair = 0; pair < 16; pair++) {
            const uint32_t codes = levels(bits.words, step.signs, pair), power = pair_repeat(powers, pair % 2);
            out[pair / 4][pair % 4] = pair_mul(INTEGERS ? pair_fma(codes, power, pair_repeat(offsets, pair % 2))
                                                        : pair_mul(codes, power),
                                               pair_repeat(rests, pair % 2));
        }
    }
};

// 4-bit codes and zero points in long groups, as most checkpoints have. A step of two rows has four groups at
// most, so each lane fetches one. Levels this small lose nothing that counts to a scale that is one f16.
struct long_nibbles_decoder : plane_decoder<TM_TYPE_U4, 4> {
    using grouped = grouped_decoder<TM_TYPE_U4>;

    struct step_bits {
        uint32_t scale, zero, zero_shift;
    };
    struct step_scales {
        uint32_t groups[2][2]; // [row][half of the step]: the scale, and above it the offset
        uint32_t signs;
    };

    static __device__ __forceinline__ step_bits load_step(step_place at, int lane) {
        const gpu_planes &planes = *at.planes;
        const int group = at.group(lane / 4 + lane % 2 * 8, lane / 2 % 2 * STEP_COLUMNS / 2);
        return {grouped::load_scale(planes, group), grouped::load_zero(planes, group), (uint32_t)group % 2 * 4};
    }

    static __device__ __forceinline__ step_scales decode_step(const step_bits &bits, const gpu_planes &planes,
                                                              int lane) {
        const uint32_t offsets = grouped::offsets_of(planes, (bits.zero >> bits.zero_shift) * 0x10001);
        const uint32_t own = __byte_perm(scale_pair_of(grouped::scale_of(planes, bits.scale), 0), offsets,
                                         lane % 2 ? 0x7610 : 0x5410);
        step_scales out = {{}, planes.code_signs};
#pragma unroll
        for (int i = 0; i < 4; i++) out.groups[i % 2][i / 2] = wave_read(own, wave_lane_of((lane & ~3) + i));
        return out;
    }

    static __device__ __forceinline__ void decode_chunk(const chunk_bits &bits, const step_scales &step,
                                                        int chunk, uint32_t (*out)[4]) {
#pragma unroll
        for (int pair = 0; pair < 16; pair++) {
            const uint32_t group = of_chunk(step.groups[pair % 2], chunk);
            out[pair / 4][pair % 4] =
                pair_mul(pair_add(grouped::levels(bits.words, step.signs, pair), pair_repeat(group, 1)),
                         pair_repeat(group, 0));
        }
    }
};
