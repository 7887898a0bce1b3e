// Plans: their reuse, their temporaries and their failures.
#include "fixture.h"

enum { LENGTH = 4 };

static tensor *counting_input(void) {
    tensor *x = ggml_new_tensor_1d(fixture.weights, GGML_TYPE_F32, LENGTH);
    allocate(fixture.weights, GGML_BACKEND_BUFFER_USAGE_WEIGHTS);
    ggml_backend_tensor_set(x, (const float[]){1, 2, 3, 4}, 0, ggml_nbytes(x));
    return x;
}

static float first_of(const tensor *source) {
    float value;
    ggml_backend_tensor_get(source, &value, 0, sizeof value);
    return value;
}

static ggml_backend_sched_t new_scheduler(void) {
    return ggml_backend_sched_new((ggml_backend_t[]){fixture.device, fixture.cpu}, NULL, 2, 256, false, false);
}

static void results_that_others_read_are_written(void **state) {
    (void)state;
    struct ggml_context *c = fixture.context;
    tensor *x = counting_input();
    tensor *flagged = ggml_scale(c, x, 2), *behind_flagged_view = ggml_scale(c, flagged, 2);
    tensor *flagged_view = ggml_reshape_1d(c, behind_flagged_view, LENGTH);
    tensor *for_the_cpu = ggml_scale(c, flagged_view, 2), *for_later = ggml_scale(c, for_the_cpu, 2);
    tensor *y = ggml_add(c, ggml_scale(c, for_later, 2), x);
    // Memory of their own, since the scheduler would reuse what is behind a flagged view.
    ggml_backend_buffer_clear(allocate(c, GGML_BACKEND_BUFFER_USAGE_COMPUTE), 0);
    tensor *total = ggml_sum(c, ggml_view_1d(c, for_the_cpu, LENGTH, 0));
    y = ggml_add(c, ggml_add(c, y, total), for_later);
    ggml_set_output(flagged);
    ggml_set_output(flagged_view);

    ggml_backend_sched_t scheduler = new_scheduler();
    ggml_backend_sched_set_tensor_backend(scheduler, total, fixture.cpu);
    assert_int_equal(ggml_backend_sched_graph_compute(scheduler, graph_of(y)), GGML_STATUS_SUCCESS);
    assert_int_equal(ggml_backend_sched_get_n_splits(scheduler), 3);
    assert_float_equal(first_of(flagged), 2, 0);
    assert_float_equal(first_of(flagged_view), 4, 0);
    assert_float_equal(first_of(y), 33 + 80 + 16, 0);
    ggml_backend_sched_free(scheduler);
}

static bool read_source_of_addition(tensor *node, bool ask, void *out_value) {
    if (!ask) *(float *)out_value = first_of(node->src[0]);
    return node->op == GGML_OP_ADD;
}

static void only_a_callback_makes_intermediates_visible(void **state) {
    (void)state;
    struct ggml_context *c = fixture.context;
    tensor *x = counting_input(), *between = ggml_scale(c, x, 3), *y = ggml_add(c, between, x);
    ggml_backend_buffer_clear(allocate(c, GGML_BACKEND_BUFFER_USAGE_COMPUTE), 0);
    struct ggml_cgraph *graph = graph_of(y);
    ggml_backend_sched_t scheduler = new_scheduler();
    assert_int_equal(ggml_backend_sched_graph_compute(scheduler, graph), GGML_STATUS_SUCCESS);
    assert_float_equal(first_of(y), 4, 0);
    assert_float_equal(first_of(between), 0, 0);

    float seen = 0;
    ggml_backend_sched_set_eval_callback(scheduler, read_source_of_addition, &seen);
    assert_int_equal(ggml_backend_sched_graph_compute(scheduler, graph), GGML_STATUS_SUCCESS);
    assert_float_equal(seen, 3, 0);
    ggml_backend_sched_free(scheduler);
}

static void a_rebuilt_graph_reuses_its_plan_unless_it_differs(void **state) {
    (void)state;
    tensor *x = counting_input();
    ggml_backend_sched_t scheduler = new_scheduler();
    const float factors[] = {2, 5, 2, 5};
    for (int i = 0; i < 4; i++) {
        tensor *y = ggml_sqr(fixture.context, ggml_scale(fixture.context, x, factors[i]));
        ggml_format_name(y, "round %d", i);
        struct ggml_cgraph *graph = graph_of(y);
        ggml_backend_sched_reset(scheduler);
        for (int again = 0; again < 2; again++)
            assert_int_equal(ggml_backend_sched_graph_compute(scheduler, graph), GGML_STATUS_SUCCESS);
        assert_float_equal(first_of(y), factors[i] * factors[i], 0);
    }
    ggml_backend_sched_free(scheduler);
    restart_device();
    assert_int_equal(count_in_log("TM0 ran 16 ops in 8 graphs with 2 plans"), 1);
}

