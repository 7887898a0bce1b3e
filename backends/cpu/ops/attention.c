// ATTENTION and PAGED_ATTENTION with a running softmax. A task is a tile of queries that share a key head; it
// takes the keys a block at a time, and skips those at a block's ends that all its queries mask.
//
// If there are few tiles and many keys, a first pass gives each part of the keys a task, and the second joins
// those.
#include <tm/kit/paged.h>

#include "rows.h"

enum { QUERIES = 48, KEYS = 128 };
enum { FEW_TILES = 48, WANTED_TASKS = 96, PART_KEYS = 2 * KEYS, MANY_KEYS = 2 * PART_KEYS };
enum { Q, K, V, MASK, SINKS };
enum { LONG_PAGE = 16 }; // shorter ones are gathered, since the inner loops would have too little to do

// Its queries are in order of token, then head.
typedef struct tile {
    const tm_operand *mask, *sinks, *pages; // `pages` is NULL for ATTENTION
    int64_t batch, key_head, count;
    int64_t first_token, token_count, keys; // of the batch's sequence
    float scale, value_scale;
    int64_t parts, part;  // of the keys
    int64_t most_queries; // in any tile
    int64_t heads[QUERIES], tokens[QUERIES];
    float maxima[QUERIES], sums[QUERIES];
    const float *masks[QUERIES];
    float *mask_rows, *scores; // [QUERIES][KEYS]
    float *queries, *outputs;  // [QUERIES][D] and [QUERIES][E]
    float *spare;              // for KEYS rows of k or v
} tile;

typedef tm_key_range range;

static int64_t offset_of(const tm_operand *operand, int64_t batch, int64_t head, int64_t row) {
    return batch * operand->strides[0] + head * operand->strides[1] + row * operand->strides[2];
}

// In an operand that has a row or an element for each query.
static int64_t query_offset(const tm_operand *operand, const tile *t, int64_t query) {
    if (t->pages) return offset_of(operand, t->first_token + t->tokens[query], t->heads[query], 0);
    return offset_of(operand, t->batch, t->heads[query], t->tokens[query]);
}

static range visible_keys(const tm_node *node, const tile *t, int64_t query) {
    return tm_visible_keys(node->attention.flags, t->pages ? node->paged.window : 0, t->token_count, t->keys,
                           t->tokens[query]);
}

static void start_tile(const cpu_job *job, tile *t) {
    const tm_operand *q = &job->node->inputs[Q], *sinks = t->sinks;
    for (int64_t i = 0; i < t->count; i++) {
        cpu_row_load(job->isa, cpu_last_row(q, query_offset(q, t, i)), t->queries + i * tm_length(q, 0));
        // A sink is a key whose value is zero.
        t->maxima[i] =
            tm_operand_present(sinks) && t->part == 0
                ? tm_float_load(sinks->type, (const void *)sinks->address, t->heads[i] * sinks->strides[0])
                : -INFINITY;
        t->sums[i] = t->maxima[i] == -INFINITY ? 0 : 1;
    }
    memset(t->outputs, 0, (size_t)(t->count * tm_length(&job->node->output, 0)) * sizeof(float));
}

// Fills the tile's masks for `count` keys from `first`, and returns the part of them that some query sees.
static range load_masks(const cpu_job *job, tile *t, int64_t first, int64_t count) {
    const tm_operand *mask = t->mask;
    range live = {count, 0};
    for (int64_t i = 0; i < t->count; i++) {
        if (i && t->tokens[i] == t->tokens[i - 1] && mask->strides[1] == 0) {
            t->masks[i] = t->masks[i - 1];
            continue;
        }
        float *row = t->mask_rows + i * KEYS;
        t->masks[i] = row;
        if (tm_operand_present(mask)) {
            const int64_t offset = query_offset(mask, t, i) + first * mask->strides[3];
            cpu_row_load(job->isa, cpu_row_at(mask, offset, mask->strides[3], count), row);
        } else {
            memset(row, 0, KEYS * sizeof *row);
        }
        const range visible = visible_keys(job->node, t, i);
        for (int64_t s = 0; s < tm_min(visible.begin - first, count); s++) row[s] = -INFINITY;
        for (int64_t s = tm_max(visible.end - first, 0); s < count; s++) row[s] = -INFINITY;
        int seen = 0;
        for (int64_t s = 0; s < count; s++) seen |= row[s] != -INFINITY;
        if (!seen) continue;
        range own = {0, count};
        while (own.begin < live.begin && row[own.begin] == -INFINITY) own.begin++;
        while (own.end > live.end && row[own.end - 1] == -INFINITY) own.end--;
        live = (range){own.begin, own.end};
    }
    return live;
}

