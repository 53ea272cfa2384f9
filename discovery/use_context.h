/* What the checks for use of a device and of a tree share. Private to discovery/. */
#pragma once

#include "discovery/sysfs.h"
#include "discovery/use.h"
#include "discovery/users.h"

/* The table of each MountView, and then the mounts that only other namespaces have. */
#define TABLE_OTHERS VIEW_COUNT
#define TABLE_COUNT (VIEW_COUNT + 1)

/* A device, then its partitions or else its disk. */
typedef struct Blocks {
    Block *items;
    size_t count;
} Blocks;

/* What one check looks at. */
typedef struct UseContext {
    Host *host;
    const Storage *storage;
    MountTable *tables[TABLE_COUNT];
    const Users *users;
    TextList swaps;

    /* Borrowed, while use_of_device() or use_of_tree() runs. */
    Blocks blocks;
    Mount tree; /* one that is no mount point is described as if it were */
} UseContext;

Finding use_of_device(UseContext *context, UseProbe probe);
Finding use_of_tree(UseContext *context);

/* Keeps the first finding, unless a later one is the host's. Takes `next` over. True once it is the host's.
 */
bool use_weigh(Finding *found, Finding next);

/* Weighs the findings of the checks, which end in NULL. */
typedef Finding UseCheck(const UseContext *context);
Finding use_run(const UseContext *context, UseCheck *const *checks);

/* Says where a mount is, and in whose namespace. True if it may be a pod's or the kubelet's. */
bool use_describe_mount(const UseContext *context, const Mount *mount, char **ret_where);

Finding use_writer_finding(const UseContext *context, const Writer *writer, const char *what);
Finding use_swap_finding(const char *what);
