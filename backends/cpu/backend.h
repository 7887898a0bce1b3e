// The CPU backend's objects, and the entries of its table. abi/backend.h has their contracts.
// Work is done in the call that queues it, so a stream is always idle between calls.
#pragma once

#include <tm/abi.h>
#include <tm/kit/backend.h>
#include <tm/kit/program.h>

#include "memory.h"
#include "ops/kernel.h"
#include "team.h"

struct tm_device {
    const cpu_isa *isa;
};

struct tm_stream {
    tm_device *device;
    cpu_team team;
    cpu_fault fault;
    cpu_memory scratch;    // lent to runs that bring none
    cpu_memory workspaces; // one for each thread
};

extern const tm_backend_v1 cpu_backend;

static inline tm_target cpu_target(tm_device *device) {
    return (tm_target){&cpu_backend, device};
}

// device.c
tm_status cpu_device_count(uint32_t *out_count);
tm_status cpu_device_info(uint32_t index, tm_device_info *out_info);
tm_status cpu_device_open(uint32_t index, const tm_device_desc *desc, tm_device **out_device);
void cpu_device_close(tm_device *device);
tm_status cpu_device_free_memory(tm_device *device, uint64_t *out_bytes);

// buffer.c
tm_status cpu_buffer_create(tm_device *device, const tm_buffer_desc *desc, tm_buffer **out_buffer);
void cpu_buffer_destroy(tm_buffer *buffer);
tm_status cpu_buffer_info(const tm_buffer *buffer, tm_buffer_info *out_info);
tm_status cpu_buffer_write(tm_stream *stream, tm_buffer *to, uint64_t offset, const void *from, uint64_t bytes);
tm_status cpu_buffer_read(tm_stream *stream, const tm_buffer *from, uint64_t offset, void *to, uint64_t bytes);
tm_status cpu_buffer_copy(tm_stream *stream, tm_buffer *to, uint64_t to_offset, const tm_buffer *from,
                          uint64_t from_offset, uint64_t bytes);
tm_status cpu_buffer_fill(tm_stream *stream, tm_buffer *to, uint64_t offset, uint8_t value, uint64_t bytes);
tm_status cpu_packed_size(tm_device *device, const tm_tensor *tensor, uint64_t *out_bytes);
tm_status cpu_packed_write(tm_stream *stream, const tm_tensor *to, uint32_t plane, uint64_t offset,
                           const void *from, uint64_t bytes);
tm_status cpu_packed_read(tm_stream *stream, const tm_tensor *from, uint32_t plane, uint64_t offset, void *to,
                          uint64_t bytes);

// stream.c
tm_status cpu_stream_create(tm_device *device, const tm_stream_desc *desc, tm_stream **out_stream);
void cpu_stream_destroy(tm_stream *stream);
tm_status cpu_stream_set_threads(tm_stream *stream, uint32_t count);
// Returns the stream's fault, if it has one, and forgets it. This is all that a wait or a poll has to do.
tm_status cpu_stream_report(tm_stream *stream);
tm_status cpu_stream_wait_event(tm_stream *stream, tm_event *event);
tm_status cpu_event_create(tm_device *device, tm_event **out_event);
void cpu_event_destroy(tm_event *event);
tm_status cpu_event_record(tm_stream *stream, tm_event *event);
tm_status cpu_event_wait(tm_event *event);
tm_status cpu_event_elapsed(tm_event *start, tm_event *end, double *out_seconds);

// plan.c
tm_status cpu_supports(tm_device *device, const tm_op *op, tm_needs *out_needs);
tm_status cpu_submit(tm_stream *stream, const tm_op *op, const tm_run *run);
tm_status cpu_plan_create(tm_device *device, const tm_plan_desc *desc, tm_needs *out_needs, tm_plan **out_plan);
void cpu_plan_destroy(tm_plan *plan);
tm_status cpu_plan_run(tm_stream *stream, tm_plan *plan, const tm_run *run);
