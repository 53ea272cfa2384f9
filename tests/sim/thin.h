/* A thin pool in a group. Its store takes cells of the disks; its volumes and snapshots have cells that lie
 * on no disk, and a copy gets its origin's bytes in cells of its own. It believes what it is told. */
#pragma once

#include "tests/sim/groups.h"

#define FOREACH_THIN(volume, of_store) \
    FOREACH_VOLUME(volume) \
    if ((volume)->in_table && (volume)->store == (of_store))

/* The thin volume or snapshot, in any pool. NULL if there is none. */
Volume *thin_find(const char *id);
bool thin_store_is_empty(const Volume *volume);

/* What the stores could still promise without growing. */
uint64_t thin_slack(void);

/* For the disk that speaks for the store. */
void thin_list(const Sight *sight, const Volume *store, bool with_paths, PoolLayout *layout);
void thin_describe(const Sight *sight, const Volume *disk, PoolLayout *layout);

void thin_activate(const Sight *sight);
int thin_create(const Sight *sight, PoolOp *op, Error *error);
int thin_drop(const Sight *sight, const PoolOp *op, Error *error);
int thin_grow(const Sight *sight, Volume *volume, uint64_t size, Error *error);
void thin_tidy(const Sight *sight);
