// Laying a walk (kernels/walk_args.h) over an op's operands: which dimension is which, and whether it can be
// done.
#pragma once

#include "emit.h"
#include "kernels/walk_args.h"

enum { COURSE_STRANDS = 3 + WALK_PLANES, COURSE_AXES = TM_MAX_RANK + 2 };

enum { LONGEST_AXIS = 1 << 30 }; // a kernel counts in 32 bits, with room to overshoot

// An operand or a plane.
typedef struct gpu_strand {
    gpu_array array;
    tm_plane_role role; // 0 for an operand
    int64_t start;      // the offset of index 0, were that not padding
    uint64_t fill;
    const tm_operand *operand;
    bool whole_words; // its buffer has every word that it has a byte of
} gpu_strand;

// How one strand goes along one axis.
typedef struct gpu_bearing {
    int64_t stride, group, begin, end;
} gpu_bearing;

typedef struct gpu_axis {
    int64_t length;
    gpu_bearing of[COURSE_STRANDS];
} gpu_axis;

typedef struct gpu_course {
    const gpu_emitter *emitter;
    int rank, count;
    bool has_planes, is_flat;
    bool is_transposed; // some operand's neighbours lie along axis 1, not 0
    gpu_strand strands[COURSE_STRANDS];
    gpu_axis axes[COURSE_AXES]; // from the innermost out
} gpu_course;

// The functions that return a bool give false if no walk can take the operands.

// Strands are numbered as they are added, the output first. Each has the rank of `shape`, which has elements,
// and must last until the course is settled.
void gpu_course_start(gpu_course *course, const gpu_emitter *emitter, const tm_operand *shape);
void gpu_course_add(gpu_course *course, const tm_operand *operand);
void gpu_course_add_plane(gpu_course *course, const tm_operand_plane *plane);
// After the last is added. Keeps the first `pinned` axes, puts the others in the order of strand `lead`'s
// memory and joins those that run on. At least WALK_RANK axes are then filled in.
bool gpu_course_settle(gpu_course *course, int lead, int pinned);
// Makes the axis along which another strand's neighbours lie axis 1, if there is one.
void gpu_course_transpose(gpu_course *course);
void gpu_course_move_axis(gpu_course *course, int from, int to);

// Makes the course one row if it can have a flat walk. Returns whether it did.
bool gpu_course_flatten(gpu_course *course);

// Whether a strand's rows have no gaps or padding and start at multiples of `bytes`.
bool gpu_course_aligned(const gpu_course *course, int strand, int bytes);
// The same, and that they end at such multiples.
bool gpu_course_whole_units(const gpu_course *course, int strand, int bytes);
bool gpu_course_is_padded(const gpu_course *course, int strand);
// Whether each aligned `columns` of a row are in one of a plane's groups.
bool gpu_course_groups_hold(const gpu_course *course, int plane, int columns);
// Whether to skew the runs, so that strand 0's are aligned.
bool gpu_course_skews(const gpu_course *course);
