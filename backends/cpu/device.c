// The one device: all the processors that this process may use.
#include <stdio.h>
#include <stdlib.h>

#include "backend.h"

enum { PRIORITY = 10 };

static tm_status find_device(uint32_t index, const cpu_isa **out_isa) {
    if (index) return TM_FAIL(TM_ERROR_NOT_FOUND, "there is no device %u: the cpu backend has 1", index);
    return cpu_isa_select(out_isa);
}

static void write_name(const cpu_isa *isa, char *name, size_t bytes) {
    static const char key[] = "model name";
    const char *model = "CPU";
    char line[256];
    FILE *file = fopen("/proc/cpuinfo", "re");
    while (file && fgets(line, sizeof line, file)) {
        const char *colon = strstr(line, ": ");
        if (strncmp(line, key, strlen(key)) != 0 || !colon) continue;
        model = colon + 2;
        break;
    }
    if (file) (void)fclose(file);
    (void)snprintf(name, bytes, "%.*s (%s)", (int)tm_min((int64_t)strcspn(model, "\n"), 100), model, isa->name);
}

tm_status cpu_device_count(uint32_t *out_count) {
    TM_REQUIRE(out_count);
    const cpu_isa *isa;
    TM_TRY(cpu_isa_select(&isa));
    *out_count = 1;
    return TM_OK;
}

tm_status cpu_device_info(uint32_t index, tm_device_info *out_info) {
    const cpu_isa *isa;
    TM_TRY(find_device(index, &isa));
    tm_device_info info = {.kind = TM_KIND_CPU, .priority = PRIORITY, .memory_bytes = cpu_memory_total()};
    write_name(isa, info.name, sizeof info.name);
    return tm_struct_fill(out_info, &info, sizeof info, "tm_device_info");
}

tm_status cpu_device_open(uint32_t index, const tm_device_desc *desc, tm_device **out_device) {
    TM_REQUIRE(out_device);
    tm_host host;
    const cpu_isa *isa;
    TM_TRY(tm_kit_read_device_desc(desc, &host));
    TM_TRY(find_device(index, &isa));
    tm_device *device = malloc(sizeof *device);
    if (!device) return TM_NO_HOST_MEMORY();
    device->isa = cpu_isa_enable(isa);
    *out_device = device;
    return TM_OK;
}

void cpu_device_close(tm_device *device) {
    free(device);
}

tm_status cpu_device_free_memory(tm_device *device, uint64_t *out_bytes) {
    TM_REQUIRE(device);
    TM_REQUIRE(out_bytes);
    *out_bytes = cpu_memory_available();
    return TM_OK;
}
