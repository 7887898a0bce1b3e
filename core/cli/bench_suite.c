// The list of `tm bench`'s cases.
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "bench.h"

tm_array *bench_array(bench_suite *suite, const char *format, uint32_t rank, const int64_t *shape) {
    const tm_array_desc desc = {.size = sizeof desc, .format = format, .rank = rank, .shape = shape};
    tm_array *array = NULL;
    if (suite->status == TM_OK) suite->status = tm_array_create(NULL, &desc, &array);
    suite->arrays = cli_resize(suite->arrays, (suite->array_count + 1) * sizeof(tm_array *));
    return suite->arrays[suite->array_count++] = array;
}

int64_t bench_whole_blocks(const char *format, int64_t columns) {
    tm_format_info info = {.size = sizeof info};
    const bool has_blocks = tm_format_describe(format, &info) == TM_OK && info.group_columns &&
                            !(info.flags & TM_FORMAT_PARTIAL_GROUPS);
    return has_blocks ? columns - columns % info.group_columns : columns;
}

int32_t *bench_indices(bench_suite *suite, int64_t count) {
    suite->indices = cli_resize(suite->indices, (suite->index_count + 1) * sizeof *suite->indices);
    return suite->indices[suite->index_count++] = cli_allocate((size_t)count * sizeof(int32_t));
}

const int32_t *bench_table_indices(bench_suite *suite, int64_t count, int64_t *out_table_rows) {
    int64_t rows = BENCH_TABLE_ROWS;
    while (rows < count) rows *= 2;
    int32_t *indices = bench_indices(suite, count);
    for (int64_t i = 0; i < count; i++) indices[i] = (int32_t)(i * BENCH_ROW_STEP % rows);
    *out_table_rows = rows;
    return indices;
}

tm_tensor bench_operand(bench_suite *suite, const tm_array *array, tm_status status) {
    if (suite->status == TM_OK) suite->status = status;
    return suite->status == TM_OK ? *tm_array_tensor(array) : (tm_tensor){0};
}

int64_t bench_part_bytes(const tm_tensor *tensor, uint32_t part) {
    const tm_plane *plane = part ? tensor->planes[part - 1] : NULL;
    int64_t elements = 1;
    for (uint32_t d = 0; d < tensor->rank; d++)
        elements *= tm_ceil_div(tensor->shape[d], plane ? plane->group[d] : 1);
    return tm_bytes_of(plane ? plane->type : tensor->type, elements);
}

bench_case bench_measure(bench_case test) {
    for (uint32_t i = 0; i < BENCH_OPERANDS && test.operands[i].size; i++) {
        test.input_count = i;
        for (uint32_t part = 0; part <= test.operands[i].plane_count; part++)
            test.bytes += (double)bench_part_bytes(&test.operands[i], part);
    }
    return test;
}

void bench_add(bench_suite *suite, bench_case test, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(test.name, sizeof test.name, format, arguments);
    va_end(arguments);
    test.size = suite->size;
    const size_t length = strlen(test.name);
    if (test.size) (void)snprintf(test.name + length, sizeof test.name - length, "/%s", test.size);
    suite->cases = cli_resize(suite->cases, (suite->count + 1) * sizeof test);
    suite->cases[suite->count++] = bench_measure(test);
}

void bench_suite_free(bench_suite *suite) {
    for (size_t i = 0; i < suite->array_count; i++) tm_array_destroy(suite->arrays[i]);
    for (size_t i = 0; i < suite->index_count; i++) free(suite->indices[i]);
    free(suite->arrays);
    free(suite->indices);
    free(suite->cases);
}
