/* The duties of a container's process 1. */
#pragma once

#include <stddef.h>

/* As process 1, forks and returns only in the child. The parent hands on signals, reaps the orphans of
 * cleaner commands, and ends as the child does. Any other process just returns. Call it before any thread
 * starts. */
void init_split_off(size_t argc, const char *const *argv);
