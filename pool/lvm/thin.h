/* Thin pools in a volume group. A pool's data and metadata are its two stores. Each of those is a thick
 * volume to the rest of this folder, and so is laid out, moved and rebuilt as one. */
#pragma once

#include "pool/lvm/session.h"

/* thin_metadata.c */
void thin_metadata_id(const char *pool_id, char ret[UUID_TEXT_SIZE]); /* its data has the pool's own */
bool thin_is_dropped(const LogicalVolume *lv);
const char *thin_family(const LogicalVolume *lv); /* the id of the first volume that it descends from */
bool thin_pool_is_set_up(const LogicalVolume *pool);

static inline bool thin_pool_is_empty(const LogicalVolume *lv)
{
    return lv->purpose == PURPOSE_THIN_POOL && lv->thin.committed == 0 && !lv->altered;
}

/* The one for new volumes, or NULL. A takeover in a borrowed group may have added another. */
LogicalVolume *group_find_thin_pool(const Group *group);

/* thin_space.c. Pure. `pool` is NULL for one that is yet to be made. */

/* In extents. */
typedef struct StoreSizes {
    uint64_t data;
    uint64_t metadata;
} StoreSizes;

uint64_t thin_chunk_size(const Group *group, const LogicalVolume *pool, const PoolRequest *request);
ThinState thin_state(const Group *group, const LogicalVolume *pool, const PoolRequest *request);

/* What its stores should have once `added` more extents are committed. */
StoreSizes thin_sizes(const Group *group, const LogicalVolume *pool, const PoolRequest *request,
                      uint64_t added);
bool thin_pool_should_grow(const Group *group, const LogicalVolume *pool, const PoolRequest *request);

/* A pool that may run out for good fails writes at once. Any other has them wait for the next commit, which
 * gives back the blocks that were replaced. A mistuned one does the other thing, and can be changed now. */
bool thin_pool_may_run_out(const LogicalVolume *pool, const PoolRequest *request);
bool thin_pool_is_mistuned(const LogicalVolume *pool, const PoolRequest *request);

/* Whether a new volume would get blocks on a disk that is to get none. */
bool thin_pool_lies_on_closed_disk(const Group *group, const LogicalVolume *pool);

/* thin_describe.c: adds the pool's volumes and snapshots. */
void thin_list_members(const Group *group, const LogicalVolume *pool, const PoolRequest *request,
                       bool with_paths, PoolLayout *layout);
void thin_describe_disk(const Group *group, const PhysicalVolume *pv, const PoolRequest *request,
                        PoolLayout *layout);

/* thin_pool.c */

/* Makes or grows a pool, so that it can take `added` more extents. *name is the pool's, or NULL to have one
 * made, with that mark, and named. */
int thin_pool_reserve(Session *session, char **name, PoolMark mark, uint64_t added, Error *error);

/* Parts of session_repair(): what must come before any activation, and growth for the pools' fill. */
int thin_pools_set_up(Session *session, Error *error);
int thin_pools_grow(Session *session, Error *error);
int thin_pools_remove_empty(Session *session, Error *error);

/* thin_volumes.c */
int thin_create(Session *session, PoolOp *op, Error *error); /* for POOL_PROVISION and POOL_SNAPSHOT */
int thin_drop(Session *session, const LogicalVolume *lv, Error *error);
int thin_grow(Session *session, const LogicalVolume *lv, uint64_t size, Error *error);