// A new buffer often gets a freed one's handle, which would make the old plan look the same.
static void a_plan_goes_with_its_buffers(void **state) {
    (void)state;
    tensor *x = counting_input();
    for (int i = 0; i < 20; i++) {
        tensor *y = ggml_scale(fixture.context, x, 7);
        ggml_backend_buffer_t buffer = ggml_backend_alloc_ctx_tensors(fixture.context, fixture.device);
        assert_int_equal(ggml_backend_graph_compute(fixture.device, graph_of(y)), GGML_STATUS_SUCCESS);
        assert_float_equal(first_of(y), 7, 0);
        ggml_backend_buffer_free(buffer);
    }
    restart_device();
    assert_int_equal(count_in_log("in 20 graphs with 20 plans"), 1);
}

static void the_oldest_plans_are_dropped(void **state) {
    (void)state;
    tensor *y = ggml_scale(fixture.context, counting_input(), 0);
    allocate(fixture.context, GGML_BACKEND_BUFFER_USAGE_ANY);
    struct ggml_cgraph *graph = graph_of(y);
    for (int i = 0; i <= 2000; i++) {
        y->op_params[1] = i % 2000; // the bits of the bias
        assert_int_equal(ggml_backend_graph_compute(fixture.device, graph), GGML_STATUS_SUCCESS);
    }
    restart_device();
    assert_int_equal(count_in_log("in 2001 graphs with 2001 plans"), 1);
}

static void a_graph_may_write_weights(void **state) {
    (void)state;
    tensor *x = counting_input(), *y = ggml_sqr(fixture.context, ggml_scale_inplace(fixture.context, x, 3));
    allocate(fixture.context, GGML_BACKEND_BUFFER_USAGE_ANY);
    assert_int_equal(ggml_backend_graph_compute(fixture.device, graph_of(y)), GGML_STATUS_SUCCESS);
    assert_float_equal(first_of(x), 3, 0);
    assert_float_equal(first_of(y), 9, 0);
}

static void a_bad_row_fails_one_graph(void **state) {
    (void)state;
    struct ggml_context *c = fixture.context;
    tensor *index = ggml_new_tensor_1d(c, GGML_TYPE_I32, 1);
    tensor *y = ggml_get_rows(c, ggml_reshape_2d(c, counting_input(), 2, 2), index);
    allocate(c, GGML_BACKEND_BUFFER_USAGE_ANY);
    struct ggml_cgraph *graph = graph_of(y);
    // A device that queues its work reports the fault with the next graph.
    int failures = 0;
    for (int32_t row = 2; row >= 0; row--) {
        ggml_backend_tensor_set(index, &row, 0, sizeof row);
        failures += ggml_backend_graph_compute(fixture.device, graph) != GGML_STATUS_SUCCESS;
    }
    assert_int_equal(failures, 1);
    assert_int_equal(count_in_log("row index 2"), 1);
    assert_float_equal(first_of(y), 1, 0);
}

static void a_choice_of_all_rows_is_left_out_while_it_lasts(void **state) {
    (void)state;
    struct ggml_context *c = fixture.context;
    tensor *list = ggml_new_tensor_1d(c, GGML_TYPE_I32, 2);
    ggml_set_input(list);
    tensor *table = ggml_scale(c, ggml_reshape_2d(c, counting_input(), 2, 2), 2);
    tensor *y = ggml_sqr(c, ggml_get_rows(c, table, list));
    struct ggml_cgraph *graph = graph_of(y);
    ggml_backend_sched_t scheduler = new_scheduler();
    assert_true(ggml_backend_sched_alloc_graph(scheduler, graph));
    for (int round = 0; round < 3; round++) {
        const int32_t first = round == 2;
        ggml_backend_tensor_set(list, (int32_t[]){first, 1 - first}, 0, ggml_nbytes(list));
        assert_int_equal(ggml_backend_sched_graph_compute(scheduler, graph), GGML_STATUS_SUCCESS);
        assert_float_equal(first_of(y), first ? 36 : 4, 0);
    }
    ggml_backend_sched_free(scheduler);
    restart_device();
    assert_int_equal(count_in_log("TM0 ran 7 ops in 3 graphs with 2 plans"), 1);
}

