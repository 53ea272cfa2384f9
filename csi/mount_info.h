/* This process's mount table, a line at a time. A busy node's whole table would take more memory than all
 * else. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

#include "common/text.h"
#include "csi/status.h"

typedef struct MountInfo {
    dev_t filesystem;
    char type[32];
    unsigned long flags; /* those of this mount alone, as for mount(2) */
    bool whole;          /* it shows the root of the filesystem */
    bool deleted;        /* the file that it shows has been removed */
    bool filesystem_read_only;
} MountInfo;

GrpcStatus mount_info_read(uint64_t mount_id, MountInfo *ret, Error *error);

/* Appends each path at which a file of that name is mounted, or with "" the root of the filesystem. */
GrpcStatus mount_info_list(dev_t filesystem, const char *name, TextList *paths, Error *error);
