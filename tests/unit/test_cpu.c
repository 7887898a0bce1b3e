// What the CPU backend promises beyond the ABI, and the corners of its own kernels.
#include <dirent.h>
#include <pthread.h>
#include <sched.h>

#include <tm/kit/indexer.h>
#include <tm/kit/math.h>

#include "support.h"

static tm_context *context;
static tm_stream *stream;
enum { BUFFERS = 4, BYTES = 1 << 20 };
static tm_buffer *buffers[BUFFERS];

static const char *const instruction_sets[] = {"plain", "avx2", "avx512", "amx"};

// Returns false if this processor lacks the instruction set.
static bool open_cpu(const char *isa) {
    assert_int_equal(setenv("TM_CPU_ISA", isa, 1), 0);
    const tm_status status = tm_context_open(NULL, CPU_BACKEND, &context);
    if (status != TM_OK && *isa && strcmp(isa, "plain") != 0) {
        assert_fails(status, TM_ERROR_INVALID, "this processor takes");
        print_message("not checked: %s\n", isa);
        return false;
    }
    assert_ok(status);
    assert_ok(tm_stream_create(context, NULL, &stream));
    for (size_t i = 0; i < BUFFERS; i++) buffers[i] = create_buffer(context, BYTES);
    return true;
}

static void close_cpu(void) {
    for (size_t i = 0; i < BUFFERS; i++) tm_buffer_destroy(context, buffers[i]);
    tm_stream_destroy(context, stream);
    tm_context_close(context);
}

static void set_threads(uint32_t count) {
    const tm_ext_threads_v1 *threads;
    assert_ok(tm_extension(context, TM_EXT_THREADS_V1, (const void **)&threads));
    assert_ok(threads->set_threads(stream, count));
}

// Operand i goes in buffer i; an operand with no size ends the list.
static void run(tm_opcode code, const void *params, const tm_tensor *shapes) {
    tm_tensor tensors[BUFFERS];
    const tm_tensor *operands[BUFFERS];
    uint32_t count = 0;
    for (; count < BUFFERS && shapes[count].size; count++) {
        tensors[count] = shapes[count];
        tensors[count].buffer = buffers[count];
        operands[count] = &tensors[count];
    }
    const tm_op op = make_op(code, params, count - 1, operands);
    assert_ok(tm_submit(context, stream, &op, NULL));
    assert_ok(tm_stream_wait(context, stream));
}
#define RUN(code, params, ...) run(code, params, (tm_tensor[BUFFERS]){__VA_ARGS__})
#define F32(...) TENSOR(NULL, TM_TYPE_F32, __VA_ARGS__)

static const tm_matmul_params int8 = {sizeof int8, TM_PRECISION_INT8};

static int count_threads(void) {
    DIR *folder = opendir("/proc/self/task");
    int count = 0;
    for (const struct dirent *entry; folder && (entry = readdir(folder));) count += entry->d_name[0] != '.';
    assert_true(folder && closedir(folder) == 0);
    return count;
}

TEST(threads_respect_affinity) {
    cpu_set_t all, one;
    assert_int_equal(sched_getaffinity(0, sizeof all, &all), 0);
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    const int before = count_threads();
    open_cpu("");
    assert_int_equal(sched_setaffinity(0, sizeof one, &one), 0);
    set_threads(UINT32_MAX);
    RUN(TM_OP_COPY, NULL, F32(BYTES / 4), F32(BYTES / 4));
    assert_int_equal(sched_setaffinity(0, sizeof all, &all), 0);
    assert_int_equal(count_threads(), before);
    close_cpu();
}

static void check_shared_copy(void) {
    float *y = buffer_data(context, buffers[0]), *x = buffer_data(context, buffers[1]);
    for (int i = 0; i < BYTES / 4; i++) x[i] = (float)random_between(0, 999);
    RUN(TM_OP_COPY, NULL, F32(BYTES / 4), F32(BYTES / 4));
    assert_memory_equal(y, x, BYTES);
}

