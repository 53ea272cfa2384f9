/* The interface that each kind of pool implements. pool.c opens the storage, and calls it. */
#pragma once

#include "discovery/device.h"
#include "pool/pool.h"

/* One call of pool_read(), pool_change() or pool_work(). */
typedef struct PoolAccess {
    Host *host;
    const PoolRequest *request;
    const Storage *storage;
    int fd; /* proved to be the storage; read-only */
    PoolOp *ops;
    size_t count; /* at least one for a change, and none for a task */
} PoolAccess;

struct PoolKind {
    const char *name;           /* the value of `provisioning` */
    StorageKind storage;        /* what it is made from, and what its volumes are */
    const char *data_directory; /* for trees: a volume is at POOL/ID/data_directory */

    /* The disks of a class join one pool, and volumes can move between them. Each disk's layout has its own
     * free space and the volumes that lie on it, and at most one of them gives a volume's path. */
    bool spans_disks;

    bool limits_io; /* the kernel can hold its volumes to ioLimits */
    bool thin;      /* its new volumes are thin, so they can have snapshots and copies */

    /* Fills in a zeroed layout, which the caller clears also after a failure. */
    int (*read)(const PoolAccess *pool, PoolLayout *layout, Error *error);

    /* In place of `read`, for a kind that spans disks. */
    void (*read_all)(Host *host, const PoolRequest *request, PoolReading *readings);

    /* pool_change() has the contract. */
    int (*change)(const PoolAccess *pool, int *ret_guard, Error *error);

    /* Returns 1 for a pool of this kind or one of its volumes, whoever's it is. NULL if another kind
     * does that for it. */
    int (*recognise)(int fd, const Storage *storage, Error *error);

    /* For any task but TASK_MKFS. pool_work() has the contract. */
    int (*work)(const PoolAccess *pool, const PoolWork *work, Error *error);

    /* These two may be NULL. The first adds the nodes of the disks of someone else's pool. The second ends a
     * suspension of volumes that a killed change has left, and needs no configuration. */
    void (*find_disks)(Host *host, const DeviceList *devices, const char *name, TextList *nodes);
    int (*resume)(Host *host, Error *error);
};

/* Ends with NULL. */
extern const PoolKind *const pool_kinds[];

/* Whether the pool, as just read under its lock, is one that this change may be made to. */
int pool_check_change(const PoolAccess *pool, const PoolLayout *layout, Error *error);

/* Takes flock() on a pool, which keeps out other agents and, for a disk, udev. */
int pool_lock(int fd, const char *path, Error *error);

/* Has the work zero the device at `path`, once that is proved to have `uuid` in its identity. */
int pool_zero_device(const PoolAccess *pool, const PoolWork *work, const char *path, const char *uuid,
                     Error *error);

/* Zeroes a little, with no read-back. Returns 0 or a negative errno. */
int pool_zero_range(int fd, uint64_t start, uint64_t size);

/* mkfs.c */
int pool_make_filesystem(Host *host, const PoolWork *work, Error *error);
