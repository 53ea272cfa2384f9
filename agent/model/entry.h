/* Something on the node that is or may become a volume, and what has been found out about it. */
#pragma once

#include "agent/model/status.h"
#include "common/clock.h"
#include "crypt/header.h"
#include "discovery/content.h"
#include "pool/layout.h"

/* What must be true of storage before it is offered. Each value implies the ones before it. */
typedef enum Need {
    NEED_UNUSED,
    NEED_BLANK,
    NEED_SAMPLE,
    NEED_CLEAN,
} Need;

typedef struct Inspection {
    bool running;
    bool done;  /* there is a finding, perhaps from before the present run */
    bool stale; /* something has happened since it began */
    Need need;
    uint64_t epoch; /* of the record that it is for, or 0 without one */
    Finding finding;
    Fingerprint fingerprint; /* known if the storage was unused, or has only idle mappings */
    CryptHeader header;      /* read only where there may be a key, or data to keep */
    char *root_state;
    uint64_t finished;
    Retry retry; /* for a finding that may pass with no event to say so */
    WipeStatus progress;
} Inspection;

typedef enum EntryOrigin {
    ORIGIN_DIRECTORY,
    ORIGIN_SELECTOR,
    ORIGIN_RECORD, /* in no class; looked at only because a PV has this path */
    ORIGIN_POOL,   /* provisioned from another entry */
} EntryOrigin;

/* The name of a pool's volume is this and the UID of the claim that it was made for. */
#define POOL_VOLUME_PREFIX "pvc-"
#define SNAPSHOT_PREFIX "snapshot-"

/* For people, and for a volume's PV. */
char *pool_volume_name(const PoolVolume *volume);

/* What a claim gets of a thin volume, or of a copy of a snapshot. */
static inline uint64_t pool_volume_payload(const PoolVolume *volume)
{
    return volume->encrypted ? crypt_payload_size(volume->size) : volume->size;
}

/* A task that runs, or whose last run has failed. */
typedef struct TaskState {
    PoolTask task;
    const struct Entry *disk; /* that was asked */
    bool running;
    bool damaged; /* the volume's data cannot be read, so it is not tried again */
    char *error;
    Retry retry;
    WipeStatus progress;
} TaskState;

typedef struct TaskStates {
    TaskState **items;
    size_t count;
} TaskStates;

/* What the kernel has been told of a volume's ioLimits. */
typedef struct Throttle {
    bool known;
    bool running;
    IoLimits limits;
    char *error;
    Retry retry;
} Throttle;

typedef enum CryptStep {
    CRYPT_OPEN,
    CRYPT_ADJUST,
    CRYPT_CLOSE,
} CryptStep;

/* The last step for the storage's mapping. */
typedef struct CryptState {
    CryptStep step;
    char id[KEY_ID_SIZE];
    bool running;
    bool adjusted; /* this run has given the present mapping `discards` */
    bool discards;
    int fault; /* an errno, as in crypt/volume.h, or EALREADY if the volume is locked */
    char *error;
    Retry retry;
} CryptState;

/* A change to one volume that has failed for a cause of its own, and so holds up no other. */
typedef struct Setback {
    char id[UUID_TEXT_SIZE];
    Error error;
    uint64_t until;
} Setback;

typedef struct PoolView {
    bool known;      /* this very storage has been read, or an attempt has failed */
    bool unreadable; /* the layout is then as last seen */
    bool busy;       /* a change is under way, which the layout does not show yet */
    PoolLayout layout;
    char *error; /* of the last read or change */
    Retry retry;
    Setback *setbacks;
    size_t setback_count;
    PoolStanding standing;   /* under which the layout was read */
    const TaskStates *tasks; /* of all disks that share the pool */
} PoolView;

typedef struct Entry {
    EntryOrigin origin;
    const ClassConfig *class;
    char *name;
    char *path;       /* on the host; for a selector's disk, the link that it gets once it is probed */
    char *local_path; /* what the agent opens */
    bool probed;
    bool reprobing;   /* `storage` may be out of date */
    uint64_t changed; /* when a probe last found other storage */
    Storage storage;
    Inspection inspection;
    CryptState crypt;

    /* For a selector's disk. */
    bool selected; /* the selector has been asked since this very storage was found */
    char *stable_link;
    Finding refusal;
    uint64_t settled;

    const PoolView *pool; /* for a dynamic class's own disk or filesystem */

    /* For ORIGIN_POOL. `refusal` and `settled` say why it could not be freed, and when to try again. */
    const struct Entry *from_pool;
    PoolVolume pool_volume;
    Throttle throttle;
    size_t position; /* among its pool's volumes */
    bool born_clean; /* this run has just made it, of space that held only zeros */
    bool linked;     /* as for a selector's disk, its path is a link that the agent keeps */
} Entry;

/* `entry` may be NULL. */
static inline bool entry_has_storage(const Entry *entry)
{
    return entry && entry->probed && entry->storage.identity.kind != IDENTITY_NONE;
}

static inline bool entry_is_linked(const Entry *entry)
{
    return entry->origin == ORIGIN_SELECTOR || entry->linked;
}

/* For an entry that has a class. */
static inline VolumeMode entry_volume_mode(const Entry *entry)
{
    if (!entry->from_pool)
        return entry->class->volume_mode;
    return entry->pool_volume.raw ? VOLUME_MODE_BLOCK : VOLUME_MODE_FILESYSTEM;
}

/* Whether the mapping for that key is on it, and fit for a tenant. `entry` and `key_id` may be NULL. */
static inline bool entry_is_mapped(const Entry *entry, const char *key_id)
{
    return entry && entry->storage.mapping.ready && text_equal(entry->storage.mapping.id, key_id);
}

/* Of its PV, whose key is `key_id` or NULL. */
uint64_t entry_capacity(const Entry *entry, const char *key_id);

/* The order in which entries are planned. A pool's volumes come first, so that their storage is their own
 * though a static class finds it too. */
int entry_compare(const Entry *a, const Entry *b);
