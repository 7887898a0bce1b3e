// The oracle's own reading of the types. It shares nothing with the backends' decoders.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include <tm/abi/types.h>

typedef enum encoding {
    BLOCKS,
    IEEE,          // the top exponent holds infinity and NaNs
    ONE_NAN,       // only the top code of each sign is NaN
    UNSIGNED_ZERO, // the code of negative zero is NaN
    ALL_FINITE,
    EXPONENT,
    FIXED_POINT,
    SIGNED_INTEGER,
    UNSIGNED_INTEGER,
} encoding;

typedef struct format {
    tm_type type;
    int elements; // in a block; 1 for an element type
    const char *name;
    int bits; // of a block or element
    encoding encoding;
    int fraction_bits, least_exponent;
    double largest;
    int scale_at;      // the byte where a block keeps its scale
    int minimum_at;    // where it keeps the f16 scale of its minimums; 0 if it has none
    int reach;         // the largest multiple of its scale that a block can hold
    int minimum_reach; // likewise, of what it subtracts
} format;

enum { FLOAT_TYPES = 3, ENCODABLE_TYPES = 10, WEIGHT_TYPES = 17, ALL_TYPES = 39 };
// Ordered so that each count above names a prefix: floats, blocks with a quantizer, other blocks, and then the
// other element types.
extern const format formats[ALL_TYPES];

enum { ELEMENT_TYPES = ALL_TYPES - WEIGHT_TYPES + FLOAT_TYPES };
// The element types in turn, for any n.
tm_type nth_element(int n);

const format *format_of(tm_type type);
const char *type_name(tm_type type);
bool is_float(tm_type type); // in the ABI's sense: f32, f16 or bf16
bool is_integer(tm_type type);
bool is_blocks(tm_type type);
bool has_quantizer(tm_type blocks);
int64_t type_bytes(tm_type type, int64_t elements); // rounded up
double type_smallest(tm_type type);

// A code is an element's bits. `at` counts bits from `bytes`.
uint64_t code_load(tm_type type, const uint8_t *bytes, int64_t at);
void code_store(tm_type type, uint64_t code, uint8_t *bytes, int64_t at);
// Exact, but for 64-bit integers.
double code_value(tm_type type, uint64_t code);
// These two convert as COPY does.
uint64_t value_code(tm_type type, double value);
uint64_t code_cast(tm_type from, uint64_t code, tm_type to);

typedef __int128 int128; // holds both i64 and u64
// The place of a code among its type's values in order, with zero at 0. For an integer, its value.
int128 code_rank(tm_type type, uint64_t code);

// What a value reads back as, once it is converted to the type.
double type_round(tm_type type, double value);
// The most that rounding to a float type can move a value of at most this size.
double float_rounding_error(tm_type type, double size);

// Decodes `count` elements from element `first`. out_sizes gets the W of the matmul bound: |value|, or the
// sizes of both terms added.
void block_decode(tm_type type, const uint8_t *block, int first, int count, double *out_values,
                  double *out_sizes);
// The bytes of GGUF's reference quantizer, which works in f32.
void block_encode(tm_type type, const double *values, uint8_t *out_block);
// The multiple of its scale that a code of GGUF's MXFP4 and NVFP4 stands for, and those scales.
int doubled_e2m1(int code);
double gguf_fp4_scale(tm_type type, uint8_t byte);
