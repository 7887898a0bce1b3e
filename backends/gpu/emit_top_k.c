// TOP_K: launches for top_k.cu.
#include "formation.h"
#include "kernels/top_k_args.h"

static gpu_key_lists lists_of(const gpu_top_k_args *args, int64_t span, uint64_t *room) {
    const int64_t length = tm_min(tm_min(args->kept, span), args->columns),
                  count = tm_max(tm_ceil_div(args->columns, span), 1);
    return (gpu_key_lists){count > 1 ? room : NULL, span, (int)count, (int)length,
                           (int)(args->columns / span * length + tm_min(args->columns % span, length))};
}

// Teams of many threads finish sooner, but search more in all. A lone thread stops once its key is too late to
// be kept, so only a sort that keeps them all must merge few lists at a time.
static void form_merge(const gpu_emitter *emitter, gpu_top_k_args *args, int64_t keys) {
    enum { THREADS_EACH = 8192, SORTING_SHIFT = 2 };
    const int64_t room = (int64_t)emitter->device->limits.processors * THREADS_EACH;
    args->team_shift = args->merge_shift = (int)tm_min(gpu_shift_to_reach(args->from.count), MAX_TEAM_SHIFT);
    while (args->team_shift && keys << args->team_shift > room) args->team_shift--;
    if (args->kept > args->from.length) args->merge_shift = (int)tm_max(args->team_shift, SORTING_SHIFT);
}

static tm_status emit_rows(gpu_emitter *emitter, gpu_top_k_args args, uint64_t *const rooms[2]) {
    args.to = lists_of(&args, TOP_K_PART, rooms[0]);
    TM_TRY(gpu_emit(emitter, GPU_KERNEL_top_k, args.row_count * args.to.count, TOP_K_THREADS,
                    (int)(tm_min(args.columns, TOP_K_PART) * sizeof(uint64_t)), &args));
    while (args.to.count > 1) {
        args.from = args.to;
        const int64_t keys = args.row_count * args.from.count * args.from.length;
        form_merge(emitter, &args, keys);
        args.to = lists_of(&args, args.from.span << args.merge_shift, rooms[args.from.keys == rooms[0]]);
        TM_TRY(gpu_emit(emitter, GPU_KERNEL_top_k_merge,
                        tm_ceil_div(keys << args.team_shift, GPU_BLOCK_THREADS), GPU_BLOCK_THREADS, 0, &args));
    }
    return TM_OK;
}

tm_status gpu_emit_top_k(gpu_emitter *emitter, const tm_node *node) {
    enum { MOST_BLOCKS = 1 << 22, ROOM_KEYS = GPU_SPLIT_BYTES / 2 / sizeof(uint64_t) };
    const tm_operand *y = &node->output, *x = &node->inputs[0];
    gpu_top_k_args args = {.y = gpu_array_of(y),
                           .x = gpu_array_of(x),
                           .y_stride = tm_stride(y, 0),
                           .x_stride = tm_stride(x, 0),
                           .kept = tm_length(y, 0),
                           .columns = (int)tm_length(x, 0),
                           .flags = node->top_k.flags,
                           .rows = tm_loop_make(y, y->rank - 1, y, x, NULL, NULL)};
    const gpu_key_lists parts = lists_of(&args, TOP_K_PART, NULL);
    int64_t at_once = MOST_BLOCKS / parts.count;
    uint64_t *rooms[2] = {0};
    if (parts.count > 1) {
        // This never grows as a length shrinks, so a plan's scratch serves any run.
        const int64_t keys =
            tm_max(tm_min(tm_min(args.rows.count, ROOM_KEYS) * parts.total, ROOM_KEYS), parts.total);
        for (int i = 0; i < 2; i++) rooms[i] = gpu_take(emitter, keys * (int64_t)sizeof(uint64_t));
        at_once = tm_min(at_once, keys / parts.total);
    }
    for (; args.first_row < args.rows.count; args.first_row += at_once) {
        args.row_count = tm_min(at_once, args.rows.count - args.first_row);
        TM_TRY(emit_rows(emitter, args, rooms));
    }
    return TM_OK;
}
