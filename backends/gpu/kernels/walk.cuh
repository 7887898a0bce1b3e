// Finding a thread's piece of an operand: see walk_args.h.
#pragma once

#include <tm/kit/quantize.h>

#include "types.cuh"
#include "walk_args.h"

DEVICE_INLINE int divided(uint32_t number, const gpu_divisor &divisor) {
    return (int)((uint64_t)number * divisor.factor >> divisor.shift);
}

// Takes the lowest digit off `number`.
DEVICE_INLINE int take_digit(uint32_t &number, const gpu_divisor &base) {
    const uint32_t whole = number;
    number = divided(whole, base);
    return (int)(whole - number * base.value);
}

// The index of a thread's first element, which may be outside the tensor.
struct place {
    int of[WALK_RANK];
    int step;       // columns from one of its runs to the next
    uint32_t lanes; // a bit for each of its elements that is inside
    bool is_flat;   // known to the compiler
    // The rest is not for a flat walk.
    int team, spacing; // the threads in its team, and the columns from one's first to the next's
    int length;        // of its row; 0 if it has none
};

template <int RUNS> constexpr uint32_t ALL_LANES = ~0U >> (32 - RUNS * RUN_LENGTH);

// A bit for each element of a piece whose column is from `begin` to before `end`.
template <int RUNS> DEVICE_INLINE uint32_t lanes_within(const place &at, int begin, int end) {
    if (at.of[0] >= begin && at.of[0] + (RUNS - 1) * at.step + RUN_LENGTH <= end) return ALL_LANES<RUNS>;
    uint32_t lanes = 0;
#pragma unroll 1
    for (int k = 0; k < RUNS; k++) {
        const int first = at.of[0] + k * at.step;
        const int low = min(max(begin - first, 0), RUN_LENGTH), high = min(max(end - first, low), RUN_LENGTH);
        lanes |= ((1U << high) - (1U << low)) << k * RUN_LENGTH;
    }
    return lanes;
}

DEVICE_INLINE bool is_row(const gpu_walk &walk, const place &at) {
    return at.of[1] < walk.lengths[1] && at.of[3] < walk.lengths[3];
}

DEVICE_INLINE int team_member(int team_shift) {
    return (int)threadIdx.x & ((1 << team_shift) - 1);
}

template <int RUNS> DEVICE_INLINE void move_to_column(const gpu_walk &walk, int column, place &at) {
    at.of[0] = column;
    at.length = is_row(walk, at) ? walk.lengths[0] : 0;
    at.lanes = at.length ? lanes_within<RUNS>(at, 0, at.length) : 0;
}

template <int RUNS, bool FLAT = false> DEVICE_INLINE place place_of_thread(const gpu_walk &walk) {
    if (FLAT) {
        const int member = team_member(MAX_TEAM_SHIFT),
                  first = (int)(blockIdx.x * blockDim.x + threadIdx.x) - member;
        return {{(first * RUNS + member) * RUN_LENGTH}, RUN_LENGTH << MAX_TEAM_SHIFT, ALL_LANES<RUNS>, true};
    }
    uint32_t number = (blockIdx.x * blockDim.x + threadIdx.x) >> walk.team_shift;
    const int row = (int)number & ((1 << walk.stack_shift) - 1);
    number >>= walk.stack_shift;
    place at = {};
    at.team = 1 << walk.team_shift;
    at.spacing = RUN_LENGTH;
    at.step = RUN_LENGTH << walk.team_shift;
    const int column =
        take_digit(number, walk.teams) * RUNS * at.step + team_member(walk.team_shift) * RUN_LENGTH;
    if (walk.is_matrix) {
        at.of[1] = (int)(number << walk.stack_shift) + row;
    } else {
        at.of[1] = (take_digit(number, walk.stacks) << walk.stack_shift) + row;
        at.of[2] = take_digit(number, walk.layers);
        at.of[3] = (int)number;
    }
    move_to_column<RUNS>(walk, column, at);
    return at;
}

// A flat walk's waves past the end must leave, since they test no bounds.
DEVICE_INLINE bool is_past_end(const gpu_walk &walk, const place &at) {
    return at.is_flat && at.of[0] >= walk.lengths[0];
}

// In elements.
DEVICE_INLINE int64_t offset_of(const gpu_track &track, const place &at) {
    if (at.is_flat) return (uint32_t)at.of[0];
    int64_t offset = track.start;
#pragma unroll
    for (int d = 0; d < WALK_RANK; d++)
        if (d < 2 || (at.of[2] | at.of[3])) offset = wide_multiply_add(at.of[d], track.strides[d], offset);
    return offset;
}

