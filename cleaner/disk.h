/* A block device that a job holds exclusively, with I/O that goes past the page cache. */
#pragma once

#include "cleaner/backing.h"
#include "cleaner/job.h"

#define KIB UINT64_C(1024)
#define MIB (1024 * KIB)
#define GIB (1024 * MIB)

#define DISK_BUFFER_SIZE (512 * KIB)
#define DISK_ZEROS_SIZE (32 * MIB)
#define DISK_MARKER 0xa5

typedef struct Extent {
    uint64_t offset;
    uint64_t length;
} Extent;

typedef struct ExtentList {
    Extent *items;
    size_t count;
} ExtentList;

typedef struct Disk {
    WipeJob *job;
    int fd;
    uint64_t size; /* in whole sectors */
    uint64_t sector;
    bool whole; /* not a partition */
    Backing backing;
    bool unmaps; /* its zeroing frees the blocks too */
    bool udev_excluded;
    uint8_t *buffer;
    uint8_t *zeros;      /* never written, so it takes no memory */
    uint64_t next_step;  /* the earliest clock_now() that the rate limit allows */
    uint64_t last_flush; /* clock_now() */
} Disk;

static inline uint64_t bytes_min(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

/* The caller clears the disk also after a failure. */
int disk_init(WipeJob *job, Disk *disk);
void disk_clear(Disk *disk);

/* Takes note of growth, and fails if the device has shrunk. */
int disk_read_size(Disk *disk);

int disk_set_direct(Disk *disk, bool direct);

/* job_gate(), and the rate limit for a step of `length` bytes. */
int disk_gate(Disk *disk, uint64_t length);

/* `length`, or less if the rate limit would spread that over a long time. */
uint64_t disk_step(const Disk *disk, uint64_t length);

/* Not gated. `bytes` and the extent must be aligned to sectors. */
int disk_write(Disk *disk, const uint8_t *bytes, Extent extent);

/* Into the buffer. Not gated; the extent must be aligned to sectors. */
int disk_read(Disk *disk, Extent extent);

/* Writes zeros over each sector that the extent touches, in gated steps. */
int disk_zero(Disk *disk, Extent extent);

/* Makes the first sector, which is always read back, non-zero. Without that, an offload or a Format that does
 * nothing would pass a sampled read-back wherever the tenant happened not to write. */
int disk_plant_marker(Disk *disk);

/* Makes all writes durable and empties the page cache. */
int disk_flush(Disk *disk);

/* Both return 1 if what they read is zero, and 0 with the place in *ret_offset if not. The second
 * reads samples or everything, as the policy says. */
int disk_reads_zero(Disk *disk, Extent extent, uint64_t *ret_offset);
int disk_read_back(Disk *disk, uint64_t *ret_offset);

/* Has the kernel forget the disk's partitions, and their page cache. Adds them to `dropped` unless NULL. */
int disk_drop_partitions(Disk *disk, ExtentList *dropped);
