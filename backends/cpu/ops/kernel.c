#include "kernel.h"

// Enough for a slow thread to shed work, and few enough that claims cost little.
enum { RANGES_PER_SHARE = 32 };

const cpu_kernel *cpu_kernel_of(tm_opcode code) {
    switch (code) {
    case TM_OP_COPY: return &cpu_copy;
    case TM_OP_UNARY:
    case TM_OP_BINARY:
    case TM_OP_GLU: return &cpu_elementwise;
    case TM_OP_RMS_NORM: return &cpu_rms_norm;
    case TM_OP_ROPE: return &cpu_rope;
    case TM_OP_SOFTMAX: return &cpu_softmax;
    case TM_OP_GATHER: return &cpu_gather;
    case TM_OP_SCATTER: return &cpu_scatter;
    case TM_OP_MATMUL: return &cpu_matmul;
    case TM_OP_ATTENTION:
    case TM_OP_PAGED_ATTENTION: return &cpu_attention;
    case TM_OP_QUANTIZE: return &cpu_quantize;
    case TM_OP_REDUCE: return &cpu_reduce;
    case TM_OP_SCAN: return &cpu_scan;
    case TM_OP_COMPARE: return &cpu_compare;
    case TM_OP_EXPERT_MATMUL: return &cpu_expert_matmul;
    case TM_OP_TOP_K: return &cpu_top_k;
    case TM_OP_PAGED_WRITE: return &cpu_paged_write;
    default: return NULL;
    }
}

cpu_tasks cpu_tasks_of(const cpu_job *job, int share, int64_t count) {
    return (cpu_tasks){.next = count * share / job->share_count, .end = count * (share + 1) / job->share_count};
}

// The number of the share's next range, or -1 if all `count` are taken.
static int64_t take_range(cpu_share *share, uint32_t pass, int64_t count) {
    const uint64_t none = (uint64_t)pass << 32;
    uint64_t seen = atomic_load_explicit(&share->ranges, memory_order_relaxed), taken;
    do {
        taken = seen > none ? seen - none : 0;
        if (taken >= (uint64_t)count) return -1;
    } while (!atomic_compare_exchange_weak_explicit(&share->ranges, &seen, none + taken + 1,
                                                    memory_order_relaxed, memory_order_relaxed));
    return (int64_t)taken;
}

bool cpu_claim(const cpu_job *job, int64_t count, cpu_tasks *tasks) {
    if (!job->shares) {
        if (tasks->finished) return false;
        *tasks = cpu_tasks_of(job, job->share, count);
        tasks->finished = 1;
        return true;
    }
    const int64_t length =
        tm_round_up(tm_ceil_div(tm_max(count, 1), (int64_t)job->share_count * RANGES_PER_SHARE),
                    tm_max(tasks->multiple, 1));
    for (; tasks->finished < job->share_count; tasks->finished++) {
        const int share = (job->share + tasks->finished) % job->share_count;
        const cpu_tasks all = cpu_tasks_of(job, share, count);
        const int64_t range =
            take_range(&job->shares[share], job->pass, tm_ceil_div(all.end - all.next, length));
        if (range < 0) continue;
        tasks->next = all.next + range * length;
        tasks->end = tm_min(tasks->next + length, all.end);
        return true;
    }
    return false;
}
