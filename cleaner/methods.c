#include "cleaner/methods.h"

#include <inttypes.h>

#include "cleaner/fallback.h"
#include "cleaner/nvme.h"
#include "cleaner/pass.h"
#include "cleaner/resume.h"
#include "cleaner/signatures.h"
#include "common/log.h"

/* The work on a device of one size. If the device has grown by the end, another round follows. */
typedef struct Round {
    Disk *disk;
    uint64_t start; /* what lies before was done by an earlier round */
    const WipePosition *resume;
    ExtentList partitions;
} Round;

static void round_clear(Round *round)
{
    free(round->partitions.items);
}

static bool resumes_in(const Round *round, unsigned number)
{
    return round->resume && round->resume->pass == number;
}

static bool resumes_zeroing(const Round *round)
{
    return resumes_in(round, PASS_ZERO) || resumes_in(round, PASS_ZERO_PLAIN);
}

static int run_pass(const Round *round, unsigned number, unsigned before, unsigned after)
{
    uint64_t offset = resumes_in(round, number) ? round->resume->offset : round->start;
    return pass_run(round->disk, (Pass){number, offset, before, after});
}

/* Returns as disk_read_back() does. The trim comes second, since it can hide data without erasing it. */
static int read_back_and_trim(Disk *disk, uint64_t *ret_offset)
{
    int r = disk_read_back(disk, ret_offset);
    if (r <= 0)
        return r;
    r = pass_trim(disk);
    if (r == 0)
        return 1;
    return r < 0 ? r : disk_read_back(disk, ret_offset);
}

static int zero_after(const Round *round, unsigned before)
{
    WipeJob *job = round->disk->job;
    uint64_t offset = 0;
    int r;
    if (resumes_in(round, PASS_ZERO_PLAIN)) {
        r = run_pass(round, PASS_ZERO_PLAIN, before, 0);
    } else {
        r = run_pass(round, PASS_ZERO, before, 0);
        if (r >= 0)
            r = read_back_and_trim(round->disk, &offset);
        if (r != 0)
            return r;
        log_message(LOG_WARNING, job->request->name,
                    "byte %" PRIu64 " of %s is not zero after zeroing; overwriting the whole device", offset,
                    job_subject(job));
        r = pass_run(round->disk, (Pass){PASS_ZERO_PLAIN, 0, before, 0});
    }
    if (r >= 0)
        r = disk_read_back(round->disk, &offset);
    if (r != 0)
        return r;
    return job_fail(job, 0, "byte %" PRIu64 " of %s is not zero after it was overwritten", offset,
                    job_subject(job));
}

static int wipe_zero(const Round *round)
{
    return zero_after(round, 0);
}

static int zero_instead(const Round *round, const char *cause)
{
    int r = fallback_take(round->disk->job, cause);
    return r < 0 ? r : wipe_zero(round);
}

static bool may_fall_back(const Round *round)
{
    return round->disk->job->request->policy->fallback == FALLBACK_ALLOW;
}

static int resume_as_zeroing(const Round *round)
{
    return zero_instead(round, "an interrupted run had gone on to zeroing");
}

static int wipe_quick(const Round *round)
{
    return signatures_erase(round->disk, &round->partitions);
}

/* A discard may lose the partition table and keep what is inside the partitions, so they go first. */
static int discard_or(const Round *round, int (*otherwise)(const Round *))
{
    int r = wipe_quick(round);
    if (r >= 0)
        r = run_pass(round, PASS_DISCARD, 0, 0);
    if (r < 0)
        return r;
    return r > 0 ? wipe_quick(round) : otherwise(round);
}

static int zero_for_discard(const Round *round)
{
    return zero_instead(round, "it does not support discard");
}

static int wipe_discard(const Round *round)
{
    if (resumes_zeroing(round) && may_fall_back(round))
        return resume_as_zeroing(round);
    return discard_or(round, zero_for_discard);
}

static int wipe_quick_reset(const Round *round)
{
    return discard_or(round, wipe_quick);
}

