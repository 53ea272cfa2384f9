/* What a patch may change. It judges results and not patches, so no way of writing a change gets round it. */
#include "agent/patch/patches.h"

#include <fnmatch.h>
#include <string.h>

#include "agent/config/names.h"
#include "agent/kube/json_path.h"

typedef enum Access {
    ACCESS_REFUSED,
    ACCESS_OPEN,
    ACCESS_INSIDE, /* a map whose members have rules of their own */
} Access;

typedef struct Rule {
    const char *kind; /* these two are globs */
    const char *path;
    Access access;
} Rule;

#define PV "PersistentVolume"

/* The first that matches counts. */
static const Rule rules[] = {
    {"*", "metadata", ACCESS_INSIDE},
    {"*", "metadata.labels", ACCESS_INSIDE},
    {"*", "metadata.annotations", ACCESS_INSIDE},
    {"*", "apiVersion", ACCESS_REFUSED},
    {"*", "kind", ACCESS_REFUSED},
    {"*", "metadata.name", ACCESS_REFUSED},
    {"*", "metadata.namespace", ACCESS_REFUSED},
    {"*", "metadata.*.localvol.io/*", ACCESS_REFUSED},

    /* Kubernetes still heeds annotations that stand in for the class and the affinity. */
    {PV, "metadata.annotations.pv.kubernetes.io/*", ACCESS_REFUSED},
    {PV, "metadata.annotations.volume.alpha.kubernetes.io/*", ACCESS_REFUSED},
    {PV, "metadata.annotations.volume.beta.kubernetes.io/storage-class", ACCESS_REFUSED},
    {PV, "metadata.ownerReferences", ACCESS_OPEN},
    {PV, "spec", ACCESS_INSIDE},
    {PV, "spec.local", ACCESS_INSIDE},
    {PV, "spec.local.fsType", ACCESS_OPEN},
    {PV, "spec.accessModes", ACCESS_OPEN},
    {PV, "spec.mountOptions", ACCESS_OPEN},
    {PV, "spec.persistentVolumeReclaimPolicy", ACCESS_OPEN},

    {"StorageClass", "metadata.labels.app.kubernetes.io/managed-by", ACCESS_REFUSED},
    {"StorageClass", "provisioner", ACCESS_REFUSED},
    {"StorageClass", "volumeBindingMode", ACCESS_REFUSED},
    {"StorageClass", "parameters", ACCESS_INSIDE},
    {"StorageClass", "parameters.infraStorageClassName", ACCESS_REFUSED},

    {"CSIDriver", "metadata.labels.app.kubernetes.io/managed-by", ACCESS_REFUSED},
    {"CSIDriver", "spec", ACCESS_INSIDE},
    {"CSIDriver", "spec.storageCapacity", ACCESS_REFUSED},
    {"CSIDriver", "spec.attachRequired", ACCESS_REFUSED}, /* these two are immutable, and mean nothing here */
    {"CSIDriver", "spec.volumeLifecycleModes", ACCESS_REFUSED},

    {"CSIStorageCapacity", "capacity", ACCESS_OPEN},
    {"CSIStorageCapacity", "maximumVolumeSize", ACCESS_OPEN},

    {"*", "metadata.labels.*", ACCESS_OPEN},
    {"*", "metadata.annotations.*", ACCESS_OPEN},
    {PV, "*", ACCESS_REFUSED},
    {"CSIStorageCapacity", "*", ACCESS_REFUSED},

    /* The controller replaces these by deleting them, which a finalizer would hold up for ever. */
    {"StorageClass", "metadata.*", ACCESS_REFUSED},
    {"CSIDriver", "metadata.*", ACCESS_REFUSED},
};

static Access access_to(const char *kind, const char *path)
{
    for (size_t i = 0; i < ARRAY_SIZE(rules); i++)
        if (fnmatch(rules[i].kind, kind, 0) == 0 && fnmatch(rules[i].path, path, 0) == 0)
            return rules[i].access;
    return ACCESS_OPEN;
}

static int compare_maps(const char *kind, const char *path, const json_t *before, const json_t *after,
                        Error *error);

static int compare_member(const char *kind, const char *parent, const char *key, const json_t *before,
                          const json_t *after, Error *error)
{
    if (json_equal(before, after))
        return 0;

    _cleanup_free_ char *path = xasprintf("%s%s%s", parent, *parent ? "." : "", key);
    /* Such a key would pass for the path that it spells. */
    bool dotted =
        strchr(key, '.') && !text_starts_with(parent, "metadata.") && !text_equal(parent, "parameters");
    Access access = dotted ? ACCESS_REFUSED : access_to(kind, path);
    if (access == ACCESS_REFUSED)
        return error_say(error, EPERM, "a patch may not change %.200s", path);
    return access == ACCESS_INSIDE ? compare_maps(kind, path, before, after, error) : 0;
}

