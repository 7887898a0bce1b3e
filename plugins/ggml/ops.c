#include "ops.h"

#include <math.h>
#include <stdatomic.h>
#include <string.h>

#include "shape.h"

#define COUNT(array) (sizeof(array) / sizeof *(array))
#define EMIT(self, code, params, output, ...)                                                                  \
    emit(self, code, params, output, (const tm_tensor[]){__VA_ARGS__},                                         \
         sizeof((const tm_tensor[]){__VA_ARGS__}) / sizeof(tm_tensor))

static void emit(translation *self, tm_opcode code, const void *params, tm_tensor output,
                 const tm_tensor *inputs, uint32_t input_count) {
    if (!self->refusal &&
        !program_add(self->program, code, params, inputs, input_count, &output, self->node->name))
        refuse(self, "the host is out of memory");
}

static tm_tensor source(translation *self, int index) {
    return operand_of(self, self->node->src[index]);
}

static tm_tensor result(translation *self) {
    return operand_of(self, self->node);
}

// With no shape yet.
static tm_tensor new_temporary(translation *self, tm_type type) {
    return (tm_tensor){
        .type = type, .storage = TM_STORAGE_TEMPORARY, .index = self->program->temporary_count++};
}

static float float_param(const translation *self, int index) {
    float value;
    memcpy(&value, &self->node->op_params[index], sizeof value);
    return value;
}

static tm_tensor rows(tm_tensor tensor) {
    return shape_trim(tensor, 1);
}

static tm_tensor matrices(tm_tensor tensor) {
    return shape_trim(tensor, 2);
}

// Part of a dimension. Only a type with one element a block can start anywhere but at 0.
static tm_tensor slice(translation *self, tm_tensor whole, const struct ggml_tensor *tensor, int ggml_dimension,
                       int64_t start, int64_t length) {
    if (whole.layout == TM_LAYOUT_PACKED) refuse(self, "it uses part of a tensor of packed weights");
    if (whole.type == TM_TYPE_NONE) return whole;
    const int64_t steps = ggml_dimension ? start : start / host.block_elements(tensor->type);
    whole.offset += (uint64_t)steps * tensor->nb[ggml_dimension];
    whole.shape[GGML_MAX_DIMS - 1 - ggml_dimension] = length;
    return whole;
}

// ---- Copies ----

static void emit_copy(translation *self, tm_tensor from, tm_tensor to) {
    EMIT(self, TM_OP_COPY, NULL, rows(to), rows(from));
}

static bool can_reshape(const struct ggml_tensor *tensor, const tm_tensor *operand, int64_t row_length) {
    return host.is_contiguous(tensor) && operand->layout != TM_LAYOUT_PACKED &&
           row_length % host.block_elements(tensor->type) == 0;
}

// ggml pairs the elements in row-major order, whatever the two shapes are.
static void translate_copy(translation *self) {
    const struct ggml_tensor *from = self->node->src[0], *to = self->node;
    const tm_tensor x = source(self, 0), y = result(self);
    if (x.type != y.type && y.type >= TM_TYPE_I32 && y.type <= TM_TYPE_U2)
        refuse(self, "ggml truncates to integers, and a copy rounds");
    if (memcmp(from->ne, to->ne, sizeof to->ne) == 0) {
        emit_copy(self, x, y);
    } else if (can_reshape(to, &y, from->ne[0])) {
        emit_copy(self, x, shape_like(y, &x));
    } else if (can_reshape(from, &x, to->ne[0])) {
        emit_copy(self, shape_like(x, &y), y);
    } else {
        const tm_tensor between = new_temporary(self, host.block_elements(from->type) > 1 ? y.type : x.type);
        emit_copy(self, x, shape_like(between, &x));
        emit_copy(self, shape_like(between, &y), y);
    }
}

static void translate_repeat(translation *self) {
    tm_tensor x = source(self, 0), y = result(self);
    shape_tile(&x, &y, (tm_tensor *[]){NULL}, 4);
    emit_copy(self, x, y);
}

static void translate_concat(translation *self) {
    const struct ggml_tensor *node = self->node;
    const int dimension = node->op_params[0];
    int64_t start = 0;
    for (int i = 0; i < 2; i++) {
        const int64_t length = node->src[i]->ne[dimension];
        if (length) emit_copy(self, source(self, i), slice(self, result(self), node, dimension, start, length));
        start += length;
    }
}

