/* What a Host remembers. Private to discovery/.
 *
 * A cached value never changes and is counted by reference, so no lock is held while one is built or read. */
#pragma once

#include <stdatomic.h>

#include "discovery/host.h"

/* The first member of every cached value. */
typedef struct Cached {
    atomic_uint references;
    uint64_t stamp; /* of the state that it was built from */
    void (*destroy)(void *cached);
} Cached;

/* A zeroed value of `size` bytes with one reference. `destroy` frees what it points to. */
void *cached_new(size_t size, uint64_t stamp, void (*destroy)(void *cached)) __attribute__((returns_nonnull));
void *cached_ref(void *cached);
void cached_unref(void *cached);
void cached_unref_indirect(void *pointer);
#define _cleanup_cached_ _cleanup_(cached_unref_indirect)

typedef enum CacheSlot {
    CACHE_DISKS,
    CACHE_LOOPS,
    CACHE_FILESYSTEMS,
    CACHE_ARRIVALS,
    CACHE_USERS,
    CACHE_SLOT_COUNT,
} CacheSlot;

/* A reference to the latest value, which may be out of date, or NULL. */
void *host_recall(Host *host, CacheSlot slot);
void host_remember(Host *host, CacheSlot slot, void *cached);

/* Lets one thread at a time look through the node's processes, so that the others can share what it finds.
 * False if the turn has not come by `deadline`, a clock_now(). */
bool host_begin_scan(Host *host, uint64_t deadline);
void host_end_scan(Host *host);

/* False in a container whose /dev is its own. A node there may be stale, and a link made there is lost on the
 * kubelet. */
bool host_sees_devices(Host *host);

/* A stamp that grows whenever a device comes, goes or changes. */
int host_device_stamp(uint64_t *ret, Error *error);

typedef enum MountView {
    VIEW_OWN,
    VIEW_NODE, /* process 1's */
    VIEW_COUNT,
} MountView;

typedef struct MountTable MountTable;

/* A reference to the current table. Both views give the same one if they are of the same namespace. */
int host_mounts(Host *host, MountView view, MountTable **ret, Error *error);

/* Renaming a directory above a mount, or changing a mount's propagation, changes the table without a signal.
 * Whoever notices the one, or depends on the other, calls this. */
void host_forget_mounts(Host *host);

/* The /proc/<pid> directory that has the view. */
const char *host_process(const Host *host, MountView view);
const char *host_procfs(const Host *host);
const char *host_boot_id(const Host *host);
