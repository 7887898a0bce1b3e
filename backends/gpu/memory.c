// Allocating and importing memory, with the checks and messages that every driver needs.
#include <inttypes.h>
#include <unistd.h>

#include "backend.h"

tm_status gpu_allocate(tm_space space, uint64_t bytes, uint64_t *out_address) {
    // Asked to pin more than there is, a driver touches every page until the system kills the process.
    const bool possible = space == TM_SPACE_PINNED
                              ? bytes / (uint64_t)sysconf(_SC_PAGESIZE) < (uint64_t)sysconf(_SC_PHYS_PAGES)
                              : bytes <= INT64_MAX / 2;
    // Kernels reach narrow elements through the words that hold them.
    const tm_status status =
        possible ? gpu_try_allocate(space, (bytes + 3) & ~(uint64_t)3, out_address) : TM_ERROR_OUT_OF_MEMORY;
    if (status != TM_ERROR_OUT_OF_MEMORY) return status;
    if (space == TM_SPACE_PINNED)
        return TM_FAIL(status, "the host is out of memory: it cannot pin %" PRIu64 " bytes", bytes);
    uint64_t left = 0;
    (void)gpu_free_memory(&left);
    return TM_FAIL(status, "the GPU is out of memory: %" PRIu64 " bytes are needed and %" PRIu64 " are free",
                   bytes, left);
}

// A kernel that touched memory which the GPU cannot reach would take the host's whole context down.
tm_status gpu_check_import(tm_space space, uint64_t address, uint64_t bytes) {
    const uint64_t ends[] = {address, address + bytes - 1};
    for (int i = 0; i < 2; i++)
        if (!gpu_reaches(space, ends[i]))
            return TM_INVALID("0x%" PRIx64 " is not %s memory that this GPU can reach", ends[i],
                              space == TM_SPACE_PINNED ? "pinned" : "device");
    return TM_OK;
}
