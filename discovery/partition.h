/* Partition table entries. Private to discovery/. */
#pragma once

#include "discovery/sysfs.h"

typedef struct PartitionEntry {
    char uuid[40]; /* empty if the table has none, or no such entry */
    bool boot;
} PartitionEntry;

/* Reads the disk's own table, because udev's copy may be missing or behind. `start` is in 512-byte sectors.
 */
int partition_read_entry(const Host *host, const Block *disk, uint64_t start, PartitionEntry *ret,
                         Error *error);

/* `type` is a GPT type GUID, or an MBR type such as "0xef". It may be NULL. */
bool partition_type_is_boot(const char *type);
