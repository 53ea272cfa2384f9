/* Suggestions for a mistyped command or flag. */
#pragma once

#include <stddef.h>

/* The word that `typed` is most likely a slip for, or NULL if none is close. */
const char *spelling_nearest(const char *const *words, size_t count, const char *typed);
