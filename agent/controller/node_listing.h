/* Which Nodes exist: by the watch, or by a list made for the occasion. */
#pragma once

#include "agent/controller/caches.h"
#include "agent/kube/list.h"

/* A consistent list of the Nodes. A zeroed one is idle. */
typedef struct NodeListing {
    Cache nodes; /* of Node; filled by the list, with no watch */
    Wake wake;
    KubeList *list;
    uint64_t asked;
    uint64_t answered; /* 0 unless the list is complete */
    char *error;
} NodeListing;

/* Drops the last result. `wake` is called when there is a new one. */
void node_listing_start(NodeListing *node_listing, KubeClient *client, Wake wake);
void node_listing_clear(NodeListing *node_listing);

/* Answers about one set of Nodes. It borrows from the PVs that it is asked about. */
typedef struct Lookup {
    const Cache *nodes;
    Map served; /* affinities */
    Map unserved;
} Lookup;

typedef enum Presence {
    NODE_PRESENT,         /* a Node satisfies the PV's affinity, or its own has only been relabelled */
    NODE_REGISTERED_ANEW, /* none does, and the Node of its name has another UID */
    NODE_GONE,
} Presence;

Presence lookup_node(Lookup *lookup, const ClusterPv *pv);
void lookup_clear(Lookup *lookup);
