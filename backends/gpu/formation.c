#include "formation.h"

#include <inttypes.h>
#include <tm/vector.h>

int gpu_shift_to_reach(int64_t count) {
    return count > 1 ? 64 - __builtin_clzll((uint64_t)count - 1) : 0;
}

gpu_formation gpu_formation_of(const gpu_course *course, int runs) {
    enum { TRANSPOSED_TEAM_SHIFT = 1, TRANSPOSED_STACK_SHIFT = 6, SMALLEST_GOOD_SHIFT = 2 };
    const int64_t pieces = tm_ceil_div(course->axes[0].length, runs * RUN_LENGTH);
    gpu_formation formation = {.runs = runs,
                               .team_shift = (int)tm_min(gpu_shift_to_reach(pieces), MAX_TEAM_SHIFT),
                               .block_threads = GPU_BLOCK_THREADS};
    if (course->is_transposed) {
        formation.team_shift = (int)tm_min(formation.team_shift, TRANSPOSED_TEAM_SHIFT);
        formation.stack_shift = (int)tm_min(gpu_shift_to_reach(course->axes[1].length), TRANSPOSED_STACK_SHIFT);
    }
    // Smaller teams leave fewer threads idle at the end of each row.
    while (formation.team_shift > SMALLEST_GOOD_SHIFT &&
           tm_round_up(pieces, 1 << formation.team_shift) > pieces + pieces / 4)
        formation.team_shift--;
    return formation;
}

gpu_formation gpu_crew_formation(int64_t columns, gpu_crew *out_crew) {
    const int64_t pieces = tm_ceil_div(columns, PIECE_LENGTH);
    const int shift = gpu_shift_to_reach(pieces);
    *out_crew = (gpu_crew){(int)tm_min(shift, MAX_TEAM_SHIFT), shift > MAX_TEAM_SHIFT};
    const int threads = out_crew->is_block ? (int)tm_round_up(pieces, BLOCK_GRAIN) : GPU_BLOCK_THREADS;
    return (gpu_formation){.runs = PIECE_RUNS,
                           .team_shift = out_crew->shift,
                           .block_threads = threads,
                           .grain = out_crew->is_block ? threads >> MAX_TEAM_SHIFT : 0};
}

int64_t gpu_cut_rows(int64_t length, gpu_formation *out_formation, gpu_crew *out_crew) {
    const int64_t part = length <= MAX_BLOCK_THREADS * PIECE_LENGTH ? length : GPU_BLOCK_THREADS * PIECE_LENGTH;
    *out_formation = gpu_crew_formation(part, out_crew);
    return tm_ceil_div(length, part);
}

static gpu_divisor divisor_of(int64_t value) {
    const int shift = 31 + gpu_shift_to_reach(value);
    return (gpu_divisor){(uint32_t)value, (uint32_t)tm_ceil_div(INT64_C(1) << shift, value), (uint32_t)shift};
}

static bool is_unbroken(const gpu_course *course, int strand) {
    return course->axes[0].of[strand].stride == 1 && !gpu_course_is_padded(course, strand);
}

// What walk_args.h asks of a track, and that a piece's span fits 32 bits.
static bool suits_walk(const gpu_course *course, int strand, int64_t piece_span) {
    bool suits = imaxabs(course->axes[0].of[strand].stride) <= INT32_MAX / piece_span;
    for (int d = 1; d < course->rank; d++) suits &= imaxabs(course->axes[d].of[strand].stride) <= INT32_MAX;
    const gpu_strand *of = &course->strands[strand];
    if (of->role || of->array.tiled_rows || !tm_is_sub_byte(of->array.type)) return suits;
    return suits && is_unbroken(course, strand) &&
           (of->whole_words ||
            (course->axes[0].length % RUN_LENGTH == 0 &&
             gpu_course_aligned(course, strand, TM_VECTOR_ALIGNMENT(tm_bits_of(of->array.type)))));
}

