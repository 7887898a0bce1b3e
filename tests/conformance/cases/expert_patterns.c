// The runs of ops in a mixture of experts.
#include "patterns.h"
#include "schemes.h"

enum { CHOSEN = 4, EXPERTS = 6, WIDTH = 48 };

// Reads a result later on, as the rest of the layer would.
static void use(builder *b, view v) {
    script_add(b->script, copy_step(v, output(v.type, v.shape, DENSE)));
}

static view apply(builder *b, tm_unary_params function, view x, view y) {
    return script_add(b->script, unary_step(function, x, y));
}

static view combine(builder *b, tm_binary_function function, view first, view second, view y) {
    return script_add(b->script, binary_step(function, first, second, y));
}

static view as_column(view rows) {
    return view_reshape(rows, dims_append(rows.shape, 1));
}

// Scores for each expert, from plain weights. The variant first adds a residual and normalizes, and the rest of
// the layer reads both.
static void score(builder *b, tm_type type) {
    const int64_t depth = b->pattern->depth;
    const view x = input(b, depth);
    const view sum =
        b->pattern->variant ? combine(b, TM_BINARY_ADD, x, input(b, depth), intermediate(b, depth)) : x;
    const view source = b->pattern->variant ? normalize(b, sum) : x;
    const view w = constant(type, DIMS(10, depth), DENSE, SIGNED);
    const view scores = script_add(b->script, matmul_step(TM_PRECISION_F32, source, w, intermediate(b, 10)));
    combine(b, TM_BINARY_ADD, scores, constant(F32, DIMS(10), DENSE, SIGNED), result(b, 10, x));
    if (!b->pattern->variant) return;
    use(b, source);
    use(b, sum);
}

void build_router(builder *b) {
    score(b, scheme_named(b->pattern->weights[0]).element);
}

// Sorts `listed` of the scores, and returns those of the first CHOSEN.
static view choose(builder *b, view scores, int64_t listed, view *out_indices) {
    const view order =
        script_add(b->script, top_k_step(0, scores, intermediate_of(b, TM_TYPE_I32, DIMS(b->rows, listed))));
    const view picked = intermediate(b, CHOSEN);
    *out_indices = view_slice(order, 1, 0, CHOSEN);
    script_add(b->script, gather_step(as_column(scores), *out_indices, as_column(picked)));
    return picked;
}

// Softmax, the top few, and their shares of their sum, which is clamped in place. The variant takes a sigmoid,
// lists only the chosen, and scales the shares. The scores are far enough apart for their order to be certain.
void build_shares(builder *b) {
    const bool variant = b->pattern->variant;
    const int64_t experts = variant ? 10 : 40;
    const view x = b->x =
        bound_if_varying(b, operand(F32, DIMS(b->rows, experts), DENSE, distinct_below(experts)));
    const view scores = intermediate(b, experts);
    script_add(b->script, variant ? unary_step((tm_unary_params){.function = TM_UNARY_SIGMOID}, x, scores)
                                  : softmax_step(0.25F, x, NONE, NONE, scores));
    view indices;
    const view picked = choose(b, scores, variant ? CHOSEN : experts, &indices);
    const view sum = script_add(b->script, reduce_step(TM_REDUCE_SUM, picked, intermediate(b, 1)));
    const view divisor = variant ? sum : apply(b, (tm_unary_params){0, TM_UNARY_CLAMP, 0.75F, 2}, sum, sum);
    const view y = result(b, CHOSEN, x);
    const view shares = combine(b, TM_BINARY_DIV, picked, divisor, variant ? intermediate(b, CHOSEN) : y);
    if (variant) apply(b, (tm_unary_params){0, TM_UNARY_AFFINE, 2.5F, 0.125F}, as_column(shares), as_column(y));
    use(b, indices);
}

// The top few of scores with ties, and then their softmax.
void build_top_softmax(builder *b) {
    const view x = b->x = bound_if_varying(b, operand(F32, DIMS(b->rows, 32), DENSE, integers_between(-8, 8)));
    view indices;
    const view picked = choose(b, x, 32, &indices);
    script_add(b->script, softmax_step(0.5F, picked, NONE, NONE, result(b, CHOSEN, x)));
    use(b, indices);
}

static view by_choice(const builder *b, view rows) {
    return view_reshape(rows, DIMS(b->rows, CHOSEN, view_length(&rows, 0) / CHOSEN));
}

