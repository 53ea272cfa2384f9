/* Filesystems that have stopped after an error, though they stay mounted read-write. Private to discovery/.
 */
#pragma once

#include "discovery/mounts.h"
#include "discovery/verdict.h"

/* For a directory that is open for reading. `path` only appears in messages. */
Finding failure_of_directory(int fd, const Mount *mount, const char *path);

/* For a path whose look-up or examination gave EIO. OK if something else is to blame, such as a pulled disk.
 */
Finding failure_behind_path(Host *host, const char *path);