bool gpu_course_walk(const gpu_course *course, gpu_formation formation, gpu_walk *out_walk,
                     int64_t *out_blocks) {
    const gpu_axis *axes = course->axes;
    const int64_t team_columns = (int64_t)formation.runs * RUN_LENGTH << formation.team_shift;
    const int64_t teams =
        tm_round_up(tm_ceil_div(axes[0].length + (formation.skewed ? RUN_LENGTH - 1 : 0), team_columns),
                    tm_max(formation.grain, 1));
    const int64_t stacks =
        formation.stacks ? formation.stacks : tm_ceil_div(axes[1].length, 1 << formation.stack_shift);
    const int64_t layer_threads = teams * stacks << (formation.team_shift + formation.stack_shift);
    if (layer_threads > (INT32_MAX - MAX_BLOCK_THREADS) / (axes[2].length * axes[3].length)) return false;
    for (int s = 0; s < course->count; s++)
        if (!suits_walk(course, s, team_columns)) return false;
    *out_walk = (gpu_walk){formation.team_shift,
                           formation.stack_shift,
                           divisor_of(teams),
                           divisor_of(stacks),
                           divisor_of(axes[2].length),
                           {0},
                           course->rank <= 2 && !formation.stacks};
    for (int d = 0; d < WALK_RANK; d++) out_walk->lengths[d] = (int32_t)axes[d].length;
    *out_blocks = tm_ceil_div(layer_threads * axes[2].length * axes[3].length, formation.block_threads);
    return true;
}

gpu_track gpu_course_track(const gpu_course *course, int strand) {
    const gpu_strand *of = &course->strands[strand];
    gpu_track track = {.array = of->array,
                       .bits = tm_bits_of(of->array.type),
                       .start = of->start,
                       .is_padded = gpu_course_is_padded(course, strand),
                       .whole_words = of->whole_words && is_unbroken(course, strand),
                       .shares_bytes =
                           tm_is_sub_byte(of->array.type) && !gpu_course_whole_units(course, strand, 1)};
    for (int bit = 0; bit < 32; bit += track.bits) track.fill |= (uint32_t)of->fill << bit;
    for (int d = 0; d < WALK_RANK; d++) {
        const gpu_bearing *bearing = &course->axes[d].of[strand];
        track.strides[d] = (int32_t)bearing->stride;
        track.begin[d] = (int32_t)bearing->begin;
        track.end[d] = (int32_t)bearing->end;
    }
    return track;
}

gpu_lead gpu_lead_of(const gpu_emitter *emitter, const tm_operand *x, const gpu_track *track) {
    enum { ELEMENTS_EACH = 16384 }; // a processor's share of what passes in the memory's latency
    const int32_t distance = (int32_t)emitter->device->limits.processors * ELEMENTS_EACH,
                  bytes = track->bits / 8;
    if (!tm_operand_is_dense(x) || track->strides[0] != 1 || bytes == 0) return (gpu_lead){0};
    return (gpu_lead){distance * bytes, bytes, (int32_t)tm_min(tm_operand_elements(x) - distance, INT32_MAX)};
}

gpu_plane_track gpu_course_plane(const gpu_course *course, int strand) {
    const gpu_strand *of = &course->strands[strand];
    gpu_plane_track plane = {
        .data = of->array.data, .type = of->array.type, .role = of->role, .bits = tm_bits_of(of->array.type)};
    for (int d = 0; d < WALK_RANK; d++) {
        plane.groups[d] = divisor_of(tm_min(course->axes[d].of[strand].group, INT32_MAX));
        plane.strides[d] = (int32_t)course->axes[d].of[strand].stride;
    }
    return plane;
}

tm_status gpu_emit_spread(gpu_emitter *emitter, gpu_kernel kernel, int64_t blocks, int staging_bytes,
                          const void *args) {
    const int threads = blocks < emitter->device->limits.processors ? BLOCK_GRAIN : GPU_BLOCK_THREADS;
    return gpu_emit(emitter, kernel, blocks * (GPU_BLOCK_THREADS / threads), threads, threads * staging_bytes,
                    args);
}
