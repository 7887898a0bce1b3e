// The objects behind the ABI's handles, and the table's functions, by the file that has them.
#pragma once

#include <tm/kit/backend.h>

#include "driver.h"
#include "kernels/args.h"
#include "kernels/list.h"

typedef enum gpu_kernel {
#define KERNEL_ID(name) GPU_KERNEL_##name,
    GPU_KERNELS(KERNEL_ID) GPU_CHAIN_KERNELS(KERNEL_ID) GPU_TALL_KERNELS(KERNEL_ID)
#undef KERNEL_ID
        GPU_KERNEL_COUNT
} gpu_kernel;

struct tm_device {
    tm_host host;
    uint32_t index;
    tm_device *next; // of those that are open
    gpu_context *context;
    gpu_limits limits;
    gpu_function *functions[GPU_KERNEL_COUNT];
};

struct tm_buffer {
    tm_device *device;
    tm_buffer_info info;
    bool imported;
};

struct tm_stream {
    tm_device *device;
    gpu_queue *queue;
    bool imported;
    gpu_fault *fault;
    uint64_t commons;                // of its chains
    uint64_t scratch, scratch_bytes; // lent to runs that bring none; it only grows
};

struct tm_event {
    tm_device *device;
    gpu_marker *marker;
};

extern const tm_backend_v1 gpu_backend;

static inline tm_target gpu_target(tm_device *device) {
    return (tm_target){&gpu_backend, device};
}

// device.c
tm_status gpu_device_count(uint32_t *out_count);
tm_status gpu_device_info(uint32_t index, tm_device_info *out_info);
tm_status gpu_device_open(uint32_t index, const tm_device_desc *desc, tm_device **out_device);
void gpu_device_close(tm_device *device);
tm_status gpu_device_free_memory(tm_device *device, uint64_t *out_bytes);

// memory.c. These need the context entered.
tm_status gpu_allocate(tm_space space, uint64_t bytes, uint64_t *out_address);
tm_status gpu_check_import(tm_space space, uint64_t address, uint64_t bytes);

// buffer.c
tm_status gpu_buffer_create(tm_device *device, const tm_buffer_desc *desc, tm_buffer **out_buffer);
void gpu_buffer_destroy(tm_buffer *buffer);
tm_status gpu_buffer_info(const tm_buffer *buffer, tm_buffer_info *out_info);
tm_status gpu_buffer_write(tm_stream *stream, tm_buffer *to, uint64_t offset, const void *from, uint64_t bytes);
tm_status gpu_buffer_read(tm_stream *stream, const tm_buffer *from, uint64_t offset, void *to, uint64_t bytes);
tm_status gpu_buffer_copy(tm_stream *stream, tm_buffer *to, uint64_t to_offset, const tm_buffer *from,
                          uint64_t from_offset, uint64_t bytes);
tm_status gpu_buffer_fill(tm_stream *stream, tm_buffer *to, uint64_t offset, uint8_t value, uint64_t bytes);
// Kernels would fault on another device's memory. NULL passes.
tm_status gpu_check_owner(const tm_device *device, const tm_buffer *buffer);

// packed.c
tm_status gpu_packed_size(tm_device *device, const tm_tensor *tensor, uint64_t *out_bytes);
tm_status gpu_packed_write(tm_stream *stream, const tm_tensor *to, uint32_t plane, uint64_t offset,
                           const void *from, uint64_t bytes);
tm_status gpu_packed_read(tm_stream *stream, const tm_tensor *from, uint32_t plane, uint64_t offset, void *to,
                          uint64_t bytes);

// stream.c
tm_status gpu_stream_create(tm_device *device, const tm_stream_desc *desc, tm_stream **out_stream);
void gpu_stream_destroy(tm_stream *stream);
tm_status gpu_stream_wait(tm_stream *stream);
tm_status gpu_stream_poll(tm_stream *stream);
tm_status gpu_stream_wait_event(tm_stream *stream, tm_event *event);
// These two need the context entered. The first gives a fault that queued work has raised so far.
tm_status gpu_stream_take_fault(tm_stream *stream);
tm_status gpu_stream_reserve(tm_stream *stream, uint64_t scratch_bytes);

// event.c
tm_status gpu_event_create(tm_device *device, tm_event **out_event);
void gpu_event_destroy(tm_event *event);
tm_status gpu_event_record(tm_stream *stream, tm_event *event);
tm_status gpu_event_wait(tm_event *event);
tm_status gpu_event_poll(tm_event *event);
tm_status gpu_event_elapsed(tm_event *start, tm_event *end, double *out_seconds);

// plan.c
tm_status gpu_supports(tm_device *device, const tm_op *op, tm_needs *out_needs);
tm_status gpu_submit(tm_stream *stream, const tm_op *op, const tm_run *run);
tm_status gpu_plan_create(tm_device *device, const tm_plan_desc *desc, tm_needs *out_needs, tm_plan **out_plan);
void gpu_plan_destroy(tm_plan *plan);
tm_status gpu_plan_run(tm_stream *stream, tm_plan *plan, const tm_run *run);
