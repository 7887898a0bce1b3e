// QUANTIZE. A task takes a tile of whole groups: it finds their ranges, sets their scales, and reads x again to
// write the elements. What needs the whole tensor comes from a pass before that.
#include "rows.h"

enum { SURVEY_PARTS = 64 };

typedef struct survey {
    tm_range range;
    float finite_peak;
} survey;

typedef struct scheme {
    const tm_operand_plane *scale, *zero_point, *outer; // the last two may be NULL
    bool one_group;                                     // so that tiles need not follow the groups
} scheme;

// Of the groups of one tile, which lie along the last dimension.
typedef struct tile_room {
    float x[CPU_CHUNK], scaled[CPU_CHUNK], steps[CPU_CHUNK], zero_points[CPU_CHUNK];
    tm_range ranges[CPU_CHUNK];
    uint64_t codes[CPU_CHUNK];
    uint8_t exponents[CPU_CHUNK];
} tile_room;

typedef struct tile {
    tm_loop rows; // of x and y
    tm_offsets start;
    int64_t columns, group, groups;
    bool writes_planes;
    cpu_row scales, zero_points;
} tile;

static scheme scheme_of(const tm_operand *y) {
    const tm_operand_plane *last = &y->planes[y->plane_count - 1];
    return (scheme){y->planes,
                    y->plane_count > 1 && y->planes[1].role == TM_PLANE_ZERO_POINT ? &y->planes[1] : NULL,
                    y->plane_count > 1 && last->role == TM_PLANE_SCALE ? last : NULL,
                    tm_operand_elements(&y->planes[0].array) == 1};
}

static bool needs_ranges(const scheme *s) {
    return s->scale->written || (s->zero_point && s->zero_point->written);
}

static bool needs_survey(const scheme *s) {
    return (s->outer && s->outer->written) || (s->one_group && needs_ranges(s));
}

static void survey_chunk(const cpu_job *job, const float *x, int64_t count, survey *found) {
    tm_range range = {0, 0};
    job->isa->codecs->range_add(x, (cpu_groups){count, count}, &range);
    found->range = tm_range_join(found->range, range);
    found->finite_peak = tm_finite_peak_add(found->finite_peak, tm_range_peak(range));
    for (int64_t i = 0; i < count && isinf(tm_range_peak(range)); i++)
        found->finite_peak = tm_finite_peak_add(found->finite_peak, x[i]);
}

static void survey_parts(const cpu_job *job) {
    const tm_row_loop loop = tm_row_loop_make(job->node);
    const int64_t chunks = cpu_chunk_count(&loop), share = tm_ceil_div(chunks, SURVEY_PARTS);
    CPU_FOR_EACH(part, job, SURVEY_PARTS) {
        survey found = {0};
        for (int64_t task = part * share; task < tm_min((part + 1) * share, chunks); task++) {
            const cpu_chunk chunk = cpu_chunk_at(&loop, task);
            survey_chunk(job, cpu_line_values(job, 0, cpu_chunk_line(&loop, &chunk, 1), job->workspace),
                         chunk.count, &found);
        }
        ((survey *)job->staging)[part] = found;
    }
}

static survey join_surveys(const survey *parts) {
    survey all = {0};
    for (int part = 0; part < SURVEY_PARTS; part++)
        all = (survey){tm_range_join(all.range, parts[part].range),
                       fmaxf(all.finite_peak, parts[part].finite_peak)};
    return all;
}

// A tile's length in a dimension.
static int64_t tile_length(const tm_operand *y, const scheme *s, int d) {
    const int64_t group = s->one_group ? 1 : s->scale->group[d];
    return d == y->rank - 1 ? tm_max(CPU_CHUNK / group, 1) * group : group;
}

static tile tile_at(const tm_node *node, const scheme *s, int64_t task) {
    const tm_operand *x = &node->inputs[0], *y = &node->output, *scales = &s->scale->array;
    const tm_operand *zero_points = s->zero_point ? &s->zero_point->array : scales;
    tile t = {.group = y->rank ? s->scale->group[y->rank - 1] : 1, .writes_planes = !s->one_group || task == 0};
    tm_operand box = *y;
    for (int d = y->rank - 1; d >= 0; d--) {
        const int64_t length = tile_length(y, s, d), tiles = tm_ceil_div(y->shape[d], length);
        const int64_t first = task % tiles * length, first_group = first / s->scale->group[d];
        task /= tiles;
        box.shape[d] = tm_min(length, y->shape[d] - first);
        const tm_offsets by = {{first * x->strides[d], first * y->strides[d], first_group * scales->strides[d],
                                first_group * zero_points->strides[d]}};
        for (int i = 0; i < TM_LOOP_OPERANDS; i++) t.start.of[i] += by.of[i];
    }
    t.rows = tm_loop_make(&box, y->rank - 1, x, y, NULL, NULL);
    t.columns = tm_length(&box, 0);
    t.groups = tm_ceil_div(t.columns, t.group);
    t.scales = cpu_row_at(scales, t.start.of[2], tm_stride(scales, 0), t.groups);
    t.zero_points = cpu_row_at(zero_points, t.start.of[3], tm_stride(zero_points, 0), t.groups);
    return t;
}

// Where a plane's values for the tile are: in the plane, or in the room if another tile is to write them.
static cpu_row held_in(cpu_row plane, const tm_operand_plane *of, const tile *t, tile_room *room) {
    return of->written && !t->writes_planes ? cpu_row_of(plane.type, room->codes, t->groups) : plane;
}

