// The parts of `tm bench`: its cases, their data on the device, and their timing.
#pragma once

#include <tm/kit/error.h>
#include <tm/kit/math.h>

#include "cli.h"

// Repeats of an op cycle through this much memory, which is several times a last-level cache.
#define BENCH_ROTATION_BYTES (INT64_C(256) << 20)

enum { BENCH_OPERANDS = 7, BENCH_TABLE_ROWS = 8192 };
enum { BENCH_ROW_STEP = 5063 }; // odd, so it visits all of a power of two of rows before it repeats one

typedef struct bench_case {
    char name[80];
    bool by_default;  // otherwise only --filter selects it
    const char *size; // in a sweep, which has the same `family` at each size
    size_t family;
    tm_opcode code;
    uint32_t input_count;
    tm_tensor operands[BENCH_OPERANDS];      // the output and then the inputs, in no buffer
    const int32_t *contents[BENCH_OPERANDS]; // of those whose values matter
    union {
        tm_unary_params unary;
        tm_glu_params glu;
        tm_binary_params binary;
        tm_rms_norm_params norm;
        tm_rope_params rope;
        tm_softmax_params softmax;
        tm_rows_params rows;
        tm_matmul_params matmul;
        tm_expert_matmul_params experts;
        tm_top_k_params top_k;
        tm_attention_params attention;
        tm_paged_attention_params paged;
        tm_reduce_params reduce;
        tm_scan_params scan;
        tm_compare_params compare;
    } params;
    double bytes, flops; // the least that the op must move and compute
} bench_case;

typedef struct bench_suite {
    bench_case *cases;
    size_t count;
    tm_array **arrays; // hold the planes and transforms that the cases point to
    size_t array_count;
    int32_t **indices; // hold the cases' contents
    size_t index_count;
    const char *size; // ends the names of the cases that are added, unless it is NULL
    tm_status status; // of the first operand that could not be made
} bench_suite;

// Of a matrix.
typedef struct bench_size {
    int64_t rows, columns;
} bench_size;

#define COUNT(array) (sizeof(array) / sizeof *(array))
#define SHAPE(...) COUNT(((int64_t[]){__VA_ARGS__})), ((int64_t[]){__VA_ARGS__})
#define TENSOR(type, ...) tm_tensor_dense(NULL, type, SHAPE(__VA_ARGS__))
#define F32(...) TENSOR(TM_TYPE_F32, __VA_ARGS__)

// bench_suite.c
// An array of a named type or format that lasts as long as the suite. NULL on failure.
tm_array *bench_array(bench_suite *suite, const char *format, uint32_t rank, const int64_t *shape);
// The most columns, up to these, that a row of a type or format can have.
int64_t bench_whole_blocks(const char *format, int64_t columns);
// Room for a case's contents that lasts as long as the suite.
int32_t *bench_indices(bench_suite *suite, int64_t count);
// Scattered indices, none twice, into a table of `*out_table_rows`, which is BENCH_TABLE_ROWS if that is
// enough.
const int32_t *bench_table_indices(bench_suite *suite, int64_t count, int64_t *out_table_rows);
// The array's tensor, if `status`, the result of the last call on it, is good.
tm_tensor bench_operand(bench_suite *suite, const tm_array *array, tm_status status);
// `part` is 0 for the data and p + 1 for planes[p].
int64_t bench_part_bytes(const tm_tensor *tensor, uint32_t part);
// Counts the case's inputs, and adds its operands' sizes to its bytes.
bench_case bench_measure(bench_case test);
// Measures, names and appends the case.
__attribute__((format(printf, 3, 4))) void bench_add(bench_suite *suite, bench_case test, const char *format,
                                                     ...);
void bench_suite_free(bench_suite *suite);

// bench_cases.c
tm_tensor bench_constant(tm_tensor tensor, tm_layout layout);
bench_case bench_matmul(tm_tensor weights, int64_t rows);
// The float types and then the formats; NULL after the last.
const char *bench_weight_format(uint32_t index);
void bench_add_matmuls(bench_suite *suite, const char *format, int64_t n, int64_t k, const int64_t *rows,
                       size_t row_counts);
void bench_add_attention(bench_suite *suite, bool by_default, bool prompt, int64_t sequences, int64_t keys);
void bench_add_row_ops(bench_suite *suite, int64_t rows, int64_t width);
void bench_add_model_cases(bench_suite *suite);

// bench_data_cases.c
void bench_add_data_cases(bench_suite *suite, bench_size size);

// bench_paged_cases.c
void bench_add_paged_cases(bench_suite *suite);
// One case of each kind, on about `keys` keys a sequence.
void bench_add_paged_size(bench_suite *suite, int64_t keys);

// bench_sweep.c
// The usual size is `side` by `side` elements.
void bench_add_sweep_cases(bench_suite *suite, int64_t side);
// Sorts the cases' results, and compares each awkward size with the usual one.
void bench_rank(cJSON *results, const bench_case *cases, size_t count);

// Copies of one operand, side by side in a buffer.
typedef struct bench_pool {
    tm_tensor first;
    const int32_t *contents;
    uint64_t starts[1 + TM_MAX_PLANES]; // of each part within a copy
    int64_t copies;
    uint64_t pitch;
    uint64_t capacity; // of the buffer, which later operands use again
} bench_pool;

// Random values of one type, which are slow to make and so are kept.
typedef struct bench_pattern {
    struct bench_pattern *next;
    tm_type type;
    bool is_scales;
    int64_t length;
    uint8_t *bytes;
} bench_pattern;

typedef struct bench_device {
    tm_context *context;
    tm_stream *stream;
    tm_event *start, *end;
    bench_pool pools[BENCH_OPERANDS]; // kept, since the next case often has the same weights
    bench_pattern *patterns;
} bench_device;

// bench_data.c
// Makes the pool hold at least `copies` of `tensor`, of `contents` or, if that is NULL, of finite random
// values.
tm_status bench_pool_fill(bench_device *device, bench_pool *pool, const tm_tensor *tensor,
                          const int32_t *contents, int64_t copies);
void bench_pool_release(bench_device *device, bench_pool *pool);
// Every pool and pattern.
void bench_data_release(bench_device *device);

// One copy. It points into itself, so it must stay where it is made.
typedef struct bench_copy {
    tm_tensor tensor;
    tm_plane planes[TM_MAX_PLANES];
    const tm_plane *plane_list[TM_MAX_PLANES];
} bench_copy;

void bench_pool_copy(const bench_pool *pool, int64_t repeat, bench_copy *out_copy);

// bench_timing.c
// Bytes read and written a second, by one large copy.
tm_status bench_time_copy(bench_device *device, double *out_rate);
// TM_ERROR_UNSUPPORTED means that the device declines the op.
tm_status bench_time_case(bench_device *device, const bench_case *test, double *out_seconds);

// One run of a plan of many ops.
typedef struct bench_step {
    double bytes, flops, seconds;
    uint32_t ops, launches;
} bench_step;

// The suite's cases, whose operands have their memory, are the ops. Leaves `bytes` and `flops` alone.
tm_status bench_time_step(bench_device *device, const bench_suite *ops, uint32_t temporaries, bench_step *step);

// bench_model.c
// Fills in the sizes that were not given.
tm_status bench_time_model(bench_device *device, bool on_cpu, cli_model *sizes, bench_step *out_step);
