#include "multiply.h"

#include "packed.h"

// These read each weight once, so whole rows stream best, and few enough that they stay in the first-level
// cache once decoded.
enum { FEW_TOKENS = 3, FEW_ROWS = 4 };
// The fewest tokens that repay converting weights to bf16, instead of to f32 or to int8.
enum { BF16_TOKENS = 8, BF16_OVER_INT8_TOKENS = 32 };

typedef float panel_sums[CPU_PANEL];

// ---- Staging ----

// An extra line keeps rows of f32 out of each other's cache sets.
static int64_t token_bytes(tm_type form, int64_t depth) {
    const int64_t span_bytes = form == TM_TYPE_BF16 ? sizeof(cpu_bf16_span) : sizeof(cpu_span);
    return tm_round_up(form == TM_TYPE_F32 ? tm_bytes_of(form, depth) + CPU_CACHE_LINE
                                           : tm_ceil_div(depth, CPU_SPAN) * span_bytes,
                       CPU_CACHE_LINE);
}

static tm_type form_for(const cpu_job *job, int64_t tokens) {
    const tm_type weights = job->node->inputs[1].type;
    const tm_precision precision = job->node->matmul.precision;
    tm_type int8 = tm_is_block(weights) ? weights : TM_TYPE_NONE;
    // One token does not repay transposing scaled weights.
    if (job->scaled && (tokens > 1 || job->scaled->streams)) int8 = job->scaled->kin;
    if (precision < TM_PRECISION_INT8) int8 = TM_TYPE_NONE;
    if (job->isa->multiply_bf16 && precision >= TM_PRECISION_BF16 &&
        tokens >= (int8 ? BF16_OVER_INT8_TOKENS : BF16_TOKENS))
        return TM_TYPE_BF16;
    return int8 ? int8 : TM_TYPE_F32;
}

cpu_staged cpu_staged_of(const cpu_job *job, int64_t count, int64_t sharing, void *data) {
    const int64_t depth = tm_length(&job->node->inputs[0], 0);
    const tm_type form = form_for(job, sharing);
    return (cpu_staged){data, count, depth, token_bytes(form, depth), form};
}

static cpu_tile staged_floats(const cpu_staged *staged, int64_t token, int64_t column) {
    const int64_t stride = staged->token_bytes / (int64_t)sizeof(float);
    return (cpu_tile){(float *)staged->data + token * stride + column, stride};
}

static void *staged_span(const cpu_staged *staged, int64_t token, int64_t column) {
    const int64_t number = column / CPU_SPAN * staged->count + token;
    if (staged->form == TM_TYPE_BF16) return (cpu_bf16_span *)staged->data + number;
    return (cpu_span *)staged->data + number;
}

static void stage_span(const cpu_isa *isa, const cpu_staged *staged, const float *values, int64_t token,
                       int64_t column) {
    const int count = (int)tm_min(CPU_SPAN, staged->depth - column);
    if (staged->form == TM_TYPE_F32)
        memcpy(staged_floats(staged, token, column).data, values, (size_t)count * sizeof *values);
    else if (staged->form == TM_TYPE_BF16)
        isa->round_span(values, count, staged_span(staged, token, column));
    else
        isa->quantize(staged->form, values, count / CPU_GROUP, staged_span(staged, token, column));
}

void cpu_stage_values(const cpu_isa *isa, const cpu_staged *staged, const float *values, int64_t token) {
    for (int64_t k = 0; k < staged->depth; k += CPU_SPAN) stage_span(isa, staged, values + k, token, k);
}

void cpu_stage_token(const cpu_job *job, const cpu_staged *staged, int64_t offset, int64_t token) {
    const int64_t stride = tm_stride(&job->node->inputs[0], 0);
    if (staged->form == TM_TYPE_F32) {
        cpu_line_load(job, 0, (cpu_line){offset, stride, staged->depth}, staged_floats(staged, token, 0).data);
        return;
    }
    for (int64_t k = 0; k < staged->depth; k += CPU_SPAN) {
        const cpu_line line = {offset + k * stride, stride, tm_min(CPU_SPAN, staged->depth - k)};
        const float *values = cpu_line_values(job, 0, line, job->workspace);
        cpu_prefetch(values, 2 * CPU_SPAN * sizeof *values, CPU_SPAN * sizeof *values); // another core wrote it
        stage_span(job->isa, staged, values, token, k);
    }
}

