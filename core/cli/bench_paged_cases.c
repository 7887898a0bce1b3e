// Llama-3-8B's attention as a server runs it: bf16 activations, and a paged cache whose pages are scattered.
#include <inttypes.h>

#include "bench.h"

enum { HEADS = 32, KEY_HEADS = 8, HEAD = 128 };
enum { Y, Q, K, V, PAGES, LENGTHS, ENDS };

// Each sequence has `keys` keys, and the last has `queries` queries where the others have one.
typedef struct batch {
    const char *kind;
    int64_t sequences, keys, queries, page_size;
} batch;

static tm_tensor cache_of(tm_type type, int64_t slots, int64_t page_size) {
    static const tm_plane scale = {
        .size = sizeof scale,
        .role = TM_PLANE_SCALE,
        .type = TM_TYPE_F32,
        .group = {TM_MAX_ELEMENTS, TM_MAX_ELEMENTS, TM_MAX_ELEMENTS, TM_MAX_ELEMENTS}};
    static const tm_plane *const planes[] = {&scale};
    tm_tensor cache = TENSOR(type, slots / page_size, page_size, KEY_HEADS, HEAD);
    cache.plane_count = type == TM_TYPE_E4M3;
    cache.planes = planes;
    return cache;
}

static void add_attention(bench_suite *suite, tm_type type, batch b) {
    const int64_t each = tm_ceil_div(b.keys, b.page_size), pages = b.sequences * each,
                  tokens = b.sequences - 1 + b.queries;
    int32_t *table = bench_indices(suite, pages + 2 * b.sequences);
    int32_t *lengths = table + pages, *ends = lengths + b.sequences;
    for (int64_t i = 0; i < pages; i++) table[i] = (int32_t)(i * BENCH_ROW_STEP % pages);
    for (int64_t i = 0; i < b.sequences; i++) {
        lengths[i] = (int32_t)b.keys;
        ends[i] = (int32_t)(i + 1 < b.sequences ? i + 1 : tokens);
    }
    const tm_tensor q = TENSOR(TM_TYPE_BF16, tokens, HEADS, HEAD), list = TENSOR(TM_TYPE_I32, b.sequences);
    const tm_tensor cache = cache_of(type, pages * b.page_size, b.page_size);
    const int64_t pairs = tokens * b.keys - b.queries * (b.queries - 1) / 2;
    const bench_case test = {
        .code = TM_OP_PAGED_ATTENTION,
        .operands = {q, q, cache, cache, TENSOR(TM_TYPE_I32, b.sequences, each), list, list},
        .contents = {[PAGES] = table, [LENGTHS] = lengths, [ENDS] = ends},
        .params.paged = {sizeof(tm_paged_attention_params), TM_ATTENTION_CAUSAL, 1 / sqrtf(HEAD),
                         .max_queries = (uint32_t)b.queries},
        .flops = 4 * (double)(HEADS * pairs * HEAD)};
    bench_add(suite, test, "paged_attention/%s/%s/%" PRId64 "x%" PRId64 "/%" PRId64, tm_format_of(type).name,
              b.kind, b.sequences, b.keys, b.page_size);
}

static void add_write(bench_suite *suite, tm_type type, int64_t tokens) {
    int64_t slots;
    const int32_t *places = bench_table_indices(suite, tokens, &slots);
    const bench_case test = {.code = TM_OP_PAGED_WRITE,
                             .operands = {cache_of(type, slots, 16),
                                          TENSOR(TM_TYPE_BF16, tokens, KEY_HEADS, HEAD),
                                          TENSOR(TM_TYPE_I32, tokens)},
                             .contents = {[2] = places},
                             .bytes = -(double)tm_bytes_of(type, (slots - tokens) * KEY_HEADS * HEAD)};
    bench_add(suite, test, "paged_write/%s/%" PRId64, tm_format_of(type).name, tokens);
}

static const tm_type types[] = {TM_TYPE_BF16, TM_TYPE_E4M3};

void bench_add_paged_size(bench_suite *suite, int64_t keys) {
    for (size_t t = 0; t < COUNT(types); t++) {
        add_attention(suite, types[t], (batch){"decode", 16, keys, 1, 16});
        add_attention(suite, types[t], (batch){"mixed", 16, keys, tm_min(keys, 128), 16});
        add_write(suite, types[t], keys);
    }
}

void bench_add_paged_cases(bench_suite *suite) {
    static const batch batches[] = {{"decode", 1, 512, 1, 16},     {"decode", 1, 8192, 1, 16},
                                    {"decode", 16, 1024, 1, 16},   {"decode", 32, 4096, 1, 16},
                                    {"decode", 32, 4096, 1, 1},    {"prompt", 1, 512, 512, 16},
                                    {"prompt", 1, 8192, 8192, 16}, {"mixed", 32, 2048, 512, 16}};
    for (size_t t = 0; t < COUNT(types); t++) {
        for (size_t b = 0; b < COUNT(batches); b++) add_attention(suite, types[t], batches[b]);
        add_write(suite, types[t], 16);
        add_write(suite, types[t], 2048);
    }
}
