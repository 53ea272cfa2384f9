#include "cleaner/disk.h"

#include <fcntl.h>
#include <inttypes.h>
#include <linux/blkpg.h>
#include <linux/fs.h>
#include <string.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/random.h>

#include "discovery/sysfs.h"

#define SAMPLE_EDGE MIB
#define SAMPLE_LENGTH (64 * KIB)
#define SAMPLE_SPACING (16 * MIB)
#define SAMPLES_LEAST 16
#define SAMPLES_MOST 1024
#define PARTITION_PATIENCE_USEC (2 * USEC_PER_SEC) /* udev may be probing it */

static uint8_t *map_pages(size_t length, int protection)
{
    void *pages = mmap(NULL, length, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return must(pages == MAP_FAILED ? NULL : pages);
}

int disk_init(WipeJob *job, Disk *disk)
{
    _cleanup_(block_clear) Block block = {0};
    block_from_number(job->storage.device_number, &block, NULL);
    *disk = (Disk){
        .job = job,
        .fd = job->fd,
        .whole = !block.is_partition,
        .backing = backing_of(job->storage.device_number),
        .buffer = map_pages(DISK_BUFFER_SIZE, PROT_READ | PROT_WRITE),
        .zeros = map_pages(DISK_ZEROS_SIZE, PROT_READ),
        .last_flush = clock_now(),
    };
    int sector = 0;
    if (ioctl(disk->fd, BLKSSZGET, &sector) < 0)
        return job_fail(job, errno, "cannot read the sector size of %s", job_subject(job));
    if (sector <= 0 || SAMPLE_LENGTH % (uint64_t)sector != 0)
        return job_fail(job, 0, "%s has an unsupported sector size of %d", job_subject(job), sector);
    disk->sector = (uint64_t)sector;
    int r = disk_read_size(disk);
    return r < 0 ? r : disk_set_direct(disk, true);
}

void disk_clear(Disk *disk)
{
    if (disk->buffer)
        munmap(disk->buffer, DISK_BUFFER_SIZE);
    if (disk->zeros)
        munmap(disk->zeros, DISK_ZEROS_SIZE);
}

int disk_read_size(Disk *disk)
{
    uint64_t size = 0;
    if (ioctl(disk->fd, BLKGETSIZE64, &size) < 0)
        return job_fail(disk->job, errno, "cannot read the size of %s", job_subject(disk->job));
    size -= size % disk->sector; /* no I/O can reach part of a sector */
    if (size == 0 || size < disk->size)
        return job_fail(disk->job, 0, "%s shrank during the wipe", job_subject(disk->job));
    disk->size = size;
    return 0;
}

int disk_set_direct(Disk *disk, bool direct)
{
    if (fcntl(disk->fd, F_SETFL, direct ? O_DIRECT : 0) < 0)
        return job_fail(disk->job, errno, "cannot switch direct I/O on %s", job_subject(disk->job));
    return 0;
}

int disk_gate(Disk *disk, uint64_t length)
{
    /* udev holds this lock while it probes, hence more than one try. A partition's wipe leaves it alone:
     * the lock is the whole disk's, so it would hold up the events of every sibling. */
    if (disk->whole && !disk->udev_excluded)
        disk->udev_excluded = flock(disk->fd, LOCK_EX | LOCK_NB) == 0;

    uint64_t rate = disk->job->request->policy->rate_limit;
    if (rate > 0 && length > 0) {
        int r = job_wait(disk->job, disk->next_step);
        if (r < 0)
            return r;
        disk->next_step = clock_now() + length * USEC_PER_SEC / rate;
    }
    return job_gate(disk->job);
}

uint64_t disk_step(const Disk *disk, uint64_t length)
{
    uint64_t rate = disk->job->request->policy->rate_limit;
    uint64_t share = rate / 8 - rate / 8 % disk->sector;
    return rate == 0 ? length : bytes_min(length, share > 0 ? share : disk->sector);
}

int disk_write(Disk *disk, const uint8_t *bytes, Extent extent)
{
    for (uint64_t done = 0; done < extent.length;) {
        ssize_t n = pwrite(disk->fd, bytes + done, extent.length - done, (off_t)(extent.offset + done));
        if (n < 0 && errno == EINTR)
            continue;
        if (n <= 0)
            return job_fail(disk->job, n < 0 ? errno : ENOSPC, "cannot write to %s at byte %" PRIu64,
                            job_subject(disk->job), extent.offset + done);
        done += (uint64_t)n;
    }
    return 0;
}

int disk_read(Disk *disk, Extent extent)
{
    for (uint64_t done = 0; done < extent.length;) {
        ssize_t n = TEMP_FAILURE_RETRY(
            pread(disk->fd, disk->buffer + done, extent.length - done, (off_t)(extent.offset + done)));
        if (n <= 0)
            return job_fail(disk->job, n < 0 ? errno : EIO, "cannot read %s back at byte %" PRIu64,
                            job_subject(disk->job), extent.offset + done);
        done += (uint64_t)n;
    }
    return 0;
}

static Extent whole_sectors(const Disk *disk, Extent extent)
{
    uint64_t start = bytes_min(extent.offset - extent.offset % disk->sector, disk->size);
    uint64_t end = extent.offset + extent.length + disk->sector - 1;
    return (Extent){start, bytes_min(end - end % disk->sector, disk->size) - start};
}

int disk_zero(Disk *disk, Extent extent)
{
    extent = whole_sectors(disk, extent);
    for (uint64_t done = 0; done < extent.length;) {
        Extent step = {extent.offset + done, disk_step(disk, bytes_min(extent.length - done, 4 * MIB))};
        int r = disk_gate(disk, step.length);
        if (r >= 0)
            r = disk_write(disk, disk->zeros, step);
        if (r < 0)
            return r;
        done += step.length;
    }
    return 0;
}

int disk_plant_marker(Disk *disk)
{
    int r = disk_gate(disk, 0);
    if (r < 0)
        return r;
    memset(disk->buffer, DISK_MARKER, disk->sector);
    return disk_write(disk, disk->buffer, (Extent){0, disk->sector});
}

int disk_flush(Disk *disk)
{
    if (fdatasync(disk->fd) < 0)
        return job_fail(disk->job, errno, "cannot flush %s", job_subject(disk->job));
    if (ioctl(disk->fd, BLKFLSBUF, 0) < 0)
        return job_fail(disk->job, errno, "cannot drop the page cache of %s", job_subject(disk->job));
    disk->last_flush = clock_now();
    return 0;
}

static int reads_zero(Disk *disk, Extent extent, bool limited, uint64_t *ret_offset)
{
    extent = whole_sectors(disk, extent);
    for (uint64_t done = 0; done < extent.length;) {
        uint64_t offset = extent.offset + done;
        uint64_t length = bytes_min(extent.length - done, DISK_BUFFER_SIZE);
        if (limited)
            length = disk_step(disk, length);
        int r = disk_gate(disk, limited ? length : 0);
        if (r >= 0)
            r = disk_read(disk, (Extent){offset, length});
        if (r < 0)
            return r;
        if (disk->buffer[0] != 0 || memcmp(disk->buffer, disk->buffer + 1, length - 1) != 0) {
            size_t at = 0;
            while (disk->buffer[at] == 0)
                at++;
            *ret_offset = offset + at;
            return 0;
        }
        done += length;
    }
    return 1;
}

int disk_reads_zero(Disk *disk, Extent extent, uint64_t *ret_offset)
{
    return reads_zero(disk, extent, false, ret_offset);
}

/* Both ends, and one random place in each of a number of equal stripes. */
static int read_samples(Disk *disk, uint64_t *ret_offset)
{
    int r = disk_reads_zero(disk, (Extent){0, SAMPLE_EDGE}, ret_offset);
    if (r > 0)
        r = disk_reads_zero(disk, (Extent){disk->size - SAMPLE_EDGE, SAMPLE_EDGE}, ret_offset);
    uint64_t count = bytes_min(SAMPLES_LEAST + disk->size / SAMPLE_SPACING, SAMPLES_MOST);
    uint64_t stripe = disk->size / count;
    for (uint64_t i = 0; r > 0 && i < count; i++) {
        uint64_t chance;
        if (getrandom(&chance, sizeof chance, GRND_NONBLOCK) < 0)
            chance = clock_now() * disk->sector;
        r = disk_reads_zero(disk, (Extent){i * stripe + chance % stripe, SAMPLE_LENGTH}, ret_offset);
    }
    return r;
}

static int read_back_one(Disk *disk, uint64_t *ret_offset)
{
    bool full = disk->job->request->policy->verify == VERIFY_FULL;
    if (full || disk->size <= 3 * SAMPLE_EDGE)
        return reads_zero(disk, (Extent){0, disk->size}, full, ret_offset);
    return read_samples(disk, ret_offset);
}

/* A read from a mirror checks only one of its copies. */
int disk_read_back(Disk *disk, uint64_t *ret_offset)
{
    WipeJob *job = disk->job;
    int r = read_back_one(disk, ret_offset);
    for (size_t i = 0; r > 0 && i < BACKING_COPIES; i++) {
        Error error;
        _cleanup_close_ int fd = -1;
        int found = backing_open_copy(job->host, job->storage.device_number, i, &fd, &error);
        if (found < 0)
            return job_end(job, finding_unreadable(&error));

        Disk copy = *disk;
        copy.fd = fd;
        r = found > 0 ? read_back_one(&copy, ret_offset) : r;
    }
    return r;
}

static int drop_partition(Disk *disk, uint64_t number)
{
    struct blkpg_partition partition = {.pno = (int)number};
    struct blkpg_ioctl_arg request = {
        .op = BLKPG_DEL_PARTITION,
        .datalen = sizeof partition,
        .data = &partition,
    };
    uint64_t deadline = clock_now() + PARTITION_PATIENCE_USEC;
    while (ioctl(disk->fd, BLKPG, &request) < 0 && errno != ENXIO) {
        if (errno != EBUSY)
            return job_fail(disk->job, errno, "cannot remove partition %" PRIu64 " of %s from the kernel",
                            number, job_subject(disk->job));
        if (clock_now() >= deadline)
            return job_end(disk->job, finding_make(VERDICT_BUSY, "partition %" PRIu64 " of %s is open",
                                                   number, job_subject(disk->job)));
        int r = job_wait(disk->job, clock_now() + JOB_POLL_USEC);
        if (r < 0)
            return r;
    }
    return 0;
}

int disk_drop_partitions(Disk *disk, ExtentList *dropped)
{
    if (!disk->whole)
        return 0;
    _cleanup_(block_clear) Block block = {0};
    _cleanup_(text_list_clear) TextList partitions = {0};
    int r = block_from_number(disk->job->storage.device_number, &block, NULL);
    if (r >= 0)
        r = block_related(&block, BLOCK_PARTITIONS, &partitions, NULL);
    if (r < 0)
        return job_fail(disk->job, r, "cannot list the partitions of %s", job_subject(disk->job));
    for (size_t i = 0; r >= 0 && i < partitions.count; i++) {
        _cleanup_(block_clear) Block partition = {0};
        uint64_t number, start, size;
        if (block_from_path(partitions.items[i], &partition, NULL) < 0 ||
            block_read_number(&partition, "partition", &number, NULL) < 0 ||
            block_read_number(&partition, "start", &start, NULL) < 0 ||
            block_read_number(&partition, "size", &size, NULL) < 0)
            return job_fail(disk->job, 0, "cannot read %s", partitions.items[i]);
        if (dropped)
            *ARRAY_APPEND(dropped->items, dropped->count) =
                (Extent){start * SYSFS_SECTOR, size * SYSFS_SECTOR};
        r = drop_partition(disk, number);
    }
    return r;
}
