#include <argp.h>
#include <errno.h>
#include <fnmatch.h>
#include <limits.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "cases/cases.h"
#include "report.h"

suite_state suite = {.options = {.seed = 1, .timeout = DEFAULT_TIMEOUT}};
subject under_test;
const tm_backend_v1 *backend;

static void log_line(void *context, tm_severity severity, const char *message) {
    (void)context;
    if (severity >= TM_SEVERITY_WARNING || suite.options.verbose)
        (void)fprintf(stderr, "backend: %s\n", message);
}

const tm_host suite_host = {sizeof(tm_host), TM_ABI_MAJOR, TM_ABI_MINOR, log_line, NULL};

void suite_give_up(const char *pattern, ...) {
    char cause[sizeof suite.record->trouble];
    va_list arguments;
    va_start(arguments, pattern);
    (void)vsnprintf(cause, sizeof cause, pattern, arguments);
    va_end(arguments);
    if (suite.in_child) {
        memcpy(suite.record->trouble, cause, sizeof cause);
    } else {
        clear_progress();
        (void)fprintf(stderr, "tm-conformance: %s\n", make_printable(cause));
        if (suite.options.json) report_json_no_run(cause);
    }
    exit(EXIT_NO_RUN);
}

static bool is_chosen(case_size size, const char *name) {
    const options *chosen = &suite.options;
    if (chosen->no_same_bits && fnmatch("same-bits/*", name, 0) == 0) return false;
    if (chosen->filter && fnmatch(chosen->filter, name, FNM_EXTMATCH) != 0) return false;
    return !chosen->quick || size == SMALL ||
           (size == VARIANT && (hash_bytes(1, name, strlen(name)) >> 16) % 6 == 0);
}

void case_add(case_function *run, const void *arguments, size_t bytes, case_size size, const char *name, ...) {
    char full[256];
    va_list parts;
    va_start(parts, name);
    (void)vsnprintf(full, sizeof full, name, parts);
    va_end(parts);
    if (!is_chosen(size, full)) return;
    suite_case *grown = realloc(suite.cases, (size_t)(suite.count + 1) * sizeof *grown);
    const suite_case added = {strdup(full), run, malloc(bytes + 1)};
    if (!grown || !added.name || !added.arguments) suite_give_up("out of memory");
    if (bytes) memcpy(added.arguments, arguments, bytes);
    suite.cases = grown;
    suite.cases[suite.count++] = added;
}

static bool parse_number(const char *digits, uint64_t most, uint64_t *out_number) {
    if (!*digits || digits[strspn(digits, "0123456789")]) return false;
    errno = 0;
    *out_number = strtoull(digits, NULL, 10);
    return errno == 0 && *out_number <= most;
}

static void require_level(const struct argp_state *state, const char *name) {
    int level = 0;
    while (level < LEVELS && strcmp(name, level_name(level)) != 0) level++;
    if (level == LEVELS) argp_error(state, "there is no level \"%s\"", name);
    suite.options.required_levels |= 1U << level;
}

static void take_backend(const struct argp_state *state, char *selector) {
    if (suite.options.path) argp_error(state, "give one backend");
    char *colon = strrchr(selector, ':');
    uint64_t index = 0;
    if (colon && parse_number(colon + 1, UINT32_MAX, &index)) {
        *colon = '\0';
        under_test.device_index = (uint32_t)index;
    }
    suite.options.path = selector;
}

enum { KEY_JUNIT = 256, KEY_TIMEOUT, KEY_REQUIRE, KEY_NO_SAME_BITS, KEY_NO_FORK };

