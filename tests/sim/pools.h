/* What the kinds of pool share. Each change of theirs is one step, which a crash cannot cut in two. */
#pragma once

#include "pool/kind.h"
#include "tests/sim/node.h"

#define FOREACH_MEMBER(volume, disk) \
    FOREACH_VOLUME(volume) \
    if ((volume)->in_table && cells_taken(volume) & cells_of(disk))

typedef int ApplyOp(const PoolAccess *pool, Volume *disk, PoolOp *op, Error *error);

/* pools.c. Sets of cells have a bit for each. */
uint32_t cells_taken(const Volume *volume); /* with those of its second copy */
uint32_t cells_free(const Volume *disk);
void cells_append(uint8_t *list, size_t length, uint32_t set);

Volume *member_new(PoolVolume member, size_t unit); /* with no cells yet */
Volume *member_add(PoolVolume member, uint32_t own);
void member_remove(Volume *volume);
void member_grow(Volume *volume, uint32_t more);
Volume *member_find(const PoolVolume *wanted, Error *error);
int member_change(PoolOp *op, Error *error); /* for POOL_HAND_OUT and POOL_FREE */

/* These fail if the disk is not in the state for it. */
int disk_set_mark(Volume *disk, const PoolOp *op, Error *error);
int disk_check_ours(const Volume *disk, Error *error);

int pool_apply_all(const PoolAccess *pool, ApplyOp *apply, Error *error);
int pool_recognise(int fd, const Storage *storage, Error *error);

/* 0 once a task has taken its time, and is to take effect. */
int pool_take_time(const PoolWork *work, Error *error);

/* groups.c */
extern const PoolKind spanning_pool;
extern const PoolKind thin_spanning_pool;
void group_make_foreign(Volume *disk, Volume *member);
void group_erase_disk(Volume *disk);

/* mirrors.c */
const Volume *disk_of_cell(size_t cell);
void mirror_level(Volume *volume);
void mirror_swap(Volume *volume);
void mirror_activate(Volume *volume);
