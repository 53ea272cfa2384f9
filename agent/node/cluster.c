#include "agent/node/cluster.h"

#include <time.h>

#include "agent/daemon/guests.h"
#include "agent/plan/naming.h"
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

/* True if anything changed that we care for, which a heartbeat does not. */
static bool read_node(Cluster *cluster, const json_t *object)
{
    NodeInfo *node = &cluster->node;
    Labels labels = labels_from_json(json_in(object, "metadata", "labels", NULL));

    const char *uid = json_text_in(object, "metadata", "uid", NULL);
    json_t *taints = json_in(object, "spec", "taints", NULL);
    bool same = node->exists && text_equal(uid, node->uid) && same_labels(&labels, &node->labels) &&
                (taints == cluster->taints || json_equal(taints, cluster->taints));
    cluster->pvs_misjudged |= cluster->pv_watch && !same_topology(cluster, &labels);

    node->exists = true;
    text_set(&node->uid, uid);
    labels_clear(&node->labels);
    node->labels = labels;
    json_decref(cluster->taints);
    cluster->taints = json_incref(taints);
    return !same;
}

static void on_node(KubeEvent event, json_t *object, void *userdata)
{
    Cluster *cluster = userdata;
    switch (event) {
    case KUBE_LIST_BEGIN:
        cluster->node_in_list = false;
        return;
    case KUBE_LISTED:
    case KUBE_CHANGED:
        cluster->node_in_list = true;
        if (!read_node(cluster, object))
            return;
        break;
    case KUBE_LIST_END:
        cluster->node.exists = cluster->node_in_list;
        cluster->node_listed = true;
        break;
    case KUBE_DELETED:
        cluster->node.exists = false;
        break;
    case KUBE_TROUBLE:
        break;
    }
    wake_up(&cluster->wake);
}

static void class_free(StorageClassInfo *class)
{
    if (!class)
        return;
    text_list_clear(&class->mount_options);
    text_list_clear(&class->mapped_from);
    free(class->infra_class);
    free(class->name);
    free(class);
}

static void classes_clear(Map *classes)
{
    MAP_FOREACH(StorageClassInfo, class, classes)
        class_free(class);
    map_clear(classes);
}

static void read_class(Map *classes, const json_t *object)
{
    const char *name = json_text_in(object, "metadata", "name", NULL);
    if (!name)
        return;

    StorageClassInfo *class = xcalloc(1, sizeof *class);
    class->name = xstrdup(name);
    const char *infra_class = json_text_in(object, "parameters", "infraStorageClassName", NULL);
    class->mapped_from = guest_infra_classes(object);
    class->names_infra_class = infra_class;
    class->infra_class = xstrdup(infra_class ? infra_class : name);
    class->dynamic = text_equal(json_text_in(object, "provisioner", NULL), DYNAMIC_PROVISIONER);
    class->immediate = !text_equal(json_text_in(object, "volumeBindingMode", NULL), "WaitForFirstConsumer");
    class->reclaim_delete = !text_equal(json_text_in(object, "reclaimPolicy", NULL), "Retain");
    size_t index;
    const json_t *option;
    json_array_foreach(json_object_get(object, "mountOptions"), index, option)
        if (json_is_string(option))
            text_list_add(&class->mount_options, json_string_value(option));
    class_free(map_put(classes, class->name, class));
}

static void on_class(KubeEvent event, json_t *object, void *userdata)
{
    Cluster *cluster = userdata;
    switch (event) {
    case KUBE_LIST_BEGIN:
        classes_clear(&cluster->listed_classes);
        return;
    case KUBE_LISTED:
        read_class(&cluster->listed_classes, object);
        return;
    case KUBE_LIST_END:
        classes_clear(&cluster->classes);
        cluster->classes = cluster->listed_classes;
        cluster->listed_classes = (Map){0};
        cluster->classes_listed = true;
        break;
    case KUBE_CHANGED:
        read_class(&cluster->classes, object);
        break;
    case KUBE_DELETED:
        class_free(map_remove(&cluster->classes, json_text_in(object, "metadata", "name", NULL)));
        break;
    case KUBE_TROUBLE:
        break;
    }
    wake_up(&cluster->wake);
}

