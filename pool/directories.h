/* Pools on a filesystem. Private to pool/. */
#pragma once

#include "pool/change.h"

/* Fills in a zeroed layout, which the caller clears also after a failure. */
int directories_read(int fd, const Storage *storage, bool quota, PoolLayout *layout, Error *error);
int directories_change(const PoolChange *change, Error *error);

/* Returns 1 for a pool's root or one of its volumes. */
int directories_recognise(int fd, const Storage *storage, Error *error);
