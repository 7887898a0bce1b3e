// The ops that a matmul's step can take in, on values that are at hand.
#pragma once

#include "row.h"

// The node's GLU of up to CPU_CHUNK values. `y` may be either input, and `spare` has room for two chunks.
void cpu_glu(const cpu_isa *isa, const tm_node *node, const float *gate, const float *up, float *y,
             int64_t count, float *spare);
// The node's RMS_NORM of the row at these offsets in its inputs. `spare` has room for two rows, and `y` may be
// the first of them.
void cpu_normalize(const cpu_isa *isa, const tm_node *node, int64_t x_offset, int64_t weight_offset, float *y,
                   float *spare);
