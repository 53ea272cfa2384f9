/* A path that a request names, and what is there. All later steps go through its descriptors. */
#pragma once

#include <sys/stat.h>

#include "csi/mount_info.h"

typedef struct Target {
    char *top;        /* the kubelet's directory, with its links resolved */
    char *path;       /* below that */
    const char *name; /* its last part */
    int parent;       /* O_PATH, or -1 if it does not exist */
    int fd;           /* likewise */
    struct stat stat; /* zero if it cannot be read, as on an XFS that has shut down */
    bool mounted;
    MountInfo mount; /* the topmost there */
} Target;

#define TARGET_CLOSED ((Target){.parent = -1, .fd = -1})

/* The path must be below the kubelet's directory, with no link or ".." from there on. It need not exist. The
 * caller closes the target also after a failure. */
GrpcStatus target_open(const char *kubelet_dir, const char *path, Target *target, Error *error);

/* Looks again, after a change. */
GrpcStatus target_refresh(Target *target, Error *error);
void target_close(Target *target);

/* Refuses what a mount would hide: anything but an empty directory or, for a device, an empty file. */
GrpcStatus target_check_empty(const Target *target, bool for_device, Error *error);

static inline bool target_is_device(const Target *target)
{
    return target->mounted && S_ISBLK(target->stat.st_mode);
}

/* The number of the device that is mounted there, be it as a node or by its filesystem; else 0. */
dev_t target_device(const Target *target);