// No address space holds a stack of that size. It runs before any thread has ended, since /proc lists those
// late.
TEST(threads_that_cannot_start_are_done_without) {
    cpu_set_t allowed;
    pthread_attr_t usual, huge;
    assert_int_equal(sched_getaffinity(0, sizeof allowed, &allowed), 0);
    assert_true(!pthread_getattr_default_np(&usual) && !pthread_getattr_default_np(&huge) &&
                !pthread_attr_setstacksize(&huge, (size_t)1 << 60));
    const int before = count_threads();
    open_cpu("");
    set_threads(2);
    assert_int_equal(pthread_setattr_default_np(&huge), 0);
    check_shared_copy();
    assert_int_equal(pthread_setattr_default_np(&usual), 0);
    assert_int_equal(count_threads(), before);
    check_shared_copy();
    assert_int_equal(count_threads(), before + (CPU_COUNT(&allowed) > 1));
    close_cpu();
    assert_true(!pthread_attr_destroy(&usual) && !pthread_attr_destroy(&huge));
}

TEST(the_instruction_set_can_be_named) {
    open_cpu("plain");
    assert_contains(describe_context(context).device_info->name, "(plain)");
    close_cpu();
    assert_int_equal(setenv("TM_CPU_ISA", "avx3", 1), 0);
    assert_fails(tm_context_open(NULL, CPU_BACKEND, &context), TM_ERROR_INVALID, "TM_CPU_ISA is \"avx3\"");
}

TEST(buffers_cannot_add_up_to_more_than_the_machine) {
    open_cpu("");
    const uint64_t total = describe_context(context).device_info->memory_bytes;
    tm_buffer *buffer = NULL;
    const uint64_t sizes[] = {total - BYTES, total + 1, UINT64_C(1) << 62, UINT64_MAX};
    for (size_t i = 0; i < COUNT(sizes); i++)
        assert_fails(tm_buffer_create(context,
                                      &(tm_buffer_desc){.size = sizeof(tm_buffer_desc), .bytes = sizes[i]},
                                      &buffer),
                     TM_ERROR_OUT_OF_MEMORY, text("already holds %d", BUFFERS * BYTES));
    tm_buffer_destroy(context, create_buffer(context, BYTES));
    close_cpu();
}

static void run_sample(int sample) {
    const tm_attention_params causal = {sizeof causal, TM_ATTENTION_CAUSAL, 0.2F, 0};
    const tm_reduce_params sum = {sizeof sum, TM_REDUCE_SUM};
    const tm_scan_params running_sum = {sizeof running_sum, TM_REDUCE_SUM, 0, 0};
    switch (sample) {
    case 0: RUN(TM_OP_MATMUL, NULL, F32(133, 301), F32(133, 515), F32(301, 515)); break;
    case 1: RUN(TM_OP_MATMUL, &int8, F32(133, 301), F32(133, 288), TENSOR(NULL, TM_TYPE_Q4_0, 301, 288)); break;
    case 2:
        RUN(TM_OP_ATTENTION, &causal, F32(1, 6, 77, 40), F32(1, 6, 77, 40), F32(1, 2, 300, 40),
            F32(1, 2, 300, 40));
        break;
    case 3: RUN(TM_OP_RMS_NORM, NULL, F32(99, 1001), F32(99, 1001)); break;
    case 4: RUN(TM_OP_REDUCE, &sum, F32(1, 1), F32(499, 501)); break;
    case 5: RUN(TM_OP_REDUCE, &sum, F32(1, 501), F32(499, 501)); break;
    case 6: RUN(TM_OP_SCAN, &running_sum, F32(99, 2001), F32(99, 2001)); break;
    // The rows end within a byte, and the input keeps them from being taken as one.
    case 7: RUN(TM_OP_COPY, NULL, TENSOR(NULL, TM_TYPE_E2M3, 30001, 3), F32(3)); break;
    // Few tiles, so that the keys are cut into parts.
    case 8:
        RUN(TM_OP_ATTENTION, &causal, F32(1, 6, 3, 40), F32(1, 6, 3, 40), F32(1, 2, 1500, 40),
            F32(1, 2, 1500, 40));
        break;
    default:
        // Indices that repeat, where the ABI leaves the winner open.
        for (int i = 0; i < 500; i++) ((int32_t *)buffer_data(context, buffers[2]))[i] = i % 7;
        RUN(TM_OP_SCATTER, NULL, F32(7, 500), F32(500, 500), TENSOR(NULL, TM_TYPE_I32, 500));
    }
}

