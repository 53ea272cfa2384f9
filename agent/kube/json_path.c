#include "agent/kube/json_path.h"

#include <stdarg.h>

static json_t *descend(const json_t *object, va_list keys)
{
    json_t *found = (json_t *)object;
    for (const char *key; (key = va_arg(keys, const char *));)
        found = json_object_get(found, key);
    return found;
}

json_t *json_in(const json_t *object, ...)
{
    va_list keys;
    va_start(keys, object);
    json_t *found = descend(object, keys);
    va_end(keys);
    return found;
}

const char *json_text_in(const json_t *object, ...)
{
    va_list keys;
    va_start(keys, object);
    const char *text = json_string_value(descend(object, keys));
    va_end(keys);
    return text && *text ? text : NULL;
}
