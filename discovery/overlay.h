/* The directories that an overlay mount is made of. Private to discovery/. */
#pragma once

#include "discovery/mounts.h"

typedef struct Layer {
    Place place;
    char *target; /* of the overlay */
    pid_t viewer; /* as in Mount */
    bool writable;
} Layer;

typedef struct Layers {
    Layer *items;
    size_t count;
} Layers;

void layers_clear(Layers *layers);

/* A mount namespace, as one process sees it. */
typedef struct Viewpoint {
    const char *process; /* its directory in procfs */
    const MountTable *table;
} Viewpoint;

/* The kernel shows each path as it was given, but not to whom. So it is looked up where the overlay is seen,
 * and else on the node. One that was relative cannot be found. */
void layers_add(Layers *layers, const Mount *overlay, const Viewpoint *seen, const Viewpoint *node);
