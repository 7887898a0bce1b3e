// The CPU backend posing as a GPU, so that the plugin's pinned buffers are tested on a machine with none.
#include "posing.h"

static tm_status device_info(uint32_t index, tm_device_info *out_info) {
    const tm_status status = cpu->device_info(index, out_info);
    if (status == TM_OK) out_info->kind = TM_KIND_GPU;
    return status;
}

void pose(tm_backend_v1 *table) {
    table->name = "posing";
    table->device_info = device_info;
}
