/* Between an interruption and the resumption of a wipe, nothing keeps the host from using the device. */
#pragma once

#include "cleaner/disk.h"

/* Refuses with VERDICT_NOT_ZERO and `by_host` if what the request's position has wiped no longer reads as the
 * wipe left it. Writes nothing. */
int resume_check(Disk *disk);
