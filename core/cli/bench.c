// `tm bench`: measures the device's limits, then reports each case against them.
#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "bench.h"

// Block weights may go through integer units, so they have an arithmetic limit of their own.
typedef struct limits {
    double bytes, float_flops, block_flops; // a second; 0 if not measured
} limits;

static bool has_block_weights(const bench_case *test) {
    return (test->code == TM_OP_MATMUL || test->code == TM_OP_EXPERT_MATMUL) &&
           tm_format_of(test->operands[2].type).kind != TM_CLASS_FLOAT;
}

// Raises `best` to the rate of a large matmul, which grows until it lasts long enough to fill the device.
static tm_status probe_arithmetic(bench_device *device, tm_type weights, double *best) {
    double seconds = 0;
    for (int64_t rows = 128; rows <= 8192 && seconds < 5e-3; rows *= 4) {
        const bench_case test = bench_measure(bench_matmul(TENSOR(weights, 4096, 4096), rows));
        const tm_status status = bench_time_case(device, &test, &seconds);
        if (status != TM_OK) return status == TM_ERROR_UNSUPPORTED ? TM_OK : status;
        *best = fmax(*best, test.flops / seconds);
    }
    return TM_OK;
}

static tm_status measure_limits(bench_device *device, bool arithmetic, limits *out_limits) {
    TM_TRY(tm_stream_create(device->context, NULL, &device->stream));
    TM_TRY(tm_event_create(device->context, &device->start));
    TM_TRY(tm_event_create(device->context, &device->end));
    TM_TRY(bench_time_copy(device, &out_limits->bytes));
    if (!arithmetic) return TM_OK;
    TM_TRY(probe_arithmetic(device, TM_TYPE_F32, &out_limits->float_flops));
    TM_TRY(probe_arithmetic(device, TM_TYPE_F16, &out_limits->float_flops));
    out_limits->block_flops = out_limits->float_flops;
    TM_TRY(probe_arithmetic(device, TM_TYPE_Q4_0, &out_limits->block_flops));
    return probe_arithmetic(device, TM_TYPE_Q8_0, &out_limits->block_flops);
}

static void add_rate(cJSON *object, const char *key, double rate) {
    cJSON_AddItemToObject(object, key, rate > 0 ? cJSON_CreateNumber(rate) : cJSON_CreateNull());
}

static void add_timing(cJSON *result, const bench_case *test, const limits *most, double seconds) {
    const double flops_limit = has_block_weights(test) ? most->block_flops : most->float_flops;
    const double memory = test->bytes / seconds / most->bytes;
    const double arithmetic = flops_limit > 0 ? test->flops / seconds / flops_limit : 0;
    cJSON_AddNumberToObject(result, "seconds", seconds);
    add_rate(result, "bytes_per_second", test->bytes / seconds);
    add_rate(result, "flops_per_second", test->flops / seconds);
    cJSON_AddNumberToObject(result, "share_of_limit", fmax(memory, arithmetic));
    json_add_text(result, "limit", memory >= arithmetic ? "memory" : "arithmetic");
}

// Returns false if the case failed. Being declined is no failure.
static bool run_case(bench_device *device, const bench_case *test, const limits *most, cJSON *result) {
    double seconds = 0;
    const tm_status status = bench_time_case(device, test, &seconds);
    json_add_text(result, "name", test->name);
    json_add_text(result, "result",
                  status == TM_OK                  ? "timed"
                  : status == TM_ERROR_UNSUPPORTED ? "declined"
                                                   : "failed");
    if (status == TM_OK)
        add_timing(result, test, most, seconds);
    else
        json_add_text(result, "reason", tm_last_error());
    return status == TM_OK || status == TM_ERROR_UNSUPPORTED;
}

