#include "random_op.h"

#include <sys/mman.h>

#include <tm/kit/math.h>

#define SHAPED(type, ...) TENSOR(NULL, (tm_type)(type), __VA_ARGS__)
#define FLOATS(...) SHAPED(PICK(TM_TYPE_F32, TM_TYPE_F16, TM_TYPE_BF16), __VA_ARGS__)
#define TYPE_OF(id, ...) TM_TYPE_##id,
#define INDICES(...) SHAPED(PICK(TM_TYPE_I32, TM_TYPE_I64), __VA_ARGS__)

static uint32_t set_operands(random_op *out, const tm_tensor *tensors, size_t count) {
    memcpy(out->tensors, tensors, count * sizeof *tensors);
    return (uint32_t)count - 1;
}
#define OPERANDS(...) set_operands(out, (tm_tensor[]){__VA_ARGS__}, COUNT(((tm_tensor[]){__VA_ARGS__})))

static tm_type any_element_type(void) {
    static const tm_type types[] = {TM_ELEMENT_TYPES(TYPE_OF)};
    return types[random_between(0, COUNT(types) - 1)];
}

static tm_type any_type(void) {
    static const tm_type blocks[] = {TM_BLOCK_FORMATS(TYPE_OF)};
    return PICK(0, 1) ? blocks[random_between(0, COUNT(blocks) - 1)] : any_element_type();
}

// Returns the count of inputs.
static uint32_t shape_data_op(tm_opcode code, int64_t a, int64_t b, int64_t n, random_op *out) {
    const tm_type x = any_element_type(), y = any_element_type();
    const uint32_t function = (uint32_t)random_between(1, TM_REDUCE_MAX_ABS);
    tm_node *p = &out->params;
    switch (code) {
    case TM_OP_QUANTIZE:
        p->quantize = (tm_quantize_params){sizeof p->quantize, 0, (uint32_t)PICK(0, 0, 1)};
        return OPERANDS(SHAPED(y, a, b, n), FLOATS(a, b, n));
    case TM_OP_REDUCE:
        p->reduce = (tm_reduce_params){sizeof p->reduce, function};
        return OPERANDS(SHAPED(y, a, function % 2 ? 1 : b, function % 3 ? 1 : n), SHAPED(x, a, b, n));
    case TM_OP_SCAN:
        p->scan = (tm_scan_params){sizeof p->scan, function, (uint32_t)PICK(0, 1, 2), (uint32_t)PICK(0, 1)};
        return OPERANDS(SHAPED(y, a, b, n), SHAPED(x, a, b, n));
    default:
        p->compare = (tm_compare_params){sizeof p->compare, (uint32_t)random_between(1, TM_COMPARE_ULPS), 0};
        return OPERANDS(SHAPED(TM_TYPE_I64, 2), SHAPED(x, a, b, n), SHAPED(x, b, 1));
    }
}

static uint32_t shape_paged_op(tm_opcode code, int64_t heads, int64_t size, int64_t tokens, random_op *out) {
    const int64_t pages = random_between(1, 19), slots = PICK(1, 3, 16), sequences = PICK(tokens, 1, 2);
    const tm_tensor cache = SHAPED(PICK(TM_TYPE_F16, TM_TYPE_F32, TM_TYPE_E4M3), pages, slots, heads, size);
    if (code == TM_OP_PAGED_WRITE) return OPERANDS(cache, FLOATS(tokens, heads, size), INDICES(tokens));
    tm_paged_attention_params *p = &out->params.paged;
    *p = (tm_paged_attention_params){sizeof *p, (uint32_t)PICK(0, TM_ATTENTION_CAUSAL), 1,
                                     .window = (uint32_t)PICK(0, 3)};
    const tm_tensor list = SHAPED(TM_TYPE_I32, sequences);
    return OPERANDS(FLOATS(tokens, 2, size), FLOATS(tokens, 2, size), cache, cache,
                    SHAPED(TM_TYPE_I32, sequences, PICK(1, 7)), list, list, FLOATS(2)) -
           (uint32_t)PICK(0, sequences == tokens ? 2 : 1);
}

