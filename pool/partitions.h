/* Pools on a disk. Private to pool/. */
#pragma once

#include "pool/change.h"

/* Fills in a zeroed layout, which the caller clears also after a failure. */
int partitions_read(Host *host, int fd, const Storage *storage, PoolLayout *layout, Error *error);
int partitions_change(const PoolChange *change, int *ret_guard, Error *error);

/* Returns 1 for a pool's disk or partition. */
int partitions_recognise(int fd, const Storage *storage, Error *error);
