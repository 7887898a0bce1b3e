// The functions of REDUCE and SCAN, on floats.
#pragma once

#include "pieces.cuh"

template <tm_reduction FUNCTION> DEVICE_INLINE float identity() {
    return tm_f32_from_bits((uint32_t)tm_reduce_identity(TM_TYPE_F32, FUNCTION));
}

template <tm_reduction FUNCTION> DEVICE_INLINE float combined(float a, float b) {
    if (FUNCTION == TM_REDUCE_SUM || FUNCTION == TM_REDUCE_PRODUCT)
        return tm_reduce_combine_f32(FUNCTION, a, b);
    if (FUNCTION == TM_REDUCE_MIN) return min_or_nan(a, b);
    if (FUNCTION == GPU_REDUCE_FINITE_PEAK) return tm_finite_peak_add(a, b);
    return max_or_nan(a, FUNCTION == TM_REDUCE_MAX_ABS ? fabsf(b) : b);
}

template <typename Body> DEVICE_INLINE void with_reduction(tm_reduction function, Body body) {
    with_constant<TM_REDUCE_SUM, TM_REDUCE_MAX_ABS, GPU_REDUCE_FINITE_PEAK, TM_REDUCE_MAX, TM_REDUCE_MIN,
                  TM_REDUCE_PRODUCT>(function, body);
}

DEVICE_INLINE float identity_of(tm_reduction function) {
    float value;
    with_reduction(function, [&](auto known) { value = identity<CONSTANT_OF(known)>(); });
    return value;
}
