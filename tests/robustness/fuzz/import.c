// Checkpoints that are good, or nearly, in every layout. Each array is an allocation of its exact size, for
// AddressSanitizer to watch. What the importer accepts must then decode.
#include <tm/kit/math.h>

#include "fuzz.h"

enum { WEIGHTS, SCALES, ZEROS, GROUP_INDICES, GLOBAL_SCALE, PARTS, MOST_ELEMENTS = 1 << 16 };

typedef struct part {
    tm_type type; // 0 if the layer lacks it
    int64_t shape[3];
} part;

static tm_type float_type(void) {
    return (tm_type)PICK(TM_TYPE_F16, TM_TYPE_BF16, TM_TYPE_F32);
}

static void shape_integers(tm_import_desc *desc, part *parts) {
    desc->bits = (uint32_t)PICK(4, 4, 8);
    desc->group_size = random_between(0, 40);
    const int64_t n = desc->rows, k = desc->columns, each = 32 / desc->bits;
    const int64_t groups = desc->group_size ? tm_ceil_div(k, desc->group_size) : 1;
    if (desc->source == TM_SOURCE_COMPRESSED_INT) {
        parts[WEIGHTS] = (part){TM_TYPE_I32, {n, tm_ceil_div(k, each), 1}};
        parts[SCALES] = (part){float_type(), {n, groups, 1}};
        parts[ZEROS] = (part){(tm_type)PICK(0, TM_TYPE_I32), {tm_ceil_div(n, each), groups, 1}};
    } else {
        parts[WEIGHTS] = desc->source == TM_SOURCE_AWQ ? (part){TM_TYPE_I32, {k, tm_ceil_div(n, each), 1}}
                                                       : (part){TM_TYPE_I32, {tm_ceil_div(k, each), n, 1}};
        parts[SCALES] = (part){float_type(), {groups, n, 1}};
        parts[ZEROS] = (part){TM_TYPE_I32, {groups, tm_ceil_div(n, each), 1}};
    }
    if (desc->source != TM_SOURCE_AWQ && random_between(0, 1))
        parts[GROUP_INDICES] = (part){TM_TYPE_I32, {1, k, 1}};
}

// The table in docs/formats.md.
static void shape_layer(tm_import_desc *desc, part *parts) {
    const int64_t n = desc->rows = random_between(0, 7) ? random_between(0, 17) : random_between(120, 140);
    const int64_t k = desc->columns = random_between(0, 1) ? 64 * random_between(0, 3) : random_between(0, 140);
    const part global = {float_type(), {1, 1, 1}};
    switch (desc->source) {
    case TM_SOURCE_GPT_OSS_MXFP4:
        parts[WEIGHTS] = (part){TM_TYPE_U8, {n, k / 32, 16}};
        parts[SCALES] = (part){TM_TYPE_U8, {n, k / 32, 1}};
        break;
    case TM_SOURCE_GGUF_MXFP4: parts[WEIGHTS] = (part){TM_TYPE_U8, {n, k / 32, 17}}; break;
    case TM_SOURCE_GGUF_NVFP4:
        parts[WEIGHTS] = (part){TM_TYPE_U8, {n, k / 64, 36}};
        if (random_between(0, 1)) parts[GLOBAL_SCALE] = global;
        break;
    case TM_SOURCE_MODELOPT_NVFP4:
    case TM_SOURCE_COMPRESSED_NVFP4:
        parts[WEIGHTS] = (part){TM_TYPE_U8, {n, k / 2, 1}};
        parts[SCALES] = (part){TM_TYPE_E4M3, {n, k / 16, 1}};
        parts[GLOBAL_SCALE] = global;
        break;
    case TM_SOURCE_DEEPSEEK_FP8:
        parts[WEIGHTS] = (part){TM_TYPE_E4M3, {n, k, 1}};
        parts[SCALES] = (part){float_type(), {tm_ceil_div(n, 128), tm_ceil_div(k, 128), 1}};
        break;
    default: shape_integers(desc, parts);
    }
}

