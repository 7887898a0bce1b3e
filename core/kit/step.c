// Simplifying the steps of a view. Every step here sends its valid elements to elements of the next.
#include "parts.h"

typedef tm_view_axis axis;

static int64_t extent(axis a) {
    return a.valid_end - a.valid_begin;
}

static bool is_whole(axis a) {
    return extent(a) == a.length;
}

static bool is_all_padding(const tm_view_step *step) {
    for (int d = 0; d < step->rank; d++)
        if (extent(step->axes[d]) <= 0) return true;
    return false;
}

tm_view_step tm_step_of(const tm_operand *operand) {
    tm_view_step step = {.rank = operand->rank};
    for (int d = 0; d < step.rank; d++)
        step.axes[d] = (axis){operand->shape[d], operand->strides[d], 0, operand->shape[d]};
    return step;
}

int64_t tm_step_elements(const tm_view_step *step) {
    int64_t count = 1;
    for (int d = 0; d < step->rank; d++) count *= step->axes[d].length;
    return count;
}

// Makes every element padding.
static void clear(tm_view_step *step) {
    *step = (tm_view_step){
        .fill = step->fill, .rank = 1, .padded = true, .axes = {{.length = tm_step_elements(step)}}};
}

void tm_step_tidy(tm_view_step *step) {
    step->padded = false;
    for (int d = 0; d < step->rank; d++) {
        step->padded |= !is_whole(step->axes[d]);
        if (extent(step->axes[d]) == 1) step->axes[d].stride = 0;
    }
    if (is_all_padding(step)) clear(step);
}

void tm_step_merge_axes(tm_view_step *step) {
    int rank = 0;
    for (int d = 0; d < step->rank; d++) {
        const axis inner = step->axes[d];
        if (inner.length == 1 && is_whole(inner)) continue;
        axis *outer = &step->axes[rank ? rank - 1 : 0];
        if (rank && is_whole(*outer) && is_whole(inner) && outer->stride == inner.length * inner.stride)
            *outer = (axis){outer->length * inner.length, inner.stride, 0, outer->length * inner.length};
        else
            step->axes[rank++] = inner;
    }
    memset(step->axes + rank, 0, (size_t)(step->rank - rank) * sizeof *step->axes);
    step->rank = rank;
}

bool tm_step_counts_up(const tm_view_step *step) {
    int64_t expected = 1;
    for (int d = step->rank - 1; d >= 0; d--) {
        if (step->axes[d].length != 1 && step->axes[d].stride != expected) return false;
        expected *= step->axes[d].length;
    }
    return !step->padded && step->start == 0;
}

bool tm_step_map(const tm_view_step *upper, const tm_view_step *lower, tm_linear_map *map) {
    const tm_piece origin = tm_view_element(lower, 1, upper->start);
    for (int e = 0; e < lower->rank; e++) map->origin[e] = map->least[e] = map->most[e] = origin.index[e];
    for (int d = 0; d < upper->rank; d++) {
        const tm_piece next = tm_view_element(lower, 1, upper->start + upper->axes[d].stride);
        for (int e = 0; e < lower->rank; e++) {
            int64_t reach;
            map->slope[d][e] = next.index[e] - origin.index[e];
            if (__builtin_mul_overflow(map->slope[d][e], extent(upper->axes[d]) - 1, &reach) ||
                reach < -map->least[e] || reach >= lower->axes[e].length - map->most[e])
                return false;
            *(reach < 0 ? &map->least[e] : &map->most[e]) += reach;
        }
    }
    return true;
}

static int64_t floor_quotient(int64_t a, int64_t positive) {
    return a / positive - (a % positive < 0);
}

// Takes the padding of lower axis e into `narrowed`, which only works if at most one upper axis moves along it.
static bool take_padding(const tm_view_step *upper, const tm_linear_map *map, int e, axis padded,
                         tm_view_step *narrowed) {
    if (map->most[e] < padded.valid_begin || map->least[e] >= padded.valid_end) {
        clear(narrowed);
        return true;
    }
    int movers = 0;
    for (int d = 0; d < upper->rank; d++) {
        const int64_t slope = map->slope[d][e], begin = upper->axes[d].valid_begin;
        if (!slope) continue;
        const int64_t to_first = padded.valid_begin - map->origin[e],
                      to_last = padded.valid_end - 1 - map->origin[e];
        const int64_t size = slope < 0 ? -slope : slope;
        const int64_t first = -floor_quotient(slope > 0 ? -to_first : to_last, size);
        const int64_t last = floor_quotient(slope > 0 ? to_last : -to_first, size);
        axis *kept = &narrowed->axes[d];
        kept->valid_begin = tm_max(kept->valid_begin, begin + first);
        kept->valid_end = tm_min(kept->valid_end, begin + last + 1);
        movers++;
    }
    return movers == 1;
}

bool tm_step_absorb(tm_view_step *upper, const tm_view_step *lower) {
    if (is_all_padding(upper)) return true;
    tm_linear_map map;
    if (!tm_step_map(upper, lower, &map)) return false;
    tm_view_step both = *upper;
    for (int e = 0; e < lower->rank && !is_all_padding(&both); e++) {
        const axis below = lower->axes[e];
        if (map.least[e] >= below.valid_begin && map.most[e] < below.valid_end) continue;
        if ((upper->padded && upper->fill != lower->fill) || !take_padding(upper, &map, e, below, &both))
            return false;
        both.fill = lower->fill;
    }
    if (!is_all_padding(&both)) {
        int64_t corner = upper->start;
        for (int d = 0; d < both.rank; d++)
            corner += (both.axes[d].valid_begin - upper->axes[d].valid_begin) * upper->axes[d].stride;
        both.start = tm_view_element(lower, 1, corner).offset;
        for (int d = 0; d < both.rank; d++)
            if (extent(both.axes[d]) > 1)
                both.axes[d].stride =
                    tm_view_element(lower, 1, corner + both.axes[d].stride).offset - both.start;
    }
    tm_step_tidy(&both);
    *upper = both;
    return true;
}
