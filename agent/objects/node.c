#include "agent/objects/node.h"

void node_read(ObjectMeta *meta, json_t *object)
{
    ((Node *)meta)->labels = labels_from_json(json_in(object, "metadata", "labels", NULL));
    ((Node *)meta)->taints = json_incref(json_in(object, "spec", "taints", NULL));
}

void node_clear(ObjectMeta *meta)
{
    labels_clear(&((Node *)meta)->labels);
    json_decref(((Node *)meta)->taints);
}

void label_for_affinity_check(const NodeContext *context, json_t *labels)
{
    const char *key = "kubernetes.io/hostname";
    if (!text_list_contains(&context->config->topology_keys, key) ||
        !text_equal(labels_get(&context->node->labels, key), context->node_name))
        json_object_set_new(labels, LABEL_CHECK_AFFINITY, json_string("true"));
}

json_t *node_owner_references(const NodeContext *context)
{
    return must(json_pack("[{ss ss ss ss}]", "apiVersion", "v1", "kind", "Node", "name", context->node_name,
                          "uid", context->node->uid));
}

json_t *node_finish_object(const NodeContext *context, json_t *object)
{
    json_t *mark = must(json_pack("{s{s{ss}}}", "metadata", "labels", LABEL_NODE, context->node_label));
    json_object_update_recursive(object, mark);
    json_decref(mark);
    return object;
}
