// Turns a lane's share of packed weights into matrix operands of 16-bit floats, without leaving registers.
//
// Its `lane` is one of the tile's: see tile_lanes.cuh. A tile_decoder has:
//   load_step and decode_step     what a step's chunks share: its step_bits, and from those its step_scales
//   load_chunk and decode_chunk   a chunk's chunk_bits, and from those the operands of four matrix instructions
//   chunk_bytes, SLICE_CHUNKS     as tile_chunk_bytes and tile_slice_chunks
//   WIDE                          whether a tile is a whole step, not one chunk
//   FLOATS, BF16                  whether the weights are their own operands, and whether those are bf16
//   PLANES                        whether its step_bits come from planes, not from the tiles
#pragma once

#include "tile_linear.cuh"
#include "tile_narrow.cuh"
#include "tile_planes.cuh"
#include "tile_tables.cuh"

template <tm_type TYPE> struct tile_decoder : linear_decoder<TYPE> {};
template <> struct tile_decoder<TM_TYPE_Q4_1> : offset_decoder<TM_TYPE_Q4_1> {};
template <> struct tile_decoder<TM_TYPE_Q5_1> : offset_decoder<TM_TYPE_Q5_1> {};
template <> struct tile_decoder<TM_TYPE_Q2_K> : narrow_decoder<TM_TYPE_Q2_K> {};
template <> struct tile_decoder<TM_TYPE_Q3_K> : narrow_decoder<TM_TYPE_Q3_K> {};
template <> struct tile_decoder<TM_TYPE_IQ4_NL> : iq4_decoder<TM_TYPE_IQ4_NL> {};
template <> struct tile_decoder<TM_TYPE_IQ4_XS> : iq4_decoder<TM_TYPE_IQ4_XS> {};
template <> struct tile_decoder<TM_TYPE_GGUF_MXFP4> : fp4_decoder<TM_TYPE_GGUF_MXFP4> {};
template <> struct tile_decoder<TM_TYPE_GGUF_NVFP4> : fp4_decoder<TM_TYPE_GGUF_NVFP4> {};
template <> struct tile_decoder<TM_TYPE_E2M1> : mxfp4_decoder {};
template <> struct tile_decoder<DECODER_NVFP4> : nvfp4_decoder {};
template <> struct tile_decoder<TM_TYPE_U4> : grouped_decoder<TM_TYPE_U4> {};
template <> struct tile_decoder<DECODER_LONG_U4> : long_nibbles_decoder {};
template <> struct tile_decoder<TM_TYPE_U8> : grouped_decoder<TM_TYPE_U8> {};
template <> struct tile_decoder<TM_TYPE_E4M3> : grouped_decoder<TM_TYPE_E4M3> {};
template <> struct tile_decoder<TM_TYPE_E5M2> : grouped_decoder<TM_TYPE_E5M2> {};

// load_step and decode_step, for a decoder of either kind.
template <typename Decoder, source FROM>
DEVICE_INLINE typename Decoder::step_bits load_header(const uint8_t *step, step_place at, int lane) {
    if constexpr (Decoder::PLANES)
        return Decoder::load_step(at, lane);
    else
        return Decoder::template load_step<FROM>(step, lane);
}

template <typename Decoder>
DEVICE_INLINE typename Decoder::step_scales decode_header(const typename Decoder::step_bits &bits,
                                                          step_place at, int lane) {
    if constexpr (Decoder::PLANES)
        return Decoder::decode_step(bits, *at.planes, lane);
    else
        return Decoder::decode_step(bits, lane);
}