static error_t parse_option(int key, char *value, struct argp_state *state) {
    options *chosen = &suite.options;
    switch (key) {
    case 'j': chosen->json = true; break;
    case 'q': chosen->quick = true; break;
    case 'l': chosen->list = true; break;
    case 'v': chosen->verbose = true; break;
    case 'f': chosen->filter = value; break;
    case KEY_JUNIT: chosen->junit = value; break;
    case KEY_NO_SAME_BITS: chosen->no_same_bits = true; break;
    case KEY_NO_FORK: chosen->no_fork = true; break;
    case KEY_REQUIRE: require_level(state, value); break;
    case 's':
        if (!parse_number(value, UINT64_MAX, &chosen->seed))
            argp_error(state, "the seed must be from 0 to 2^64 - 1");
        break;
    case KEY_TIMEOUT:
        if (!parse_number(value, UINT32_MAX, &chosen->timeout))
            argp_error(state, "the timeout must be a whole number of seconds, or 0 for none");
        break;
    case ARGP_KEY_ARG: take_backend(state, value); break;
    case ARGP_KEY_END:
        if (!chosen->path && !chosen->list) argp_error(state, "give the path of a backend");
        if (chosen->filter && chosen->required_levels)
            argp_error(state, "--require takes no --filter, since a level needs all of its cases");
        break;
    default: return ARGP_ERR_UNKNOWN;
    }
    return 0;
}

static void parse_arguments(int argc, char **argv) {
    static const struct argp_option known[] = {
        {"filter", 'f', "GLOB", 0, "Run only the cases whose names match", 0},
        {"seed", 's', "N", 0, "Draw other inputs (default 1)", 0},
        {"quick", 'q', NULL, 0, "Leave out the large cases and most variants", 0},
        {"no-same-bits", KEY_NO_SAME_BITS, NULL, 0, "Do not ask that a plan repeats its bits", 0},
        {"require", KEY_REQUIRE, "LEVEL", 0,
         "Fail without core, quantized-matmul, decoder, paged-cache or complete", 0},
        {"timeout", KEY_TIMEOUT, "SECONDS", 0, "Fail a case that takes longer (default 120; 0 for none)", 0},
        {"no-fork", KEY_NO_FORK, NULL, 0, "Run the cases in this process, for a debugger", 0},
        {"json", 'j', NULL, 0, "Write the results to standard output as JSON", 0},
        {"junit", KEY_JUNIT, "FILE", 0, "Also write the results to a file in JUnit's XML", 0},
        {"list", 'l', NULL, 0, "Name the cases and run none", 0},
        {"verbose", 'v', NULL, 0, "Show each case, and all that the backend logs, on standard error", 0},
        {0}};
    static const struct argp parser = {.options = known,
                                       .parser = parse_option,
                                       .args_doc = "BACKEND.so[:INDEX]",
                                       .doc = "Checks one device of a backend against the tm_backend_v1 ABI."};
    argp_program_version = "tm-conformance " TM_VERSION;
    argp_err_exit_status = EXIT_NO_RUN;
    argp_parse(&parser, argc, argv, 0, NULL, NULL);
}

static bool cannot_write(const char *what) {
    (void)fprintf(stderr, "tm-conformance: cannot write %s: %s\n", what, strerror(errno));
    return false;
}

// Returns whether the backend conforms and every report was written.
static bool run_and_report(void) {
    // Made absolute, since dlopen would search the system's folders for a bare name.
    static char absolute[PATH_MAX];
    if (!realpath(suite.options.path, absolute)) suite_give_up("%s: %s", suite.options.path, strerror(errno));
    suite.options.path = absolute;
    // Opened now, so that a bad name does not cost a whole run, and a run that cannot start leaves no old
    // results.
    FILE *junit = suite.options.junit ? fopen(suite.options.junit, "we") : NULL;
    if (suite.options.junit && !junit) suite_give_up("%s: %s", suite.options.junit, strerror(errno));
    supervise();
    const outcome run = outcome_of_run();
    report_summary(&run);
    if (suite.options.json) report_json(&run);
    if (!junit) return run.conforms;
    const bool written = report_junit(&run, junit);
    return fclose(junit) == 0 && written ? run.conforms : cannot_write(suite.options.junit);
}

// Returns whether there are any.
static bool list_cases(void) {
    if (suite.options.json) report_json_names();
    for (int i = 0; i < suite.count && !suite.options.json; i++) puts(suite.cases[i].name);
    return suite.count > 0;
}

int main(int argc, char **argv) {
    parse_arguments(argc, argv);
    add_all_cases();
    bool success = suite.options.list ? list_cases() : run_and_report();
    if (fflush(stdout) != 0 || ferror(stdout)) success = cannot_write("the output");
    return success ? EXIT_SUCCESS : EXIT_FAILURE;
}
