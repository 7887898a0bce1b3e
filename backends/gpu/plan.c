// Single ops and plans. A plan's first run with some arguments launches its kernels one by one; the second
// records them as a graph, which later ones replay. So a plan that runs once never pays for a graph.
#include <stdlib.h>

#include "chain.h"
#include "fuse.h"

enum { REPLAYS = 4 }; // sets of arguments that a plan remembers

typedef struct replay {
    uint64_t *key; // all that the launches depend on: the fault word, scratch, slots and variables
    gpu_graph *graph;
} replay;

struct tm_plan {
    tm_device *device;
    tm_program program;
    gpu_step *steps;
    uint32_t step_count;
    uint64_t scratch_bytes;
    size_t key_words;
    uint64_t *keys; // this run's, then each replay's
    replay replays[REPLAYS];
    uint32_t next_replay;
};

static tm_status check_operands(const tm_device *device, const tm_node *node) {
    for (int i = 0; i < TM_NODE_OPERANDS; i++) TM_TRY(gpu_check_operand(device, tm_node_operand(node, i)));
    return TM_OK;
}

// Readies the stream for a run, and lends its scratch if the host brought none.
static tm_status begin_run(tm_stream *stream, uint64_t scratch_bytes, tm_scratch *scratch) {
    TM_TRY(gpu_check_owner(stream->device, scratch->buffer));
    if (!scratch->buffer && scratch_bytes) {
        if (stream->imported)
            return TM_INVALID("on an imported stream the run must bring its %llu bytes of scratch",
                              (unsigned long long)scratch_bytes);
        TM_TRY(gpu_stream_reserve(stream, scratch_bytes));
        scratch->address = stream->scratch;
    }
    return gpu_stream_take_fault(stream);
}

static gpu_emitter real_emitter(const tm_stream *stream, uint64_t workspace) {
    return (gpu_emitter){.device = stream->device,
                         .launches_for_real = true,
                         .queue = stream->queue,
                         .fault = stream->fault,
                         .commons = stream->commons,
                         .workspace = workspace};
}

static tm_status emit_alone(gpu_emitter *emitter, const tm_node *node) {
    gpu_chain chain;
    gpu_chain_attach(emitter, &chain);
    const tm_status status = gpu_emit_node(emitter, node);
    return gpu_chain_detach(emitter, status);
}

tm_status gpu_supports(tm_device *device, const tm_op *op, tm_needs *out_needs) {
    TM_REQUIRE(device);
    tm_node_room room;
    tm_node node;
    TM_TRY(tm_node_read(gpu_target(device), TM_SCOPE_SHAPE, op, &room, &node));
    gpu_emitter dry = {.device = device};
    TM_TRY(emit_alone(&dry, &node));
    return tm_kit_fill_needs(out_needs, dry.launches, dry.most_taken);
}

static tm_status run_node(tm_stream *stream, const tm_node *node, uint64_t scratch_bytes, tm_scratch *scratch) {
    TM_TRY(begin_run(stream, scratch_bytes, scratch));
    gpu_emitter emitter = real_emitter(stream, scratch->address);
    return emit_alone(&emitter, node);
}

tm_status gpu_submit(tm_stream *stream, const tm_op *op, const tm_run *run) {
    TM_REQUIRE(stream);
    tm_node_room room;
    tm_node node;
    TM_TRY(tm_node_read(gpu_target(stream->device), TM_SCOPE_OP, op, &room, &node));
    TM_TRY(check_operands(stream->device, &node));
    gpu_emitter dry = {.device = stream->device};
    TM_TRY(emit_alone(&dry, &node));
    tm_scratch scratch;
    TM_TRY(tm_program_bind(gpu_target(stream->device), NULL, run, dry.most_taken, &scratch));
    return GPU_WITHIN(stream->device->context, run_node(stream, &node, dry.most_taken, &scratch));
}

// With no scratch the steps are taken as declared, with each variable at its bound.
static tm_status emit_steps(const tm_plan *plan, gpu_emitter *emitter, const tm_scratch *scratch) {
    tm_plane_room rooms[STEP_ROLES];
    tm_node resolved[STEP_ROLES];
    gpu_chain chain;
    gpu_chain_attach(emitter, &chain);
    for (uint32_t s = 0; s < plan->step_count; s++) {
        gpu_work work = {.step = &plan->steps[s]};
        int32_t first = INT32_MAX;
        for (int role = 0; role < STEP_ROLES; role++) {
            const int32_t index = work.step->nodes[role];
            if (index == NO_NODE) continue;
            if (scratch)
                tm_program_resolve(&plan->program, (uint32_t)index, scratch, &rooms[role], &resolved[role]);
            work.nodes[role] = scratch ? &resolved[role] : &plan->program.nodes[index];
            if (index < first) first = index;
        }
        const tm_status status = gpu_emit_work(emitter, &work);
        if (status != TM_OK)
            return gpu_chain_detach(emitter, TM_FAIL(status, "op %d: %s", first, tm_error_message()));
    }
    return gpu_chain_detach(emitter, TM_OK);
}

