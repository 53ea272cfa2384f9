/* The interface that each kind of pool implements. pool.c opens the storage, and calls it. */
#pragma once

#include "pool/pool.h"

/* One call of pool_read() or pool_change(). */
typedef struct PoolAccess {
    Host *host;
    const PoolRequest *request;
    const Storage *storage;
    int fd; /* proved to be the storage; read-only */
    PoolOp *ops;
    size_t count; /* at least one, for a change */
} PoolAccess;

struct PoolKind {
    const char *name;           /* the value of `provisioning` */
    StorageKind storage;        /* what it is made from, and what its volumes are */
    const char *data_directory; /* for trees: a volume is at POOL/ID/data_directory */

    /* All disks of a class are one pool, whose free space adds up. Each disk's layout has its own free space
     * and the volumes that lie on it, and exactly one of them gives a volume's path. */
    bool spans_disks;

    /* Fills in a zeroed layout, which the caller clears also after a failure. */
    int (*read)(const PoolAccess *pool, PoolLayout *layout, Error *error);

    /* pool_change() has the contract. */
    int (*change)(const PoolAccess *pool, int *ret_guard, Error *error);

    /* Returns 1 for a pool of this kind or one of its volumes, whoever's it is. */
    int (*recognise)(int fd, const Storage *storage, Error *error);
};

/* Ends with NULL. */
extern const PoolKind *const pool_kinds[];

/* Whether the pool, as just read under its lock, is one that this change may be made to. */
int pool_check_change(const PoolAccess *pool, const PoolLayout *layout, Error *error);

/* Takes flock() on a pool, which keeps out other agents and, for a disk, udev. */
int pool_lock(int fd, const char *path, Error *error);