enum { SET_STRIDES, SET_OFFSET = 3, SET_IN_PLACE, SET_PARAMS };

// The first source, with the second written over a strided part of it.
static void translate_set(translation *self) {
    const struct ggml_tensor *node = self->node;
    const int32_t *given = node->op_params;
    struct ggml_tensor part = *node;
    part.view_src = (struct ggml_tensor *)root_of(node);
    part.view_offs += (size_t)given[SET_OFFSET];
    memcpy(part.ne, node->src[1]->ne, sizeof part.ne);
    for (int d = 1; d < GGML_MAX_DIMS; d++) part.nb[d] = (size_t)given[SET_STRIDES + d - 1];
    if (!given[SET_IN_PLACE]) emit_copy(self, source(self, 0), result(self));
    emit_copy(self, source(self, 1), operand_of(self, &part));
}

static void translate_get_rows(translation *self) {
    tm_tensor indices = source(self, 1);
    shape_drop(&indices, 0);
    EMIT(self, TM_OP_GATHER, NULL, matrices(result(self)), matrices(source(self, 0)), rows(indices));
}

// Moves the dimensions outwards by `count`, behind them the lengths of 1 that were in front.
static void align_outwards(tm_tensor *tensor, int count) {
    for (; count > 0; count--)
        for (uint32_t d = 1; d < GGML_MAX_DIMS; d++) shape_swap(tensor, d - 1, d);
}

static void translate_set_rows(translation *self) {
    tm_tensor x = source(self, 0), indices = source(self, 1), table = result(self);
    align_outwards(&indices, 1);
    shape_tile(&indices, &table, (tm_tensor *[]){&x, NULL}, 2);
    shape_drop(&indices, indices.rank - 1);
    EMIT(self, TM_OP_SCATTER, NULL, matrices(table), matrices(x), rows(indices));
}

// ---- Elementwise ops ----

static void translate_binary(translation *self) {
    const tm_binary_params params = {sizeof params, op_rule_of(self->node)->function};
    tm_tensor a = source(self, 0), b = source(self, 1), y = result(self);
    shape_tile(&b, &y, (tm_tensor *[]){&a, NULL}, 4);
    EMIT(self, TM_OP_BINARY, &params, rows(y), rows(a), rows(b));
}

// For the ops whose parameters, if they have any, are the function's alpha and beta.
static void translate_function(translation *self) {
    const tm_unary_params params = {sizeof params, op_rule_of(self->node)->function, float_param(self, 0),
                                    float_param(self, 1)};
    EMIT(self, TM_OP_UNARY, &params, rows(result(self)), rows(source(self, 0)));
}

// The function of a UNARY or GLU node.
static tm_unary_params named_function(translation *self) {
    static const struct {
        const char *name;
        tm_unary_function function;
    } functions[] = {
        {"SWIGLU", TM_UNARY_SILU},     {"GEGLU", TM_UNARY_GELU_TANH},  {"GEGLU_ERF", TM_UNARY_GELU},
        {"REGLU", TM_UNARY_RELU},      {"SILU", TM_UNARY_SILU},        {"GELU", TM_UNARY_GELU_TANH},
        {"GELU_ERF", TM_UNARY_GELU},   {"RELU", TM_UNARY_RELU},        {"TANH", TM_UNARY_TANH},
        {"SIGMOID", TM_UNARY_SIGMOID}, {"EXP", TM_UNARY_EXP},          {"NEG", TM_UNARY_NEG},
        {"ABS", TM_UNARY_ABS},         {"SWIGLU_OAI", TM_UNARY_SWISH},
    };
    tm_unary_params params = {.size = sizeof params};
    const char *name = host.op_description(self->node);
    for (size_t i = 0; i < COUNT(functions) && !params.function; i++)
        if (strcmp(name, functions[i].name) == 0) params.function = functions[i].function;
    if (!params.function) refuse(self, "the ABI has no such function");
    return params;
}

static void translate_unary(translation *self) {
    const tm_unary_params params = named_function(self);
    EMIT(self, TM_OP_UNARY, &params, rows(result(self)), rows(source(self, 0)));
}

