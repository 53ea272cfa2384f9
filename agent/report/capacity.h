/* A node's volumes and pools, summed by class. The status, the metrics and the capacity objects all use this.
 */
#pragma once

#include "agent/report/status.h"

typedef struct ClassCapacity {
    const char *name;
    size_t states[VOLUME_STATE_COUNT];
    size_t volumes; /* Skipped ones aside */
    uint64_t total;
    uint64_t available;
    uint64_t largest; /* the largest single claim that would succeed */
    Usage usage;      /* of its mounted volumes */
    bool thin;
} ClassCapacity;

/* Borrows from its status. */
typedef struct Capacities {
    ClassCapacity *classes; /* sorted by name */
    size_t count;
} Capacities;

/* Volumes that draw on one filesystem's room count once in each class. */
Capacities capacities_sum(const NodeStatus *status);
void capacities_clear(Capacities *capacities);

/* All zero for a class that has nothing here. */
const ClassCapacity *capacities_find(const Capacities *capacities, const char *name);
