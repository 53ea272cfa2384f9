#include "agent/daemon/kinds.h"

#include "agent/kube/json_path.h"
#include "agent/patch/patches.h"

void whole_object_read(CacheItem *item, json_t *object)
{
    json_t *copy = must(json_deep_copy(object));
    json_object_del(json_object_get(copy, "metadata"), "managedFields");
    ((WholeObject *)item)->json = copy;
}

void whole_object_clear(CacheItem *item)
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
    _cleanup_json_ json_t *content = must(json_copy((json_t *)wanted));
    json_object_del(content, "apiVersion");
    json_object_del(content, "kind");
    return json_covers(object->json, content) && patched_with(object->json) == patched_with(wanted);
}

void mark_managed_by_us(json_t *object)
{
    _cleanup_json_ json_t *mark =
        must(json_pack("{s{s{ss}}}", "metadata", "labels", LABEL_MANAGED_BY, MANAGED_BY_US));
    json_object_update_recursive(object, mark);
}

bool is_managed_by_us(const json_t *object)
{
    return text_equal(json_text_in(object, "metadata", "labels", LABEL_MANAGED_BY, NULL), MANAGED_BY_US);
}

bool driver_enforces(const WholeObject *driver)
{
    return driver && json_is_true(json_in(driver->json, "spec", "storageCapacity", NULL));
}

char *capacity_collection(const char *namespace, bool beta)
{
    _cleanup_free_ char *escaped = kube_escape(namespace ? namespace : "");
    return xasprintf("/apis/storage.k8s.io/%s%s%s/csistoragecapacities", beta ? "v1beta1" : "v1",
                     namespace ? "/namespaces/" : "", escaped);
}

void capacity_cache_start(Cache *cache, KubeClient *client, const CacheType *type, const char *namespace,
                          const char *label_selector, Wake wake)
{
    _cleanup_free_ char *path = capacity_collection(namespace, false);
    _cleanup_free_ char *older_path = capacity_collection(namespace, true);
    cache_start(cache, client, type, &(KubeQuery){.path = path, .label_selector = label_selector}, older_path,
                wake);
}
