// What the unit tests share.
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>
#include <tm/tm.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))
#define TENSOR(buffer, type, ...)                                                                              \
    tm_tensor_dense(buffer, type, COUNT(((int64_t[]){__VA_ARGS__})), (int64_t[]){__VA_ARGS__})

// A test runs in a new empty folder, which is also the current one, with none of libtm's variables set.
#define TEST(name) static void name(void **state __attribute__((unused)))
#define IN_SANDBOX(name) cmocka_unit_test_setup_teardown(name, sandbox_enter, sandbox_leave)
int sandbox_enter(void **state);
int sandbox_leave(void **state);

// The result lasts until the test ends, as do the paths below.
__attribute__((format(printf, 1, 2))) char *text(const char *format, ...);
// The absolute path of something in the sandbox.
const char *sandbox_path(const char *name);

typedef struct contents {
    char *data; // with a terminator after it; lasts until the test ends
    size_t size;
} contents;

contents read_file(const char *path);
// These three make the file, and its folders, in the sandbox, and return its absolute path.
const char *write_file(const char *name, const void *data, size_t size);
const char *copy_file(const char *from, const char *name);
// See fixtures/mock.h for the names.
const char *install_mock(const char *folder, const char *name);

#define assert_ok(call) check_status(call, TM_OK, "", __FILE__, __LINE__)
// The call must give this status, with `cause` in its message.
#define assert_fails(call, status, cause) check_status(call, status, cause, __FILE__, __LINE__)
#define assert_contains(whole, part) check_contains(whole, part, __FILE__, __LINE__)
void check_status(tm_status got, tm_status wanted, const char *cause, const char *file, int line);
void check_contains(const char *whole, const char *part, const char *file, int line);

// From a sequence that restarts with each test. Both ends are included.
int64_t random_between(int64_t low, int64_t high);
#define PICK(...) ((int64_t[]){__VA_ARGS__})[random_between(0, COUNT(((int64_t[]){__VA_ARGS__})) - 1)]

tm_context *open_context(tm_registry *registry, const char *selector);
tm_context_info describe_context(const tm_context *context);
tm_buffer *create_buffer(tm_context *context, uint64_t bytes);
void *buffer_data(tm_context *context, const tm_buffer *buffer);

// `operands` is the output and then the inputs.
static inline tm_op make_op(tm_opcode code, const void *params, uint32_t input_count,
                            const tm_tensor *const *operands) {
    return (tm_op){.size = sizeof(tm_op),
                   .code = code,
                   .input_count = input_count,
                   .output_count = 1,
                   .inputs = operands + 1,
                   .outputs = operands,
                   .params = params};
}