/* Any write would take a block from the pool, and leave one that a snapshot shares as it is. */
static int wipe_thin_discard(const Round *round)
{
    WipeJob *job = round->disk->job;
    if (!round->disk->backing.thin)
        return job_fail(job, 0, "%s is no thin volume", job_subject(job));
    int r = run_pass(round, PASS_DISCARD, 0, 0);
    if (r <= 0)
        return r < 0 ? r : job_fail(job, 0, "the thin pool of %s refuses discards", job_subject(job));

    uint64_t offset = 0;
    r = disk_read_back(round->disk, &offset);
    return r != 0 ? r
                  : job_fail(job, 0, "byte %" PRIu64 " of %s is not zero after it was discarded", offset,
                             job_subject(job));
}

static int wipe_shred(const Round *round)
{
    unsigned passes = round->disk->job->request->policy->shred_passes;
    unsigned first = 0;
    if (resumes_zeroing(round))
        first = passes;
    else if (round->resume && round->resume->pass >= PASS_RANDOM)
        first = round->resume->pass - PASS_RANDOM;
    for (unsigned i = first; i < passes; i++) {
        int r = run_pass(round, PASS_RANDOM + i, i, passes - i);
        if (r < 0)
            return r;
    }
    return zero_after(round, passes);
}

static int wipe_format(const Round *round)
{
    if (resumes_zeroing(round) && may_fall_back(round))
        return resume_as_zeroing(round);
    if (round->start > 0 && may_fall_back(round))
        return zero_instead(round, "it grew during the wipe");
    uint64_t offset;
    int r = disk_plant_marker(round->disk);
    if (r >= 0)
        r = nvme_format(round->disk);
    if (r > 0)
        r = disk_read_back(round->disk, &offset); /* a cryptographic erase may leave noise */
    return r != 0 ? r : wipe_zero(&(Round){.disk = round->disk});
}

static int (*const methods[WIPE_METHOD_COUNT])(const Round *) = {
    [WIPE_ZERO] = wipe_zero,
    [WIPE_QUICK] = wipe_quick,
    [WIPE_DISCARD] = wipe_discard,
    [WIPE_SHRED] = wipe_shred,
    [WIPE_FORMAT] = wipe_format,
    [WIPE_QUICK_RESET] = wipe_quick_reset,
    [WIPE_THIN_DISCARD] = wipe_thin_discard,
};

static const WipePosition *usable_position(const Disk *disk)
{
    const WipeRequest *request = disk->job->request;
    const WipePosition *position = &request->resume;
    bool fits = position->method == request->policy->method && position->size == disk->size &&
                position->offset <= disk->size && position->offset % disk->sector == 0;
    return fits ? position : NULL;
}

int methods_wipe(WipeJob *job)
{
    WipeMethod method = job->request->policy->method;
    if (method >= WIPE_METHOD_COUNT || !methods[method])
        return job_fail(job, 0, "there is no built-in method number %u", method);
    _cleanup_(disk_clear) Disk disk = {0};
    int r = disk_init(job, &disk);
    if (r >= 0)
        r = disk_gate(&disk, 0);
    if (r >= 0)
        r = resume_check(&disk);
    if (r < 0)
        return r;

    job_begin_writing(job);
    job->report.thin = disk.backing.thin;

    /* The tenant's dirty pages must reach the disk before the wipe does, not after. */
    _cleanup_(round_clear) Round round = {.disk = &disk, .resume = usable_position(&disk)};
    r = disk_drop_partitions(&disk, &round.partitions);
    if (r >= 0)
        r = disk_flush(&disk);
    while (r >= 0 && round.start < disk.size) {
        r = methods[method](&round);
        round.start = disk.size;
        round.resume = NULL;
        if (r >= 0)
            r = disk_read_size(&disk);
    }
    if (r >= 0)
        r = disk_drop_partitions(&disk, NULL);
    if (r >= 0)
        r = disk_flush(&disk);
    if (r >= 0 && method != WIPE_SHRED)
        job_progress(job, disk.size, disk.size);
    return r;
}
