/* Keeps the CSIDriver, whose storageCapacity decides whether the scheduler heeds the agents' figures. */
#include "agent/controller/controller.h"

#include <string.h>

#include "agent/patch/patches.h"
#include "common/json.h"

/* On the CSIDriver of an installation that began with Auto as the default. Earlier ones began with Publish,
 * and may have an autoscaler that enforcement would stop. */
#define ANNOTATION_AUTO "localvol.io/auto-storage-capacity"

typedef struct Memory {
    bool began_with_publish; /* it outlasts a deletion of the CSIDriver */
} Memory;

static bool is_dynamic(const Controller *controller, const StorageClass *class)
{
    const ClassConfig *infra = config_find_class(controller->config, class->infra_class);
    return class->dynamic && class->waits_for_consumer && infra && infra->pool;
}

static bool has_capacity(const Controller *controller, const char *class_name)
{
    MAP_FOREACH(const CapacityObject, capacity, &controller->caches[CACHE_CAPACITIES].items)
        if (text_equal(capacity->class_name, class_name))
            return true;
    return false;
}

/* A dynamic class on which the scheduler would place nothing. Always the same one, to keep the log quiet. */
static const char *find_unpublished_class(const Controller *controller)
{
    const char *first = NULL;
    MAP_FOREACH(const StorageClass, class, &controller->caches[CACHE_CLASSES].items)
        if (is_dynamic(controller, class) && (!first || strcmp(class->meta.name, first) < 0) &&
            !has_capacity(controller, class->meta.name))
            first = class->meta.name;
    return first;
}

/* One class shows that agents can publish. Waiting for all would let a class without nodes stop the rest. */
static bool agents_publish(const Controller *controller)
{
    MAP_FOREACH(const StorageClass, class, &controller->caches[CACHE_CLASSES].items)
        if (is_dynamic(controller, class) && has_capacity(controller, class->meta.name))
            return true;
    return false;
}

/* Why enforcement cannot be turned on yet, or NULL. */
static char *find_obstacle(const Controller *controller)
{
    if (!controller->caches[CACHE_CAPACITIES].listed)
        return xstrdup("storageCapacity: Enforce waits until CSIStorageCapacity objects can be read");
    const char *class = find_unpublished_class(controller);
    return class ? xasprintf("storageCapacity: Enforce waits until an agent has published capacity for the "
                             "StorageClass %s in the namespace %s",
                             class, controller->daemon.namespace)
                 : NULL;
}

static void send_driver(Reconciler *reconciler, const WholeObject *driver, json_t *wanted, bool enforce,
                        bool flips)
{
    const char *action = !driver  ? "create the CSIDriver " DRIVER_NAME
                         : !flips ? "update the CSIDriver " DRIVER_NAME
                                  : "change storageCapacity on the CSIDriver " DRIVER_NAME;
    writer_send(&reconciler->writer,
                &(Write){.method = driver ? KUBE_UPDATE : KUBE_CREATE,
                         .collection = DRIVER_COLLECTION,
                         .name = DRIVER_NAME,
                         .uid = driver ? driver->meta.uid : NULL,
                         .version = driver ? driver->meta.version : NULL,
                         .body = wanted,
                         .action = action,
                         .done = enforce ? "the scheduler now heeds the published capacity"
                                         : "the scheduler does not heed the published capacity"});
}

static uint64_t reconcile(Reconciler *reconciler, uint64_t now)
{
    const Controller *controller = reconciler->controller;
    const WholeObject *driver = map_get(&controller->caches[CACHE_DRIVERS].items, DRIVER_NAME);
    if (!controller->caches[CACHE_DRIVERS].listed || (driver && driver->meta.terminating))
        return UINT64_MAX;

    Memory *memory = reconciler->state;
    if (driver)
        memory->began_with_publish = !text_equal(
            json_text_in(driver->json, "metadata", "annotations", ANNOTATION_AUTO, NULL), "Enforce");

    bool enforced = driver_enforces(driver);
    bool automatic = controller->config->storage_capacity == STORAGE_CAPACITY_AUTO;
    bool asked = controller->config->storage_capacity == STORAGE_CAPACITY_ENFORCE;
    if (driver && !is_managed_by_us(driver->json)) {
        reconciler_say(reconciler, automatic || enforced == asked
                                       ? NULL
                                       : "the CSIDriver " DRIVER_NAME
                                         " was not made by localvol, so it is left alone; set "
                                         "its spec.storageCapacity by hand, or delete it");
        return UINT64_MAX;
    }

    /* Once it is on, a class without capacity is a class that is full, and no reason to turn it off. */
    _cleanup_free_ char *obstacle = asked && !enforced ? find_obstacle(controller) : NULL;
    bool enforce = automatic ? !memory->began_with_publish && (enforced || agents_publish(controller))
                             : asked && !obstacle;

    Error error;
    json_auto_t *wanted = driver_render(enforce);
    int r = patches_apply(controller->config->patches, &wanted, &error);
    reconciler_say(reconciler, r < 0 ? error.message : obstacle);
    if (r < 0)
        return UINT64_MAX;
    /* After the patches, since one may set the annotations as a whole. */
    if (!memory->began_with_publish)
        object_annotate(wanted, ANNOTATION_AUTO, "Enforce");
    if (!driver || enforce != enforced || !whole_object_covers(driver, wanted))
        send_driver(reconciler, driver, wanted, enforce, enforce != enforced);
    return UINT64_MAX;
}

const ReconcilerType keep_driver_reconciler = {
    .reconcile = reconcile,
    .caches = CACHE_BIT(CACHE_DRIVERS) | CACHE_BIT(CACHE_CLASSES) | CACHE_BIT(CACHE_CAPACITIES),
    .rest = 100 * USEC_PER_MSEC,
    .state_size = sizeof(Memory),
};