TEST(the_bits_do_not_depend_on_the_threads) {
    open_cpu("");
    // Small bf16 values are finite however they are read: in pairs as f32, or as f16 scales.
    for (size_t b = 1; b < BUFFERS; b++)
        for (int i = 0; i < BYTES / 2; i++)
            tm_float_store(TM_TYPE_BF16, buffer_data(context, buffers[b]), i,
                           (float)random_between(-999, 999) / 1000);
    char *output = buffer_data(context, buffers[0]), *alone = test_malloc(BYTES);
    for (int sample = 0; sample < 10; sample++)
        for (uint32_t threads = 1; threads <= 5; threads++) {
            memset(output, 0, BYTES);
            set_threads(threads);
            run_sample(sample);
            if (threads == 1) memcpy(alone, output, BYTES);
            assert_memory_equal(output, alone, BYTES);
        }
    test_free(alone);
    close_cpu();
}

static void check_uniform_product(tm_type type, uint32_t code, float activation, int64_t tokens) {
    enum { ROWS = 17, DEPTH = 512 };
    const tm_format format = tm_format_of(type);
    uint8_t *weights = buffer_data(context, buffers[2]);
    for (int b = 0; b < ROWS * DEPTH / format.elements; b++) {
        uint8_t *block = weights + b * format.bytes;
        memset(block + format.header_offset, 0x3f, (size_t)format.header_bytes);
        for (int i = 0; i < format.elements; i++) tm_block_set_code(type, block, i, code);
    }
    float *x = buffer_data(context, buffers[1]), *y = buffer_data(context, buffers[0]);
    for (int64_t i = 0; i < tokens * DEPTH; i++) x[i] = activation;
    RUN(TM_OP_MATMUL, &int8, F32(tokens, ROWS), F32(tokens, DEPTH), TENSOR(NULL, type, ROWS, DEPTH));
    double sum = 0;
    for (int k = 0; k < DEPTH; k++) sum += activation * tm_element_load(type, weights, k);
    for (int64_t i = 0; i < tokens * ROWS; i++)
        assert_true(isnan(activation) ? isnan(y[i]) : fabs(y[i] - sum) <= 1e-5 * fabs(sum));
}

// The largest codes times the largest activations bring the kernels' 16-bit sums nearest to overflow. The code
// in the middle stands for zero in most formats, and must then give exactly zero.
TEST(extreme_codes_do_not_overflow) {
    const tm_type types[] = {TM_TYPE_Q4_0,   TM_TYPE_Q5_0, TM_TYPE_Q5_1, TM_TYPE_Q8_0,
                             TM_TYPE_IQ4_NL, TM_TYPE_Q4_K, TM_TYPE_Q5_K, TM_TYPE_Q6_K};
    const float activations[] = {1, -1, NAN};
    for (size_t set = 0; set < COUNT(instruction_sets); set++) {
        if (!open_cpu(instruction_sets[set])) continue;
        for (size_t t = 0; t < COUNT(types); t++) {
            const uint32_t count = 1U << (tm_format_of(types[t]).low_bits + tm_format_of(types[t]).high_bits);
            const uint32_t codes[] = {0, count / 2 - 1, count / 2, count - 1};
            for (size_t i = 0; i < COUNT(codes) * COUNT(activations); i++)
                for (int64_t tokens = 1; tokens <= 19; tokens += 18)
                    check_uniform_product(types[t], codes[i % COUNT(codes)], activations[i / COUNT(codes)],
                                          tokens);
        }
        close_cpu();
    }
}

#define BLOCK_TYPE(id, ...) TM_TYPE_##id,

