#include "agent/controller/node_index.h"

#include "agent/controller/affinity.h"
#include "common/json.h"

typedef struct IndexedLabel {
    char *key;
    Map values; /* of NodeList */
} IndexedLabel;

void node_list_clear(NodeList *list)
{
    free(list->items);
    *list = (NodeList){0};
}

static const Map *nodes_by_value(NodeIndex *index, const char *key)
{
    IndexedLabel *label = map_get(&index->labels, key);
    if (label)
        return &label->values;

    label = xcalloc(1, sizeof *label);
    label->key = xstrdup(key);
    map_put(&index->labels, label->key, label);
    MAP_FOREACH(const Node, node, index->nodes) {
        const char *value = labels_get(&node->labels, key);
        if (!value)
            continue;
        NodeList *list = map_get(&label->values, value);
        if (!list) {
            list = xcalloc(1, sizeof *list);
            map_put(&label->values, value, list);
        }
        *ARRAY_APPEND(list->items, list->count) = node;
    }
    return &label->values;
}

/* The Nodes that have the requirement's value at `position`, or NULL. */
static const NodeList *nodes_with(NodeIndex *index, const json_t *requirement, size_t position)
{
    return map_get(nodes_by_value(index, json_text_in(requirement, "key", NULL)),
                   json_string_value(json_array_get(requirement_choices(requirement), position)));
}

/* The `In` requirement that leaves the fewest Nodes to try, or NULL. */
static const json_t *narrowest(NodeIndex *index, const json_t *expressions)
{
    const json_t *best = NULL;
    size_t fewest = SIZE_MAX;
    size_t position;
    const json_t *requirement;
    json_array_foreach(expressions, position, requirement) {
        const json_t *choices = requirement_choices(requirement);
        size_t count = 0;
        for (size_t i = 0; i < json_array_size(choices); i++) {
            const NodeList *nodes = nodes_with(index, requirement, i);
            count += nodes ? nodes->count : 0;
        }
        if (choices && count < fewest) {
            best = requirement;
            fewest = count;
        }
    }
    return best;
}

NodeList node_index_select(NodeIndex *index, const json_t *expressions)
{
    NodeList found = {0};
    const json_t *requirement = narrowest(index, expressions);
    if (!requirement) {
        MAP_FOREACH(const Node, node, index->nodes)
            if (expressions_match(expressions, &node->labels))
                *ARRAY_APPEND(found.items, found.count) = node;
        return found;
    }

    for (size_t i = 0; i < json_array_size(requirement_choices(requirement)); i++) {
        const NodeList *nodes = nodes_with(index, requirement, i);
        for (size_t j = 0; nodes && j < nodes->count; j++)
            if (expressions_match(expressions, &nodes->items[j]->labels))
                *ARRAY_APPEND(found.items, found.count) = nodes->items[j];
    }
    return found;
}

void node_index_clear(NodeIndex *index)
{
    MAP_FOREACH(IndexedLabel, label, &index->labels) {
        MAP_FOREACH(NodeList, list, &label->values) {
            node_list_clear(list);
            free(list);
        }
        map_clear(&label->values);
        free(label->key);
        free(label);
    }
    map_clear(&index->labels);
}
