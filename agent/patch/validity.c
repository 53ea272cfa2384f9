/* The values that the API server would refuse. An object is deleted before its replacement is made, so they
 * must be known first. */
#include "agent/patch/result.h"

#include "agent/config/config.h"
#include "agent/config/names.h"
#include "common/json.h"

#define PV "PersistentVolume"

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
        const char *fault = label ? check_label_key(key) : check_annotation_key(key);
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

/* A list that is absent passes. */
static bool is_list_of(const json_t *value, bool (*valid)(const json_t *item))
{
    size_t index;
    const json_t *item;
    json_array_foreach(value, index, item)
        if (!valid(item))
            return false;
    return !value || json_is_array(value);
}

static bool is_text(const json_t *value)
{
    return json_is_string(value);
}

static bool is_text_list(const json_t *value)
{
    return is_list_of(value, is_text);
}

static bool is_text_map(const json_t *value)
{
    const char *key;
    const json_t *member;
    json_object_foreach((json_t *)value, key, member)
        if (!*key || !is_text(member))
            return false;
    return !value || json_is_object(value);
}

static bool is_flag(const json_t *value)
{
    return !value || json_is_boolean(value);
}

static bool is_access_mode(const json_t *value)
{
    for (size_t i = 0; i < ARRAY_SIZE(volume_access_modes); i++)
        if (text_equal(json_string_value(value), volume_access_modes[i]))
            return true;
    return false;
}

static bool is_shared_access_mode(const json_t *value)
{
    return is_access_mode(value) && !text_equal(json_string_value(value), "ReadWriteOncePod");
}

static bool is_access_modes(const json_t *value)
{
    size_t count = json_array_size(value);
    return count > 0 && is_list_of(value, count == 1 ? is_access_mode : is_shared_access_mode);
}

static bool is_owner(const json_t *value)
{
    return json_text_in(value, "apiVersion", NULL) && json_text_in(value, "kind", NULL) &&
           json_text_in(value, "name", NULL) && json_text_in(value, "uid", NULL);
}

static bool is_owner_list(const json_t *value)
{
    return is_list_of(value, is_owner);
}

static bool is_topology(const json_t *value)
{
    return json_is_array(json_object_get(value, "matchLabelExpressions"));
}

static bool is_topology_list(const json_t *value)
{
    return is_list_of(value, is_topology);
}

static bool is_fs_type(const json_t *value)
{
    return !value || (json_is_string(value) && !check_fs_type(json_string_value(value)));
}

static const struct {
    const char *kind;
    const char *path[3];
    bool (*valid)(const json_t *value);
    const char *demand;
} values[] = {
    {PV, {"spec", "persistentVolumeReclaimPolicy"}, is_policy, "the reclaim policy must be Retain or Delete"},
    {PV,
     {"metadata", "ownerReferences"},
     is_owner_list,
     "ownerReferences must be a list of apiVersion, kind, name and uid"},
    {PV,
     {"spec", "accessModes"},
     is_access_modes,
     "accessModes must be a list such as [ReadWriteOnce], with ReadWriteOncePod only by itself"},
    {PV, {"spec", "mountOptions"}, is_text_list, "mountOptions must be a list of texts"},
    {PV, {"spec", "local", "fsType"}, is_fs_type, "fsType must name a filesystem, such as ext4 or xfs"},
    {"StorageClass", {"reclaimPolicy"}, is_policy, "the reclaim policy must be Retain or Delete"},
    {"StorageClass", {"mountOptions"}, is_text_list, "mountOptions must be a list of texts"},
    {"StorageClass", {"parameters"}, is_text_map, "each of the parameters must be text; put it in quotes"},
    {"StorageClass",
     {"allowVolumeExpansion"},
     is_flag,
     "allowVolumeExpansion must be true or false, without quotes"},
    {"StorageClass",
     {"allowedTopologies"},
     is_topology_list,
     "allowedTopologies must be a list of matchLabelExpressions"},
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

int result_check_values(const json_t *before, const json_t *after, Error *error)
{
    int r = check_values(json_text_in(before, "kind", NULL), before, after, error);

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