static void translate_glu(translation *self) {
    const struct ggml_tensor *node = self->node;
    tm_glu_params params = {.size = sizeof params, .function = named_function(self).function};
    if (params.function == TM_UNARY_SWISH) {
        params.alpha = float_param(self, 2);
        params.limit = float_param(self, 3);
        params.up_offset = 1;
        if (params.limit == 0) refuse(self, "to the ABI a limit of 0 means none");
    } else if (node->op_params[2] || node->op_params[3]) {
        refuse(self, UNKNOWN_PARAMETER);
    }
    tm_tensor gate = source(self, 0), up = source(self, 1);
    if (!node->src[1]) { // each row holds both halves
        const int64_t half = node->ne[0];
        const bool swapped = node->op_params[1];
        up = slice(self, gate, node->src[0], 0, swapped ? 0 : half, half);
        gate = slice(self, gate, node->src[0], 0, swapped ? half : 0, half);
    }
    EMIT(self, TM_OP_GLU, &params, rows(result(self)), rows(gate), rows(up));
}

// ---- Ops along rows ----

static void translate_rms_norm(translation *self) {
    const tm_rms_norm_params params = {sizeof params, float_param(self, 0)};
    EMIT(self, TM_OP_RMS_NORM, &params, rows(result(self)), rows(source(self, 0)));
}

static void translate_sum_rows(translation *self) {
    const tm_reduce_params params = {sizeof params, TM_REDUCE_SUM};
    EMIT(self, TM_OP_REDUCE, &params, rows(result(self)), rows(source(self, 0)));
}

// ARGSORT's parameter is its order. TOP_K has none, and may give the largest in any order.
static void translate_top_k(translation *self) {
    const bool sorts = op_rule_of(self->node)->param_count > 0;
    const int32_t order = sorts ? self->node->op_params[0] : GGML_SORT_ORDER_DESC;
    if (order != GGML_SORT_ORDER_ASC && order != GGML_SORT_ORDER_DESC) refuse(self, UNKNOWN_PARAMETER);
    const tm_top_k_params params = {sizeof params, order == GGML_SORT_ORDER_ASC ? TM_TOP_K_SMALLEST : 0};
    EMIT(self, TM_OP_TOP_K, &params, rows(result(self)), rows(source(self, 0)));
}

enum {
    ROPE_DIMS = 1,
    ROPE_MODE,
    ROPE_EXACT_RANGE,
    ROPE_CONTEXT,
    ROPE_BASE,
    ROPE_SCALE,
    ROPE_MIX,
    ROPE_MAGNITUDE,
    ROPE_FAST_TURNS,
    ROPE_SLOW_TURNS,
    ROPE_PARAMS, // then multimodal sections and an offset
};

// The pair that turns `turns` times over the context that the model was trained on.
static float pair_that_turns(const translation *self, float turns) {
    const int32_t *params = self->node->op_params;
    const float wavelengths = (float)params[ROPE_CONTEXT] / (turns * 2 * (float)M_PI);
    return (float)params[ROPE_DIMS] * logf(wavelengths) / (2 * logf(float_param(self, ROPE_BASE)));
}

static void add_yarn(const translation *self, tm_rope_params *params) {
    const float low = pair_that_turns(self, float_param(self, ROPE_FAST_TURNS));
    const float high = pair_that_turns(self, float_param(self, ROPE_SLOW_TURNS));
    const bool exact = self->node->op_params[ROPE_EXACT_RANGE];
    params->yarn_low = fmaxf(0, exact ? low : floorf(low));
    params->yarn_high = fminf((float)params->rotary_dims - 1, exact ? high : ceilf(high));
    params->magnitude *= 1 + 0.1f * logf(1 / params->scale);
}

static void translate_rope(translation *self) {
    const int32_t *given = self->node->op_params;
    if (given[ROPE_MODE] != 0 && given[ROPE_MODE] != GGML_ROPE_TYPE_NEOX)
        refuse(self, "the ABI has no multimodal RoPE");
    if (given[0] || (given[ROPE_EXACT_RANGE] && host.api_version < 3)) refuse(self, UNKNOWN_PARAMETER);
    tm_rope_params params = {.size = sizeof params,
                             .pairing = given[ROPE_MODE] ? TM_ROPE_HALVES : TM_ROPE_ADJACENT,
                             .rotary_dims = (uint32_t)given[ROPE_DIMS],
                             .base = float_param(self, ROPE_BASE),
                             .scale = float_param(self, ROPE_SCALE),
                             .magnitude = float_param(self, ROPE_MAGNITUDE),
                             .yarn_mix = float_param(self, ROPE_MIX)};
    if (params.yarn_mix != 0) add_yarn(self, &params);
    const tm_tensor factors = slice(self, source(self, 2), self->node->src[2], 0, 0, given[ROPE_DIMS] / 2);
    EMIT(self, TM_OP_ROPE, &params, shape_trim(result(self), 3), shape_trim(source(self, 0), 3),
         rows(source(self, 1)), rows(factors));
}

