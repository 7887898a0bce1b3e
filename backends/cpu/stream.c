// Streams and events. An event fires as it is recorded, so nothing ever waits for one.
#include <stdlib.h>
#include <time.h>

#include "backend.h"

struct tm_event {
    _Atomic int64_t nanoseconds; // 0 until it is recorded
};

tm_status cpu_stream_create(tm_device *device, const tm_stream_desc *desc, tm_stream **out_stream) {
    TM_REQUIRE(device);
    TM_REQUIRE(out_stream);
    tm_stream_desc ours;
    TM_TRY(tm_kit_read_stream_desc(desc, &ours));
    if (ours.flags & TM_STREAM_IMPORT) return TM_UNSUPPORTED("the cpu backend has no native streams to import");
    tm_stream *stream = calloc(1, sizeof *stream);
    if (!stream) return TM_NO_HOST_MEMORY();
    stream->device = device;
    cpu_team_resize(&stream->team, 0);
    *out_stream = stream;
    return TM_OK;
}

void cpu_stream_destroy(tm_stream *stream) {
    if (!stream) return;
    cpu_team_release(&stream->team);
    cpu_memory_release(&stream->scratch);
    cpu_memory_release(&stream->workspaces);
    free(stream);
}

tm_status cpu_stream_set_threads(tm_stream *stream, uint32_t count) {
    TM_REQUIRE(stream);
    cpu_team_resize(&stream->team, count);
    return TM_OK;
}

tm_status cpu_stream_report(tm_stream *stream) {
    TM_REQUIRE(stream);
    return atomic_exchange(&stream->fault.raised, false) ? tm_kit_index_fault(stream->fault.index) : TM_OK;
}

tm_status cpu_stream_wait_event(tm_stream *stream, tm_event *event) {
    TM_REQUIRE(stream);
    return cpu_event_wait(event);
}

tm_status cpu_event_create(tm_device *device, tm_event **out_event) {
    TM_REQUIRE(device);
    TM_REQUIRE(out_event);
    tm_event *event = calloc(1, sizeof *event);
    if (!event) return TM_NO_HOST_MEMORY();
    *out_event = event;
    return TM_OK;
}

void cpu_event_destroy(tm_event *event) {
    free(event);
}

tm_status cpu_event_record(tm_stream *stream, tm_event *event) {
    TM_REQUIRE(stream);
    TM_REQUIRE(event);
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    event->nanoseconds = now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
    return TM_OK;
}

tm_status cpu_event_wait(tm_event *event) {
    TM_REQUIRE(event);
    (void)atomic_load(&event->nanoseconds); // makes the recording thread's work visible to this one
    return TM_OK;
}

tm_status cpu_event_elapsed(tm_event *start, tm_event *end, double *out_seconds) {
    TM_REQUIRE(start);
    TM_REQUIRE(end);
    TM_REQUIRE(out_seconds);
    const int64_t from = start->nanoseconds, to = end->nanoseconds;
    if (!from || !to) return TM_INVALID("the %s event has not been recorded", from ? "end" : "start");
    *out_seconds = (double)(to - from) * 1e-9;
    return TM_OK;
}
