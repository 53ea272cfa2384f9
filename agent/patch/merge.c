#include "agent/patch/formats.h"

#include "common/memory.h"

int merge_patch_apply(json_t **document, const json_t *patch, Error *error)
{
    if (!json_is_object(patch) || !json_is_object(*document)) {
        json_decref(*document);
        *document = must(json_is_object(patch) ? json_object() : json_deep_copy(patch));
    }

    const char *key;
    const json_t *value;
    json_object_foreach((json_t *)patch, key, value) {
        if (json_is_null(value)) {
            json_object_del(*document, key);
            continue;
        }
        json_t *member = json_incref(json_object_get(*document, key));
        merge_patch_apply(&member, value, error);
        json_object_set_new(*document, key, member);
    }
    return 0;
}
