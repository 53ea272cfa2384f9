/* Keeps a StorageClass for each guest class, and publishes the mapping that is in force. */
#include "agent/controller/controller.h"

#include "agent/controller/mapping.h"
#include "agent/objects/storage_class.h"
#include "agent/patch/patches.h"
#include "common/json.h"

static bool has_other_default(const Controller *controller, const char *name)
{
    MAP_FOREACH(const StorageClass, class, &controller->caches[CACHE_CLASSES].items)
        if (class->is_default && !text_equal(class->meta.name, name))
            return true;
    return false;
}

/* A field that is not wanted gets the server's default. */
static bool can_become(const json_t *present, const json_t *wanted)
{
    static const struct {
        const char *key;
        const char *fallback;
    } immutable[] = {{"provisioner", NULL}, {"reclaimPolicy", "Delete"}, {"volumeBindingMode", "Immediate"}};

    for (size_t i = 0; i < ARRAY_SIZE(immutable); i++) {
        const char *value = json_text_in(wanted, immutable[i].key, NULL);
        if (!text_equal(json_text_in(present, immutable[i].key, NULL), value ? value : immutable[i].fallback))
            return false;
    }
    const json_t *old = json_object_get(present, "parameters");
    const json_t *new = json_object_get(wanted, "parameters");
    return json_object_size(old) + json_object_size(new) == 0 || json_equal(old, new);
}

static void write_class(Reconciler *reconciler, KubeMethod method, const char *name,
                        const StorageClass *present, json_t *wanted)
{
    const char *verb = method == KUBE_CREATE ? "create" : method == KUBE_UPDATE ? "update" : "delete";
    _cleanup_free_ char *action = xasprintf("%s the StorageClass %s", verb, name);
    _cleanup_free_ char *done = xasprintf("%sd the StorageClass %s", verb, name);
    writer_send(&reconciler->writer, &(Write){.method = method,
                                              .collection = CLASS_COLLECTION,
                                              .name = name,
                                              .uid = present ? present->meta.uid : NULL,
                                              .version = present ? present->meta.version : NULL,
                                              .body = wanted,
                                              .action = action,
                                              .done = done});
}

static void keep_guest(Reconciler *reconciler, const GuestClass *guest, Buffer *trouble)
{
    const StorageClass *present = map_get(&reconciler->controller->caches[CACHE_CLASSES].items, guest->name);
    bool is_default = config_driver_type(reconciler->controller->config) == STORAGE_DRIVER_DEFAULT &&
                      !has_other_default(reconciler->controller, guest->name);
    json_auto_t *wanted = storage_class_render(guest, is_default);
    Error error;
    if (patches_apply(reconciler->controller->config->patches, &wanted, &error) < 0)
        buffer_printf(trouble, "%s%s", trouble->data ? ". " : "", error.message);
    else if (!present)
        write_class(reconciler, KUBE_CREATE, guest->name, NULL, wanted);
    else if (present->meta.terminating)
        return;
    else if (!can_become(present->json, wanted))
        write_class(reconciler, KUBE_DELETE, guest->name, present, NULL);
    else if (!whole_object_covers(&(WholeObject){.json = present->json}, wanted))
        write_class(reconciler, KUBE_UPDATE, guest->name, present, wanted);
}

/* The CSIDriver is the one object that is always the controller's, and it has no namespace to look for. */
static void publish(Reconciler *reconciler, const json_t *report)
{
    const WholeObject *driver = map_get(&reconciler->controller->caches[CACHE_DRIVERS].items, DRIVER_NAME);
    _cleanup_free_ char *text = report ? must(json_dumps(report, JSON_COMPACT | JSON_SORT_KEYS)) : NULL;
    if (!driver || !is_managed_by_us(driver->json) ||
        text_equal(json_text_in(driver->json, "metadata", "annotations", ANNOTATION_CLASS_MAPPING, NULL),
                   text))
        return;

    json_auto_t *object = must(json_deep_copy(driver->json));
    if (text)
        object_annotate(object, ANNOTATION_CLASS_MAPPING, text);
    else
        json_object_del(json_in(object, "metadata", "annotations", NULL), ANNOTATION_CLASS_MAPPING);
    writer_send(&reconciler->writer, &(Write){.method = KUBE_UPDATE,
                                              .collection = DRIVER_COLLECTION,
                                              .name = DRIVER_NAME,
                                              .uid = driver->meta.uid,
                                              .version = driver->meta.version,
                                              .body = object,
                                              .action = "publish the class mapping"});
}

static uint64_t reconcile(Reconciler *reconciler, uint64_t now)
{
    const Controller *controller = reconciler->controller;
    const Config *config = controller->config;
    const Cache *classes = &controller->caches[CACHE_CLASSES];
    _cleanup_(mapping_verdict_clear) MappingVerdict verdict =
        mapping_judge(config, classes, &controller->caches[CACHE_PVS]);

    _cleanup_(buffer_clear) Buffer trouble = {0};
    for (size_t i = 0; i < config->guest_count; i++)
        if (verdict.refusals[i])
            buffer_printf(&trouble, "%s%s", trouble.data ? ". " : "mapping refused: ", verdict.refusals[i]);
        else
            keep_guest(reconciler, &config->guests[i], &trouble);
    reconciler_say(reconciler, trouble.data);

    MAP_FOREACH(const StorageClass, class, &classes->items)
        if (class->mapped_from.count > 0 && !class->meta.terminating &&
            !config_find_guest(config, class->meta.name))
            write_class(reconciler, KUBE_DELETE, class->meta.name, class, NULL);

    json_auto_t *report = mapping_report(&verdict, classes);
    publish(reconciler, report);
    return UINT64_MAX;
}

const ReconcilerType keep_classes_reconciler = {
    .reconcile = reconcile,
    .caches = CACHE_BIT(CACHE_CLASSES) | CACHE_BIT(CACHE_PVS) | CACHE_BIT(CACHE_DRIVERS),
    .rest = 100 * USEC_PER_MSEC,
};