// A mask may have more rows than there are queries. Parameter 1 of both ops that take one is ALiBi's bias.
static tm_tensor mask_of(translation *self, int index) {
    if (float_param(self, 1) != 0) refuse(self, "the ABI has no ALiBi");
    return slice(self, source(self, index), self->node->src[index], 1, 0, self->node->src[0]->ne[1]);
}

static void translate_softmax(translation *self) {
    const tm_softmax_params params = {sizeof params, float_param(self, 0)};
    tm_tensor x = source(self, 0), mask = mask_of(self, 1), sinks = source(self, 2), y = result(self);
    align_outwards(&sinks, 2); // one for each head
    shape_tile(&mask, &y, (tm_tensor *[]){&x, &sinks, NULL}, 2);
    shape_drop(&sinks, sinks.rank - 1);
    EMIT(self, TM_OP_SOFTMAX, &params, rows(y), rows(x), rows(mask), shape_trim(sinks, 0));
}

// ---- Products ----

// ggml_prec's values; releases before 1.0 have only the first two.
enum { PREC_DEFAULT = 0, PREC_F32 = 10, PREC_BF16 = 15, PREC_F16 = 20, PREC_Q8 = 30, PREC_Q4 = 40 };
enum { MATMUL_SUM_PREC, MATMUL_HINT, MATMUL_WEIGHT_PREC, MATMUL_ACTIVATION_PREC, MATMUL_PARAMS };
enum { HINT_HADAMARD = 1 }; // says what the weights hold, and leaves the product as it is

static tm_precision activation_limit(translation *self) {
    switch (self->node->op_params[MATMUL_ACTIVATION_PREC]) {
    case PREC_F32: return TM_PRECISION_F32;
    case PREC_F16: return TM_PRECISION_F16;
    case PREC_BF16: return TM_PRECISION_BF16;
    case PREC_DEFAULT:
    case PREC_Q8:
    case PREC_Q4: return TM_PRECISION_INT8;
    default: refuse(self, UNKNOWN_PARAMETER); return TM_PRECISION_F32;
    }
}

// ggml's own backends round activations to the weights' type, or to 8 bits for quantized weights. Asking for
// f32 sums, which the ABI always gives, is also how models ask for more than that.
static tm_precision matmul_precision(translation *self, tm_type weights) {
    const int32_t *given = self->node->op_params;
    if (given[MATMUL_WEIGHT_PREC] || (uint32_t)given[MATMUL_HINT] > HINT_HADAMARD)
        refuse(self, UNKNOWN_PARAMETER);
    const bool raised = given[MATMUL_SUM_PREC] == PREC_F32;
    tm_precision usual = TM_PRECISION_F32;
    if (host.block_elements(self->node->src[0]->type) > 1)
        usual = raised ? TM_PRECISION_F16 : TM_PRECISION_INT8;
    else if (!raised && weights != TM_TYPE_F32)
        usual = weights == TM_TYPE_F16 ? TM_PRECISION_F16 : TM_PRECISION_BF16;
    const tm_precision limit = activation_limit(self);
    return usual < limit ? usual : limit;
}

static void translate_matmul(translation *self) {
    tm_tensor w = source(self, 0), x = source(self, 1), y = result(self);
    const tm_matmul_params params = {sizeof params, matmul_precision(self, w.type)};
    // Each matrix of weights serves a run of consecutive matrices of activations.
    for (uint32_t d = 2; d-- > 0;) {
        if (w.shape[d] <= 1 || w.shape[d] >= y.shape[d]) continue;
        const int64_t run = y.shape[d] / w.shape[d];
        shape_split(&w, d, 1);
        shape_split(&x, d, run);
        shape_split(&y, d, run);
    }
    EMIT(self, TM_OP_MATMUL, &params, matrices(y), matrices(x), matrices(w));
}