static view choices(builder *b, int64_t width) {
    return intermediate_of(b, F32, DIMS(b->rows, CHOSEN, width));
}

// In the variant some are padding.
static view make_indices(const builder *b) {
    return operand(TM_TYPE_I32, DIMS(b->rows, CHOSEN), PADDED,
                   integers_between(-b->pattern->variant, EXPERTS - 1));
}

// The variant adds each expert's bias.
static view project(builder *b, int which, view x, view indices, int64_t width) {
    const bool variant = b->pattern->variant;
    const view w = weights_of(b, which, DIMS(EXPERTS, width, view_length(&x, 0)), between(-0.125, 0.125));
    step product = expert_matmul_step(half_precision(w.type), x, w, indices, choices(b, width));
    product.params.experts.flags = variant ? TM_ROWS_PADDING : 0;
    product.params.experts.padding_index = -variant;
    script_add(b->script, product);
    if (!variant) return product.output;
    step bias = gather_step(constant(F32, DIMS(EXPERTS, width), DENSE, SIGNED), indices, choices(b, width));
    bias.params.rows = (tm_rows_params){sizeof(tm_rows_params), TM_ROWS_PADDING, -1};
    return combine(b, TM_BINARY_ADD, product.output, script_add(b->script, bias), choices(b, width));
}

// The variant's GLU has a limit and an offset.
static void gate(builder *b, int up_weights, view x, view indices, view y) {
    const int64_t width = view_length(&y, 0) / CHOSEN;
    const view shared = view_reshape(x, DIMS(b->rows, 1, b->pattern->depth));
    const view gates = project(b, 0, shared, indices, width),
               up = project(b, up_weights, shared, indices, width);
    const tm_glu_params limited = {0, TM_UNARY_SWISH, 1.702F, 0, 0.75F, 1}, plain = {.function = TM_UNARY_SILU};
    script_add(b->script, limited_glu_step(b->pattern->variant ? limited : plain, gates, up, by_choice(b, y)));
}

void build_expert_glu(builder *b) {
    const view x = input(b, b->pattern->depth);
    gate(b, 1, x, make_indices(b), result(b, CHOSEN * WIDTH, x));
}

// Weighs the experts' results, adds them up and adds a residual. The variant adds them one by one, and the
// residual in place.
static void mix(builder *b, view results, view weights, view spent) {
    const bool variant = b->pattern->variant;
    const dims shape = DIMS(b->rows, 1, WIDTH);
    const view residual = view_reshape(input(b, WIDTH), shape);
    const view terms = combine(b, TM_BINARY_MUL, results, as_column(weights), choices(b, WIDTH));
    view sum = variant
                   ? view_slice(terms, 1, 0, 1)
                   : script_add(b->script, reduce_step(TM_REDUCE_SUM, terms, intermediate_of(b, F32, shape)));
    for (int i = 1; i < CHOSEN && variant; i++)
        sum = combine(b, TM_BINARY_ADD, sum, view_slice(terms, 1, i, 1), intermediate_of(b, F32, shape));
    combine(b, TM_BINARY_ADD, sum, residual, variant ? residual : view_reshape(result(b, WIDTH, spent), shape));
}

void build_expert_sum(builder *b) {
    const view x = input(b, CHOSEN * b->pattern->depth), weights = input(b, CHOSEN);
    mix(b, project(b, 0, by_choice(b, x), make_indices(b), WIDTH), weights, weights);
}

// All the parts in one plan, so that the indices do not exist until it runs. The choice is by other scores than
// the router's, whose order is not certain. In the variant, padding in other indices leaves out some second
// halves.
void build_mixture(builder *b) {
    enum { HIDDEN = 320 };
    score(b, F32);
    const view scores =
        bound_if_varying(b, operand(F32, DIMS(b->rows, EXPERTS), DENSE, distinct_below(EXPERTS)));
    view indices;
    const view picked = choose(b, scores, EXPERTS, &indices), weights = intermediate(b, CHOSEN);
    script_add(b->script, softmax_step(0.5F, picked, NONE, NONE, weights));
    const view hidden = bound_if_varying(b, dense_output(DIMS(b->rows, CHOSEN * HIDDEN)));
    gate(b, 0, input(b, b->pattern->depth), indices, hidden);
    mix(b, project(b, 1, by_choice(b, hidden), b->pattern->variant ? make_indices(b) : indices, WIDTH), weights,
        NONE);
}
