#include "agent/cli/spelling.h"

#include <string.h>

#include "common/spelling.h"
#include "common/text.h"

const char *spelling_nearest(const char *const *words, size_t count, const char *typed)
{
    const char *nearest = NULL;
    size_t least = strnlen(typed, 3);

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
