// The CPU backend with some entries of its table replaced. The file that links this defines `pose`.
#pragma once

#include <tm/abi.h>

// The table as it was.
extern const tm_backend_v1 *cpu;

void pose(tm_backend_v1 *table);