static tm_status compile(tm_plan *plan, const tm_plan_desc *desc, tm_needs *out_needs) {
    tm_program *program = &plan->program;
    TM_TRY(tm_program_create(gpu_target(plan->device), desc, program));
    for (uint32_t n = 0; n < program->node_count; n++) {
        const tm_node *node = &program->nodes[n];
        TM_TRY(check_operands(plan->device, node));
        for (int i = 0; i < TM_NODE_OPERANDS; i++) {
            const tm_operand *operand = tm_node_operand(node, i);
            if (operand->storage == TM_STORAGE_EXTERNAL && gpu_is_tiled(operand))
                program->slots[operand->index].alignment = TM_BUFFER_ALIGNMENT;
        }
    }
    plan->key_words = 2 + program->slot_count + program->variable_count;
    plan->keys = calloc((1 + REPLAYS) * plan->key_words, sizeof *plan->keys);
    plan->steps = malloc((program->node_count + 1) * sizeof *plan->steps);
    if (!plan->keys || !plan->steps) return TM_NO_HOST_MEMORY();
    for (size_t r = 0; r < REPLAYS; r++) plan->replays[r].key = plan->keys + (1 + r) * plan->key_words;
    TM_TRY(gpu_fuse(program, plan->steps, &plan->step_count));
    gpu_emitter dry = {.device = plan->device, .lengths_vary = program->variable_count > 0};
    TM_TRY(emit_steps(plan, &dry, NULL));
    plan->scratch_bytes = program->temporary_bytes + dry.most_taken;
    tm_kit_log(&plan->device->host, TM_SEVERITY_DEBUG,
               "planned %u ops as %u kernels with %llu bytes of scratch", program->node_count, dry.launches,
               (unsigned long long)plan->scratch_bytes);
    return tm_kit_fill_needs(out_needs, dry.launches, plan->scratch_bytes);
}

tm_status gpu_plan_create(tm_device *device, const tm_plan_desc *desc, tm_needs *out_needs,
                          tm_plan **out_plan) {
    TM_REQUIRE(device);
    TM_REQUIRE(out_plan);
    tm_plan *plan = calloc(1, sizeof *plan);
    if (!plan) return TM_NO_HOST_MEMORY();
    plan->device = device;
    const tm_status status = compile(plan, desc, out_needs);
    if (status == TM_OK)
        *out_plan = plan;
    else
        gpu_plan_destroy(plan);
    return status;
}

void gpu_plan_destroy(tm_plan *plan) {
    if (!plan) return;
    for (int r = 0; r < REPLAYS; r++)
        if (plan->replays[r].graph)
            (void)GPU_WITHIN(plan->device->context, gpu_graph_destroy(plan->replays[r].graph));
    tm_program_destroy(&plan->program);
    free(plan->steps);
    free(plan->keys);
    free(plan);
}

// The replay of an earlier run with these arguments. If there is none, remembers them and returns NULL.
static replay *recall(tm_plan *plan, const tm_stream *stream, const tm_scratch *scratch) {
    const tm_program *program = &plan->program;
    uint64_t *word = plan->keys;
    *word++ = (uintptr_t)stream->fault;
    *word++ = scratch->address;
    for (uint32_t s = 0; s < program->slot_count; s++) *word++ = program->slots[s].region.begin;
    for (uint32_t v = 0; v < program->variable_count; v++) *word++ = (uint64_t)program->values[v];
    for (int r = 0; r < REPLAYS; r++)
        if (memcmp(plan->replays[r].key, plan->keys, plan->key_words * sizeof *word) == 0)
            return &plan->replays[r];
    replay *oldest = &plan->replays[plan->next_replay++ % REPLAYS];
    if (oldest->graph) (void)gpu_graph_destroy(oldest->graph);
    oldest->graph = NULL;
    memcpy(oldest->key, plan->keys, plan->key_words * sizeof *word);
    return NULL;
}

static tm_status record(const tm_plan *plan, gpu_emitter *emitter, const tm_scratch *scratch,
                        gpu_graph **out_graph) {
    TM_TRY(gpu_graph_begin(emitter->queue));
    const tm_status status = emit_steps(plan, emitter, scratch);
    gpu_graph *graph = NULL;
    const tm_status ended = gpu_graph_end(emitter->queue, &graph);
    if (status == TM_OK)
        *out_graph = graph;
    else if (graph)
        (void)gpu_graph_destroy(graph);
    return status == TM_OK ? ended : status;
}

static tm_status run_plan(tm_stream *stream, tm_plan *plan, tm_scratch *scratch) {
    TM_TRY(begin_run(stream, plan->scratch_bytes, scratch));
    gpu_emitter emitter = real_emitter(stream, scratch->address + plan->program.temporary_bytes);
    // Making a graph allocates, and the host may be recording its own.
    replay *known = stream->imported ? NULL : recall(plan, stream, scratch);
    if (known && !known->graph) {
        // A device too full for the graph can still run the kernels.
        const tm_status status = record(plan, &emitter, scratch, &known->graph);
        if (status != TM_OK && status != TM_ERROR_OUT_OF_MEMORY) return status;
    }
    return known && known->graph ? gpu_graph_launch(stream->queue, known->graph)
                                 : emit_steps(plan, &emitter, scratch);
}

tm_status gpu_plan_run(tm_stream *stream, tm_plan *plan, const tm_run *run) {
    TM_REQUIRE(stream);
    TM_REQUIRE(plan);
    if (plan->device != stream->device) return TM_INVALID("the plan belongs to another device");
    tm_scratch scratch;
    TM_TRY(tm_program_bind(plan->program.target, &plan->program, run, plan->scratch_bytes, &scratch));
    for (uint32_t s = 0; s < plan->program.slot_count; s++)
        TM_TRY(gpu_check_owner(plan->device, plan->program.slots[s].buffer));
    return GPU_WITHIN(stream->device->context, run_plan(stream, plan, &scratch));
}
