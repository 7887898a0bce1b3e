// The threads that work for a stream. They are its own, unless the process has loaded PyTorch. Its OpenMP
// threads spin between its ops, so ours would only compete with them.
#pragma once

#include <stdint.h>

typedef struct cpu_pool cpu_pool;

// Starts as zeros.
typedef struct cpu_team {
    int size;       // the most threads that work, the caller included
    cpu_pool *pool; // made when it is first needed
} cpu_team;

// To `wanted`, or the default for 0, but no more than the processors that this thread may run on.
void cpu_team_resize(cpu_team *team, uint32_t wanted);
void cpu_team_release(cpu_team *team);

// Starts the threads that are missing, and returns how many there are. Any that the system refuses are done
// without.
int cpu_team_gather(cpu_team *team);

// The caller is thread 0. Each other one, of those just gathered, may join late, twice or never, so a member
// takes whatever work is left, and returns only when none is. All that have joined have returned before this
// does.
typedef void (*cpu_member)(void *context, int thread);
void cpu_team_run(cpu_team *team, int threads, cpu_member member, void *context);

// Calls `task` for each number below `count`.
void cpu_team_share(cpu_team *team, int64_t count, void (*task)(const void *context, int64_t number),
                    const void *context);
