#pragma once

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "common/memory.h"

/* NULL equals only NULL. */
bool text_equal(const char *a, const char *b);
bool text_starts_with(const char *text, const char *prefix);

/* Replaces *slot with a copy of `value`, which may be NULL or point into the old text. */
void text_set(char **slot, const char *value);

/* Valid UTF-8 with no control characters: any other byte becomes \xNN. */
char *text_printable(const char *text);

/* The same for a formatted message, cut at 2 KiB. */
char *text_vprintable(const char *format, va_list arguments) _printf_(1, 0);

/* 64-bit FNV-1a. Digests end up in names that users keep, so this never changes. */
uint64_t text_digest(const char *text);

/* The index of `name` in a table of enum names, or -1. Letter case is ignored, and gaps are allowed. */
int text_lookup(const char *const *names, size_t count, const char *name);

char *path_join(const char *directory, const char *name);

/* Based on the working directory, with no "." parts or spare slashes. Links are not resolved. */
char *path_absolute(const char *path);

/* What follows `directory` in `path`: "" if they are equal, NULL if `path` lies elsewhere. */
const char *path_below(const char *path, const char *directory);

typedef struct TextList {
    char **items;
    size_t count;
} TextList;

/* The parts between any of the separators, but for empty ones. `text` may be NULL. */
TextList text_split(const char *text, const char *separator);

void text_list_add(TextList *list, const char *text);
bool text_list_contains(const TextList *list, const char *text);
void text_list_sort(TextList *list);
TextList text_list_copy(const TextList *list);
void text_list_clear(TextList *list);

/* Growing text. `data` is NUL-terminated, or NULL before the first append. */
typedef struct Buffer {
    char *data;
    size_t length;
    size_t capacity;
} Buffer;

void buffer_append(Buffer *buffer, const void *bytes, size_t length);
void buffer_printf(Buffer *buffer, const char *format, ...) _printf_(2, 3);
char *buffer_take(Buffer *buffer) __attribute__((returns_nonnull));
void buffer_clear(Buffer *buffer);
