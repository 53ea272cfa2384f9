#include "agent/node/storage/usage.h"

#include <fcntl.h>
#include <linux/fs.h>
#include <semaphore.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <time.h>

#define PATIENCE_NSEC 50000000L
#define NSEC_PER_SEC 1000000000L

typedef struct UsageReading {
    char *path;
    dev_t filesystem;
    Usage usage;
    bool wanted;
} UsageReading;

typedef struct UsageJob {
    Job job;
    UsageMeter *meter;
    char *key;
    UsageReading *readings;
    size_t count;
    sem_t finished;
    bool submitted;
    bool collected;
} UsageJob;

static Usage measure(const char *path, dev_t filesystem)
{
    struct stat status;
    struct statvfs sizes;
    _cleanup_close_ int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0 || fstat(fd, &status) < 0 || status.st_dev != filesystem || fstatvfs(fd, &sizes) < 0)
        return (Usage){0};

    /* Under a project quota the kernel has answered for the project. */
    struct fsxattr attributes = {0};
    bool in_project =
        ioctl(fd, FS_IOC_FSGETXATTR, &attributes) == 0 && (attributes.fsx_xflags & FS_XFLAG_PROJINHERIT);
    return (Usage){
        .known = true,
        .project = in_project ? attributes.fsx_projid : 0,
        .used_bytes = sizes.f_blocks > sizes.f_bfree ? (sizes.f_blocks - sizes.f_bfree) * sizes.f_frsize : 0,
        .inodes = sizes.f_files,
        .used_inodes = sizes.f_files > sizes.f_ffree ? sizes.f_files - sizes.f_ffree : 0,
    };
}

static void work(Job *base)
{
    UsageJob *job = (UsageJob *)base;
    for (size_t i = 0; i < job->count; i++)
        job->readings[i].usage = measure(job->readings[i].path, job->readings[i].filesystem);
    sem_post(&job->finished);
}

static void collect(UsageJob *job)
{
    for (size_t i = 0; i < job->count; i++) {
        UsageReading *reading = map_get(&job->meter->readings, job->readings[i].path);
        if (reading && reading->filesystem == job->readings[i].filesystem)
            reading->usage = job->readings[i].usage;
    }
    map_remove(&job->meter->jobs, job->key);
    job->collected = true;
}

static void done(Job *base)
{
    _cleanup_free_ UsageJob *job = (UsageJob *)base;
    if (!job->collected) {
        collect(job);
        wake_up(&job->meter->wake);
    }
    for (size_t i = 0; i < job->count; i++)
        free(job->readings[i].path);
    sem_destroy(&job->finished);
    free(job->readings);
    free(job->key);
}

/* No figure is better than one that has stopped moving. */
static void overdue(Job *base)
{
    const UsageJob *job = (UsageJob *)base;
    for (size_t i = 0; i < job->count; i++) {
        UsageReading *reading = map_get(&job->meter->readings, job->readings[i].path);
        if (reading)
            reading->usage.known = false;
    }
}

/* False if the filesystem has yet to answer an earlier job. */
static bool enlist(UsageMeter *meter, const char *path, dev_t filesystem)
{
    _cleanup_free_ char *key = xasprintf("%ju", (uintmax_t)filesystem);
    UsageJob *job = map_get(&meter->jobs, key);
    if (!job) {
        job = xcalloc(1, sizeof *job);
        *job = (UsageJob){
            .job = {.work = work, .done = done, .overdue = overdue}, .meter = meter, .key = take_ptr(&key)};
        sem_init(&job->finished, 0, 0);
        map_put(&meter->jobs, job->key, job);
    }
    if (!job->submitted)
        *ARRAY_APPEND(job->readings, job->count) =
            (UsageReading){.path = xstrdup(path), .filesystem = filesystem};
    return !job->submitted;
}

static void want(UsageMeter *meter, const Entry *entry, UsageDemand demand)
{
    dev_t filesystem = entry->storage.device_number;
    UsageReading *reading = map_get(&meter->readings, entry->local_path);
    bool is_new = !reading || reading->filesystem != filesystem;
    if ((is_new || demand != USAGE_KNOWN) && !enlist(meter, entry->local_path, filesystem) && is_new)
        return;

    if (!reading) {
        reading = xcalloc(1, sizeof *reading);
        reading->path = xstrdup(entry->local_path);
        map_put(&meter->readings, reading->path, reading);
    }
    if (is_new)
        *reading = (UsageReading){.path = reading->path, .filesystem = filesystem};
    reading->wanted = true;
}

static void forget_unwanted(UsageMeter *meter)
{
    MAP_FOREACH(UsageReading, reading, &meter->readings) {
        if (reading->wanted) {
            reading->wanted = false;
            continue;
        }
        map_remove(&meter->readings, reading->path);
        free(reading->path);
        free(reading);
    }
}

/* Only new jobs are waited for, so a filesystem that hangs holds up the loop once, and briefly. */
static void run_jobs(UsageMeter *meter, bool wait)
{
    _cleanup_free_ UsageJob **started = NULL;
    size_t count = 0;
    MAP_FOREACH(UsageJob, job, &meter->jobs) {
        if (job->submitted)
            continue;
        job->submitted = true;
        *ARRAY_APPEND(started, count) = job;
        workers_submit(meter->workers, &job->job);
    }

    struct timespec deadline;
    clock_gettime(CLOCK_MONOTONIC, &deadline);
    deadline.tv_sec += (deadline.tv_nsec + PATIENCE_NSEC) / NSEC_PER_SEC;
    deadline.tv_nsec = (deadline.tv_nsec + PATIENCE_NSEC) % NSEC_PER_SEC;
    for (size_t i = 0; wait && i < count; i++)
        if (sem_clockwait(&started[i]->finished, CLOCK_MONOTONIC, &deadline) == 0)
            collect(started[i]);
}

static const Entry *mounted_entry(const Plan *plan, size_t index)
{
    const Entry *entry = plan->subjects[index].entry;
    bool mounted =
        entry && entry->storage.kind == STORAGE_TREE && entry->storage.finding.verdict == VERDICT_OK;
    /* Without a quota the kernel would answer for the whole pool. */
    mounted = mounted && (!entry->from_pool || entry->pool_volume.number != 0);
    return mounted && plan->volumes[index].state != VOLUME_SKIPPED ? entry : NULL;
}

void usage_describe(UsageMeter *meter, Plan *plan, UsageDemand demand)
{
    for (size_t i = 0; i < plan->volume_count; i++)
        if (mounted_entry(plan, i))
            want(meter, mounted_entry(plan, i), demand);
    forget_unwanted(meter);
    run_jobs(meter, demand == USAGE_FRESH);

    for (size_t i = 0; i < plan->volume_count; i++) {
        const Entry *entry = mounted_entry(plan, i);
        const UsageReading *reading = entry ? map_get(&meter->readings, entry->local_path) : NULL;
        if (reading)
            plan->volumes[i].usage = reading->usage;
    }
}

Usage usage_of(UsageMeter *meter, const Entry *entry)
{
    want(meter, entry, USAGE_KNOWN);
    const UsageReading *reading = map_get(&meter->readings, entry->local_path);
    return reading ? reading->usage : (Usage){0};
}

void usage_measure_new(UsageMeter *meter)
{
    run_jobs(meter, false);
}