static void print_heading(const tm_context_info *info, const limits *most) {
    printf("%s:%u  %.127s\nlimits: %.1f GB/s", info->backend->name, info->device_index, info->device_info->name,
           most->bytes / 1e9);
    if (most->block_flops > 0)
        printf(", %.3f TFLOP/s on floats, %.3f on block weights", most->float_flops / 1e12,
               most->block_flops / 1e12);
    printf("\n\n");
}

static void print_result(FILE *to, const cJSON *result) {
    (void)fprintf(to, "%-44s ", json_text(result, "name"));
    if (json_text(result, "reason")) {
        (void)fprintf(to, "%s: %s\n", json_text(result, "result"), json_text(result, "reason"));
        return;
    }
    (void)fprintf(to, "%12.1f %9.1f ", json_number(result, "seconds") * 1e6,
                  json_number(result, "bytes_per_second") / 1e9);
    if (json_number(result, "flops_per_second") > 0)
        (void)fprintf(to, "%9.3f", json_number(result, "flops_per_second") / 1e12);
    else
        (void)fprintf(to, "%9s", "-");
    (void)fprintf(to, "  %3.0f%% %s", json_number(result, "share_of_limit") * 100, json_text(result, "limit"));
    if (cJSON_HasObjectItem(result, "times_usual"))
        (void)fprintf(to, ", %.2f times the usual size's time", json_number(result, "times_usual"));
    (void)fprintf(to, "\n");
}

static cJSON *start_document(const tm_context_info *info, const limits *most) {
    cJSON *document = cJSON_CreateObject();
    json_add_text(document, "backend", info->backend->name);
    cJSON_AddNumberToObject(document, "device_index", info->device_index);
    json_add_text(document, "device_name", info->device_info->name);
    cJSON *measured = cJSON_AddObjectToObject(document, "limits");
    add_rate(measured, "bytes_per_second", most->bytes);
    add_rate(measured, "float_flops_per_second", most->float_flops);
    add_rate(measured, "block_flops_per_second", most->block_flops);
    return document;
}

static int run_cases(const cli_options *options, bench_device *device, const tm_context_info *info,
                     const bench_case *cases, size_t count) {
    bool arithmetic = false, passed = true;
    for (size_t i = 0; i < count; i++) arithmetic |= cases[i].flops > 0;
    limits most = {0};
    const tm_status status = measure_limits(device, arithmetic, &most);
    if (status != TM_OK)
        return cli_fail(options, status, "cannot measure the device's limits: %s", tm_last_error());

    cJSON *document = start_document(info, &most), *results = cJSON_AddArrayToObject(document, "cases");
    if (!options->json) {
        print_heading(info, &most);
        printf("%-44s %12s %9s %9s  %s\n", "case", "microseconds", "GB/s", "TFLOP/s", "share of limit");
    }
    for (size_t i = 0; i < count; i++) {
        cJSON *result = json_append_object(results);
        passed &= run_case(device, &cases[i], &most, result);
        if (!options->json && !options->sweeps) print_result(stdout, result);
        if (options->sweeps && isatty(STDERR_FILENO)) (void)fprintf(stderr, "%zu of %zu\r", i + 1, count);
        // The ranking must wait for the end, which a run that is cut short never reaches.
        if (options->sweeps && !isatty(STDERR_FILENO)) print_result(stderr, result);
        (void)fflush(stdout);
    }
    if (options->sweeps) bench_rank(results, cases, count);
    for (const cJSON *result = results->child; options->sweeps && !options->json && result;
         result = result->next)
        print_result(stdout, result);
    if (options->json) json_print(document);
    cJSON_Delete(document);
    return passed ? EXIT_SUCCESS : EXIT_FAILURE;
}

