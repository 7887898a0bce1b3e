// Operands for `tm bench`. Values are finite and random, since zeros and NaNs change a device's speed.
#include <stdlib.h>

#include <tm/kit/array.h>

#include "bench.h"

enum { PATTERN_BYTES = 1 << 20, COPY_ALIGNMENT = 256 };

// Random bits are tried until they decode to sensible values, which works for any format.
static void random_block(tm_type type, unsigned short *seed, uint8_t *block) {
    const tm_format format = tm_format_of(type);
    for (int accepted = 0; accepted < format.elements;) {
        for (int i = 0; i < format.bytes; i++) block[i] = (uint8_t)(nrand48(seed) >> 16);
        for (accepted = 0; accepted < format.elements && fabsf(tm_element_load(type, block, accepted)) <= 4;)
            accepted++;
    }
}

static void fill_pattern(tm_type type, bool scales, uint8_t *pattern, int64_t elements) {
    const tm_format format = tm_format_of(type);
    unsigned short seed[3] = {1, 2, 3};
    for (int64_t i = 0; i < elements; i += format.elements) {
        if (format.kind == TM_CLASS_BLOCK)
            random_block(type, seed, pattern + tm_bytes_of(type, i));
        else if (type == TM_TYPE_I32)
            tm_code_store(type, pattern, i, (uint64_t)(i * BENCH_ROW_STEP % BENCH_TABLE_ROWS));
        else if (format.kind == TM_CLASS_INTEGER)
            tm_code_store(type, pattern, i, (uint64_t)nrand48(seed) & tm_code_mask(type));
        else
            tm_code_store(
                type, pattern, i,
                tm_element_encode(type, (float)(scales ? 0.25 + erand48(seed) : 2 * erand48(seed) - 1)));
    }
}

// Whole blocks and bytes: `bytes` or more, or else about PATTERN_BYTES.
static const bench_pattern *pattern_of(bench_device *device, tm_type type, bool is_scales, int64_t bytes) {
    bench_pattern *pattern = device->patterns;
    while (pattern && (pattern->type != type || pattern->is_scales != is_scales)) pattern = pattern->next;
    if (!pattern) {
        pattern = cli_allocate(sizeof *pattern);
        *pattern = (bench_pattern){.next = device->patterns, .type = type, .is_scales = is_scales};
        device->patterns = pattern;
    }
    const int64_t unit = 8 * (int64_t)tm_format_of(type).elements, unit_bytes = tm_bytes_of(type, unit);
    const int64_t units = tm_ceil_div(tm_min(bytes, PATTERN_BYTES), unit_bytes);
    if (pattern->length >= units * unit_bytes) return pattern;
    pattern->length = units * unit_bytes;
    pattern->bytes = memset(cli_resize(pattern->bytes, (size_t)pattern->length), 0, (size_t)pattern->length);
    fill_pattern(type, is_scales, pattern->bytes, units * unit);
    return pattern;
}

// Repeats the first `done` bytes from `start` until there are `total`.
static tm_status repeat_bytes(bench_device *device, tm_buffer *buffer, uint64_t start, int64_t done,
                              int64_t total) {
    for (; done < total; done *= 2)
        TM_TRY(tm_buffer_copy(device->context, device->stream, buffer, start + (uint64_t)done, buffer, start,
                              (uint64_t)tm_min(done, total - done)));
    return TM_OK;
}

// Only the backend knows the layout, so all of it comes from the host, in long writes.
static tm_status write_packed(bench_device *device, const tm_tensor *tensor, uint32_t part,
                              const bench_pattern *pattern) {
    enum { REPEATS = 16 };
    const int64_t total = bench_part_bytes(tensor, part), length = tm_min(REPEATS * pattern->length, total);
    uint8_t *bytes = cli_allocate((size_t)length);
    for (int64_t at = 0; at < length; at += pattern->length)
        memcpy(bytes + at, pattern->bytes, (size_t)tm_min(pattern->length, length - at));
    tm_status status = TM_OK;
    for (int64_t at = 0; at < total && status == TM_OK; at += length)
        status = tm_packed_write(device->context, device->stream, tensor, part, (uint64_t)at, bytes,
                                 (uint64_t)tm_min(length, total - at));
    const tm_status waited = tm_stream_wait(device->context, device->stream);
    free(bytes);
    return status == TM_OK ? waited : status;
}

