// Launches for matvec.cu, which a chain may take over.
#include "products.h"

enum {
    // How far each wave prefetches ahead. Over the whole chip that is a few microseconds of the memory's work,
    // which bridges the gap between two kernels. With more, the loads that a kernel waits for queue behind
    // them.
    PREFETCH_BYTES = 3456,
    MAX_BLOCK_BYTES = 1 << 28,
    MAX_BLOCK_BANDS = 160,
};

int64_t gpu_weight_bytes(const gpu_tiled_args *args) {
    int64_t bytes = 0;
    for (int p = 0; p < args->count; p++)
        bytes += (int64_t)product_bands(&args->products[p]) * product_matrices(&args->products[p]) *
                 args->products[p].band_bytes;
    return bytes;
}

void gpu_divide_bands(gpu_tiled_args *args, int blocks) {
    for (int64_t block_bytes = gpu_weight_bytes(args) / blocks;; block_bytes += block_bytes / 64 + 1) {
        bool can_grow = false;
        for (int p = 0; p < args->count; p++) {
            gpu_product *product = &args->products[p];
            const int64_t size = product->band_bytes, most = tm_min(MAX_BLOCK_BANDS, MAX_BLOCK_BYTES / size);
            product->block_bands =
                (int)tm_max(tm_min(block_bytes / (size * product_matrices(product)), most), 1);
            can_grow |= product->block_bands < tm_min(most, product_bands(product));
        }
        if (gpu_number_blocks(args) <= blocks || !can_grow) return;
    }
}

// The most bands that a block has, in all its matrices.
static int most_lines(const gpu_tiled_args *args) {
    int64_t lines = 0;
    for (int p = 0; p < args->count; p++)
        lines = tm_max(lines, args->products[p].block_bands * product_matrices(&args->products[p]));
    return (int)lines;
}

static int shared_bytes(const gpu_tiled_args *args, int partial_sums) {
    return staged_bytes(args->rows, args->steps) + partial_sums * args->rows * TILE_ROWS * (int)sizeof(float);
}

bool gpu_plan_matvec(const tm_device *device, gpu_tiled_args *args) {
    const bool chains = gpu_has_chains(device);
    // In a chain, every block staging all of several rows takes longer than a phase that does it once.
    if (args->rows > (chains ? 1 : MATVEC_ROWS)) return false;
    gpu_divide_bands(args, device->limits.processors);
    args->prefetch_bytes = PREFETCH_BYTES;
    args->batch_bands = GPU_BLOCK_THREADS / TILE_ROWS;
    // Outside a chain, the next kernel's blocks should fit beside these.
    return shared_bytes(args, most_lines(args) + matvec_waves(device->limits)) <=
           (chains ? device->limits.shared_bytes * 2 / 3 : shared_share(device->limits, 2));
}

static bool suits_bytes(const gpu_work *work) {
    bool suits = true;
    for (int role = ROLE_MAIN; role < STEP_ROLES; role++) {
        const tm_node *node = work->nodes[role];
#define IS_TYPE(known) || node->inputs[1].type == (known)
        if (node && node->code == TM_OP_MATMUL)
            suits &= node->matmul.precision >= TM_PRECISION_INT8 && (false BYTES_TYPES(IS_TYPE));
#undef IS_TYPE
    }
    return suits;
}

static bool is_apart(gpu_array array, int64_t floats, const gpu_product *written) {
    return !array.data || !gpu_overlap(array.data, tm_bytes_of(array.type, floats), written->y.data,
                                       written->columns * (int64_t)sizeof(float));
}

// Whether x is all that a matvec reads of what a phase writes, and can come from it by mail.
static bool takes_mail(const gpu_phase *phase, const gpu_tiled_args *args) {
    if (!phase || phase->kind != CHAIN_MATVEC || !args->in_bytes || args->depth > MAIL_FLOATS) return false;
    const gpu_tiled_args *source = phase->args;
    const gpu_product *written = &source->products[0];
    bool apart =
        source->in_bytes && gpu_makes_x(source, args) && is_apart(args->norm_weight, args->depth, written);
    for (int p = 0; p < args->count; p++)
        apart &= is_apart(args->products[p].addend, args->products[p].columns, written);
    return apart;
}

tm_status gpu_emit_matvec(gpu_emitter *emitter, const gpu_work *work, gpu_tiled_args *args) {
    const int lines = most_lines(args);
    const int sums = (int)tm_min(lines, args->batch_bands * product_matrices(&args->products[0])) * CHAIN_WAVES;
    args->in_bytes = suits_bytes(work);
    gpu_phase phase = {.kind = CHAIN_MATVEC,
                       .kernel = args->has_planes ? GPU_KERNEL_matvec_planes : GPU_KERNEL_matvec,
                       .chain_kernel = GPU_KERNEL_chain_matvec,
                       .blocks = args->blocks,
                       .threads = MATVEC_THREADS,
                       .shared_bytes = shared_bytes(args, lines + matvec_waves(emitter->device->limits)),
                       .args = args,
                       .args_bytes = tiled_args_bytes(args),
                       .chains = args->x_direct && args->blocks <= emitter->device->limits.processors,
                       .weights_change = gpu_weights_change(work),
                       .weight_bytes = gpu_weight_bytes(args),
                       .work_bytes = args->in_bytes ? args->steps * BYTES_STEP_BYTES +
                                                          sums * TILE_ROWS * BYTES_PARTS * (int)sizeof(float)
                                                    : shared_bytes(args, sums)};
    phase.follows = takes_mail(gpu_chain_last(emitter, &phase), args);
    return gpu_emit_phase(emitter, &phase);
}
