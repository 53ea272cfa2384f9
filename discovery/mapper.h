/* Requests to the device mapper. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

#include "common/text.h"

typedef struct MapperStatus {
    unsigned open_count;
    TextList targets; /* the type of each line of the table */
    TextList words;   /* the first line's status */
} MapperStatus;

/* Fills in a zeroed status, which the caller clears also after a failure. Returns 0 or a negative errno. */
int mapper_status(dev_t number, MapperStatus *status);
void mapper_status_clear(MapperStatus *status);

/* A table of one line. */
typedef struct MapperLine {
    uint64_t sectors;
    const char *type;
    const char *parameters;
    bool private; /* udev is to leave the device alone */
    bool freezes; /* a filesystem on it, while one table takes the other's place */
} MapperLine;

/* The parameters of the mapping with that UUID if it is one target of that type, else NULL. They may hold a
 * key, of which no other copy is left. */
char *mapper_table(const char *uuid, const char *type, uint64_t *ret_sectors);

/* These return 0 or a negative errno. A new mapping has no table until mapper_replace() gives it one. */
int mapper_create(const char *name, const char *uuid, dev_t *ret_number);
int mapper_find(const char *uuid, dev_t *ret_number);
int mapper_rename_private(const char *from, const char *to);

/* Puts another table to use. I/O that the old one holds back goes to the new one. One call suspends and
 * resumes, so a kill leaves nothing suspended. Returns 0 or a negative errno. */
int mapper_replace(const char *uuid, const MapperLine *line);

/* The kernel refuses these for a mapping that is open. */
int mapper_remove(const char *uuid);
int mapper_remove_named(const char *name);

/* Has the kernel load its module. True also if the kernel is too old to tell. */
bool mapper_has_target(const char *type);

/* Of a raid1 or mirror target with two legs. */
typedef struct MirrorStatus {
    char health[2]; /* 'A' for a leg that works, 'a' for one that is not in sync yet; any other has failed */
    uint64_t done;  /* of `total`, in the target's own unit */
    uint64_t total;
    bool idle;
} MirrorStatus;

/* False for any other device. */
bool mapper_mirror_status(dev_t number, MirrorStatus *ret);
bool mirror_status_parse(const MapperStatus *status, MirrorStatus *ret);

static inline bool leg_has_failed(char health)
{
    return health != 'A' && health != 'a';
}

/* Of a thin-pool target. The counts are in its own blocks. */
typedef struct ThinPoolStatus {
    uint64_t metadata_used;
    uint64_t metadata_total;
    uint64_t data_used;
    uint64_t data_total;
    bool writable; /* else it is out of space, read-only or has failed, and writes to new blocks fail */
} ThinPoolStatus;

/* False for any other device. */
bool mapper_thin_pool_status(dev_t number, ThinPoolStatus *ret);
bool thin_pool_status_parse(const MapperStatus *status, ThinPoolStatus *ret);
