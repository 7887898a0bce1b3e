// Plans and single ops. A single op runs as a plan of one node.
#include <stdlib.h>

#include "backend.h"
#include "fuse.h"
#include "ops/planes.h"
#include "ops/scaled.h"
#include "passes.h"

#define MAX_WORKING_BYTES 0x1p48

typedef struct plane_room {
    tm_plane_room planes;
    cpu_plane_inputs inputs;
    cpu_scaled scaled;
} plane_room;

// The scratch holds the temporaries and then the staging, which the steps use in turn.
struct tm_plan {
    tm_program program;
    cpu_step *steps;
    uint32_t step_count, most_passes;
    uint64_t scratch_bytes, workspace_bytes;
    // These are as the last run's arguments made them, and serve again until those change.
    uint64_t *arguments; // the slots' addresses, the variables, and the scratch's address
    bool resolved;
    cpu_op *ops;
    plane_room *rooms; // for the nodes that have planes, in order
    cpu_pass *passes;
    uint32_t pass_count;
};

static uint64_t whole_lines(double bytes) {
    return (uint64_t)tm_round_up((int64_t)bytes, CPU_CACHE_LINE);
}

static const tm_node *node_at(const tm_plan *plan, int32_t index) {
    return plan->resolved ? &plan->ops[index].node : &plan->program.nodes[index];
}

static bool is_empty(const tm_plan *plan, const cpu_step *step) {
    return tm_operand_elements(&node_at(plan, step->nodes[CPU_ROLE_MAIN])->output) == 0;
}

// What its nodes would need apart is enough for a step.
static cpu_needs needs_of(const tm_plan *plan, const cpu_step *step) {
    cpu_needs sum = {0};
    for (int role = 0; role < CPU_ROLES; role++) {
        if (step->nodes[role] == CPU_NO_NODE) continue;
        const tm_node *node = node_at(plan, step->nodes[role]);
        const cpu_needs own = cpu_kernel_of(node->code)->needs(node);
        sum = (cpu_needs){sum.staging_bytes + own.staging_bytes, sum.workspace_floats + own.workspace_floats,
                          sum.prepare_work + own.prepare_work, sum.work + own.work};
    }
    return sum;
}

static tm_status measure(tm_plan *plan) {
    double staging = 0, workspace = CPU_CACHE_LINE;
    for (const cpu_step *step = plan->steps; step < plan->steps + plan->step_count; step++) {
        const char *name = tm_opcode_name(node_at(plan, step->nodes[CPU_ROLE_MAIN])->code);
        if (!step->kernel) return TM_UNSUPPORTED("the cpu backend has no %s", name);
        if (is_empty(plan, step)) continue;
        const cpu_needs needs = needs_of(plan, step);
        staging = fmax(staging, needs.staging_bytes);
        workspace = fmax(workspace, needs.workspace_floats * sizeof(float));
        if (fmax(staging, workspace) > MAX_WORKING_BYTES)
            return TM_UNSUPPORTED("%s needs more than 2^48 bytes to work in", name);
        plan->most_passes += needs.prepare_work > 0 ? 2 : 1;
    }
    plan->scratch_bytes = plan->program.temporary_bytes + whole_lines(staging);
    plan->workspace_bytes = whole_lines(workspace);
    return TM_OK;
}

// Keeps the bound program's arguments, and returns whether they are new.
static bool note_arguments(tm_plan *plan, const tm_scratch *scratch) {
    const tm_program *program = &plan->program;
    const uint32_t slots = program->slot_count, count = slots + program->variable_count;
    bool changed = !plan->resolved;
    for (uint32_t i = 0; i <= count; i++) {
        const uint64_t value = i < slots   ? program->slots[i].region.begin
                               : i < count ? (uint64_t)program->values[i - slots]
                                           : scratch->address;
        changed |= plan->arguments[i] != value;
        plan->arguments[i] = value;
    }
    return changed;
}

static void resolve(tm_plan *plan, const cpu_isa *isa, const tm_scratch *scratch) {
    plane_room *room = plan->rooms;
    for (uint32_t n = 0; n < plan->program.node_count; n++) {
        cpu_op *op = &plan->ops[n];
        const bool has_planes = plan->program.nodes[n].has_planes;
        tm_program_resolve(&plan->program, n, scratch, has_planes ? &room->planes : NULL, &op->node);
        op->planes = has_planes ? room->inputs.planes : NULL;
        op->scaled = has_planes && cpu_scaled_find(isa, &op->node, &room->scaled) ? &room->scaled : NULL;
        if (has_planes && tm_operand_elements(&op->node.output)) cpu_planes_prepare(&op->node, &room->inputs);
        room += has_planes;
    }
    plan->resolved = true;
    plan->pass_count = 0;
    for (const cpu_step *step = plan->steps; step < plan->steps + plan->step_count; step++) {
        if (is_empty(plan, step)) continue;
        const cpu_needs needs = needs_of(plan, step);
        if (needs.prepare_work > 0)
            plan->passes[plan->pass_count++] = (cpu_pass){step, step->kernel->prepare, needs.prepare_work};
        plan->passes[plan->pass_count++] = (cpu_pass){step, step->kernel->run, needs.work};
    }
}

