// The scale and zero point of one group, for every kernel that quantizes.
#pragma once

#include "quantize_args.h"
#include "run_codec.cuh"
#include "walk.cuh"

struct group_steps {
    uint32_t scale; // the code
    float step;     // unless the scale is e8m0
    float zero;
    uint32_t zero_code;
};

// Both ends go as sizes, of which a wave finds the largest at once.
DEVICE_INLINE tm_range range_of_block(tm_range own) {
    __shared__ float2 of_wave[MAX_BLOCK_THREADS / WAVE];
    const uint32_t lane = threadIdx.x % WAVE;
    float2 sizes = {wave_max_size(fabsf(own.low)), wave_max_size(fabsf(own.high))};
    if (lane == 0) of_wave[threadIdx.x / WAVE] = sizes;
    __syncthreads();
    sizes = of_wave[lane < blockDim.x / WAVE ? lane : 0];
    return {-wave_max_size(sizes.x), wave_max_size(sizes.y)};
}

// The whole block must call it.
DEVICE_INLINE tm_range range_of_crew(const gpu_quantizer &quantizer, gpu_crew crew, tm_range own) {
    if (crew.is_block) return range_of_block(own);
    if (!quantizer.zero_type)
        return {0, combine_crew(crew, tm_range_peak(own), [](float a, float b) { return fmaxf(a, b); })};
    return combine_crew(crew, own, [](tm_range a, tm_range b) {
        return tm_range{fminf(a.low, b.low), fmaxf(a.high, b.high)};
    });
}

// 1 if there is none. The first thread writes it if it is to be made.
DEVICE_INLINE float outer_scale(const gpu_quantizer &quantizer) {
    if (!quantizer.has_outer) return 1;
    if (!quantizer.makes_outer) return *quantizer.outer;
    float outer;
    with_constant<TM_TYPE_E4M3, TM_TYPE_F16, TM_TYPE_BF16, TM_TYPE_F32>(quantizer.scale_type, [&](auto type) {
        outer = tm_outer_scale_within(quantizer.limits, CONSTANT_OF(type), *quantizer.finite_peak);
    });
    if ((blockIdx.x | threadIdx.x) == 0) *quantizer.outer = outer;
    return outer;
}

template <tm_type SCALE>
DEVICE_INLINE uint32_t make_scale(const gpu_quantizer &quantizer, tm_range range, float outer) {
    if (SCALE == TM_TYPE_E8M0)
        return tm_mx_scale_within(quantizer.limits, quantizer.rule, tm_range_peak(range));
    const float scale[4] = {tm_group_scale_value(quantizer.limits, SCALE, quantizer.zero_type, range, outer)};
    return scale[0] != scale[0] ? (uint32_t)tm_nan_code(SCALE, false)
                                : encode_word<SCALE, 32 / tm_bits<SCALE>::value>(scale);
}

// `scale_at` and `zero_at` are the group's places in the planes. One of the group's threads `writes` a scale
// that is made. The caller stores a zero point that is made.
DEVICE_INLINE group_steps settle_group(const gpu_quantizer &quantizer, tm_range range, float outer,
                                       int64_t scale_at, int64_t zero_at, bool writes) {
    group_steps group = {};
    with_constant<TM_TYPE_E8M0, TM_TYPE_E4M3, TM_TYPE_F16, TM_TYPE_BF16, TM_TYPE_F32>(
        quantizer.scale_type, [&](auto type) {
            constexpr tm_type SCALE = CONSTANT_OF(type);
            if (quantizer.makes_scales) {
                group.scale = make_scale<SCALE>(quantizer, range, outer);
                if (writes) tm_code_store(SCALE, quantizer.scales, scale_at, group.scale);
            } else {
                group.scale = (uint32_t)tm_code_load(SCALE, quantizer.scales, scale_at);
            }
            if (SCALE != TM_TYPE_E8M0)
                group.step = tm_rounded_product(decode_lane<SCALE>({{group.scale}}, 0), outer);
        });
    if (!quantizer.zero_type) return group;
    const float wanted = tm_group_zero_within(quantizer.limits, range, group.step);
    with_type_of_width<2, 32>(quantizer.zero_type, [&](auto type) {
        constexpr tm_type ZERO = CONSTANT_OF(type);
        group.zero_code = (uint32_t)(quantizer.makes_zeros ? tm_element_encode(ZERO, wanted)
                                                           : tm_code_load(ZERO, quantizer.zeros, zero_at));
        group.zero = tm_element_decode(ZERO, group.zero_code);
    });
    return group;
}

// Whether the division below gives every quotient that matters of values up to `peak` in size: none of its
// steps may overflow, and only those far too small for any element may underflow.
DEVICE_INLINE bool is_ordinary(float step, float peak) {
    return step >= 0x1p-60F && step <= 0x1p60F && peak <= 0x1p60F;
}

// x / step exactly, by Markstein's correction. Taking the excess, not the remainder, keeps the sign of a zero.
DEVICE_INLINE float exact_quotient(float x, float step, float reciprocal) {
    const float near = x * reciprocal;
    return fmaf(-fmaf(near, step, -x), reciprocal, near);
}
