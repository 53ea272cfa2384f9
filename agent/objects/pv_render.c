#include "agent/objects/pv.h"

#include <string.h>

#include "agent/model/handle.h"
#include "agent/model/keys.h"
#include "agent/model/naming.h"
#include "common/quantity.h"

#define ROOT_ANNOTATION_LIMIT 4096

static void set_text(json_t *object, const char *key, const char *text)
{
    if (text)
        json_object_set_new(object, key, json_string(text));
}

static void set_labels(json_t *object, const Labels *labels)
{
    for (size_t i = 0; i < labels->count; i++)
        set_text(object, labels->items[i].key, labels->items[i].value);
}

static json_t *render_labels(const NodeContext *context, const Entry *entry)
{
    const Config *config = context->config;
    json_t *labels = must(json_object());

    for (size_t i = 0; i < config->node_labels_for_pv.count; i++) {
        const char *key = config->node_labels_for_pv.items[i];
        set_text(labels, key, labels_get(&context->node->labels, key));
    }
    set_labels(labels, &config->labels_for_pv);
    set_labels(labels, &entry->class->labels);

    _cleanup_free_ char *model = label_value_from(entry->storage.model ? entry->storage.model : "");
    set_text(labels, LABEL_MODEL, *model ? model : NULL);
    set_text(labels, LABEL_MEDIA, media_name(entry->storage.media));
    set_text(labels, LABEL_NODE, context->node_label);
    label_for_affinity_check(context, labels);
    return labels;
}

/* All that a lost ledger needs to get back. */
static json_t *render_annotations(const Record *record)
{
    json_t *annotations = must(json_object());
    _cleanup_free_ char *identity =
        record->identity.kind == IDENTITY_NONE ? NULL : identity_format(&record->identity);
    set_text(annotations, ANNOTATION_IDENTITY, identity);
    set_text(annotations, ANNOTATION_OFFER, record->offer);
    set_text(annotations, ANNOTATION_CLAIM_UID, record->claim_uid);

    _cleanup_(buffer_clear) Buffer beneath = {0};
    for (size_t i = 0; i < record->beneath.count; i++)
        buffer_printf(&beneath, "%s%s", i > 0 ? " " : "", record->beneath.items[i]);
    set_text(annotations, ANNOTATION_BENEATH, beneath.data);
    set_text(annotations, ANNOTATION_SLOT, record->slot);
    set_text(annotations, ANNOTATION_ENCRYPTION,
             record->mapped_path ? encryption_names[record->encryption] : NULL);
    set_text(annotations, ANNOTATION_STORAGE_PATH, record->mapped_path ? record->path : NULL);
    if (record->root_state && strlen(record->root_state) <= ROOT_ANNOTATION_LIMIT)
        set_text(annotations, ANNOTATION_ROOT, record->root_state);
    return annotations;
}

static json_t *render_terms(const NodeContext *context, const ClassConfig *class)
{
    const TextList *keys = &context->config->topology_keys;
    json_t *expressions = must(json_array());
    for (size_t i = 0; i < keys->count; i++)
        json_array_append_new(expressions,
                              must(json_pack("{ss ss s[s]}", "key", keys->items[i], "operator", "In",
                                             "values", labels_get(&context->node->labels, keys->items[i]))));

    json_t *terms = must(json_pack("[{so}]", "matchExpressions", expressions));
    if (class->selector)
        json_array_extend(terms, class->selector);
    return must(json_pack("{so}", "nodeSelectorTerms", terms));
}

static json_t *render_capacity(const Record *record, const Entry *entry)
{
    _cleanup_free_ char *size = quantity_format(entry_capacity(entry, record->key_id));
    return must(json_pack("{ss}", "storage", size));
}

static json_t *render_csi(const NodeContext *context, const PoolVolume *volume)
{
    _cleanup_free_ char *handle = handle_make(context->node_label, volume->id);
    return must(json_pack("{ss ss ss*}", "driver", DYNAMIC_PROVISIONER, "volumeHandle", handle, "fsType",
                          *volume->fs_type ? volume->fs_type : NULL));
}

void pv_settle_source(json_t *object)
{
    json_t *spec = json_object_get(object, "spec");
    if (json_object_get(spec, "csi"))
        json_object_del(spec, "local");
}

