// Arguments of QUANTIZE's kernels.
#pragma once

#include <tm/kit/quantize.h>

#include "walk_args.h"

typedef struct gpu_quantizer {
    tm_type element;
    tm_limits limits;
    tm_scale_rule rule;
    tm_type scale_type, zero_type; // the second is TM_TYPE_NONE without zero points
    uint8_t *scales, *zeros;
    int32_t makes_scales, makes_zeros; // and does not read them
    int32_t has_outer, makes_outer;
    float *outer;
    const float *finite_peak; // what the outer scale is made from
} gpu_quantizer;

enum { SHORT_GROUP = PIECE_LENGTH / 2 };

// A piece is in one group, or else is two short ones. If planes are made, a crew holds a whole group.
typedef struct gpu_quantize_args {
    gpu_walk walk;
    gpu_crew crew;
    int32_t piece_groups;
    gpu_track y, x;
    gpu_lead lead;
    uint32_t nan_code;
    gpu_quantizer quantizer;
    gpu_plane_track scales, zeros;
} gpu_quantize_args;

// These two formats have the most arithmetic for their bytes, so each has kernels of its own.

TM_INLINE void assume_nvfp4(gpu_quantize_args *args) {
    gpu_quantizer *quantizer = &args->quantizer;
    quantizer->element = TM_TYPE_E2M1;
    quantizer->scale_type = TM_TYPE_E4M3;
    quantizer->zero_type = TM_TYPE_NONE;
    quantizer->makes_scales = true;
    quantizer->makes_zeros = false;
    args->y.bits = 4;
    args->piece_groups = 2;
}

TM_INLINE void assume_nibbles_with_zeros(gpu_quantize_args *args) {
    gpu_quantizer *quantizer = &args->quantizer;
    quantizer->element = quantizer->zero_type = TM_TYPE_U4;
    quantizer->makes_scales = quantizer->makes_zeros = true;
    quantizer->has_outer = false;
    args->y.bits = args->zeros.bits = 4;
    args->piece_groups = 1;
}

TM_INLINE void assume_quantize_matrix(gpu_quantize_args *args, int team_shift, int stack_shift) {
    assume_matrix(&args->walk, team_shift, stack_shift);
    assume_no_gaps(&args->y);
    assume_no_gaps(&args->x);
}

TM_INLINE void assume_quantize_rows(gpu_quantize_args *args) {
    assume_quantize_matrix(args, MAX_TEAM_SHIFT, 0);
    args->quantizer.has_outer = false;
    args->piece_groups = 1;
}

TM_INLINE void assume_nvfp4_rows(gpu_quantize_args *args) {
    assume_quantize_matrix(args, MAX_TEAM_SHIFT, 0);
    assume_nvfp4(args);
}

TM_INLINE void assume_nibble_rows(gpu_quantize_args *args) {
    assume_quantize_rows(args);
    assume_nibbles_with_zeros(args);
}

TM_INLINE void assume_signed_nibble_rows(gpu_quantize_args *args) {
    assume_quantize_rows(args);
    args->quantizer.element = TM_TYPE_I4;
    args->quantizer.zero_type = TM_TYPE_NONE;
    args->quantizer.makes_zeros = false;
    args->y.bits = 4;
}

// FP8 in groups of 128 x 128, which are never flat.
TM_INLINE void assume_square_rows(gpu_quantize_args *args) {
    assume_quantize_matrix(args, 2, 7);
    args->quantizer.element = TM_TYPE_E4M3;
    args->quantizer.zero_type = TM_TYPE_NONE;
    args->quantizer.makes_zeros = args->quantizer.has_outer = false;
    args->y.bits = 8;
    args->piece_groups = 1;
}
