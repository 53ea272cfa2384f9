#include "agent/patch/patches.h"

#include <fnmatch.h>
#include <inttypes.h>

#include "agent/kube/json_path.h"
#include "agent/patch/formats.h"
#include "agent/patch/result.h"

/* More than the API server would store. */
#define RESULT_MAX_BYTES ((size_t)4 << 20)
#define RESULT_MAX_VALUES 20000

static int (*const formats[])(json_t **document, const json_t *patch, Error *error) = {
    [PATCH_JSON] = json_patch_apply,
    [PATCH_MERGE] = merge_patch_apply,
    [PATCH_STRATEGIC] = strategic_patch_apply,
};

bool patch_matches_kind(const Patch *patch, const char *kind)
{
    return kind && fnmatch(patch->kind, kind, FNM_CASEFOLD) == 0;
}

bool patch_matches(const Patch *patch, const char *kind, const char *name)
{
    return name && patch_matches_kind(patch, kind) && fnmatch(patch->name, name, 0) == 0;
}

/* It is stored on objects, and another value would roll every patched workload, so this never changes. */
uint64_t patches_digest(const Patches *patches, const char *kind, const char *name)
{
    uint64_t digest = 0;
    for (size_t i = 0; patches && i < patches->count; i++)
        if (patch_matches(&patches->items[i], kind, name))
            digest = (digest * UINT64_C(0x100000001b3) + patches->items[i].digest) | UINT64_C(1) << 63;
    return digest;
}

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