static void print_model_json(cJSON *document, const cli_model *model, const bench_step *step, double limit) {
    cJSON *result = cJSON_AddObjectToObject(document, "model");
    json_add_text(result, "format", model->format);
    cJSON_AddBoolToObject(result, "prompt", model->prompt);
    for (int i = 0; i < MODEL_SIZES; i++)
        cJSON_AddNumberToObject(result, cli_size_name(i), (double)model->of[i]);
    cJSON_AddNumberToObject(result, "ops", step->ops);
    cJSON_AddNumberToObject(result, "launches", step->launches);
    cJSON_AddNumberToObject(result, "seconds", step->seconds);
    add_rate(result, "tokens_per_second", (double)model->of[MODEL_ROWS] / step->seconds);
    add_rate(result, "bytes_per_second", step->bytes / step->seconds);
    add_rate(result, "flops_per_second", step->flops / step->seconds);
    cJSON_AddNumberToObject(result, "share_of_limit", step->bytes / step->seconds / limit);
    json_print(document);
    cJSON_Delete(document);
}

static void print_model(const cli_model *model, const bench_step *step, double limit) {
    printf("%s, %s", model->prompt ? "prompt" : "decode", model->format);
    for (int i = 0; i < MODEL_SIZES; i++) printf(", %s %lld", cli_size_name(i), (long long)model->of[i]);
    printf("\n%u ops in %u launches, %.1f microseconds\n", step->ops, step->launches, step->seconds * 1e6);
    printf("%.1f tokens/s, %.3f TFLOP/s, %.1f GB/s: %.0f%% of the memory's limit\n",
           (double)model->of[MODEL_ROWS] / step->seconds, step->flops / step->seconds / 1e12,
           step->bytes / step->seconds / 1e9, 100 * step->bytes / step->seconds / limit);
}

static int run_model(const cli_options *options, bench_device *device, const tm_context_info *info) {
    limits most = {0};
    cli_model model = options->model;
    bench_step step;
    tm_status status = measure_limits(device, false, &most);
    bench_pool_release(device, device->pools);
    if (status == TM_OK)
        status = bench_time_model(device, info->device_info->kind == TM_KIND_CPU, &model, &step);
    if (status != TM_OK) return cli_fail(options, status, "cannot time the model: %s", tm_last_error());
    if (options->json) {
        print_model_json(start_document(info, &most), &model, &step, most.bytes);
    } else {
        print_heading(info, &most);
        print_model(&model, &step, most.bytes);
    }
    return EXIT_SUCCESS;
}

static int run_selected(const cli_options *options, bench_device *device, bench_suite *suite) {
    tm_context_info info;
    const tm_status status = cli_open(options, &device->context, &info);
    if (status != TM_OK) return cli_fail(options, status, "%s", tm_last_error());
    if (options->times_model) return run_model(options, device, &info);
    const int64_t side = info.device_info->kind == TM_KIND_CPU ? 2048 : 8192;
    if (options->sweeps) {
        bench_add_sweep_cases(suite, side);
    } else {
        bench_add_model_cases(suite);
        bench_add_paged_cases(suite);
        bench_add_data_cases(suite, (bench_size){side, side});
    }
    if (suite->status != TM_OK) return cli_fail(options, suite->status, "%s", tm_last_error());
    size_t count = 0;
    for (const bench_case *test = suite->cases; test < suite->cases + suite->count; test++)
        if (options->filter ? fnmatch(options->filter, test->name, FNM_EXTMATCH) == 0 : test->by_default)
            suite->cases[count++] = *test;
    if (count) return run_cases(options, device, &info, suite->cases, count);
    return cli_fail(options, TM_ERROR_NOT_FOUND, "no case matches \"%s\"; try \"matmul/q4_K/*\"",
                    options->filter);
}

int cli_bench(const cli_options *options) {
    bench_suite suite = {0};
    bench_device device = {0};
    const int status = run_selected(options, &device, &suite);
    tm_stream_destroy(device.context, device.stream);
    bench_data_release(&device);
    tm_event_destroy(device.context, device.start);
    tm_event_destroy(device.context, device.end);
    tm_context_close(device.context);
    bench_suite_free(&suite);
    return status;
}
