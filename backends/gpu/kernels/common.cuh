// What all kernels share: reductions over a block, and reading any operand.
#pragma once

#include "args.h"
#include "fragments.cuh"
#include "team.cuh"

DEVICE_INLINE void start_in_order() {
    let_next_kernel_start();
    wait_for_previous_kernel();
}

DEVICE_INLINE int64_t grid_thread() {
    return (int64_t)blockIdx.x * blockDim.x + threadIdx.x;
}

DEVICE_INLINE int64_t grid_threads() {
    return (int64_t)gridDim.x * blockDim.x;
}

DEVICE_INLINE int64_t quotient(int64_t a, int64_t b) {
    return tm_quotient(a, b);
}

template <bool MAX> DEVICE_INLINE float block_reduce(float value) {
    __shared__ float of_wave[1024 / WAVE];
    return team_reduce<whole_block, MAX>(value, of_wave);
}

struct four {
    float of[4];
};

#include "tile_reader.cuh"

template <tm_type TYPE> DEVICE_INLINE four decode_block_four(gpu_array array, int64_t index) {
    const int first = (int)(index & (tm_format_of(TYPE).elements - 1) & ~3);
    const uint8_t *block = array.data + tm_bytes_of(TYPE, index - first);
    four values;
#pragma unroll
    for (int i = 0; i < 4; i++) values.of[i] = tm_element_load(TYPE, block, first + i);
    return values;
}

static __device__ __noinline__ four decode_block_four(gpu_array array, int64_t index) {
    switch (array.type) {
#define DECODE(id, ...)                                                                                        \
    case TM_TYPE_##id: return decode_block_four<TM_TYPE_##id>(array, index);
        TM_BLOCK_FORMATS(DECODE)
#undef DECODE
    default: return {};
    }
}

// Four elements from a multiple of four in a block array, or in a tiled matrix.
DEVICE_INLINE four decode_four(gpu_array array, int64_t index) {
    return array.tiled_rows ? decode_tiled_four(array, index) : decode_block_four(array, index);
}

// Loads `count` floats, at most four, and gives zeros for the rest.
DEVICE_INLINE four float_load_four(gpu_array array, int64_t index, int64_t stride, int64_t count) {
    const bool whole = stride == 1 && count >= 4;
    if (array.type == TM_TYPE_F32) {
        const float *from = (const float *)array.data + index;
        if (whole && (uintptr_t)from % 16 == 0) {
            const float4 vector = *(const float4 *)from;
            return {{vector.x, vector.y, vector.z, vector.w}};
        }
    } else if (const uint16_t *from = (const uint16_t *)array.data + index; whole && (uintptr_t)from % 8 == 0) {
        const ushort4 vector = *(const ushort4 *)from;
        if (array.type == TM_TYPE_F16)
            return {{tm_f16_decode(vector.x), tm_f16_decode(vector.y), tm_f16_decode(vector.z),
                     tm_f16_decode(vector.w)}};
        return {{tm_bf16_decode(vector.x), tm_bf16_decode(vector.y), tm_bf16_decode(vector.z),
                 tm_bf16_decode(vector.w)}};
    }
    four values;
#pragma unroll
    for (int i = 0; i < 4; i++)
        values.of[i] = i < count ? tm_float_load(array.type, array.data, index + i * stride) : 0;
    return values;
}

// The same from any array. Blocks and tiles have rows of whole fours, so `index` is the start of one.
DEVICE_INLINE four load_four(gpu_array array, int64_t index, int64_t stride, int64_t count) {
    if (array.type <= TM_TYPE_BF16 && !array.tiled_rows) return float_load_four(array, index, stride, count);
    return count > 0 ? decode_four(array, index) : four{};
}

DEVICE_INLINE void float_store_four(gpu_array array, int64_t index, int64_t stride, int64_t count,
                                    four values) {
    const bool whole = stride == 1 && count >= 4;
    const float *v = values.of;
    if (array.type == TM_TYPE_F32) {
        float *to = (float *)array.data + index;
        if (whole && (uintptr_t)to % 16 == 0) {
            *(float4 *)to = {v[0], v[1], v[2], v[3]};
            return;
        }
    } else if (uint16_t *to = (uint16_t *)array.data + index; whole && (uintptr_t)to % 8 == 0) {
        *(uint2 *)to = array.type == TM_TYPE_F16 ? uint2{pair_of<false>(v[0], v[1]), pair_of<false>(v[2], v[3])}
                                                 : uint2{pair_of<true>(v[0], v[1]), pair_of<true>(v[2], v[3])};
        return;
    }
#pragma unroll
    for (int i = 0; i < 4; i++)
        if (i < count) tm_float_store(array.type, array.data, index + i * stride, v[i]);
}

DEVICE_INLINE void raise_fault(volatile gpu_fault *fault, int64_t index) {
    fault->index = index;
    __threadfence_system();
    fault->raised = 1;
}

// Adds the table row that an index names to `offset`. Returns false if it names none.
DEVICE_INLINE bool add_table_row(const gpu_lookup &lookup, int64_t index, int64_t &offset) {
    if (tm_rows_is_padding(&lookup.params, index)) return false;
    if (index >= 0 && index < lookup.table_rows) {
        offset += index * lookup.table_stride;
        return true;
    }
    raise_fault(lookup.fault, index);
    return false;
}

DEVICE_INLINE bool look_up(const gpu_lookup &lookup, int64_t at, int64_t &offset) {
    return add_table_row(lookup, tm_index_load(lookup.indices.type, lookup.indices.data, at), offset);
}

// Powers of two that bring values of size `peak` to just under the top of f16's range, and back.
struct range_shift {
    float into, back;
};

DEVICE_INLINE range_shift shift_for(float peak) {
    const uint32_t exponent = max(__float_as_uint(peak) >> 23 & 0xff, 15U);
    return {__uint_as_float((268 - exponent) << 23), __uint_as_float((exponent - 14) << 23)};
}
