#include <stdlib.h>

#include "backend.h"
#include "kernels/chain_args.h"

static tm_status set_up(tm_stream *stream) {
    uint64_t fault;
    TM_TRY(gpu_allocate(TM_SPACE_PINNED, sizeof *stream->fault, &fault));
    stream->fault = (gpu_fault *)fault;
    *stream->fault = (gpu_fault){0};
    TM_TRY(gpu_allocate(TM_SPACE_DEVICE, sizeof(chain_commons), &stream->commons));
    // An imported queue may be recording, so a new one fills them in either case.
    gpu_queue *own;
    TM_TRY(gpu_queue_create(&own));
    tm_status status = gpu_fill(own, stream->commons, 0xff, sizeof(chain_commons));
    if (status == TM_OK)
        status = gpu_fill(own, stream->commons + offsetof(chain_commons, counter), 0, sizeof(uint32_t));
    if (status == TM_OK) status = gpu_queue_wait(own);
    if (stream->imported)
        (void)gpu_queue_destroy(own);
    else
        stream->queue = own;
    return status;
}

// A host may first show us a stream while it records on it.
static tm_status set_up_beside_capture(tm_stream *stream) {
    const int before = gpu_swap_capture_mode(GPU_CAPTURE_RELAXED);
    const tm_status status = set_up(stream);
    gpu_swap_capture_mode(before);
    return status;
}

static tm_status tear_down(tm_stream *stream) {
    if (stream->queue || stream->imported) (void)gpu_queue_wait(stream->queue);
    if (stream->queue && !stream->imported) (void)gpu_queue_destroy(stream->queue);
    if (stream->scratch) (void)gpu_release(TM_SPACE_DEVICE, stream->scratch);
    if (stream->commons) (void)gpu_release(TM_SPACE_DEVICE, stream->commons);
    return stream->fault ? gpu_release(TM_SPACE_PINNED, (uintptr_t)stream->fault) : TM_OK;
}

tm_status gpu_stream_create(tm_device *device, const tm_stream_desc *desc, tm_stream **out_stream) {
    TM_REQUIRE(device);
    TM_REQUIRE(out_stream);
    tm_stream_desc ours;
    TM_TRY(tm_kit_read_stream_desc(desc, &ours));
    tm_stream *stream = malloc(sizeof *stream);
    if (!stream) return TM_NO_HOST_MEMORY();
    *stream = (tm_stream){.device = device, .queue = ours.native, .imported = ours.flags & TM_STREAM_IMPORT};
    const tm_status status = GPU_WITHIN(device->context, set_up_beside_capture(stream));
    if (status == TM_OK)
        *out_stream = stream;
    else
        gpu_stream_destroy(stream);
    return status;
}

void gpu_stream_destroy(tm_stream *stream) {
    if (stream) (void)GPU_WITHIN(stream->device->context, tear_down(stream));
    free(stream);
}

tm_status gpu_stream_take_fault(tm_stream *stream) {
    if (!__atomic_load_n(&stream->fault->raised, __ATOMIC_ACQUIRE)) return TM_OK;
    // The kernel may still be raising it, and it would then be returned twice. The host's own stream is not
    // ours to wait for, so there it stays until the stream is idle.
    if (stream->imported && (gpu_queue_is_capturing(stream->queue) || gpu_queue_poll(stream->queue) != TM_OK))
        return TM_OK;
    TM_TRY(gpu_queue_wait(stream->queue));
    __atomic_store_n(&stream->fault->raised, 0, __ATOMIC_RELEASE);
    return tm_kit_index_fault(stream->fault->index);
}

static tm_status finish(tm_stream *stream, bool blocks) {
    TM_TRY(blocks ? gpu_queue_wait(stream->queue) : gpu_queue_poll(stream->queue));
    return gpu_stream_take_fault(stream);
}

tm_status gpu_stream_wait(tm_stream *stream) {
    TM_REQUIRE(stream);
    return GPU_WITHIN(stream->device->context, finish(stream, true));
}

tm_status gpu_stream_poll(tm_stream *stream) {
    TM_REQUIRE(stream);
    return GPU_WITHIN(stream->device->context, finish(stream, false));
}

tm_status gpu_stream_wait_event(tm_stream *stream, tm_event *event) {
    TM_REQUIRE(stream);
    TM_REQUIRE(event);
    return GPU_WITHIN(stream->device->context, gpu_queue_wait_marker(stream->queue, event->marker));
}

tm_status gpu_stream_reserve(tm_stream *stream, uint64_t scratch_bytes) {
    enum { GRAIN = 2 << 20 };
    if (scratch_bytes <= stream->scratch_bytes) return TM_OK;
    if (stream->scratch) {
        TM_TRY(gpu_queue_wait(stream->queue));
        TM_TRY(gpu_release(TM_SPACE_DEVICE, stream->scratch));
        stream->scratch = stream->scratch_bytes = 0;
    }
    const uint64_t bytes = (uint64_t)tm_round_up((int64_t)scratch_bytes, GRAIN);
    TM_TRY(gpu_allocate(TM_SPACE_DEVICE, bytes, &stream->scratch));
    stream->scratch_bytes = bytes;
    return TM_OK;
}
