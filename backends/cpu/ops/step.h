// A step is one node of a plan, or several that the matmul's kernel runs together.
#pragma once

#include <tm/kit/indexer.h>
#include <tm/kit/node.h>

// A node with fixed lengths and addresses.
typedef struct cpu_op {
    tm_node node;
    const tm_planes *planes;         // by input, for those that have planes
    const struct cpu_scaled *scaled; // a matmul's weights, if they are of that kind
} cpu_op;

// What a node does in its step. Each part is a matmul of the same activations, and has the roles from MAIN on.
// Only the result of a part's last role reaches memory.
enum {
    CPU_ROLE_NORM,
    CPU_ROLE_SCALE, // multiplies the norm's result
    CPU_ROLE_MAIN,  // a step's only node, or a part's matmul, which is the gate if there is a GLU
    CPU_ROLE_UP,
    CPU_ROLE_GLU,
    CPU_ROLE_SUM,
    CPU_PART_ROLES = CPU_ROLE_SUM + 1 - CPU_ROLE_MAIN,
    CPU_PARTS = 3,
    CPU_ROLES = CPU_ROLE_MAIN + CPU_PARTS * CPU_PART_ROLES,
    CPU_NO_NODE = -1,
};

typedef struct cpu_step {
    const struct cpu_kernel *kernel;
    int part_count;
    int32_t nodes[CPU_ROLES];
    uint8_t sides[CPU_ROLES]; // for SCALE and SUM, the input that comes from outside the step
} cpu_step;

static inline int cpu_role(int part, int role) {
    return role + part * CPU_PART_ROLES;
}

static inline int cpu_last_role(const cpu_step *step, int part) {
    int role = CPU_ROLE_SUM;
    while (role > CPU_ROLE_MAIN && step->nodes[cpu_role(part, role)] == CPU_NO_NODE) role--;
    return cpu_role(part, role);
}
