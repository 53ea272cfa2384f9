#include "cleaner/pass.h"

#include <fcntl.h>
#include <linux/fs.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/random.h>

#include "cleaner/noise.h"

#define STEP_QUICK_USEC (60 * USEC_PER_MSEC)
#define STEP_SLOW_USEC (250 * USEC_PER_MSEC)
#define STEP_LEAST (64 * KIB)
#define THIN_BLOCK (64 * KIB) /* the smallest chunk of a thin pool */
#define FLUSH_USEC (2 * USEC_PER_SEC)

/* One that is refused gives way to the next, up to MEANS_WRITE. */
typedef enum Means {
    MEANS_PUNCH,
    MEANS_WRITE_ZEROES,
    MEANS_WRITE,
    MEANS_DISCARD,
    MEANS_RANDOM,
    MEANS_THIN_ZERO,
    MEANS_THIN_RANDOM,
} Means;

/* The largest step is bounded because the one after a long empty stretch may be full of data. */
static const struct {
    uint64_t first;
    uint64_t most;
} step_sizes[] = {
    [MEANS_PUNCH] = {16 * MIB, 2 * GIB},
    [MEANS_WRITE_ZEROES] = {4 * MIB, GIB},
    [MEANS_WRITE] = {4 * MIB, DISK_ZEROS_SIZE},
    [MEANS_DISCARD] = {16 * MIB, 2 * GIB},
    [MEANS_RANDOM] = {DISK_BUFFER_SIZE, DISK_BUFFER_SIZE},
    [MEANS_THIN_ZERO] = {4 * MIB, DISK_ZEROS_SIZE},
    [MEANS_THIN_RANDOM] = {4 * MIB, DISK_ZEROS_SIZE},
};

static int write_random(Disk *disk, uint8_t *scratch, Extent extent)
{
    uint64_t seed;
    if (getrandom(&seed, sizeof seed, GRND_NONBLOCK) < 0)
        seed = clock_now() ^ extent.offset;
    noise_fill(scratch, extent.length, seed);
    return disk_write(disk, scratch, extent);
}

static bool discard(const Disk *disk, Extent extent)
{
    return ioctl(disk->fd, BLKDISCARD, (uint64_t[]){extent.offset, extent.length}) == 0;
}

/* From `at` in the buffer, which holds `held`, to the first block that is zero, or with `zero` is not. */
static uint64_t end_of_run(const Disk *disk, Extent held, uint64_t at, bool zero)
{
    while (at < held.length) {
        uint64_t length = bytes_min(THIN_BLOCK - (held.offset + at) % THIN_BLOCK, held.length - at);
        if ((memcmp(disk->buffer + at, disk->zeros, length) == 0) != zero)
            break;
        at += length;
    }
    return at;
}

/* Writes only where there is data, so that no more of a thin volume is allocated. Returns 1 if it wrote. */
static int overwrite_data(Disk *disk, Extent extent, bool random)
{
    bool wrote = false;
    for (uint64_t done = 0; done < extent.length; done += DISK_BUFFER_SIZE) {
        Extent held = {extent.offset + done, bytes_min(extent.length - done, DISK_BUFFER_SIZE)};
        int r = disk_read(disk, held);
        for (uint64_t at = 0; r >= 0 && (at = end_of_run(disk, held, at, true)) < held.length;) {
            Extent run = {held.offset + at, end_of_run(disk, held, at, false) - at};
            r = random ? write_random(disk, disk->buffer + at, run) : disk_write(disk, disk->zeros, run);
            at += run.length;
            wrote = true;
        }
        if (r < 0)
            return r;
    }
    return wrote;
}

/* A discard alone would hand the data to the pool, which need not zero a chunk for its next user. Each step
 * frees its own chunks, since overwriting one that a snapshot shares takes a new one. */
static int zero_thin(Disk *disk, Extent extent)
{
    int r = overwrite_data(disk, extent, false);
    if (r > 0 && fdatasync(disk->fd) < 0)
        return job_fail(disk->job, errno, "cannot flush %s", job_subject(disk->job));
    if (r < 0 || !disk->backing.may_trim)
        return r;

    /* Only whole chunks are freed, and those of a partition need not begin at a multiple of their size. */
    uint64_t chunk = disk->backing.chunk;
    uint64_t end = extent.offset + extent.length;
    uint64_t start = extent.offset / chunk > 0 ? (extent.offset / chunk - 1) * chunk : 0;
    start -= start % disk->sector;
    (void)discard(disk, (Extent){start, end - start});
    return 0;
}

/* Returns 1, or 0 if the device would not. A real I/O error comes back when plain writes meet it. */
static int apply(Disk *disk, Means means, Extent extent)
{
    uint64_t range[2] = {extent.offset, extent.length};
    int r = 0;
    switch (means) {
    case MEANS_PUNCH:
        disk->unmaps = fallocate(disk->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)extent.offset,
                                 (off_t)extent.length) == 0;
        return disk->unmaps;
    case MEANS_WRITE_ZEROES:
        return ioctl(disk->fd, BLKZEROOUT, range) == 0;
    case MEANS_DISCARD:
        return discard(disk, extent);
    case MEANS_WRITE:
        r = disk_write(disk, disk->zeros, extent);
        break;
    case MEANS_RANDOM:
        r = write_random(disk, disk->buffer, extent);
        break;
    case MEANS_THIN_ZERO:
        r = zero_thin(disk, extent);
        break;
    case MEANS_THIN_RANDOM:
        r = overwrite_data(disk, extent, true);
        break;
    }
    return r < 0 ? r : 1;
}

