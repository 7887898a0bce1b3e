#include "passes.h"

#include "waiting.h"

enum {
    SHARED_WORK = 8192,    // below this, waking or waiting for other threads costs more than they save
    UNEVEN_WORK = 1 << 16, // from this much a share, threads drift far enough apart to repay helping each other
    PATIENCE = 128,        // spins before looking for shares that no thread has come for
    FORESEEN_BYTES = 128 << 10, // of each run of weights, that a waiting thread fetches
    SPIN_PREFETCH_BYTES = 512,  // of those, between two looks at whether the wait is over
};

typedef struct progress {
    cpu_signal pass; // the first that is not over
    _Alignas(CPU_CACHE_LINE) atomic_int shares_done;
    _Alignas(CPU_CACHE_LINE) const cpu_work *work;
    int threads;
} progress;

typedef struct member {
    progress *all;
    int thread;
    bool covers;       // it did another's share of the last pass, so that one is probably away
    uint32_t foreseen; // the pass that `reads` are of
    cpu_reads reads;
} member;

static bool is_shared(const progress *all, uint32_t pass) {
    return all->threads > 1 && all->work->passes[pass].work >= SHARED_WORK;
}

static cpu_job job_of(const member *self, uint32_t pass, int share) {
    const cpu_work *work = self->all->work;
    const cpu_step *step = work->passes[pass].step;
    const int shares = is_shared(self->all, pass) ? self->all->threads : 1;
    char *workspaces = (char *)((cpu_share *)work->memory + self->all->threads);
    const cpu_job job = {
        .step = step,
        .ops = work->ops,
        .isa = work->isa,
        .fault = work->fault,
        .staging = work->staging,
        .workspace = (float *)(workspaces + (uint64_t)self->thread * work->workspace_bytes),
        .share = share,
        .share_count = shares,
        .shares = shares > 1 && work->passes[pass].work >= (double)UNEVEN_WORK * shares ? work->memory : NULL,
        .pass = pass};
    return cpu_job_for(&job, CPU_ROLE_MAIN);
}

static void run_pass(const member *self, uint32_t pass, int share) {
    const cpu_job job = job_of(self, pass, share);
    self->all->work->passes[pass].run(&job);
}

// Does the share, unless some thread already has.
static bool take_share(member *self, uint32_t pass, int share) {
    progress *all = self->all;
    atomic_uint *taken = &((cpu_share *)all->work->memory)[share].taken_until;
    unsigned until = *taken;
    if (until > pass || !atomic_compare_exchange_strong(taken, &until, pass + 1)) return false;
    if (is_shared(all, pass)) {
        run_pass(self, pass++, share);
        if (++all->shares_done < all->threads) return true;
        atomic_store_explicit(&all->shares_done, 0, memory_order_relaxed);
    } else {
        for (; pass < all->work->pass_count && !is_shared(all, pass); pass++) run_pass(self, pass, 0);
    }
    all->pass.value = pass;
    cpu_signal_wake(&all->pass);
    return true;
}

// Finds what this thread will read first in the next pass that can tell, unless it already has.
static void foresee(member *self, uint32_t pass) {
    const cpu_work *work = self->all->work;
    if (self->foreseen > pass) return;
    self->reads.bytes = 0;
    for (self->foreseen = pass + 1; self->foreseen < work->pass_count; self->foreseen++) {
        const cpu_pass *next = &work->passes[self->foreseen];
        const cpu_kernel *kernel = next->step->kernel;
        if (!kernel->foresee || next->run != kernel->run || !is_shared(self->all, self->foreseen)) continue;
        const cpu_job job = job_of(self, self->foreseen, self->thread);
        self->reads = kernel->foresee(&job);
        self->reads.bytes = tm_min(self->reads.bytes, FORESEEN_BYTES);
        return;
    }
}

// Spins until the pass is over, or returns false. Meanwhile the memory would be idle, so this fetches weights.
static bool spin(member *self, uint32_t pass, int spins) {
    const cpu_signal *signal = &self->all->pass;
    if (signal->value != pass) return true;
    foresee(self, pass);
    for (cpu_reads *reads = &self->reads; spins > 0 && reads->bytes > 0; spins--) {
        for (int i = 0; i < CPU_READ_STREAMS && reads->starts[i]; i++) {
            cpu_prefetch_far(reads->starts[i], 0, SPIN_PREFETCH_BYTES);
            reads->starts[i] = (const void *)((uintptr_t)reads->starts[i] + SPIN_PREFETCH_BYTES);
        }
        reads->bytes -= SPIN_PREFETCH_BYTES;
        if (cpu_signal_spin(signal, pass, 1)) return true;
    }
    return cpu_signal_spin(signal, pass, spins);
}

static void run_passes(void *context, int thread) {
    progress *all = context;
    member self = {.all = all, .thread = thread};
    for (uint32_t pass = all->pass.value; pass < all->work->pass_count; pass = all->pass.value) {
        const int shares = is_shared(all, pass) ? all->threads : 1;
        if (thread < shares) take_share(&self, pass, thread);
        if (spin(&self, pass, self.covers ? 0 : PATIENCE)) continue;
        self.covers = false;
        for (int i = 1; i <= shares; i++) self.covers |= take_share(&self, pass, (thread + i) % shares);
        if (!spin(&self, pass, CPU_SPINS)) cpu_signal_wait(&all->pass, pass, 0);
    }
}

void cpu_work_run(cpu_team *team, const cpu_work *work) {
    progress all = {.work = work, .threads = team->size};
    uint32_t first_shared = 0;
    while (first_shared < work->pass_count && !is_shared(&all, first_shared)) first_shared++;
    all.threads = first_shared < work->pass_count ? cpu_team_gather(team) : 1;
    memset(work->memory, 0, (size_t)all.threads * sizeof(cpu_share));
    cpu_team_run(team, all.threads, run_passes, &all);
}
