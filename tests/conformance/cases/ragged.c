// Long rows of odd lengths. They start at every place in a vector and in a byte, and end in part of a group, so
// a backend that moves whole vectors must shift them, and must leave the neighbours' bits alone.
#include <math.h>

#include "combining.h"
#include "harness/transform.h"
#include "schemes.h"

typedef struct ragged_case {
    dims shape;
    tm_type from, to;
    arrangement how;
    scheme scheme;
    tm_reduction function;
} ragged_case;

// x is dense and y has gaps, and then the reverse, so that their rows cannot be taken as one.
static void run_cast(const void *arguments) {
    const ragged_case *c = arguments;
    check_step(copy_step(operand(c->from, c->shape, SHIFTED, ANY_BITS), output(c->to, c->shape, PADDED)),
               "to rows with gaps");
    check_step(copy_step(operand(c->from, c->shape, PADDED, ANY_BITS), output(c->to, c->shape, DENSE)),
               "from rows with gaps");
    check_step(copy_step(operand(c->from, c->shape, DENSE, ANY_BITS), output(c->to, c->shape, SHIFTED)),
               "dense");
}

// The same memory as a buffer that ends with the operand's last byte.
static tm_buffer *imported_to_end(const view *v) {
    tm_buffer_info owner = {.size = sizeof owner};
    OK(backend->buffer_info(v->memory->buffer, &owner));
    if (!owner.address) case_skip("this memory has no address");
    return case_buffer((tm_buffer_desc){.space = owner.space,
                                        .bytes = owner.bytes - GUARD_BYTES,
                                        .flags = TM_BUFFER_IMPORT,
                                        .address = owner.address});
}

static void run_imported(const void *arguments) {
    const ragged_case *c = arguments;
    const step s =
        copy_step(operand(c->from, c->shape, DENSE, between(-6, 6)), output(c->to, c->shape, PADDED));
    call *made = step_call(&s);
    made->inputs[0].buffer = imported_to_end(&s.inputs[0]);
    made->output.buffer = imported_to_end(&s.output);
    check_call(&s, &made->op, "the buffers end inside a word");
}

static void run_scheme(const void *arguments) {
    const ragged_case *c = arguments;
    const view weights = scheme_operand(&c->scheme, c->shape, c->how, WEIGHTS);
    check_step(copy_step(weights, output(c->from, weights.shape, c->how)), "dequantizing");
    if (!scheme_fits_quantize(&c->scheme)) return;
    const view x = operand(c->from, c->shape, c->how, uneven(40));
    check_step(quantize_step(TM_SCALE_FLOOR, 0, x, scheme_operand(&c->scheme, c->shape, c->how, BLANK)),
               "quantizing");
    // Each row's neighbours in memory are now far outside its range.
    for (int64_t row = 0; row < c->shape.at[0]; row += 2) {
        view_store(&x, DIMS(row, 0), -6e4);
        view_store(&x, DIMS(row, c->shape.at[1] - 1), row % 4 ? 6e4 : NAN);
    }
    check_step(quantize_step(TM_SCALE_FLOOR, 0, x, scheme_operand(&c->scheme, c->shape, c->how, BLANK)),
               "with extremes at the ends of every other row");
}

static void run_indexed(const void *arguments) {
    const ragged_case *c = arguments;
    const int64_t order[] = {4, -1, 0, 7, 3, 8, 5}, columns = c->shape.at[1];
    const view indices = output(TM_TYPE_I32, DIMS(COUNT(order)), DENSE);
    for (int i = 0; i < COUNT(order); i++) view_store(&indices, DIMS(i), (double)order[i]);
    const view table = operand(c->from, c->shape, DENSE, between(-6, 6)),
               rows = operand(c->from, DIMS(COUNT(order), columns), DENSE, between(-6, 6));
    step steps[] = {gather_step(table, indices, output(c->to, rows.shape, DENSE)),
                    scatter_step(rows, indices, output(c->to, table.shape, DENSE))};
    for (int i = 0; i < COUNT(steps); i++) {
        steps[i].params.rows.flags = TM_ROWS_PADDING;
        steps[i].params.rows.padding_index = -1;
        check_step(steps[i], i ? "scattering" : "gathering");
    }
}

static void run_padded(const void *arguments) {
    const ragged_case *c = arguments;
    const view inner = output(c->to, c->shape, DENSE);
    const view y = view_pad(view_pad(inner, 0, 1, 2, 0), 1, 13, 300, 0);
    const view x = operand(c->from, y.shape, DENSE, between(-6, 6));
    check_step(copy_step(x, y), "dropping writes");
    memories_redraw();
    check_step(scan_step(TM_REDUCE_MAX, 1, 0, x, y), "dropping a scan's");
}

static void run_rowwise(const void *arguments) {
    const ragged_case *c = arguments;
    const view x = operand(c->from, c->shape, DENSE, between(-4, 4)), y = output(c->to, c->shape, SHIFTED);
    const view row = operand(c->to, DIMS(c->shape.at[1]), SHIFTED, between(-2, 2));
    for (int64_t i = 1; i < c->shape.at[0]; i += 2) view_store(&x, DIMS(i, 0), 1000);
    check_step(norm_step(1e-5F, x, row, y), "a norm");
    check_step(softmax_step(0.7F, x, row, NONE, y), "a softmax");
}