// Turns one query's products into weights, and rescales what it has so far if its maximum has grown.
static void weigh(const cpu_job *job, tile *t, int64_t query, range live) {
    const int64_t count = live.end - live.begin, width = tm_length(&job->node->output, 0);
    const float *mask = t->masks[query] + live.begin, softcap = job->node->attention.softcap;
    float *s = t->scores + query * KEYS, scale = t->scale;
    if (softcap != 0) {
        for (int64_t i = 0; i < count; i++) s[i] = tanhf(scale * s[i] / softcap);
        scale = softcap;
    }
    const float most = job->isa->loops->score(s, scale, mask, true, s, count);
    if (most > t->maxima[query]) {
        const float shrink = expf(t->maxima[query] - most);
        job->isa->loops->scale(t->outputs + query * width, shrink, width);
        t->sums[query] *= shrink;
        t->maxima[query] = most;
    }
    t->sums[query] += job->isa->exp_sum(s, t->maxima[query] == -INFINITY ? 0 : t->maxima[query], count);
}

// The offset of a key's row in a paged cache, or false after reporting a bad page.
static bool find_key(const cpu_job *job, const tile *t, const tm_operand *cache, int64_t key,
                     int64_t *out_offset) {
    const int64_t entry = offset_of(t->pages, t->batch, key / cache->shape[1], 0);
    const int64_t page = cpu_check_index(job->fault, &(tm_rows_params){0},
                                         ((const int32_t *)t->pages->address)[entry], cache->shape[0]);
    *out_offset = offset_of(cache, page, key % cache->shape[1], t->key_head);
    return page >= 0;
}

// A paged cache's rows are too scattered for the processor to foresee. Unless it is inlined, gcc drops a
// function that only prefetches.
TM_INLINE void prefetch(cpu_row row) {
    if (row.stride == 1) cpu_prefetch(row.data, 0, tm_bytes_of(row.type, row.count));
}

// Up to `count` rows of k or v from key `first` on, without the cache's scale.
static cpu_matrix cache_rows(const cpu_job *job, const tile *t, int input, int64_t first, int64_t count) {
    const tm_operand *cache = &job->node->inputs[input];
    const int64_t page_size = cache->shape[1], columns = cache->shape[3];
    if (!t->pages)
        return cpu_float_matrix(job, input, offset_of(cache, t->batch, t->key_head, first), count, columns,
                                t->spare);
    int64_t offset;
    if (page_size >= LONG_PAGE && cpu_is_float_matrix(cache) && find_key(job, t, cache, first, &offset)) {
        count = tm_min(count, page_size - first % page_size);
        for (int64_t r = 0; r < count; r++) prefetch(cpu_last_row(cache, offset + r * cache->strides[1]));
        return (cpu_matrix){cache->type, cpu_last_row(cache, offset).data, count, columns,
                            tm_bytes_of(cache->type, cache->strides[1])};
    }
    cpu_row rows[KEYS];
    for (int64_t r = 0; r < count; r++) {
        rows[r] = find_key(job, t, cache, first + r, &offset) ? cpu_last_row(cache, offset) : (cpu_row){0};
        prefetch(rows[r]);
    }
    for (int64_t r = 0; r < count; r++) {
        if (rows[r].count)
            cpu_row_load(job->isa, rows[r], t->spare + r * columns);
        else
            memset(t->spare + r * columns, 0, (size_t)columns * sizeof(float));
    }
    return (cpu_matrix){TM_TYPE_F32, (uint8_t *)t->spare, count, columns, tm_bytes_of(TM_TYPE_F32, columns)};
}

// Adds the queries times k to the scores, or the weights times v to the outputs.
static void multiply(const cpu_job *job, tile *t, int input, int64_t first, int64_t count) {
    for (int64_t done = 0; done < count;) {
        const cpu_matrix rows = cache_rows(job, t, input, first + done, count - done);
        const cpu_tile scores = {t->scores + done, KEYS};
        if (input == V)
            job->isa->mix_rows(&rows, scores, t->count, (cpu_tile){t->outputs, rows.columns});
        else if (rows.columns)
            job->isa->dot_rows(&rows, (cpu_tile){t->queries, rows.columns}, t->count, scores);
        done += rows.rows;
    }
}

