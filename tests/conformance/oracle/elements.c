// Codes of the element types and the values that they stand for.
#include <math.h>

#include "formats.h"

typedef union double_bits {
    double value;
    uint64_t bits;
} double_bits;

static double power_of_two(int exponent) {
    return (double_bits){.bits = (uint64_t)(exponent + 1023) << 52}.value;
}

// The power of two at or below |value|, but not below the type's normal range.
static int binade(const format *f, double value) {
    const int exponent = (int)((double_bits){value}.bits >> 52 & 0x7ff) - 1023;
    return exponent > f->least_exponent ? exponent : f->least_exponent;
}

static uint64_t all_bits(const format *f) {
    return UINT64_MAX >> (64 - f->bits);
}

static uint64_t sign_bit(const format *f) {
    return UINT64_C(1) << (f->bits - 1);
}

static uint64_t infinity_code(const format *f) {
    return sign_bit(f) - (UINT64_C(1) << f->fraction_bits);
}

uint64_t code_load(tm_type type, const uint8_t *bytes, int64_t at) {
    const format *f = format_of(type);
    const int shift = (int)(at % 8);
    uint64_t window = 0;
    for (int i = 0; 8 * i < shift + f->bits; i++) window |= (uint64_t)bytes[at / 8 + i] << 8 * i;
    return window >> shift & all_bits(f);
}

void code_store(tm_type type, uint64_t code, uint8_t *bytes, int64_t at) {
    const format *f = format_of(type);
    const int shift = (int)(at % 8);
    const uint64_t mask = all_bits(f) << shift, window = code << shift & mask;
    for (int i = 0; 8 * i < shift + f->bits; i++)
        bytes[at / 8 + i] = (uint8_t)((bytes[at / 8 + i] & ~(mask >> 8 * i)) | window >> 8 * i);
}

int128 code_rank(tm_type type, uint64_t code) {
    const format *f = format_of(type);
    if (f->encoding == UNSIGNED_INTEGER || f->encoding == EXPONENT || code < sign_bit(f)) return code;
    return f->encoding >= FIXED_POINT ? (int128)code - all_bits(f) - 1 : (int128)sign_bit(f) - code;
}

static double floating_value(const format *f, uint64_t code) {
    const uint64_t size = code & (sign_bit(f) - 1), one = UINT64_C(1) << f->fraction_bits;
    const double sign = 1 - 2 * (int)(code >> (f->bits - 1));
    if (f->encoding == UNSIGNED_ZERO && code == sign_bit(f)) return NAN;
    if (f->encoding == ONE_NAN && size == sign_bit(f) - 1) return copysign(NAN, sign);
    if (f->encoding == IEEE && size >= infinity_code(f))
        return copysign(size == infinity_code(f) ? INFINITY : NAN, sign);
    const int exponent = (int)(size >> f->fraction_bits);
    const int64_t units = (int64_t)(exponent ? one + (size & (one - 1)) : size);
    return sign * (double)units *
           power_of_two((exponent ? exponent - 1 : 0) + f->least_exponent - f->fraction_bits);
}

double code_value(tm_type type, uint64_t code) {
    const format *f = format_of(type);
    if (type == TM_TYPE_F64) return (double_bits){.bits = code}.value;
    if (f->encoding == EXPONENT) return code == 0xff ? NAN : power_of_two((int)code - 127);
    if (f->encoding == UNSIGNED_INTEGER) return (double)code;
    if (f->encoding >= FIXED_POINT)
        return (double)(int64_t)code_rank(type, code) * power_of_two(-f->fraction_bits);
    return floating_value(f, code);
}

// The nearest value of an integer type.
static uint64_t integer_code(tm_type type, int128 value) {
    const format *f = format_of(type);
    const int128 low = f->encoding == UNSIGNED_INTEGER ? 0 : -(int128)sign_bit(f), high = low + all_bits(f);
    return (uint64_t)(value < low ? low : value > high ? high : value) & all_bits(f);
}

static uint64_t nan_code(const format *f, uint64_t sign) {
    switch (f->encoding) {
    case IEEE: return sign | infinity_code(f) | UINT64_C(1) << (f->fraction_bits - 1);
    case ONE_NAN: return sign | (sign_bit(f) - 1);
    case UNSIGNED_ZERO: return sign_bit(f);
    case ALL_FINITE: return sign_bit(f) - 1;
    case EXPONENT: return 0xff;
    default: return 0;
    }
}

static uint64_t floating_code(const format *f, uint64_t sign, double size) {
    if (f->bits < 16 && size > f->largest) size = f->largest;
    const int exponent = binade(f, size);
    if (exponent > binade(f, f->largest)) return sign | infinity_code(f);
    // A normal value's leading one carries into the exponent field, as does rounding up to the next binade.
    const uint64_t code = ((uint64_t)(exponent - f->least_exponent) << f->fraction_bits) +
                          (uint64_t)(int64_t)rint(size * power_of_two(f->fraction_bits - exponent));
    return f->encoding == UNSIGNED_ZERO && code == 0 ? 0 : sign | code;
}

uint64_t value_code(tm_type type, double value) {
    const format *f = format_of(type);
    const uint64_t sign = (double_bits){value}.bits >> 63 << (f->bits - 1);
    if (isnan(value)) return nan_code(f, sign);
    if (type == TM_TYPE_F64) return (double_bits){value}.bits;
    if (f->encoding == EXPONENT)
        return isinf(value) ? 0xff : fabs(value) > f->largest ? 254 : (uint64_t)binade(f, value) + 127;
    if (f->encoding < FIXED_POINT) return floating_code(f, sign, fabs(value));
    const double units = rint(value * power_of_two(f->fraction_bits));
    if (fabs(units) < 0x1p63) return integer_code(type, (int64_t)units);
    return integer_code(type, (int128)fmax(-0x1p64, fmin(units, 0x1p64)));
}

// A double that rounds to a narrower type as the integer would: the bits that do not fit become one sticky bit.
static double sticky(int128 value) {
    uint64_t size = (uint64_t)(value < 0 ? -value : value);
    if (size >> 53 && size % 2048) size = (size - size % 2048) | 2048;
    return value < 0 ? -(double)size : (double)size;
}

uint64_t code_cast(tm_type from, uint64_t code, tm_type to) {
    if (from == to) return code;
    if (!is_integer(from) || to == TM_TYPE_F64) return value_code(to, code_value(from, code));
    const int128 value = code_rank(from, code);
    return is_integer(to) ? integer_code(to, value) : value_code(to, sticky(value));
}

double type_round(tm_type type, double value) {
    return code_value(type, value_code(type, value));
}

double float_rounding_error(tm_type type, double size) {
    const format *f = format_of(type);
    return power_of_two(binade(f, size) - f->fraction_bits - 1);
}