static uint32_t shape_op(tm_opcode code, random_op *out) {
    const tm_type stored = any_type();
    const int64_t a = random_between(1, 2), b = random_between(1, 6), n = random_between(1, 19);
    const int64_t block = tm_format_of(stored).elements, c = block * random_between(1, block == 1 ? 40 : 2);
    tm_node *p = &out->params;
    switch (code) {
    case TM_OP_COPY:
        return PICK(0, 1) ? OPERANDS(SHAPED(any_element_type(), a, b, c), SHAPED(stored, b, c))
                          : OPERANDS(SHAPED(stored, a, b, c), FLOATS(b, c));
    case TM_OP_UNARY:
    case TM_OP_GLU:
        p->unary = (tm_unary_params){sizeof p->unary, (uint32_t)random_between(1, TM_UNARY_GELU_TANH), 0, 0};
        return OPERANDS(FLOATS(a, b, n), FLOATS(a, b, n), FLOATS(b, 1)) - (code == TM_OP_UNARY);
    case TM_OP_BINARY:
        p->binary = (tm_binary_params){sizeof p->binary, (uint32_t)random_between(1, TM_BINARY_DIV)};
        return OPERANDS(FLOATS(a, b, n), FLOATS(a, 1, n), FLOATS(n));
    case TM_OP_RMS_NORM: return OPERANDS(FLOATS(a, b, n), FLOATS(a, b, n), FLOATS(n));
    case TM_OP_ROPE:
        p->rope = (tm_rope_params){.size = sizeof p->rope,
                                   .pairing = (uint32_t)PICK(0, 1),
                                   .rotary_dims = 2 * (uint32_t)b,
                                   .base = 100,
                                   .scale = 1};
        return OPERANDS(FLOATS(n, a, 12), FLOATS(n, a, 12), INDICES(n), SHAPED(TM_TYPE_F32, b));
    case TM_OP_SOFTMAX: return OPERANDS(FLOATS(a, b, n), FLOATS(a, b, n), FLOATS(b, n), FLOATS(a, 1));
    case TM_OP_GATHER: return OPERANDS(FLOATS(a, b, c), SHAPED(stored, n, c), INDICES(a, b));
    case TM_OP_SCATTER: return OPERANDS(SHAPED(stored, a, n, c), FLOATS(a, b, c), INDICES(b));
    case TM_OP_MATMUL:
        p->matmul = (tm_matmul_params){sizeof p->matmul, (uint32_t)PICK(TM_PRECISION_F32, TM_PRECISION_INT8)};
        return OPERANDS(FLOATS(a, b, n), FLOATS(a, b, c), SHAPED(stored, PICK(1, a), n, c));
    case TM_OP_ATTENTION:
        p->attention = (tm_attention_params){sizeof p->attention, (uint32_t)PICK(0, TM_ATTENTION_CAUSAL), 1, 0};
        return OPERANDS(FLOATS(1, 2, b, c), FLOATS(1, 2, b, c), SHAPED(stored, 1, a, n, c),
                        SHAPED(stored, 1, a, n, c), FLOATS(b, n), FLOATS(2));
    case TM_OP_EXPERT_MATMUL:
        p->matmul = (tm_matmul_params){sizeof p->matmul, (uint32_t)PICK(TM_PRECISION_F32, TM_PRECISION_INT8)};
        return OPERANDS(FLOATS(a, b, n), FLOATS(a, PICK(1, b), c), SHAPED(stored, 2, n, c), INDICES(a, b));
    case TM_OP_TOP_K: return OPERANDS(INDICES(a, b), FLOATS(a, n));
    case TM_OP_PAGED_ATTENTION:
    case TM_OP_PAGED_WRITE: return shape_paged_op(code, a, b, n, out);
    default: return shape_data_op(code, a, b, n, out);
    }
}

static void place(tm_tensor *tensor, int64_t bytes) {
    const int64_t size = tm_bytes_of(tensor->type, tensor->shape[0] * tensor->strides[0]);
    tensor->offset = (uint64_t)PICK(0, bytes - size);
    if (random_between(0, 3)) return;
    const int64_t d = random_between(0, tensor->rank - 1);
    if (d == tensor->rank - 1 && tm_format_of(tensor->type).elements > 1) return;
    tensor->offset += (uint64_t)tm_bytes_of(tensor->type, (tensor->shape[d] - 1) * tensor->strides[d]);
    tensor->strides[d] *= -1;
}

static void add_planes(tm_tensor *tensor, random_parts *parts, bool computed, int64_t bytes) {
    const tm_plane *scale = random_plane_add(tensor, parts, TM_PLANE_SCALE,
                                             (tm_type)PICK(TM_TYPE_E8M0, TM_TYPE_E4M3, TM_TYPE_F32), NULL);
    if (!PICK(0, 1, 2))
        random_plane_add(tensor, parts, TM_PLANE_ZERO_POINT, (tm_type)PICK(TM_TYPE_U4, TM_TYPE_F16), scale);
    if (!computed && PICK(0, 1)) random_plane_add(tensor, parts, TM_PLANE_GROUP_INDEX, TM_TYPE_I32, NULL);
    // Each hugs the end of the buffer that the data leaves free, or follows the plane before it.
    int64_t used = 0;
    for (tm_plane *plane = parts->planes; plane < parts->planes + tensor->plane_count; plane++) {
        const int64_t size =
            tm_bytes_of(plane->type, tm_ceil_div(tensor->shape[0], plane->group[0]) * plane->strides[0]);
        plane->offset = (uint64_t)(tensor->offset > (uint64_t)bytes / 2 ? used : bytes - used - size);
        used += tm_round_up(size, sizeof(float));
    }
}