// Any codes, under scales that are finite and not far from 1.
static void draw_blocks(tm_type type, int64_t elements, uint8_t *to) {
    const tm_format format = tm_format_of(type);
    for (int64_t done = 0; done < elements; done += format.elements, to += format.bytes) {
        for (int i = 0; i < format.bytes; i++) to[i] = (uint8_t)random_between(0, 255);
        for (bool tame = false; !tame;) {
            for (int i = 0; i < format.header_bytes; i++)
                to[tm_block_header_byte(type, i)] = (uint8_t)random_between(0, 255);
            tame = true;
            for (int i = 0; i < format.elements; i += TM_SCALE_RUN) {
                const tm_scaling s = tm_block_own_scaling(type, to, i);
                tame &=
                    fabsf(s.scale) < 256 && fabsf(s.minimum) < 256 && (s.scale == 0 || fabsf(s.scale) > 1e-9F);
            }
        }
    }
}

// Values that int8 and bf16 hold exactly: each 32 are multiples of a power of two, and the largest is 127 of
// those.
static void draw_exact(int64_t count, float *to) {
    for (int64_t first = 0; first < count; first += 32) {
        const float step = ldexpf(1, (int)random_between(-9, -5));
        const int64_t end = tm_min(first + 32, count);
        for (int64_t i = first; i < end; i++) to[i] = step * (float)random_between(-127, 127);
        to[random_between(first, end - 1)] = step * 127;
    }
}

enum { MOST_ROWS = 70, MOST_DEPTH = 1280 };

// Their data is in buffer 2, and any planes are in buffer 3.
typedef struct weights {
    tm_tensor tensor;
    tm_plane planes[3];
    const tm_plane *plane_list[3];
    float values[MOST_ROWS * MOST_DEPTH], sizes[MOST_ROWS * MOST_DEPTH]; // W in the ABI's bound
} weights;

static void draw_block_weights(tm_type type, tm_layout layout, weights *out) {
    const int elements = tm_format_of(type).elements;
    const int64_t rows = random_between(1, MOST_ROWS),
                  depth = random_between(1, MOST_DEPTH / elements) * elements;
    const uint64_t bytes = (uint64_t)tm_bytes_of(type, rows * depth);
    uint8_t *blocks = buffer_data(context, buffers[3]);
    draw_blocks(type, rows * depth, blocks);
    out->tensor = TENSOR(buffers[2], type, rows, depth);
    out->tensor.layout = layout;
    assert_ok(layout == TM_LAYOUT_PACKED ? tm_packed_write(context, stream, &out->tensor, 0, 0, blocks, bytes)
                                         : tm_buffer_write(context, stream, buffers[2], 0, blocks, bytes));
    for (int64_t at = 0; at < rows * depth; at++) {
        const int i = (int)(at % elements);
        const float minimum = tm_block_own_scaling(type, blocks + tm_bytes_of(type, at - i), i).minimum;
        out->values[at] = tm_element_load(type, blocks, at);
        out->sizes[at] = fabsf(out->values[at] + minimum) + fabsf(minimum);
    }
}

// Zero points are any integers of their type, and the others are powers of two.
static void add_plane(weights *w, tm_plane_role role, tm_type type, int64_t group_rows, int64_t group) {
    const int64_t rows = w->tensor.shape[0], depth = w->tensor.shape[1], groups = tm_ceil_div(depth, group);
    const uint32_t number = w->tensor.plane_count++;
    w->planes[number] = (tm_plane){sizeof(tm_plane),
                                   role,
                                   type,
                                   .buffer = buffers[3],
                                   .offset = number * BYTES / 4,
                                   .group = {group_rows, group},
                                   .strides = {groups, 1}};
    w->plane_list[number] = &w->planes[number];
    w->tensor.planes = w->plane_list;
    uint8_t *data = (uint8_t *)buffer_data(context, buffers[3]) + w->planes[number].offset;
    for (int64_t i = 0; i < rows * groups; i++)
        tm_code_store(type, data, i,
                      role == TM_PLANE_ZERO_POINT
                          ? (uint64_t)random_between(0, 255)
                          : tm_element_encode(type, ldexpf(1, (int)random_between(-3, 3))));
    for (int64_t at = 0; at < rows * depth; at++)
        w->values[at] =
            tm_plane_apply(role, w->values[at],
                           tm_element_load(type, data, at / depth / group_rows * groups + at % depth / group));
}

