#include "agent/model/entry.h"

#include <string.h>

int entry_compare(const Entry *a, const Entry *b)
{
    if (!a->carved_from != !b->carved_from)
        return a->carved_from ? -1 : 1;
    if (a->carved_from != b->carved_from)
        return entry_compare(a->carved_from, b->carved_from);
    if (a->carved_from)
        return (a->position > b->position) - (a->position < b->position);

    if (a->origin != b->origin)
        return a->origin < b->origin ? -1 : 1;
    int order = a->class && b->class ? strcmp(a->class->name, b->class->name) : 0;
    return order != 0 ? order : strcmp(a->local_path, b->local_path);
}
