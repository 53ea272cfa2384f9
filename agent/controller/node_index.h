/* Finds the Nodes that an affinity term selects, without trying each of them. */
#pragma once

#include "agent/controller/caches.h"

/* Owns the array, and borrows the Nodes. */
typedef struct NodeList {
    const Node **items;
    size_t count;
} NodeList;

void node_list_clear(NodeList *list);

/* Set `nodes` and leave the rest zeroed. They must not change while it is in use. */
typedef struct NodeIndex {
    const Map *nodes; /* of Node */
    Map labels;       /* by key; filled as terms ask for them */
} NodeIndex;

/* The Nodes that satisfy a term's matchExpressions, in no order. Without any, that is all of them. */
NodeList node_index_select(NodeIndex *index, const json_t *expressions);
void node_index_clear(NodeIndex *index);
