// The ops of Llama-3-8B, with f32 activations and an f16 cache.
#include <inttypes.h>

#include "bench.h"

enum { WIDTH = 4096, HIDDEN = 14336, HEADS = 32, KEY_HEADS = 8, HEAD = 128, KEY_WIDTH = KEY_HEADS * HEAD };

tm_tensor bench_constant(tm_tensor tensor, tm_layout layout) {
    tensor.storage = TM_STORAGE_CONSTANT;
    tensor.layout = layout;
    return tensor;
}

bench_case bench_matmul(tm_tensor weights, int64_t rows) {
    const int64_t n = weights.shape[0], k = weights.shape[1];
    const tm_precision precision = weights.type == TM_TYPE_F32 ? TM_PRECISION_F32 : TM_PRECISION_INT8;
    return (bench_case){.by_default = n == WIDTH && k == WIDTH && !weights.plane_count,
                        .code = TM_OP_MATMUL,
                        .operands = {F32(rows, n), F32(rows, k), bench_constant(weights, TM_LAYOUT_PACKED)},
                        .params.matmul = {sizeof(tm_matmul_params), precision},
                        .flops = 2 * (double)(rows * n * k)};
}

const char *bench_weight_format(uint32_t index) {
    static const char *const floats[] = {"f32", "f16", "bf16"};
    return index < COUNT(floats) ? floats[index] : tm_format_at(index - (uint32_t)COUNT(floats));
}

void bench_add_matmuls(bench_suite *suite, const char *format, int64_t n, int64_t k, const int64_t *rows,
                       size_t row_counts) {
    const tm_tensor weights = bench_operand(suite, bench_array(suite, format, SHAPE(n, k)), TM_OK);
    for (size_t r = 0; r < row_counts; r++)
        bench_add(suite, bench_matmul(weights, rows[r]), "matmul/%s/%" PRId64 "x%" PRId64 "/%" PRId64, format,
                  n, k, rows[r]);
}

void bench_add_attention(bench_suite *suite, bool by_default, bool prompt, int64_t sequences, int64_t keys) {
    const int64_t queries = prompt ? keys : 1, pairs = prompt ? keys * (keys + 1) / 2 : keys;
    const tm_tensor q = F32(sequences, HEADS, queries, HEAD),
                    cache = TENSOR(TM_TYPE_F16, sequences, KEY_HEADS, keys, HEAD);
    const bench_case test = {
        .by_default = by_default,
        .code = TM_OP_ATTENTION,
        .operands = {q, q, cache, cache},
        .params.attention = {sizeof(tm_attention_params), prompt ? TM_ATTENTION_CAUSAL : 0, 1 / sqrtf(HEAD), 0},
        .flops = 4 * (double)(sequences * HEADS * pairs * HEAD)};
    bench_add(suite, test, "attention/%s/%" PRId64 "x%" PRId64, prompt ? "prompt" : "decode", sequences, keys);
}

void bench_add_row_ops(bench_suite *suite, int64_t rows, int64_t width) {
    const tm_tensor x = F32(rows, width), hidden = F32(rows, width * HIDDEN / WIDTH),
                    heads = F32(rows, width / HEAD, HEAD);
    const tm_tensor indices = TENSOR(TM_TYPE_I32, rows);
    int64_t table_rows;
    const int32_t *places = bench_table_indices(suite, rows, &table_rows);
    const int64_t untouched_rows = table_rows - rows, key_width = width * KEY_WIDTH / WIDTH,
                  table_width = tm_round_up(width, tm_format_of(TM_TYPE_Q4_K).elements);
    const struct {
        const char *variant;
        bench_case test;
    } cases[] = {
        {"weighted",
         {.code = TM_OP_RMS_NORM,
          .operands = {x, x, bench_constant(F32(width), TM_LAYOUT_STRIDED)},
          .params.norm = {sizeof(tm_rms_norm_params), 1e-5F}}},
        {"adjacent",
         {.code = TM_OP_ROPE,
          .operands = {heads, heads, indices},
          .params.rope =
              {.size = sizeof(tm_rope_params), .rotary_dims = HEAD, .base = 5e5F, .scale = 1, .magnitude = 1}}},
        {"silu",
         {.code = TM_OP_GLU,
          .operands = {hidden, hidden, hidden},
          .params.glu = {.size = sizeof(tm_glu_params), .function = TM_UNARY_SILU}}},
        {"gelu",
         {.code = TM_OP_UNARY,
          .operands = {x, x},
          .params.unary = {.size = sizeof(tm_unary_params), .function = TM_UNARY_GELU_TANH}}},
        {"8",
         {.code = TM_OP_TOP_K,
          .operands = {TENSOR(TM_TYPE_I32, rows, 8), x},
          .params.top_k = {.size = sizeof(tm_top_k_params)}}},
        {"unmasked",
         {.code = TM_OP_SOFTMAX, .operands = {x, x}, .params.softmax = {sizeof(tm_softmax_params), 1}}},
        {"add",
         {.code = TM_OP_BINARY,
          .operands = {x, x, x},
          .params.binary = {sizeof(tm_binary_params), TM_BINARY_ADD}}},
        {"f32_to_f16", {.code = TM_OP_COPY, .operands = {TENSOR(TM_TYPE_F16, rows, width), x}}},
        {"q4_K",
         {.code = TM_OP_GATHER,
          .operands = {F32(rows, table_width),
                       bench_constant(TENSOR(TM_TYPE_Q4_K, table_rows, table_width), TM_LAYOUT_PACKED),
                       indices},
          .contents = {[2] = places},
          .bytes = -(double)tm_bytes_of(TM_TYPE_Q4_K, untouched_rows * table_width)}},
        {"f16",
         {.code = TM_OP_SCATTER,
          .operands = {TENSOR(TM_TYPE_F16, table_rows, key_width), F32(rows, key_width), indices},
          .contents = {[2] = places},
          .bytes = -(double)tm_bytes_of(TM_TYPE_F16, untouched_rows * key_width)}},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        bench_case test = cases[i].test;
        test.by_default = true;
        bench_add(suite, test, "%s/%s/%" PRId64, tm_op_name(test.code), cases[i].variant, rows);
    }
}

void bench_add_model_cases(bench_suite *suite) {
    static const int64_t shapes[][2] = {
        {WIDTH + 2 * KEY_WIDTH, WIDTH}, {WIDTH, WIDTH}, {2 * HIDDEN, WIDTH}, {WIDTH, HIDDEN}};
    static const int64_t rows[] = {1, 4, 16, 64, 512};
    for (uint32_t i = 0; bench_weight_format(i); i++)
        for (size_t s = 0; s < COUNT(shapes); s++)
            bench_add_matmuls(suite, bench_weight_format(i), shapes[s][0], shapes[s][1], rows, COUNT(rows));
    bench_add_attention(suite, true, false, 1, 512);
    bench_add_attention(suite, true, false, 1, 8192);
    bench_add_attention(suite, true, false, 16, 1024);
    bench_add_attention(suite, false, false, 32, 4096);
    bench_add_attention(suite, true, true, 1, 512);
    bench_add_attention(suite, false, true, 1, 2048);
    bench_add_attention(suite, false, true, 1, 8192);
    bench_add_row_ops(suite, 16, WIDTH);
    bench_add_row_ops(suite, 2048, WIDTH);
}
