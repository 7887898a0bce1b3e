// bench_calls BACKEND: what a call and a plan cost the host. Each figure is the least of several timings of the
// calling thread's own processor time.
#include <dlfcn.h>
#include <malloc.h>
#include <math.h>
#include <time.h>

#include "workload.h"

#ifdef WITH_CUDA
#include <cuda.h>
#endif

// A batch is short enough that a GPU's queue never fills.
enum { BATCH = 250, TIMINGS = 200 };

static decoder model;

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return (double)time.tv_sec * 1e9 + (double)time.tv_nsec;
}

// Lowers `least` to the nanoseconds that a call takes in one batch.
#define TIME(least, call, settle)                                                                              \
    do {                                                                                                       \
        const double start = now();                                                                            \
        for (int i = 0; i < BATCH; i++) CHECK((call) == 0);                                                    \
        (least) = fmin(least, (now() - start) / BATCH);                                                        \
        CHECK((settle) == 0);                                                                                  \
    } while (0)

#define COMPARE(out_ours, name, ...)                                                                           \
    do {                                                                                                       \
        double bare = INFINITY, ours = INFINITY;                                                               \
        for (int timing = 0; timing < TIMINGS; timing++) {                                                     \
            TIME(bare, backend->name(__VA_ARGS__), backend->stream_wait(model.stream));                        \
            TIME(ours, tm_##name(model.context, __VA_ARGS__), backend->stream_wait(model.stream));             \
        }                                                                                                      \
        printf("%-12s %8.1f ns on the bare table, %+.1f ns through libtm\n", #name, bare, ours - bare);        \
        (out_ours) = ours;                                                                                     \
    } while (0)

// Gives the time of a submit through libtm.
static double time_calls(const tm_backend_v1 *backend) {
    const tm_tensor *x = tm_array_tensor(model.x), *operands[] = {tm_array_tensor(model.y), x, x};
    const tm_binary_params add = {sizeof add, TM_BINARY_ADD};
    const tm_op op = {sizeof op, TM_OP_BINARY, 2, 1, operands + 1, operands, &add, NULL};
    const tm_plan_desc desc = {.size = sizeof desc, .op_count = 1, .ops = (const tm_op *[]){&op}};
    tm_plan *plan;
    double last;
    DO(tm_plan_create(model.context, &desc, NULL, &plan));
    COMPARE(last, stream_poll, model.stream);
    COMPARE(last, plan_run, model.stream, plan, NULL);
    COMPARE(last, submit, model.stream, &op, NULL);
    tm_plan_destroy(model.context, plan);
    return last;
}

#ifdef WITH_CUDA
// Going through a second macro gives cuda.h's versioned name.
#define QUOTED(name) #name
#define DRIVER(name) ((__typeof__(name) *)dlsym(driver, QUOTED(name)))

static void time_bare_launch(uint32_t index, double submit) {
    static const char empty_kernel[] = ".version 7.0\n.target sm_80\n.address_size 64\n"
                                       ".visible .entry empty(.param .u64 unused) { ret; }\n";
    void *driver = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
    CUdevice device;
    CUcontext primary;
    CUmodule module;
    CUfunction function;
    CUlaunchConfig config = {1, 1, 1, 256, 1, 1, 0, NULL, NULL, 0};
    CHECK(driver && !DRIVER(cuDeviceGet)(&device, (int)index) &&
          !DRIVER(cuDevicePrimaryCtxRetain)(&primary, device));
    CHECK(!DRIVER(cuCtxPushCurrent)(primary) &&
          !DRIVER(cuStreamCreate)(&config.hStream, CU_STREAM_NON_BLOCKING));
    CHECK(!DRIVER(cuModuleLoadData)(&module, empty_kernel) &&
          !DRIVER(cuModuleGetFunction)(&function, module, "empty"));
    __typeof__(cuLaunchKernelEx) *launch = DRIVER(cuLaunchKernelEx);
    void *unused = NULL;
    double bare = INFINITY;
    for (int timing = 0; timing < TIMINGS; timing++)
        TIME(bare, launch(&config, function, (void *[]){&unused}, NULL),
             DRIVER(cuStreamSynchronize)(config.hStream));
    printf("%-12s %8.1f ns on the driver%s, %+.1f ns as a submit through libtm\n", "launch", bare,
           find_stand_in() ? "'s stand-in" : "", submit - bare);
}
#endif

// A host makes a plan once, in fresh pages and with other things in the caches. Made again and again, a small
// one would stay in both and a large one would not.
static void cool_down(void) {
    enum { PAST_THE_CACHES = 256 << 20, LINE = 64 };
    static volatile char other[PAST_THE_CACHES];
    malloc_trim(0);
    for (size_t at = 0; at < sizeof other; at += LINE) other[at]++;
}

static void time_planning(uint32_t layers) {
    const tm_plan_desc desc = decoder_describe(&model, layers);
    double least[] = {INFINITY, INFINITY};
    for (int timing = 0; timing < 20; timing++) {
        const bool cold = timing < 10;
        tm_plan *plan;
        if (cold) cool_down();
        const double start = now();
        DO(tm_plan_create(model.context, &desc, NULL, &plan));
        least[cold] = fmin(least[cold], now() - start);
        tm_plan_destroy(model.context, plan);
    }
    free((void *)desc.ops);
    printf("%-12s %8.3f ms for %u ops, and %.3f ms when repeated\n", "plan_create", least[true] / 1e6,
           desc.op_count, least[false] / 1e6);
}

int main(int argc, char **argv) {
    tm_context_info info = {.size = sizeof info};
    decoder_create(open_or_skip(argc > 1 ? argv[1] : NULL), &model);
    DO(tm_context_describe(model.context, &info));
    printf("%s:%u, %s\n", info.backend->name, info.device_index, info.device_info->name);
    // As many ops as llama.cpp gives for a model of 8B, and ten and a hundred times that.
    for (uint32_t layers = 41; layers <= 4100; layers *= 10) time_planning(layers);
    __attribute__((unused)) const double submit = time_calls(info.backend);
#ifdef WITH_CUDA
    if (strcmp(info.backend->name, "cuda") == 0) time_bare_launch(info.device_index, submit);
#endif
    decoder_destroy(&model);
    tm_context_close(model.context);
    return 0;
}