// Fills one part of the first copy.
static tm_status upload_part(bench_device *device, const bench_pool *pool, uint32_t part) {
    bench_copy first;
    bench_pool_copy(pool, 0, &first);
    const tm_tensor *tensor = &first.tensor;
    const int64_t total = bench_part_bytes(tensor, part);
    if (pool->contents)
        return tm_buffer_write(device->context, device->stream, tensor->buffer, 0, pool->contents,
                               (uint64_t)total);
    const bench_pattern *pattern =
        pattern_of(device, part ? first.planes[part - 1].type : tensor->type, part > 0, total);
    if (tensor->layout == TM_LAYOUT_PACKED) return write_packed(device, tensor, part, pattern);
    TM_TRY(tm_buffer_write(device->context, device->stream, tensor->buffer, pool->starts[part], pattern->bytes,
                           (uint64_t)tm_min(pattern->length, total)));
    TM_TRY(repeat_bytes(device, tensor->buffer, pool->starts[part], pattern->length, total));
    return tm_stream_wait(device->context, device->stream); // since the next part may lengthen the pattern
}

// Fills the first copy, and then doubles the copies on the device.
static tm_status upload(bench_device *device, const bench_pool *pool) {
    for (uint32_t part = 0; part <= pool->first.plane_count; part++) TM_TRY(upload_part(device, pool, part));
    TM_TRY(
        repeat_bytes(device, pool->first.buffer, 0, (int64_t)pool->pitch, pool->copies * (int64_t)pool->pitch));
    return tm_stream_wait(device->context, device->stream);
}

static bool holds(const bench_pool *pool, const tm_tensor *tensor) {
    tm_tensor placed = *tensor;
    placed.buffer = pool->first.buffer;
    return memcmp(&placed, &pool->first, sizeof placed) == 0;
}

tm_status bench_pool_fill(bench_device *device, bench_pool *pool, const tm_tensor *tensor,
                          const int32_t *contents, int64_t copies) {
    if (holds(pool, tensor) && pool->contents == contents && pool->copies >= copies) return TM_OK;
    bench_pool fresh = {.first = *tensor, .contents = contents, .copies = copies};
    for (uint32_t part = 0; part <= tensor->plane_count; part++) {
        uint64_t bytes = (uint64_t)bench_part_bytes(tensor, part);
        if (!part && tensor->layout == TM_LAYOUT_PACKED) {
            TM_TRY(tm_packed_size(device->context, tensor, &bytes));
            for (uint32_t d = 0; d + 2 < tensor->rank; d++) bytes *= (uint64_t)tensor->shape[d];
        }
        fresh.starts[part] = fresh.pitch;
        fresh.pitch += (uint64_t)tm_round_up((int64_t)bytes, COPY_ALIGNMENT);
    }
    const tm_buffer_desc desc = {.size = sizeof desc, .bytes = (uint64_t)copies * fresh.pitch};
    if (desc.bytes > pool->capacity) {
        bench_pool_release(device, pool);
        TM_TRY(tm_buffer_create(device->context, &desc, &pool->first.buffer));
        pool->capacity = desc.bytes;
    }
    fresh.first.buffer = pool->first.buffer;
    fresh.capacity = pool->capacity;
    *pool = fresh;
    const tm_status status = upload(device, pool);
    if (status != TM_OK) bench_pool_release(device, pool);
    return status;
}

void bench_pool_release(bench_device *device, bench_pool *pool) {
    tm_buffer_destroy(device->context, pool->first.buffer);
    *pool = (bench_pool){0};
}

void bench_data_release(bench_device *device) {
    for (int i = 0; i < BENCH_OPERANDS; i++) bench_pool_release(device, &device->pools[i]);
    while (device->patterns) {
        bench_pattern *first = device->patterns;
        device->patterns = first->next;
        free(first->bytes);
        free(first);
    }
}

void bench_pool_copy(const bench_pool *pool, int64_t repeat, bench_copy *out_copy) {
    tm_tensor *tensor = &out_copy->tensor;
    *tensor = pool->first;
    tensor->offset = (uint64_t)(repeat % pool->copies) * pool->pitch;
    for (uint32_t p = 0; p < tensor->plane_count; p++) {
        tm_plane *plane = &out_copy->planes[p];
        *plane = *pool->first.planes[p];
        plane->storage = tensor->storage;
        plane->buffer = tensor->buffer;
        plane->offset = tensor->offset + pool->starts[p + 1];
        out_copy->plane_list[p] = plane;
    }
    if (tensor->plane_count) tensor->planes = out_copy->plane_list;
}
