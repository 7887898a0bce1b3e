// Launches for the ops on a paged cache. Sequences with few rows and those with many go to different kernels.
#include "emit.h"
#include "kernels/paged_args.h"

enum { MAX_HEAD_SIZE = 1024, MAX_ROWS = 1 << 28, MAX_KEYS = 1 << 30 };
enum { FEW_ROWS = 2 * DECODE_ROWS, MANY_ROWS = 64, MOST_ROWS = 128 };
enum { SPLIT_KEYS = 256 }; // a share of fewer would not repay its merge

// Of [P, Z, G, D], in the order of paged_args.h.
static gpu_attention_operand cache_of(const tm_operand *cache, bool direct) {
    const int64_t *strides = cache->strides;
    return (gpu_attention_operand){
        gpu_array_of(cache), {strides[0], strides[2], strides[1], strides[3]}, direct};
}

// Of [T, H, D] or [T, H].
static gpu_attention_operand rows_of(const tm_operand *rows, bool direct) {
    const int64_t *strides = rows->strides;
    return (gpu_attention_operand){gpu_array_of(rows), {0, strides[1], strides[0], strides[2]}, direct};
}

static bool is_quick_fp8(tm_type type) {
    return type == TM_TYPE_E4M3 || type == TM_TYPE_E5M2 || type == TM_TYPE_E4M3FNUZ;
}

static bool is_direct(const tm_operand *cache, bool bf16) {
    const bool suits =
        bf16 ? cache->type == TM_TYPE_BF16 : cache->type == TM_TYPE_F16 || is_quick_fp8(cache->type);
    return suits && gpu_rows_aligned(cache, 16) && tm_bytes_of(cache->type, cache->shape[3]) % 16 == 0;
}

static tm_status check_supported(const tm_node *node, const tm_batch *batch) {
    const tm_operand *y = &node->output, *k = &node->inputs[TM_PAGED_K];
    if (k->shape[3] > MAX_HEAD_SIZE || y->shape[2] > MAX_HEAD_SIZE)
        return TM_UNSUPPORTED("paged_attention: heads of more than %d are not supported", MAX_HEAD_SIZE);
    if (y->shape[0] * y->shape[1] > MAX_ROWS || batch->most_keys > MAX_KEYS || k->shape[1] > MAX_KEYS)
        return TM_UNSUPPORTED("paged_attention: more than 2^28 rows or 2^30 keys a sequence are not supported");
    return TM_OK;
}

static gpu_paged_args describe(const gpu_emitter *emitter, const tm_node *node, bool bf16) {
    const tm_operand *q = &node->inputs[TM_PAGED_Q], *k = &node->inputs[TM_PAGED_K],
                     *v = &node->inputs[TM_PAGED_V];
    const tm_operand *pages = &node->inputs[TM_PAGED_PAGES], *sinks = &node->inputs[TM_PAGED_SINKS];
    return (gpu_paged_args){.y = rows_of(&node->output, gpu_has_pairs(&node->output)),
                            .q = rows_of(q, gpu_has_pairs(q)),
                            .k = cache_of(k, is_direct(k, bf16)),
                            .v = cache_of(v, is_direct(v, bf16)),
                            .lse = rows_of(&node->second_output, false),
                            .sinks = gpu_array_of(sinks),
                            .sink_stride = tm_stride(sinks, 0),
                            .key_scales = tm_head_scales_of(k),
                            .value_scales = tm_head_scales_of(v),
                            .pages = (const int32_t *)pages->address,
                            .page_strides = {pages->strides[0], pages->strides[1]},
                            .page_count = (int)tm_min(k->shape[0], INT32_MAX),
                            .page_size = (int)k->shape[1],
                            .key_heads = (int)k->shape[2],
                            .group = (int)(q->shape[1] / k->shape[2]),
                            .key_size = (int)k->shape[3],
                            .value_size = (int)v->shape[3],
                            .params = node->paged,
                            .fault = emitter->fault};
}

typedef struct choice {
    gpu_kernel kernel;
    int rows, threads, shared_bytes;
    int slices;   // blocks for a task and a key head
    int resident; // blocks that a multiprocessor runs at once
} choice;

