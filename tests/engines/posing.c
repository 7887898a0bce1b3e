#include "posing.h"

#include <dlfcn.h>
#include <stddef.h>

const tm_backend_v1 *cpu;

tm_status tm_backend_entry_v1(const tm_host *host, const tm_backend_v1 **out_backend) {
    static tm_backend_v1 table;
    void *library = dlopen(CPU_BACKEND, RTLD_NOW | RTLD_LOCAL);
    tm_backend_entry_v1_fn entry = library ? (tm_backend_entry_v1_fn)dlsym(library, TM_BACKEND_ENTRY_V1) : NULL;
    const tm_status status = entry ? entry(host, &cpu) : TM_ERROR_NOT_FOUND;
    if (status != TM_OK) return status;
    table = *cpu;
    pose(&table);
    *out_backend = &table;
    return TM_OK;
}
