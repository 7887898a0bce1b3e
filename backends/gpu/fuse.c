// Each rule grows a step from its first op, and keeps an addition only if the result is still `legal`.
#include "fuse.h"

#include <stdlib.h>

#include "draft.h"
#include "emit.h"
#include "kernels/rotate_args.h"

// Whether the op in this role hands its result on inside the step, so that it never reaches memory.
static bool is_inner(const gpu_step *step, int role) {
    if (step->kind >= STEP_ROUTER) return step->inner >> role & 1;
    if (role < ROLE_MAIN) return step->kind == STEP_PRODUCTS || role == ROLE_NORM;
    for (int later = role + 1; (later - ROLE_MAIN) % PART_ROLES; later++)
        if (step->nodes[later] != NO_NODE) return true;
    return false;
}

// A step's ops run at once.
static bool legal(const gpu_planner *p, const gpu_step *step) {
    for (int role = 0; role < STEP_ROLES; role++) {
        const int32_t index = step->nodes[role];
        if (index == NO_NODE) continue;
        const tm_node *node = node_at(p, index);
        if (!may_move_up(p, step, index)) return false;
        for (int other = 0; other < STEP_ROLES && !is_inner(step, role); other++)
            if (other != role && step->nodes[other] != NO_NODE &&
                tm_node_clobbers(node, node_at(p, step->nodes[other])))
                return false;
    }
    return true;
}

static bool adopt(const gpu_planner *p, gpu_step *step, const gpu_step *grown) {
    if (!legal(p, grown)) return false;
    *step = *grown;
    return true;
}

static bool varies(const tm_operand *operand) {
    for (int d = 0; d < operand->rank; d++)
        if (operand->variables[d]) return true;
    return false;
}

static bool same_dense_elements(const tm_operand *a, const tm_operand *b) {
    return a->type == b->type && a->layout == b->layout &&
           memcmp(&a->region, &b->region, sizeof a->region) == 0 && tm_operand_is_dense(a) &&
           tm_operand_is_dense(b);
}

// The same rows in the same order, though the leading dimensions may be grouped differently.
static bool same_rows(const tm_operand *a, const tm_operand *b) {
    return tm_operand_same_view(a, b) ||
           (same_dense_elements(a, b) && tm_length(a, 0) == tm_length(b, 0) && !varies(a) && !varies(b));
}

// How many operands read an op's result, or 0 unless it is in a temporary that nothing else writes.
static uint32_t private_reads(const gpu_planner *p, int32_t index) {
    const tm_operand *output = &node_at(p, index)->output;
    if (output->storage != TM_STORAGE_TEMPORARY || !output->region.end) return 0;
    const tm_temporary *temporary = &p->program->temporaries[output->index];
    return temporary->writes == 1 ? temporary->reads : 0;
}

// The one op that reads a result, if it has this code and is in reach.
static int32_t sole_reader(const gpu_planner *p, int32_t index, tm_opcode code) {
    if (private_reads(p, index) != 1) return NO_NODE;
    const int32_t reader = (int32_t)p->program->temporaries[node_at(p, index)->output.index].reader;
    return reader < window_end(p) && p->step_of[reader] == UNPLACED && node_at(p, reader)->code == code &&
                   !node_at(p, reader)->has_steps
               ? reader
               : NO_NODE;
}

// Puts the binary op that takes the result of op `index` in `role`. Returns its other input, or NULL.
static const tm_operand *chain_binary(const gpu_planner *p, gpu_step *step, int32_t index,
                                      tm_binary_function function, int role) {
    const int32_t reader = sole_reader(p, index, TM_OP_BINARY);
    if (reader == NO_NODE || has(step, reader) || node_at(p, reader)->binary.function != function) return NULL;
    for (uint32_t input = 0; input < 2; input++) {
        if (!same_rows(&node_at(p, index)->output, &node_at(p, reader)->inputs[input])) continue;
        step->nodes[role] = reader;
        step->chained_second |= input << role;
        return &node_at(p, reader)->inputs[1 - input];
    }
    return NULL;
}

// ---- Matmuls ----

// Whether one kernel can multiply both with one 16-bit copy of x.
static bool go_together(const tm_operand *a, const tm_operand *b) {
    return (a->type == TM_TYPE_BF16) == (b->type == TM_TYPE_BF16) && !a->plane_count == !b->plane_count;
}

// Makes op `index` a part, if it multiplies `x` and suits the step's other parts.
static bool add_product(const gpu_planner *p, gpu_step *step, int32_t index, const tm_operand *x) {
    const tm_node *node = node_at(p, index);
    if (step->part_count == GPU_MAX_PARTS || !is_free(p, step, index) || !gpu_is_product(node) ||
        !same_rows(x, &node->inputs[0]))
        return false;
    if (step->part_count && !go_together(&node->inputs[1], &node_at(p, step->nodes[ROLE_MAIN])->inputs[1]))
        return false;
    gpu_step grown = *step;
    grown.nodes[part_role(grown.part_count++, ROLE_MAIN)] = index;
    return adopt(p, step, &grown);
}

