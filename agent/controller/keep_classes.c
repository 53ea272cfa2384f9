/* Keeps a StorageClass for each guest class, and publishes the mapping that is in force. */
#include "agent/controller/controller.h"

#include <inttypes.h>

#include "agent/config/fields.h"
#include "agent/controller/mapping.h"
#include "agent/daemon/guests.h"
#include "agent/kube/json_path.h"
#include "agent/patch/patches.h"

#define ANNOTATION_CLASS_HASH "localvol.io/class-hash"

static bool has_other_default(const Controller *controller, const char *name)
{
    MAP_FOREACH(const ClusterClass, class, &controller->caches[CACHE_CLASSES].items)
        if (class->is_default && !text_equal(class->item.name, name))
            return true;
    return false;
}

static void annotate(json_t *object, const char *key, const char *value)
{
    _cleanup_json_ json_t *change = must(json_pack("{s{s{ss}}}", "metadata", "annotations", key, value));
    json_object_update_recursive(object, change);
}

static json_t *render(const Controller *controller, const GuestClass *guest)
{
    json_t *object = must(json_pack("{ss ss s{ss} ss ss ss so*}", "apiVersion", "storage.k8s.io/v1", "kind",
                                    "StorageClass", "metadata", "name", guest->name, "provisioner",
                                    guest->dynamic ? DYNAMIC_PROVISIONER : "kubernetes.io/no-provisioner",
                                    "volumeBindingMode", "WaitForFirstConsumer", "reclaimPolicy",
                                    reclaim_policy_names[guest->reclaim_policy], "mountOptions",
                                    field_write_list(NULL, &guest->mount_options)));
    if (guest->dynamic)
        json_object_set_new(object, "parameters",
                            json_pack("{ss}", "infraStorageClassName", guest->infra_classes.items[0]));
    if (config_driver_type(controller->config) == STORAGE_DRIVER_DEFAULT &&
        !has_other_default(controller, guest->name))
        annotate(object, ANNOTATION_DEFAULT_CLASS, "true");

    _cleanup_(buffer_clear) Buffer names = {0};
    for (size_t i = 0; i < guest->infra_classes.count; i++)
        buffer_printf(&names, "%s%s", i > 0 ? "," : "", guest->infra_classes.items[i]);
    annotate(object, ANNOTATION_INFRA_CLASSES, names.data);
    mark_managed_by_us(object);

    /* The hash shows that a field is no longer wanted. */
    _cleanup_free_ char *hash = xasprintf("%016" PRIx64, json_digest(object));
    annotate(object, ANNOTATION_CLASS_HASH, hash);
    return object;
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

static void write_class(Shift *shift, KubeMethod method, const char *name, const ClusterClass *present,
                        json_t *wanted)
{
    const char *verb = method == KUBE_CREATE ? "create" : method == KUBE_UPDATE ? "update" : "delete";
    _cleanup_free_ char *action = xasprintf("%s the StorageClass %s", verb, name);
    _cleanup_free_ char *done = xasprintf("%sd the StorageClass %s", verb, name);
    writer_send(&shift->writer, &(Write){.method = method,
                                         .collection = CLASS_COLLECTION,
                                         .name = name,
                                         .uid = present ? present->item.uid : NULL,
                                         .version = present ? present->item.version : NULL,
                                         .body = wanted,
                                         .action = action,
                                         .done = done});
}

static void keep_guest(Shift *shift, const GuestClass *guest, Buffer *trouble)
{
    const ClusterClass *present = map_get(&shift->controller->caches[CACHE_CLASSES].items, guest->name);
    _cleanup_json_ json_t *wanted = render(shift->controller, guest);
    Error error;
    if (patches_apply(shift->controller->config->patches, &wanted, &error) < 0)
        buffer_printf(trouble, "%s%s", trouble->data ? ". " : "", error.message);
    else if (!present)
        write_class(shift, KUBE_CREATE, guest->name, NULL, wanted);
    else if (present->item.terminating)
        return;
    else if (!can_become(present->json, wanted))
        write_class(shift, KUBE_DELETE, guest->name, present, NULL);
    else if (!whole_object_covers(&(WholeObject){.json = present->json}, wanted))
        write_class(shift, KUBE_UPDATE, guest->name, present, wanted);
}

/* The CSIDriver is the one object that is always the controller's, and it has no namespace to look for. */
static void publish(Shift *shift, const json_t *report)
{
    const WholeObject *driver = map_get(&shift->controller->caches[CACHE_DRIVERS].items, DRIVER_NAME);
    _cleanup_free_ char *text = report ? must(json_dumps(report, JSON_COMPACT | JSON_SORT_KEYS)) : NULL;
    if (!driver || !is_managed_by_us(driver->json) ||
        text_equal(json_text_in(driver->json, "metadata", "annotations", ANNOTATION_CLASS_MAPPING, NULL),
                   text))
        return;

    _cleanup_json_ json_t *object = must(json_deep_copy(driver->json));
    if (text)
        annotate(object, ANNOTATION_CLASS_MAPPING, text);
    else
        json_object_del(json_in(object, "metadata", "annotations", NULL), ANNOTATION_CLASS_MAPPING);
    writer_send(&shift->writer, &(Write){.method = KUBE_UPDATE,
                                         .collection = DRIVER_COLLECTION,
                                         .name = DRIVER_NAME,
                                         .uid = driver->item.uid,
                                         .version = driver->item.version,
                                         .body = object,
                                         .action = "publish the class mapping"});
}

static uint64_t tend(Shift *shift, uint64_t now)
{
    const Controller *controller = shift->controller;
    const Config *config = controller->config;
    const Cache *classes = &controller->caches[CACHE_CLASSES];
    _cleanup_(mapping_verdict_clear) MappingVerdict verdict =
        mapping_judge(config, classes, &controller->caches[CACHE_PVS]);

    _cleanup_(buffer_clear) Buffer trouble = {0};
    for (size_t i = 0; i < config->guest_count; i++)
        if (verdict.refusals[i])
            buffer_printf(&trouble, "%s%s", trouble.data ? ". " : "mapping refused: ", verdict.refusals[i]);
        else
            keep_guest(shift, &config->guests[i], &trouble);
    shift_say(shift, trouble.data);

    MAP_FOREACH(const ClusterClass, class, &classes->items)
        if (class->mapped_from.count > 0 && !class->item.terminating &&
            !config_find_guest(config, class->item.name))
            write_class(shift, KUBE_DELETE, class->item.name, class, NULL);

    _cleanup_json_ json_t *report = mapping_report(&verdict, classes);
    publish(shift, report);
    return UINT64_MAX;
}

const Duty duty_keep_classes = {
    .tend = tend,
    .caches = CACHE_BIT(CACHE_CLASSES) | CACHE_BIT(CACHE_PVS) | CACHE_BIT(CACHE_DRIVERS),
    .rest = 100 * USEC_PER_MSEC,
};
