#include "agent/patch/patches.h"

#include <inttypes.h>

#include "agent/patch/formats.h"
#include "agent/patch/result.h"
#include "common/json.h"

/* More than the API server would store. */
#define RESULT_MAX_BYTES ((size_t)4 << 20)
#define RESULT_MAX_VALUES 20000

static int (*const formats[])(json_t **document, const json_t *patch, Error *error) = {
    [PATCH_JSON] = json_patch_apply,
    [PATCH_MERGE] = merge_patch_apply,
    [PATCH_STRATEGIC] = strategic_patch_apply,
};

uint64_t patched_with(const json_t *object)
{
    const char *hash = json_text_in(object, "metadata", "annotations", ANNOTATION_PATCH_HASH, NULL);
    return hash ? strtoull(hash, NULL, 16) : 0;
}

int patch_apply(const Patch *patch, json_t **object, Error *error)
{
    json_auto_t *result = must(json_deep_copy(*object));
    int r = formats[patch->type](&result, patch->body, error);
    if (r < 0)
        return r;

    Measure size = value_measure(result);
    if (size.bytes > RESULT_MAX_BYTES || size.values > RESULT_MAX_VALUES)
        return error_say(error, E2BIG, "the result has more than %d values or %zu MiB", RESULT_MAX_VALUES,
                         RESULT_MAX_BYTES >> 20);
    r = result_check_fields(*object, result, error);
    if (r >= 0)
        r = result_check_values(*object, result, error);
    if (r < 0)
        return r;

    json_decref(*object);
    *object = take_ptr(&result);
    return 0;
}

static void stamp(json_t *object, uint64_t digest)
{
    _cleanup_free_ char *hash = xasprintf("%016" PRIx64, digest);
    json_auto_t *mark = must(json_pack("{s{s{ss}}}", "metadata", "annotations", ANNOTATION_PATCH_HASH, hash));
    if (json_is_object(object))
        merge_patch_apply(&object, mark, NULL);
}

int patches_apply(const Patches *patches, json_t **object, Error *error)
{
    const char *kind = json_text_in(*object, "kind", NULL);
    const char *name = json_text_in(*object, "metadata", "name", NULL);
    uint64_t digest = patches_digest(patches, kind, name);
    if (!patches || digest == 0)
        return 0;

    json_auto_t *result = must(json_deep_copy(*object));
    for (size_t i = 0; i < patches->count; i++) {
        int r = patch_matches(&patches->items[i], kind, name)
                    ? patch_apply(&patches->items[i], &result, error)
                    : 0;
        if (r < 0) {
            error_prefix(error, "customizeComponents.patches[%zu] fails on the %s %s", i, kind, name);
            return r;
        }
    }
    stamp(result, digest);
    stamp(json_in(result, "spec", "template", NULL), digest);

    json_decref(*object);
    *object = take_ptr(&result);
    return 0;
}

static const char *find_directive(const json_t *value)
{
    const char *found = NULL;
    const char *key;
    size_t index;
    const json_t *child;
    json_object_foreach((json_t *)value, key, child)
        if (!found)
            found = key[0] == '$' ? key : find_directive(child);
    json_array_foreach(value, index, child)
        if (!found)
            found = find_directive(child);
    return found;
}

int patch_check(const Patch *patch, Error *error)
{
    Measure size = value_measure(patch->body);
    if (size.values > PATCH_MAX_VALUES || size.depth > PATCH_MAX_DEPTH)
        return error_say(error, E2BIG, "has more than %d values or %d levels", PATCH_MAX_VALUES,
                         PATCH_MAX_DEPTH);
    if (patch->type == PATCH_JSON)
        return json_patch_check(patch->body, error);
    if (!json_is_object(patch->body))
        return error_say(error, EINVAL, "a %s patch is a map; for a list of operations, use the type json",
                         patch_type_names[patch->type]);
    if (patch->type == PATCH_MERGE) {
        const char *directive = find_directive(patch->body);
        return directive ? error_say(error, EINVAL, "%.80s needs the type strategic", directive) : 0;
    }

    json_auto_t *empty = must(json_object());
    return strategic_patch_apply(&empty, patch->body, error);
}
