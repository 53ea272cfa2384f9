/* Picks the very extents that lvm is to use, since only we know which of them are clean. Pure. */
#pragma once

#include "pool/lvm/group.h"

/* What one lvcreate or lvextend is given. */
typedef struct Step {
    Extents extents;
    uint64_t length; /* what the volume gains by it */
    size_t width;    /* of a stripe */
} Step;

typedef struct Allocation {
    Step *steps;
    size_t count;
    Extents all;
} Allocation;

typedef struct Demand {
    Spread spread;
    uint64_t length;
    const LogicalVolume *grows; /* NULL for a new volume */

    /* In place of those: a new home for what this volume has on that disk. */
    const LogicalVolume *moves;
    uint64_t from;
} Demand;

Demand demand_to_grow(const LogicalVolume *lv, Spread spread, uint64_t length);

/* How many extents a move needs, and the most that any demand could get from `free`. */
uint64_t demand_length(const Demand *demand);
uint64_t demand_largest(const Group *group, const Demand *demand, const Extents *free);

/* Takes from `free` on the open disks, and on each disk those in `clean` first. */
bool allocate(const Group *group, const Demand *demand, const Extents *free, const Extents *clean,
              Allocation *ret);
void allocation_clear(Allocation *allocation);
