// What the files that read an operand's lengths, planes and transforms share.
#pragma once

#include <tm/kit/operand.h>

// Checks a tensor's type, lengths and strides, and copies all but its planes and transforms.
tm_status tm_part_read(const tm_tensor *ours, tm_operand *out_array);

// `operand` is the tensor before its transforms.
tm_status tm_planes_read(const tm_tensor *ours, tm_operand_plane *room, tm_operand *operand);

// Gives `operand` its last transform's shape. If strides alone can give the view, it gets those and no steps,
// and `out_shift` is the bytes by which its first element moves.
tm_status tm_view_read(const tm_tensor *ours, tm_view_step *room, tm_operand *operand, int64_t *out_shift);

int64_t tm_step_elements(const tm_view_step *step);
// Makes `padded` true to the valid ranges, and zeroes the strides that are never stepped along.
void tm_step_tidy(tm_view_step *step);
// Joins axes that run on, and drops those of length 1.
void tm_step_merge_axes(tm_view_step *step);
// Whether it sends element n to n.
bool tm_step_counts_up(const tm_view_step *step);

// The lower step's index as a linear function of the upper's, over the upper's valid elements.
typedef struct tm_linear_map {
    int64_t origin[TM_MAX_RANK];
    int64_t slope[TM_MAX_RANK][TM_MAX_RANK]; // by upper axis, then lower axis
    int64_t least[TM_MAX_RANK], most[TM_MAX_RANK];
} tm_linear_map;

// False if moving along the upper axes ever carries from one lower axis into the next.
bool tm_step_map(const tm_view_step *upper, const tm_view_step *lower, tm_linear_map *map);
// Makes `upper` do the work of both steps, or returns false and leaves it as it is.
bool tm_step_absorb(tm_view_step *upper, const tm_view_step *lower);