// Operand 0 is the output.
static void add_parts(tm_opcode code, uint32_t operand, int64_t bytes, random_op *out) {
    tm_tensor *tensor = &out->tensors[operand];
    random_parts *parts = &out->parts[operand];
    if (code >= TM_OP_PAGED_ATTENTION && tensor->rank == 4 && PICK(0, 1)) {
        const tm_plane by_head = {.group = {tensor->shape[0], tensor->shape[1], PICK(1, 2), tensor->shape[3]}};
        random_plane_add(tensor, parts, TM_PLANE_SCALE, TM_TYPE_F32, &by_head)->offset =
            tensor->offset ? 0 : (uint64_t)bytes - 2 * sizeof(float);
    }
    const bool computed = code == TM_OP_QUANTIZE && operand == 0;
    const bool decoded =
        operand > 0 && (code == TM_OP_COPY || code == TM_OP_MATMUL || (code == TM_OP_GATHER && operand == 1) ||
                        (code == TM_OP_EXPERT_MATMUL && operand == 2));
    if (computed || (decoded && !tm_is_block(tensor->type) && PICK(0, 1)))
        add_planes(tensor, parts, computed, bytes);
    if (computed || (code > TM_OP_GLU && code < TM_OP_QUANTIZE) || code > TM_OP_COMPARE || PICK(0, 1)) return;
    if (PICK(0, 1)) random_transform_add(tensor, parts, NULL);
    random_transform_add(tensor, parts, tensor);
}

// Sums are unsigned, so that they wrap.
static void nudge(int64_t *value, uint64_t step) {
    *value = (int64_t)((uint64_t)*value + step);
}

static void spoil_parts(const tm_tensor *tensor, random_parts *parts, int64_t d, uint64_t step) {
    if (tensor->plane_count && (!tensor->transform_count || PICK(0, 1))) {
        tm_plane *plane = &parts->planes[random_between(0, tensor->plane_count - 1)];
        int64_t *fields[] = {(int64_t *)&plane->offset, &plane->group[d], &plane->strides[d]};
        nudge(fields[random_between(0, COUNT(fields) - 1)], step);
        return;
    }
    tm_transform *t = &parts->transforms[random_between(0, tensor->transform_count - 1)];
    int64_t *fields[] = {&t->start, &t->strides[d], &t->valid_begin[d], &t->valid_end[d]};
    nudge(fields[random_between(0, COUNT(fields) - 1)], step);
}

static void spoil(tm_tensor *tensor, random_parts *parts) {
    const int64_t d = random_between(0, tensor->rank ? (tensor->rank - 1) % TM_MAX_RANK : 0);
    const uint64_t step = (uint64_t)PICK(1, -1, 2, -2, 4, -4, 32, -32, 256, -256, INT64_C(1) << 32,
                                         INT64_C(1) << 47, INT64_C(1) << 62, INT64_MAX, INT64_MIN);
    if ((tensor->plane_count || tensor->transform_count) && PICK(0, 1)) {
        spoil_parts(tensor, parts, d, step);
        return;
    }
    switch (random_between(0, 7)) {
    case 0: tensor->offset += step; break;
    case 1: nudge(&tensor->shape[d], step); break;
    case 2: nudge(&tensor->strides[d], step); break;
    case 3: tensor->strides[d] = PICK(0, (int64_t)step); break;
    case 4: tensor->shape[d] = PICK(0, 1); break;
    case 5: tensor->rank = (uint32_t)random_between(0, TM_MAX_RANK + 1); break;
    case 6: tensor->layout = TM_LAYOUT_PACKED; break;
    default: tensor->type = any_type();
    }
}

void random_op_make(tm_buffer *const *buffers, int64_t bytes, random_op *out) {
    memset(out, 0, sizeof *out);
    const tm_opcode code = (tm_opcode)random_between(TM_OP_COPY, TM_OP_PAGED_WRITE);
    const uint32_t inputs = shape_op(code, out);
    for (uint32_t i = 0; i <= inputs; i++) {
        out->operands[i] = &out->tensors[i];
        out->tensors[i].buffer = buffers[i];
        place(&out->tensors[i], bytes);
        add_parts(code, i, bytes, out);
    }
    for (int64_t flaws = random_between(0, 3); flaws > 0; flaws--) {
        const int64_t operand = random_between(0, inputs);
        spoil(&out->tensors[operand], &out->parts[operand]);
    }
    out->op = make_op(code, out->params.unary.size ? &out->params.unary : NULL, inputs, out->operands);
}

tm_buffer_desc guarded_memory(bool writable) {
    enum { GUARD = 1 << 20 };
    tm_buffer_desc desc = {.size = sizeof desc, .bytes = GUARDED_BYTES, .flags = TM_BUFFER_IMPORT};
    uint8_t *start = mmap(NULL, GUARDED_BYTES + 2 * GUARD, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED || mprotect(start + GUARD, GUARDED_BYTES, PROT_READ | PROT_WRITE)) return desc;
    // Read as indices, these are in and just outside the tables.
    unsigned short seed[3] = {0};
    for (size_t i = 0; i < GUARDED_BYTES / sizeof(int64_t); i++)
        ((int64_t *)(start + GUARD))[i] = nrand48(seed) % 21 - 1;
    if (writable || mprotect(start + GUARD, GUARDED_BYTES, PROT_READ) == 0)
        desc.address = (uintptr_t)start + GUARD;
    return desc;
}
