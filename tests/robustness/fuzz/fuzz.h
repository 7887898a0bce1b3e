// A fuzz target makes its choices through random_between, which here reads them from the fuzzer's input.
#pragma once

#include "support.h"

#define HOLDS(condition) ((condition) ? (void)0 : fuzz_fail(#condition, __FILE__, __LINE__))

// The CPU backend, on one thread.
extern tm_context *context;
extern tm_stream *stream;

// Each target defines this. It tells whether its input was accepted and ran.
bool fuzz_trial(void);
// One trial of these bytes. Past their end, every choice is the lowest.
bool fuzz_run(const uint8_t *data, size_t size);

// `usual`, a number near it, one near a power of two, or any at all.
int64_t any_number(int64_t usual);
tm_type any_known_type(void);
// Whether the call succeeded. One that did not must have refused its arguments, and said why.
bool accepted(tm_status status);
_Noreturn void fuzz_fail(const char *condition, const char *file, int line);
