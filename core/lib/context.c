// Choosing and opening a device.
#include "context.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include <tm/kit/backend.h>

enum { ANY_INDEX = -1 };

// Makes a device of `file` the context's choice if it beats the one so far.
static tm_status consider(tm_context *context, const tm_file *file, long wanted) {
    const tm_backend_v1 *backend = file->library.backend;
    uint32_t count = 0;
    tm_status status = backend->device_count(&count);
    if (status != TM_OK)
        return TM_FAIL(status, "the %s backend has no device: %s", backend->name, backend->last_error());
    bool found = false;
    for (uint32_t index = 0; index < count; index++) {
        if (wanted != ANY_INDEX && wanted != (long)index) continue;
        tm_device_info info = {.size = sizeof info};
        status = backend->device_info(index, &info);
        if (status != TM_OK) return TM_FAIL(status, "%s:%u: %s", backend->name, index, backend->last_error());
        found = true;
        if (context->file && info.priority <= context->info.priority) continue;
        context->file = file;
        context->index = index;
        context->info = info;
    }
    if (found) return TM_OK;
    return TM_FAIL(TM_ERROR_NOT_FOUND, "there is no device %s:%ld: that backend has %u", backend->name,
                   wanted < 0 ? 0 : wanted, count);
}

// Adds what the search did find to this thread's message.
static void explain_search(const tm_registry *registry) {
    for (uint32_t i = 0; i < registry->file_count; i++) {
        const tm_file *file = &registry->files[i];
        if (file->reason)
            tm_error_set("%s; %s was rejected: %s", tm_error_message(), file->path, file->reason);
        else
            tm_error_set("%s; found \"%s\"", tm_error_message(), file->library.backend->name);
    }
}

static tm_status choose_best(tm_context *context) {
    const tm_registry *registry = context->registry;
    char causes[TM_MESSAGE_BYTES] = "";
    for (uint32_t i = 0; i < registry->file_count; i++) {
        const tm_file *file = &registry->files[i];
        if (file->reason) {
            tm_error_set("%s was rejected: %s", file->path, file->reason);
            tm_kit_log(&registry->host, TM_SEVERITY_WARNING, "%s", tm_error_message());
        } else if (consider(context, file, ANY_INDEX) != TM_OK) {
            tm_kit_log(&registry->host, TM_SEVERITY_INFO, "%s", tm_error_message());
        } else {
            // True if nothing is chosen, and only then is it shown.
            tm_error_set("\"%s\" must be asked for by name", file->library.backend->name);
        }
        const size_t used = strlen(causes);
        (void)snprintf(causes + used, sizeof causes - used, "; %s", tm_error_message());
    }
    if (context->file && context->info.priority > 0) return TM_OK;
    return TM_FAIL(TM_ERROR_NOT_FOUND, "no backend has a device to use by default%s", causes);
}

// Cuts ":N" off the end of a selector, if it is there, and returns N.
static long take_index(char *selector) {
    char *colon = strrchr(selector, ':');
    if (!colon || !colon[1] || colon[1 + strspn(colon + 1, "0123456789")]) return ANY_INDEX;
    *colon = 0;
    return strtol(colon + 1, NULL, 10);
}

static tm_status choose(tm_context *context, tm_registry *registry, char *selector) {
    const bool named = selector[0] != 0, by_path = strchr(selector, '/') != NULL;
    const long index = take_index(selector);
    struct stat place;
    if (by_path && stat(selector, &place) == 0 && S_ISDIR(place.st_mode))
        return TM_INVALID("%s is a folder, not a backend's file", selector);
    if (registry && !by_path) {
        atomic_fetch_add(&registry->references, 1);
        context->registry = registry;
    } else {
        const tm_registry_desc desc = {.size = sizeof desc,
                                       .path = by_path ? selector : NULL,
                                       .log = registry ? registry->host.log : NULL,
                                       .log_context = registry ? registry->host.log_context : NULL};
        TM_TRY(tm_registry_open(&desc, &context->registry));
    }
    if (!named) return choose_best(context);
    if (by_path) return consider(context, &context->registry->files[0], index);
    const tm_file *file = tm_registry_find(context->registry, selector);
    if (file) return consider(context, file, index);
    tm_error_set("there is no backend named \"%s\"", selector);
    if (strchr(selector, '.')) tm_error_set("%s (a path needs a /, as in ./%s)", tm_error_message(), selector);
    explain_search(context->registry);
    return TM_ERROR_NOT_FOUND;
}

