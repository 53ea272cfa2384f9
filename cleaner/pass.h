/* One sweep over a device, in steps that stay short however fast or slow it is. */
#pragma once

#include "cleaner/disk.h"

/* The values of WipePosition.pass. The ledger keeps them, so they never change. */
typedef enum PassNumber {
    PASS_ZERO,       /* by the fastest means that the device accepts */
    PASS_ZERO_PLAIN, /* by writes alone, after the offload failed its read-back */
    PASS_DISCARD,
    PASS_RANDOM, /* the first of Shred's; the others follow */
} PassNumber;

typedef struct Pass {
    unsigned number;
    uint64_t offset;
    unsigned before; /* how many passes come before and after it, for progress */
    unsigned after;
} Pass;

/* Sweeps to the device's end and flushes. Returns 1, or 0 if the device cannot discard. */
int pass_run(Disk *disk, Pass pass);

/* For a device that has been zeroed, flushed and read back: frees the blocks that the zeroing left in use.
 * Returns 1 if it must be read back again, or 0 if it is as it was. */
int pass_trim(Disk *disk);
