/* The first and the last MiB of a pool's disk. No tenant can reach them, and we write nothing there but the
 * table, so anything else was put there by someone who took the whole disk. */
#pragma once

#include "discovery/storage.h"
#include "pool/layout.h"

/* VERDICT_SIGNATURE or VERDICT_NOT_ZERO for something that is not ours, or VERDICT_UNREADABLE. If the table
 * is `torn`, each of its parts must be a piece of one of our tables. */
Finding margins_check(int fd, const Storage *storage, const PoolLayout *layout, uint64_t sector, bool torn);