static void add_glu(const gpu_planner *p, gpu_step *step) {
    if (step->part_count != 2) return;
    const int32_t a = step->nodes[part_role(0, ROLE_MAIN)], b = step->nodes[part_role(1, ROLE_MAIN)];
    const int32_t reader = sole_reader(p, a, TM_OP_GLU);
    if (reader == NO_NODE || reader != sole_reader(p, b, TM_OP_GLU)) return;
    const tm_node *glu = node_at(p, reader);
    const bool a_gates = same_rows(&node_at(p, a)->output, &glu->inputs[0]);
    gpu_step grown = *step;
    grown.part_count = 1;
    grown.nodes[part_role(1, ROLE_MAIN)] = NO_NODE;
    grown.nodes[ROLE_MAIN] = a_gates ? a : b;
    grown.nodes[ROLE_UP] = a_gates ? b : a;
    grown.nodes[ROLE_GLU] = reader;
    const tm_node *gate = node_at(p, grown.nodes[ROLE_MAIN]), *up = node_at(p, grown.nodes[ROLE_UP]);
    if (same_rows(&gate->output, &glu->inputs[0]) && same_rows(&up->output, &glu->inputs[1]) &&
        gpu_decoder_of(gate) == gpu_decoder_of(up) && gpu_is_fused_glu(glu) && gpu_is_rows(&glu->output))
        adopt(p, step, &grown);
}

static void add_addend(const gpu_planner *p, gpu_step *step, int part) {
    const int32_t glu = step->nodes[part_role(part, ROLE_GLU)];
    const int role = part_role(part, ROLE_LAST);
    gpu_step grown = *step;
    const tm_operand *addend = chain_binary(
        p, &grown, glu != NO_NODE ? glu : step->nodes[part_role(part, ROLE_MAIN)], TM_BINARY_ADD, role);
    if (addend && gpu_is_rows(addend) && gpu_is_rows(&node_at(p, grown.nodes[role])->output))
        adopt(p, step, &grown);
}

static void add_products(const gpu_planner *p, gpu_step *step, const tm_operand *x) {
    for (int32_t index = p->first; index < window_end(p); index++) add_product(p, step, index, x);
}

static void add_endings(const gpu_planner *p, gpu_step *step) {
    add_glu(p, step);
    for (int part = 0; part < step->part_count; part++) add_addend(p, step, part);
}

// ---- Norms ----

static bool grow_from_norm(const gpu_planner *p, gpu_step *out_step) {
    const tm_node *norm = node_at(p, p->first);
    gpu_step scaled = empty_step(STEP_NORM), step = empty_step(STEP_PRODUCTS);
    scaled.nodes[ROLE_NORM] = step.nodes[ROLE_NORM] = p->first;
    const tm_operand *weight = tm_operand_present(&norm->inputs[1])
                                   ? NULL
                                   : chain_binary(p, &scaled, p->first, TM_BINARY_MUL, ROLE_SCALE);
    if (weight) {
        step = scaled;
        step.kind = STEP_PRODUCTS;
    }
    const int32_t last = weight ? scaled.nodes[ROLE_SCALE] : p->first;
    const uint32_t reads = private_reads(p, last);
    if (reads && gpu_is_rows(&norm->inputs[0]) && is_one_row(weight ? weight : &norm->inputs[1])) {
        add_products(p, &step, &node_at(p, last)->output);
        if (reads == (uint32_t)step.part_count) {
            add_endings(p, &step);
            *out_step = step;
            return true;
        }
    }
    return weight && weight->rank == norm->output.rank &&
           memcmp(weight->shape, norm->output.shape, (size_t)weight->rank * sizeof *weight->shape) == 0 &&
           adopt(p, out_step, &scaled);
}

// ---- RoPE and cache writes ----

// A scatter of floats into one table.
static bool is_cache_write(const tm_node *node) {
    const tm_operand *table = &node->output;
    if (node->code != TM_OP_SCATTER || tm_format_of(table->type).kind != TM_CLASS_FLOAT ||
        tm_format_of(node->inputs[0].type).kind != TM_CLASS_FLOAT || table->type == node->inputs[0].type)
        return false;
    for (int d = 0; d < table->rank - 2; d++)
        if (table->shape[d] != 1 || table->variables[d]) return false;
    return tm_length(table, 0) < 1 << 30;
}

// Alone, a row that is not whole heads would go to one wave, which is slow for all but a few elements.
static bool is_lone_cache_write(const tm_node *node) {
    enum { FEW_ELEMENTS = 1 << 18 };
    return is_cache_write(node) && (tm_length(&node->output, 0) % ROTATE_PLAIN_COLUMNS == 0 ||
                                    tm_operand_elements(&node->inputs[0]) < FEW_ELEMENTS);
}

