/* What the agent, or a dry run, has to say about each volume. All text is borrowed, and may be NULL. */
#pragma once

#include "agent/config/config.h"
#include "agent/model/disk.h"
#include "pool/layout.h"

typedef enum VolumeState {
    VOLUME_PENDING, /* on its way to or from being offered, with nothing in the way */
    VOLUME_AVAILABLE,
    VOLUME_CLAIMED,
    VOLUME_RETAINED, /* Released under Retain */
    VOLUME_WIPING,
    VOLUME_CHECKING, /* being read through, to see whether it is clean */
    VOLUME_WAITING,
    VOLUME_HELD,
    VOLUME_MISSING,
    VOLUME_CORDONED,
    VOLUME_RETIRED, /* safe to pull */
    VOLUME_SKIPPED,
    VOLUME_STATE_COUNT,
} VolumeState;

/* "Pending", "Available", ... */
extern const char *const volume_state_names[VOLUME_STATE_COUNT];

typedef struct WipeStatus {
    const char *method; /* NULL unless a wipe or check is under way */
    uint64_t done_bytes;
    uint64_t total_bytes; /* 0 if not known */
    uint64_t bytes_per_second;
    uint64_t elapsed_usec;
} WipeStatus;

/* Of a mounted volume. */
typedef struct Usage {
    bool known;
    uint32_t project; /* the quota that the figures are of; 0 for the whole filesystem */
    uint64_t used_bytes;
    uint64_t inodes; /* 0 if the filesystem sets no limit */
    uint64_t used_inodes;
} Usage;

typedef struct PoolStatus {
    bool present;   /* it is a pool in service, and its `capacity` is what is free */
    bool unmetered; /* none of its volumes has a quota, so only the pool's own usage is known */
    uint64_t total;
    uint64_t available;
    uint64_t largest;
    size_t volumes;
    ThinState thin;
} PoolStatus;

/* Of a pool that is, or has volumes that are, marked for another node or cluster. */
typedef struct ForeignStatus {
    const PoolLayout *layout; /* NULL for any other */
    bool whole;               /* the pool itself is foreign */
} ForeignStatus;

typedef struct VolumeStatus {
    const char *name; /* of the PV that it has or would have; NULL for a disk that no class selects */
    const char *class_name;
    const char *path;
    VolumeMode volume_mode;
    VolumeState state;
    const Reason *reason;
    const char *message;
    const char *claim;        /* namespace/name of the present or last claim */
    const char *reserved_for; /* the claim that its next PV is for */
    Encryption encryption;
    const char *key_id;
    const Identity *identity; /* as recorded, else as found */
    const Storage *storage;   /* NULL if it is not there */
    const DiskHealth *worst_disk;
    const char *last_serial; /* as recorded, for storage that no longer says */
    const char *last_slot;
    uint64_t capacity;
    bool has_pv;
    bool cordoned;
    bool node_cordoned;
    bool health_overridden; /* an operator has accepted all that makes its disks Failing */
    bool one_tenant;        /* it has lost its PV, and has no data but that of `claim` */
    WipeStatus wipe;
    Usage usage;
    const char *token; /* for a request in the LocalVolumeNode */
    PoolStatus pool;
    ForeignStatus foreign;
    uint64_t wipe_at;      /* by clock_wall(), while it waits out a wipeDelay */
    const char *pool_name; /* these three only for a pool's volume */
    const char *storage_class;
    const char *access_mode;
} VolumeStatus;

/* The room in one dynamic class on this node, in bytes. */
typedef struct PoolCapacity {
    const ClassConfig *class;
    uint64_t total;
    uint64_t available;
    uint64_t largest; /* the largest single claim that would succeed */
    ThinState thin;   /* of its fullest thin pool */
} PoolCapacity;

typedef struct SnapshotStatus {
    const PoolVolume *volume;
    const char *class_name;
    const char *handle;
    const char *content;  /* these two are NULL if no VolumeSnapshotContent names it */
    const char *snapshot; /* namespace/name */
    const char *state;
} SnapshotStatus;

typedef struct NodeStatus {
    const char *node_name;
    const TextList *problems; /* why the agent is not ready; empty when it is */
    const TextList *warnings; /* troubles that leave it ready, such as a refused config edit */
    const VolumeStatus *volumes;
    size_t volume_count;
    const PoolCapacity *pools;
    size_t pool_count;
    const SnapshotStatus *snapshots;
    size_t snapshot_count;
    const Map *disks;       /* of DiskHealth, by attachment; may be NULL */
    const char *token;      /* for a request about all volumes */
    const char *master_key; /* the file that wraps every key, or NULL */
} NodeStatus;

/* Whether `retire --all --wipe` leaves the data of such a volume alone. */
static inline bool state_is_spared(VolumeState state)
{
    return state == VOLUME_SKIPPED || state == VOLUME_CLAIMED || state == VOLUME_MISSING;
}

bool volume_is_present(const VolumeStatus *volume);

/* The reason's remedy with the volume's own names in place of the words VOLUME, POOL, DISK and CLAIM, or
 * NULL. */
char *volume_remedy(const VolumeStatus *volume);
