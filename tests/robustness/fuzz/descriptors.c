// Ops, plans and chains of views with any numbers in them. Whatever libtm accepts is run between pages that
// cannot be touched, and only the output's buffer can be written.
#include <tm/kit/math.h>

#include "fuzz.h"
#include "random_op.h"

enum { MOST_ELEMENTS = 1 << 15, MOST_WORK = 1 << 21, VARIABLES = 2 };

static tm_buffer *buffers[RANDOM_OPERANDS];

static void set_up(void) {
    for (int i = 0; i < RANDOM_OPERANDS && !buffers[i]; i++) {
        const tm_buffer_desc desc = guarded_memory(i == 0);
        HOLDS(desc.address && tm_buffer_create(context, &desc, &buffers[i]) == TM_OK);
    }
}

static void alter_word(void *words, size_t first_byte, size_t end_byte) {
    uint32_t word;
    char *at = (char *)words + random_between((int64_t)first_byte / 4, (int64_t)end_byte / 4 - 1) * 4;
    memcpy(&word, at, sizeof word);
    word = (uint32_t)any_number(word);
    memcpy(at, &word, sizeof word);
}

static void alter(int64_t *value) {
    *value = any_number(*value);
}

static void alter_plane(tm_plane *plane, int64_t d) {
    switch (random_between(0, 4)) {
    case 0: alter((int64_t *)&plane->offset); break;
    case 1: alter(&plane->group[d]); break;
    case 2: alter(&plane->strides[d]); break;
    case 3: plane->type = any_known_type(); break;
    default: alter_word(plane, offsetof(tm_plane, role), offsetof(tm_plane, buffer));
    }
}

static void alter_transform(tm_transform *t, int64_t d) {
    int64_t *fields[] = {&t->start,          &t->shape[d],     &t->strides[d],
                         &t->valid_begin[d], &t->valid_end[d], (int64_t *)&t->fill};
    if (random_between(0, 7))
        alter(fields[random_between(0, COUNT(fields) - 1)]);
    else
        t->rank = (uint32_t)any_number(t->rank);
}

// A length that must be equal in several operands passes only if it changes in all.
static void alter_length(random_op *sample, int64_t from) {
    const int64_t to = any_number(from);
    const uint8_t variable = (uint8_t)PICK(0, 0, 1, VARIABLES);
    for (tm_tensor *tensor = sample->tensors; tensor < sample->tensors + RANDOM_OPERANDS; tensor++)
        for (int d = 0; d < TM_MAX_RANK; d++) {
            if (tensor->shape[d] != from) continue;
            tensor->variables[d] = variable;
            if (!variable) tensor->shape[d] = to;
        }
}

// Pointers, and the counts and sizes that say how far they lead, stay true: no check could tell otherwise.
static void alter_op(random_op *sample) {
    const int64_t operand = random_between(0, sample->op.input_count), d = PICK(0, 1, 2, 3, 0, 1, 2, 7);
    tm_tensor *tensor = &sample->tensors[operand];
    random_parts *parts = &sample->parts[operand];
    switch (random_between(0, 11)) {
    case 0: alter((int64_t *)&tensor->offset); break;
    case 1: alter(&tensor->shape[d]); break;
    case 2: alter(&tensor->strides[d]); break;
    case 3: tensor->type = any_known_type(); break;
    case 4: alter_word(tensor, offsetof(tm_tensor, type), offsetof(tm_tensor, buffer)); break;
    case 5: alter_plane(&parts->planes[random_between(0, (int64_t)tensor->plane_count - 1)], d); break;
    case 6:
        alter_transform(&parts->transforms[random_between(0, (int64_t)tensor->transform_count - 1)], d);
        break;
    case 7: alter_word(&sample->params.unary, sizeof(uint32_t), tm_max(sample->params.unary.size, 8)); break;
    case 8: sample->op.code = (tm_opcode)random_between(0, 31); break;
    case 9: sample->op.input_count = (uint32_t)random_between(0, sample->op.input_count); break;
    default: alter_length(sample, tensor->shape[d]);
    }
}

// With strides of 0 an op may be of any size, and take any time. Empty dimensions count as 1.
static bool is_small(const tm_node *node) {
    tm_access accesses[TM_NODE_ACCESSES];
    int64_t longest = 1;
    for (int i = tm_node_accesses(node, accesses) - 1; i >= 0; i--) {
        int64_t count = 1;
        for (int d = 0; d < accesses[i].array->rank; d++) {
            longest = tm_max(longest, accesses[i].array->shape[d]);
            if (__builtin_mul_overflow(count, tm_max(accesses[i].array->shape[d], 1), &count)) return false;
        }
        if (count > MOST_ELEMENTS) return false;
    }
    return tm_operand_elements(&node->output) * longest <= MOST_WORK;
}