static int compare_maps(const char *kind, const char *path, const json_t *before, const json_t *after,
                        Error *error)
{
    if (after && !json_is_object(after))
        return error_say(error, EINVAL, "%s must stay a map", *path ? path : "the object");

    int r = 0;
    const char *key;
    const json_t *value;
    json_object_foreach((json_t *)before, key, value)
        if (r >= 0)
            r = compare_member(kind, path, key, value, json_object_get(after, key), error);
    json_object_foreach((json_t *)after, key, value)
        if (r >= 0 && !json_object_get(before, key))
            r = compare_member(kind, path, key, NULL, value, error);
    return r;
}

/* Only what the patch changed is its fault. */
static int check_marks(const json_t *before, const json_t *after, const char *part, Error *error)
{
    const char *key;
    const json_t *value;
    json_object_foreach(json_in(after, "metadata", part, NULL), key, value) {
        if (json_equal(value, json_in(before, "metadata", part, key, NULL)))
            continue;
        if (!json_is_string(value))
            return error_say(error, EINVAL, "the value of %.200s in %s is not text; put it in quotes", key,
                             part);

        bool label = text_equal(part, "labels");
        const char *fault = label ? check_label_key(key) : NULL;
        if (fault)
            return error_say(error, EINVAL, "\"%.200s\" %s", key, fault);
        fault = label ? check_label_value(json_string_value(value)) : NULL;
        if (fault)
            return error_say(error, EINVAL, "\"%.200s\" %s", json_string_value(value), fault);
    }
    return 0;
}

static bool is_policy(const json_t *value)
{
    return text_equal(json_string_value(value), "Retain") || text_equal(json_string_value(value), "Delete");
}

static bool is_text_list(const json_t *value)
{
    size_t index;
    const json_t *item;
    json_array_foreach(value, index, item)
        if (!json_is_string(item))
            return false;
    return !value || json_is_array(value);
}

static bool is_access_modes(const json_t *value)
{
    static const char *const modes[] = {"ReadWriteOnce", "ReadWriteOncePod", "ReadOnlyMany", "ReadWriteMany"};
    size_t index;
    const json_t *item;
    json_array_foreach(value, index, item) {
        int mode = json_is_string(item) ? text_lookup(modes, ARRAY_SIZE(modes), json_string_value(item)) : -1;
        if (mode < 0 || !text_equal(modes[mode], json_string_value(item)))
            return false;
    }
    return json_array_size(value) > 0;
}

static bool is_list(const json_t *value)
{
    return !value || json_is_array(value);
}

static bool is_fs_type(const json_t *value)
{
    return !value || (json_is_string(value) && !check_fs_type(json_string_value(value)));
}

/* An object is deleted before its replacement is made, so what the server would refuse must be known first.
 */
static const struct {
    const char *kind;
    const char *path[3];
    bool (*valid)(const json_t *value);
    const char *demand;
} values[] = {
    {PV, {"spec", "persistentVolumeReclaimPolicy"}, is_policy, "the reclaim policy must be Retain or Delete"},
    {PV, {"metadata", "ownerReferences"}, is_list, "ownerReferences must be a list"},
    {PV, {"spec", "accessModes"}, is_access_modes, "accessModes must be a list such as [ReadWriteOnce]"},
    {PV, {"spec", "mountOptions"}, is_text_list, "mountOptions must be a list of texts"},
    {PV, {"spec", "local", "fsType"}, is_fs_type, "fsType must name a filesystem, such as ext4 or xfs"},
    {"StorageClass", {"reclaimPolicy"}, is_policy, "the reclaim policy must be Retain or Delete"},
    {"StorageClass", {"mountOptions"}, is_text_list, "mountOptions must be a list of texts"},
};

static int check_values(const char *kind, const json_t *before, const json_t *after, Error *error)
{
    for (size_t i = 0; i < ARRAY_SIZE(values); i++) {
        const char *const *path = values[i].path;
        const json_t *old = json_in(before, path[0], path[1], path[2], NULL);
        const json_t *new = json_in(after, path[0], path[1], path[2], NULL);
        if (text_equal(values[i].kind, kind) && (old || new) && !json_equal(old, new) &&
            !values[i].valid(new))
            return error_say(error, EINVAL, "%s", values[i].demand);
    }
    return 0;
}

int patch_check_result(const json_t *before, const json_t *after, Error *error)
{
    const char *kind = json_text_in(before, "kind", NULL);
    int r = compare_maps(kind ? kind : "", "", before, after, error);
    if (r >= 0)
        r = check_values(kind, before, after, error);

    const json_t *pairs[][2] = {
        {before, after},
        {json_in(before, "spec", "template", NULL), json_in(after, "spec", "template", NULL)}};
    for (size_t i = 0; r >= 0 && i < ARRAY_SIZE(pairs); i++) {
        r = check_marks(pairs[i][0], pairs[i][1], "labels", error);
        if (r >= 0)
            r = check_marks(pairs[i][0], pairs[i][1], "annotations", error);
    }
    return r;
}