// With `rows` rows a block if that leaves room for q.
static choice choose_tiles(const tm_device *device, const gpu_paged_args *args, bool bf16, int rows) {
    const bool async = device->limits.async_copies;
    if (paged_shared_bytes(args->key_size, rows, async) > device->limits.shared_bytes) rows = FEW_ROWS;
    return (choice){(rows == FEW_ROWS ? GPU_KERNEL_paged_f16_few : GPU_KERNEL_paged_f16_many) + bf16,
                    rows,
                    (int)gpu_wave_threads(device, ATTENTION_WAVES),
                    paged_shared_bytes(args->key_size, rows, async),
                    paged_slices(args->value_size),
                    2};
}

static choice choose_for_few(const tm_device *device, const tm_node *node, const gpu_paged_args *args,
                             bool bf16) {
    const bool fp8 = is_quick_fp8(args->k.array.type);
    const int size = args->key_size;
    if (!args->k.direct || !args->v.direct || fp8 != is_quick_fp8(args->v.array.type) ||
        size != args->value_size || (size != 64 && size != 128) ||
        !gpu_fours_aligned(&node->inputs[TM_PAGED_Q]))
        return choose_tiles(device, args, bf16, FEW_ROWS);
    return (choice){GPU_KERNEL_paged_decode_f16_64 + 2 * (fp8 ? 2 : bf16) + (size == 128),
                    DECODE_ROWS,
                    GPU_BLOCK_THREADS,
                    decode_shared_bytes(size, gpu_block_waves(device)),
                    1,
                    1};
}

static choice choose_for_many(const tm_device *device, const gpu_paged_args *args, bool bf16, int most_rows) {
    const int64_t widest = tm_max(args->key_size, args->value_size);
    const bool direct = args->y.direct && args->q.direct && args->k.direct && args->v.direct;
    if (!device->functions[GPU_KERNEL_paged_f16_64_grouped] || !direct || args->params.softcap != 0 ||
        widest > 128 || most_rows <= MANY_ROWS)
        return choose_tiles(device, args, bf16, MANY_ROWS);
    return (choice){GPU_KERNEL_paged_f16_64_grouped + 2 * (widest > 64) + bf16,
                    MOST_ROWS,
                    GROUPED_THREADS,
                    grouped_shared_bytes(widest > 64 ? 128 : 64),
                    1,
                    1};
}

// The most tasks of `rows` rows that a list's sequences come to before any split.
static int64_t most_row_tiles(const gpu_survey_args *args, const gpu_paged_list *list, int rows) {
    if (list->most_rows < list->fewest_rows) return 0;
    const int64_t all_rows = (int64_t)args->batch.queries * args->of.group;
    const int64_t sequences = tm_min(args->batch.sequences, all_rows / list->fewest_rows);
    return tm_min(sequences * tm_ceil_div(list->most_rows, rows), (all_rows + sequences * (rows - 1)) / rows);
}

static bool may_split(const gpu_survey_args *args, int fewest_keys) {
    const uint32_t window = args->of.params.window;
    return tm_min(args->batch.most_keys, window ? window : INT32_MAX) >= 2 * fewest_keys;
}

// Which kernel runs depends on addresses, and the scratch must not: it has room for any kernel's tasks.
static void plan_list(gpu_emitter *emitter, const gpu_survey_args *args, const choice *chosen,
                      int least_task_rows, gpu_paged_list *list) {
    const int processors = emitter->device->limits.processors;
    const int64_t row_tiles = most_row_tiles(args, list, chosen->rows);
    list->rows = chosen->rows;
    list->fewest_keys = chosen->rows == MOST_ROWS ? 2 * SPLIT_KEYS : SPLIT_KEYS;
    if (row_tiles && may_split(args, list->fewest_keys))
        list->parts = chosen->resident * processors / args->of.key_heads / chosen->slices;
    list->merge_count = (int)tm_min(list->parts / 2, row_tiles);
    list->task_count = (int)(row_tiles + (list->merge_count ? list->parts - 1 : 0));
    list->merges = gpu_take(emitter, (3 * processors + most_row_tiles(args, list, least_task_rows)) *
                                         (int64_t)sizeof(gpu_paged_task));
    list->tasks = list->merges + list->merge_count;
}

