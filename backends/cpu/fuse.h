// Grouping a plan's nodes into steps.
#pragma once

#include <tm/kit/program.h>

#include "ops/kernel.h"

// A step of one node. Its kernel is NULL if this backend does not have the op.
cpu_step cpu_step_of(const tm_node *node, int32_t index);

// Makes up to a step for each node, and places the temporaries that still need memory.
tm_status cpu_fuse(tm_program *program, cpu_step *out_steps, uint32_t *out_count);