// Floats come alone, and other types with planes.
static void draw_element_weights(tm_type type, weights *out) {
    const tm_class kind = tm_format_of(type).kind;
    const int64_t rows = random_between(1, MOST_ROWS),
                  unit = kind == TM_CLASS_FLOAT ? 1 : 16 << random_between(0, 2);
    const int64_t depth = random_between(1, MOST_DEPTH / unit) * unit;
    uint8_t *data = buffer_data(context, buffers[2]);
    out->tensor = TENSOR(buffers[2], type, rows, depth);
    for (int64_t at = 0; at < rows * depth; at++) do {
            const int64_t byte = random_between(0, 255);
            tm_code_store(type, data, at,
                          kind == TM_CLASS_FLOAT ? tm_element_encode(type, (float)byte - 128) : (uint64_t)byte);
            out->values[at] = tm_element_load(type, data, at);
        } while (!isfinite(out->values[at]));
    if (kind != TM_CLASS_FLOAT) {
        const tm_type scale_types[] = {TM_TYPE_F32, TM_TYPE_F16, TM_TYPE_E8M0, TM_TYPE_E4M3};
        const int64_t group = random_between(0, 4) ? unit * random_between(1, 3) : depth;
        if (kind == TM_CLASS_INTEGER && random_between(0, 1))
            add_plane(out, TM_PLANE_ZERO_POINT, type, 1, group);
        add_plane(out, TM_PLANE_SCALE, scale_types[random_between(0, 3)], random_between(0, 2) ? 1 : 24, group);
        if (random_between(0, 1))
            add_plane(out, random_between(0, 1) ? TM_PLANE_SCALE : TM_PLANE_DIVISOR, TM_TYPE_F32,
                      random_between(1, rows), depth);
    }
    for (int64_t at = 0; at < rows * depth; at++) out->sizes[at] = fabsf(out->values[at]);
}

static void check_exact_product(const weights *w, tm_precision precision, int64_t tokens) {
    const int64_t rows = w->tensor.shape[0], depth = w->tensor.shape[1];
    float *y = buffer_data(context, buffers[0]), *x = buffer_data(context, buffers[1]);
    for (int64_t t = 0; t < tokens; t++) draw_exact(depth, x + t * depth);
    RUN(TM_OP_MATMUL, (&(tm_matmul_params){sizeof(tm_matmul_params), precision}), F32(tokens, rows),
        F32(tokens, depth), w->tensor);
    for (int64_t at = 0; at < tokens * rows; at++) {
        double sum = 0, rounded_sum = 0, size = 0;
        for (int64_t k = 0; k < depth; k++) {
            const double activation = x[at / rows * depth + k];
            const float value = w->values[at % rows * depth + k];
            sum += value * activation;
            rounded_sum += tm_f32_from_bits((tm_f32_bits(value) + 0x8000) & 0xffff0000) * activation;
            size += w->sizes[at % rows * depth + k] * fabs(activation);
        }
        if (fabs(y[at] - sum) <= 2e-6 * size ||
            (precision >= TM_PRECISION_BF16 && fabs(y[at] - rounded_sum) <= 2e-6 * size))
            continue;
        fail_msg("%s, layout %u, precision %u, %d x %d x %d: element %d is %g, not %g",
                 tm_format_of(w->tensor.type).name, w->tensor.layout, precision, (int)tokens, (int)rows,
                 (int)depth, (int)at, y[at], sum);
    }
}

// The ABI's bounds for int8 and bf16 are wide enough to hide a wrong code. This leaves only the rounding of
// sums, and on a matrix unit that of blocks to bf16.
TEST(products_of_exact_activations_are_exact) {
    static const tm_type types[] = {TM_BLOCK_FORMATS(BLOCK_TYPE) TM_TYPE_F32,
                                    TM_TYPE_F16,
                                    TM_TYPE_BF16,
                                    TM_TYPE_I4,
                                    TM_TYPE_U4,
                                    TM_TYPE_I8,
                                    TM_TYPE_U8,
                                    TM_TYPE_S2F6,
                                    TM_TYPE_E2M1,
                                    TM_TYPE_E2M3,
                                    TM_TYPE_E3M2,
                                    TM_TYPE_E4M3,
                                    TM_TYPE_E5M2};
    static weights w;
    for (size_t set = 0; set < COUNT(instruction_sets); set++) {
        if (!open_cpu(instruction_sets[set])) continue;
        for (size_t t = 0; t < COUNT(types); t++)
            for (int round = 0; round < 6; round++) {
                if (tm_is_block(types[t]))
                    draw_block_weights(types[t], round % 3 ? TM_LAYOUT_PACKED : TM_LAYOUT_STRIDED, &w);
                else
                    draw_element_weights(types[t], &w);
                const tm_precision precision = round < 4    ? TM_PRECISION_INT8
                                               : round == 4 ? TM_PRECISION_BF16
                                                            : TM_PRECISION_F32;
                check_exact_product(&w, precision, 1);
                check_exact_product(&w, precision, random_between(2, 15));
                check_exact_product(&w, precision, random_between(16, 70));
            }
        close_cpu();
    }
}

