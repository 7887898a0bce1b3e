#include "patterns.h"

#include "schemes.h"

enum { WIDEST = 512, HEAD = 64, HEADS = 4, GROUPS = 2, KEYS = 96 };

view bound_if_varying(const builder *b, view v) {
    return b->hazard == VARYING ? in_slot(v) : v;
}

view input(builder *b, int64_t width) {
    // An input that may be reused has room for any output.
    const view room = dense_input(DIMS(b->rows, b->hazard == REUSE && width < WIDEST ? WIDEST : width));
    const view made = view_reshape(bound_if_varying(b, room), DIMS(b->rows, width));
    if (!b->x.memory) b->x = made;
    return made;
}

view intermediate_of(builder *b, tm_type type, dims shape) {
    const bool chosen = b->intermediates++ == b->chosen;
    const view made = chosen && b->hazard == HOST_READS ? output(type, shape, DENSE) : temporary(type, shape);
    if (chosen) b->chosen_view = made;
    return made;
}

view intermediate(builder *b, int64_t width) {
    return intermediate_of(b, F32, DIMS(b->rows, width));
}

view result(builder *b, int64_t width, view spent) {
    const dims shape = DIMS(b->rows, width);
    return b->hazard == REUSE && spent.memory ? view_reshape(spent, shape)
                                              : bound_if_varying(b, dense_output(shape));
}

view weights_of(const builder *b, int which, dims shape, values contents) {
    const scheme s = scheme_named(b->pattern->weights[which]);
    return s.scale ? as_constant(scheme_operand(&s, shape, PACKED, WEIGHTS))
                   : constant(s.element, shape, PACKED, contents);
}

view normalize(builder *b, view x) {
    const int64_t width = view_length(&x, 0);
    const view unit = script_add(b->script, norm_step(1e-5F, x, NONE, intermediate(b, width)));
    const view weight = constant(F32, DIMS(width), DENSE, between(0.5, 1.5));
    return script_add(b->script, binary_step(TM_BINARY_MUL, unit, weight, intermediate(b, width)));
}

static view project_by(builder *b, int which, values contents, view x, view y) {
    const view w = weights_of(b, which, DIMS(view_length(&y, 0), view_length(&x, 0)), contents);
    return script_add(b->script, matmul_step(half_precision(w.type), x, w, y));
}

static view project(builder *b, int which, view x, view y) {
    return project_by(b, which, between(-0.125, 0.125), x, y);
}

static view add(builder *b, view first, view second, view sum) {
    return script_add(b->script, binary_step(TM_BINARY_ADD, first, second, sum));
}

static view split_heads(view rows) {
    return view_reshape(rows, DIMS(rows.shape.at[0], rows.shape.at[1] / HEAD, HEAD));
}

static view rotate(builder *b, view x, view positions, view y) {
    const tm_rope_params params = {.pairing = b->pattern->variant ? TM_ROPE_HALVES : TM_ROPE_ADJACENT,
                                   .rotary_dims = HEAD,
                                   .base = 10000,
                                   .scale = 1,
                                   .magnitude = 1};
    script_add(b->script, rope_step(params, split_heads(x), positions, NONE, split_heads(y)));
    return y;
}

static view make_positions(const builder *b) {
    return operand(TM_TYPE_I32, DIMS(b->rows), DENSE, integers_below(KEYS));
}

static view make_places(const builder *b) {
    return operand(TM_TYPE_I64, DIMS(b->rows), DENSE, distinct_below(KEYS));
}

static view store(builder *b, view x, view places) {
    return script_add(b->script,
                      scatter_step(x, places, operand(F16, DIMS(KEYS, GROUPS * HEAD), DENSE, SIGNED)));
}

// The variant puts an op between the matmuls that changes the first one's output.
static void build_projections(builder *b) {
    const view x = input(b, b->pattern->depth), normal = normalize(b, x);
    for (int i = 0; i < 3 && b->pattern->weights[i]; i++) {
        const view y = project(b, i, normal, result(b, i ? 48 : 144, i ? NONE : x));
        if (i == 0 && b->pattern->variant) add(b, y, constant(F32, DIMS(144), DENSE, SIGNED), y);
    }
}

