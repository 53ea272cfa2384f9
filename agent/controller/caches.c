#include "agent/controller/caches.h"

#include <string.h>

#include "agent/model/naming.h"

static bool claim_is_active(const ObjectMeta *item)
{
    const Claim *claim = (const Claim *)item;
    if (claim_is_growing(claim) || item->terminating || claim->source_kind != SOURCE_NONE)
        return true;
    if (!claim->volume_name || !claim->node_label)
        return !claim->volume_name;
    _cleanup_free_ char *label = claim->selected_node ? node_label_value(claim->selected_node) : NULL;
    return !text_equal(label, claim->node_label);
}

static bool pod_is_active(const ObjectMeta *item)
{
    return !item->terminating && ((const Pod *)item)->claims.count > 0;
}

const Node *pv_named_node(const Cache *nodes, const ClusterPv *pv)
{
    const Node *node = map_get(&nodes->items, pv->node_name);
    if (!node)
        node = map_get(&nodes->items, pv->node_label);
    if (node || !pv->node_name || !pv->node_uid)
        return node;

    /* With useNodeNameOnly, what looks like a UID is the end of the name. */
    _cleanup_free_ char *whole = xasprintf("%s-%s", pv->node_name, pv->node_uid);
    return map_get(&nodes->items, whole);
}

static bool pv_is_active(const ObjectMeta *item)
{
    return ((const ClusterPv *)item)->phase != PHASE_BOUND;
}

/* Only the label of a long name has an underscore. */
const Node *labelled_node(const Cache *nodes, const char *label)
{
    if (!label || !strchr(label, '_'))
        return map_get(&nodes->items, label);
    MAP_FOREACH(const Node, node, &nodes->items) {
        _cleanup_free_ char *value = node_label_value(node->meta.name);
        if (text_equal(value, label))
            return node;
    }
    return NULL;
}

static bool content_is_active(const ObjectMeta *item)
{
    const Content *content = (const Content *)item;
    return content->ours && (!content->node_label || !content->ready || item->terminating);
}

static const struct {
    KubeQuery query;
    CacheType type;
} kinds[CACHE_COUNT] = {
    [CACHE_CLAIMS] = {{.path = CLAIM_COLLECTION},
                      {sizeof(Claim), claim_read, claim_clear, .is_active = claim_is_active}},
    [CACHE_PVS] = {{.path = PV_COLLECTION},
                   {sizeof(ClusterPv), cluster_pv_read, cluster_pv_clear, .is_active = pv_is_active}},
    [CACHE_NODES] = {{.path = NODE_COLLECTION}, {sizeof(Node), node_read, .clear = node_clear}},
    [CACHE_CLASSES] = {{.path = CLASS_COLLECTION},
                       {sizeof(StorageClass), storage_class_read, .clear = storage_class_clear}},
    [CACHE_DRIVERS] = {{.path = DRIVER_COLLECTION, .field_selector = "metadata.name=" DRIVER_NAME},
                       {sizeof(WholeObject), whole_object_read, whole_object_clear,
                        .if_refused =
                            "the CSIDriver is not kept, so storageCapacity: Enforce has no effect"}},
    [CACHE_CAPACITIES] = {{.label_selector = LABEL_NODE},
                          {sizeof(CapacityObject), capacity_read, capacity_clear,
                           .if_refused = "CSIStorageCapacity objects cannot be read, so enforcement is never "
                                         "turned on"}},
    [CACHE_INVENTORIES] = {{.path = INVENTORY_COLLECTION},
                           {sizeof(ClusterInventory), inventory_object_read, inventory_object_clear,
                            .if_refused = "LocalVolumeNodes cannot be read, so Events on claims tell only of "
                                          "volumes that have a PV"}},
    [CACHE_PODS] = {{.path = "/api/v1/pods", .field_selector = "spec.nodeName="},
                    {sizeof(Pod), pod_read, pod_clear, .is_active = pod_is_active,
                     .if_refused = "pods cannot be read, so the claims of one pod are served one by one"}},
    [CACHE_HEARTBEATS] = {{.label_selector = LABEL_NODE},
                          {sizeof(Heartbeat), heartbeat_read,
                           .if_refused =
                               "the agents' Leases cannot be read, so one that is down goes unnoticed"}},
    [CACHE_CONTENTS] = {{.path = CONTENT_COLLECTION},
                        {sizeof(Content), content_read, content_clear, .is_active = content_is_active,
                         .if_refused = "no snapshot is taken until VolumeSnapshotContents can be read"}},
    [CACHE_SNAPSHOTS] = {{.path = SNAPSHOT_COLLECTION},
                         {sizeof(VolumeSnapshot), volume_snapshot_read, volume_snapshot_clear,
                          .if_refused = "no snapshot is restored until VolumeSnapshots can be read"}},
};

const CacheType *cache_type_of(CacheId id)
{
    return &kinds[id].type;
}

void cache_start_as(Cache *cache, CacheId id, KubeClient *client, const char *namespace, Wake wake)
{
    _cleanup_free_ char *namespaced = id == CACHE_CAPACITIES   ? capacity_collection(namespace)
                                      : id == CACHE_HEARTBEATS ? lease_collection(namespace)
                                                               : NULL;
    KubeQuery query = kinds[id].query;
    query.path = namespaced ? namespaced : query.path;
    cache_start(cache, client, &kinds[id].type, &query, wake);
}
