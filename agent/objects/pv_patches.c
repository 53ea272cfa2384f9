#include "agent/objects/pv_patches.h"

#include <string.h>

#include "agent/patch/formats.h"
#include "agent/patch/patches.h"
#include "common/json.h"

#define FS_TYPE "fsType"
#define ACCESS_MODES "accessModes"
#define POLICY "reclaimPolicy"

/* All that guard.c lets a patch change. Here those fields form a flat map, under names that are stored. */
static const struct {
    const char *name; /* one that ends in a slash takes each member of a map by itself */
    const char *path[3];
} fields[] = {
    {"labels/", {"metadata", "labels"}},
    {"annotations/", {"metadata", "annotations"}},
    {"ownerReferences", {"metadata", "ownerReferences"}},
    {FS_TYPE, {"spec", "local", "fsType"}},
    {ACCESS_MODES, {"spec", "accessModes"}},
    {"mountOptions", {"spec", "mountOptions"}},
    {POLICY, {"spec", "persistentVolumeReclaimPolicy"}},
};

static bool is_reserved(const char *key)
{
    return text_starts_with(key, "localvol.io/") || text_starts_with(key, "pv.kubernetes.io/");
}

/* The API server does not store an empty list. */
static json_t *flatten(const json_t *object)
{
    json_t *flat = must(json_object());
    for (size_t i = 0; i < ARRAY_SIZE(fields); i++) {
        json_t *value = json_in(object, fields[i].path[0], fields[i].path[1], fields[i].path[2], NULL);
        if (json_is_string(value) || json_array_size(value) > 0)
            json_object_set(flat, fields[i].name, value);

        const char *key;
        json_t *member;
        json_object_foreach(value, key, member) {
            _cleanup_free_ char *name = xasprintf("%s%s", fields[i].name, key);
            if (!is_reserved(key))
                json_object_set(flat, name, member);
        }
    }
    return flat;
}

/* Adds one field to a merge patch. A name that flatten() would not give is ignored. */
static void put_field(json_t *patch, const char *name, json_t *value)
{
    for (size_t i = 0; i < ARRAY_SIZE(fields); i++) {
        bool map = strchr(fields[i].name, '/');
        if (map ? !text_starts_with(name, fields[i].name) || is_reserved(name + strlen(fields[i].name))
                : !text_equal(name, fields[i].name))
            continue;

        json_t *nested = map ? json_pack("{sO}", name + strlen(fields[i].name), value) : json_incref(value);
        for (size_t depth = ARRAY_SIZE(fields[i].path); depth-- > 0;)
            if (fields[i].path[depth])
                nested = must(json_pack("{so}", fields[i].path[depth], nested));
        json_object_update_recursive(patch, nested);
        json_decref(nested);
    }
}

/* {name: [before, after]}, with null for a field that is absent. */
static json_t *differences(json_t *before, json_t *after)
{
    json_t *changes = must(json_object());
    json_t *const sides[] = {before, after};
    for (size_t i = 0; i < ARRAY_SIZE(sides); i++) {
        const char *name;
        json_t *value;
        json_object_foreach(sides[i], name, value)
            if (!json_equal(value, json_object_get(sides[1 - i], name)))
                json_object_set_new(
                    changes, name,
                    json_pack("[O?O?]", json_object_get(before, name), json_object_get(after, name)));
    }
    return changes;
}

static json_t *merge_patch_between(json_t *before, json_t *after)
{
    json_auto_t *changes = differences(before, after);
    json_t *patch = must(json_object());
    const char *name;
    json_t *pair;
    json_object_foreach(changes, name, pair)
        put_field(patch, name, json_array_get(pair, 1));
    return patch;
}

static void set_field(json_t *flat, const char *name, json_t *value)
{
    if (value && !json_is_null(value))
        json_object_set(flat, name, value);
    else
        json_object_del(flat, name);
}

static bool same_field(const json_t *a, const json_t *b)
{
    return json_equal(a ? a : json_null(), b ? b : json_null());
}

/* A field that someone has changed since is theirs now. */
static json_t *undo(json_t *present, json_t *changes)
{
    json_t *base = must(json_copy(present));
    const char *name;
    json_t *pair;
    json_object_foreach(changes, name, pair)
        if (same_field(json_object_get(present, name), json_array_get(pair, 1)))
            set_field(base, name, json_array_get(pair, 0));
    return base;
}

static bool deletes(const json_t *flat)
{
    return text_equal(json_text_in(flat, POLICY, NULL), "Delete");
}

/* The merge patch that leads from `present` to `wanted`, and records how that differs from `base`. */
static json_t *render_update(json_t *base, json_t *present, json_t *wanted, const char *hash, bool deferred)
{
    json_auto_t *state = must(json_pack("{so}", "fields", differences(base, wanted)));
    if (deferred)
        json_object_set_new(state, "deferred", json_true());
    bool blank = !deferred && json_object_size(json_object_get(state, "fields")) == 0;
    _cleanup_free_ char *text = blank ? NULL : must(json_dumps(state, JSON_COMPACT | JSON_SORT_KEYS));

    json_t *update = merge_patch_between(present, wanted);
    json_auto_t *marks = must(json_pack("{s{s{ss? ss?}}}", "metadata", "annotations", ANNOTATION_PATCH_HASH,
                                        hash, ANNOTATION_PATCHED, text));
    json_object_update_recursive(update, marks);
    return update;
}

