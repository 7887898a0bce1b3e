// The shapes where ggml's rules and the ABI's differ. The conformance suite covers the arithmetic.
#include "fixture.h"

#define EXACT 1e-5   // f32 throughout
#define ROUNDED 2e-2 // either side may round to 8 or 16 bits

static tensor *input(enum ggml_type type, int64_t a, int64_t b, int64_t c, int64_t d) {
    tensor *made = ggml_new_tensor_4d(fixture.context, type, a, b, c, d);
    allocate(fixture.context, GGML_BACKEND_BUFFER_USAGE_ANY);
    randomize(made);
    return made;
}

static tensor *floats(int64_t a, int64_t b, int64_t c, int64_t d) {
    return input(GGML_TYPE_F32, a, b, c, d);
}

static void check(tensor *result, double tolerance) {
    tensor *plain =
        ggml_cpy(fixture.context, result, ggml_new_tensor(fixture.context, GGML_TYPE_F32, 4, result->ne));
    ggml_set_name(plain, ggml_op_desc(result));
    allocate(fixture.context, GGML_BACKEND_BUFFER_USAGE_ANY);
    assert_same_as_cpu(plain, tolerance);
}

static void short_operands_repeat_whole(void **state) {
    (void)state;
    struct ggml_context *c = fixture.context;
    tensor *big = floats(6, 4, 9, 4);
    check(ggml_add(c, big, floats(3, 2, 3, 2)), EXACT);
    check(ggml_sub(c, big, floats(6, 1, 3, 1)), EXACT);
    check(ggml_mul(c, big, floats(6, 1, 1, 1)), EXACT);
    check(ggml_div(c, big, floats(1, 4, 1, 2)), EXACT);
    check(ggml_repeat(c, floats(2, 1, 3, 2), big), 0);
}

static void copies_pair_elements_in_order(void **state) {
    (void)state;
    struct ggml_context *c = fixture.context;
    tensor *crooked = ggml_permute(c, floats(4, 6, 8, 2), 2, 0, 1, 3);
    check(ggml_cont_2d(c, crooked, 32, 12), 0);
    check(ggml_cpy(c, floats(384, 1, 1, 1), ggml_transpose(c, floats(16, 24, 1, 1))), 0);
    check(ggml_cpy(c, crooked, ggml_transpose(c, floats(16, 24, 1, 1))), 0);
    check(ggml_cast(c, floats(64, 3, 2, 1), GGML_TYPE_Q8_0), ROUNDED);
    check(ggml_concat(c, floats(5, 3, 2, 2), floats(2, 3, 2, 2), 0), 0);
    check(ggml_concat(c, floats(5, 3, 2, 2), floats(5, 3, 4, 2), 2), 0);
}

static void a_part_is_set(void **state) {
    (void)state;
    struct ggml_context *c = fixture.context;
    tensor *whole = floats(6, 4, 3, 2), *part = floats(5, 2, 1, 2);
    const size_t *nb = whole->nb, offset = nb[2] + nb[1] + nb[0];
    check(ggml_set(c, whole, part, nb[1], nb[2], nb[3], offset), 0);
    check(ggml_set_inplace(c, whole, floats(5, 2, 2, 1), 2 * nb[1], nb[2], nb[3], nb[0]), 0);
}

static void rows_are_gathered_and_scattered_in_batches(void **state) {
    (void)state;
    struct ggml_context *c = fixture.context;
    check(ggml_get_rows(c, input(GGML_TYPE_Q5_0, 64, 7, 2, 3), input(GGML_TYPE_I32, 5, 2, 3, 1)), EXACT);
    tensor *indices = input(GGML_TYPE_I32, 5, 2, 1, 1);
    ggml_backend_tensor_set(indices, &(int32_t){6}, 0, sizeof(int32_t));
    check(ggml_set_rows(c, input(GGML_TYPE_F16, 8, 7, 4, 3), floats(8, 5, 4, 3), indices), 0);
}

static void functions_are_found_by_name(void **state) {
    (void)state;
    struct ggml_context *c = fixture.context;
    tensor *x = floats(10, 3, 2, 1);
    const enum ggml_unary_op unary[] = {GGML_UNARY_OP_ABS,     GGML_UNARY_OP_NEG,  GGML_UNARY_OP_TANH,
                                        GGML_UNARY_OP_RELU,    GGML_UNARY_OP_EXP,  GGML_UNARY_OP_SILU,
                                        GGML_UNARY_OP_SIGMOID, GGML_UNARY_OP_GELU, GGML_UNARY_OP_GELU_ERF};
    // ggml's CPU backend takes GELU from a table of f16.
    for (size_t i = 0; i < sizeof unary / sizeof *unary; i++)
        check(ggml_unary(c, x, unary[i]), unary[i] == GGML_UNARY_OP_GELU ? 2e-3 : EXACT);
    check(ggml_log(c, ggml_sqrt(c, ggml_sqr(c, x))), EXACT);
    check(ggml_clamp(c, ggml_scale_bias(c, x, 3, 0.5f), -1, 2), EXACT);
    check(ggml_swiglu(c, x), EXACT);
    check(ggml_reglu_swapped(c, x), EXACT);
    check(ggml_geglu_split(c, x, floats(10, 3, 2, 1)), 2e-3);
    check(ggml_geglu_erf(c, x), EXACT);
    check(ggml_rms_norm(c, x, 0.1f), EXACT);
}

