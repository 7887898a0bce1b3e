// Spreading threads over a course, and the kernel arguments that come of that.
#pragma once

#include "course.h"

// The partial results of one launch of REDUCE or SCAN. The later ones have half as many in all.
enum { MOST_PARTIALS = GPU_SPLIT_BYTES / 16 };

typedef struct gpu_formation {
    int runs, team_shift, stack_shift;
    int block_threads;
    bool skewed;
    int64_t grain;  // a row's teams are a multiple of this, if it is not 0
    int64_t stacks; // 0 for enough to cover the rows
} gpu_formation;

// For ops in which threads do not combine their values.
gpu_formation gpu_formation_of(const gpu_course *course, int runs);
// Each crew has `columns` of one row, which are at most a block's.
gpu_formation gpu_crew_formation(int64_t columns, gpu_crew *out_crew);
// The same for rows of any length. Returns the parts of each, one for a crew.
int64_t gpu_cut_rows(int64_t length, gpu_formation *out_formation, gpu_crew *out_crew);
int gpu_shift_to_reach(int64_t count);

bool gpu_course_walk(const gpu_course *course, gpu_formation formation, gpu_walk *out_walk,
                     int64_t *out_blocks);
// These two are for a course that has a walk.
gpu_track gpu_course_track(const gpu_course *course, int strand);
gpu_plane_track gpu_course_plane(const gpu_course *course, int strand);
// `track` is x along a walk. Only a dense x gets a lead.
gpu_lead gpu_lead_of(const gpu_emitter *emitter, const tm_operand *x, const gpu_track *track);

// Launches a walk of gpu_formation_of, in smaller blocks if that reaches more processors.
tm_status gpu_emit_spread(gpu_emitter *emitter, gpu_kernel kernel, int64_t blocks, int staging_bytes,
                          const void *args);
