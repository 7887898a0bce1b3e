// MATMUL, alone or as the parts of a step.
#include "elementwise.h"
#include "multiply.h"

enum {
    // Up to this much, each thread stages all the activations, which costs less than waiting for the others.
    OWN_STAGING_BYTES = 32 << 10,
    TILE_BYTES = 1200 << 10, // of activations, which should stay in the second-level cache
    ENOUGH_TASKS = 64,       // to keep many threads evenly busy
    FEWEST_TILE_TOKENS = 32,
    LONG_BAND = 1024,  // columns; shorter bands come faster as one run of memory than side by side
    WHOLE_TOKENS = 16, // a multiple of what the inner loops take together
};
enum { X, W };      // places in a part's loop over its tokens
enum { Y, ADDEND }; // and in that over its results

// The norm's own needs leave room for its two rows.
typedef struct workspace {
    float spare[CPU_TILE_SPARE], sums[CPU_TILE_SUMS], ups[CPU_TILE_SUMS];
    float rest[]; // any activations that the thread stages for itself, and then the norm's rows
} workspace;

typedef struct part {
    cpu_job jobs[2]; // of the matmul, and of the GLU's up if there is one
    cpu_staged staged[2];
    const tm_node *glu;
    const tm_operand *y, *addend;
    tm_loop rows, results; // every token of every batch
    int64_t end_task;      // in a tile's tasks
} part;

// Dimensions along which the weights repeat count as tokens, so that they too share a pass over the weights.
typedef struct layout {
    part parts[CPU_PARTS];
    cpu_staged copies[CPU_PARTS]; // of the activations, one for each form that the weights want
    int copy_count;
    bool stages_alone;
    bool streams; // so a task is one band, and a patch may have several
    float *norm_rows;
    int64_t tokens;             // in a batch
    int64_t tile_tokens, tiles; // likewise
    int64_t task_rows, tile_tasks, tasks;
} layout;

static const tm_node *node_in(const cpu_job *job, int role) {
    return job->step->nodes[role] == CPU_NO_NODE ? NULL : cpu_job_for(job, role).node;
}

static bool stages_alone(const tm_node *node) {
    return cpu_multiply_needs(node).staging_bytes <= OWN_STAGING_BYTES;
}

// Finds or adds the copy of the activations for a matmul. `next` is the memory for a new one.
static cpu_staged staged_for(layout *shape, const cpu_job *job, int64_t count, char **next) {
    const cpu_staged staged = cpu_staged_of(job, count, shape->tokens, *next);
    for (int c = 0; c < shape->copy_count; c++)
        if (shape->copies[c].form == staged.form) return shape->copies[c];
    *next += count * staged.token_bytes;
    return shape->copies[shape->copy_count++] = staged;
}

static void find_part(const cpu_job *job, int number, part *out) {
    const int sum = cpu_role(number, CPU_ROLE_SUM);
    out->jobs[0] = cpu_job_for(job, cpu_role(number, CPU_ROLE_MAIN));
    out->glu = node_in(job, cpu_role(number, CPU_ROLE_GLU));
    if (out->glu) out->jobs[1] = cpu_job_for(job, cpu_role(number, CPU_ROLE_UP));
    out->y = &node_in(job, cpu_last_role(job->step, number))->output;
    out->addend = node_in(job, sum) ? &node_in(job, sum)->inputs[job->step->sides[sum]] : NULL;
    tm_operand w = out->jobs[0].node->inputs[1];
    w.strides[w.rank - 2] = 0;
    const tm_operand *x = &out->jobs[0].node->inputs[0];
    out->rows = tm_loop_make(x, x->rank - 1, x, &w, NULL, NULL);
    out->results = tm_loop_make(out->y, out->y->rank - 1, out->y, out->addend, NULL, NULL);
}

static int64_t tokens_in_batch(const tm_node *node) {
    const tm_operand *y = &node->output, *w = &node->inputs[1];
    int64_t tokens = tm_length(y, 1);
    for (int d = y->rank - 3; d >= 0 && (w->strides[d] == 0 || y->shape[d] == 1); d--) tokens *= y->shape[d];
    return tokens;
}

static void cut_tasks(const cpu_job *job, layout *shape) {
    shape->task_rows = shape->streams ? CPU_BAND : CPU_PANEL;
    shape->tile_tasks = 0;
    part *p = shape->parts;
    do {
        p->end_task = shape->tile_tasks += tm_ceil_div(tm_length(p->y, 0), shape->task_rows);
    } while (++p < shape->parts + job->step->part_count);
    const int64_t batches = shape->parts->rows.count / shape->tokens;
    int64_t most = shape->copies->form == TM_TYPE_BF16 ? CPU_BF16_TILE_TOKENS : CPU_TILE_TOKENS;
    while (most > FEWEST_TILE_TOKENS &&
           (most * shape->copies->token_bytes > TILE_BYTES ||
            batches * shape->tile_tasks * tm_ceil_div(shape->tokens, most) < ENOUGH_TASKS))
        most /= 2;
    shape->tile_tokens =
        tm_round_up(tm_ceil_div(shape->tokens, tm_ceil_div(shape->tokens, most)), WHOLE_TOKENS);
    shape->tiles = tm_ceil_div(shape->tokens, shape->tile_tokens);
    shape->tasks = batches * shape->tiles * shape->tile_tasks;
}