static void rope_takes_factors_and_yarn(void **state) {
    (void)state;
    struct ggml_context *c = fixture.context;
    tensor *x = floats(80, 3, 200, 2), *positions = input(GGML_TYPE_I32, 200, 1, 1, 1);
    tensor *factors = ggml_scale_bias(c, floats(40, 1, 1, 1), 0.5f, 2);
    check(ggml_rope_ext(c, x, positions, NULL, 80, 0, 0, 1e4f, 1, 0, 1, 32, 1), 1e-4);
    check(
        ggml_rope_ext(c, x, positions, factors, 64, GGML_ROPE_TYPE_NEOX, 4096, 1e4f, 0.25f, 0.75f, 1.2f, 32, 1),
        1e-4);
}

static void products_share_weights_within_groups(void **state) {
    (void)state;
    struct ggml_context *c = fixture.context;
    check(ggml_mul_mat(c, floats(32, 5, 2, 3), floats(32, 4, 6, 6)), EXACT);
    check(ggml_mul_mat(c, input(GGML_TYPE_F16, 32, 5, 3, 1), ggml_permute(c, floats(32, 9, 4, 2), 0, 2, 1, 3)),
          ROUNDED);
}

static void masks_are_cropped_and_sinks_follow_heads(void **state) {
    (void)state;
    struct ggml_context *c = fixture.context;
    tensor *softmax = ggml_soft_max_ext(c, floats(20, 3, 6, 2), input(GGML_TYPE_F16, 20, 8, 2, 1), 0.7f, 0);
    ggml_soft_max_add_sinks(softmax, floats(6, 1, 1, 1));
    check(softmax, EXACT);

    tensor *k = input(GGML_TYPE_F16, 64, 5, 2, 2), *v = input(GGML_TYPE_F16, 64, 5, 2, 2);
    tensor *attention =
        ggml_flash_attn_ext(c, floats(64, 3, 6, 2), k, v, input(GGML_TYPE_F16, 5, 8, 1, 2), 0.5f, 0, 1.5f);
    ggml_flash_attn_ext_add_sinks(attention, floats(6, 1, 1, 1));
    check(attention, ROUNDED);
}

static void experts_are_chosen_and_applied(void **state) {
    (void)state;
    struct ggml_context *c = fixture.context;
    tensor *scores = floats(6, 5, 1, 1), *column = ggml_reshape_3d(c, scores, 1, 6, 5);
    tensor *chosen =
        ggml_view_2d(c, ggml_argsort(c, scores, GGML_SORT_ORDER_DESC), 3, 5, 6 * sizeof(int32_t), 0);
    tensor *stack = floats(8, 7, 6, 1);
    check(ggml_get_rows(c, column, ggml_argsort(c, scores, GGML_SORT_ORDER_ASC)), 0);
    check(ggml_sum_rows(c, ggml_reshape_2d(c, ggml_get_rows(c, column, ggml_top_k(c, scores, 3)), 3, 5)),
          EXACT);
    check(ggml_mul_mat_id(c, stack, floats(8, 1, 5, 1), chosen), EXACT);
    check(ggml_add_id(c, ggml_mul_mat_id(c, stack, floats(8, 3, 5, 1), chosen), floats(7, 6, 1, 1), chosen),
          EXACT);
    check(ggml_swiglu_oai(c, scores, floats(6, 5, 1, 1), 1.702f, 0.5f), EXACT);
}

static void what_would_change_the_meaning_is_declined(void **state) {
    (void)state;
    struct ggml_context *c = fixture.context;
    tensor *x = floats(64, 2, 3, 1), *more_parameters = ggml_sqr(c, x), *more_sources = ggml_sqr(c, x);
    assert_true(ggml_backend_supports_op(fixture.device, more_parameters)); // which the plugin remembers
    more_parameters->op_params[15] = 1;
    more_sources->src[1] = x;
    tensor *declined[] = {
        more_parameters,
        more_sources,
        ggml_soft_max_ext(c, x, floats(64, 2, 1, 1), 1, 8),
        ggml_rope_multi(c, x, input(GGML_TYPE_I32, 12, 1, 1, 1), NULL, 64, (int[]){8, 8, 8, 8},
                        GGML_ROPE_TYPE_MROPE, 0, 1e4f, 1, 0, 1, 32, 1),
        ggml_leaky_relu(c, x, 0.1f, false),
        ggml_leaky_relu(c, x, 0.2f, false),
    };
    for (size_t i = 0; i < sizeof declined / sizeof(tensor *); i++)
        assert_false(ggml_backend_supports_op(fixture.device, declined[i]));
    assert_int_equal(count_in_log("TM0 leaves LEAKY_RELU (f32) to the CPU"), 1);
    assert_int_equal(count_in_log("the ABI has no multimodal RoPE"), 1);
}

int run_op_tests(void) {
    const struct CMUnitTest tests[] = {
        TEST(short_operands_repeat_whole),
        TEST(copies_pair_elements_in_order),
        TEST(a_part_is_set),
        TEST(rows_are_gathered_and_scattered_in_batches),
        TEST(functions_are_found_by_name),
        TEST(rope_takes_factors_and_yarn),
        TEST(products_share_weights_within_groups),
        TEST(masks_are_cropped_and_sinks_follow_heads),
        TEST(experts_are_chosen_and_applied),
        TEST(what_would_change_the_meaning_is_declined),
    };
    return cmocka_run_group_tests_name("ops", tests, NULL, NULL);
}