static Means first_means(const Disk *disk, unsigned number)
{
    static const Means means[] = {
        [PASS_ZERO] = MEANS_PUNCH,
        [PASS_ZERO_PLAIN] = MEANS_WRITE,
        [PASS_DISCARD] = MEANS_DISCARD,
    };
    if (disk->backing.thin && number != PASS_DISCARD)
        return number < PASS_RANDOM ? MEANS_THIN_ZERO : MEANS_THIN_RANDOM;
    return number < ARRAY_SIZE(means) ? means[number] : MEANS_RANDOM;
}

static uint64_t adapt(uint64_t step, uint64_t took, uint64_t most)
{
    if (took < STEP_QUICK_USEC)
        return bytes_min(step * 2, most);
    for (; took > STEP_SLOW_USEC && step > STEP_LEAST; took /= 2)
        step /= 2;
    return step;
}

static int checkpoint(Disk *disk, const Pass *pass)
{
    int r = disk_flush(disk);
    const WipeObserver *observer = disk->job->observer;
    if (r < 0 || !observer || !observer->flushed)
        return r;
    WipePosition position = {disk->job->request->policy->method, disk->size, pass->number, pass->offset};
    observer->flushed(observer->userdata, &position);
    return 0;
}

static int sweep(Disk *disk, Pass *pass)
{
    Means means = first_means(disk, pass->number);
    uint64_t step = step_sizes[means].first;
    bool charged = false; /* a refused step counts once against the rate limit */
    while (pass->offset < disk->size) {
        Extent extent = {pass->offset, disk_step(disk, bytes_min(step, disk->size - pass->offset))};
        int r = disk_gate(disk, charged ? 0 : extent.length);
        if (r < 0)
            return r;
        uint64_t started = clock_now();
        r = apply(disk, means, extent);
        if (r < 0 || (r == 0 && means == MEANS_DISCARD))
            return r;
        charged = r == 0;
        if (r == 0) {
            step = step_sizes[++means].first;
            continue;
        }
        step = adapt(step, clock_now() - started, step_sizes[means].most);
        if (means == MEANS_DISCARD && disk->backing.thin)
            step += (MIB - step % MIB) % MIB; /* a pool drops only whole chunks */
        pass->offset += extent.length;
        job_progress(disk->job, pass->before * disk->size + pass->offset,
                     (pass->before + 1 + pass->after) * disk->size);
        if (clock_now() - disk->last_flush >= FLUSH_USEC && (r = checkpoint(disk, pass)) < 0)
            return r;
    }
    return 1;
}

int pass_run(Disk *disk, Pass pass)
{
    uint64_t start = pass.offset;
    int r = pass.number == PASS_ZERO && start == 0 && !disk->backing.thin ? disk_plant_marker(disk) : 0;
    if (r >= 0)
        r = sweep(disk, &pass);
    if (r < 0 && disk->job->outcome == WIPE_STOPPED && pass.offset > start)
        checkpoint(disk, &pass);
    if (r <= 0)
        return r;
    r = disk_flush(disk);
    return r < 0 ? r : 1;
}

/* Tries it on the first blocks, and leaves them zero. Returns 1 or 0. */
static int trim_leaves_zeros(Disk *disk)
{
    Extent start = {0, bytes_min(disk->size, DISK_BUFFER_SIZE)};
    int r = disk_gate(disk, 0);
    if (r < 0 || !discard(disk, start))
        return r;
    r = disk_read(disk, start);
    if (r < 0 || memcmp(disk->buffer, disk->zeros, start.length) == 0)
        return r < 0 ? r : 1;
    r = disk_write(disk, disk->zeros, start);
    return r < 0 ? r : disk_flush(disk);
}

int pass_trim(Disk *disk)
{
    if (disk->unmaps || disk->backing.thin || !disk->backing.may_trim)
        return 0;
    int r = trim_leaves_zeros(disk);
    if (r > 0 && checkpoint(disk, &(Pass){.number = PASS_ZERO, .offset = disk->size}) < 0)
        return -ECANCELED;
    if (r <= 0)
        return r;

    uint64_t step = step_sizes[MEANS_DISCARD].first;
    for (uint64_t offset = 0; offset < disk->size;) {
        Extent extent = {offset, bytes_min(step, disk->size - offset)};
        r = disk_gate(disk, 0);
        if (r < 0)
            return r;
        uint64_t started = clock_now();
        if (!discard(disk, extent))
            break;
        step = adapt(step, clock_now() - started, step_sizes[MEANS_DISCARD].most);
        offset += extent.length;
    }
    r = disk_flush(disk);
    return r < 0 ? r : 1;
}
