#include "translate.h"

#include <stdatomic.h>
#include <stdio.h>

#include "accepted.h"
#include "buffer.h"
#include "lookup.h"
#include "ops.h"
#include "selection.h"

static void translate_node(translation *self) {
    const struct ggml_tensor *node = self->node;
    const op_rule *rule = op_rule_of(node);
    if (!rule) refuse(self, "the ABI has no such op");
    if (!rule || !rule->translate) return;
    if (lookup_fits(self->device, node))
        lookup_translate(self);
    else
        rule->translate(self);
    // These come last, so that a rule's own reason is the one that is logged.
    for (int i = rule->source_count; i < GGML_MAX_SRC; i++)
        if (node->src[i]) refuse(self, "it has a source that the plugin does not know");
    for (size_t i = (size_t)rule->param_count; i < sizeof node->op_params / sizeof *node->op_params; i++)
        if (node->op_params[i]) refuse(self, UNKNOWN_PARAMETER);
}

// `name` is one of the host's static strings, so its address identifies it.
static bool is_first_mention(const char *name) {
    enum { MAX_NAMES = 256 };
    static const char *_Atomic seen[MAX_NAMES];
    for (int i = 0; i < MAX_NAMES; i++) {
        const char *held = NULL;
        if (atomic_compare_exchange_strong(&seen[i], &held, name)) return true;
        if (held == name) break;
    }
    return false;
}

static void log_refusal(const plugin_device *device, const struct ggml_tensor *node, const char *reason) {
    const char *name = host.op_description(node);
    if (!is_first_mention(name)) return;
    char types[128] = "";
    size_t used = 0;
    for (int i = 0; i < GGML_MAX_SRC && used < sizeof types; i++)
        if (node->src[i])
            used += (size_t)snprintf(types + used, sizeof types - used, "%s%s", used ? ", " : "",
                                     host.type_name(node->src[i]->type));
    host_log(GGML_LOG_LEVEL_WARN, "%s leaves %s (%s) to the CPU: %s", device->name, name, types, reason);
}

static bool ask_backend(const plugin_device *device, const struct ggml_tensor *node) {
    program ops = {0};
    translation self = {.device = device, .program = &ops, .node = node};
    translate_node(&self);
    if (!self.refusal && program_supported(device, &ops) != TM_OK) refuse(&self, tm_last_error());
    if (self.refusal && !lookup_fits(device, node)) log_refusal(device, node, self.refusal);
    program_destroy(&ops);
    return !self.refusal;
}

// The scheduler does not see to it that an op in place runs where the result that it overwrites is, and the CPU
// would crash on the device's memory. So such an op is taken or declined with that result.
static bool follows_its_root(const plugin_device *device, const struct ggml_tensor *node) {
    const struct ggml_tensor *root = node->view_src;
    if (!root || root->op == GGML_OP_NONE || root->buffer || lookup_concerns(device, node)) return false;
    const op_rule *rule = op_rule_of(node);
    return !rule || rule->translate;
}

bool translate_supports(const plugin_device *device, const struct ggml_tensor *node) {
    // The scheduler aborts if a write into the device's memory is declined. Accepted, it can only fail its
    // graph.
    if (node->view_src && buffer_holds(device, node)) return true;
    if (follows_its_root(device, node)) node = node->view_src;
    // Rows are collected before the graph runs, so it must not be able to change their list.
    if (lookup_concerns(device, node))
        return lookup_fits(device, node) && node->src[1]->flags & GGML_TENSOR_FLAG_INPUT &&
               ask_backend(device, node);
    const op_rule *rule = op_rule_of(node);
    if (rule && !rule->translate) return true;
    node_kind kind;
    if (!node_kind_of(device, node, &kind)) return ask_backend(device, node);
    if (accepted_contains(&kind)) return true;
    if (!ask_backend(device, node)) return false;
    accepted_add(&kind);
    return true;
}

bool translate_graph(const plugin_device *device, const struct ggml_cgraph *graph, program *out_program) {
    temporaries found = temporaries_find(graph);
    program_clear(out_program);
    out_program->temporary_count = found.count;
    translation self = {.device = device, .program = out_program, .temporaries = &found};
    for (int i = 0; i < graph->node_count && !self.refusal; i++) {
        self.node = graph->nodes[i];
        const uint64_t looked_up = out_program->lookup_bytes;
        if (is_computed(self.node) && !selection_skip(device, &found, self.node, out_program))
            translate_node(&self);
        if (out_program->lookup_bytes > looked_up) out_program->lookup_nodes = i + 1;
    }
    temporaries_destroy(&found);
    if (self.refusal) {
        host_log(GGML_LOG_LEVEL_ERROR, "cannot run %s \"%s\": %s", host.op_description(self.node),
                 self.node->name, self.refusal);
        return false;
    }
    program_unmark_written(out_program);
    return true;
}
