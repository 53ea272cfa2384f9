/* A pool's partition table, through libfdisk. */
#pragma once

#include "common/error.h"
#include "pool/layout.h"

#define GPT_ENTRIES 128
#define GPT_VOLUME_TYPE "6c766f6c-766f-4c75-8d65-9d1c5a7e03b4"

typedef struct Gpt {
    struct fdisk_context *context;
    const char *path;
    uint64_t sector;
    bool changed; /* since it was last written */
} Gpt;

/* `fd` stays the caller's, and must outlive the table. */
int gpt_open(Gpt *gpt, int fd, const char *path, bool writable, Error *error);
void gpt_close(Gpt *gpt);

/* Whether a disk GUID is a pool's, and whose. */
bool gpt_parse_mark(const char *guid, PoolMark *ret);

/* Fills in the mark, damage, foreign partitions and members, if it is a pool's table. */
int gpt_describe(Gpt *gpt, PoolLayout *layout, Error *error);

/* These change only the copy in memory. gpt_add() fills in the volume's number and UUID. */
int gpt_create(Gpt *gpt, PoolMark mark, Error *error);
int gpt_set_mark(Gpt *gpt, PoolMark mark, Error *error);
int gpt_add(Gpt *gpt, PoolVolume *volume, Error *error);
int gpt_set_state(Gpt *gpt, const PoolVolume *volume, Error *error);
int gpt_resize(Gpt *gpt, const PoolVolume *volume, Error *error);
int gpt_remove(Gpt *gpt, const PoolVolume *volume, Error *error);

/* Writes and flushes the backup, then the primary, so that one of the two is always whole. */
int gpt_write(Gpt *gpt, Error *error);
