#include "team.h"

#include <dlfcn.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "waiting.h"

enum { MOST_THREADS = 1024, STACK_BYTES = 1 << 20, OPEN = 1 << 30 };

// ---- PyTorch's OpenMP ----

// GNU's entry points, which LLVM's and Intel's runtimes have too.
typedef struct openmp {
    void (*parallel)(void (*)(void *), void *, unsigned threads, unsigned flags);
    int (*thread_number)(void), (*processors)(void), (*usual_threads)(void);
} openmp;

static openmp host_openmp;
static pid_t openmp_process;

static void find_openmp(void) {
    // It is never closed, since we keep its functions. A failure's message must not be left for the host.
    void *torch = dlopen("libtorch_cpu.so", RTLD_LAZY | RTLD_NOLOAD);
    (void)dlerror();
    if (!torch) return;
    const openmp found = {dlsym(torch, "GOMP_parallel"), dlsym(torch, "omp_get_thread_num"),
                          dlsym(torch, "omp_get_num_procs"), dlsym(torch, "omp_get_max_threads")};
    if (found.parallel && found.thread_number && found.processors && found.usual_threads) host_openmp = found;
    openmp_process = getpid();
}

// GNU OpenMP waits for ever for threads that a fork left behind, so a child uses its own.
static bool borrows_threads(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    return pthread_once(&once, find_openmp) == 0 && host_openmp.parallel && openmp_process == getpid();
}

typedef struct call {
    cpu_member member;
    void *context;
    int threads;
} call;

static void join_from_openmp(void *argument) {
    const call *work = argument;
    work->member(work->context, host_openmp.thread_number());
}

// ---- Our own threads ----

struct cpu_pool {
    cpu_signal round;
    cpu_signal inside; // the workers that have joined the call, plus OPEN while more may
    call work;
    atomic_bool ending;
    atomic_int numbered;
    pid_t process;
    int workers;
    pthread_t handles[MOST_THREADS];
};

// Returns whether the call had no place for this thread.
static bool join_call(cpu_pool *pool, int thread) {
    unsigned inside = pool->inside.value;
    do {
        if (!(inside & OPEN)) return false;
    } while (!atomic_compare_exchange_weak(&pool->inside.value, &inside, inside + 1));
    const bool spare = thread >= pool->work.threads;
    if (!spare) pool->work.member(pool->work.context, thread);
    if (--pool->inside.value == 0) cpu_signal_wake(&pool->inside);
    return spare;
}

static void *work_for(void *argument) {
    cpu_pool *pool = argument;
    const int thread = ++pool->numbered;
    for (unsigned round = pool->round.value; !pool->ending;)
        round = cpu_signal_wait(&pool->round, round, join_call(pool, thread) ? 0 : CPU_SPINS);
    return NULL;
}

static void start_round(cpu_pool *pool) {
    pool->round.value++;
    cpu_signal_wake(&pool->round);
}

// The host's signals are for the host's threads, apart from those of a fault.
static void start_workers(cpu_pool *pool, int count) {
    static const int faults[] = {SIGBUS, SIGFPE, SIGILL, SIGSEGV};
    pthread_attr_t attributes;
    sigset_t blocked, before;
    if (pthread_attr_init(&attributes)) return;
    sigfillset(&blocked);
    for (size_t i = 0; i < sizeof faults / sizeof *faults; i++) sigdelset(&blocked, faults[i]);
    pthread_sigmask(SIG_SETMASK, &blocked, &before);
    size_t bytes = 0;
    if (pthread_attr_getstacksize(&attributes, &bytes) || bytes < STACK_BYTES)
        pthread_attr_setstacksize(&attributes, STACK_BYTES);
    while (pool->workers < count && !pthread_create(&pool->handles[pool->workers], &attributes, work_for, pool))
        pool->workers++;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_attr_destroy(&attributes);
}

void cpu_team_release(cpu_team *team) {
    cpu_pool *pool = team->pool;
    if (pool && pool->process == getpid()) {
        pool->ending = true;
        start_round(pool);
        for (int i = 0; i < pool->workers; i++) pthread_join(pool->handles[i], NULL);
    }
    free(pool);
    team->pool = NULL;
}

// ---- Either ----

static int count_processors(void) {
    cpu_set_t allowed[8]; // the system refuses a set with fewer places than it has processors
    return sched_getaffinity(0, sizeof allowed, allowed) ? 1 : CPU_COUNT_S(sizeof allowed, allowed);
}

void cpu_team_resize(cpu_team *team, uint32_t wanted) {
    // An OpenMP runtime may have bound this thread to one processor, and knows how many there were.
    const bool borrows = borrows_threads();
    const int64_t most = tm_min(borrows ? host_openmp.processors() : count_processors(), MOST_THREADS);
    const char *usual = getenv("OMP_NUM_THREADS");
    int64_t count = wanted;
    if (!count) count = borrows ? host_openmp.usual_threads() : usual ? strtol(usual, NULL, 10) : 0;
    team->size = (int)(count > 0 ? tm_min(count, most) : most);
}

int cpu_team_gather(cpu_team *team) {
    if (team->size == 1 || borrows_threads()) return team->size;
    if (team->pool && team->pool->process != getpid()) cpu_team_release(team); // a fork left its threads behind
    if (!team->pool) {
        void *memory;
        if (posix_memalign(&memory, _Alignof(cpu_pool), sizeof(cpu_pool))) return 1;
        team->pool = memory;
        *team->pool = (cpu_pool){.process = getpid()};
    }
    if (team->pool->workers < team->size - 1) start_workers(team->pool, team->size - 1);
    return (int)tm_min(team->size, 1 + team->pool->workers);
}

void cpu_team_run(cpu_team *team, int threads, cpu_member member, void *context) {
    call work = {member, context, threads};
    cpu_pool *pool = team->pool;
    if (threads == 1) {
        member(context, 0);
    } else if (!pool) {
        host_openmp.parallel(join_from_openmp, &work, (unsigned)threads, 0);
    } else {
        pool->work = work;
        pool->inside.value = OPEN;
        start_round(pool);
        member(context, 0);
        for (unsigned inside = atomic_fetch_sub(&pool->inside.value, OPEN) - OPEN; inside;)
            inside = cpu_signal_wait(&pool->inside, inside, CPU_SPINS);
    }
}

typedef struct tasks {
    void (*task)(const void *context, int64_t number);
    const void *context;
    int64_t count;
    _Atomic int64_t next;
} tasks;

static void take_tasks(void *context, int thread) {
    (void)thread;
    tasks *all = context;
    for (int64_t number; (number = all->next++) < all->count;) all->task(all->context, number);
}

void cpu_team_share(cpu_team *team, int64_t count, void (*task)(const void *context, int64_t number),
                    const void *context) {
    tasks all = {task, context, count, 0};
    cpu_team_run(team, count > 1 ? cpu_team_gather(team) : 1, take_tasks, &all);
}