static void spoil(tm_import_desc *desc, part *parts) {
    part *chosen = &parts[random_between(0, PARTS - 1)];
    int64_t *length = &chosen->shape[random_between(0, 2)];
    switch (random_between(0, 8)) {
    case 0: desc->rows = any_number(desc->rows); break;
    case 1: desc->columns = any_number(desc->columns); break;
    case 2: desc->group_size = any_number(desc->group_size); break;
    case 3: desc->bits = (uint32_t)any_number(desc->bits); break;
    case 4: desc->source = (tm_source)any_number(desc->source); break;
    case 5: chosen->type = any_known_type(); break;
    case 6: *chosen = parts[random_between(0, PARTS - 1)]; break;
    default: *length = any_number(*length);
    }
}

// A pattern of two words, with one word that differs.
static void fill(const tm_array *array, uint64_t bytes) {
    tm_buffer_info info = {.size = sizeof info};
    HOLDS(tm_buffer_describe(context, tm_array_tensor(array)->buffer, &info) == TM_OK);
    int32_t words[3] = {0};
    for (int i = 0; i < 3; i++) words[i] = random_between(0, 3) ? 0 : (int32_t)any_number(0);
    const uint64_t odd = (uint64_t)random_between(0, (int64_t)bytes / 4);
    for (uint64_t at = 0; at < bytes; at += 4)
        memcpy((char *)info.host_address + at, &words[at / 4 == odd ? 2 : at / 4 % 2],
               tm_min(4, (int64_t)(bytes - at)));
}

// NULL if there can be no such array, or only a large one.
static tm_array *create(const part *wanted) {
    const uint32_t rank = wanted->shape[2] == 1 ? 2 : 3;
    const tm_array_desc desc = {
        .size = sizeof desc, .type = wanted->type, .rank = rank, .shape = wanted->shape};
    tm_array *array;
    tm_array_info info = {.size = sizeof info};
    if (!wanted->type || !accepted(tm_array_create(NULL, &desc, &array))) return NULL;
    HOLDS(tm_array_describe(array, &info) == TM_OK);
    tm_array_destroy(array);
    if (info.elements > MOST_ELEMENTS) return NULL;
    HOLDS(tm_array_create(context, &desc, &array) == TM_OK);
    fill(array, info.bytes);
    switch (random_between(0, 63)) {
    case 1: (void)accepted(tm_view_slice(array, 0, 1, info.shape[0] - 1, 1)); break;
    case 2: (void)accepted(tm_view_permute(array, 2, (uint32_t[]){1, 0})); break;
    case 3: (void)accepted(tm_view_merge(array, 0, rank)); break;
    case 4: (void)accepted(tm_view_pad(array, 0, 0, 1, 0)); break;
    default: break;
    }
    return array;
}

static void check_decodes(const tm_array *weights, const tm_import_desc *desc) {
    static float values[8 * MOST_ELEMENTS];
    tm_array_info info = {.size = sizeof info};
    HOLDS(tm_array_describe(weights, &info) == TM_OK);
    HOLDS(info.rank == 2 && info.shape[0] == desc->rows && info.shape[1] == desc->columns);
    HOLDS(info.elements <= (int64_t)COUNT(values));
    HOLDS(tm_array_read(stream, weights, TM_TYPE_F32, values, (uint64_t)info.elements * sizeof *values) ==
          TM_OK);
}

bool fuzz_trial(void) {
    tm_import_desc desc = {.size = sizeof desc, .source = (tm_source)random_between(1, TM_SOURCE_DEEPSEEK_FP8)};
    part parts[PARTS] = {0};
    shape_layer(&desc, parts);
    for (int64_t flaws = PICK(0, 0, 1, 1, 2, 5); flaws > 0; flaws--) spoil(&desc, parts);
    tm_array *arrays[PARTS], *result = NULL;
    for (int i = 0; i < PARTS; i++) arrays[i] = create(&parts[i]);
    desc.weights = arrays[WEIGHTS];
    desc.scales = arrays[SCALES];
    desc.zeros = arrays[ZEROS];
    desc.group_indices = arrays[GROUP_INDICES];
    desc.global_scale = arrays[GLOBAL_SCALE];
    const bool imported = accepted(tm_array_import(stream, &desc, &result));
    for (int i = 0; i < PARTS; i++) tm_array_destroy(arrays[i]);
    if (imported) check_decodes(result, &desc);
    tm_array_destroy(result);
    return imported;
}