// The variant has the bias as the first operand.
static void build_bias(builder *b) {
    const view x = input(b, b->pattern->depth), product = project(b, 0, x, intermediate(b, 80));
    const view bias = constant(F32, DIMS(80), DENSE, SIGNED);
    add(b, b->pattern->variant ? bias : product, b->pattern->variant ? product : bias, result(b, 80, x));
}

// The variant adds in place.
static void build_residual(builder *b) {
    const view x = input(b, b->pattern->depth), residual = input(b, 80);
    const view product = project(b, 0, x, intermediate(b, 80));
    add(b, product, residual, b->pattern->variant ? residual : result(b, 80, x));
}

// x += x w: a fused kernel must not write x while it still reads it.
static void build_own_residual(builder *b) {
    const view x = input(b, b->pattern->depth);
    add(b, x, project(b, 0, x, intermediate(b, b->pattern->depth)), x);
}

// The variant normalizes first, makes `up` before `gate` and uses GELU.
static void build_glu(builder *b) {
    const bool variant = b->pattern->variant;
    const view x = input(b, b->pattern->depth), source = variant ? normalize(b, x) : x;
    const view first = project(b, 0, source, intermediate(b, 112));
    const view second = project(b, 1, source, intermediate(b, 112));
    const tm_unary_params params = {.function = variant ? TM_UNARY_GELU_TANH : TM_UNARY_SILU};
    script_add(b->script,
               glu_step(params, variant ? second : first, variant ? first : second, result(b, 112, x)));
}

// The variant pairs halves. Under REUSE, q's output replaces k between k's rotation and its store.
static void build_cache(builder *b) {
    const view q = input(b, HEADS * HEAD), k = input(b, GROUPS * HEAD), v = input(b, GROUPS * HEAD);
    const view positions = make_positions(b), places = make_places(b);
    if (b->hazard != REUSE) rotate(b, q, positions, result(b, HEADS * HEAD, NONE));
    const view rotated = rotate(b, k, positions, intermediate(b, GROUPS * HEAD));
    if (b->hazard == REUSE) rotate(b, q, positions, result(b, HEADS * HEAD, k));
    store(b, rotated, places);
    store(b, v, places);
}

// Each head of q and k is normalized before it is rotated. The variant pairs halves.
static void build_head_norms(builder *b) {
    const view positions = make_positions(b);
    for (int heads = HEADS; heads >= GROUPS; heads -= HEADS - GROUPS) {
        const int64_t width = heads * HEAD;
        const view x = input(b, width), unit = intermediate(b, width), scaled = intermediate(b, width);
        const view weight = constant(F32, DIMS(HEAD), DENSE, between(0.5, 1.5));
        script_add(b->script, norm_step(1e-5F, split_heads(x), NONE, split_heads(unit)));
        script_add(b->script, binary_step(TM_BINARY_MUL, split_heads(unit), weight, split_heads(scaled)));
        const view y =
            rotate(b, scaled, positions, heads == HEADS ? result(b, width, x) : intermediate(b, width));
        if (heads == GROUPS) store(b, y, make_places(b));
    }
}

// Matmuls that each wait for the one before, at the precision that an engine allows for quantized weights.
static void build_stack(builder *b) {
    view x = normalize(b, input(b, b->pattern->depth));
    for (int i = 0; i < 3; i++) {
        const int64_t width = i < 2 ? 256 * (i + 1) : 80;
        const view w = weights_of(b, i, DIMS(width, view_length(&x, 0)), between(-0.125, 0.125));
        x = script_add(b->script, matmul_step(TM_PRECISION_INT8, x, w,
                                              bound_if_varying(b, dense_output(DIMS(b->rows, width)))));
    }
}

// More of the same, so that whatever a backend hands from one to the next is used again. One is a GLU, one adds
// an earlier result, and one its own input.
static void build_tall_stack(builder *b) {
    const int64_t width = b->pattern->depth;
    view x = input(b, width), earlier = x;
    for (int i = 0; i < 8; i++) {
        const view y = bound_if_varying(b, dense_output(DIMS(b->rows, width))), source = x;
        view products[2];
        for (int p = 0; p < (i == 2 ? 2 : 1); p++)
            products[p] = script_add(
                b->script, matmul_step(TM_PRECISION_INT8, source,
                                       weights_of(b, i % 3, DIMS(width, width), between(-0.125, 0.125)),
                                       i == 2 || i == 3 || i == 6 ? intermediate(b, width) : y));
        if (i == 2)
            script_add(b->script,
                       glu_step((tm_unary_params){.function = TM_UNARY_SILU}, products[0], products[1], y));
        if (i == 3 || i == 6) add(b, products[0], i == 3 ? earlier : source, y);
        earlier = source;
        x = y;
    }
}

