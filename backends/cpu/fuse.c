// Matmuls of one input make a step, with a norm before them and a GLU or additions after them. Each op joins on
// trial, and stays only if the step is still `sound`.
#include "fuse.h"

#include <stdlib.h>

#include <tm/kit/error.h>

enum { REACH = 24 }; // of a step, in nodes from its first
#define WAITING UINT32_MAX

typedef struct fuser {
    tm_program *program;
    uint32_t *step_of; // each node, or WAITING
    int32_t first;
} fuser;

cpu_step cpu_step_of(const tm_node *node, int32_t index) {
    cpu_step step = {.kernel = cpu_kernel_of(node->code), .part_count = 1};
    for (int role = 0; role < CPU_ROLES; role++) step.nodes[role] = role == CPU_ROLE_MAIN ? index : CPU_NO_NODE;
    return step;
}

static const tm_node *node_in(const fuser *f, const cpu_step *step, int role) {
    return step->nodes[role] == CPU_NO_NODE ? NULL : &f->program->nodes[step->nodes[role]];
}

static int32_t end_of_reach(const fuser *f) {
    return (int32_t)tm_min(f->first + REACH, f->program->node_count);
}

static bool is_outside(const fuser *f, const cpu_step *step, int32_t index) {
    bool outside = f->step_of[index] == WAITING;
    for (int role = 0; role < CPU_ROLES; role++) outside &= step->nodes[role] != index;
    return outside;
}

static bool is_stored(const cpu_step *step, int role) {
    return role >= CPU_ROLE_MAIN && role == cpu_last_role(step, (role - CPU_ROLE_MAIN) / CPU_PART_ROLES);
}

// Its ops run at once, and before all those that are still waiting.
static bool sound(const fuser *f, const cpu_step *step) {
    for (int role = 0; role < CPU_ROLES; role++) {
        const tm_node *node = node_in(f, step, role);
        for (int32_t passed = f->first; node && passed < step->nodes[role]; passed++)
            if (is_outside(f, step, passed) && tm_nodes_conflict(node, &f->program->nodes[passed]))
                return false;
        for (int other = 0; node && is_stored(step, role) && other < CPU_ROLES; other++)
            if (other != role && node_in(f, step, other) && tm_node_clobbers(node, node_in(f, step, other)))
                return false;
    }
    return true;
}

static void keep_if_sound(const fuser *f, cpu_step *step, const cpu_step *trial) {
    if (sound(f, trial)) *step = *trial;
}

// The temporary that holds a node's result and nothing else, or NULL.
static tm_temporary *own_temporary(const fuser *f, const tm_node *node) {
    tm_temporary *all = f->program->temporaries;
    const tm_operand *y = &node->output;
    return y->storage == TM_STORAGE_TEMPORARY && tm_operand_elements(y) && all[y->index].writes == 1
               ? &all[y->index]
               : NULL;
}

static tm_operand without_leading_ones(const tm_operand *operand) {
    tm_operand result = *operand;
    result.rank = 0;
    for (int d = 0; d < operand->rank; d++) {
        if (!result.rank && d < operand->rank - 1 && operand->shape[d] == 1 && !operand->variables[d]) continue;
        result.shape[result.rank] = operand->shape[d];
        result.strides[result.rank] = operand->strides[d];
        result.variables[result.rank++] = operand->variables[d];
    }
    return result;
}

// For plain operands. Hosts often give one token a row in a matmul, and only a vector elsewhere.
static bool same_rows(const tm_operand *a, const tm_operand *b) {
    const tm_operand short_a = without_leading_ones(a), short_b = without_leading_ones(b);
    return tm_operand_same_view(&short_a, &short_b);
}

// Puts the only reader of the result in role `from` in role `to`, if it is such an op and takes the result as
// it is.
static bool follow(const fuser *f, cpu_step *step, int from, int to, tm_opcode code,
                   tm_binary_function function) {
    const tm_node *source = node_in(f, step, from);
    const tm_temporary *temporary = own_temporary(f, source);
    if (!temporary || temporary->reads != 1) return false;
    const int32_t index = (int32_t)temporary->reader;
    const tm_node *reader = &f->program->nodes[index];
    if (index >= end_of_reach(f) || !is_outside(f, step, index) || reader->code != code || reader->has_steps ||
        (code == TM_OP_BINARY && reader->binary.function != function))
        return false;
    step->nodes[to] = index;
    step->sides[to] = same_rows(&reader->inputs[0], &source->output);
    return same_rows(&reader->inputs[!step->sides[to]], &source->output);
}