// ---- Multiplying ----

// A patch that is being multiplied.
typedef struct product {
    const cpu_job *job;
    const cpu_staged *staged;
    cpu_patch patch;
    panel_sums *sums;
} product;

// Adds the products with the patch's weights from `column` on: floats, bands, or elements with `scales`.
static void add_products(const product *p, const cpu_matrix *w, const cpu_scales *scales, int64_t column) {
    const cpu_isa *isa = p->job->isa;
    const cpu_staged *staged = p->staged;
    const int64_t token = p->patch.token, tokens = p->patch.tokens;
    if (staged->form == TM_TYPE_BF16)
        isa->multiply_bf16(w, scales, staged_span(staged, token, column), staged->count, tokens, p->sums);
    else if (staged->form != TM_TYPE_F32)
        isa->multiply_int8(w, scales, staged_span(staged, token, column), staged->count, tokens, p->sums);
    else if (tm_is_block(w->type))
        isa->dot_bands(w, staged_floats(staged, token, column), tokens, p->sums);
    else
        isa->dot_rows(w, staged_floats(staged, token, column), tokens, (cpu_tile){*p->sums, CPU_PANEL});
}

// Rows that are not in bands are put in some, a span at a time.
static void multiply_blocks(const product *p) {
    const tm_operand *w = &p->job->node->inputs[1];
    const cpu_matrix all = {w->type, cpu_last_row(w, p->patch.matrix + p->patch.row * tm_stride(w, 1)).data,
                            p->patch.rows, p->staged->depth, tm_bytes_of(w->type, tm_stride(w, 1))};
    const int64_t banded = cpu_banded_rows(w) - p->patch.row;
    if (banded >= all.rows) {
        add_products(p, &all, NULL, 0);
        return;
    }
    uint8_t *bands = (uint8_t *)p->job->workspace;
    for (int64_t k = 0; k < all.columns; k += CPU_SPAN) {
        const int64_t columns = tm_min(CPU_SPAN, all.columns - k), start = tm_bytes_of(w->type, k),
                      bytes = tm_bytes_of(w->type, columns);
        for (int64_t row = 0; row < all.rows; row += CPU_BAND) {
            const cpu_matrix rows = {w->type, all.data + row * all.row_bytes + start,
                                     tm_min(CPU_BAND, all.rows - row), columns, all.row_bytes};
            // The next patch's rows, in the order of their addresses.
            const int64_t next = all.rows * (all.row_bytes + start) + row * bytes;
            if (row < banded)
                memcpy(bands + row * bytes, cpu_tile_at(&all, row, k), (size_t)(CPU_BAND * bytes));
            else
                cpu_band_pack(&rows, next - (rows.data - all.data), bands + row * bytes);
        }
        add_products(p, &(cpu_matrix){w->type, bands, all.rows, columns, bytes}, NULL, k);
    }
}

