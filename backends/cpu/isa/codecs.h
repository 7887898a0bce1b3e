// Loops over the kit's formulas for the types beyond floats. They are portable C, compiled once for each
// instruction set. An array of codes gives each element whole bytes, so a sub-byte code takes one.
#pragma once

#include <tm/kit/math.h>
#include <tm/kit/quantize.h>

enum { CPU_PACK = 4 }; // sub-byte elements that make whole bytes at every width

// Columns of one row, which are cut into groups from the first on.
typedef struct cpu_groups {
    int64_t columns, group;
} cpu_groups;

typedef struct cpu_codecs {
    // From the codes of an element type that is not a float.
    void (*decode)(tm_type type, const void *from, float *to, int64_t count);
    // To those, or to an encodable block format.
    void (*encode)(tm_type type, const float *from, void *to, int64_t count);
    // Between a sub-byte array and its codes. `count` is a multiple of CPU_PACK.
    void (*unpack)(int bits, const uint8_t *from, uint8_t *to, int64_t count);
    void (*pack)(int bits, const uint8_t *from, uint8_t *to, int64_t count);
    bool (*has_nan)(const float *values, int64_t count);
    // These three do for each group what their namesakes in tm/kit/quantize.h do for an element.
    void (*range_add)(const float *x, cpu_groups groups, tm_range *ranges);
    void (*mx_scaled)(const float *x, cpu_groups groups, const uint8_t *scales, float *to);
    void (*group_scaled)(const float *x, cpu_groups groups, bool whole, const float *steps,
                         const float *zero_points, float *to);
} cpu_codecs;

extern const cpu_codecs cpu_codecs_plain, cpu_codecs_avx2, cpu_codecs_avx512;
