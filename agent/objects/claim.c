#include "agent/objects/claim.h"

#include "common/quantity.h"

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
    claim->has_source = json_is_object(json_object_get(spec, "dataSource")) ||
                        json_is_object(json_object_get(spec, "dataSourceRef"));
}

void claim_clear(ObjectMeta *meta)
{
    Claim *claim = (Claim *)meta;
    free(claim->class_name);
    free(claim->volume_name);
    free(claim->selected_node);
    free(claim->node_label);
    free(claim->companions);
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
}

void pod_clear(ObjectMeta *meta)
{
    text_list_clear(&((Pod *)meta)->claims);
}
