/* What is on a piece of storage, read past the page cache. `fd` comes from storage_open(). */
#pragma once

#include <stdatomic.h>

#include "discovery/storage.h"

/* Blank: an empty tree (an empty lost+found aside), or a device with no signature and no partition table. */
Finding content_check_blank(int fd, const Storage *storage);

typedef struct ContentScan {
    atomic_bool cancelled;        /* set by another thread; the verdict is then VERDICT_UNREADABLE */
    _Atomic(uint64_t) done_bytes; /* for another thread to read */
} ContentScan;

/* Clean: an empty tree, or a device that reads as zeros throughout. Stops at the first other byte. */
Finding content_check_clean(int fd, const Storage *storage, ContentScan *scan);
