#include "backend.h"

#include <inttypes.h>
#include <stdlib.h>

#include <tm/ext/threads.h>

#include "buffer.h"
#include "lookup.h"
#include "plans.h"

typedef struct backend {
    struct ggml_backend table;
    const tm_ext_threads_v1 *threads; // NULL if the backend has no such setting
    uint32_t thread_count;
    uint64_t graphs, ops, plans;
} backend;

static const char *on_name(ggml_backend_t self) {
    return device_of(self->device)->name;
}

static void on_destroy(ggml_backend_t handle) {
    backend *self = handle->context;
    const plugin_device *device = device_of(handle->device);
    queue_synchronize(device);
    if (self->graphs)
        host_log(GGML_LOG_LEVEL_INFO, "%s ran %" PRIu64 " ops in %" PRIu64 " graphs with %" PRIu64 " plans",
                 device->name, self->ops, self->graphs, self->plans);
    free(self);
}

static void on_write(ggml_backend_t self, struct ggml_tensor *to, const void *from, size_t offset,
                     size_t bytes) {
    if (bytes) buffer_write(device_of(self->device), to, from, offset, bytes, QUEUE_RUNNING);
}

static void on_read(ggml_backend_t self, const struct ggml_tensor *from, void *to, size_t offset,
                    size_t bytes) {
    if (bytes) buffer_read(device_of(self->device), from, to, offset, bytes, QUEUE_RUNNING);
}

static bool on_copy(ggml_backend_t source, ggml_backend_t self, const struct ggml_tensor *from,
                    struct ggml_tensor *to) {
    return source->device == self->device && buffer_copy(device_of(self->device), from, to);
}

static void on_synchronize(ggml_backend_t self) {
    queue_synchronize(device_of(self->device));
}

static enum ggml_status run_graph(backend *self, tm_stream *stream, const struct ggml_cgraph *graph) {
    const plugin_device *device = device_of(self->table.device);
    if (queue_take_failure(device)) {
        host_log(GGML_LOG_LEVEL_ERROR, "this graph is not run, because earlier work on %s failed",
                 device->name);
        return GGML_STATUS_FAILED;
    }
    graph_plan found;
    tm_status status = plans_get(device, graph, &found);
    tm_binding rows;
    const tm_run run = {
        .size = sizeof run, .slot_count = found.lookup_bytes > 0, .slots = (const tm_binding *[]){&rows}};
    if (status == TM_OK && run.slot_count)
        status = lookup_upload(device, stream, graph, found.lookup_nodes, found.lookup_bytes, &rows);
    if (status == TM_OK && found.plan) {
        // The stream is shared, and each context has its own count.
        if (self->threads) (void)self->threads->set_threads(stream, self->thread_count);
        status = tm_plan_run(device->context, stream, found.plan, &run);
        if (status == TM_OK) {
            self->graphs++;
            self->ops += found.op_count;
            self->plans += found.is_new;
        } else {
            host_log(GGML_LOG_LEVEL_ERROR, "a graph failed: %s: %s", tm_status_name(status), tm_last_error());
        }
    }
    if (status == TM_ERROR_OUT_OF_MEMORY) return GGML_STATUS_ALLOC_FAILED;
    return status == TM_OK ? GGML_STATUS_SUCCESS : GGML_STATUS_FAILED;
}

static enum ggml_status on_compute(ggml_backend_t self, struct ggml_cgraph *graph) {
    const plugin_device *device = device_of(self->device);
    const enum ggml_status status = run_graph(self->context, queue_enter(device), graph);
    queue_leave(device, QUEUE_RUNNING);
    return status;
}

static void on_record_event(ggml_backend_t self, ggml_backend_event_t event) {
    const plugin_device *device = device_of(self->device);
    queue_check(device, tm_event_record(device->context, queue_enter(device), event->context),
                "recording an event");
    queue_leave(device, QUEUE_UNSEEN);
}

// An event of this device was recorded on the one stream, so later work is already behind it.
static void on_wait_for_event(ggml_backend_t self, ggml_backend_event_t event) {
    if (event->device != self->device) event->device->synchronize_event(event->device, event);
}

ggml_backend_t backend_create(ggml_backend_dev_t owner) {
    static ggml_guid guid = {0x9d, 0x41, 0x6e, 0xc2, 0x07, 0xb8, 0x4f, 0x53,
                             0xa1, 0x3c, 0xe5, 0x72, 0x1b, 0x90, 0xd4, 0x68};
    backend *self = calloc(1, sizeof *self);
    if (!self) return NULL;
    const void *threads;
    if (tm_extension(device_of(owner)->context, TM_EXT_THREADS_V1, &threads) == TM_OK) self->threads = threads;
    self->table = (struct ggml_backend){.guid = &guid,
                                        .name = on_name,
                                        .destroy = on_destroy,
                                        .write_async = on_write,
                                        .read_async = on_read,
                                        .copy_async = on_copy,
                                        .synchronize = on_synchronize,
                                        .compute = on_compute,
                                        .record_event = on_record_event,
                                        .wait_for_event = on_wait_for_event,
                                        .device = owner,
                                        .context = self};
    return &self->table;
}

void backend_set_threads(ggml_backend_t self, int count) {
    ((backend *)self->context)->thread_count = count > 0 ? (uint32_t)count : 0;
}

ggml_backend_event_t event_create(ggml_backend_dev_t owner) {
    const plugin_device *device = device_of(owner);
    tm_event *created;
    if (tm_event_create(device->context, &created) != TM_OK) {
        host_log(GGML_LOG_LEVEL_ERROR, "cannot make an event: %s", tm_last_error());
        return NULL;
    }
    ggml_backend_event_t event = malloc(sizeof *event);
    if (event)
        *event = (struct ggml_backend_event){owner, created};
    else
        tm_event_destroy(device->context, created);
    return event;
}

void event_destroy(ggml_backend_dev_t owner, ggml_backend_event_t event) {
    tm_event_destroy(device_of(owner)->context, event->context);
    free(event);
}

void event_synchronize(ggml_backend_dev_t owner, ggml_backend_event_t event) {
    const plugin_device *device = device_of(owner);
    if (tm_event_wait(device->context, event->context) == TM_OK) return;
    host_log(GGML_LOG_LEVEL_ERROR, "waiting for an event failed: %s", tm_last_error());
    queue_enter(device);
    queue_fail(device);
    queue_leave(device, QUEUE_UNSEEN);
}
