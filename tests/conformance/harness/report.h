// What a run tells its user: text, JSON and JUnit's XML.
#pragma once

#include "levels.h"

// Replaces with '?' each byte that is not printable UTF-8 or a newline, since a backend's messages and a file's
// name may hold anything. Returns `text`.
char *make_printable(char *text);
// A shell command that runs the case alone. It lasts until the next call.
const char *repeat_command(int index);
// Why a run in which no case failed does not conform, or NULL.
const char *run_failure(const outcome *run);

void report_case(int index);
// Keeps one line up to date, if standard error is a terminal.
void report_progress(void);
void clear_progress(void);
void report_summary(const outcome *run);

void report_json(const outcome *run);
void report_json_names(void);
void report_json_no_run(const char *cause);
// Returns whether all of it was written.
bool report_junit(const outcome *run, FILE *file);
