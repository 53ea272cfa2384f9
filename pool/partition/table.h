/* A pool's disk: its partition table beside the kernel's list. */
#pragma once

#include "pool/kind.h"
#include "pool/partition/gpt.h"
#include "pool/partition/kernel.h"

/* A disk as it was read, and the means to change it. */
typedef struct DiskTable {
    Host *host;
    int fd;
    const Storage *storage;
    PoolLayout *layout;
    Gpt gpt;
    KernelTable kernel;
    bool remnant;
    bool torn; /* the damage is on the disk, not only in the kernel's list */
} DiskTable;

int disk_table_read(DiskTable *table, bool writable, Error *error);
void disk_table_clear(DiskTable *table);

/* Opens, locks and reads the disk, and checks that it may be changed. Returns the descriptor, which is the
 * caller's and must outlive the table. */
int disk_table_open(DiskTable *table, const PoolAccess *pool, PoolLayout *layout, Error *error);

int disk_table_repair(DiskTable *table, Error *error);
int disk_table_zero(const DiskTable *table, uint64_t start, uint64_t size, Error *error);

/* The first changes only the table in memory. The second tells the kernel, once that is written. */
int disk_table_add(DiskTable *table, PoolVolume *volume, Error *error);
int disk_table_attach(const DiskTable *table, const PoolVolume *volume, Error *error);

/* growth.c */
int partition_work(const PoolAccess *pool, const PoolWork *work, Error *error);