static tm_status open_chosen(tm_context *context) {
    const tm_backend_v1 *backend = context->file->library.backend;
    const tm_device_desc desc = {.size = sizeof desc, .host = &context->registry->host};
    tm_device *device = NULL;
    const tm_status status = backend->device_open(context->index, &desc, &device);
    if (status != TM_OK)
        return TM_FAIL(status, "cannot open %s:%u: %s", backend->name, context->index, backend->last_error());
    context->target = (tm_target){backend, device};
    return TM_OK;
}

tm_status tm_read_switch(const char *variable, bool *out_on) {
    const char *value = secure_getenv(variable);
    *out_on = value && strcmp(value, "1") == 0;
    if (*out_on || !value || !*value || strcmp(value, "0") == 0) return TM_OK;
    return TM_INVALID("%s is \"%s\"; set it to 0 or 1", variable, value);
}

static tm_status start_watching(tm_context *context) {
    bool validates;
    TM_TRY(tm_read_switch("TM_VALIDATE", &validates));
    if (validates) context->ledger = tm_ledger_open(context->target);
    return validates && !context->ledger ? TM_NO_HOST_MEMORY() : tm_trace_open(context, &context->trace);
}

void tm_context_report(const tm_context *context, tm_severity severity, const char *variable,
                       const char *what) {
    const tm_host *host = &context->registry->host;
    tm_error_set("%s: %s: %s", variable, what, tm_error_message());
    tm_kit_log(host, severity, "%s", tm_error_message());
    if (!host->log) (void)fprintf(stderr, "%s\n", tm_error_message());
}

tm_status tm_context_open(tm_registry *registry, const char *selector, tm_context **out_context) {
    TM_REQUIRE(out_context);
    const bool from_environment = !selector || !*selector;
    if (from_environment) selector = secure_getenv("TM_BACKEND");
    char *text = strdup(selector ? selector : "");
    tm_context *context = calloc(1, sizeof *context);
    tm_status status = text && context ? choose(context, registry, text) : TM_NO_HOST_MEMORY();
    free(text);
    if (context) atomic_init(&context->references, 1);
    if (status == TM_OK) status = open_chosen(context);
    if (status != TM_OK && from_environment && selector && *selector)
        tm_error_set("TM_BACKEND=%s: %s", selector, tm_error_message());
    if (status == TM_OK) status = start_watching(context);
    if (status == TM_OK)
        *out_context = context;
    else
        tm_context_close(context);
    return status;
}

void tm_context_close(tm_context *context) {
    if (!context || atomic_fetch_sub(&context->references, 1) > 1) return;
    tm_trace_close(context->trace);
    if (context->ledger && tm_ledger_close(context->ledger) != TM_OK)
        tm_context_report(context, TM_SEVERITY_ERROR, "TM_VALIDATE", "device_close");
    if (context->target.backend) context->target.backend->device_close(context->target.device);
    tm_registry_close(context->registry);
    free(context);
}

tm_status tm_context_describe(const tm_context *context, tm_context_info *out_info) {
    TM_REQUIRE(context);
    const tm_context_info info = {.device_index = context->index,
                                  .path = context->file->path,
                                  .backend = context->target.backend,
                                  .device = context->target.device,
                                  .device_info = &context->info};
    return tm_struct_fill(out_info, &info, sizeof info, "tm_context_info");
}
