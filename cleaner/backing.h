/* What lies beneath a device, as far as that bears on how it is zeroed. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "discovery/host.h"

typedef struct Backing {
    bool thin;      /* a write takes space from a pool, and what was never written reliably reads as zeros */
    bool may_trim;  /* no layer can answer a discard by bringing older data back */
    uint64_t chunk; /* the least that a discard frees; never 0 */
} Backing;

/* What cannot be read counts as neither thin nor fit to trim. */
Backing backing_of(dev_t number);

#define BACKING_COPIES 2

/* Returns 1 and a descriptor for direct reads of one copy of a mirrored logical volume, or 0 if the device is
 * no such volume or that copy has failed. */
int backing_open_copy(const Host *host, dev_t number, size_t index, int *ret_fd, Error *error);