static const char *hash_of(const json_t *object)
{
    return json_text_in(object, "metadata", "annotations", ANNOTATION_PATCH_HASH, NULL);
}

int pv_patches_apply(const Patches *patches, json_t **object, bool holds_data, Error *error)
{
    json_auto_t *patched = json_incref(*object);
    int r = patches_apply(patches, &patched, error);
    if (r < 0 || !hash_of(patched))
        return r;

    json_auto_t *base = flatten(*object);
    json_auto_t *wanted = flatten(patched);
    if (holds_data && deletes(wanted))
        set_field(wanted, POLICY, json_object_get(base, POLICY));

    json_auto_t *update = render_update(base, base, wanted, hash_of(patched), false);
    return merge_patch_apply(object, update, error);
}

/* The PV as if it had just been rendered with those fields. */
static json_t *base_object(const json_t *object, json_t *present, json_t *base)
{
    json_auto_t *strip = must(json_pack("{ss ss sn s{sn sn sn sn sn s{sn sn}}}", "apiVersion", "v1", "kind",
                                        "PersistentVolume", "status", "metadata", "managedFields", "uid",
                                        "resourceVersion", "creationTimestamp", "finalizers", "annotations",
                                        ANNOTATION_PATCH_HASH, ANNOTATION_PATCHED));
    json_auto_t *back = merge_patch_between(present, base);
    json_t *result = must(json_deep_copy(object));
    merge_patch_apply(&result, strip, NULL);
    merge_patch_apply(&result, back, NULL);
    return result;
}

static void prepare_update(const Patches *patches, const json_t *object, json_t *present, json_t *base,
                           Pv *pv)
{
    Error error;
    json_auto_t *patched = base_object(object, present, base);
    if (patches_apply(patches, &patched, &error) < 0) {
        pv->patching.error = xstrdup(error.message);
        return;
    }

    /* The server lets no fsType change, and Delete on a PV that exists could lead to a wipe. Only a new PV
     * gets either. */
    json_auto_t *wanted = flatten(patched);
    bool reformats = !same_field(json_object_get(wanted, FS_TYPE), json_object_get(present, FS_TYPE));
    bool endangers = deletes(wanted) && !deletes(present);
    set_field(wanted, FS_TYPE, json_object_get(present, FS_TYPE));
    if (endangers)
        set_field(wanted, POLICY, json_object_get(present, POLICY));

    json_auto_t *update = render_update(base, present, wanted, hash_of(patched), reformats || endangers);
    json_auto_t *guard =
        must(json_pack("{s{ss ss?}}", "metadata", "uid", pv->uid, "resourceVersion", pv->resource_version));
    json_object_update_recursive(update, guard);
    pv->patching.update = must(json_dumps(update, JSON_COMPACT));
}

/* The server notes who last set each field, and only a PV's maker can have set its source. */
static bool has_makers_policy(const json_t *object)
{
    size_t index;
    const json_t *manager;
    json_array_foreach(json_in(object, "metadata", "managedFields", NULL), index, manager) {
        const json_t *spec = json_in(manager, "fieldsV1", "f:spec", NULL);
        if (json_object_get(spec, "f:persistentVolumeReclaimPolicy") &&
            (json_object_get(spec, "f:local") || json_object_get(spec, "f:csi")))
            return true;
    }
    return false;
}

void pv_patches_judge(const Patches *patches, const json_t *object, Pv *pv)
{
    pv->patching.applied = patched_with(object);
    pv->patching.judged = patches_digest(patches, "PersistentVolume", pv->name);
    const char *text = json_text_in(object, "metadata", "annotations", ANNOTATION_PATCHED, NULL);
    const char *policy = json_text_in(object, "spec", "persistentVolumeReclaimPolicy", NULL);
    pv->retained_by_hand = !text_equal(policy, "Delete") && !has_makers_policy(object);
    if (!text && pv->patching.applied == pv->patching.judged)
        return;

    json_auto_t *state = text ? json_loads(text, 0, NULL) : NULL;
    json_auto_t *present = flatten(object);
    json_auto_t *base = undo(present, json_object_get(state, "fields"));
    text_set(&pv->fs_type, json_text_in(base, FS_TYPE, NULL));
    text_set(&pv->access_mode, json_string_value(json_array_get(json_object_get(base, ACCESS_MODES), 0)));

    pv->policy_patched = deletes(present) != deletes(base);
    pv->retained_by_hand &= !pv->policy_patched;
    pv->patching.outdated = json_is_true(json_object_get(state, "deferred")) && !pv->retained_by_hand;
    if (pv->patching.applied != pv->patching.judged)
        prepare_update(patches, object, present, base, pv);
}
