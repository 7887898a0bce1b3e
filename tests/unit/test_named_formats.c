// Named formats, and the cases of imported layouts that broke other engines.
#include <math.h>

#include "arrays.h"

TEST(sizes_come_from_a_name_and_a_shape) {
    static const struct {
        const char *name;
        uint64_t bytes[3];
    } formats[] = {{"mxfp4", {16640, 1040}},    {"MXFP6_E2M3", {24960, 1040}},
                   {"nvfp4", {16640, 2080, 4}}, {"int4_g128_zp", {16640, 520, 130}},
                   {"int8_row", {33280, 520}},  {"fp8_block", {33280, 16}},
                   {"fp8_tensor", {33280, 4}},  {"q4_K", {18720}}};
    for (size_t i = 0; i < COUNT(formats); i++) {
        const tm_array_desc desc = {
            .size = sizeof desc, .format = formats[i].name, .rank = 2, .shape = (int64_t[]){130, 256}};
        tm_array *array = NULL;
        assert_ok(tm_array_create(NULL, &desc, &array));
        const uint32_t planes = describe(keep_array(array)).plane_count;
        for (uint32_t part = 0; part < 3; part++)
            assert_int_equal(part <= planes ? describe(part_of(array, part)).bytes : 0, formats[i].bytes[part]);
    }
}

TEST(every_format_quantizes_packs_and_multiplies) {
    enum { N = 6, K = 256 };
    tm_format_info format = {.size = sizeof format};
    for (uint32_t i = 0; tm_format_at(i); i++, destroy_kept_arrays()) {
        assert_ok(tm_format_describe(tm_format_at(i), &format));
        tm_array *floats = random_array("f32", SHAPE(2, N, K)), *w = new_array(format.name, SHAPE(2, N, K));
        const tm_status status = tm_array_quantize(stream, w, floats, 0);
        assert_int_equal(status == TM_OK, (format.flags & TM_FORMAT_QUANTIZES) != 0);
        if (status != TM_OK) continue;
        float *wanted = read_floats(floats), *got = read_floats(w), sums[N] = {0};
        // e2m1 saturates at three quarters of the largest value.
        for (int e = 0; e < 2 * N * K; e++) assert_true(fabsf(got[e] - wanted[e]) <= 1);
        for (int n = 0; n < N; n++) sums[n] = got[(N + n) * K + 77];

        tm_array *packed = NULL, *y = new_array("f32", SHAPE(1, N));
        assert_ok(tm_array_pack(stream, w, &packed));
        assert_fails(tm_view_slice(keep_array(packed), 1, 0, 1, 1), TM_ERROR_INVALID, "matrices whole");
        assert_ok(tm_view_freeze(packed, 0, 1));
        const tm_array *x = array_of((float[K]){[77] = 1}, "f32", SHAPE(1, K));
        assert_ok(tm_array_matmul(stream, y, x, packed, TM_PRECISION_F32));
        check_values(y, N, sums, __FILE__, __LINE__);
        tm_array *unpacked = NULL;
        assert_ok(tm_array_clone(stream, packed, &unpacked));
        check_values(keep_array(unpacked), N * K, got + N * K, __FILE__, __LINE__);
        free(wanted);
        free(got);
    }
}

TEST(a_scale_rule_reaches_the_scales) {
    const tm_array *x = array_of((float[4][32]){{5}, {6}, {6.5F}, {7}}, "f32", SHAPE(4, 32));
    tm_array *w = new_array("mxfp4", SHAPE(4, 32));
    assert_ok(tm_array_quantize(stream, w, x, TM_SCALE_RCEIL));
    assert_values(part_of(w, 1), 1, 1, 2, 2);
    assert_fails(tm_array_quantize(stream, new_array("q8_0", SHAPE(4, 32)), x, TM_SCALE_CEIL), TM_ERROR_INVALID,
                 "scale rule");
    assert_fails(tm_array_add_plane(w, TM_PLANE_SCALE, x, (int64_t[]){1, 2}), TM_ERROR_INVALID,
                 "has 16 groups");
}