static float *take_partials(gpu_emitter *emitter, const gpu_survey_args *args, int most_rows) {
    const int64_t rows =
        (int64_t)emitter->device->limits.processors * 2 * (most_rows > FEW_ROWS ? MANY_ROWS : FEW_ROWS);
    const int64_t bytes = spilled_floats(args->of.value_size) * (int64_t)sizeof(float);
    return gpu_take(emitter,
                    may_split(args, SPLIT_KEYS) ? rows / paged_slices(args->of.value_size) * bytes : 0);
}

static tm_status emit_list(gpu_emitter *emitter, gpu_paged_args args, const gpu_paged_list *list,
                           const choice *chosen) {
    args.list = *list;
    TM_TRY(gpu_emit(emitter, chosen->kernel, (int64_t)list->task_count * args.key_heads * chosen->slices,
                    chosen->threads, chosen->shared_bytes, &args));
    const int64_t rows = (int64_t)list->merge_count * args.key_heads * list->rows;
    return gpu_emit(emitter, GPU_KERNEL_paged_finish, rows / gpu_block_waves(emitter->device),
                    GPU_BLOCK_THREADS, 0, &args);
}

tm_status gpu_emit_paged_attention(gpu_emitter *emitter, const tm_node *node) {
    enum { PADDING_ROWS = 64 }; // that a block stores, if all the queries are padding
    const tm_batch batch = tm_batch_of(node);
    TM_TRY(check_supported(node, &batch));
    const tm_device *device = emitter->device;
    const bool bf16 =
        node->inputs[TM_PAGED_K].type == TM_TYPE_BF16 || node->inputs[TM_PAGED_V].type == TM_TYPE_BF16;
    gpu_survey_args args = {.of = describe(emitter, node, bf16), .batch = batch};
    const int most_rows = batch.most_queries * args.of.group;
    const choice choices[PAGED_LISTS] = {choose_for_few(device, node, &args.of, bf16),
                                         choose_for_many(device, &args.of, bf16, most_rows)};
    args.lists[0] =
        (gpu_paged_list){.fewest_rows = args.of.group, .most_rows = (int)tm_min(most_rows, FEW_ROWS)};
    args.lists[1] =
        (gpu_paged_list){.fewest_rows = (int)tm_max(args.of.group, FEW_ROWS + 1), .most_rows = most_rows};
    for (int i = 0; i < PAGED_LISTS; i++)
        plan_list(emitter, &args, &choices[i], i ? FEW_ROWS : DECODE_ROWS, &args.lists[i]);
    args.of.partials = take_partials(emitter, &args, most_rows);
    args.of.zeros = gpu_take(emitter, PAGED_ZERO_BYTES);

    const int64_t rows =
        tm_operand_present(&node->inputs[TM_PAGED_ENDS]) ? batch.queries * node->output.shape[1] : 0;
    const int64_t blocks = PAGED_LISTS + tm_min(tm_ceil_div(rows, PADDING_ROWS), device->limits.processors);
    TM_TRY(gpu_emit(emitter, GPU_KERNEL_paged_survey, blocks, GPU_BLOCK_THREADS, 0, &args));
    for (int i = 0; i < PAGED_LISTS; i++) TM_TRY(emit_list(emitter, args.of, &args.lists[i], &choices[i]));
    return TM_OK;
}

static bool has_fours(const tm_operand *operand) {
    return gpu_fours_aligned(operand) && tm_length(operand, 0) % 4 == 0;
}

tm_status gpu_emit_paged_write(gpu_emitter *emitter, const tm_node *node) {
    const tm_operand *x = &node->inputs[0], *slots = &node->inputs[1], *cache = &node->output;
    const gpu_paged_write_args args = {
        .x = rows_of(x, has_fours(x)),
        .cache = cache_of(cache, has_fours(cache)),
        .slots = {gpu_array_of(slots), cache->shape[0] * cache->shape[1], 1, node->rows, emitter->fault},
        .slot_stride = slots->strides[0],
        .scales = tm_head_scales_of(cache),
        .tokens = x->shape[0],
        .heads = x->shape[1],
        .size = x->shape[2],
        .page_size = cache->shape[1]};
    const int64_t threads =
        args.tokens * tm_ceil_div(args.heads, PAGED_WRITE_HEADS) * tm_ceil_div(args.size, 4);
    return gpu_emit(emitter, GPU_KERNEL_paged_write, tm_ceil_div(threads, GPU_BLOCK_THREADS), GPU_BLOCK_THREADS,
                    0, &args);
}
