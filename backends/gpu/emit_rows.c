// Launches for held_rows.cu, and for rows.cu, which takes any rows.
#include "formation.h"

// A thread's share of a held row is long, which only pays once the rows fill the GPU.
enum { LEAST_HELD_ELEMENTS = 1 << 18 };

// Gives TM_PENDING, and launches nothing, if the operands do not suit.
static tm_status emit_held(gpu_emitter *emitter, const tm_node *node, const tm_operand *other,
                           const tm_operand *y) {
    if (tm_operand_elements(y) < LEAST_HELD_ELEMENTS || tm_length(y, 0) > MAX_BLOCK_THREADS * PIECE_LENGTH)
        return TM_PENDING;
    const bool norm = node->code == TM_OP_RMS_NORM;
    tm_operand sinks = node->inputs[2];
    sinks.shape[sinks.rank++] = 1;
    gpu_course course;
    gpu_course_start(&course, emitter, y);
    gpu_course_add(&course, y);
    gpu_course_add(&course, &node->inputs[0]);
    gpu_course_add(&course, other);
    gpu_course_add(&course, &sinks);
    gpu_held_args args = {.constant = norm ? node->norm.epsilon : node->softmax.scale};
    const gpu_formation formation = gpu_crew_formation(tm_length(y, 0), &args.crew);
    int64_t blocks;
    if (!gpu_course_settle(&course, 0, 1) || !gpu_course_walk(&course, formation, &args.walk, &blocks))
        return TM_PENDING;
    args.y = gpu_course_track(&course, 0);
    args.x = gpu_course_track(&course, 1);
    // An absent weight is all padding, which reads as 1.
    const gpu_track ones = {.array.type = TM_TYPE_BF16,
                            .bits = 16,
                            .fill = tm_bf16_encode(1) * 0x10001U,
                            .strides = {1},
                            .is_padded = true};
    args.other = tm_operand_present(other) ? gpu_course_track(&course, 2) : ones;
    args.sinks = gpu_course_track(&course, 3);
    return gpu_emit(emitter, norm ? GPU_KERNEL_rms_norm_held : GPU_KERNEL_softmax_held, blocks,
                    formation.block_threads, formation.block_threads * STORE_STAGING_BYTES, &args);
}

tm_status gpu_emit_rows(gpu_emitter *emitter, const tm_node *node, const tm_operand *other,
                        const tm_operand *y) {
    if (tm_operand_elements(y) == 0) return TM_OK;
    const tm_status status = emit_held(emitter, node, other, y);
    if (status != TM_PENDING) return status;
    const tm_operand *x = &node->inputs[0], *sinks = &node->inputs[2];
    const bool norm = node->code == TM_OP_RMS_NORM;
    const gpu_row_args args = {gpu_array_of(y),
                               gpu_array_of(x),
                               gpu_array_of(other),
                               gpu_array_of(sinks),
                               norm ? node->norm.epsilon : node->softmax.scale,
                               tm_length(y, 0),
                               {{tm_stride(y, 0), tm_stride(x, 0), tm_stride(other, 0)}},
                               tm_loop_make(y, y->rank - 1, y, x, other, sinks)};
    // Few rows want short loops; many rows want small blocks, whose barriers overlap.
    const int64_t most = args.rows.count > emitter->device->limits.processors ? 512 : 1024;
    const int threads =
        (int)tm_min(tm_round_up(tm_ceil_div(args.columns, 4), emitter->device->limits.wave_lanes), most);
    return gpu_emit(emitter, norm ? GPU_KERNEL_rms_norm : GPU_KERNEL_softmax, tm_min(args.rows.count, 1 << 20),
                    threads, 0, &args);
}