// Whether the scatter's rows are the RoPE's tokens.
static bool scatters_tokens(const tm_node *rope, const tm_node *scatter) {
    const tm_operand *heads = &rope->output, *rows = &scatter->inputs[0];
    for (int d = 0; d < heads->rank; d++)
        if (heads->variables[d] != (d == heads->rank - 3 ? rows->variables[rows->rank - 2] : 0)) return false;
    return is_cache_write(scatter) && same_dense_elements(heads, rows) && !rows->variables[rows->rank - 1] &&
           tm_length(heads, 2) == tm_length(rows, 1) &&
           tm_length(heads, 1) * tm_length(heads, 0) == tm_length(rows, 0);
}

// Puts a norm of each head, and its weight, in a part. Returns the RoPE that alone reads the result, or
// NO_NODE.
static int32_t add_head_norm(const gpu_planner *p, gpu_step *step, int part, int32_t index) {
    const tm_node *norm = node_at(p, index);
    const int scale = part_role(part, ROLE_HEAD_SCALE);
    step->nodes[part_role(part, ROLE_HEAD_NORM)] = index;
    const tm_operand *weight =
        tm_operand_present(&norm->inputs[1]) ? NULL : chain_binary(p, step, index, TM_BINARY_MUL, scale);
    const int32_t last = weight ? step->nodes[scale] : index, rope = sole_reader(p, last, TM_OP_ROPE);
    if (rope == NO_NODE || !is_one_row(weight ? weight : &norm->inputs[1])) return NO_NODE;
    const tm_operand *heads = &node_at(p, rope)->inputs[0];
    // The norm of one token's heads may lack the leading lengths of 1.
    const bool one_token = norm->output.rank == 2 &&
                           tm_operand_elements(heads) == tm_length(heads, 1) * tm_length(heads, 0) &&
                           !varies(heads);
    const int rank = norm->output.rank, missing = one_token ? heads->rank - 2 : 0;
    return gpu_same_elements(&node_at(p, last)->output, heads) && heads->rank == rank + missing &&
                   memcmp(heads->shape + missing, norm->output.shape, (size_t)rank * sizeof *heads->shape) == 0
               ? rope
               : NO_NODE;
}

static void add_rotation(const gpu_planner *p, gpu_step *step, int32_t index) {
    if (step->part_count == GPU_MAX_PARTS || !is_free(p, step, index)) return;
    gpu_step grown = *step;
    const int part = grown.part_count++;
    if (node_at(p, index)->code == TM_OP_RMS_NORM) index = add_head_norm(p, &grown, part, index);
    if (index == NO_NODE) return;
    const tm_node *node = node_at(p, index);
    if (node->code != TM_OP_ROPE && !is_lone_cache_write(node)) return;
    grown.nodes[part_role(part, node->code == TM_OP_ROPE ? ROLE_ROPE : ROLE_LAST)] = index;
    if (!adopt(p, step, &grown) || node->code != TM_OP_ROPE) return;
    const int32_t scatter = sole_reader(p, index, TM_OP_SCATTER);
    grown.nodes[part_role(part, ROLE_LAST)] = scatter;
    if (scatter != NO_NODE && scatters_tokens(node, node_at(p, scatter))) adopt(p, step, &grown);
}

static gpu_step grow_step(const gpu_planner *p) {
    const tm_node *node = node_at(p, p->first);
    gpu_step step = empty_step(STEP_ROTATE);
    add_rotation(p, &step, p->first);
    for (int32_t index = p->first + 1; step.part_count && index < window_end(p); index++)
        add_rotation(p, &step, index);
    if (step.part_count || gpu_grow_mixture(p, &step)) return step;
    step.kind = STEP_PRODUCTS;
    if (node->code == TM_OP_RMS_NORM && grow_from_norm(p, &step)) return step;
    if (gpu_is_product(node)) {
        add_products(p, &step, &node->inputs[0]);
        add_endings(p, &step);
    } else {
        step.kind = STEP_SINGLE;
        step.nodes[ROLE_MAIN] = p->first;
    }
    return step;
}

tm_status gpu_fuse(tm_program *program, gpu_step *out_steps, uint32_t *out_count) {
    gpu_planner p = {program, malloc((program->node_count + 1) * sizeof *p.step_of), 0};
    if (!p.step_of) return TM_NO_HOST_MEMORY();
    memset(p.step_of, 0xff, (program->node_count + 1) * sizeof *p.step_of);
    uint32_t count = 0;
    for (; p.first < (int32_t)program->node_count; p.first++) {
        if (p.step_of[p.first] != UNPLACED) continue;
        const gpu_step step = grow_step(&p);
        for (int role = 0; role < STEP_ROLES; role++) {
            if (step.nodes[role] == NO_NODE) continue;
            p.step_of[step.nodes[role]] = count;
            if (is_inner(&step, role))
                program->temporaries[node_at(&p, step.nodes[role])->output.index].fused = true;
        }
        out_steps[count++] = step;
    }
    *out_count = count;
    const tm_status status = tm_program_place(program, p.step_of);
    free(p.step_of);
    return status;
}