// ---- Random plans, whose results are in temporaries or in a few places that they may share ----

enum { SIDE = 64, MOST_TOKENS = 150, PLACE_BYTES = MOST_TOKENS * SIDE * 4, PLACES = 4, MOST_OPS = 14 };

typedef struct script {
    int64_t tokens;
    uint32_t count, temporaries;
    tm_tensor tensors[MOST_OPS][3]; // each op's output and inputs
    tm_op ops[MOST_OPS];
} script;

static tm_tensor rows_at(const script *s, tm_buffer *buffer, int64_t place) {
    tm_tensor rows = TENSOR(buffer, TM_TYPE_F32, s->tokens, SIDE);
    rows.offset = (uint64_t)place * PLACE_BYTES;
    return rows;
}

// Mostly the result of the op that is `back` before the next.
static tm_tensor draw_input(const script *s, uint32_t back) {
    const int64_t choice = random_between(0, 11);
    if (s->count < back || choice == 0) return rows_at(s, buffers[0], random_between(0, PLACES - 1));
    return s->tensors[choice == 1 ? random_between(0, s->count - 1) : s->count - back][0];
}

static void add_op(script *s, tm_opcode code, const void *params, tm_tensor a, tm_tensor b) {
    if (s->count == MOST_OPS) return;
    tm_tensor y = rows_at(s, buffers[0], random_between(0, PLACES - 1));
    if (random_between(0, 3) || (code == TM_OP_MATMUL && a.buffer && a.offset == y.offset)) {
        y = rows_at(s, NULL, 0);
        y.storage = TM_STORAGE_TEMPORARY;
        y.index = s->temporaries++;
    }
    memcpy(s->tensors[s->count], (tm_tensor[]){y, a, b}, sizeof *s->tensors);
    s->ops[s->count++] = (tm_op){sizeof(tm_op), code, b.size ? 2 : 1, 1, .params = params};
}

static const tm_type weight_types[] = {TM_TYPE_Q4_0, TM_TYPE_Q8_0, TM_TYPE_F16};

static tm_tensor weights_at(int64_t number) {
    tm_tensor w = TENSOR(buffers[1], weight_types[number], SIDE, SIDE);
    w.layout = TM_LAYOUT_PACKED;
    w.offset = (uint64_t)number * PLACE_BYTES;
    return w;
}

// Pieces of a decoder's layer, with some ops left out and some inputs changed.
static void draw_script(script *s) {
    static const tm_rms_norm_params norm = {sizeof norm, 1e-5F};
    static const tm_binary_params add = {sizeof add, TM_BINARY_ADD}, times = {sizeof times, TM_BINARY_MUL};
    static const tm_glu_params glu = {.size = sizeof glu, .function = TM_UNARY_SILU, .limit = 3};
    *s = (script){.tokens = random_between(0, 1) ? random_between(1, 3) : random_between(4, MOST_TOKENS)};
    while (s->count < MOST_OPS) {
        if (random_between(0, 3)) add_op(s, TM_OP_RMS_NORM, &norm, draw_input(s, 1), (tm_tensor){0});
        if (random_between(0, 1))
            add_op(s, TM_OP_BINARY, &times, draw_input(s, 1), TENSOR(buffers[3], TM_TYPE_F32, SIDE));
        const uint32_t start = s->count;
        for (int64_t left = random_between(1, 3); left > 0; left--) {
            add_op(s, TM_OP_MATMUL, &int8, draw_input(s, s->count - start + 1),
                   weights_at(random_between(0, 2)));
            if (!random_between(0, 3)) add_op(s, TM_OP_BINARY, &add, draw_input(s, MOST_OPS), draw_input(s, 1));
        }
        const uint32_t gate = (uint32_t)random_between(1, 2);
        if (random_between(0, 1)) add_op(s, TM_OP_GLU, &glu, draw_input(s, gate), draw_input(s, 3 - gate));
        if (random_between(0, 1)) add_op(s, TM_OP_BINARY, &add, draw_input(s, 1), draw_input(s, MOST_OPS));
    }
}

