// TM_TRACE: what the file says, and that the work gives the same results.
#include <cjson/cJSON.h>
#include <math.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support.h"

enum { ROWS = 4, COLUMNS = 3 };

// y = -table[indices], by way of a temporary, with the indices in a slot and their count a variable.
typedef struct session {
    tm_context *context;
    tm_stream *stream;
    tm_buffer *table, *indices, *y;
    tm_plan *plan;
} session;

static session open_session(const char *label) {
    session s = {.context = open_context(NULL, CPU_BACKEND)};
    s.table = create_buffer(s.context, sizeof(float[ROWS][COLUMNS]));
    s.y = create_buffer(s.context, sizeof(float[ROWS][COLUMNS]));
    s.indices = create_buffer(s.context, sizeof(int32_t[1 + ROWS]));
    for (int i = 0; i < ROWS * COLUMNS; i++) ((float *)buffer_data(s.context, s.table))[i] = (float)i + 1;
    const tm_tensor table = TENSOR(s.table, TM_TYPE_F32, ROWS, COLUMNS);
    tm_tensor indices = TENSOR(NULL, TM_TYPE_I32, ROWS), y = TENSOR(s.y, TM_TYPE_F32, ROWS, COLUMNS);
    indices.storage = TM_STORAGE_EXTERNAL;
    indices.variables[0] = y.variables[0] = 1;
    tm_tensor rows = y;
    rows.storage = TM_STORAGE_TEMPORARY;
    rows.buffer = NULL;
    const tm_unary_params negate = {.size = sizeof negate, .function = TM_UNARY_NEG};
    tm_op ops[] = {make_op(TM_OP_GATHER, NULL, 2, (const tm_tensor *[]){&rows, &table, &indices}),
                   make_op(TM_OP_UNARY, &negate, 1, (const tm_tensor *[]){&y, &rows})};
    ops[0].label = label;
    const tm_plan_desc desc = {sizeof desc, 2, (const tm_op *[]){&ops[0], &ops[1]}, 1, 1, 1, 0};
    assert_ok(tm_stream_create(s.context, NULL, &s.stream));
    assert_ok(tm_plan_create(s.context, &desc, NULL, &s.plan));
    return s;
}

static void run(const session *s, int32_t first, int32_t second) {
    const int32_t indices[] = {first, second};
    const tm_binding slot = {.size = sizeof slot, .buffer = s->indices, .offset = sizeof *indices};
    const tm_run arguments = {sizeof arguments, 1, 1, 0, (const tm_binding *[]){&slot}, (int64_t[]){2}, NULL};
    assert_ok(tm_buffer_write(s->context, s->stream, s->indices, slot.offset, indices, sizeof indices));
    assert_ok(tm_plan_run(s->context, s->stream, s->plan, &arguments));
    const float *y = buffer_data(s->context, s->y);
    for (int i = 0; i < 2 * COLUMNS; i++) {
        const int32_t row = indices[i / COLUMNS];
        assert_true(y[i] == (row < ROWS ? (float)-(row * COLUMNS + i % COLUMNS + 1) : 0));
    }
}

static void close_session(const session *s) {
    tm_plan_destroy(s->context, s->plan);
    tm_stream_destroy(s->context, s->stream);
    tm_buffer_destroy(s->context, s->table);
    tm_buffer_destroy(s->context, s->indices);
    tm_buffer_destroy(s->context, s->y);
    tm_context_close(s->context);
}

static const char *text_at(const cJSON *object, const char *key) {
    return cJSON_GetStringValue(cJSON_GetObjectItem(object, key));
}

static double number_at(const cJSON *object, const char *key) {
    return cJSON_GetNumberValue(cJSON_GetObjectItem(object, key));
}

// The file's complete events. They last until the next call.
static const cJSON *read_slices(void) {
    static cJSON *events;
    cJSON_Delete(events);
    events = cJSON_ParseWithOpts(read_file(sandbox_path("trace.json")).data, NULL, true);
    assert_true(cJSON_IsArray(events));
    for (cJSON *event = events->child, *next; event; event = next) {
        next = event->next;
        if (strcmp(text_at(event, "ph"), "X") != 0) cJSON_Delete(cJSON_DetachItemViaPointer(events, event));
    }
    return events;
}

static void assert_names(const cJSON *slices, const char *expected) {
    const char *names = "";
    for (const cJSON *slice = slices->child; slice; slice = slice->next)
        names = text("%s%s ", names, text_at(slice, "name"));
    assert_string_equal(names, expected);
}

static int64_t start_of(const cJSON *slice) {
    return llround(number_at(slice, "ts") * 1000);
}

static int64_t end_of(const cJSON *slice) {
    return start_of(slice) + llround(number_at(slice, "dur") * 1000);
}

static int set_up(void **state) {
    return sandbox_enter(state) || setenv("TM_TRACE", write_file("trace.json", "an older trace", 14), 1);
}

TEST(each_op_of_a_plan_is_timed) {
    const session s = open_session("embed");
    assert_names(read_slices(), "");
    run(&s, 3, 1);
    assert_ok(tm_stream_wait(s.context, s.stream));
    const cJSON *slices = read_slices();
    assert_names(slices, "buffer_write plan_run gather unary ");
    const cJSON *write = slices->child, *plan = write->next, *gather = plan->next, *unary = gather->next;
    assert_true(number_at(cJSON_GetObjectItem(write, "args"), "bytes") == 8);
    assert_string_equal(text_at(cJSON_GetObjectItem(gather, "args"), "label"), "embed");
    assert_string_equal(text_at(cJSON_GetObjectItem(gather, "args"), "operands"),
                        "f32[4, 3], i32[2] -> f32[2, 3]");
    assert_true(end_of(write) <= start_of(plan) && start_of(plan) <= start_of(gather));
    assert_true(start_of(gather) < end_of(gather) && end_of(gather) <= start_of(unary));
    assert_true(end_of(unary) <= end_of(plan));
    close_session(&s);
}

