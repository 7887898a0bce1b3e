#include "queue.h"

#include <pthread.h>
#include <string.h>

// Past MAX_STAGED_BYTES the copy into the staging area costs more than the wait that it saves.
enum { STAGING_BYTES = 1 << 20, MAX_STAGED_BYTES = 128 << 10, MAX_RECENT = 16 };

// A write that is staged and not yet queued. A graph's inputs are mostly neighbours, and travel as one copy.
typedef struct staged_write {
    tm_buffer *to; // NULL if there is none
    uint64_t offset;
    size_t start, bytes; // in the staging area
    bool padded;
} staged_write;

typedef struct queue {
    pthread_mutex_t lock;
    tm_stream *stream;
    tm_buffer *staging;
    char *staging_memory; // NULL if the backend has no pinned memory
    size_t staging_used;  // since the last wait
    staged_write staged;
    staged_write recent[MAX_RECENT]; // those queued since the last other work, oldest first
    int recent_count;
    bool running, failed;
} queue;

static queue queues[MAX_DEVICES];

tm_status queue_open(const plugin_device *device) {
    queue *self = &queues[device->index];
    *self = (queue){.lock = PTHREAD_MUTEX_INITIALIZER};
    const tm_status status = tm_stream_create(device->context, NULL, &self->stream);
    if (status != TM_OK) return status;
    const tm_buffer_desc desc = {.size = sizeof desc, .space = TM_SPACE_PINNED, .bytes = STAGING_BYTES};
    tm_buffer_info info = {.size = sizeof info};
    if (tm_buffer_create(device->context, &desc, &self->staging) == TM_OK &&
        tm_buffer_describe(device->context, self->staging, &info) == TM_OK)
        self->staging_memory = info.host_address;
    return TM_OK;
}

void queue_close(const plugin_device *device) {
    tm_stream_destroy(device->context, queues[device->index].stream);
    tm_buffer_destroy(device->context, queues[device->index].staging);
    queues[device->index] = (queue){0};
}

void queue_fail(const plugin_device *device) {
    queues[device->index].failed = true;
}

void queue_check(const plugin_device *device, tm_status status, const char *action) {
    if (status == TM_OK) return;
    host_log(GGML_LOG_LEVEL_ERROR, "%s failed: %s: %s", action, tm_status_name(status), tm_last_error());
    queue_fail(device);
}

bool queue_take_failure(const plugin_device *device) {
    queue *self = &queues[device->index];
    const bool result = self->failed;
    self->failed = false;
    return result;
}

static void queue_staged(const plugin_device *device) {
    queue *self = &queues[device->index];
    if (!self->staged.to) return;
    queue_check(device,
                tm_buffer_copy(device->context, self->stream, self->staged.to, self->staged.offset,
                               self->staging, self->staged.start, self->staged.bytes),
                "writing a tensor");
    if (self->recent_count == MAX_RECENT) self->recent_count = 0;
    self->recent[self->recent_count++] = self->staged;
    self->staged.to = NULL;
}

void queue_wait(const plugin_device *device) {
    queue *self = &queues[device->index];
    queue_staged(device);
    queue_check(device, tm_stream_wait(device->context, self->stream), "queued work");
    self->running = false;
    self->staging_used = 0;
    self->recent_count = 0;
}

bool queue_is_running(const plugin_device *device) {
    return queues[device->index].running;
}

const void *queue_find_staged(const plugin_device *device, const tm_buffer *buffer, uint64_t offset,
                              size_t bytes) {
    queue *self = &queues[device->index];
    for (int i = self->recent_count; i-- > 0;) {
        const staged_write *write = &self->recent[i];
        const uint64_t end = write->offset + write->bytes;
        if (write->to != buffer || end <= offset || write->offset >= offset + bytes) continue;
        const bool covers = write->offset <= offset && offset + bytes <= end;
        return covers ? self->staging_memory + write->start + (offset - write->offset) : NULL;
    }
    return NULL;
}

tm_stream *queue_enter(const plugin_device *device) {
    queue *self = &queues[device->index];
    pthread_mutex_lock(&self->lock);
    queue_staged(device);
    return self->stream;
}

void queue_leave(const plugin_device *device, queue_exit how) {
    queue *self = &queues[device->index];
    if (how == QUEUE_FINISH) queue_wait(device);
    if (how == QUEUE_RUNNING) self->running = true;
    self->recent_count = 0;
    pthread_mutex_unlock(&self->lock);
}

void queue_synchronize(const plugin_device *device) {
    queue *self = &queues[device->index];
    pthread_mutex_lock(&self->lock);
    if (self->running) queue_wait(device);
    pthread_mutex_unlock(&self->lock);
}

static bool continues_staged(const plugin_device *device, const tm_buffer *to, uint64_t offset) {
    queue *self = &queues[device->index];
    const uint64_t end = self->staged.offset + self->staged.bytes;
    return self->staged.to == to &&
           (offset == end || (self->staged.padded && offset == GGML_PAD(end, TENSOR_ALIGNMENT)));
}

bool queue_stage(const plugin_device *device, tm_buffer *to, uint64_t offset, const void *from, size_t bytes,
                 bool padded) {
    queue *self = &queues[device->index];
    if (!self->staging_memory || bytes > MAX_STAGED_BYTES) return false;
    pthread_mutex_lock(&self->lock);
    if (self->staging_used + TENSOR_ALIGNMENT + bytes > STAGING_BYTES) queue_wait(device);
    if (!continues_staged(device, to, offset)) {
        queue_staged(device);
        self->staged =
            (staged_write){.to = to, .offset = offset, .start = GGML_PAD(self->staging_used, TENSOR_ALIGNMENT)};
    }
    memcpy(self->staging_memory + self->staged.start + (offset - self->staged.offset), from, bytes);
    self->staged.bytes = offset - self->staged.offset + bytes;
    self->staged.padded = padded;
    self->staging_used = self->staged.start + self->staged.bytes;
    pthread_mutex_unlock(&self->lock);
    return true;
}
