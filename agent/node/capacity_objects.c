/* One CSIStorageCapacity object for each StorageClass that this node serves. */
#include "agent/node/agent.h"

#include "agent/objects/capacity.h"
#include "agent/objects/driver.h"
#include "agent/patch/patches.h"
#include "agent/plan/exposure.h"
#include "agent/report/capacity.h"
#include "common/log.h"

/* The client has eight writes in flight at most, and PVs come first. */
#define WRITES_AT_ONCE 2

static const CacheType object_type = {sizeof(WholeObject), whole_object_read, whole_object_clear,
                                      .if_refused = "capacity is not published"};
static const CacheType driver_type = {sizeof(WholeObject), whole_object_read, whole_object_clear,
                                      .if_refused =
                                          "the CSIDriver cannot be read, so capacity objects are kept"};

void capacity_objects_start(Agent *agent)
{
    CapacityObjects *capacity = &agent->reporter.capacity;
    const Wake wake = {reporter_touch, agent};
    _cleanup_free_ char *selector = xasprintf(LABEL_NODE "=%s", agent->cluster.context.node_label);

    _cleanup_free_ char *path = capacity_collection(agent->daemon.namespace);
    cache_start(&capacity->objects, agent->daemon.client, &object_type,
                &(KubeQuery){.path = path, .label_selector = selector}, wake);
    writer_start(&capacity->writer, agent->daemon.client, WRITES_AT_ONCE, wake);
    capacity->writer.optional = true;
}

typedef enum Upkeep {
    UPKEEP_ALL,
    UPKEEP_EXISTING,
    UPKEEP_NONE,
} Upkeep;

/* A scheduler that still heeds the objects would place nothing here without them. */
static Upkeep decide_upkeep(Agent *agent)
{
    Cache *driver = &agent->reporter.capacity.driver;
    if (agent->config->storage_capacity != STORAGE_CAPACITY_OFF) {
        cache_stop(driver);
        return UPKEEP_ALL;
    }

    if (!driver->client)
        cache_start(driver, agent->daemon.client, &driver_type,
                    &(KubeQuery){.path = DRIVER_COLLECTION, .field_selector = "metadata.name=" DRIVER_NAME},
                    (Wake){reporter_touch, agent});
    if (!cache_is_current(driver))
        return UPKEEP_EXISTING;
    return driver_enforces(map_get(&driver->items, DRIVER_NAME)) ? UPKEEP_ALL : UPKEEP_NONE;
}

/* The figures that stand behind a StorageClass, or NULL if this node does not serve it. */
static const ClassCapacity *find_figures(const Snapshot *snapshot, const Capacities *capacities,
                                         const StorageClass *storage_class)
{
    if (storage_class_is_fed(snapshot, storage_class))
        return capacities_find(capacities, storage_class->meta.name);

    const ClassConfig *class = config_find_class(snapshot->config, storage_class->infra_class);
    bool served = storage_class->dynamic && class_applies(snapshot, class) && class->pool &&
                  class_is_allowed(snapshot->config, storage_class, class->name);
    return served ? capacities_find(capacities, class->name) : NULL;
}

static uint64_t largest_to_publish(const Agent *agent, const char *class_name, const ClassCapacity *figures)
{
    uint64_t ceiling = claims_ceiling(&agent->claims, class_name);
    bool may_be_heeded = agent->config->storage_capacity != STORAGE_CAPACITY_PUBLISH;
    return may_be_heeded && ceiling < figures->largest ? ceiling : figures->largest;
}

static void send_write(CapacityObjects *capacity, KubeMethod method, const char *name, const WholeObject *old,
                       json_t *body)
{
    writer_send(&capacity->writer, &(Write){.method = method,
                                            .collection = capacity->objects.collection,
                                            .name = name,
                                            .uid = old ? old->meta.uid : NULL,
                                            .version = old ? old->meta.version : NULL,
                                            .body = body,
                                            .action = "publish capacity"});
}