// A matmul so deep that backends split it, whose result with a residual the next one normalizes. In the variant
// the first is a GLU.
static void build_deep_pair(builder *b) {
    const view x = input(b, b->pattern->depth), first = project(b, 0, x, intermediate(b, 320));
    const view middle = bound_if_varying(b, dense_output(DIMS(b->rows, 320)));
    if (b->pattern->variant)
        script_add(b->script, glu_step((tm_unary_params){.function = TM_UNARY_SILU}, first,
                                       project(b, 0, x, intermediate(b, 320)), middle));
    else
        add(b, first, input(b, 320), middle);
    project(b, 1, normalize(b, middle), result(b, 80, x));
}

// Hosts often leave out the first length of one token's heads until the RoPE needs it.
static void build_head_norm(builder *b) {
    const view k = input(b, GROUPS * HEAD), unit = intermediate(b, GROUPS * HEAD),
               scaled = intermediate(b, GROUPS * HEAD);
    const dims heads = b->rows == 1 ? DIMS(GROUPS, HEAD) : DIMS(b->rows, GROUPS, HEAD);
    script_add(b->script, norm_step(1e-5F, view_reshape(k, heads), NONE, view_reshape(unit, heads)));
    script_add(b->script, binary_step(TM_BINARY_MUL, view_reshape(unit, heads),
                                      constant(F32, DIMS(HEAD), DENSE, SIGNED), view_reshape(scaled, heads)));
    const view y = b->pattern->variant ? intermediate(b, GROUPS * HEAD) : result(b, GROUPS * HEAD, k);
    rotate(b, scaled, make_positions(b), y);
    if (b->pattern->variant) store(b, y, make_places(b));
}

static view heads_first(view rows) {
    return view_swap(view_reshape(rows, DIMS(1, rows.shape.at[0], rows.shape.at[1] / HEAD, HEAD)), 1, 2);
}

// Worst-case bounds grow with each dense matmul until they allow anything. So the layer either has sparse
// weights, or (the variant) dense ones and buffers between its stages, where the oracle starts afresh.
static view stage_end(builder *b, int64_t width) {
    return b->pattern->variant ? dense_output(DIMS(b->rows, width)) : intermediate(b, width);
}

static void build_layer(builder *b) {
    const int64_t width = HEADS * HEAD;
    const values weights = b->pattern->variant ? between(-0.125, 0.125) : sparse(256, 0.6);
    const view x = input(b, width), normal = normalize(b, x);
    const view positions = make_positions(b), places = make_places(b);
    const view q =
        rotate(b, project_by(b, 0, weights, normal, intermediate(b, width)), positions, stage_end(b, width));
    const view v = project_by(b, 2, weights, normal, intermediate(b, GROUPS * HEAD));
    const view k = project_by(b, 1, weights, normal, intermediate(b, GROUPS * HEAD));
    const view keys = store(b, rotate(b, k, positions, intermediate(b, GROUPS * HEAD)), places);
    const view cached = store(b, v, places), mixed = stage_end(b, width);
    script_add(b->script,
               attention_step((tm_attention_params){.scale = 0.125F}, heads_first(q), heads_first(keys),
                              heads_first(cached), operand(F16, DIMS(b->rows, KEYS), DENSE, holes()), NONE,
                              heads_first(mixed)));
    const view attended = project_by(b, 0, weights, mixed, intermediate(b, width));
    const view middle = add(b, attended, x, stage_end(b, width)), fed = normalize(b, middle);
    const view gate = project_by(b, 1, weights, fed, intermediate(b, WIDEST));
    const view up = project_by(b, 1, weights, fed, intermediate(b, WIDEST));
    const view gated = script_add(
        b->script, glu_step((tm_unary_params){.function = TM_UNARY_SILU}, gate, up, stage_end(b, WIDEST)));
    const view down = project_by(b, 2, weights, gated, intermediate(b, width));
    add(b, down, middle, result(b, width, x));
}

