// TOP_K.
#include <inttypes.h>
#include <math.h>

#include "cases.h"

typedef enum contents { SPREAD, TIES, SPECIALS, RISING, CONTENTS } contents;

typedef struct top_k_case {
    dims x;
    int64_t kept;
    contents contents;
    uint32_t flags;
    tm_type type, index_type;
    arrangement x_how, y_how;
} top_k_case;

static void draw_specials(const values *self, const view *v, dims index, double *out_row) {
    static const double specials[] = {0.0, -0.0, NAN, -NAN, INFINITY, -INFINITY, 1, -1, 0x1p-24, -0x1p-133};
    (void)self, (void)index;
    for (int64_t i = 0; i < view_length(v, 0); i++) out_row[i] = specials[random_below(COUNT(specials))];
}

static void draw_rising(const values *self, const view *v, dims index, double *out_row) {
    (void)self, (void)index;
    for (int64_t i = 0; i < view_length(v, 0); i++) out_row[i] = (double)i;
}

static void run_top_k(const void *arguments) {
    const top_k_case *c = arguments;
    const values drawn[] = {
        SIGNED, integers_between(-2, 2), {.draw_row = draw_specials}, {.draw_row = draw_rising}};
    check_step(top_k_step(c->flags, operand(c->type, c->x, c->x_how, drawn[c->contents]),
                          output(c->index_type, dims_append(dims_leading(c->x, 1), c->kept), c->y_how)),
               "one call");
}

static void add_case(top_k_case c) {
    static const char *const names[] = {"spread", "ties", "zeros-and-nans", "rising"};
    ADD_CASE(run_top_k, c, dims_count(c.x) > 200000 || c.kept > 10000 ? LARGE : SMALL,
             "top_k/%s/%s/%" PRId64 "-of-%s/%s-%s-%s-%s", c.flags ? "smallest" : "largest", names[c.contents],
             c.kept, dims_name(c.x), type_name(c.type), arrangement_name(c.x_how), type_name(c.index_type),
             arrangement_name(c.y_how));
}

void add_top_k_cases(void) {
    for (int turn = 0; turn < 4 * CONTENTS; turn++)
        add_case((top_k_case){DIMS(2, 3, 37), turn < 2 * CONTENTS ? 37 : 5, turn / 2 % CONTENTS, turn % 2,
                              nth_float(turn), turn / 2 % 2 ? TM_TYPE_I64 : TM_TYPE_I32, turn % (REPEATED + 1),
                              (turn + turn / 6) % OUTPUT_ARRANGEMENTS});
    const struct {
        dims x;
        int64_t kept;
    } sizes[] = {{DIMS(1), 1},    {DIMS(128), 8},  {DIMS(2, 300), 300}, {DIMS(3, 4), 7},     {DIMS(2, 0), 3},
                 {DIMS(0, 8), 2}, {DIMS(3, 8), 0}, {DIMS(70, 128), 8},  {DIMS(2, 20001), 40}};
    for (int i = 0; i < COUNT(sizes); i++)
        add_case((top_k_case){sizes[i].x, sizes[i].kept, .type = F32, .index_type = TM_TYPE_I32});
    // Vocabularies, which a backend may take in parts: a few, many, all and more than all of a row.
    const top_k_case long_rows[] = {{DIMS(3, 1500), .kept = 64},      {DIMS(2, 4097), .kept = 128},
                                    {DIMS(2, 9001), .kept = 1},       {DIMS(50257), .kept = 50},
                                    {DIMS(135173), .kept = 3},        {DIMS(2, 4200), .kept = 129},
                                    {DIMS(4131), .kept = 4140},       {DIMS(300007), .kept = 300007},
                                    {DIMS(45, 50257), .kept = 50257}, {DIMS(3, 262147), .kept = 40}};
    for (int i = 0; i < COUNT(long_rows) * CONTENTS; i++) {
        top_k_case c = long_rows[i / CONTENTS];
        c.contents = i % CONTENTS;
        c.flags = i % 3 == 2 ? TM_TOP_K_SMALLEST : 0;
        c.type = nth_float(i + i / 3);
        c.index_type = i % 5 ? TM_TYPE_I32 : TM_TYPE_I64;
        c.x_how = i % OUTPUT_ARRANGEMENTS;
        c.y_how = i / 2 % OUTPUT_ARRANGEMENTS;
        if (dims_count(c.x) < 200000 || c.contents == SPREAD) add_case(c);
    }
}
