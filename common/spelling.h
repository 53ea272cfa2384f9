#pragma once

#include <stddef.h>

/* Levenshtein's distance, without regard to letter case. Only the first 64 bytes of each text count. */
size_t edit_distance(const char *a, const char *b);