const pattern patterns[] = {
    {"norm-matmul", build_projections, 2, 256, {"q6_K"}, false},
    {"norm-matmul-deep", build_projections, 2, 4096, {"q4_K"}, false},
    {"norm-2-matmuls", build_projections, 2, 192, {"f16", "bf16"}, false},
    {"norm-3-matmuls", build_projections, 2, 512, {"q4_K", "q4_K", "q6_K"}, false},
    {"norm-3-matmuls-apart", build_projections, 2, 576, {"q5_0", "q5_0", "q8_0"}, true},
    {"norm-2-matmuls-odd", build_projections, 2, 96, {"q4_0", "f32"}, false},
    {"norm-3-matmuls-planes", build_projections, 2, 320, {"nvfp4_divisor", "fp8_block", "q8_0"}, false},
    {"matmul-bias", build_bias, 1, 256, {"q5_K"}, false},
    {"bias-matmul", build_bias, 1, 64, {"f16"}, true},
    {"matmul-residual", build_residual, 1, 576, {"q8_0"}, false},
    {"matmul-residual-in-place", build_residual, 1, 4096, {"q6_K"}, true},
    {"matmul-own-residual", build_own_residual, 1, 256, {"q4_0"}, false},
    {"matmuls-glu", build_glu, 2, 256, {"q4_K", "q4_K"}, false},
    {"matmuls-glu-deep", build_glu, 2, 2880, {"q5_0", "q8_0"}, false},
    {"matmuls-glu-planes", build_glu, 2, 320, {"u4_g32_zero", "i4_g128"}, false},
    {"norm-matmuls-glu", build_glu, 4, 256, {"q5_0", "q5_0"}, true},
    {"rope-scatter", build_cache, 1, 0, {0}, false},
    {"rope-halves-scatter", build_cache, 1, 0, {0}, true},
    {"head-norms", build_head_norms, 2, 0, {0}, true},
    {"stack", build_stack, 0, 576, {"q5_0", "q5_K", "q8_0"}, false},
    {"stack-deep", build_stack, 0, 4352, {"q4_K", "q6_K", "q4_0"}, false},
    {"stack-planes", build_stack, 0, 320, {"mxfp4", "u4_g128_zero", "fp8_row"}, false},
    {"stack-tall", build_tall_stack, 0, 256, {"q4_0", "q4_K", "q8_0"}, false},
    {"deep-residual-matmul", build_deep_pair, 0, 4160, {"q4_0", "q8_0"}, false},
    {"deep-glu-matmul", build_deep_pair, 0, 4352, {"q4_K", "f16"}, true},
    {"head-norm-rope", build_head_norm, 2, 0, {0}, false},
    {"head-norm-rope-scatter", build_head_norm, 0, 0, {0}, true},
    {"layer", build_layer, 0, 0, {"q5_0", "q4_0", "q8_0"}, false},
    {"layer-in-stages", build_layer, 0, 0, {"q4_K", "q4_K", "q6_K"}, true},
    {"experts-router", build_router, 1, 64, {"f16"}, false},
    {"experts-norm-router", build_router, 4, 1028, {"f32"}, true},
    {"experts-softmax-shares", build_shares, 4, 0, {0}, false},
    {"experts-sigmoid-shares", build_shares, 5, 0, {0}, true},
    {"experts-top-softmax", build_top_softmax, 2, 0, {0}, false},
    {"experts-glu", build_expert_glu, 2, 256, {"q4_K", "q4_K"}, false},
    {"experts-glu-planes", build_expert_glu, 2, 64, {"nvfp4", "nvfp4_no_outer"}, false},
    {"experts-biased-glu", build_expert_glu, 6, 64, {"q8_0", "q8_0"}, true},
    {"experts-reduce", build_expert_sum, 3, 64, {"q5_0"}, false},
    {"experts-biased-sum", build_expert_sum, 7, 64, {"q4_0"}, true},
    {"experts-layer", build_mixture, 0, 64, {"gguf_mxfp4", "q8_0"}, false},
    {"experts-layer-planes", build_mixture, 0, 320, {"mxfp4", "u4_g32_zero"}, true},
};
const int pattern_count = COUNT(patterns);