static void find_layout(const cpu_job *job, layout *out) {
    part *end = out->parts;
    out->stages_alone = true;
    do {
        find_part(job, (int)(end - out->parts), end);
        for (int i = 0; i <= !!end->glu; i++) out->stages_alone &= stages_alone(end->jobs[i].node);
    } while (++end < out->parts + job->step->part_count);
    char *rest = (char *)((workspace *)job->workspace)->rest, *next = out->stages_alone ? rest : job->staging;
    out->copy_count = 0;
    out->tokens = tokens_in_batch(job->node);
    out->streams = out->tokens == 1;
    for (part *p = out->parts; p < end; p++)
        for (int i = 0; i <= !!p->glu; i++) {
            p->staged[i] = staged_for(out, &p->jobs[i], p->rows.count, &next);
            out->streams &= cpu_streams(&p->jobs[i], &p->staged[i]);
        }
    out->norm_rows = (float *)(out->stages_alone ? next : rest);
    cut_tasks(job, out);
}

// ---- Staging ----

typedef struct norm {
    const tm_node *node; // NULL if the step has none
    const tm_operand *factor;
    tm_loop rows, factors;
} norm;

static norm norm_of(const cpu_job *job) {
    const tm_node *node = node_in(job, CPU_ROLE_NORM), *scale = node_in(job, CPU_ROLE_SCALE);
    if (!node) return (norm){0};
    const tm_operand *x = &node->inputs[0],
                     *factor = scale ? &scale->inputs[job->step->sides[CPU_ROLE_SCALE]] : NULL;
    norm result = {
        .node = node, .factor = factor, .rows = tm_loop_make(x, x->rank - 1, x, &node->inputs[1], NULL, NULL)};
    if (factor) result.factors = tm_loop_make(factor, factor->rank - 1, factor, NULL, NULL, NULL);
    return result;
}

static void stage_token(const cpu_job *job, const layout *shape, const norm *before, int64_t token) {
    const cpu_staged *const end = shape->copies + shape->copy_count;
    if (!before->node) {
        for (const cpu_staged *copy = shape->copies; copy < end; copy++)
            cpu_stage_token(job, copy, tm_loop_offsets(&shape->parts->rows, token).of[X], token);
        return;
    }
    const tm_offsets at = tm_loop_offsets(&before->rows, token);
    const int64_t depth = shape->copies->depth;
    float *values = shape->norm_rows, *spare = values + depth;
    cpu_normalize(job->isa, before->node, at.of[0], at.of[1], values, values);
    if (before->factor)
        job->isa->loops->binary(
            TM_BINARY_MUL, values,
            cpu_row_values(job->isa,
                           cpu_last_row(before->factor, tm_loop_offsets(&before->factors, token).of[0]), spare),
            values, depth);
    for (const cpu_staged *copy = shape->copies; copy < end; copy++)
        cpu_stage_values(job->isa, copy, values, token);
}

static void stage(const cpu_job *job) {
    layout shape;
    find_layout(job, &shape);
    const norm before = norm_of(job);
    CPU_FOR_EACH(token, job, shape.parts->rows.count) stage_token(job, &shape, &before, token);
}

// ---- Multiplying ----

// Of up to `most` tasks from that one.
static const part *find_patch(const layout *shape, int64_t task, int64_t most, cpu_patch *out) {
    const int64_t tile = task / shape->tile_tasks, place = task % shape->tile_tasks;
    const int64_t in_batch = tile % shape->tiles * shape->tile_tokens;
    const part *p = shape->parts;
    while (place >= p->end_task) p++;
    out->row = (place - (p > shape->parts ? p[-1].end_task : 0)) * shape->task_rows;
    out->rows = tm_min(most * shape->task_rows, tm_length(p->y, 0) - out->row);
    out->token = tile / shape->tiles * shape->tokens + in_batch;
    out->tokens = tm_min(shape->tile_tokens, shape->tokens - in_batch);
    out->expert = 0;
    out->matrix = tm_loop_offsets(&p->rows, out->token).of[W];
    return p;
}

