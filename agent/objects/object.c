#include "agent/objects/object.h"

#include <string.h>

#include "agent/patch/patches.h"
#include "common/json.h"

void whole_object_read(ObjectMeta *item, json_t *object)
{
    json_t *copy = must(json_deep_copy(object));
    json_object_del(json_object_get(copy, "metadata"), "managedFields");
    ((WholeObject *)item)->json = copy;
}

void whole_object_clear(ObjectMeta *item)
{
    json_decref(((WholeObject *)item)->json);
}

/* Whether `actual` has all that `wanted` has. Arrays must agree item by item. */
static bool json_covers(const json_t *actual, const json_t *wanted)
{
    const char *key;
    const json_t *value;
    json_object_foreach((json_t *)wanted, key, value)
        if (!json_covers(json_object_get(actual, key), value))
            return false;

    size_t index;
    json_array_foreach(wanted, index, value)
        if (!json_covers(json_array_get(actual, index), value))
            return false;

    if (json_is_array(wanted))
        return json_array_size(actual) == json_array_size(wanted);
    return json_is_object(wanted) || json_equal(actual, wanted);
}

bool whole_object_covers(const WholeObject *object, const json_t *wanted)
{
    json_auto_t *content = must(json_copy((json_t *)wanted));
    json_object_del(content, "apiVersion");
    json_object_del(content, "kind");
    return json_covers(object->json, content) && patched_with(object->json) == patched_with(wanted);
}

void mark_managed_by_us(json_t *object)
{
    json_auto_t *mark = must(json_pack("{s{s{ss}}}", "metadata", "labels", LABEL_MANAGED_BY, MANAGED_BY_US));
    json_object_update_recursive(object, mark);
}

bool is_managed_by_us(const json_t *object)
{
    return text_equal(json_text_in(object, "metadata", "labels", LABEL_MANAGED_BY, NULL), MANAGED_BY_US);
}

bool object_meta_read(ObjectMeta *meta, const json_t *object)
{
    const json_t *metadata = json_object_get(object, "metadata");
    const char *name = json_text_in(metadata, "name", NULL);
    const char *namespace = json_text_in(metadata, "namespace", NULL);
    if (!name)
        return false;

    *meta = (ObjectMeta){.key = namespace ? xasprintf("%s/%s", namespace, name) : xstrdup(name),
                         .namespace = xstrdup(namespace),
                         .uid = xstrdup(json_text_in(metadata, "uid", NULL)),
                         .version = xstrdup(json_text_in(metadata, "resourceVersion", NULL)),
                         .terminating = json_text_in(metadata, "deletionTimestamp", NULL) != NULL};
    meta->name = meta->key + strlen(meta->key) - strlen(name);
    return true;
}

void object_meta_clear(ObjectMeta *meta)
{
    free(meta->key);
    free(meta->namespace);
    free(meta->uid);
    free(meta->version);
}

unsigned object_access_modes(const json_t *object)
{
    unsigned modes = 0;
    size_t index;
    const json_t *name;
    json_array_foreach(json_in(object, "spec", "accessModes", NULL), index, name) {
        int bit = text_lookup(access_mode_names, ARRAY_SIZE(access_mode_names), json_string_value(name));
        modes |= bit < 0 ? 0 : 1U << bit;
    }
    return modes;
}

VolumeMode object_volume_mode(const json_t *object)
{
    return text_equal(json_text_in(object, "spec", "volumeMode", NULL), "Block") ? VOLUME_MODE_BLOCK
                                                                                 : VOLUME_MODE_FILESYSTEM;
}

/* Kubernetes still lets the old annotation win. */
char *object_class_name(const json_t *object)
{
    const char *old =
        json_text_in(object, "metadata", "annotations", "volume.beta.kubernetes.io/storage-class", NULL);
    return xstrdup(old ? old : json_text_in(object, "spec", "storageClassName", NULL));
}

void object_annotate(json_t *object, const char *key, const char *value)
{
    json_auto_t *change = must(json_pack("{s{s{ss}}}", "metadata", "annotations", key, value));
    json_object_update_recursive(object, change);
}
