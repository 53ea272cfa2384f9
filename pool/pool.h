/* Storage that volumes are made from. Each kind describes itself on disk. Every function may hang on a sick
 * disk. */
#pragma once

#include "discovery/storage.h"
#include "pool/layout.h"

typedef struct PoolKind PoolKind;

typedef struct PoolDisk {
    char *path;
    Identity identity;
} PoolDisk;

typedef struct PoolRequest {
    const PoolKind *kind;
    const char *path;
    const Identity *identity; /* proved on the descriptor that is then used */
    bool quota;               /* for a filesystem */
    uint32_t owner;           /* the mark that a pool must have to be changed, POOL_ADOPT aside */

    /* For a kind that spans disks: the others that a new volume may lie on. */
    const PoolDisk *peers;
    size_t peer_count;

    /* May be NULL. A copy of the last layout, which a kind may use up and renew to save reading it all. */
    PoolLayout *known;
} PoolRequest;

/* Never writes. */
int pool_read(Host *host, const PoolRequest *request, PoolLayout *ret, Error *error);

/* Repairs what an earlier change left undone, and then carries out the operations durably. After a failure or
 * crash, each of them has happened or not. POOL_FORMAT and POOL_ADOPT come alone, and no volume is
 * named twice. Each is checked against the pool as it is read under its lock, so a stale plan does no harm.
 * Fails with -EBUSY, and writes nothing, while someone else has the whole disk.
 *
 * udev answers a write to a disk by having the kernel drop and re-add all of its partitions, unless one is
 * open. *ret_guard is such a descriptor, to be closed a little later, or -1. */
int pool_change(Host *host, const PoolRequest *request, PoolOp *ops, size_t count, int *ret_guard,
                Error *error);

/* VERDICT_POOLED for a pool or one of its volumes, whoever's it is. `fd` comes from storage_open(). */
Finding pool_check_outside(int fd, const Storage *storage);