// A plan of one op, with all its memory. It needs no initializing.
typedef struct single {
    tm_plan plan;
    tm_node_room node_room;
    tm_node node;
    cpu_step step;
    uint64_t argument;
    cpu_op op;
    plane_room room;
    cpu_pass passes[2];
} single;

static tm_status plan_one(tm_device *device, tm_scope scope, const tm_op *op, single *out) {
    TM_TRY(tm_node_read(cpu_target(device), scope, op, &out->node_room, &out->node));
    out->step = cpu_step_of(&out->node, 0);
    out->argument = 0;
    out->plan = (tm_plan){.program = {.target = cpu_target(device), .node_count = 1, .nodes = &out->node},
                          .steps = &out->step,
                          .step_count = 1,
                          .arguments = &out->argument,
                          .ops = &out->op,
                          .rooms = &out->room,
                          .passes = out->passes};
    return measure(&out->plan);
}

tm_status cpu_supports(tm_device *device, const tm_op *op, tm_needs *out_needs) {
    TM_REQUIRE(device);
    single one;
    TM_TRY(plan_one(device, TM_SCOPE_SHAPE, op, &one));
    return tm_kit_fill_needs(out_needs, one.plan.most_passes, one.plan.scratch_bytes);
}

tm_status cpu_submit(tm_stream *stream, const tm_op *op, const tm_run *run) {
    TM_REQUIRE(stream);
    single one;
    TM_TRY(plan_one(stream->device, TM_SCOPE_OP, op, &one));
    return cpu_plan_run(stream, &one.plan, run);
}

static tm_status compile(tm_plan *plan) {
    tm_program *program = &plan->program;
    const size_t count = program->node_count + 1;
    size_t rooms = 1;
    for (uint32_t n = 0; n < program->node_count; n++) rooms += program->nodes[n].has_planes;
    plan->steps = malloc(count * sizeof *plan->steps);
    plan->arguments = calloc(program->slot_count + program->variable_count + 1, sizeof *plan->arguments);
    plan->ops = malloc(count * sizeof *plan->ops);
    plan->rooms = malloc(rooms * sizeof *plan->rooms);
    plan->passes = malloc(2 * count * sizeof *plan->passes);
    if (!plan->steps || !plan->arguments || !plan->ops || !plan->rooms || !plan->passes)
        return TM_NO_HOST_MEMORY();
    TM_TRY(cpu_fuse(program, plan->steps, &plan->step_count));
    return measure(plan);
}

tm_status cpu_plan_create(tm_device *device, const tm_plan_desc *desc, tm_needs *out_needs,
                          tm_plan **out_plan) {
    TM_REQUIRE(device);
    TM_REQUIRE(out_plan);
    tm_plan *plan = calloc(1, sizeof *plan);
    if (!plan) return TM_NO_HOST_MEMORY();
    tm_status status = tm_program_create(cpu_target(device), desc, &plan->program);
    if (status == TM_OK) status = compile(plan);
    if (status == TM_OK) status = tm_kit_fill_needs(out_needs, plan->most_passes, plan->scratch_bytes);
    if (status == TM_OK)
        *out_plan = plan;
    else
        cpu_plan_destroy(plan);
    return status;
}

void cpu_plan_destroy(tm_plan *plan) {
    if (!plan) return;
    tm_program_destroy(&plan->program);
    free(plan->steps);
    free(plan->arguments);
    free(plan->ops);
    free(plan->rooms);
    free(plan->passes);
    free(plan);
}

tm_status cpu_plan_run(tm_stream *stream, tm_plan *plan, const tm_run *run) {
    TM_REQUIRE(plan);
    TM_TRY(cpu_stream_report(stream));
    tm_scratch scratch;
    TM_TRY(tm_program_bind(plan->program.target, &plan->program, run, plan->scratch_bytes, &scratch));
    if (!scratch.buffer) {
        TM_TRY(cpu_memory_reserve(&stream->scratch, plan->scratch_bytes));
        scratch.address = (uintptr_t)stream->scratch.data;
    }
    TM_TRY(cpu_memory_reserve(&stream->workspaces, cpu_work_bytes(&stream->team, plan->workspace_bytes)));
    if (note_arguments(plan, &scratch)) resolve(plan, stream->device->isa, &scratch);
    const cpu_work work = {.passes = plan->passes,
                           .pass_count = plan->pass_count,
                           .ops = plan->ops,
                           .isa = stream->device->isa,
                           .fault = &stream->fault,
                           .staging = (void *)(scratch.address + plan->program.temporary_bytes),
                           .memory = stream->workspaces.data,
                           .workspace_bytes = plan->workspace_bytes};
    cpu_work_run(&stream->team, &work);
    return TM_OK;
}
