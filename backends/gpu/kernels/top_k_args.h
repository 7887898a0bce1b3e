// Arguments of TOP_K's kernel.
#pragma once

#include "args.h"

// The loop's operands are y and x.
typedef struct gpu_top_k_args {
    gpu_array y, x;
    int64_t y_stride, x_stride, kept;
    int columns;
    uint32_t flags;
    tm_loop rows;
} gpu_top_k_args;
