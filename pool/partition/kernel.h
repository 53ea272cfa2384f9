/* The kernel's own list of a disk's partitions, changed one by one. */
#pragma once

#include <sys/types.h>

#include "common/error.h"
#include "pool/layout.h"

typedef struct KernelPartition {
    uint32_t number;
    uint64_t start;
    uint64_t size;
    char *node;
} KernelPartition;

typedef struct KernelTable {
    KernelPartition *items;
    size_t count;
} KernelTable;

/* Whether the kernel can have `count` partitions on the device. */
bool kernel_allows_partitions(dev_t disk, size_t count);

/* Fills in a zeroed table, which the caller clears also after a failure. */
int kernel_table_read(dev_t disk, KernelTable *table, Error *error);
void kernel_table_clear(KernelTable *table);

/* It may be shorter, since the table grows first. */
bool kernel_partition_is(const KernelPartition *partition, const PoolVolume *volume);

/* These return 0 or a negative errno. Removal gives -EBUSY while the partition is open. */
int kernel_add(int disk_fd, const PoolVolume *volume);
int kernel_resize(int disk_fd, const PoolVolume *volume);
int kernel_remove(int disk_fd, uint32_t number);

/* Opens any partition, or returns -1. pool_change() says why. */
int kernel_open_guard(dev_t disk);