static void attend(const cpu_job *job, tile *t) {
    const int64_t begin = visible_keys(job->node, t, 0).begin,
                  end = visible_keys(job->node, t, t->count - 1).end;
    const int64_t share = tm_round_up(tm_ceil_div(tm_max(end - begin, 0), t->parts), KEYS);
    const int64_t limit = tm_min(begin + (t->part + 1) * share, end);
    for (int64_t first = begin + t->part * share; first < limit; first += KEYS) {
        const range live = load_masks(job, t, first, tm_min(KEYS, limit - first));
        if (live.begin >= live.end) continue;
        memset(t->scores, 0, (size_t)t->count * KEYS * sizeof(float));
        multiply(job, t, K, first + live.begin, live.end - live.begin);
        for (int64_t i = 0; i < t->count; i++) weigh(job, t, i, live);
        multiply(job, t, V, first + live.begin, live.end - live.begin);
    }
}

static void finish_tile(const cpu_job *job, const tile *t) {
    const tm_operand *y = &job->node->output, *lse = &job->node->second_output;
    const int64_t width = tm_length(y, 0);
    for (int64_t i = 0; i < t->count; i++) {
        float *output = t->outputs + i * width;
        const float scale = t->sums[i] == 0 ? 0 : t->value_scale / t->sums[i];
        job->isa->loops->scale(output, scale, width);
        cpu_row_store(job->isa, cpu_last_row(y, query_offset(y, t, i)), output);
        if (tm_operand_present(lse))
            ((float *)lse->address)[query_offset(lse, t, i)] = t->maxima[i] + logf(t->sums[i]);
    }
}

// What one part of the keys gave for one query: its outputs, and then its maximum and sum.
static float *part_result(const cpu_job *job, const tile *t, int64_t number, int64_t part, int64_t query) {
    return (float *)job->staging +
           ((number * t->parts + part) * t->most_queries + query) * (tm_length(&job->node->output, 0) + 2);
}

static void keep_part(const cpu_job *job, const tile *t, int64_t number) {
    const int64_t width = tm_length(&job->node->output, 0);
    for (int64_t i = 0; i < t->count; i++) {
        float *result = memcpy(part_result(job, t, number, t->part, i), t->outputs + i * width,
                               (size_t)width * sizeof(float));
        result[width] = t->maxima[i];
        result[width + 1] = t->sums[i];
    }
}

static void join_parts(const cpu_job *job, tile *t, int64_t number) {
    const int64_t width = tm_length(&job->node->output, 0);
    for (int64_t i = 0; i < t->count; i++) {
        float *outputs = memset(t->outputs + i * width, 0, (size_t)width * sizeof(float)), most = -INFINITY;
        for (int64_t part = 0; part < t->parts; part++)
            most = fmaxf(most, part_result(job, t, number, part, i)[width]);
        t->maxima[i] = most;
        t->sums[i] = 0;
        for (int64_t part = 0; part < t->parts; part++) {
            const float *result = part_result(job, t, number, part, i);
            const float weight = most == -INFINITY ? 1 : expf(result[width] - most);
            for (int64_t e = 0; e < width; e++) outputs[e] += weight * result[e];
            t->sums[i] += weight * result[width + 1];
        }
    }
}

typedef struct layout {
    int64_t key_heads, sharing; // heads that share a key head
    int64_t tiles;              // for one key head: of one sequence, or if paged of them all
    int64_t count, parts;       // of all the tiles, and of each one's keys
    int64_t most_keys, most_queries;
} layout;

static layout layout_of(const tm_node *node) {
    const tm_operand *y = &node->output, *k = &node->inputs[K];
    const bool paged = node->code == TM_OP_PAGED_ATTENTION;
    const tm_batch batch = paged ? tm_batch_of(node) : (tm_batch){0};
    layout shape = {
        .key_heads = k->shape[paged ? 2 : 1], .most_keys = paged ? batch.most_keys : k->shape[2], .parts = 1};
    shape.sharing = y->shape[1] / shape.key_heads;
    shape.most_queries = tm_min(QUERIES, shape.sharing * y->shape[paged ? 0 : 2]);
    shape.tiles = paged ? tm_batch_tiles(&batch, shape.sharing, QUERIES)
                        : tm_ceil_div(shape.sharing * y->shape[2], QUERIES);
    shape.count = (paged ? 1 : y->shape[0]) * shape.key_heads * shape.tiles;
    if (shape.count < FEW_TILES && shape.most_keys >= MANY_KEYS)
        shape.parts = tm_min(shape.most_keys / PART_KEYS, WANTED_TASKS / shape.count);
    return shape;
}

static tile tile_in_workspace(const cpu_job *job, const layout *shape) {
    tile t = {.parts = shape->parts,
              .most_queries = shape->most_queries,
              .mask_rows = job->workspace,
              .scores = job->workspace + QUERIES * KEYS};
    t.queries = t.scores + QUERIES * KEYS;
    t.outputs = t.queries + QUERIES * job->node->inputs[K].shape[3];
    t.spare = t.outputs + QUERIES * tm_length(&job->node->output, 0);
    return t;
}