// A matmul of plain activations with one matrix, whose lengths are fixed.
static bool is_projection(const tm_node *node) {
    const tm_operand *w = &node->inputs[1];
    if (node->code != TM_OP_MATMUL || node->has_steps || node->inputs[0].plane_count || w->step_count)
        return false;
    for (uint32_t array = 0; array <= w->plane_count; array++)
        for (int d = 0; d < w->rank - 2; d++)
            if (tm_operand_array(w, array)->strides[d] && w->shape[d] > 1) return false;
    return !w->variables[w->rank - 1] && !w->variables[w->rank - 2] && tm_operand_elements(w);
}

static void take_projections(const fuser *f, cpu_step *step, const tm_operand *x) {
    for (int32_t index = f->first; index < end_of_reach(f) && step->part_count < CPU_PARTS; index++) {
        const tm_node *node = &f->program->nodes[index];
        if (!is_outside(f, step, index) || !is_projection(node) || !same_rows(&node->inputs[0], x)) continue;
        cpu_step trial = *step;
        trial.nodes[cpu_role(trial.part_count++, CPU_ROLE_MAIN)] = index;
        keep_if_sound(f, step, &trial);
    }
}

// Makes two parts one, if they are a GLU's gate and up.
static void take_glu(const fuser *f, cpu_step *step) {
    const int second = cpu_role(1, CPU_ROLE_MAIN);
    cpu_step trial = *step, other = *step;
    if (step->part_count != 2 || !follow(f, &trial, CPU_ROLE_MAIN, CPU_ROLE_GLU, TM_OP_GLU, 0) ||
        !follow(f, &other, second, CPU_ROLE_GLU, TM_OP_GLU, 0) ||
        trial.nodes[CPU_ROLE_GLU] != other.nodes[CPU_ROLE_GLU])
        return;
    const bool first_gates = trial.sides[CPU_ROLE_GLU];
    trial.nodes[first_gates ? CPU_ROLE_MAIN : CPU_ROLE_UP] = step->nodes[CPU_ROLE_MAIN];
    trial.nodes[first_gates ? CPU_ROLE_UP : CPU_ROLE_MAIN] = step->nodes[second];
    trial.nodes[second] = CPU_NO_NODE;
    trial.part_count = 1;
    keep_if_sound(f, step, &trial);
}

static cpu_step grow(const fuser *f) {
    const tm_node *first = &f->program->nodes[f->first], *source = first;
    const cpu_step single = cpu_step_of(first, f->first);
    cpu_step step = single;
    if (first->code == TM_OP_RMS_NORM) {
        step = cpu_step_of(&(tm_node){.code = TM_OP_MATMUL}, CPU_NO_NODE);
        step.part_count = 0;
        step.nodes[CPU_ROLE_NORM] = f->first;
        cpu_step scaled = step;
        if (follow(f, &scaled, CPU_ROLE_NORM, CPU_ROLE_SCALE, TM_OP_BINARY, TM_BINARY_MUL)) {
            step = scaled;
            source = node_in(f, &step, CPU_ROLE_SCALE);
        }
        const tm_temporary *normal = own_temporary(f, source);
        if (normal) take_projections(f, &step, &source->output);
        if (!step.part_count || normal->reads != (uint32_t)step.part_count) return single;
    } else if (is_projection(first)) {
        take_projections(f, &step, &first->inputs[0]);
    } else {
        return single;
    }
    take_glu(f, &step);
    for (int part = 0; part < step.part_count; part++) {
        cpu_step trial = step;
        if (follow(f, &trial, cpu_last_role(&step, part), cpu_role(part, CPU_ROLE_SUM), TM_OP_BINARY,
                   TM_BINARY_ADD))
            keep_if_sound(f, &step, &trial);
    }
    return step;
}

tm_status cpu_fuse(tm_program *program, cpu_step *out_steps, uint32_t *out_count) {
    fuser f = {.program = program, .step_of = malloc((program->node_count + 1) * sizeof *f.step_of)};
    if (!f.step_of) return TM_NO_HOST_MEMORY();
    for (uint32_t n = 0; n < program->node_count; n++) f.step_of[n] = WAITING;
    for (*out_count = 0; f.first < (int32_t)program->node_count; f.first++) {
        if (f.step_of[f.first] != WAITING) continue;
        const cpu_step step = out_steps[*out_count] = grow(&f);
        for (int role = 0; role < CPU_ROLES; role++) {
            const tm_node *node = node_in(&f, &step, role);
            if (node) f.step_of[step.nodes[role]] = *out_count;
            if (node && !is_stored(&step, role)) program->temporaries[node->output.index].fused = true;
        }
        ++*out_count;
    }
    const tm_status status = tm_program_place(program, f.step_of);
    free(f.step_of);
    return status;
}
