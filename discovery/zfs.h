/* The root of a ZFS dataset has a directory .zfs, listed or not, through which anyone can read its snapshots.
 */
#pragma once

#include <stdbool.h>

#include "discovery/verdict.h"

/* False for an ordinary directory of that name. */
bool zfs_is_control_directory(int parent_fd, const char *name);

/* VERDICT_SNAPSHOTS if any can be reached from this directory. Mounts none. `path` is for messages. */
Finding zfs_check_snapshots(int root_fd, const char *path);
