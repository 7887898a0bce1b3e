#include "chain.h"

enum {
    // Chains of matvecs with less of both gain less than they lose by not overlapping with the kernels around
    // them.
    LEAST_MATVEC_PHASES = 3,
    LEAST_MATVEC_BYTES = 48 << 20,
    // Shared memory comes out of the first cache, whose size limits the loads on their way. With 16 rows,
    // loading x
    // sooner gains more than a longer ring.
    LESS_SHARED_BYTES = 163 << 10,
};

bool gpu_has_chains(const tm_device *device) {
    return device->functions[GPU_KERNEL_chain_matvec] && device->limits.processors <= CHAIN_ROUND;
}

static void clear(gpu_chain *chain) {
    chain->kernel = 0;
    chain->words = chain->args.count = chain->args.work_bytes = 0;
}

void gpu_chain_attach(gpu_emitter *emitter, gpu_chain *chain) {
    clear(chain);
    emitter->chain = chain;
}

static tm_status launch_alone(gpu_emitter *emitter, const gpu_phase *phase) {
    return gpu_emit(emitter, phase->kernel, phase->blocks, phase->threads, phase->shared_bytes, phase->args);
}

static tm_status launch_together(gpu_emitter *emitter, gpu_chain *chain) {
    const tm_device *device = emitter->device;
    gpu_chain_args *args = &chain->args;
    args->commons = (chain_commons *)emitter->commons;
    // No phase would empty the last one's mailbox.
    args->phases[args->count - 1].follows &= args->phases[args->count - 1].kind != CHAIN_MATVEC;
    args->work_bytes = (int)tm_round_up(args->work_bytes, 128);
    const int shared_bytes = (int)tm_min(device->limits.shared_bytes,
                                         chain->kernel == GPU_KERNEL_chain_16 ? LESS_SHARED_BYTES : INT32_MAX);
    args->ring_bytes = shared_bytes - CHAIN_CONTROL_BYTES - args->work_bytes;
    emitter->launches++;
    if (!emitter->launches_for_real) return TM_OK;
    return gpu_launch(device->context, emitter->queue, device->functions[chain->kernel],
                      (uint32_t)device->limits.processors, CHAIN_THREADS, shared_bytes, args->count > 1, args);
}

static bool is_worthwhile(const gpu_chain *chain) {
    int64_t bytes = 0;
    for (int p = 0; p < chain->args.count; p++) {
        if (chain->phases[p].kernel == GPU_KERNEL_COUNT) return true;
        bytes += chain->phases[p].weight_bytes;
    }
    return bytes && (chain->args.count >= LEAST_MATVEC_PHASES || bytes >= LEAST_MATVEC_BYTES);
}

tm_status gpu_chain_flush(gpu_emitter *emitter) {
    gpu_chain *chain = emitter->chain;
    if (!chain || !chain->args.count) return TM_OK;
    tm_status status = TM_OK;
    emitter->chain = NULL;
    if (!is_worthwhile(chain))
        for (int p = 0; p < chain->args.count && status == TM_OK; p++)
            status = launch_alone(emitter, &chain->phases[p]);
    else
        status = launch_together(emitter, chain);
    gpu_chain_attach(emitter, chain);
    return status;
}

tm_status gpu_chain_detach(gpu_emitter *emitter, tm_status status) {
    if (status == TM_OK) status = gpu_chain_flush(emitter);
    emitter->chain = NULL;
    return status;
}

static int words_of(const gpu_phase *phase) {
    return (int)tm_ceil_div((int64_t)phase->args_bytes, sizeof(uint64_t));
}

// A chain reads its weights as early as it can, so those that change start a new one.
static bool joins(const gpu_chain *chain, const gpu_phase *phase) {
    return phase->chains && !phase->weights_change &&
           (!phase->chain_kernel || !chain->kernel || phase->chain_kernel == chain->kernel) &&
           chain->args.count < CHAIN_PHASES && chain->words + words_of(phase) <= CHAIN_ARGUMENT_WORDS;
}

const gpu_phase *gpu_chain_last(const gpu_emitter *emitter, const gpu_phase *next) {
    const gpu_chain *chain = emitter->chain;
    // A finish that starts a chain has no gemm before it to stand for it.
    return chain->args.count > (next->kind == CHAIN_STAGE) && joins(chain, next)
               ? &chain->phases[chain->args.count - 1]
               : NULL;
}

tm_status gpu_emit_phase(gpu_emitter *emitter, const gpu_phase *phase) {
    gpu_chain *chain = emitter->chain;
    if (phase->blocks == 0) return TM_OK;
    if (phase->kernel != GPU_KERNEL_COUNT &&
        (!phase->chains || !gpu_has_chains(emitter->device) || phase->blocks > UINT16_MAX ||
         phase->work_bytes + CHAIN_CONTROL_BYTES + CHAIN_LEAST_RING_BYTES >
             emitter->device->limits.shared_bytes))
        return launch_alone(emitter, phase);

    if (!joins(chain, phase)) TM_TRY(gpu_chain_flush(emitter));
    gpu_chain_args *args = &chain->args;
    // A stage that follows takes the place of the finish, whose arguments are also the gemm's.
    args->count -= phase->kind == CHAIN_STAGE && phase->follows;
    // The phases of one step have the same arguments.
    const int words = words_of(phase);
    const gpu_phase *previous = args->count ? &chain->phases[args->count - 1] : NULL;
    if (!previous || previous->args_bytes != phase->args_bytes ||
        memcmp(previous->args, phase->args, phase->args_bytes) != 0) {
        memcpy(args->words + chain->words, phase->args, phase->args_bytes);
        chain->words += words;
    }
    args->phases[args->count] =
        (chain_phase){(uint8_t)phase->kind, phase->follows, (uint16_t)(chain->words - words), (uint16_t)words,
                      (uint16_t)phase->blocks};
    chain->phases[args->count] = *phase;
    chain->phases[args->count++].args = args->words + chain->words - words;
    args->work_bytes = (int)tm_max(args->work_bytes, phase->work_bytes);
    if (phase->chain_kernel) chain->kernel = phase->chain_kernel;
    return phase->chains ? TM_OK : gpu_chain_flush(emitter);
}