// How many columns early the runs of this row must start to be aligned.
DEVICE_INLINE int skew_of(const gpu_track &track, const place &at) {
    const uint32_t before = (uint32_t)(uintptr_t)track.array.data >> (__ffs(track.bits) - 4);
    return (int)(before + (uint32_t)offset_of(track, at)) & (RUN_LENGTH - 1);
}

DEVICE_INLINE bool holds_index(const gpu_track &track, int dimension, int index) {
    return index >= track.begin[dimension] && index < track.end[dimension];
}

// From the team's first column to the thread's. It is found anew, since keeping it would take a register.
DEVICE_INLINE int columns_before(const place &at) {
    return (thread_index() & (at.team - 1)) * at.spacing;
}

// A team's pieces together, if the row has no gaps. Its elements from `begin` to before `end` are in memory.
struct team_span {
    int64_t offset;
    int begin, end, team;
};

// All in elements.
struct piece {
    int64_t offset;
    int gap;        // from one run to the next
    uint32_t lanes; // a bit for each element that is in memory
    bool is_flat;
    team_span span; // all zeros if the runs are not of one row
};

template <int RUNS> DEVICE_INLINE piece piece_of(const gpu_track &track, const place &at) {
    const int64_t offset = offset_of(track, at);
    if (at.is_flat) return {offset, at.step, at.lanes, true};
    const int before = columns_before(at), team_column = at.of[0] - before;
    piece part = {offset,
                  at.step * track.strides[0],
                  at.lanes,
                  false,
                  {offset - before, -team_column, at.length - team_column, at.team}};
    if (!track.is_padded) return part;
    const bool holds_row =
        holds_index(track, 1, at.of[1]) & holds_index(track, 2, at.of[2]) & holds_index(track, 3, at.of[3]);
    part.lanes &= holds_row ? lanes_within<RUNS>(at, track.begin[0], track.end[0]) : 0;
    part.span.begin += track.begin[0];
    part.span.end = (holds_row ? min(at.length, track.end[0]) : 0) - team_column;
    return part;
}

// RUNS of a piece's runs, from run `first` on.
template <int RUNS> DEVICE_INLINE piece runs_of(const piece &whole, int first) {
    const team_span span = whole.span;
    const int skipped = first * RUN_LENGTH * span.team;
    return {whole.offset + first * whole.gap,
            whole.gap,
            whole.lanes >> first * RUN_LENGTH & ALL_LANES<RUNS>,
            whole.is_flat,
            {span.offset + skipped, span.begin - skipped, span.end - skipped, span.team}};
}

DEVICE_INLINE int64_t add_group(const gpu_plane_track &plane, int dimension, int index, int64_t offset) {
    return wide_multiply_add(divided(index, plane.groups[dimension]), plane.strides[dimension], offset);
}

// Where a row's groups start in a plane.
DEVICE_INLINE int64_t row_offset_of(const gpu_plane_track &plane, const place &at) {
    if (at.is_flat) return 0;
    const int64_t offset = add_group(plane, 1, at.lanes ? at.of[1] : 0, 0);
    return (at.of[2] | at.of[3]) && at.lanes
               ? add_group(plane, 3, at.of[3], add_group(plane, 2, at.of[2], offset))
               : offset;
}

// Where the group of a thread's run is in a plane. A run that is outside gets some other group's place.
DEVICE_INLINE int64_t group_offset_of(const gpu_plane_track &plane, const place &at, int64_t row_offset,
                                      int run) {
    const int column = at.of[0] + run * at.step;
    if (at.is_flat) return (uint32_t)divided(column, plane.groups[0]);
    return add_group(plane, 0, at.lanes >> run * RUN_LENGTH & 1 ? column : 0, row_offset);
}

DEVICE_INLINE tm_range value_across(tm_range range, int distance) {
    return {value_across(range.low, distance), value_across(range.high, distance)};
}

// Gives each thread of a crew the crew's result, combined in a fixed order. The whole block must call it, and
// only once with each `combine`, which has shared memory of its own.
template <typename Value, typename Combine>
DEVICE_INLINE Value combine_crew(gpu_crew crew, Value value, Combine combine) {
    const int lanes = crew.is_block ? WAVE : 1 << crew.shift;
#pragma unroll
    for (int distance = 1; distance < WAVE && distance < lanes; distance *= 2)
        value = combine(value, value_across(value, distance));
    if (!crew.is_block) return value;
    __shared__ Value of_wave[MAX_BLOCK_THREADS / WAVE];
    if (threadIdx.x % WAVE == 0) of_wave[threadIdx.x / WAVE] = value;
    __syncthreads();
    value = of_wave[0];
    for (int wave = 1; wave < blockDim.x / WAVE; wave++) value = combine(value, of_wave[wave]);
    return value;
}
