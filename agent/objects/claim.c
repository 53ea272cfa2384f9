#include "agent/objects/claim.h"

#include "agent/objects/content.h"
#include "common/clock.h"
#include "common/quantity.h"

#define CONDITION_RESIZING "Resizing"
#define CONDITION_RESIZE_ERROR "ControllerResizeError"
#define CONDITION_ON_NODE "FileSystemResizePending"

/* By the conditions, since an older API server drops the other fields. */
static void read_growth(Claim *claim, const json_t *status)
{
    static const char *const types[] = {[RESIZE_UNDER_WAY] = CONDITION_RESIZING,
                                        [RESIZE_INFEASIBLE] = CONDITION_RESIZE_ERROR,
                                        [RESIZE_ON_NODE] = CONDITION_ON_NODE};
    claim->capacity = quantity_from_api(json_text_in(status, "capacity", "storage", NULL));
    claim->allocated = quantity_from_api(json_text_in(status, "allocatedResources", "storage", NULL));
    if (text_starts_with(json_text_in(status, "allocatedResourceStatuses", "storage", NULL), "Node"))
        claim->resize = RESIZE_ON_NODE;

    size_t index;
    json_t *condition;
    json_array_foreach(json_object_get(status, "conditions"), index, condition) {
        int resize = text_lookup(types, ARRAY_SIZE(types), json_text_in(condition, "type", NULL));
        if (resize > (int)claim->resize)
            claim->resize = (Resize)resize;
        if (resize >= 0)
            continue;
        claim->other_conditions = claim->other_conditions ? claim->other_conditions : must(json_array());
        json_array_append(claim->other_conditions, condition);
    }
}

static void add_condition(json_t *conditions, const char *type, const char *message)
{
    _cleanup_free_ char *now = clock_format(clock_wall());
    json_array_append_new(conditions, must(json_pack("{ss ss ss ss*}", "type", type, "status", "True",
                                                     "lastTransitionTime", now, "message", message)));
}

/* As external-resizer writes it. With only some of these fields the kubelet would stall. */
json_t *claim_resize_patch(const Claim *claim, Resize resize, uint64_t size, const char *message)
{
    static const char *const states[] = {[RESIZE_UNDER_WAY] = "ControllerResizeInProgress",
                                         [RESIZE_INFEASIBLE] = "ControllerResizeInfeasible",
                                         [RESIZE_ON_NODE] = "NodeResizePending"};
    json_t *conditions = must(claim->other_conditions ? json_copy(claim->other_conditions) : json_array());
    if (resize != RESIZE_NONE)
        add_condition(conditions, CONDITION_RESIZING, NULL);
    if (resize == RESIZE_INFEASIBLE)
        add_condition(conditions, CONDITION_RESIZE_ERROR, message);
    if (resize == RESIZE_ON_NODE)
        add_condition(conditions, CONDITION_ON_NODE,
                      "The volume has grown. Its filesystem follows once a pod uses it.");

    _cleanup_free_ char *requested = quantity_format(claim->size);
    _cleanup_free_ char *capacity = quantity_format(size);
    json_t *status =
        must(json_pack("{so s{ss} s{ss?}}", "conditions", conditions, "allocatedResources", "storage",
                       requested, "allocatedResourceStatuses", "storage", states[resize]));
    if (resize == RESIZE_NONE)
        json_object_set_new(status, "capacity", json_pack("{ss}", "storage", capacity));
    return must(json_pack("{so}", "status", status));
}

/* Any other kind is there for a populator. */
static void read_source(Claim *claim, const json_t *spec)
{
    const json_t *source = json_object_get(spec, "dataSourceRef");
    source = json_is_object(source) ? source : json_object_get(spec, "dataSource");
    if (!json_is_object(source))
        return;

    const char *group = json_text_in(source, "apiGroup", NULL), *kind = json_text_in(source, "kind", NULL);
    const char *namespace = json_text_in(source, "namespace", NULL),
               *name = json_text_in(source, "name", NULL);
    bool is_snapshot = text_equal(group, SNAPSHOT_GROUP) && text_equal(kind, "VolumeSnapshot");
    if (!name || (!is_snapshot && (group || !text_equal(kind, "PersistentVolumeClaim")))) {
        claim->source_kind = SOURCE_POPULATOR;
    } else if (!claim->meta.namespace || (namespace && !text_equal(namespace, claim->meta.namespace))) {
        claim->source_kind = SOURCE_ELSEWHERE;
    } else {
        claim->source_kind = is_snapshot ? SOURCE_SNAPSHOT : SOURCE_CLAIM;
        claim->source = xasprintf("%s/%s", claim->meta.namespace, name);
    }
}

void claim_read(ObjectMeta *meta, json_t *object)
{
    Claim *claim = (Claim *)meta;
    const json_t *spec = json_object_get(object, "spec");
    claim->class_name = object_class_name(object);
    claim->volume_name = xstrdup(json_text_in(spec, "volumeName", NULL));
    claim->selected_node =
        xstrdup(json_text_in(object, "metadata", "annotations", ANNOTATION_SELECTED_NODE, NULL));
    claim->node_label = xstrdup(json_string_value(json_in(object, "metadata", "labels", LABEL_NODE, NULL)));
    claim->companions = xstrdup(json_text_in(object, "metadata", "annotations", ANNOTATION_COMPANIONS, NULL));
    claim->size = quantity_from_api(json_text_in(spec, "resources", "requests", "storage", NULL));
    claim->access_modes = object_access_modes(object);
    claim->mode = object_volume_mode(object);
    claim->has_attributes_class = json_text_in(spec, "volumeAttributesClassName", NULL) != NULL;
    claim->has_selector = json_is_object(json_object_get(spec, "selector"));
    read_source(claim, spec);
    read_growth(claim, json_object_get(object, "status"));
}

void claim_clear(ObjectMeta *meta)
{
    Claim *claim = (Claim *)meta;
    free(claim->class_name);
    free(claim->volume_name);
    free(claim->selected_node);
    free(claim->node_label);
    free(claim->companions);
    free(claim->source);
    json_decref(claim->other_conditions);
}

void pod_read(ObjectMeta *meta, json_t *object)
{
    TextList *claims = &((Pod *)meta)->claims;
    size_t index;
    const json_t *volume;
    json_array_foreach(json_in(object, "spec", "volumes", NULL), index, volume) {
        const char *name = json_text_in(volume, "persistentVolumeClaim", "claimName", NULL);
        const char *suffix = json_object_get(volume, "ephemeral") ? json_text_in(volume, "name", NULL) : NULL;
        _cleanup_free_ char *key = name     ? xasprintf("%s/%s", meta->namespace, name)
                                   : suffix ? xasprintf("%s-%s", meta->key, suffix)
                                            : NULL;
        if (key && claims->count < POD_CLAIMS_LIMIT && !text_list_contains(claims, key))
            text_list_add(claims, key);
    }
    text_list_sort(claims);

    const json_t *scheduled =
        json_find_item(json_in(object, "status", "conditions", NULL), "type", "PodScheduled");
    if (claims->count > 0 && text_equal(json_text_in(scheduled, "reason", NULL), "Unschedulable"))
        ((Pod *)meta)->unschedulable = xstrdup(json_text_in(scheduled, "message", NULL));
}

void pod_clear(ObjectMeta *meta)
{
    text_list_clear(&((Pod *)meta)->claims);
    free(((Pod *)meta)->unschedulable);
}
