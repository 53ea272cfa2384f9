#include "cleaner/pass.h"

#include <fcntl.h>
#include <linux/fs.h>
#include <sys/ioctl.h>
#include <sys/random.h>

#include "cleaner/noise.h"

#define STEP_QUICK_USEC (60 * USEC_PER_MSEC)
#define STEP_SLOW_USEC (250 * USEC_PER_MSEC)
#define STEP_LEAST (64 * KIB)
#define FLUSH_USEC (2 * USEC_PER_SEC)

/* One that is refused gives way to the next, up to MEANS_WRITE. */
typedef enum Means {
    MEANS_PUNCH,
    MEANS_WRITE_ZEROES,
    MEANS_WRITE,
    MEANS_DISCARD,
    MEANS_RANDOM,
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
};

static int write_random(Disk *disk, Extent extent)
{
    uint64_t seed;
    if (getrandom(&seed, sizeof seed, GRND_NONBLOCK) < 0)
        seed = clock_now() ^ extent.offset;
    noise_fill(disk->buffer, extent.length, seed);
    return disk_write(disk, disk->buffer, extent);
}

/* Returns 1, or 0 if the device would not. A real I/O error comes back when plain writes meet it. */
static int apply(Disk *disk, Means means, Extent extent)
{
    uint64_t range[2] = {extent.offset, extent.length};
    int r = 0;
    switch (means) {
    case MEANS_PUNCH:
        return fallocate(disk->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)extent.offset,
                         (off_t)extent.length) == 0;
    case MEANS_WRITE_ZEROES:
        return ioctl(disk->fd, BLKZEROOUT, range) == 0;
    case MEANS_DISCARD:
        return ioctl(disk->fd, BLKDISCARD, range) == 0;
    case MEANS_WRITE:
        r = disk_write(disk, disk->zeros, extent);
        break;
    case MEANS_RANDOM:
        r = write_random(disk, extent);
        break;
    }
    return r < 0 ? r : 1;
}

static Means first_means(unsigned number)
{
    static const Means means[] = {
        [PASS_ZERO] = MEANS_PUNCH,
        [PASS_ZERO_PLAIN] = MEANS_WRITE,
        [PASS_DISCARD] = MEANS_DISCARD,
    };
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
    Means means = first_means(pass->number);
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
    int r = pass.number == PASS_ZERO && start == 0 ? disk_plant_marker(disk) : 0;
    if (r >= 0)
        r = sweep(disk, &pass);
    if (r < 0 && disk->job->outcome == WIPE_STOPPED && pass.offset > start)
        checkpoint(disk, &pass);
    if (r <= 0)
        return r;
    r = disk_flush(disk);
    return r < 0 ? r : 1;
}
