// Buffers and transfers. All three spaces are the host's memory.
#include <stdlib.h>

#include "backend.h"
#include "ops/packed.h"

struct tm_buffer {
    tm_space space;
    uint64_t address, bytes;
    cpu_memory owned; // empty if it is imported
};

tm_status cpu_buffer_create(tm_device *device, const tm_buffer_desc *desc, tm_buffer **out_buffer) {
    TM_REQUIRE(device);
    TM_REQUIRE(out_buffer);
    tm_buffer_desc ours;
    TM_TRY(tm_kit_read_buffer_desc(desc, &ours));
    cpu_memory owned = {0};
    if (!(ours.flags & TM_BUFFER_IMPORT)) {
        TM_TRY(cpu_memory_reserve(&owned, ours.bytes));
        ours.address = (uintptr_t)owned.data;
    }
    tm_buffer *buffer = malloc(sizeof *buffer);
    if (!buffer) {
        cpu_memory_release(&owned);
        return TM_NO_HOST_MEMORY();
    }
    *buffer = (tm_buffer){ours.space, ours.address, ours.bytes, owned};
    *out_buffer = buffer;
    return TM_OK;
}

void cpu_buffer_destroy(tm_buffer *buffer) {
    if (buffer) cpu_memory_release(&buffer->owned);
    free(buffer);
}

tm_status cpu_buffer_info(const tm_buffer *buffer, tm_buffer_info *out_info) {
    TM_REQUIRE(buffer);
    const tm_buffer_info info = {.space = buffer->space,
                                 .bytes = buffer->bytes,
                                 .address = buffer->address,
                                 .host_address = (void *)buffer->address};
    return tm_struct_fill(out_info, &info, sizeof info, "tm_buffer_info");
}

enum { PIECE_BYTES = 2 << 20 }; // of a transfer, for one thread: enough to repay waking it

// The device's side may be a packed operand with bands, which pieces then do not split.
typedef struct move {
    uint8_t *to;
    const uint8_t *from;
    const tm_operand *packs, *unpacks;
    int64_t bytes, piece_bytes;
    int64_t skew; // how far into its piece the first byte is
} move;

static void move_piece(const void *context, int64_t number) {
    const move *all = context;
    const int64_t first = tm_max(number * all->piece_bytes - all->skew, 0);
    const int64_t bytes = tm_min((number + 1) * all->piece_bytes - all->skew, all->bytes) - first;
    if (all->packs)
        cpu_packed_store(all->packs, all->to + first, all->from + first, bytes);
    else if (all->unpacks)
        cpu_packed_load(all->unpacks, all->from + first, all->to + first, bytes);
    else
        memmove(all->to + first, all->from + first, (size_t)bytes);
}

// `packed` is the operand that `to` or `from` is in, or NULL.
static tm_status transfer_for(tm_stream *stream, const tm_operand *packed, bool writes, void *to,
                              const void *from, uint64_t bytes) {
    TM_REQUIRE(stream);
    if (bytes == 0) return TM_OK;
    TM_REQUIRE(to);
    TM_REQUIRE(from);
    const bool apart = (uintptr_t)to - (uintptr_t)from >= bytes && (uintptr_t)from - (uintptr_t)to >= bytes;
    move all = {
        .to = to, .from = from, .bytes = (int64_t)bytes, .piece_bytes = apart ? PIECE_BYTES : (int64_t)bytes};
    if (packed && cpu_banded_rows(packed)) {
        if (!apart) return TM_INVALID("the host's bytes overlap the packed tensor's");
        *(writes ? &all.packs : &all.unpacks) = packed;
        all.piece_bytes = tm_round_up(PIECE_BYTES, CPU_BAND * tm_bytes_of(packed->type, tm_length(packed, 0)));
        all.skew = (int64_t)((uintptr_t)(writes ? to : from) - packed->address) % all.piece_bytes;
    }
    cpu_team_share(&stream->team, tm_ceil_div(all.skew + all.bytes, all.piece_bytes), move_piece, &all);
    return TM_OK;
}

static tm_status transfer(tm_stream *stream, void *to, const void *from, uint64_t bytes) {
    return transfer_for(stream, NULL, false, to, from, bytes);
}

tm_status cpu_buffer_write(tm_stream *stream, tm_buffer *to, uint64_t offset, const void *from,
                           uint64_t bytes) {
    tm_region region;
    TM_TRY(tm_buffer_region(&cpu_backend, to, offset, bytes, &region));
    return transfer(stream, (void *)region.begin, from, bytes);
}

tm_status cpu_buffer_read(tm_stream *stream, const tm_buffer *from, uint64_t offset, void *to, uint64_t bytes) {
    tm_region region;
    TM_TRY(tm_buffer_region(&cpu_backend, from, offset, bytes, &region));
    return transfer(stream, to, (const void *)region.begin, bytes);
}

tm_status cpu_buffer_copy(tm_stream *stream, tm_buffer *to, uint64_t to_offset, const tm_buffer *from,
                          uint64_t from_offset, uint64_t bytes) {
    tm_region target, source;
    TM_TRY(tm_kit_check_copy(&cpu_backend, to, to_offset, from, from_offset, bytes, &target, &source));
    return transfer(stream, (void *)target.begin, (const void *)source.begin, bytes);
}

tm_status cpu_buffer_fill(tm_stream *stream, tm_buffer *to, uint64_t offset, uint8_t value, uint64_t bytes) {
    TM_REQUIRE(stream);
    tm_region region;
    TM_TRY(tm_buffer_region(&cpu_backend, to, offset, bytes, &region));
    if (bytes) memset((void *)region.begin, value, bytes);
    return TM_OK;
}

tm_status cpu_packed_size(tm_device *device, const tm_tensor *tensor, uint64_t *out_bytes) {
    TM_REQUIRE(device);
    TM_REQUIRE(out_bytes);
    tm_operand_room room;
    tm_operand matrix;
    TM_TRY(tm_kit_read_matrix(tensor, &room, &matrix));
    *out_bytes = (uint64_t)tm_bytes_of(matrix.type, tm_length(&matrix, 1) * tm_length(&matrix, 0));
    return TM_OK;
}

tm_status cpu_packed_write(tm_stream *stream, const tm_tensor *to, uint32_t plane, uint64_t offset,
                           const void *from, uint64_t bytes) {
    TM_REQUIRE(stream);
    tm_operand_room room;
    tm_operand operand;
    TM_TRY(
        tm_kit_read_packed_range(cpu_target(stream->device), to, plane, offset, from, bytes, &room, &operand));
    const tm_operand *array = tm_operand_array(&operand, plane);
    return transfer_for(stream, array, true, (void *)(array->address + offset), from, bytes);
}

tm_status cpu_packed_read(tm_stream *stream, const tm_tensor *from, uint32_t plane, uint64_t offset, void *to,
                          uint64_t bytes) {
    TM_REQUIRE(stream);
    tm_operand_room room;
    tm_operand operand;
    TM_TRY(
        tm_kit_read_packed_range(cpu_target(stream->device), from, plane, offset, to, bytes, &room, &operand));
    const tm_operand *array = tm_operand_array(&operand, plane);
    return transfer_for(stream, array, false, to, (const void *)(array->address + offset), bytes);
}
