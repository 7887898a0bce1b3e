// Timing with the device's own events: the median of several runs of a plan that repeats one op.
#include <stdlib.h>

#include "bench.h"

enum { WARM_UPS = 3, FEW_SAMPLES = 3, SAMPLES = 9, MAX_REPEATS = 2048 };
// A run should outlast the cost of starting it. An op too slow to cover the rotation in the longest run uses
// little of the memory's bandwidth, so what the cache holds does not change its time.
static const double SHORTEST_RUN = 2e-3, LONGEST_RUN = 40e-3;
static const double STEADY_SPREAD = 1.01; // of a few samples, past which more are taken

// What one timed run queues: a plan, or else a copy of the buffer's first half to its second.
typedef struct timed_work {
    tm_plan *plan;
    tm_buffer *buffer;
} timed_work;

enum { COPIES_PER_RUN = 4 };

static tm_status time_once(bench_device *device, timed_work work, double *out_seconds) {
    tm_context *context = device->context;
    TM_TRY(tm_event_record(context, device->stream, device->start));
    if (work.plan) TM_TRY(tm_plan_run(context, device->stream, work.plan, NULL));
    for (int i = 0; work.buffer && i < COPIES_PER_RUN; i++)
        TM_TRY(tm_buffer_copy(context, device->stream, work.buffer, BENCH_ROTATION_BYTES, work.buffer, 0,
                              BENCH_ROTATION_BYTES));
    TM_TRY(tm_event_record(context, device->stream, device->end));
    TM_TRY(tm_stream_wait(context, device->stream));
    return tm_event_elapsed(context, device->start, device->end, out_seconds);
}

static int ascending(const void *left, const void *right) {
    const double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

static tm_status time_median(bench_device *device, timed_work work, double *out_seconds) {
    double samples[SAMPLES];
    for (int i = 0; i < WARM_UPS; i++) TM_TRY(time_once(device, work, samples));
    size_t count = 0;
    for (bool enough = false; !enough;) {
        TM_TRY(time_once(device, work, &samples[count++]));
        qsort(samples, count, sizeof *samples, ascending);
        enough = count == SAMPLES ||
                 (count == FEW_SAMPLES &&
                  (samples[0] > LONGEST_RUN / 4 || samples[count - 1] <= STEADY_SPREAD * samples[0]));
    }
    *out_seconds = samples[count / 2];
    return TM_OK;
}

tm_status bench_time_copy(bench_device *device, double *out_rate) {
    const tm_tensor halves =
        tm_tensor_dense(NULL, TM_TYPE_F32, 1, (int64_t[]){2 * BENCH_ROTATION_BYTES / sizeof(float)});
    TM_TRY(bench_pool_fill(device, device->pools, &halves, NULL, 1));
    double seconds;
    TM_TRY(time_median(device, (timed_work){.buffer = device->pools->first.buffer}, &seconds));
    *out_rate = 2.0 * COPIES_PER_RUN * BENCH_ROTATION_BYTES / seconds;
    return TM_OK;
}

typedef struct repeat {
    tm_op op;
    bench_copy copies[BENCH_OPERANDS];
    const tm_tensor *operands[BENCH_OPERANDS];
} repeat;

static void describe(const bench_case *test, repeat *out) {
    for (int i = 0; i < BENCH_OPERANDS; i++) {
        out->copies[i].tensor = test->operands[i];
        out->operands[i] = &out->copies[i].tensor;
    }
    out->op = (tm_op){.size = sizeof out->op,
                      .code = test->code,
                      .input_count = test->input_count,
                      .output_count = 1,
                      .inputs = out->operands + 1,
                      .outputs = out->operands,
                      .params = test->params.unary.size ? &test->params : NULL};
}

static tm_status make_plan(bench_device *device, const bench_case *test, int64_t copies, int64_t count,
                           tm_plan **out_plan) {
    for (uint32_t i = 0; i <= test->input_count; i++) {
        const int64_t enough = tm_ceil_div(BENCH_ROTATION_BYTES, bench_part_bytes(&test->operands[i], 0));
        TM_TRY(bench_pool_fill(device, &device->pools[i], &test->operands[i], test->contents[i],
                               tm_min(copies, enough)));
    }
    repeat *repeats = cli_allocate((size_t)count * sizeof *repeats);
    const tm_op *ops[MAX_REPEATS];
    for (int64_t r = 0; r < count; r++) {
        describe(test, &repeats[r]);
        for (uint32_t i = 0; i <= test->input_count; i++)
            bench_pool_copy(&device->pools[i], r, &repeats[r].copies[i]);
        ops[r] = &repeats[r].op;
    }
    const tm_plan_desc desc = {.size = sizeof desc, .op_count = (uint32_t)count, .ops = ops};
    const tm_status status = tm_plan_create(device->context, &desc, NULL, out_plan);
    free(repeats);
    return status;
}

// A rough time for one op. The first run may include loading code, so a second is taken.
static tm_status estimate(bench_device *device, const bench_case *test, double *out_seconds) {
    timed_work work = {0};
    TM_TRY(make_plan(device, test, 1, 1, &work.plan));
    double second = INFINITY;
    tm_status status = time_once(device, work, out_seconds);
    if (status == TM_OK) status = time_once(device, work, &second);
    tm_plan_destroy(device->context, work.plan);
    if (status == TM_OK) *out_seconds = fmax(fmin(*out_seconds, second), 1e-9);
    return status;
}

tm_status bench_time_case(bench_device *device, const bench_case *test, double *out_seconds) {
    repeat alone;
    describe(test, &alone);
    TM_TRY(tm_supports(device->context, &alone.op, NULL));
    double rough;
    TM_TRY(estimate(device, test, &rough));
    if (rough > LONGEST_RUN) {
        *out_seconds = rough;
        return TM_OK;
    }
    const double copies =
        fmin(fmin(ceil(BENCH_ROTATION_BYTES / test->bytes), ceil(LONGEST_RUN / rough)), MAX_REPEATS);
    const double count = copies * fmin(ceil(SHORTEST_RUN / rough / copies), floor(MAX_REPEATS / copies));
    timed_work work = {0};
    TM_TRY(make_plan(device, test, (int64_t)copies, (int64_t)count, &work.plan));
    const tm_status status = time_median(device, work, out_seconds);
    tm_plan_destroy(device->context, work.plan);
    if (status == TM_OK) *out_seconds /= count;
    return status;
}

tm_status bench_time_step(bench_device *device, const bench_suite *ops, uint32_t temporaries,
                          bench_step *step) {
    repeat *described = cli_allocate(ops->count * sizeof *described);
    const tm_op **list = cli_allocate(ops->count * sizeof(const tm_op *));
    for (size_t i = 0; i < ops->count; i++) {
        describe(&ops->cases[i], &described[i]);
        list[i] = &described[i].op;
    }
    const tm_plan_desc desc = {
        .size = sizeof desc, .op_count = (uint32_t)ops->count, .ops = list, .temporary_count = temporaries};
    tm_needs needs = {.size = sizeof needs};
    timed_work work = {0};
    tm_status status = tm_plan_create(device->context, &desc, &needs, &work.plan);
    if (status == TM_OK) status = time_median(device, work, &step->seconds);
    step->ops = desc.op_count;
    step->launches = needs.launches;
    tm_plan_destroy(device->context, work.plan);
    free(described);
    free(list);
    return status;
}
