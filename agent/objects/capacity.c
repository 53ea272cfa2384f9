#include "agent/objects/capacity.h"

#include <inttypes.h>
#include <string.h>

#include "agent/kube/client.h"
#include "common/quantity.h"

void capacity_read(ObjectMeta *meta, json_t *object)
{
    CapacityObject *capacity = (CapacityObject *)meta;
    const json_t *owner = json_array_get(json_in(object, "metadata", "ownerReferences", NULL), 0);
    capacity->class_name = xstrdup(json_text_in(object, "storageClassName", NULL));
    capacity->node_name = xstrdup(json_text_in(owner, "name", NULL));
    capacity->has_room = quantity_from_api(json_text_in(object, "capacity", NULL)) > 0 ||
                         quantity_from_api(json_text_in(object, "maximumVolumeSize", NULL)) > 0;
}

void capacity_clear(ObjectMeta *meta)
{
    free(((CapacityObject *)meta)->class_name);
    free(((CapacityObject *)meta)->node_name);
}

char *capacity_collection(const char *namespace)
{
    _cleanup_free_ char *escaped = kube_escape(namespace ? namespace : "");
    return xasprintf("/apis/storage.k8s.io/v1%s%s/csistoragecapacities", namespace ? "/namespaces/" : "",
                     escaped);
}

/* NULL if a label is missing: any fewer would select other nodes too. */
static json_t *render_topology(const NodeContext *context)
{
    const TextList *keys = &context->config->topology_keys;
    json_auto_t *labels = must(json_object());
    for (size_t i = 0; i < keys->count; i++) {
        const char *value = labels_get(&context->node->labels, keys->items[i]);
        if (!value)
            return NULL;
        json_object_set_new(labels, keys->items[i], json_string(value));
    }
    return must(json_pack("{sO}", "matchLabels", labels));
}

/* As the API server spells it, or each object would seem to need a write. */
static json_t *render_quantity(uint64_t bytes)
{
    static const char *const suffixes[] = {"", "k", "M", "G", "T", "P", "E"};
    _cleanup_free_ char *binary = quantity_format(bytes);
    if (strchr(binary, 'i'))
        return must(json_string(binary));

    size_t power = 0;
    for (; bytes > 0 && bytes % 1000 == 0; bytes /= 1000)
        power++;
    return must(json_sprintf("%" PRIu64 "%s", bytes, suffixes[power]));
}

json_t *capacity_render(const NodeContext *context, const char *namespace, const char *class_name,
                        uint64_t available, uint64_t largest)
{
    json_t *topology = render_topology(context);
    if (!topology)
        return NULL;

    _cleanup_free_ char *subject = xasprintf("%s %s", context->node_name, class_name);
    json_t *labels = must(json_object());
    label_for_affinity_check(context, labels);
    json_t *metadata = must(json_pack(
        "{so ss so so}", "name", json_sprintf("localvol-%016" PRIx64, text_digest(subject)), "namespace",
        namespace, "ownerReferences", node_owner_references(context), "labels", labels));
    return node_finish_object(
        context, must(json_pack("{ss ss so ss so so so}", "apiVersion", "storage.k8s.io/v1", "kind",
                                "CSIStorageCapacity", "metadata", metadata, "storageClassName", class_name,
                                "nodeTopology", topology, "capacity", render_quantity(available),
                                "maximumVolumeSize", render_quantity(largest))));
}
