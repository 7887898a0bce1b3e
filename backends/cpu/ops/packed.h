// The packed layout. A matrix of blocks keeps its rows in the bands of ../isa/bands.h, and any that are left
// over as they are. Other matrices keep their plain layout. So a matrix takes the same memory either way.
#pragma once

#include <tm/kit/operand.h>

#include "../isa/bands.h"

// How many of each matrix's rows are in bands.
static inline int64_t cpu_banded_rows(const tm_operand *operand) {
    const bool banded = operand->layout == TM_LAYOUT_PACKED && tm_is_block(operand->type);
    return banded ? tm_length(operand, 1) / CPU_BAND * CPU_BAND : 0;
}

// These move any bytes of an operand that has bands. `place` is where they would start if it were not packed.
// Threads may write different blocks at once.
void cpu_packed_load(const tm_operand *operand, const uint8_t *place, uint8_t *to, int64_t bytes);
void cpu_packed_store(const tm_operand *operand, uint8_t *place, const uint8_t *from, int64_t bytes);
