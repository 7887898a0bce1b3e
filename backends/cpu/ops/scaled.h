// Weights whose planes come down to a scale, and perhaps a zero point, for each group along a row. The inner
// loops take those directly. Any other weights with planes are read through planes.h.
#pragma once

#include "row.h"

enum { CPU_SCALED_TABLE = 2048 }; // the most scales and zero points that a row may have, together

typedef struct cpu_scaled {
    cpu_matrix first; // the matrix, or the first expert's
    int64_t expert_bytes;
    tm_planes planes;
    int64_t group, groups; // along a row
    tm_type kin;           // this and the next are as in cpu_scales
    bool streams;
} cpu_scaled;

// Whether the node is a matmul with such weights, which this instruction set has loops for.
bool cpu_scaled_find(const cpu_isa *isa, const tm_node *node, cpu_scaled *out);

// Up to CPU_PANEL rows. Their scales go in `out_scales`, which points into `tables`.
cpu_matrix cpu_scaled_rows(const cpu_isa *isa, const cpu_scaled *w, int64_t expert, int64_t row, int64_t rows,
                           float tables[CPU_PANEL * CPU_SCALED_TABLE], cpu_scales *out_scales);
