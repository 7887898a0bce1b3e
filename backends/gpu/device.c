#include <pthread.h>
#include <stdlib.h>

#include "backend.h"

tm_status gpu_device_count(uint32_t *out_count) {
    TM_REQUIRE(out_count);
    *out_count = 0;
    return gpu_count_devices(out_count);
}

static tm_status check_index(uint32_t index) {
    uint32_t count;
    TM_TRY(gpu_count_devices(&count));
    return index < count ? TM_OK : TM_FAIL(TM_ERROR_NOT_FOUND, "there is no device %u of %u", index, count);
}

tm_status gpu_device_info(uint32_t index, tm_device_info *out_info) {
    TM_TRY(check_index(index));
    tm_device_info info = {.kind = TM_KIND_GPU};
    TM_TRY(gpu_describe_device(index, &info));
    return tm_struct_fill(out_info, &info, sizeof info, "tm_device_info");
}

static tm_status load_functions(tm_device *device) {
#define KERNEL_NAME(name) "tm_" #name,
    static const char *const names[] = {GPU_KERNELS(KERNEL_NAME) GPU_CHAIN_KERNELS(KERNEL_NAME)
                                            GPU_TALL_KERNELS(KERNEL_NAME)};
    for (int k = 0; k < GPU_KERNEL_COUNT; k++) {
        TM_TRY(gpu_function_load(device->context, names[k], &device->functions[k]));
        if (!device->functions[k] && k < GPU_KERNEL_chain_matvec)
            return TM_FAIL(TM_ERROR_DEVICE, "this build lacks the kernel %s", names[k]);
    }
    return TM_OK;
}

// Devices of one GPU share its context and kernels. Loading those is slow, and each time NVIDIA's driver keeps
// some of the heap until its own context ends.
static pthread_mutex_t open_lock = PTHREAD_MUTEX_INITIALIZER;
static tm_device *open_devices;

static const tm_device *find_open(uint32_t index) {
    const tm_device *device = open_devices;
    while (device && device->index != index) device = device->next;
    return device;
}

static tm_status attach(tm_device *device) {
    const tm_device *twin = find_open(device->index);
    if (twin) {
        *device = *twin;
    } else {
        TM_TRY(gpu_context_open(device->index, &device->context, &device->limits));
        const tm_status status = GPU_WITHIN(device->context, load_functions(device));
        if (status != TM_OK) {
            gpu_context_close(device->context);
            return status;
        }
    }
    device->next = open_devices;
    open_devices = device;
    return TM_OK;
}

tm_status gpu_device_open(uint32_t index, const tm_device_desc *desc, tm_device **out_device) {
    TM_REQUIRE(out_device);
    tm_host host;
    TM_TRY(tm_kit_read_device_desc(desc, &host));
    TM_TRY(check_index(index));
    tm_device *device = calloc(1, sizeof *device);
    if (!device) return TM_NO_HOST_MEMORY();
    device->index = index;
    pthread_mutex_lock(&open_lock);
    const tm_status status = attach(device);
    device->host = host;
    pthread_mutex_unlock(&open_lock);
    if (status == TM_OK)
        *out_device = device;
    else
        free(device);
    return status;
}

void gpu_device_close(tm_device *device) {
    if (!device) return;
    pthread_mutex_lock(&open_lock);
    tm_device **link = &open_devices;
    while (*link != device) link = &(*link)->next;
    *link = device->next;
    if (!find_open(device->index)) gpu_context_close(device->context);
    pthread_mutex_unlock(&open_lock);
    free(device);
}

tm_status gpu_device_free_memory(tm_device *device, uint64_t *out_bytes) {
    TM_REQUIRE(device);
    TM_REQUIRE(out_bytes);
    return GPU_WITHIN(device->context, gpu_free_memory(out_bytes));
}
