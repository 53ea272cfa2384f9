#include "agent/cli/spelling.h"

#include <string.h>

#include "common/text.h"

static size_t smaller(size_t a, size_t b)
{
    return a < b ? a : b;
}

/* Levenshtein's. */
static size_t edit_distance(const char *a, const char *b)
{
    size_t length = strlen(b);
    _cleanup_free_ size_t *row = xcalloc(length + 1, sizeof *row);
    for (size_t i = 0; i <= length; i++)
        row[i] = i;

    for (; *a; a++) {
        size_t diagonal = row[0]++;
        for (size_t i = 1; i <= length; i++) {
            size_t replaced = diagonal + (*a != b[i - 1]);
            diagonal = row[i];
            row[i] = smaller(replaced, smaller(row[i], row[i - 1]) + 1);
        }
    }
    return row[length];
}

const char *spelling_nearest(const char *const *words, size_t count, const char *typed)
{
    const char *nearest = NULL;
    size_t least = smaller(strlen(typed), 3);

    for (size_t i = 0; i < count; i++) {
        size_t distance =
            strlen(typed) > 2 && text_starts_with(words[i], typed) ? 1 : edit_distance(words[i], typed);
        if (distance < least) {
            least = distance;
            nearest = words[i];
        }
    }
    return nearest;
}
