/* The kind of pool that spans disks, as the thin kind builds on it. */
#pragma once

#include "tests/sim/pools.h"

/* A group as one of its disks shows it. The rest are sets of cells. */
typedef struct Sight {
    unsigned id;
    uint32_t here;
    uint32_t lost;
    uint32_t open;
    uint32_t stale;
    uint32_t free; /* on the disks that are here */
    bool mirrors;  /* its new volumes */
} Sight;

VolumeCondition group_judge(const Sight *sight, const Volume *volume);

/* How much the volume could grow by, or for NULL the size of the largest new one. */
uint64_t group_room(const Sight *sight, const Volume *volume);

/* NULL if there is no room. */
Volume *group_add(const Sight *sight, PoolVolume member, bool *ret_zeroed, Error *error);
int group_grow(const Sight *sight, Volume *volume, uint64_t added, Error *error);
