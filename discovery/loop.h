/* Loop devices and what backs them. Private to discovery/. */
#pragma once

#include "common/map.h"
#include "discovery/cache.h"
#include "discovery/sysfs.h"

typedef struct Loop {
    char *node;
    dev_t number;
    char *file;        /* as the kernel prints it, which may be a path of another mount namespace */
    dev_t file_device; /* st_dev */
    uint64_t file_inode;
    dev_t backing_device; /* 0 unless the file is a block device */
    uint64_t offset;
    uint64_t size_limit; /* 0 for none */
    bool unplaced;       /* only the path of its file is known */
    char backing_key[48];
    const struct Loop *next_on_backing; /* in a LoopList */
} Loop;

bool block_is_loop(const Block *block);

/* Returns 1, or 0 if the device has no file. */
int loop_read(const Host *host, const Block *block, Loop *ret, Error *error);
void loop_clear(Loop *loop);

/* An O_PATH descriptor of the backing file, or -1 if that is deleted or out of reach. */
int loop_open_file(const Host *host, const Loop *loop);

typedef struct LoopList {
    Cached cached;
    Loop *loops;
    size_t count;
    Map by_backing;
    const Loop *doubtful; /* an unplaced one whose file may be a device, or NULL */
} LoopList;

/* Every attached loop device, also those that cannot be asked. */
int loop_list_get(Host *host, LoopList **ret, Error *error);

/* These return NULL if there is no such loop device. */
const Loop *loop_on_device(const LoopList *list, dev_t device);
const Loop *loop_sharing_bytes(const LoopList *list, const Loop *loop);
