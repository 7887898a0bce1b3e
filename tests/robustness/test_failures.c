// Fails each allocation of a whole session in turn, and on the stand-in each call to the driver. The call that
// meets a failure must give a status and a cause, or cope; it must work when it is made again; and the session
// must end with the right result and nothing left over.
#include <errno.h>
#include <pthread.h>
#include <unistd.h>

#include "workload.h"

// ---- The allocator. It takes the C library's place for every part of the process. ----

#ifdef WITH_ASAN
#define REAL(name) __interceptor_##name
#else
#define REAL(name) __libc_##name
#endif
// The sanitizers allocate before they are ready to check anything.
#define EARLY __attribute__((no_sanitize("address", "undefined")))
#define REPLACES EARLY __attribute__((visibility("default")))
// NOLINTBEGIN(bugprone-reserved-identifier, cert-dcl37-c, cert-dcl51-cpp, readability-inconsistent-*)
void *REAL(malloc)(size_t bytes), *REAL(realloc)(void *memory, size_t bytes), REAL(free)(void *memory);
void *REAL(calloc)(size_t count, size_t bytes), *REAL(memalign)(size_t alignment, size_t bytes);

enum { MOST_HELD = 4096 };

// Only the session's thread: a backend's workers allocate nothing, but ASan does as they start, and cannot
// cope.
static _Thread_local bool watching;

static struct {
    long countdown;
    bool stays_full; // after the first failure, until the call returns
    bool full, failed;
    void *held[MOST_HELD];
    int held_count;
} heap;

EARLY static bool refuses(void) {
    if (!watching || (!heap.full && (!heap.countdown || --heap.countdown))) return false;
    heap.failed = true;
    heap.full = heap.stays_full;
    errno = ENOMEM;
    return true;
}

EARLY static void *hold(void *memory) {
    if (heap.held_count == MOST_HELD) abort();
    if (watching && memory) heap.held[heap.held_count++] = memory;
    return memory;
}

EARLY static void *drop(void *memory) {
    for (int i = heap.held_count - 1; i >= 0; i--)
        if (heap.held[i] == memory) heap.held[i] = heap.held[--heap.held_count];
    return memory;
}

REPLACES void *malloc(size_t bytes) {
    return refuses() ? NULL : hold(REAL(malloc)(bytes));
}

REPLACES void *calloc(size_t count, size_t bytes) {
    return refuses() ? NULL : hold(REAL(calloc)(count, bytes));
}

REPLACES void *realloc(void *memory, size_t bytes) {
    return refuses() ? NULL : hold(REAL(realloc)(drop(memory), bytes));
}

REPLACES int posix_memalign(void **out, size_t alignment, size_t bytes) {
    if (refuses()) return ENOMEM;
    *out = hold(REAL(memalign)(alignment, bytes));
    return 0;
}

REPLACES void free(void *memory) {
    REAL(free)(drop(memory));
}
// NOLINTEND(bugprone-reserved-identifier, cert-dcl37-c, cert-dcl51-cpp, readability-inconsistent-*)

// ---- Trials ----

static const char *selector;
static stand_in_controls *driver;
static long refusals;
static bool seen;

static bool has_failed(void) {
    return heap.failed || (driver && driver->failed);
}

static bool judge(tm_status status) {
    heap.full = false;
    CHECK(!driver || (!driver->depth() && !driver->misuse));
    const bool first_to_see = has_failed() && !seen;
    seen = has_failed();
    if (status == TM_OK || !first_to_see) return false;
    const bool full = heap.failed || driver->fails_as_full;
    // Where a context cannot be entered, the device is lost whatever the driver calls it.
    CHECK(status == (full ? TM_ERROR_OUT_OF_MEMORY : TM_ERROR_DEVICE) ||
          (status == TM_ERROR_DEVICE && !heap.failed && strstr(driver->failed, "cuCtxPushCurrent")));
    refusals++;
    return true;
}

static void ignore_line(void *context, tm_severity severity, const char *message) {
    (void)context, (void)severity, (void)message;
}

// It has a new thread, which has yet to need a message.
static void *run_session(void *out_decoder) {
    decoder *model = out_decoder;
    tm_registry *registry;
    tm_context *context;
    watching = true;
    DO(tm_registry_open(&(tm_registry_desc){sizeof(tm_registry_desc), .path = selector, .log = ignore_line},
                        &registry));
    DO(tm_context_open(registry, strstr(selector, "cuda.so") ? "cuda" : "cpu", &context));
    decoder_create(context, model);
    // Three runs take a GPU from launches to a graph, and more shapes push that graph out.
    for (int run = 0; run < 7; run++) decoder_run(model, run < 3 ? MOST_ROWS : run - 3);
    for (int run = 0; run < 2; run++) decoder_run(model, MOST_ROWS);
    decoder_exercise(model);
    decoder_destroy(model);
    tm_context_close(context);
    tm_registry_close(registry);
    watching = heap.full = false;
    return NULL;
}

static void run_in_thread(decoder *model) {
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, run_session, model) == 0 && pthread_join(thread, NULL) == 0);
}

// Tells whether the session lasted long enough to meet the failure.
static bool run_trial(const decoder *reference) {
    decoder model;
    heap.failed = seen = false;
    if (driver) driver->failed = NULL;
    run_in_thread(&model);
    decoder_check(&model, reference);
    if (driver) {
        // What the driver would not take back, or would not let us reach as we destroyed it, stays with it.
        const bool excused =
            driver->failed && (driver->failed_to_release || strstr(driver->failed, "cuCtxPush"));
        CHECK(driver->reset() == 0 || excused);
        CHECK(!driver->misuse);
        driver->countdown = 0;
    }
    CHECK(heap.held_count == 0);
    heap.countdown = 0;
    return has_failed();
}

static void fail_each(const char *what, bool in_driver, const decoder *reference) {
    long trials = 0;
    refusals = 0;
    do {
        trials++;
        if (in_driver)
            driver->countdown = trials;
        else
            heap.countdown = trials;
    } while (run_trial(reference));
    printf("%s: %ld failed in turn, and %ld of those gave an error\n", what, trials - 1, refusals);
    CHECK(refusals > 20);
}

int main(int argc, char **argv) {
    CHECK(argc == 2);
    selector = argv[1];
    // What the dynamic loader does without memory is not ours to test, so the backend stays loaded.
    tm_context *loaded = open_or_skip(selector);
    tm_registry *registry;
    DO(tm_registry_open(&(tm_registry_desc){sizeof(tm_registry_desc), .path = selector}, &registry));
    tm_context_close(loaded);
    driver = find_stand_in();
    decoder reference;
    run_in_thread(&reference);
    heap.held_count = 0; // what the C library keeps from its first use

    should_repeat = judge;
    fail_each("allocations", false, &reference);
    heap.stays_full = true;
    fail_each("allocations, with all that follow in the call", false, &reference);
    if (driver) {
        fail_each("driver calls", true, &reference);
        driver->fails_as_full = true;
        fail_each("driver calls, as out of memory", true, &reference);
    }
    tm_registry_close(registry);
    return 0;
}
