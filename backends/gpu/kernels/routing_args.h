// The arguments of the small kernels around the experts' matmuls.
#pragma once

#include "args.h"

// Rows of floats, whose elements are adjacent.
typedef struct gpu_rows {
    gpu_array array;
    int64_t stride;
} gpu_rows;

enum { ROUTER_SQUARE = 8, ROUTER_MAX_THREADS = 1024, ROUTE_MAX_COLUMNS = 1024, ROUTE_SHARED_BYTES = 9 << 10 };

// y = x times w, plus `addend`. x may first have `residual` added, and be normalized and weighted. Those
// two results are stored if they are wanted.
typedef struct gpu_router_args {
    gpu_rows y, x, w, addend, residual, sum, normalized;
    gpu_array norm_weight;
    int rows, columns, depth;
    bool normalizes;
    bool direct; // the fours of x, w, residual and norm_weight are aligned
    float epsilon;
} gpu_router_args;

enum { ROUTE_AS_IS, ROUTE_SOFTMAX, ROUTE_SIGMOID, ROUTE_SHARES };

// For each row: a function of x, its TOP_K, and a function of the values that the first `chosen` name.
typedef struct gpu_route_args {
    gpu_array x, order, weights; // `order` may be absent, and `weights` is dense
    int64_t x_strides[2], order_strides[2];
    int columns, listed, chosen;
    uint32_t flags;
    int before, after;               // ROUTE_*
    float scale_before, scale_after; // of a softmax
    tm_unary_params clamp, affine;   // of the sum that shares are of, and of the weights
} gpu_route_args;

// y[t] = sum(terms[t, c] * weights[t, c]) + addend[t], over the first `chosen` c.
typedef struct gpu_mix_args {
    gpu_rows y, addend;
    gpu_array terms, weights;
    int64_t term_strides[2], weight_strides[2];
    int columns, chosen;
} gpu_mix_args;
