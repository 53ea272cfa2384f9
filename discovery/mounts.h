/* A mount table, indexed so that no look-up scans it. Private to discovery/, but for mount_id_of_fd(). */
#pragma once

#include <sys/types.h>

#include "discovery/cache.h"

/* A file or directory, named independently of where its filesystem is mounted. */
typedef struct Place {
    dev_t filesystem; /* as in mountinfo, which on btrfs is not st_dev */
    char *path;       /* from the root of the filesystem */
} Place;

/* For qsort(), of items that begin with a Place. All that lies in a directory directly follows it. */
int place_compare(const void *a, const void *b);

/* The positions from `first` to before `end`. */
typedef struct Span {
    size_t first;
    size_t end;
} Span;

/* Among items that are sorted so, those at or in `directory`. */
Span places_within(const void *items, size_t count, size_t size, const Place *directory);

typedef struct Mount {
    uint64_t id;
    uint64_t parent_id;
    Place root;    /* what is mounted */
    Place covered; /* what it is mounted on; the path is empty if that is out of view */
    char *target;
    char *source;
    char *type;
    char *overlay_options;   /* NULL for any other type */
    uint64_t options_digest; /* changes with a remount */
    bool receives;           /* whether mounts made in other namespaces propagate to it */
    bool for_pod;            /* a kubelet's volume, subPath or device mount */
    bool writable;

    /* Only in Users.mounts. */
    pid_t viewer;      /* a process in whose namespace it is */
    bool in_container; /* that namespace has a root of its own, and was given this very mount */
} Mount;

typedef struct PlaceEntry {
    Place place;
    const Mount *mount;
} PlaceEntry;

struct MountTable {
    Cached cached;
    Mount *mounts; /* sorted by ID */
    size_t count;
    PlaceEntry *by_root;
    PlaceEntry *by_covered;
    const Mount *top; /* the lowest at "/"; NULL in a chroot that is no mount point */
};

int mount_table_read(const char *path, uint64_t stamp, MountTable **ret, Error *error);

/* For a table that is put together from others: add copies, and then index it once. */
MountTable *mount_table_new(uint64_t stamp);
void mount_table_add(MountTable *table, const Mount *mount);
void mount_table_index(MountTable *table);

/* These return NULL if there is no such mount. */
const Mount *mount_by_id(const MountTable *table, uint64_t id);
const Mount *mount_nested_in(const MountTable *table, const Place *directory);
const Mount *mount_on(const MountTable *table, const Mount *parent, const char *target);

/* Whether it shows the kernel's own state, as procfs does, and so can be no volume. */
bool mount_is_virtual(const Mount *mount);

/* Positions in `by_root`. */
Span mounts_within(const MountTable *table, const Place *directory);
Span mounts_of_filesystem(const MountTable *table, dev_t filesystem);

/* The ID of the mount that an open file is on. */
int mount_id_of_fd(int fd, uint64_t *ret, Error *error);
int mount_id_of_fdinfo(const char *path, uint64_t *ret, Error *error);

/* Turns a path that leads through `mount` into one from the root of its filesystem; NULL if it does not. */
char *mount_inner_path(const Mount *mount, const char *path);

/* Finds an open file in this process's table, else in the node's. `*ret_mount` lives as long as the table. */
int mount_locate(Host *host, int fd, MountTable **ret_table, const Mount **ret_mount, char **ret_inner_path,
                 Error *error);

/* An O_PATH descriptor for a path that the kernel printed, as the given view has it. Works like open(). */
int mount_view_open(const Host *host, MountView view, const char *path);
