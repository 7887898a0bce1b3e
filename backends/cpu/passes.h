// Running passes, one after another, on a team.
//
// A large pass is cut into a share for each thread. It is over when its shares are done, whoever has done them,
// so a thread that has lost its processor holds the others up only if it is in the middle of one. A run of
// small passes is one share.
#pragma once

#include "ops/kernel.h"
#include "team.h"

typedef struct cpu_pass {
    const cpu_step *step;
    void (*run)(const cpu_job *job);
    double work;
} cpu_pass;

typedef struct cpu_work {
    const cpu_pass *passes;
    uint32_t pass_count;
    const cpu_op *ops;
    const cpu_isa *isa;
    cpu_fault *fault;
    void *staging;
    void *memory;             // cpu_work_bytes of it
    uint64_t workspace_bytes; // of each thread's
} cpu_work;

static inline uint64_t cpu_work_bytes(const cpu_team *team, uint64_t workspace_bytes) {
    return (uint64_t)team->size * (sizeof(cpu_share) + workspace_bytes);
}

void cpu_work_run(cpu_team *team, const cpu_work *work);
