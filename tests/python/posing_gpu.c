// The CPU backend under the name of a GPU's, with imported streams and the rules that go with them. It lets the
// path that a tensor in a GPU's memory takes be tested on a machine with none.
#include <stddef.h>

#include "posing.h"

#define EXPORTED __attribute__((visibility("default")))

enum { MAX_STREAMS = 8 };

static struct {
    const tm_stream *stream;
    void *native;
} imported[MAX_STREAMS];

// What the test reads.
EXPORTED int imported_count, wait_count, live_buffers;
EXPORTED void *last_native;

static tm_status buffer_create(tm_device *device, const tm_buffer_desc *desc, tm_buffer **out_buffer) {
    if (desc->space != TM_SPACE_DEVICE || (desc->bytes && !(desc->flags & TM_BUFFER_IMPORT)))
        return TM_ERROR_UNSUPPORTED;
    const tm_status status = cpu->buffer_create(device, desc, out_buffer);
    live_buffers += status == TM_OK;
    return status;
}

static void buffer_destroy(tm_buffer *buffer) {
    live_buffers -= buffer != NULL;
    cpu->buffer_destroy(buffer);
}

static tm_status stream_create(tm_device *device, const tm_stream_desc *desc, tm_stream **out_stream) {
    if (!desc || desc->flags != TM_STREAM_IMPORT || imported_count == MAX_STREAMS) return TM_ERROR_UNSUPPORTED;
    const tm_status status = cpu->stream_create(device, NULL, out_stream);
    if (status != TM_OK) return status;
    imported[imported_count].stream = *out_stream;
    imported[imported_count++].native = desc->native;
    return TM_OK;
}

static tm_status stream_wait(tm_stream *stream) {
    wait_count++;
    return cpu->stream_wait(stream);
}

static void note_stream(const tm_stream *stream) {
    for (int i = 0; i < imported_count; i++)
        if (imported[i].stream == stream) last_native = imported[i].native;
}

// The CPU backend needs scratch for every product, and checks the size of what it is given.
static tm_status submit(tm_stream *stream, const tm_op *op, const tm_run *run) {
    note_stream(stream);
    return op->code != TM_OP_MATMUL || run->scratch ? cpu->submit(stream, op, run) : TM_ERROR_INVALID;
}

static tm_status plan_run(tm_stream *stream, tm_plan *plan, const tm_run *run) {
    note_stream(stream);
    return run->scratch ? cpu->plan_run(stream, plan, run) : TM_ERROR_INVALID;
}

void pose(tm_backend_v1 *table) {
    table->name = "cuda";
    table->buffer_create = buffer_create;
    table->buffer_destroy = buffer_destroy;
    table->stream_create = stream_create;
    table->stream_wait = table->stream_poll = stream_wait;
    table->submit = submit;
    table->plan_run = plan_run;
}
