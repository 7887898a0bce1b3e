// `tm bench --sweep`: every op and format at four sizes, with the furthest from its limit first.
#include <inttypes.h>
#include <stdlib.h>

#include "bench.h"

enum { EXPERTS = 8, CHOSEN = 2 };
static const char usual[] = "usual", awkward[] = "awkward";

static void add_experts(bench_suite *suite, const char *format, bench_size size, int64_t tokens) {
    const int64_t n = tm_max(size.rows / EXPERTS, 16), k = bench_whole_blocks(format, size.columns);
    const tm_tensor weights = bench_operand(suite, bench_array(suite, format, SHAPE(EXPERTS, n, k)), TM_OK);
    int32_t *indices = bench_indices(suite, tokens * CHOSEN);
    for (int64_t i = 0; i < tokens * CHOSEN; i++) indices[i] = (int32_t)(i * BENCH_ROW_STEP % EXPERTS);
    bench_case test = {
        .code = TM_OP_EXPERT_MATMUL,
        .operands = {F32(tokens, CHOSEN, n), F32(tokens, 1, k), bench_constant(weights, TM_LAYOUT_PACKED),
                     TENSOR(TM_TYPE_I32, tokens, CHOSEN)},
        .contents = {[3] = indices},
        .params.experts = {.size = sizeof(tm_expert_matmul_params), .precision = TM_PRECISION_INT8},
        .flops = 2 * (double)(tokens * CHOSEN * n * k)};
    const double unused = 1 - fmin((double)(tokens * CHOSEN) / EXPERTS, 1);
    for (uint32_t part = 0; part <= weights.plane_count; part++)
        test.bytes -= unused * (double)bench_part_bytes(&weights, part);
    bench_add(suite, test, "expert_matmul/%s/%" PRId64, format, tokens);
}

// Rows of logits, which are too long for a block of a GPU's threads to hold.
static void add_sampling(bench_suite *suite, bench_size size) {
    enum { KEPT = 50 };
    const int64_t rows = tm_max(size.rows / 16, 2), words = size.columns * 7;
    const tm_tensor x = F32(rows, words);
    const bench_case softmax = {
        .code = TM_OP_SOFTMAX, .operands = {x, x}, .params.softmax = {sizeof(tm_softmax_params), 1}};
    bench_add(suite, softmax, "softmax/logits/%" PRId64 "x%" PRId64, rows, words);
    const int64_t batches[] = {1, rows};
    for (size_t i = 0; i < COUNT(batches); i++) {
        const bench_case top_k = {.code = TM_OP_TOP_K,
                                  .operands = {TENSOR(TM_TYPE_I32, batches[i], KEPT), F32(batches[i], words)},
                                  .params.top_k = {.size = sizeof(tm_top_k_params)}};
        bench_add(suite, top_k, "top_k/%d/%" PRId64 "x%" PRId64, KEPT, batches[i], words);
    }
}

static void add_size(bench_suite *suite, const char *name, bench_size size, const int64_t *tokens,
                     size_t token_counts) {
    const size_t first = suite->count;
    suite->size = name;
    for (uint32_t i = 0; bench_weight_format(i); i++)
        bench_add_matmuls(suite, bench_weight_format(i), size.rows,
                          bench_whole_blocks(bench_weight_format(i), size.columns), tokens, token_counts);
    static const char *const expert_formats[] = {"q4_K", "gguf_mxfp4", "mxfp4", "fp8_block"};
    for (size_t i = 0; i < COUNT(expert_formats) * token_counts; i++)
        add_experts(suite, expert_formats[i / token_counts], size, tokens[i % token_counts]);
    bench_add_attention(suite, true, false, 1, size.rows);
    bench_add_attention(suite, true, false, 16, size.rows / 4);
    // A prompt's work grows with the square of its length.
    bench_add_attention(suite, true, true, 1, (int64_t)sqrt((double)size.rows * (double)size.columns) / 4);
    bench_add_paged_size(suite, size.rows / 4);
    bench_add_row_ops(suite, size.rows / 4, size.columns / 2);
    add_sampling(suite, size);
    bench_add_data_cases(suite, size);
    for (size_t i = first; i < suite->count; i++) {
        suite->cases[i].by_default = true;
        suite->cases[i].family = i - first;
    }
}

void bench_add_sweep_cases(bench_suite *suite, int64_t side) {
    const int64_t round[] = {1, 16, side / 16}, odd[] = {1, 13, side / 16 - 3};
    add_size(suite, "tiny", (bench_size){16, 256}, round, COUNT(round));
    add_size(suite, usual, (bench_size){side, side}, round, COUNT(round));
    add_size(suite, "large", (bench_size){10 * side, side}, round, COUNT(round));
    add_size(suite, awkward, (bench_size){side - 3, side - 1}, odd, COUNT(odd));
}

// Cases that were not timed have no share, and go last.
static int by_share(const void *left, const void *right) {
    const cJSON *const *results[] = {left, right};
    double shares[2];
    for (int i = 0; i < 2; i++)
        shares[i] = json_text(*results[i], "reason") ? INFINITY : json_number(*results[i], "share_of_limit");
    return (shares[0] > shares[1]) - (shares[0] < shares[1]);
}

void bench_rank(cJSON *results, const bench_case *cases, size_t count) {
    cJSON **list = cli_allocate(count * sizeof(cJSON *));
    for (size_t i = 0; i < count; i++) list[i] = cJSON_DetachItemFromArray(results, 0);
    for (size_t i = 0; i < count; i++)
        for (size_t j = 0; j < i && strcmp(cases[i].size, awkward) == 0; j++)
            if (cases[j].family == cases[i].family && strcmp(cases[j].size, usual) == 0 &&
                !json_text(list[i], "reason") && !json_text(list[j], "reason"))
                cJSON_AddNumberToObject(list[i], "times_usual",
                                        json_number(list[i], "seconds") / json_number(list[j], "seconds"));
    qsort((void *)list, count, sizeof(cJSON *), by_share);
    for (size_t i = 0; i < count; i++) cJSON_AddItemToArray(results, list[i]);
    free((void *)list);
}
