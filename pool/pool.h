/* Storage that volumes are made from. Each kind describes itself on disk. Every function may hang on a sick
 * disk. */
#pragma once

#include "common/progress.h"
#include "discovery/storage.h"
#include "pool/layout.h"

typedef struct PoolKind PoolKind;

typedef struct PoolDisk {
    char *path;
    Identity identity;
    PoolStanding standing;
} PoolDisk;

typedef struct PoolRequest {
    const PoolKind *kind;
    const char *path;
    const Identity *identity; /* proved on the descriptor that is then used */
    bool quota;               /* for a filesystem */
    uint32_t owner;           /* the mark that a pool must have to be changed, POOL_ADOPT aside */

    /* For a kind that spans disks. */
    const PoolDisk *disks; /* all that the class has, the one at `path` among them */
    size_t disk_count;
    size_t lost_count;        /* how many of the pool's disks the caller knows to be lost */
    const char *volume_group; /* NULL unless the class borrows someone else's pool */
    Spread spread;
    unsigned overcommit;
    const char *state_dir;

    TextList working; /* the ids of the volumes that have a task running */

    /* May be NULL. A copy of the last layout, which a kind may use up and renew to save reading it all. */
    PoolLayout *known;
} PoolRequest;

/* Never writes. */
int pool_read(Host *host, const PoolRequest *request, PoolLayout *ret, Error *error);

typedef struct PoolReading {
    PoolLayout layout;
    Error error; /* its code is 0 if the disk could be read */
} PoolReading;

/* The same for each of the request's disks, at one moment. */
void pool_read_all(Host *host, const PoolRequest *request, PoolReading *readings);

/* Repairs what an earlier change left undone, and then carries out the operations durably. After a failure or
 * crash, each of them has happened or not. Those that set a mark or change the disks come alone, and no
 * volume is named twice. Each is checked against the pool as it is read under its lock, so a stale plan does
 * no harm. Fails with -EBUSY, and writes nothing, while someone else has the whole disk.
 *
 * udev answers a write to a disk by having the kernel drop and re-add all of its partitions, unless one is
 * open. *ret_guard is such a descriptor, to be closed a little later, or -1. */
int pool_change(Host *host, const PoolRequest *request, PoolOp *ops, size_t count, int *ret_guard,
                Error *error);

typedef struct PoolWork {
    PoolTask task;
    Progress *progress;
    int *guard; /* -1, and may be set as by pool_change() */

    /* Zeroes a whole device, flushes it and reads it back. */
    int (*zero)(const struct PoolWork *work, const Storage *device, Error *error);
    void *userdata;

    /* For TASK_MKFS. */
    const char *path;
    const Identity *identity;
    const char *key_id; /* NULL unless it is encrypted */
    const char *fs_type;
    const TextList *mkfs_options;
} PoolWork;

/* Safe to repeat after a failure, a crash or -ECANCELED. -EBADMSG means that the volume's data cannot be
 * read.
 */
int pool_work(Host *host, const PoolRequest *request, const PoolWork *work, Error *error);

/* VERDICT_POOLED for a pool or one of its volumes, whoever's it is. `fd` comes from storage_open(). */
Finding pool_check_outside(int fd, const Storage *storage);