TEST(a_fused_plan_is_one_slice) {
    assert_int_equal(setenv("TM_TRACE_FUSED", "1", 1), 0);
    const session s = open_session(NULL);
    run(&s, 0, 2);
    close_session(&s);
    assert_names(read_slices(), "buffer_write plan_run ");
}

TEST(a_fault_does_not_stop_the_plan_and_comes_once) {
    const session s = open_session(NULL);
    run(&s, 77, 2);
    assert_fails(tm_stream_wait(s.context, s.stream), TM_ERROR_INDEX, "77");
    assert_ok(tm_stream_wait(s.context, s.stream));
    assert_fails(tm_plan_run(s.context, s.stream, s.plan, NULL), TM_ERROR_INVALID, "0 slots");
    close_session(&s);
    assert_names(read_slices(), "buffer_write plan_run gather unary ");
}

TEST(a_label_stays_text) {
    const session s = open_session("\"}],\\\n\x01 %s \xc3\xa9 \xff\xc3");
    run(&s, 0, 0);
    close_session(&s);
    assert_string_equal(text_at(cJSON_GetObjectItem(cJSON_GetArrayItem(read_slices(), 2), "args"), "label"),
                        "\"}],\\\n\x01 %s \xc3\xa9 \xef\xbf\xbd\xef\xbf\xbd");
}

TEST(contexts_share_the_file_and_need_not_wait) {
    enum { RUNS = 1500 };
    const session a = open_session(NULL), b = open_session(NULL);
    for (int i = 0; i < RUNS; i++) run(&a, i % ROWS, 0);
    assert_true(cJSON_GetArraySize(read_slices()) > RUNS);
    run(&b, 0, 1);
    close_session(&a);
    close_session(&b);
    const cJSON *slices = read_slices();
    assert_int_equal(cJSON_GetArraySize(slices), 4 * (RUNS + 1));
    assert_true(number_at(slices->child, "tid") != number_at(slices->child->prev, "tid"));
}

// As the ranks of one job do. Each empties the file, perhaps while another is writing it.
TEST(processes_that_start_together_leave_a_whole_file) {
    tm_registry *registry = NULL;
    assert_ok(tm_registry_open(&(tm_registry_desc){sizeof(tm_registry_desc), .path = CPU_BACKEND}, &registry));
    for (int round = 0; round < 50; round++) {
        int gate[2], status;
        assert_int_equal(pipe(gate), 0);
        for (int rank = 0; rank < 3; rank++) {
            tm_context *context;
            if (fork() == 0)
                _exit(close(gate[1]) || read(gate[0], &status, 1) || tm_context_open(registry, NULL, &context));
        }
        assert_int_equal(close(gate[0]) | close(gate[1]), 0);
        for (int rank = 0; rank < 3; rank++) assert_true(wait(&status) > 0 && status == 0);
        assert_names(read_slices(), "");
    }
    tm_registry_close(registry);
}

TEST(a_full_disk_leaves_a_whole_file_and_right_results) {
    const session s = open_session(NULL);
    struct rlimit usual;
    assert_int_equal(getrlimit(RLIMIT_FSIZE, &usual), 0);
    assert_true(signal(SIGXFSZ, SIG_IGN) != SIG_ERR);
    assert_int_equal(setrlimit(RLIMIT_FSIZE, &(struct rlimit){1000, usual.rlim_max}), 0);
    for (int i = 0; i < 5; i++) {
        run(&s, 1, 2);
        assert_ok(tm_stream_wait(s.context, s.stream));
    }
    assert_int_equal(setrlimit(RLIMIT_FSIZE, &usual), 0);
    close_session(&s);
    assert_names(read_slices(), "buffer_write plan_run gather unary ");
}

TEST(a_file_that_cannot_be_used_is_an_error) {
    tm_context *context = NULL;
    assert_int_equal(mkfifo("pipe", 0600), 0);
    const char *const paths[] = {"missing/trace.json", ".", "pipe"};
    for (size_t i = 0; i < COUNT(paths); i++) {
        assert_int_equal(setenv("TM_TRACE", paths[i], 1), 0);
        assert_fails(tm_context_open(NULL, CPU_BACKEND, &context), TM_ERROR_INVALID,
                     text("TM_TRACE=%s: ", paths[i]));
    }
}

#define TRACED(name) cmocka_unit_test_setup_teardown(name, set_up, sandbox_leave)

int main(void) {
    const struct CMUnitTest tests[] = {
        TRACED(each_op_of_a_plan_is_timed),
        TRACED(a_fused_plan_is_one_slice),
        TRACED(a_fault_does_not_stop_the_plan_and_comes_once),
        TRACED(a_label_stays_text),
        TRACED(contexts_share_the_file_and_need_not_wait),
        TRACED(processes_that_start_together_leave_a_whole_file),
        TRACED(a_full_disk_leaves_a_whole_file_and_right_results),
        TRACED(a_file_that_cannot_be_used_is_an_error),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