static tm_array *imported;

static tm_status import(tm_import_desc desc) {
    desc.size = sizeof desc;
    imported = NULL;
    const tm_status status = tm_array_import(stream, &desc, &imported);
    keep_array(imported);
    return status;
}
#define IMPORT(from, n, k, ...)                                                                                \
    import((tm_import_desc){.source = TM_SOURCE_##from, .rows = n, .columns = k, __VA_ARGS__})
#define ONES(...)                                                                                              \
    array_of((float[16]){1, 1, 1, 1, 1, 1, 1, 1, 2, 2, 2, 2, 2, 2, 2, 2}, "f32", SHAPE(__VA_ARGS__))

static tm_array *words_of(uint32_t word, int64_t rows, int64_t columns) {
    tm_array *array = new_array("u32", SHAPE(rows, columns));
    assert_ok(tm_array_copy(stream, array, array_of(&word, "u32", 0, NULL)));
    return array;
}

TEST(the_low_nibble_comes_first) {
    assert_ok(IMPORT(GPT_OSS_MXFP4, 1, 32, .weights = array_of((uint8_t[16]){0x71}, "u8", SHAPE(1, 1, 16)),
                     .scales = array_of((uint8_t[]){127}, "u8", SHAPE(1, 1))));
    assert_ok(tm_view_slice(imported, 1, 0, 2, 1));
    assert_values(imported, 0.5F, 6);
}

TEST(awq_interleaves_its_columns) {
    assert_ok(IMPORT(AWQ, 8, 1, .bits = 4, .weights = words_of(0x75316420, 1, 1), .zeros = words_of(0, 1, 1),
                     .scales = ONES(1, 8)));
    assert_values(imported, 0, 1, 2, 3, 4, 5, 6, 7);
}

TEST(gptq_v1_stores_its_zeros_one_too_low) {
    const tm_array *weights = words_of(0x88888888, 1, 8), *eights = words_of(0x88888888, 1, 1);
    assert_ok(IMPORT(GPTQ_V2, 8, 1, .bits = 4, .weights = weights, .zeros = eights, .scales = ONES(1, 8)));
    assert_values(imported, 0, 0, 0, 0, 0, 0, 0, 0);
    assert_ok(IMPORT(GPTQ_V1, 8, 1, .bits = 4, .weights = weights, .zeros = eights, .scales = ONES(1, 8)));
    assert_values(imported, -1, -1, -1, -1, -1, -1, -1, -1);
    const tm_array *borrowed = words_of(0x88888880 - 0x11111111, 1, 1);
    assert_ok(IMPORT(GPTQ_V1, 8, 1, .bits = 4, .weights = weights, .zeros = borrowed, .scales = ONES(1, 8)));
    assert_values(imported, 8, 0, 0, 0, 0, 0, 0, 0);
}

static tm_status import_act_order(const int32_t *indices) {
    return IMPORT(GPTQ_V2, 8, 128, .bits = 4, .group_size = 64, .weights = words_of(0x99999999, 16, 8),
                  .zeros = words_of(0x88888888, 2, 1), .scales = ONES(2, 8),
                  .group_indices = array_of(indices, "i32", SHAPE(128)));
}

TEST(act_order_picks_the_group) {
    int32_t indices[128];
    for (int k = 0; k < 128; k++) indices[k] = k % 2;
    assert_ok(import_act_order(indices));
    tm_array *x = new_array("f32", SHAPE(1, 128)), *y = new_array("f32", SHAPE(1, 8)), *packed = NULL;
    assert_ok(tm_array_write(stream, x, TM_TYPE_I32, indices, sizeof indices));
    assert_ok(tm_array_pack(stream, imported, &packed));
    assert_ok(tm_array_matmul(stream, y, x, keep_array(packed), TM_PRECISION_F32));
    assert_values(y, 128, 128, 128, 128, 128, 128, 128, 128);

    for (int k = 0; k < 128; k++) indices[k] = k / 64;
    assert_ok(import_act_order(indices));
    assert_int_equal(describe(imported).plane_count, 2);
    indices[5] = 2;
    assert_fails(import_act_order(indices), TM_ERROR_INVALID, "group_indices[5] is 2");
}

TEST(a_layout_is_never_misread) {
    const tm_array *weights = words_of(0, 16, 1), *zeros = words_of(0, 1, 1), *scales = ONES(1, 8);
#define AWQ(...) IMPORT(AWQ, 8, 16, __VA_ARGS__)
    assert_ok(AWQ(.bits = 4, .weights = weights, .zeros = zeros, .scales = scales));
    assert_fails(AWQ(.bits = 4, .weights = words_of(0, 15, 1)), TM_ERROR_INVALID, "`weights` has 60 bytes");
    assert_fails(IMPORT(AWQ, 16, 16, .bits = 4, .weights = words_of(0, 2, 16)), TM_ERROR_INVALID,
                 "have 16 rows");
    assert_fails(AWQ(.bits = 4, .weights = weights, .scales = scales), TM_ERROR_INVALID, "needs `zeros`");
    assert_fails(AWQ(.bits = 4, .weights = weights, .scales = zeros), TM_ERROR_INVALID, "`scales` is u32");
    assert_fails(AWQ(.bits = 4, .weights = weights, .global_scale = scales), TM_ERROR_INVALID,
                 "no `global_scale`");
    assert_fails(AWQ(.bits = 4, .weights = weights, .group_size = -1), TM_ERROR_INVALID, "give 0");
    assert_fails(AWQ(.bits = 8, .weights = weights), TM_ERROR_UNSUPPORTED, "8 bits");
    assert_fails(AWQ(.bits = 4), TM_ERROR_INVALID, "needs `weights`");
    assert_fails(IMPORT(GPTQ_V2, INT64_MAX, 8, .bits = 4, .weights = weights), TM_ERROR_INVALID, "2^48");
    assert_fails(IMPORT(GPT_OSS_MXFP4, 1, 48, .weights = weights), TM_ERROR_INVALID, "blocks of 32");
    assert_fails(IMPORT(GGUF_MXFP4, 1, 32, .weights = array_of((uint8_t[17]){0xff}, "u8", SHAPE(17))),
                 TM_ERROR_UNSUPPORTED, "0xff has no equal in e8m0");
}

static void check_split(const tm_array *whole, uint32_t dimension, int64_t start, int64_t length) {
    tm_array *part = NULL, *view = view_of(whole);
    assert_ok(tm_array_split(stream, whole, dimension, start, length, &part));
    assert_ok(tm_view_slice(view, dimension, start, length, 1));
    float *wanted = read_floats(view);
    check_values(keep_array(part), (size_t)describe(view).elements, wanted, __FILE__, __LINE__);
    free(wanted);
}

TEST(a_split_changes_no_value) {
    static const char *const formats[] = {"nvfp4", "mxfp6_e2m3", "int4_g128_zp", "int8_row", "fp8_block"};
    for (size_t i = 0; i < COUNT(formats); i++, destroy_kept_arrays()) {
        const tm_array *w = random_array(formats[i], SHAPE(131, 160));
        check_split(w, 0, 101, 30);
        check_split(w, 1, 128, 32);
        check_split(w, 1, 24, 109);
    }
    int32_t indices[128];
    for (int k = 0; k < 128; k++) indices[k] = k % 3 == 0;
    assert_ok(import_act_order(indices));
    check_split(imported, 1, 61, 7);
    check_split(imported, 0, 3, 2);
    tm_array *part = NULL;
    assert_fails(tm_array_split(stream, imported, 1, 0, 1, &part), TM_ERROR_UNSUPPORTED,
                 "cannot index 2 groups");
    assert_fails(tm_array_split(stream, imported, 2, 0, 1, &part), TM_ERROR_INVALID, "no dimension 2");
    assert_fails(tm_array_split(stream, random_array("q4_0", SHAPE(2, 64)), 1, 16, 32, &part), TM_ERROR_INVALID,
                 "not whole q4_0 blocks");
}

TEST(an_export_undoes_an_import) {
    static const tm_source sources[] = {TM_SOURCE_AWQ, TM_SOURCE_GPTQ_V2, TM_SOURCE_COMPRESSED_INT};
    for (size_t i = 0; i < COUNT(sources); i++) {
        const bool awq = sources[i] == TM_SOURCE_AWQ, by_rows = sources[i] == TM_SOURCE_COMPRESSED_INT;
        const tm_array *w = random_array(by_rows ? "int4_g32" : "int4_g32_zp", SHAPE(8, 40));
        tm_import_desc desc = {.size = sizeof desc,
                               .source = sources[i],
                               .rows = 8,
                               .columns = 40,
                               .bits = 4,
                               .group_size = 32,
                               .weights = by_rows ? words_of(0, 8, 5) : words_of(0, awq ? 40 : 5, awq ? 1 : 8),
                               .scales = new_array("f16", SHAPE(by_rows ? 8 : 2, by_rows ? 2 : 8)),
                               .zeros = by_rows ? NULL : words_of(0, 2, 1)};
        assert_ok(tm_array_export(stream, &desc, w));
        assert_ok(import(desc));
        float *wanted = read_floats(w);
        check_values(imported, 8 * 40, wanted, __FILE__, __LINE__);
        free(wanted);
        assert_fails(tm_array_export(stream, &desc, random_array("int8_g32", SHAPE(8, 40))), TM_ERROR_INVALID,
                     "not those of this layout");
        if (sources[i] != TM_SOURCE_GPTQ_V2) continue;
        desc.source = TM_SOURCE_GPTQ_V1;
        assert_fails(tm_array_export(stream, &desc, w), TM_ERROR_UNSUPPORTED, "can only be imported");
    }
}

// Every GPTQ checkpoint has a g_idx, and an import drops one that only counts the groups.
TEST(an_export_writes_the_group_indices_that_an_import_dropped) {
    const tm_import_desc desc = {.size = sizeof desc,
                                 .source = TM_SOURCE_GPTQ_V2,
                                 .rows = 8,
                                 .columns = 5,
                                 .bits = 4,
                                 .group_size = 3,
                                 .weights = words_of(0x98765, 1, 8),
                                 .scales = ONES(2, 8),
                                 .zeros = words_of(0, 2, 1),
                                 .group_indices = array_of((int32_t[]){0, 0, 0, 1, 1}, "i32", SHAPE(5))};
    assert_ok(import(desc));
    assert_ok(tm_array_write(stream, desc.group_indices, TM_TYPE_U8, (uint8_t[]){9, 9, 9, 9, 9}, 5));
    assert_ok(tm_array_export(stream, &desc, imported));
    assert_values(desc.group_indices, 0, 0, 0, 1, 1);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        ON_DEVICE(sizes_come_from_a_name_and_a_shape),
        ON_DEVICE(every_format_quantizes_packs_and_multiplies),
        ON_DEVICE(a_scale_rule_reaches_the_scales),
        ON_DEVICE(the_low_nibble_comes_first),
        ON_DEVICE(awq_interleaves_its_columns),
        ON_DEVICE(gptq_v1_stores_its_zeros_one_too_low),
        ON_DEVICE(act_order_picks_the_group),
        ON_DEVICE(a_layout_is_never_misread),
        ON_DEVICE(a_split_changes_no_value),
        ON_DEVICE(an_export_undoes_an_import),
        ON_DEVICE(an_export_writes_the_group_indices_that_an_import_dropped),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