static bool can_become(const WholeObject *old, const json_t *wanted)
{
    static const char *const immutable[] = {"storageClassName", "nodeTopology"};
    for (size_t i = 0; i < ARRAY_SIZE(immutable); i++)
        if (!json_equal(json_object_get(old->json, immutable[i]), json_object_get(wanted, immutable[i])))
            return false;
    return true;
}

/* Adds the name to `kept` unless the object that has it must go. */
static void keep(Agent *agent, const char *name, json_t *wanted, Upkeep upkeep, TextList *kept)
{
    CapacityObjects *capacity = &agent->reporter.capacity;
    _cleanup_free_ char *key = xasprintf("%s/%s", agent->daemon.namespace, name);
    const WholeObject *old = map_get(&capacity->objects.items, key);

    if (old && !can_become(old, wanted))
        return;
    text_list_add(kept, name);
    if (old ? !whole_object_covers(old, wanted) : upkeep == UPKEEP_ALL)
        send_write(capacity, old ? KUBE_UPDATE : KUBE_CREATE, name, old, wanted);
}

/* What is on offer, and free in pools, as the passes have left it. */
static Capacities sum_offers(Agent *agent)
{
    _cleanup_free_ VolumeStatus *offers = NULL;
    size_t count = 0;
    const ScopeMember *member;
    LIST_FOREACH(member, &agent->scope.members, all) {
        if (!member->last.offered_class || member->gone)
            continue;
        const Storage *storage = &member->entry->storage;
        *ARRAY_APPEND(offers, count) = (VolumeStatus){
            .class_name = member->last.offered_class,
            .state = VOLUME_AVAILABLE,
            .storage = storage,
            .capacity = member->last.offered_bytes,
            .usage = storage->kind == STORAGE_TREE && storage->finding.verdict == VERDICT_OK
                         ? usage_of(&agent->reporter.usage, member->entry)
                         : (Usage){0},
        };
    }
    usage_measure_new(&agent->reporter.usage);
    return capacities_sum(&(NodeStatus){
        .volumes = offers, .volume_count = count, .pools = agent->pools, .pool_count = agent->pool_count});
}

void capacity_objects_reconcile(Agent *agent)
{
    Snapshot *snapshot = &(Snapshot){.config = agent->config, .ledger = ledger_file_content(agent->ledger)};
    cluster_describe(&agent->cluster, snapshot);
    CapacityObjects *capacity = &agent->reporter.capacity;
    Upkeep upkeep = decide_upkeep(agent);
    if (!cache_is_current(&capacity->objects) || !snapshot->pvs_listed)
        return;

    _cleanup_(capacities_clear) Capacities capacities = sum_offers(agent);
    _cleanup_(text_list_clear) TextList kept = {0};
    Error error = {0};
    MAP_FOREACH(const StorageClass, class, snapshot->storage_classes) {
        const ClassCapacity *figures = find_figures(snapshot, &capacities, class);
        if (!figures || upkeep == UPKEEP_NONE)
            continue;
        bool open = snapshot->ledger->node.cordon == CORDON_NONE;
        json_auto_t *wanted = capacity_render(
            &agent->cluster.context, agent->daemon.namespace, class->meta.name, open ? figures->available : 0,
            open ? largest_to_publish(agent, class->meta.name, figures) : 0);
        if (!wanted)
            continue;
        _cleanup_free_ char *name = xstrdup(json_text_in(wanted, "metadata", "name", NULL));
        if (patches_apply(snapshot->config->patches, &wanted, &error) >= 0)
            keep(agent, name, wanted, upkeep, &kept);
        else
            text_list_add(&kept, name);
    }
    if (error.code && !text_equal(error.message, capacity->patch_error))
        log_warning("cannot publish capacity: %s", error.message);
    text_set(&capacity->patch_error, error.message);

    MAP_FOREACH(const WholeObject, old, &capacity->objects.items)
        if (!old->meta.terminating && !text_list_contains(&kept, old->meta.name))
            send_write(capacity, KUBE_DELETE, old->meta.name, old, NULL);
}
