/* What a patch may change. It judges results and not patches, so no way of writing a change gets round it. */
#include "agent/patch/result.h"

#include <fnmatch.h>
#include <string.h>

#include "common/json.h"
#include "common/text.h"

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

int result_check_fields(const json_t *before, const json_t *after, Error *error)
{
    const char *kind = json_text_in(before, "kind", NULL);
    return compare_maps(kind ? kind : "", "", before, after, error);
}
