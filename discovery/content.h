/* What is on a piece of storage, read past the page cache. `fd` comes from storage_open(). */
#pragma once

#include "common/progress.h"
#include "discovery/storage.h"

/* Blank: an empty tree (an empty lost+found aside), or a device with no signature and no partition table. */
Finding content_check_blank(int fd, const Storage *storage);

/* As a new or erased drive: blank, and all zeros or all ones at both ends and in about 150 places between. */
Finding content_check_sample(int fd, const Storage *storage);

/* Clean: an empty tree, or a device that is all zeros or all ones. Stops at the first other byte. If it is
 * cancelled, the verdict is VERDICT_UNREADABLE. */
Finding content_check_clean(int fd, const Storage *storage, Progress *progress);

/* Cheap evidence of whether storage has been written to. */
typedef struct Fingerprint {
    bool known;
    uint64_t digest;  /* of the start of a device, or of the change times near the top of a tree */
    uint64_t written; /* the kernel's count of sectors written to the device since it was attached */
} Fingerprint;

Finding content_fingerprint(int fd, const Storage *storage, Fingerprint *ret);

/* False if either is unknown. */
bool fingerprint_shows_write(const Fingerprint *before, const Fingerprint *after);