// One token's columns of the patch, in the output or the addend.
static cpu_row patch_row(const part *p, int place, const cpu_patch *patch, int64_t token) {
    const tm_operand *operand = place == Y ? p->y : p->addend;
    const int64_t start = tm_loop_offsets(&p->results, patch->token + token).of[place];
    return cpu_row_at(operand, start + patch->row * tm_stride(operand, 0), tm_stride(operand, 0), patch->rows);
}

// All the tokens' columns, or no data unless they are evenly spaced rows of f32.
static cpu_tile patch_tile(const part *p, int place, const cpu_patch *patch) {
    if ((place == ADDEND && !p->addend) || p->results.rank > 1) return (cpu_tile){0};
    const cpu_tile tile = {cpu_row_place(patch_row(p, place, patch, 0), NULL), p->results.strides[0][place]};
    // They are a row apart, which no hardware prefetcher follows.
    for (int64_t t = 0; tile.data && t < patch->tokens; t++)
        cpu_prefetch_far(tile.data, t * tile.stride * (int64_t)sizeof(float),
                         patch->rows * (int64_t)sizeof(float));
    return tile;
}

static void run_patch(const part *p, const cpu_patch *patch) {
    const cpu_isa *isa = p->jobs->isa;
    workspace *room = (workspace *)p->jobs->workspace;
    const cpu_tile y = patch_tile(p, Y, patch), addend = patch_tile(p, ADDEND, patch);
    cpu_multiply(&p->jobs[0], &p->staged[0], *patch, room->sums);
    if (p->glu) {
        cpu_multiply(&p->jobs[1], &p->staged[1], *patch, room->ups);
        const int64_t count = (patch->tokens - 1) * CPU_PANEL + patch->rows;
        for (int64_t i = 0; i < count; i += CPU_CHUNK)
            cpu_glu(isa, p->glu, room->sums + i, room->ups + i, room->sums + i, tm_min(CPU_CHUNK, count - i),
                    room->spare);
    }
    if (y.data && (addend.data || !p->addend)) {
        isa->loops->add_rows((cpu_tile){room->sums, CPU_PANEL}, addend, y, patch->tokens, patch->rows);
        return;
    }
    for (int64_t t = 0; t < patch->tokens; t++) {
        float *sums = room->sums + t * CPU_PANEL;
        if (p->addend)
            isa->loops->binary(TM_BINARY_ADD, sums,
                               cpu_row_values(isa, patch_row(p, ADDEND, patch, t), room->spare), sums,
                               patch->rows);
        cpu_row_store(isa, patch_row(p, Y, patch, t), sums);
    }
}

static void multiply(const cpu_job *job) {
    layout shape;
    find_layout(job, &shape);
    bool staged = !shape.stages_alone || shape.copies->depth == 0;
    const int together = shape.streams && shape.copies->depth >= LONG_BAND ? CPU_STREAM_ROWS / CPU_BAND : 1;
    for (cpu_tasks tasks = {.multiple = together}; cpu_claim(job, shape.tasks, &tasks);) {
        if (!staged && tasks.next < tasks.end) {
            const norm before = norm_of(job);
            for (int64_t token = 0; token < shape.parts->rows.count; token++)
                stage_token(job, &shape, &before, token);
            staged = true;
        }
        for (cpu_patch patch; tasks.next < tasks.end; tasks.next += tm_ceil_div(patch.rows, shape.task_rows))
            run_patch(find_patch(&shape, tasks.next, tm_min(together, tasks.end - tasks.next), &patch), &patch);
    }
}

static cpu_reads foresee(const cpu_job *job) {
    layout shape;
    find_layout(job, &shape);
    const cpu_tasks own = cpu_tasks_of(job, job->share, shape.tasks);
    cpu_reads reads = {0};
    if (own.next == own.end) return reads;
    cpu_patch patch;
    const part *p = find_patch(&shape, own.next, own.end - own.next, &patch);
    for (int i = 0; i <= !!p->glu; i++) {
        const tm_operand *w = &p->jobs[i].node->inputs[1];
        if (w->layout != TM_LAYOUT_PACKED || (w->step_count && !p->jobs[i].scaled)) return reads;
        reads.starts[i] = cpu_last_row(w, patch.matrix + patch.row * tm_stride(w, 1)).data;
        reads.bytes = tm_bytes_of(w->type, patch.rows * tm_stride(w, 1));
    }
    return reads;
}

static cpu_needs needs(const tm_node *node) {
    cpu_needs result = cpu_multiply_needs(node);
    result.workspace_floats =
        (sizeof(workspace) + fmin(result.staging_bytes, OWN_STAGING_BYTES)) / sizeof(float);
    if (stages_alone(node)) result.prepare_work = 0;
    return result;
}

const cpu_kernel cpu_matmul = {.needs = needs, .prepare = stage, .run = multiply, .foresee = foresee};
