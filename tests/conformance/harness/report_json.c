#include <inttypes.h>
#include <stdlib.h>

#include <cjson/cJSON.h>

#include "report.h"
#include "step.h"

static const char *const verdict_names[VERDICTS] = {"failed", "passed", "skipped"};

static void *allocate(size_t bytes) {
    void *block = malloc(bytes);
    if (block) return block;
    suite.options.json = false;
    suite_give_up("out of memory");
}

// No call of cJSON fails after this, so a document is never printed with parts missing.
static cJSON *start_document(void) {
    cJSON_InitHooks(&(cJSON_Hooks){allocate, free});
    return cJSON_CreateObject();
}

static void print_document(cJSON *root) {
    char *printed = cJSON_Print(root);
    puts(printed);
    free(printed);
    cJSON_Delete(root);
}

static cJSON *append_named(cJSON *array, const char *name) {
    cJSON *entry = cJSON_CreateObject();
    cJSON_AddItemToArray(array, entry);
    cJSON_AddStringToObject(entry, "name", name);
    return entry;
}

static void add_levels(cJSON *levels, const outcome *run) {
    for (int level = 0; level < LEVELS && run->has_levels; level++) {
        cJSON *entry = append_named(levels, level_name(level));
        cJSON_AddBoolToObject(entry, "reached", run->levels[level].reached);
        cJSON_AddNumberToObject(entry, "cases", run->levels[level].cases);
        cJSON_AddNumberToObject(entry, "declined", run->levels[level].declined);
    }
}

static cJSON *append_claim(cJSON *array, const char *name, claim_counts counts) {
    cJSON *entry = append_named(array, name);
    cJSON_AddNumberToObject(entry, "asked", counts.asked);
    cJSON_AddNumberToObject(entry, "claimed", counts.accepted);
    return entry;
}

static void add_claims(cJSON *claims) {
    for (tm_opcode code = 0; code < MOST_OPS; code++) {
        if (!claims_of(code).asked) continue;
        cJSON *types =
            cJSON_AddArrayToObject(append_claim(claims, opcode_name(code), claims_of(code)), "types");
        for (int t = 0; t < ALL_TYPES; t++)
            if (suite.record->claims[code][t].asked)
                append_claim(types, formats[t].name, suite.record->claims[code][t]);
    }
}

static void add_cases(cJSON *cases) {
    for (int i = 0; i < suite.count; i++) {
        const result *ended = &suite.record->results[i];
        cJSON *entry = append_named(cases, suite.cases[i].name);
        cJSON_AddStringToObject(entry, "result", verdict_names[ended->verdict]);
        cJSON_AddStringToObject(entry, "message", ended->message);
        if (ended->verdict == SKIPPED) cJSON_AddBoolToObject(entry, "declined", ended->declined);
        if (ended->verdict == FAILED) cJSON_AddStringToObject(entry, "repeat", repeat_command(i));
    }
}

void report_json(const outcome *run) {
    cJSON *root = start_document();
    cJSON_AddStringToObject(root, "backend", suite.record->backend);
    cJSON_AddStringToObject(root, "device", suite.record->device);
    char seed[24]; // a double would round it
    (void)snprintf(seed, sizeof seed, "%" PRIu64, suite.options.seed);
    cJSON_AddRawToObject(root, "seed", seed);
    cJSON_AddBoolToObject(root, "quick", suite.options.quick);
    cJSON_AddBoolToObject(root, "conforms", run->conforms);
    if (run_failure(run)) cJSON_AddStringToObject(root, "error", run_failure(run));
    for (int v = 0; v < VERDICTS; v++) cJSON_AddNumberToObject(root, verdict_names[v], run->counts[v]);
    add_levels(cJSON_AddArrayToObject(root, "levels"), run);
    add_claims(cJSON_AddArrayToObject(root, "claims"));
    add_cases(cJSON_AddArrayToObject(root, "cases"));
    print_document(root);
}

void report_json_names(void) {
    cJSON *root = start_document(), *cases = cJSON_AddArrayToObject(root, "cases");
    for (int i = 0; i < suite.count; i++) append_named(cases, suite.cases[i].name);
    print_document(root);
}

void report_json_no_run(const char *cause) {
    cJSON *root = start_document();
    cJSON_AddStringToObject(root, "status", "no run");
    cJSON_AddStringToObject(root, "error", cause);
    print_document(root);
}
