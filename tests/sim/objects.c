/* The API server's other objects, which it stores as they are: claims that wait or grow on this node,
 * capacity objects, the LocalVolumeNode, and snapshots and their contents. */
#include "common/json.h"
#include "tests/sim/world.h"

static struct {
    json_t *by_name[COLLECTION_COUNT];
    unsigned serial;
} store;

void objects_reset(void)
{
    for (size_t i = 0; i < COLLECTION_COUNT; i++) {
        json_decref(store.by_name[i]);
        store.by_name[i] = json_object();
    }
    store.serial = 0;
}

json_t *objects_in(Collection collection)
{
    return store.by_name[collection];
}

char *object_key(Collection collection, const char *namespace, const char *name)
{
    bool namespaced = collection == COLLECTION_CLAIMS || collection == COLLECTION_SNAPSHOTS;
    return namespaced ? xasprintf("%s/%s", namespace, name) : xstrdup(name);
}

void object_put(Collection collection, json_t *object)
{
    json_t *metadata = json_object_get(object, "metadata");
    json_object_set_new(metadata, "resourceVersion", json_sprintf("%u", ++store.serial));
    if (!json_object_get(metadata, "uid"))
        json_object_set_new(metadata, "uid", json_sprintf("%u", store.serial));
    _cleanup_free_ char *key = object_key(collection, json_text_in(metadata, "namespace", NULL),
                                          json_text_in(metadata, "name", NULL));
    json_object_set_new(store.by_name[collection], key, object);
    client_publish(collection, KUBE_CHANGED, object);
}

void object_remove(Collection collection, const char *name)
{
    json_t *object = json_object_get(store.by_name[collection], name);
    if (object)
        client_publish(collection, KUBE_DELETED, object);
    json_object_del(store.by_name[collection], name);
}

KubeOutcome objects_handle(Collection collection, KubeMethod method, const char *name, const json_t *body)
{
    const json_t *old = json_object_get(store.by_name[collection], name);
    const json_t *conditions = json_object_get(body, method == KUBE_DELETE ? "preconditions" : "metadata");
    if (!old && method != KUBE_CREATE)
        return KUBE_NOT_FOUND;
    if (!text_equal(json_text_in(conditions, "resourceVersion", NULL),
                    json_text_in(old, "metadata", "resourceVersion", NULL)))
        return KUBE_CONFLICT;

    if (method == KUBE_MERGE_PATCH && json_object_get(body, "status")) {
        json_t *object = json_deep_copy(old);
        json_object_update_recursive(object, (json_t *)body);
        tenant_note_status(object);
        object_put(collection, object);
        return KUBE_OK;
    }

    /* The agent's other patch hands a claim back, which then leaves its watch. */
    if (method == KUBE_DELETE || method == KUBE_MERGE_PATCH) {
        trace("    %s is %s", name, method == KUBE_DELETE ? "deleted" : "handed back");
        object_remove(collection, name);
        return KUBE_OK;
    }
    json_t *object = json_deep_copy(body);
    if (json_object_get(old, "spec"))
        json_object_set(object, "spec", json_object_get(old, "spec"));
    object_put(collection, object);
    return KUBE_OK;
}
