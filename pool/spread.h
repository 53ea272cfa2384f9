/* Which disks a volume goes on, in a pool that spans them. Pure; counts in extents. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The values of a class's `layout`. */
typedef enum Spread {
    SPREAD_LINEAR,
    SPREAD_STRIPE,
    SPREAD_MIRROR,
} Spread;

typedef enum Side {
    SIDE_NONE,
    SIDE_FIRST,
    SIDE_SECOND,
} Side;

typedef struct SpreadDisk {
    uint64_t free;
    Side side; /* for a mirror that grows: the copy that ends on this disk */
} SpreadDisk;

typedef struct Slice {
    size_t disk;
    uint64_t extents;
    unsigned step; /* a mirror is laid on one pair of disks at a time */
} Slice;

typedef struct Slices {
    Slice *items;
    size_t count;
} Slices;

/* Each copy of a new mirror takes one extent more, for its bitmap. A stripe is rounded up to its width. */
bool spread_place(Spread spread, const SpreadDisk *disks, size_t count, uint64_t extents, Slices *ret);
void slices_clear(Slices *slices);

/* The most for which spread_place() succeeds. */
uint64_t spread_largest(Spread spread, const SpreadDisk *disks, size_t count);

/* What any number of volumes could have together. */
uint64_t spread_available(Spread spread, const SpreadDisk *disks, size_t count);
