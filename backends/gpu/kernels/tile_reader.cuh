// Reading a few elements of a tiled matrix, for kernels other than the products. Part of common.cuh.
#pragma once

// Where an element is in a stack of matrices.
struct tiled_place {
    int64_t band;
    int row, column; // in the band
};

DEVICE_INLINE tiled_place tiled_place_of(gpu_array array, int64_t index) {
    const int64_t line = quotient(index, array.tiled_columns), matrix = quotient(line, array.tiled_rows);
    const uint32_t row = (uint32_t)(line - matrix * array.tiled_rows);
    return {matrix * (((uint32_t)array.tiled_rows + TILE_ROWS - 1) / TILE_ROWS) + row / TILE_ROWS,
            (int)(row % TILE_ROWS),
            (int)(index - line * array.tiled_columns) & INT32_MAX}; // the mask spares `%` its case of a sign
}

DEVICE_INLINE const uint8_t *tile_at(tm_type type, gpu_array array, tiled_place at) {
    return array.data + at.band * band_bytes(type, array.tiled_columns) +
           tile_offset(type, array.tiled_columns, 0, at.column);
}

// The bits of an element, of a type that is not a block format.
DEVICE_INLINE uint32_t tiled_element_code(gpu_array array, int64_t index) {
    const tiled_place at = tiled_place_of(array, index);
#define CODE_AS(type) tile_code(type, tile_at(type, array, at), at.row, at.column % CHUNK_COLUMNS)
    switch (array.type) {
    case TM_TYPE_F16:
    case TM_TYPE_BF16: return CODE_AS(TM_TYPE_F16);
    case TM_TYPE_E2M1: return CODE_AS(TM_TYPE_E2M1);
    case TM_TYPE_U4:
    case TM_TYPE_I4: return CODE_AS(TM_TYPE_U4);
    default: return CODE_AS(TM_TYPE_U8);
    }
#undef CODE_AS
}

template <tm_type TYPE, int COUNT>
DEVICE_INLINE void decode_in_tile(gpu_array array, tiled_place at, float *values) {
    const tm_format format = tm_format_of(TYPE);
    const uint8_t *tile = tile_at(TYPE, array, at);
    const int inner = at.column & (tile_columns(TYPE) - COUNT);
    uint8_t header[TM_MAX_HEADER_BYTES];
#pragma unroll
    for (int i = 0; i < format.header_bytes; i++)
        header[i] = tile[tile_header_byte(TYPE, at.row, inner / format.elements, i)];
    const tm_scaling scaling =
        tm_is_block(TYPE) ? tm_block_scaling(TYPE, header, inner % format.elements) : tm_scaling{};
#pragma unroll
    for (int i = 0; i < COUNT; i++) {
        const uint16_t code = (uint16_t)tile_code(TYPE, tile, at.row, inner | i);
        values[i] = format.kind == TM_CLASS_FLOAT ? tm_float_load(TYPE, &code, 0)
                    : !tm_is_block(TYPE)          ? tm_element_decode(TYPE, code)
                                                  : tm_code_value(TYPE, scaling, code);
    }
}

// COUNT elements from a multiple of COUNT, planes not applied.
template <int COUNT> DEVICE_INLINE void decode_tiled(gpu_array array, tiled_place at, float *values) {
    switch (array.type) {
#define DECODE(type)                                                                                           \
    case type: return decode_in_tile<type, COUNT>(array, at, values);
        TILED_TYPES(DECODE)
#undef DECODE
    default: return;
    }
}

// Not inlined: one copy of all the decoders serves a whole kernel.
static __device__ __noinline__ four decode_tiled_four(gpu_array array, int64_t index) {
    four values = {};
    decode_tiled<4>(array, tiled_place_of(array, index), values.of);
    return values;
}