// Whole numbers sum exactly, so one lost element shows.
static void run_combined(const void *arguments) {
    const ragged_case *c = arguments;
    const view x = operand(c->from, c->shape, SHIFTED,
                           c->function == TM_REDUCE_SUM       ? integers_between(-3, 3)
                           : c->function == TM_REDUCE_PRODUCT ? either_sign(1, 1)
                                                              : uneven(1000));
    for (int d = 0; d < 2; d++) {
        dims kept = c->shape;
        kept.at[d] = 1;
        check_step(reduce_step(c->function, x, dense_output(kept)), text("reducing dimension %d", d));
        for (uint32_t flags = 0; flags <= TM_SCAN_EXCLUSIVE; flags++)
            check_step(scan_step(c->function, d, flags, x, output(c->to, c->shape, DENSE)),
                       text("scanning dimension %d with flags %u", d, flags));
    }
}

static void run_compare(const void *arguments) {
    const ragged_case *c = arguments;
    const view a = operand(c->from, c->shape, c->how, between(-6, 6)), b = output(c->from, c->shape, PADDED);
    check_step(copy_step(a, b), "making b");
    for (int64_t row = 3; row < c->shape.at[0]; row++) {
        const dims index = DIMS(row, row % 2 ? c->shape.at[1] - 1 : random_below(c->shape.at[1]));
        view_store_code(&b, index, view_code(&a, index) ^ (1 + (uint64_t)random_below(3)));
    }
    check_comparisons(a, b, "an element of each later row differs");
}

static void add_case(case_function *run, const char *topic, ragged_case c) {
    ADD_CASE(run, c, SMALL, "ragged/%s/%s-%s/%s/%s", topic, type_name(c.from),
             c.to ? type_name(c.to) : c.scheme.name, dims_name(c.shape),
             c.function ? reduction_name(c.function) : arrangement_name(c.how));
}

static void add_moves(void) {
    static const tm_type pairs[][2] = {{F32, BF16},
                                       {F16, F32},
                                       {BF16, BF16},
                                       {TM_TYPE_E4M3, TM_TYPE_E2M3},
                                       {TM_TYPE_E3M2, TM_TYPE_E5M2},
                                       {F16, TM_TYPE_E2M1},
                                       {TM_TYPE_E2M1, TM_TYPE_E2M1},
                                       {TM_TYPE_I4, TM_TYPE_U2},
                                       {TM_TYPE_I2, F16}};
    for (int i = 0; i < COUNT(pairs); i++) {
        add_case(run_cast, "cast", (ragged_case){DIMS(17, 2011), pairs[i][0], .to = pairs[i][1]});
        add_case(run_cast, "cast", (ragged_case){DIMS(33, 101 + 2 * i), pairs[i][0], .to = pairs[i][1]});
        add_case(run_imported, "imported", (ragged_case){DIMS(5, 267), pairs[i][0], .to = pairs[i][1]});
        add_case(run_indexed, "rows", (ragged_case){DIMS(9, 1023), pairs[i][0], .to = pairs[i][1]});
        if (is_float(pairs[i][0]) && is_float(pairs[i][1]))
            add_case(run_padded, "padded", (ragged_case){DIMS(9, 801), pairs[i][0], .to = pairs[i][1]});
    }
}

void add_ragged_cases(void) {
    add_moves();
    for (int n = 0; n < scheme_count(); n++) {
        const scheme s = scheme_at(n);
        const dims shape = s.rows > 1 ? DIMS(s.rows + 3, 139) : DIMS(9, n % 2 ? 1099 : 1136);
        if (s.scale) add_case(run_scheme, "scheme", (ragged_case){shape, nth_float(n), .how = n % 3, s});
        // Rows that are nearly whole thousands of elements may have a path of their own.
        if (s.scale && s.rows == 1)
            add_case(run_scheme, "scheme",
                     (ragged_case){DIMS(9, 2011 - 32 * (n % 2)), nth_float(n + 1), .scheme = s});
    }
    const scheme narrowest = {"u2_g32_zero", TM_TYPE_U2, F16, 1, 32, .zero = TM_TYPE_U2};
    add_case(run_scheme, "scheme", (ragged_case){DIMS(9, 1099), F16, .scheme = narrowest});
    // Rows that together are whole vectors, though no row is whole groups.
    add_case(run_scheme, "scheme", (ragged_case){DIMS(256, 40), BF16, .scheme = scheme_named("i8_row")});
    // Enough elements to fill a GPU.
    add_case(run_rowwise, "rowwise", (ragged_case){DIMS(129, 2047), BF16, .to = F32});
    const dims combined[] = {DIMS(5, 2501), DIMS(601, 19), DIMS(2, 41003), DIMS(70, 267), DIMS(9, 1025)};
    for (int i = 0; i < COUNT(combined); i++)
        add_case(run_combined, "combined",
                 (ragged_case){combined[i], nth_float(i), i % 2 ? F32 : BF16,
                               .function = i < 3 ? TM_REDUCE_SUM : TM_REDUCE_MAX + i % 2});
    for (int i = 0; i < FLOAT_TYPES; i++)
        add_case(run_compare, "compare",
                 (ragged_case){DIMS(17, 1099), nth_float(i), nth_float(i), .how = i ? SHIFTED : PERMUTED});
}