// These two set the tile's sequence and key head, and return the number of its first query.
static int64_t find_tile(const tm_node *node, const layout *shape, int64_t number, tile *t) {
    t->mask = &node->inputs[MASK];
    t->sinks = &node->inputs[SINKS];
    t->batch = number / shape->tiles / shape->key_heads;
    t->key_head = number / shape->tiles % shape->key_heads;
    t->token_count = node->output.shape[2];
    t->keys = shape->most_keys;
    t->scale = node->attention.scale;
    t->value_scale = 1;
    return number % shape->tiles * QUERIES;
}

static int64_t find_paged_tile(const cpu_job *job, const layout *shape, int64_t number, tile *t) {
    static const tm_operand no_mask;
    const tm_node *node = job->node;
    const tm_batch batch = tm_batch_of(node);
    const tm_head_scales key_scales = tm_head_scales_of(&node->inputs[K]);
    const tm_head_scales value_scales = tm_head_scales_of(&node->inputs[V]);
    for (int32_t b = 0; b < batch.sequences && number == 0; b++)
        if (tm_batch_has_bad_end(&batch, b)) cpu_fault_raise(job->fault, tm_batch_given_start(&batch, b + 1));
    const int32_t b = tm_batch_find(&batch, number % shape->tiles, shape->sharing, QUERIES);
    const tm_sequence sequence = tm_batch_sequence(&batch, b);
    if (sequence.bad_length) cpu_fault_raise(job->fault, sequence.bad_length);
    t->mask = &no_mask;
    t->sinks = &node->inputs[TM_PAGED_SINKS];
    t->pages = &node->inputs[TM_PAGED_PAGES];
    t->batch = b;
    t->key_head = number / shape->tiles;
    t->first_token = sequence.first_query;
    t->token_count = sequence.queries;
    t->keys = sequence.keys;
    t->scale = node->paged.scale * tm_head_scale(&key_scales, t->key_head);
    t->value_scale = tm_head_scale(&value_scales, t->key_head);
    return (number % shape->tiles - tm_batch_first_tile(&batch, b, shape->sharing, QUERIES)) * QUERIES;
}

// Returns whether the tile has any queries.
static bool take_tile(const cpu_job *job, const layout *shape, int64_t number, tile *t) {
    const int64_t first = job->node->code == TM_OP_ATTENTION ? find_tile(job->node, shape, number, t)
                                                             : find_paged_tile(job, shape, number, t);
    t->count = tm_min(QUERIES, shape->sharing * t->token_count - first);
    for (int64_t i = 0; i < t->count; i++) {
        t->tokens[i] = (first + i) / shape->sharing;
        t->heads[i] = t->key_head * shape->sharing + (first + i) % shape->sharing;
    }
    return t->count > 0;
}

static void run_parts(const cpu_job *job) {
    const layout shape = layout_of(job->node);
    tile t = tile_in_workspace(job, &shape);
    CPU_FOR_EACH(task, job, shape.count * shape.parts) {
        if (!take_tile(job, &shape, task / shape.parts, &t)) continue;
        t.part = task % shape.parts;
        start_tile(job, &t);
        attend(job, &t);
        keep_part(job, &t, task / shape.parts);
    }
}

static void run(const cpu_job *job) {
    const layout shape = layout_of(job->node);
    tile t = tile_in_workspace(job, &shape);
    CPU_FOR_EACH(task, job, shape.count) {
        if (!take_tile(job, &shape, task, &t)) continue;
        if (shape.parts > 1) {
            join_parts(job, &t, task);
        } else {
            start_tile(job, &t);
            attend(job, &t);
        }
        finish_tile(job, &t);
    }
}

static cpu_needs needs(const tm_node *node) {
    const layout shape = layout_of(node);
    const double width = (double)tm_length(&node->output, 0), widths = (double)node->inputs[K].shape[3] + width;
    cpu_needs result = cpu_needs_per_element(node, 1 + (double)shape.most_keys / 2,
                                             2 * QUERIES * KEYS + (QUERIES + KEYS) * widths);
    // Shorter lengths may be cut into parts where these are not.
    if (shape.most_keys >= MANY_KEYS)
        result.staging_bytes = WANTED_TASKS * (double)shape.most_queries * (width + 2) * sizeof(float);
    if (shape.parts > 1) {
        result.prepare_work = result.work;
        result.work = (double)(shape.parts * tm_operand_elements(&node->output));
    }
    return result;
}

const cpu_kernel cpu_attention = {.needs = needs, .prepare = run_parts, .run = run};