// Leaves the results in buffer 0. Returns how many passes the ops take.
static uint32_t run_script(script s, bool as_plan) {
    const tm_tensor *operands[MOST_OPS][3];
    const tm_op *ops[MOST_OPS];
    tm_needs needs = {.size = sizeof needs};
    uint32_t passes = 0;
    memcpy(buffer_data(context, buffers[0]), buffer_data(context, buffers[3]), PLACES * PLACE_BYTES);
    for (uint32_t n = 0; n < s.count; n++) {
        for (int i = 0; i < 3; i++) {
            if (s.tensors[n][i].storage == TM_STORAGE_TEMPORARY && !as_plan)
                s.tensors[n][i] = rows_at(&s, buffers[2], s.tensors[n][i].index);
            operands[n][i] = &s.tensors[n][i];
        }
        s.ops[n] = make_op(s.ops[n].code, s.ops[n].params, s.ops[n].input_count, operands[n]);
        ops[n] = &s.ops[n];
        if (as_plan) continue;
        assert_ok(tm_supports(context, ops[n], &needs));
        assert_ok(tm_submit(context, stream, ops[n], NULL));
        passes += needs.launches;
    }
    if (!as_plan) return passes;
    tm_plan *plan;
    assert_ok(tm_plan_create(
        context, &(tm_plan_desc){sizeof(tm_plan_desc), s.count, ops, .temporary_count = s.temporaries}, &needs,
        &plan));
    assert_ok(tm_plan_run(context, stream, plan, NULL));
    tm_plan_destroy(context, plan);
    return needs.launches;
}

TEST(fused_ops_give_the_bits_of_single_ones) {
    enum { ROUNDS = 300 };
    open_cpu("");
    draw_exact(PLACES * PLACE_BYTES / 4, buffer_data(context, buffers[3]));
    for (int64_t i = 0; i < (int64_t)COUNT(weight_types); i++) {
        const tm_tensor w = weights_at(i), values = TENSOR(buffers[3], TM_TYPE_F32, SIDE, SIDE);
        const tm_op op = make_op(TM_OP_COPY, NULL, 1, (const tm_tensor *[]){&w, &values});
        assert_ok(tm_submit(context, stream, &op, NULL));
    }
    char *results = buffer_data(context, buffers[0]), *wanted = test_malloc(PLACES * PLACE_BYTES);
    int fused = 0;
    for (int round = 0; round < ROUNDS; round++) {
        script s;
        draw_script(&s);
        const uint32_t apart = run_script(s, false);
        memcpy(wanted, results, PLACES * PLACE_BYTES);
        fused += run_script(s, true) < apart;
        assert_memory_equal(results, wanted, PLACES * PLACE_BYTES);
    }
    assert_true(fused > ROUNDS / 2);
    test_free(wanted);
    close_cpu();
}

int main(void) {
    const struct CMUnitTest tests[] = {
        IN_SANDBOX(threads_respect_affinity),
        IN_SANDBOX(threads_that_cannot_start_are_done_without),
        IN_SANDBOX(the_instruction_set_can_be_named),
        IN_SANDBOX(buffers_cannot_add_up_to_more_than_the_machine),
        IN_SANDBOX(the_bits_do_not_depend_on_the_threads),
        IN_SANDBOX(extreme_codes_do_not_overflow),
        IN_SANDBOX(products_of_exact_activations_are_exact),
        IN_SANDBOX(fused_ops_give_the_bits_of_single_ones),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
