// Every kernel, by the file that has it.
#pragma once

// clang-format off
#define GPU_KERNELS(X)                                                                                         \
    X(map) X(map_short) X(move) X(cast) X(decode_blocks) X(decode_tiles) X(encode_blocks)                      \
    X(cast_flat) X(decode_blocks_flat) X(encode_blocks_flat) X(quantize_flat)                                  \
    X(cast_rows) X(quantize_rows) X(quantize_nvfp4_rows) X(quantize_square_rows)                               \
    X(quantize_nibble_rows) X(quantize_signed_nibble_rows)                                                     \
    X(quantize) X(quantize_nvfp4) X(quantize_nibbles) X(reduce_rows) X(reduce_columns)                         \
    X(spill) X(general_map) X(general_encode) X(general_scales) X(general_fold) X(general_compare)             \
    X(scan_rows) X(scan_columns) X(compare)                                                                    \
    X(rms_norm) X(rms_norm_held) X(softmax) X(softmax_held)                                                    \
    X(matmul_dots) X(matmul_squares)                                                                           \
    X(top_k) X(top_k_merge) X(router_dots) X(router_squares) X(route) X(mix)                                   \
    X(expert_matvec) X(expert_matvec_planes)                                                                   \
    X(expert_sort) X(expert_prepare) X(expert_gemm) X(expert_gemm_planes)                                      \
    X(pack) X(unpack)                                                                                          \
    X(rotate)                                                                                                  \
    X(matvec) X(matvec_planes)                                                                                 \
    X(gemm_prepare) X(gemm_16) X(gemm_64) X(gemm_finish)                                                       \
    X(decode_f16_64) X(decode_f16_128) X(decode_bf16_64) X(decode_bf16_128)                                    \
    X(paged_write) X(paged_survey) X(paged_finish)                                                             \
    X(paged_decode_f16_64) X(paged_decode_f16_128) X(paged_decode_bf16_64) X(paged_decode_bf16_128)            \
    X(paged_decode_fp8_64) X(paged_decode_fp8_128)                                                             \
    X(paged_f16_few) X(paged_bf16_few) X(paged_f16_many) X(paged_bf16_many)                                    \
    X(attention_classify) X(attention_finish)                                                                  \
    X(attention_f16_64_few) X(attention_bf16_64_few) X(attention_f16_128_few) X(attention_bf16_128_few)        \
    X(attention_f16_256_few) X(attention_bf16_256_few)                                                         \
    X(attention_f16_64_many) X(attention_bf16_64_many) X(attention_f16_128_many) X(attention_bf16_128_many)

// Only some GPUs have these: see chain_args.h.
#define GPU_CHAIN_KERNELS(X)                                                                                   \
    X(chain_matvec) X(chain_8) X(chain_16) X(chain_32) X(chain_64) X(chain_128) X(chain_128_planes)
// And these, for the blocks of attention that take the most registers and shared memory.
#define GPU_TALL_KERNELS(X)                                                                                    \
    X(attention_f16_256_many) X(attention_bf16_256_many)                                                       \
    X(attention_f16_64_most) X(attention_bf16_64_most) X(attention_f16_128_most) X(attention_bf16_128_most)    \
    X(attention_f16_64_grouped) X(attention_bf16_64_grouped)                                                   \
    X(attention_f16_128_grouped) X(attention_bf16_128_grouped)                                                 \
    X(paged_f16_64_grouped) X(paged_bf16_64_grouped) X(paged_f16_128_grouped) X(paged_bf16_128_grouped)
// clang-format on
