/* Block devices as sysfs shows them. */
#pragma once

#include <sys/types.h>

#include "common/error.h"
#include "common/text.h"
#include "discovery/host.h"

#define SYSFS_SECTOR 512

/* No real stack of devices is deeper. */
#define BLOCK_DEPTH_LIMIT 16

typedef struct Block {
    char *directory; /* under /sys/devices */
    char *node;
    const char *name; /* the kernel's */
    dev_t number;
    bool is_partition;
} Block;

/* These fail with -ENOENT if there is no such device. */
int block_from_number(dev_t number, Block *ret, Error *error);
int block_from_name(const char *name, Block *ret, Error *error);
int block_from_path(const char *link, Block *ret, Error *error); /* to its directory */
int block_parent(const Block *partition, Block *ret, Error *error);
void block_clear(Block *block);

/* An attribute without surrounding blanks. Returns 1, or 0 and NULL if it is missing or empty. */
int block_read(const Block *block, const char *attribute, char **ret, Error *error);
int block_read_number(const Block *block, const char *attribute, uint64_t *ret, Error *error);

/* The serial number in a SCSI disk's VPD page 0x80. Returns like block_read(). */
int block_read_scsi_serial(const Block *block, char **ret, Error *error);

/* For facts that only inform: NULL or false if they cannot be read. */
char *block_text(const Block *block, const char *attribute);
bool block_flag(const Block *block, const char *attribute);
bool block_has(const Block *block, const char *attribute);

/* The names in a subdirectory such as "holders", sorted. */
int block_list(const Block *block, const char *subdirectory, TextList *ret, Error *error);

/* Appends the directories of its "holders", its "slaves" or its BLOCK_PARTITIONS. Fails if one is missing. */
#define BLOCK_PARTITIONS "."
int block_related(const Block *block, const char *subdirectory, TextList *directories, Error *error);

/* A number that no other attachment of a disk has in this boot. A partition has its disk's. */
int block_sequence(const Block *block, uint64_t *ret, Error *error);

/* Opens the node read-only, with further `flags`, and checks that it is this device's. If this process's /dev
 * lacks it, that of process 1 is tried. */
int block_open(const Host *host, const Block *block, int flags, Error *error);
