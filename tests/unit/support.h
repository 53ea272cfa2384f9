/* Shared by the unit tests. Each test program defines add_tests(); main() is here. */
#pragma once

#include <check.h>

#include "common/error.h"
#include "common/text.h"

void add_tests(TCase *tests);

/* A path in a directory that is new for each test and removed after the run. */
const char *scratch_path(const char *name);

/* Writes a file there, with its parent directories, and returns its path. */
const char *scratch_file(const char *name, const char *content);

#define assert_ok(call, error) ck_assert_msg((call) >= 0, "%s", (error)->message)

void assert_contains(const char *text, const char *part);
