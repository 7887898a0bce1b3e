// How a step is run: as passes that a team of threads share.
//
// A pass cuts its work into tasks by the shapes alone and gives each output element to one task, so the bits
// do not depend on the number of threads.
#pragma once

#include <stdatomic.h>

#include <tm/kit/loop.h>

#include "../isa/isa.h"
#include "step.h"

// The first bad index that a stream's work has met since it was last reported.
typedef struct cpu_fault {
    atomic_bool raised;
    int64_t index;
} cpu_fault;

static inline void cpu_fault_raise(cpu_fault *fault, int64_t index) {
    if (!atomic_exchange(&fault->raised, true)) fault->index = index;
}

// The index if it is below `count`, or -1 for padding or a fault.
static inline int64_t cpu_check_index(cpu_fault *fault, const tm_rows_params *params, int64_t index,
                                      int64_t count) {
    if (tm_rows_is_padding(params, index)) return -1;
    if (index >= 0 && index < count) return index;
    cpu_fault_raise(fault, index);
    return -1;
}

// What threads have taken of one share of the passes. Starts as zeros.
typedef struct cpu_share {
    _Alignas(CPU_CACHE_LINE) atomic_uint taken_until; // the pass after the last that it was taken in
    _Atomic uint64_t
        ranges; // the latest pass in the high half, and in the low how many of its ranges are taken
} cpu_share;

// One share of a pass.
typedef struct cpu_job {
    const tm_node *node;     // with an output that is not empty
    const tm_planes *planes; // this and the next are as in cpu_op
    const struct cpu_scaled *scaled;
    const cpu_step *step;
    const cpu_op *ops; // that the step's nodes number
    const cpu_isa *isa;
    cpu_fault *fault;
    void *staging;    // shared by the threads and by the step's passes
    float *workspace; // this thread's own
    int share, share_count;
    cpu_share *shares; // NULL unless a thread that runs out of tasks takes those of others
    uint32_t pass;
} cpu_job;

// The job as the node in one role of its step sees it.
static inline cpu_job cpu_job_for(const cpu_job *job, int role) {
    cpu_job result = *job;
    result.node = &job->ops[job->step->nodes[role]].node;
    result.planes = job->ops[job->step->nodes[role]].planes;
    result.scaled = job->ops[job->step->nodes[role]].scaled;
    return result;
}

enum { CPU_READ_STREAMS = 2 };

// Runs of memory of one length. Any that are missing are NULL, and come last.
typedef struct cpu_reads {
    const void *starts[CPU_READ_STREAMS];
    int64_t bytes;
} cpu_reads;

// Lengths that are only declared can multiply past 2^64, so these are doubles. None shrinks as a length grows.
typedef struct cpu_needs {
    double staging_bytes, workspace_floats;
    double prepare_work, work; // roughly, in simple operations on an element
} cpu_needs;

typedef struct cpu_kernel {
    cpu_needs (*needs)(const tm_node *node);
    void (*prepare)(const cpu_job *job); // a pass before `run`, if there is any `prepare_work`
    void (*run)(const cpu_job *job);
    cpu_reads (*foresee)(const cpu_job *job); // optional: weights that `run` will read first
} cpu_kernel;

extern const cpu_kernel cpu_attention, cpu_compare, cpu_copy, cpu_elementwise, cpu_expert_matmul, cpu_gather,
    cpu_matmul, cpu_paged_write, cpu_quantize, cpu_reduce, cpu_rms_norm, cpu_rope, cpu_scan, cpu_scatter,
    cpu_softmax, cpu_top_k;

// NULL for an op that this backend does not have.
const cpu_kernel *cpu_kernel_of(tm_opcode code);

typedef struct cpu_tasks {
    int64_t next, end;
    int multiple; // of which ranges should have their lengths, or 0
    int finished; // the shares that this thread has seen the end of
} cpu_tasks;

// A share's own tasks out of `count`. They are adjacent, so that a thread's reads run on from one to the next.
cpu_tasks cpu_tasks_of(const cpu_job *job, int share, int64_t count);

// Takes this thread's next range of tasks out of `count`, or returns false. `tasks` starts as zeros, but for
// `multiple`.
bool cpu_claim(const cpu_job *job, int64_t count, cpu_tasks *tasks);

// Runs the statement that follows for this thread's share of the tasks. A pass uses it once.
#define CPU_FOR_EACH(task, job, count)                                                                         \
    for (cpu_tasks tasks = {0}; cpu_claim(job, count, &tasks);)                                                \
        for (int64_t task = tasks.next; (task) < tasks.end; (task)++)