// x and y are [tokens, chosen, columns], where x may have one row for all of a token's experts.
static void translate_expert_matmul(translation *self) {
    const tm_tensor w = shape_trim(source(self, 0), 3);
    const tm_expert_matmul_params params = {.size = sizeof params, .precision = matmul_precision(self, w.type)};
    EMIT(self, TM_OP_EXPERT_MATMUL, &params, shape_trim(result(self), 3), shape_trim(source(self, 1), 3), w,
         matrices(source(self, 2)));
}

// Adds to each row the row of a table that its index names.
static void translate_add_rows(translation *self) {
    const tm_binary_params params = {sizeof params, TM_BINARY_ADD};
    const tm_tensor table = matrices(source(self, 1)), y = shape_trim(result(self), 3);
    const tm_tensor named = shape_like(new_temporary(self, TM_TYPE_F32), &y);
    EMIT(self, TM_OP_GATHER, NULL, named, table, matrices(source(self, 2)));
    EMIT(self, TM_OP_BINARY, &params, y, shape_trim(source(self, 0), 3), named);
}

// Parameters 3 and 4 ask for f32 sums and bound the count of unmasked keys. Neither changes the op.
static void translate_attention(translation *self) {
    const tm_attention_params params = {
        .size = sizeof params, .scale = float_param(self, 0), .softcap = fabsf(float_param(self, 2))};
    tm_tensor y = result(self);
    shape_swap(&y, 1, 2);
    EMIT(self, TM_OP_ATTENTION, &params, y, source(self, 0), source(self, 1), source(self, 2),
         matrices(mask_of(self, 3)), rows(source(self, 4)));
}

static const op_rule rules[] = {
    {.name = "NONE"},
    {.name = "VIEW"},
    {.name = "RESHAPE"},
    {.name = "PERMUTE"},
    {.name = "TRANSPOSE"},
    {"CPY", translate_copy, 2, 0, 0},
    {"CONT", translate_copy, 1, 0, 0},
    {"DUP", translate_copy, 1, 0, 0},
    {"REPEAT", translate_repeat, 1, 0, 0},
    {"CONCAT", translate_concat, 2, 1, 0},
    {"SET", translate_set, 2, SET_PARAMS, 0},
    {"GET_ROWS", translate_get_rows, 2, 0, 0},
    {"SET_ROWS", translate_set_rows, 3, 0, 0},
    {"ADD", translate_binary, 2, 0, TM_BINARY_ADD},
    {"SUB", translate_binary, 2, 0, TM_BINARY_SUB},
    {"MUL", translate_binary, 2, 0, TM_BINARY_MUL},
    {"DIV", translate_binary, 2, 0, TM_BINARY_DIV},
    {"SCALE", translate_function, 1, 2, TM_UNARY_AFFINE},
    {"CLAMP", translate_function, 1, 2, TM_UNARY_CLAMP},
    {"SQR", translate_function, 1, 0, TM_UNARY_SQUARE},
    {"SQRT", translate_function, 1, 0, TM_UNARY_SQRT},
    {"LOG", translate_function, 1, 0, TM_UNARY_LOG},
    {"UNARY", translate_unary, 1, 1, 0},
    {"GLU", translate_glu, 2, 4, 0},
    {"RMS_NORM", translate_rms_norm, 1, 1, 0},
    {"SUM_ROWS", translate_sum_rows, 1, 0, 0},
    {"ARGSORT", translate_top_k, 1, 1, 0},
    {"TOP_K", translate_top_k, 1, 0, 0},
    {"ROPE", translate_rope, 3, ROPE_PARAMS, 0},
    {"SOFT_MAX", translate_softmax, 3, 2, 0},
    {"MUL_MAT", translate_matmul, 2, MATMUL_PARAMS, 0},
    {"MUL_MAT_ID", translate_expert_matmul, 3, MATMUL_PARAMS, 0},
    {"ADD_ID", translate_add_rows, 3, 0, 0},
    {"FLASH_ATTN_EXT", translate_attention, 5, 5, 0},
};

const op_rule *op_rule_of(const struct ggml_tensor *node) {
    enum { KNOWN_OPS = 256 };
    static atomic_uint found[KNOWN_OPS]; // one more than the rule's index; 0 until it has been looked up
    const unsigned number = node->op;
    if (number >= KNOWN_OPS) return NULL;
    if (!found[number]) {
        unsigned index = 0;
        while (index < COUNT(rules) && strcmp(rules[index].name, host.op_name(node->op)) != 0) index++;
        found[number] = index + 1;
    }
    return found[number] <= COUNT(rules) ? &rules[found[number] - 1] : NULL;
}