static void set_exponents(const cpu_job *job, const scheme *s, const tile *t, tile_room *room) {
    const tm_limits limits = tm_limits_of(job->node->output.type);
    const tm_scale_rule rule = job->node->quantize.rule;
    const cpu_row exponents = cpu_row_of(TM_TYPE_E8M0, room->exponents, t->groups);
    if (!s->scale->written) {
        cpu_row_convert(job->isa, t->scales, exponents);
        return;
    }
    for (int64_t g = 0; g < exponents.count; g++)
        room->exponents[g] = tm_mx_scale_within(limits, rule, tm_range_peak(room->ranges[g]));
    if (t->writes_planes) cpu_row_convert(job->isa, exponents, t->scales);
}

// Elements use the scale as its plane holds it.
static void set_steps(const cpu_job *job, const scheme *s, const tile *t, float outer, tile_room *room) {
    const cpu_row held = held_in(t->scales, s->scale, t, room);
    if (s->scale->written) {
        const tm_limits limits = tm_limits_of(job->node->output.type);
        const bool has_zero_point = s->zero_point;
        for (int64_t g = 0; g < held.count; g++)
            room->steps[g] = tm_positive_nan(
                tm_group_scale_value(limits, held.type, has_zero_point, room->ranges[g], outer));
        cpu_row_cast(job->isa, held, room->steps);
    }
    cpu_row_load(job->isa, held, room->steps);
    job->isa->loops->scale(room->steps, outer, held.count);
    memset(room->zero_points, 0, (size_t)held.count * sizeof(float));
}

// Elements use the zero point as its plane holds it, which may be rounded.
static void set_zero_points(const cpu_job *job, const scheme *s, const tile *t, tile_room *room) {
    const cpu_row held = held_in(t->zero_points, s->zero_point, t, room);
    if (s->zero_point->written) {
        const tm_limits limits = tm_limits_of(job->node->output.type);
        for (int64_t g = 0; g < t->groups; g++)
            room->scaled[g] = tm_group_zero_within(limits, room->ranges[g], room->steps[g]);
        cpu_row_cast(job->isa, held, room->scaled);
    }
    cpu_row_load(job->isa, held, room->zero_points);
}

// Adds the tile's elements to its ranges or, if `writes`, quantizes them.
static void sweep(const cpu_job *job, const tile *t, bool writes, tile_room *room) {
    const tm_operand *y = &job->node->output;
    const cpu_codecs *codecs = job->isa->codecs;
    const int64_t x_stride = tm_stride(&job->node->inputs[0], 0), y_stride = tm_stride(y, 0);
    for (int64_t r = 0; r < t->rows.count; r++) {
        const tm_offsets row = tm_loop_offsets(&t->rows, r);
        // A tile that is longer than a chunk has one group in a row.
        for (int64_t first = 0; first < t->columns; first += CPU_CHUNK) {
            const cpu_groups groups = {tm_min(CPU_CHUNK, t->columns - first), t->group};
            const cpu_line line = {t->start.of[0] + row.of[0] + first * x_stride, x_stride, groups.columns};
            const float *x = cpu_line_values(job, 0, line, room->x);
            if (!writes) {
                codecs->range_add(x, groups, room->ranges);
                continue;
            }
            if (t->scales.type == TM_TYPE_E8M0)
                codecs->mx_scaled(x, groups, room->exponents, room->scaled);
            else
                codecs->group_scaled(x, groups, tm_format_of(y->type).kind == TM_CLASS_INTEGER, room->steps,
                                     room->zero_points, room->scaled);
            cpu_row_cast(job->isa,
                         cpu_row_at(y, t->start.of[1] + row.of[1] + first * y_stride, y_stride, groups.columns),
                         room->scaled);
        }
    }
}

static float settle_outer_scale(const cpu_job *job, const scheme *s, float finite_peak) {
    if (!s->outer) return 1;
    float *kept = (float *)s->outer->array.address;
    if (!s->outer->written) return *kept;
    const float outer = tm_outer_scale(job->node->output.type, s->scale->array.type, finite_peak);
    if (job->share == 0) *kept = outer;
    return outer;
}

static void quantize(const cpu_job *job) {
    const tm_operand *y = &job->node->output;
    const scheme s = scheme_of(y);
    const survey all = needs_survey(&s) ? join_surveys(job->staging) : (survey){0};
    const float outer = settle_outer_scale(job, &s, all.finite_peak);
    tile_room *room = (tile_room *)job->workspace;
    int64_t tiles = 1;
    for (int d = 0; d < y->rank; d++) tiles *= tm_ceil_div(y->shape[d], tile_length(y, &s, d));
    CPU_FOR_EACH(task, job, tiles) {
        const tile t = tile_at(job->node, &s, task);
        for (int64_t g = 0; g < t.groups; g++) room->ranges[g] = s.one_group ? all.range : (tm_range){0, 0};
        if (!s.one_group && needs_ranges(&s)) sweep(job, &t, false, room);
        if (t.scales.type == TM_TYPE_E8M0)
            set_exponents(job, &s, &t, room);
        else
            set_steps(job, &s, &t, outer, room);
        if (s.zero_point) set_zero_points(job, &s, &t, room);
        sweep(job, &t, true, room);
    }
}

static cpu_needs needs(const tm_node *node) {
    const scheme s = scheme_of(&node->output);
    cpu_needs result = cpu_needs_per_element(node, 4, sizeof(tile_room) / (double)sizeof(float));
    result.staging_bytes = SURVEY_PARTS * sizeof(survey);
    result.prepare_work = needs_survey(&s) ? result.work / 4 : 0;
    return result;
}

const cpu_kernel cpu_quantize = {.needs = needs, .prepare = survey_parts, .run = quantize};
