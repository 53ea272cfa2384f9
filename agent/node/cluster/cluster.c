#include "agent/node/cluster/cluster.h"

#include "agent/model/naming.h"
#include "agent/objects/storage_class.h"
#include "common/clock.h"

/* The API server sorts them. */
static bool same_labels(const Labels *a, const Labels *b)
{
    for (size_t i = 0; i < a->count && i < b->count; i++)
        if (!text_equal(a->items[i].key, b->items[i].key) ||
            !text_equal(a->items[i].value, b->items[i].value))
            return false;
    return a->count == b->count;
}

static bool same_topology(const Cluster *cluster, const Labels *labels)
{
    const TextList *keys = &cluster->context.config->topology_keys;
    for (size_t i = 0; i < keys->count; i++)
        if (!text_equal(labels_get(labels, keys->items[i]),
                        labels_get(&cluster->node.labels, keys->items[i])))
            return false;
    return true;
}

static void wake_cluster(void *userdata)
{
    wake_up(&((Cluster *)userdata)->wake);
}

/* A heartbeat changes nothing that the agent cares for. */
static bool notice_node(ObjectMeta *old, ObjectMeta *new, void *userdata)
{
    Cluster *cluster = userdata;
    NodeInfo *known = &cluster->node;
    const Node *before = (Node *)old;
    const Node *node = (Node *)new;
    known->exists = node;
    if (!node)
        return true;

    cluster->pvs_misjudged |= cluster->pv_watch && !same_topology(cluster, &node->labels);
    text_set(&known->uid, new->uid);
    labels_clear(&known->labels);
    for (size_t i = 0; i < node->labels.count; i++)
        labels_set(&known->labels, node->labels.items[i].key, node->labels.items[i].value);
    return !old || !text_equal(old->uid, new->uid) || !same_labels(&before->labels, &node->labels) ||
           (before->taints != node->taints && !json_equal(before->taints, node->taints));
}

static const CacheType node_type = {sizeof(Node), node_read, node_clear, .notice = notice_node};
static const CacheType class_type = {sizeof(StorageClass), storage_class_read, .clear = storage_class_clear};

/* The controller takes a name off the list when that PV goes, of which no watch of ours tells. */
static void void_unlisted(Cluster *cluster, const Pv *pv)
{
    const Pv *before = tracker_pv(map_get(&cluster->trackers, pv->name));
    for (size_t i = 0; before && i < before->shared_with.count; i++) {
        PvTracker *other = map_get(&cluster->trackers, before->shared_with.items[i]);
        if (other && other->reading.pv != before && !text_list_contains(&pv->shared_with, other->name)) {
            tracker_void_reading(other);
            scope_touch_pv(cluster->scope, other->name);
        }
    }
}

static void on_pv(KubeEvent event, json_t *object, void *userdata)
{
    Cluster *cluster = userdata;
    Pv *pv = object ? pv_from_json(object, &cluster->context) : NULL;
    if (pv)
        scope_touch_pv(cluster->scope, pv->name);

    if (pv && event == KUBE_DELETED) {
        tracker_watched_deletion(trackers_obtain(&cluster->trackers, pv->name), pv);
    } else if (pv) {
        void_unlisted(cluster, pv);
        tracker_watched(trackers_obtain(&cluster->trackers, pv->name), pv);
    } else if (event == KUBE_LIST_BEGIN) {
        trackers_begin_list(&cluster->trackers);
    } else if (event == KUBE_LIST_END) {
        trackers_end_list(&cluster->trackers);
        cluster->pvs_listed = cluster->pvs_relisted = true;
    }
    if (cluster->pvs_listed || (event != KUBE_LISTED && event != KUBE_LIST_BEGIN))
        wake_up(pv ? &cluster->wake_scoped : &cluster->wake);
}

void cluster_start(Cluster *cluster, const char *node_name, const Config *config)
{
    _cleanup_free_ char *selector = xasprintf("metadata.name=%s", node_name);
    cluster->started = clock_wall();
    cluster->context = (NodeContext){.node_name = node_name,
                                     .node_label = node_label_value(node_name),
                                     .node = &cluster->node,
                                     .config = config};
    const Wake wake = {wake_cluster, cluster};
    cache_start(&cluster->nodes, cluster->client, &node_type,
                &(KubeQuery){.path = NODE_COLLECTION, .field_selector = selector}, wake);
    cache_start(&cluster->classes, cluster->client, &class_type, &(KubeQuery){.path = CLASS_COLLECTION},
                wake);
}

uint64_t cluster_reconcile(Cluster *cluster, const Ledger *ledger, uint64_t now)
{
    /* Whose a PV is cannot be told without the Node's labels. */
    if (!cluster->node.uid)
        return UINT64_MAX;

    PvScan *pv_scan = &cluster->pv_scan;
    if (cluster->pvs_misjudged && pv_scan->state != PV_SCAN_RUNNING) {
        kube_watch_free(take_ptr(&cluster->pv_watch));
        cluster->pvs_misjudged = cluster->pvs_listed = false;
        pv_scan->state = PV_SCAN_WANTED;
    }
    if (!cluster->pv_watch) {
        _cleanup_free_ char *selector = xasprintf(LABEL_NODE "=%s", cluster->context.node_label);
        cluster->pv_watch = kube_watch_new(
            cluster->client, &(KubeQuery){.path = PV_COLLECTION, .label_selector = selector}, on_pv, cluster);
    }

    if (!ledger->node.pvs_scanned && !pv_scan->done && pv_scan->state == PV_SCAN_IDLE)
        pv_scan->state = PV_SCAN_WANTED;
    if (pv_scan->state != PV_SCAN_WANTED)
        return UINT64_MAX;
    if (now < pv_scan->retry.at)
        return pv_scan->retry.at;
    pv_scan_start(cluster);
    return UINT64_MAX;
}

void cluster_describe(const Cluster *cluster, Snapshot *snapshot)
{
    snapshot->node = &cluster->node;
    snapshot->storage_classes = &cluster->classes.items;
    snapshot->trackers = &cluster->trackers;
    snapshot->calls = cluster->calls;
    snapshot->jobs = &cluster->jobs;
    snapshot->pvs_listed = cluster->pvs_listed && cluster->classes.listed;
    snapshot->other_nodes = &cluster->other_nodes;
    snapshot->pv_scan_done = cluster->pv_scan.done;
}

void cluster_rescan(Cluster *cluster, const Ledger *ledger)
{
    _cleanup_(map_clear) Map recorded = {0};
    for (size_t i = 0; i < ledger->count; i++)
        if (record_has_pv(ledger->records[i]))
            map_put(&recorded, ledger->records[i]->name, ledger->records[i]);

    MAP_FOREACH(PvTracker, tracker, &cluster->trackers) {
        const Pv *pv = tracker_pv(tracker);
        if (map_get(&recorded, tracker->name))
            tracker_void_reading(tracker);
        else if (!tracker->busy && !tracker->cached && (!pv || pv->owner == PV_ELSEWHERE))
            trackers_drop(&cluster->trackers, tracker);
    }
}