static void multiply_scaled(const product *p) {
    const cpu_isa *isa = p->job->isa;
    float *decoded = p->job->workspace;
    cpu_scales by;
    const cpu_matrix w = cpu_scaled_rows(isa, p->job->scaled, p->patch.expert, p->patch.row, p->patch.rows,
                                         decoded + CPU_PANEL * CPU_CHUNK, &by);
    if (p->staged->form != TM_TYPE_F32 && by.kin) {
        add_products(p, &w, &by, 0);
        return;
    }
    if (p->staged->form == TM_TYPE_F32 && p->patch.tokens < FEW_TOKENS) {
        for (int64_t t = 0; t < p->patch.tokens; t++)
            isa->dot_scaled(&w, &by, staged_floats(p->staged, p->patch.token + t, 0).data, p->sums[t]);
        return;
    }
    for (int64_t k = 0; k < w.columns; k += CPU_CHUNK) {
        const int64_t count = tm_min(CPU_CHUNK, w.columns - k);
        for (int64_t r = 0, first = k / by.group; r < w.rows; r++, first += by.groups) {
            const cpu_scaling scaling = {by.scales + first, by.zeros ? by.zeros + first : NULL,
                                         by.group - k % by.group, by.group, 1};
            isa->decode_scaled(w.type, w.data + r * w.row_bytes + tm_bytes_of(w.type, k), &scaling,
                               decoded + r * count, count);
        }
        add_products(
            p, &(cpu_matrix){TM_TYPE_F32, (uint8_t *)decoded, w.rows, count, tm_bytes_of(TM_TYPE_F32, count)},
            NULL, k);
    }
}

// Any weights, as floats.
static void multiply_floats(const product *p) {
    const tm_operand *w = &p->job->node->inputs[1];
    const bool few = p->staged->form == TM_TYPE_F32 && p->patch.tokens <= FEW_TOKENS;
    const int64_t depth = p->staged->depth, together = few ? FEW_ROWS : p->patch.rows;
    const int64_t step = cpu_is_float_matrix(w) && (few || p->staged->form == TM_TYPE_BF16) ? depth : CPU_CHUNK;
    for (int64_t row = 0; row < p->patch.rows; row += together)
        for (int64_t k = 0; k < depth; k += step) {
            const int64_t offset =
                p->patch.matrix + (p->patch.row + row) * tm_stride(w, 1) + k * tm_stride(w, 0);
            const cpu_matrix weights =
                cpu_float_matrix(p->job, 1, offset, tm_min(together, p->patch.rows - row),
                                 tm_min(step, depth - k), p->job->workspace);
            add_products(&(product){p->job, p->staged, p->patch, (panel_sums *)(*p->sums + row)}, &weights,
                         NULL, k);
        }
}

bool cpu_streams(const cpu_job *job, const cpu_staged *staged) {
    return tm_is_block(staged->form) && !job->scaled;
}

void cpu_multiply(const cpu_job *job, const cpu_staged *staged, cpu_patch patch, float *out_sums) {
    const product p = {
        job, staged, patch,
        memset(out_sums, 0, (size_t)(patch.tokens * tm_max(patch.rows, CPU_PANEL)) * sizeof(float))};
    if (staged->depth == 0) return;
    if (job->scaled)
        multiply_scaled(&p);
    else if (tm_is_block(job->node->inputs[1].type) && (staged->form != TM_TYPE_F32 || job->isa->dot_bands))
        multiply_blocks(&p);
    else
        multiply_floats(&p);
}

cpu_needs cpu_multiply_needs(const tm_node *node) {
    const int64_t depth = tm_length(&node->inputs[0], 0);
    const double columns = (double)tm_length(&node->output, 0);
    const double tokens = (double)tm_operand_elements(&node->output) / fmax(columns, 1);
    // The largest form that any instruction set may choose.
    const tm_precision precision = node->matmul.precision;
    const bool int8 = precision >= TM_PRECISION_INT8, blocks = tm_is_block(node->inputs[1].type);
    int64_t bytes = int8 && blocks ? 0 : token_bytes(TM_TYPE_F32, depth);
    if (int8) bytes = tm_max(bytes, token_bytes(TM_TYPE_Q8_0, depth));
    if (precision >= TM_PRECISION_BF16 && tokens >= BF16_TOKENS)
        bytes = tm_max(bytes, token_bytes(TM_TYPE_BF16, depth));
    return (cpu_needs){.staging_bytes = tokens * (double)bytes,
                       .workspace_floats = CPU_TILE_SPARE + CPU_TILE_SUMS,
                       .prepare_work = tokens * (double)depth,
                       .work = tokens * columns * (1 + (double)depth / 4)};
}