static bool run_as_plan(random_op *sample) {
    tm_binding bindings[RANDOM_OPERANDS];
    const tm_binding *slots[RANDOM_OPERANDS];
    int64_t values[VARIABLES];
    for (int v = 0; v < VARIABLES; v++) values[v] = random_between(-1, 6);
    for (uint32_t i = 0; i < RANDOM_OPERANDS; i++) {
        const uint64_t offset = random_between(0, 7) ? 0 : (uint64_t)any_number(0);
        bindings[i] = (tm_binding){.size = sizeof bindings[i], .buffer = buffers[i], .offset = offset};
        slots[i] = &bindings[i];
        if (random_between(0, 1)) continue;
        sample->tensors[i].storage = i || random_between(0, 1) ? TM_STORAGE_EXTERNAL : TM_STORAGE_TEMPORARY;
        sample->tensors[i].index = i;
    }
    // Only the first slot can be written.
    sample->tensors[0].index = 0;
    for (int p = 0; p < TM_MAX_PLANES; p++) sample->parts[0].planes[p].index = 0;
    const tm_plan_desc desc = {.size = sizeof desc,
                               .op_count = 1,
                               .ops = (const tm_op *[]){&sample->op},
                               .slot_count = RANDOM_OPERANDS,
                               .temporary_count = 1,
                               .variable_count = VARIABLES};
    const tm_run run = {sizeof run, RANDOM_OPERANDS, VARIABLES, 0, slots, values, NULL};
    tm_needs needs = {.size = sizeof needs};
    tm_plan *plan;
    if (!accepted(tm_plan_create(context, &desc, &needs, &plan))) return false;
    const bool ran = needs.scratch_bytes <= MOST_WORK && accepted(tm_plan_run(context, stream, plan, &run));
    tm_plan_destroy(context, plan);
    return ran;
}

static bool try_op(bool in_plan) {
    random_op sample;
    const int64_t changes = PICK(0, 0, 1, 1, 1, 2, 3, 6);
    random_op_make(buffers, GUARDED_BYTES, &sample);
    for (int64_t i = 0; i < changes; i++) alter_op(&sample);
    if (!accepted(tm_supports(context, &sample.op, NULL))) return false;
    tm_context_info info = {.size = sizeof info};
    tm_node_room room;
    tm_node node;
    HOLDS(tm_context_describe(context, &info) == TM_OK);
    HOLDS(!tm_node_read((tm_target){info.backend, info.device}, TM_SCOPE_SHAPE, &sample.op, &room, &node));
    if (!is_small(&node)) return false;
    return in_plan ? run_as_plan(&sample) : accepted(tm_submit(context, stream, &sample.op, NULL));
}

static int64_t argument(int64_t most) {
    return random_between(0, 7) ? random_between(0, most) : any_number(most);
}

static tm_status change_view(tm_array *view) {
    tm_array_info info = {.size = sizeof info};
    HOLDS(tm_array_describe(view, &info) == TM_OK);
    const uint32_t d = (uint32_t)argument((int64_t)info.rank - 1), count = (uint32_t)random_between(0, 3);
    const int64_t length = info.shape[d % TM_MAX_RANK], a = argument(length), b = argument(length);
    int64_t lengths[TM_MAX_RANK + 3] = {a, a > 0 ? length / a : b, 1};
    uint32_t order[TM_MAX_RANK];
    switch (random_between(0, 8)) {
    case 0: return tm_view_slice(view, d, a, b, random_between(0, 1) ? argument(2) : -1);
    case 1: return tm_view_freeze(view, d, a);
    case 2:
        for (uint32_t i = 0; i < info.rank; i++) order[i] = (i + d) % (info.rank + (count == 3));
        return tm_view_permute(view, info.rank, order);
    case 3: return tm_view_merge(view, d, (uint32_t)argument(3));
    case 4: return tm_view_unmerge(view, d, count, lengths);
    case 5:
        memcpy(lengths + count, info.shape, sizeof info.shape);
        return tm_view_broadcast(view, info.rank + count, lengths);
    case 6: return tm_view_window(view, d, a, b);
    case 7: return tm_view_pad(view, d, a, b, (double)argument(3));
    default: return tm_view_reinterpret(view, any_known_type());
    }
}

static bool try_views(void) {
    random_op sample;
    random_op_make(buffers, GUARDED_BYTES, &sample);
    const int64_t operand = random_between(0, 1);
    tm_array *view;
    if (!accepted(tm_array_wrap(context, &sample.tensors[operand], &view))) return false;
    for (int64_t changes = random_between(0, 16); changes > 0; changes--) (void)accepted(change_view(view));
    static float values[MOST_ELEMENTS];
    tm_array_info info = {.size = sizeof info};
    HOLDS(tm_array_describe(view, &info) == TM_OK);
    const uint64_t bytes = (uint64_t)info.elements * sizeof *values;
    const bool ran = info.elements <= MOST_ELEMENTS &&
                     accepted(operand ? tm_array_read(stream, view, TM_TYPE_F32, values, bytes)
                                      : tm_array_write(stream, view, TM_TYPE_F32, values, bytes));
    tm_array_destroy(view);
    return ran;
}

bool fuzz_trial(void) {
    set_up();
    const int64_t kind = random_between(0, 2);
    const bool ran = kind == 2 ? try_views() : try_op(kind);
    (void)accepted(tm_stream_wait(context, stream));
    return ran;
}
