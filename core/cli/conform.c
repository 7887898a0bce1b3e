// `tm conform`: resolves the device, then becomes the conformance suite, which knows only the ABI.
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli.h"

static int become_suite(const cli_options *options, const char *suite, const char *selector) {
    enum { OTHER_WORDS = 9, NAME_BYTES = 32 };
    const char **words = cli_allocate((options->word_count + OTHER_WORDS) * sizeof *words), **next = words;
    char(*names)[NAME_BYTES] = cli_allocate(options->word_count * sizeof *names);
    *next++ = suite;
    if (options->json) *next++ = "--json";
    if (options->filter) {
        *next++ = "--filter";
        *next++ = options->filter;
    }
    if (options->seed) {
        *next++ = "--seed";
        *next++ = options->seed;
    }
    for (size_t i = 0; i < options->word_count; i += 2) {
        (void)snprintf(names[i], sizeof names[i], "--%s", options->words[i]);
        *next++ = names[i];
        if (options->words[i + 1]) *next++ = options->words[i + 1];
    }
    if (*selector == '-') *next++ = "--";
    *next++ = selector;
    *next = NULL;
    execv(suite, (char *const *)words);
    const int status = cli_fail(options, TM_ERROR_INVALID, "cannot run %s: %s", suite, strerror(errno));
    free(names);
    free(words);
    return status;
}

int cli_conform(const cli_options *options) {
    char self[PATH_MAX], suite[PATH_MAX + sizeof CONFORMANCE_FROM_BIN], device[PATH_MAX + 32];
    if (!realpath("/proc/self/exe", self))
        return cli_fail(options, TM_ERROR_NOT_FOUND, "cannot find this program's folder: %s", strerror(errno));
    *strrchr(self, '/') = 0;
    (void)snprintf(suite, sizeof suite, "%s/%s", self, CONFORMANCE_FROM_BIN);
    if (access(suite, F_OK))
        return cli_fail(
            options, TM_ERROR_NOT_FOUND,
            "the conformance suite is not at %s; a build leaves it out if cmocka or Mini-XML is missing",
            suite);

    // A file goes straight to the suite, which survives a backend that crashes as it loads or opens.
    const char *selector = options->backend;
    if (!selector || !strchr(selector, '/')) {
        tm_context *context = NULL;
        tm_context_info info;
        const tm_status status = cli_open(options, &context, &info);
        if (status != TM_OK) return cli_fail(options, status, "%s", tm_last_error());
        (void)snprintf(device, sizeof device, "%s:%u", info.path, info.device_index);
        tm_context_close(context);
        selector = device;
    }
    return become_suite(options, suite, selector);
}
