/* Nodes, and the marks on each object that an agent makes for its own. */
#pragma once

#include "agent/objects/object.h"

#define NODE_COLLECTION "/api/v1/nodes"

void node_read(ObjectMeta *meta, json_t *object);
void node_clear(ObjectMeta *meta);

typedef struct NodeContext {
    const char *node_name;
    const char *node_label; /* the value of LABEL_NODE */
    const NodeInfo *node;
    const Config *config;
} NodeContext;

/* Adds to the labels of an object that is pinned by `topologyKeys`. Unless those spell out the node's name,
 * the admission policy must be asked to try them against every other Node. */
void label_for_affinity_check(const NodeContext *context, json_t *labels);

json_t *node_owner_references(const NodeContext *context);

/* The last step in rendering any object that the agent makes. Takes ownership of `object`. */
json_t *node_finish_object(const NodeContext *context, json_t *object);