/* The controller takes a name off the list when that PV goes, of which no watch of ours tells. */
static void void_unlisted(Cluster *cluster, const Pv *pv)
{
    const Pv *before = slot_pv(map_get(&cluster->slots, pv->name));
    for (size_t i = 0; before && i < before->shared_with.count; i++) {
        PvSlot *other = map_get(&cluster->slots, before->shared_with.items[i]);
        if (other && other->reading.pv != before && !text_list_contains(&pv->shared_with, other->name))
            slot_void_reading(other);
    }
}

static void on_pv(KubeEvent event, json_t *object, void *userdata)
{
    Cluster *cluster = userdata;
    Pv *pv = object ? pv_from_json(object, &cluster->context) : NULL;

    if (pv && event == KUBE_DELETED) {
        slot_watched_deletion(slots_obtain(&cluster->slots, pv->name), pv);
    } else if (pv) {
        void_unlisted(cluster, pv);
        slot_watched(slots_obtain(&cluster->slots, pv->name), pv);
    } else if (event == KUBE_LIST_BEGIN) {
        slots_begin_list(&cluster->slots);
    } else if (event == KUBE_LIST_END) {
        slots_end_list(&cluster->slots);
        cluster->pvs_listed = cluster->pvs_relisted = true;
    }
    if (cluster->pvs_listed || (event != KUBE_LISTED && event != KUBE_LIST_BEGIN))
        wake_up(&cluster->wake);
}

void cluster_start(Cluster *cluster, const char *node_name, const Config *config)
{
    _cleanup_free_ char *selector = xasprintf("metadata.name=%s", node_name);
    cluster->started = time(NULL);
    cluster->context = (PvContext){.node_name = node_name,
                                   .node_label = node_label_value(node_name),
                                   .node = &cluster->node,
                                   .config = config};
    cluster->node_watch = kube_watch_new(
        cluster->client, &(KubeQuery){.path = "/api/v1/nodes", .field_selector = selector}, on_node, cluster);
    cluster->class_watch = kube_watch_new(
        cluster->client, &(KubeQuery){.path = "/apis/storage.k8s.io/v1/storageclasses"}, on_class, cluster);
}

uint64_t cluster_tend(Cluster *cluster, const Ledger *ledger, uint64_t now)
{
    /* Whose a PV is cannot be told without the Node's labels. */
    if (!cluster->node.uid)
        return UINT64_MAX;

    Survey *survey = &cluster->survey;
    if (cluster->pvs_misjudged && survey->state != SURVEY_RUNNING) {
        kube_watch_free(take_ptr(&cluster->pv_watch));
        cluster->pvs_misjudged = cluster->pvs_listed = false;
        survey->state = SURVEY_WANTED;
    }
    if (!cluster->pv_watch) {
        _cleanup_free_ char *selector = xasprintf(LABEL_NODE "=%s", cluster->context.node_label);
        cluster->pv_watch = kube_watch_new(
            cluster->client, &(KubeQuery){.path = PV_COLLECTION, .label_selector = selector}, on_pv, cluster);
    }

    if (!ledger->node.surveyed && !survey->done && survey->state == SURVEY_IDLE)
        survey->state = SURVEY_WANTED;
    if (survey->state != SURVEY_WANTED)
        return UINT64_MAX;
    if (now < survey->retry.at)
        return survey->retry.at;
    survey_start(cluster);
    return UINT64_MAX;
}

void cluster_describe(const Cluster *cluster, Snapshot *snapshot)
{
    snapshot->node = &cluster->node;
    snapshot->storage_classes = &cluster->classes;
    snapshot->slots = &cluster->slots;
    snapshot->jobs = &cluster->jobs;
    snapshot->pvs_listed = cluster->pvs_listed && cluster->classes_listed;
    snapshot->other_nodes = &cluster->other_nodes;
    snapshot->survey_done = cluster->survey.done;
}

void cluster_rescan(Cluster *cluster, const Ledger *ledger)
{
    _cleanup_(map_clear) Map recorded = {0};
    for (size_t i = 0; i < ledger->count; i++)
        if (record_has_pv(ledger->records[i]))
            map_put(&recorded, ledger->records[i]->name, ledger->records[i]);

    MAP_FOREACH(PvSlot, slot, &cluster->slots) {
        const Pv *pv = slot_pv(slot);
        if (map_get(&recorded, slot->name))
            slot_void_reading(slot);
        else if (!slot->busy && !slot->cached && (!pv || pv->owner == PV_ELSEWHERE))
            slots_drop(&cluster->slots, slot);
    }
}