static json_t *render_spec(const NodeContext *context, const Record *record, const Entry *entry,
                           const StorageClass *storage_class)
{
    const ClassConfig *class = entry->class;
    VolumeMode mode = entry_volume_mode(entry);
    const char *access_mode =
        record->kind == KIND_POOL_VOLUME && record->access_mode ? record->access_mode : class->access_mode;
    const char *class_name = record->kind == KIND_POOL_VOLUME ? record->storage_class : record->class_name;
    bool formatted = mode == VOLUME_MODE_FILESYSTEM && entry->storage.kind == STORAGE_DEVICE;
    bool delete = storage_class->reclaim_delete && !record->reserved_for && !record->retain;

    json_t *spec = must(json_pack(
        "{so s{ss ss*} s[s] ss ss ss s{so}}", "capacity", render_capacity(record, entry), "local", "path",
        record->mapped_path ? record->mapped_path : record->path, "fsType",
        formatted ? class_fs_type(class, storage_class) : NULL, "accessModes", access_mode,
        "persistentVolumeReclaimPolicy", delete ? "Delete" : "Retain", "storageClassName", class_name,
        "volumeMode", volume_mode_names[mode], "nodeAffinity", "required", render_terms(context, class)));

    if (thin_link_id(record->path))
        json_object_set_new(spec, "csi", render_csi(context, &entry->pool_volume));
    if (storage_class->mount_options.count > 0) {
        json_t *options = must(json_array());
        for (size_t i = 0; i < storage_class->mount_options.count; i++)
            json_array_append_new(options, json_string(storage_class->mount_options.items[i]));
        json_object_set_new(spec, "mountOptions", options);
    }

    const char *claim_uid = record->kind == KIND_POOL_VOLUME ? record->claim_uid : NULL;
    const char *claim = claim_uid ? record->claim : record->reserved_for;
    if (claim) {
        size_t split = strcspn(claim, "/");
        json_object_set_new(spec, "claimRef",
                            must(json_pack("{ss ss ss% ss ss*}", "apiVersion", "v1", "kind",
                                           "PersistentVolumeClaim", "namespace", claim, split, "name",
                                           claim + split + (claim[split] == '/'), "uid", claim_uid)));
    }
    return spec;
}

json_t *pv_render(const NodeContext *context, const Record *record, const Entry *entry,
                  const StorageClass *storage_class)
{
    const Config *config = context->config;
    json_t *annotations = render_annotations(record);

    _cleanup_free_ char *provisioner =
        config->use_node_name_only
            ? xasprintf(PROVISIONER_PREFIX "%s", context->node_name)
            : xasprintf(PROVISIONER_PREFIX "%s-%s", context->node_name, context->node->uid);
    set_text(annotations, ANNOTATION_PROVISIONER,
             record->kind == KIND_POOL_VOLUME ? DYNAMIC_PROVISIONER : provisioner);
    set_text(annotations, ANNOTATION_NODE_UID, record->kind == KIND_POOL_VOLUME ? context->node->uid : NULL);
    set_text(annotations, ANNOTATION_NODE_NAME, context->node_name);

    _cleanup_free_ char *settings = class_settings(storage_class);
    set_text(annotations, ANNOTATION_CLASS_SETTINGS, settings);
    if (storage_class->meta.name && !text_equal(storage_class->meta.name, entry->class->name))
        set_text(annotations, ANNOTATION_INFRA_CLASS, entry->class->name);

    if (config->use_alpha_api) {
        json_t *affinity = must(json_pack("{so}", "requiredDuringSchedulingIgnoredDuringExecution",
                                          render_terms(context, entry->class)));
        _cleanup_free_ char *text = must(json_dumps(affinity, JSON_COMPACT));
        json_decref(affinity);
        set_text(annotations, ANNOTATION_ALPHA_AFFINITY, text);
    }

    json_t *metadata = must(json_pack("{ss so so}", "name", record->name, "labels",
                                      render_labels(context, entry), "annotations", annotations));
    if (config->set_pv_owner_ref)
        json_object_set_new(metadata, "ownerReferences", node_owner_references(context));

    json_t *pv = must(json_pack("{ss ss so so}", "apiVersion", "v1", "kind", "PersistentVolume", "metadata",
                                metadata, "spec", render_spec(context, record, entry, storage_class)));
    return node_finish_object(context, pv);
}

static json_t *guarded_patch(const Pv *pv)
{
    return must(
        json_pack("{s{ss ss?}}", "metadata", "uid", pv->uid, "resourceVersion", pv->resource_version));
}

json_t *pv_stamp_patch(const NodeContext *context, const Pv *pv, const Record *record)
{
    json_t *patch = guarded_patch(pv);
    json_t *metadata = json_object_get(patch, "metadata");
    json_object_set_new(metadata, "labels", json_pack("{ss}", LABEL_NODE, context->node_label));
    json_t *annotations = render_annotations(record);
    if (record->hold != pv->hold)
        json_object_set_new(annotations, ANNOTATION_HOLD, json_pack("s?", hold_names[record->hold]));
    json_object_set_new(metadata, "annotations", annotations);
    return patch;
}

json_t *pv_retain_patch(const Pv *pv)
{
    json_t *patch = guarded_patch(pv);
    json_object_set_new(patch, "spec", json_pack("{ss}", "persistentVolumeReclaimPolicy", "Retain"));
    return patch;
}

json_t *pv_report_patch(const Pv *pv, const char *report)
{
    json_t *patch = guarded_patch(pv);
    json_object_set_new(json_object_get(patch, "metadata"), "annotations",
                        json_pack("{ss?}", ANNOTATION_REPLACED, report));
    return patch;
}

json_t *pv_resize_patch(const Pv *pv, const Record *record, const Entry *entry)
{
    json_t *patch = guarded_patch(pv);
    json_object_set_new(patch, "spec", json_pack("{so}", "capacity", render_capacity(record, entry)));
    return patch;
}
