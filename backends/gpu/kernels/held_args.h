// The sizes of a chain's matmul for up to HELD_ROWS rows, whose waves hold x in their registers.
#pragma once

#include "chain_args.h"

enum {
    HELD_ROWS = 16,
    HELD_STEPS = 2, // of x, in a wave. A deeper matmul is split between blocks.
    HELD_STEP_BYTES = HELD_ROWS * STEP_COLUMNS * 2,
    HELD_NOTE_BYTES = HELD_ROWS * (2 * sizeof(float) + STEP_COLUMNS / LANE_COLUMNS * 2), // also of a step
    HELD_SLOTS = 4, // for a band's sums from each wave
    HELD_SLOT_BYTES = CHAIN_WAVES * HELD_ROWS * TILE_ROWS * sizeof(float),
};

// x's steps, and then their notes, take the place of a gemm's panels.
TM_INLINE int64_t held_bytes(int steps) {
    return (int64_t)steps * (HELD_STEP_BYTES + HELD_NOTE_BYTES);
}