// Two tables in the kind of buffer that llama.cpp makes of a mapped file, and a product with one of them.
static void rows_of_mapped_tables_are_looked_up(void **state) {
    (void)state;
    enum { WIDTH = 64, ROWS = 8, TAKEN = 3, HALF = 2048 };
    _Alignas(64) static char file[2 * HALF];
    struct ggml_context *c = fixture.context;
    ggml_backend_buffer_t mapped = ggml_backend_cpu_buffer_from_ptr(file, sizeof file);
    ggml_backend_buffer_set_usage(mapped, GGML_BACKEND_BUFFER_USAGE_WEIGHTS);
    tensor *tables[2];
    for (size_t t = 0; t < 2; t++) {
        tables[t] = ggml_new_tensor_2d(fixture.weights, t ? GGML_TYPE_F16 : GGML_TYPE_Q4_0, WIDTH, ROWS);
        ggml_backend_tensor_alloc(mapped, tables[t], file + t * HALF);
        randomize(tables[t]);
    }
    const bool is_gpu = ggml_backend_dev_host_buffer_type(ggml_backend_get_device(fixture.device)) != NULL;
    ggml_backend_sched_t schedulers[] = {new_scheduler(),
                                         ggml_backend_sched_new(&fixture.cpu, NULL, 1, 256, false, false)};
    tensor *lists[2], *products[2];
    struct ggml_cgraph *graphs[2];
    for (int s = 0; s < 2; s++) {
        ggml_set_input(lists[s] = ggml_new_tensor_1d(c, GGML_TYPE_I32, TAKEN));
        tensor *rows = ggml_get_rows(c, tables[0], lists[s]);
        products[s] = ggml_mul_mat(c, tables[1], ggml_add(c, rows, ggml_get_rows(c, tables[1], lists[s])));
        assert_true(ggml_backend_sched_alloc_graph(schedulers[s], graphs[s] = graph_of(products[s])));
        assert_int_equal(ggml_backend_sched_get_tensor_backend(schedulers[s], rows) == fixture.device,
                         is_gpu && !s);
    }
    for (int32_t first = 0; first < 4; first++) {
        for (int s = 0; s < 2; s++) {
            ggml_backend_tensor_set(lists[s], (int32_t[]){first, ROWS - 1, 2 * first}, 0,
                                    ggml_nbytes(lists[s]));
            assert_int_equal(ggml_backend_sched_graph_compute(schedulers[s], graphs[s]), GGML_STATUS_SUCCESS);
        }
        assert_close(products[0], products[1], 1e-6);
    }
    if (is_gpu) { // ggml's own backend would abort
        ggml_backend_tensor_set(lists[0], (int32_t[]){0, ROWS, 0}, 0, ggml_nbytes(lists[0]));
        assert_int_equal(ggml_backend_sched_graph_compute(schedulers[0], graphs[0]), GGML_STATUS_FAILED);
        assert_int_equal(count_in_log("row index 8"), 1);
    }
    assert_int_equal(count_in_log("leaves"), 0);
    for (int s = 0; s < 2; s++) ggml_backend_sched_free(schedulers[s]);
    ggml_backend_buffer_free(mapped);
}

static void an_op_that_was_declined_fails_its_graph(void **state) {
    (void)state;
    tensor *y = ggml_leaky_relu(fixture.context, counting_input(), 0.1f, false);
    allocate(fixture.context, GGML_BACKEND_BUFFER_USAGE_ANY);
    assert_int_equal(ggml_backend_graph_compute(fixture.device, graph_of(y)), GGML_STATUS_FAILED);
    assert_int_equal(count_in_log("cannot run LEAKY_RELU"), 1);
}

// The scheduler would place such an op by what the device supports, and not by where the memory is.
static void an_op_in_place_follows_a_result_to_the_cpu(void **state) {
    (void)state;
    struct ggml_context *c = fixture.context;
    tensor *x = counting_input(), *declined = ggml_leaky_relu(c, ggml_scale(c, x, -2), 0.5f, false);
    tensor *y = ggml_add(c, ggml_scale_inplace(c, declined, 5), x);
    ggml_backend_sched_t scheduler = new_scheduler();
    assert_int_equal(ggml_backend_sched_graph_compute(scheduler, graph_of(y)), GGML_STATUS_SUCCESS);
    assert_float_equal(first_of(y), -4, 0);
    ggml_backend_sched_free(scheduler);
}

static void the_cpu_is_never_left_to_write_a_result_on_the_device(void **state) {
    (void)state;
    struct ggml_context *c = fixture.context;
    tensor *y = ggml_leaky_relu(c, ggml_scale(c, counting_input(), -2), 0.5f, true);
    ggml_backend_sched_t scheduler = new_scheduler();
    assert_int_equal(ggml_backend_sched_graph_compute(scheduler, graph_of(y)), GGML_STATUS_FAILED);
    assert_int_equal(count_in_log("cannot run LEAKY_RELU"), 1);
    ggml_backend_sched_free(scheduler);
}

int run_graph_tests(void) {
    const struct CMUnitTest tests[] = {
        TEST(results_that_others_read_are_written),
        TEST(only_a_callback_makes_intermediates_visible),
        TEST(a_rebuilt_graph_reuses_its_plan_unless_it_differs),
        TEST(a_plan_goes_with_its_buffers),
        TEST(the_oldest_plans_are_dropped),
        TEST(a_graph_may_write_weights),
        TEST(a_bad_row_fails_one_graph),
        TEST(a_choice_of_all_rows_is_left_out_while_it_lasts),
        TEST(rows_of_mapped_tables_are_looked_up),
        TEST(an_op_that_was_declined_fails_its_graph),
        TEST(an_op_in_place_follows_a_result_to_the_cpu),
        TEST(the_cpu_is_never_left_to_write_a_result_on_the_device),
    };
    return cmocka_run_group_tests_name("graphs", tests, NULL, NULL);
}
