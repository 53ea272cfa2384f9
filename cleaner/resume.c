#include "cleaner/resume.h"

#include <inttypes.h>
#include <string.h>

#include "cleaner/noise.h"
#include "cleaner/pass.h"
#include "discovery/content.h"

/* Nearly everything that formats a device writes within its start. The samples are for what does not. */
#define START_LENGTH (8 * MIB)
#define SAMPLE_LENGTH (64 * KIB)
#define SAMPLE_COUNT 64

static int refuse(WipeJob *job, const char *evidence)
{
    Finding finding = finding_make(VERDICT_NOT_ZERO, "someone wrote to %s while its wipe was interrupted: %s",
                                   job_subject(job), evidence);
    finding.by_host = true;
    return job_end(job, finding);
}

/* The wipe may have gone on to a later pass since the position was recorded, so the bytes of any pass count.
 */
static bool is_wiped(const Disk *disk, const uint8_t *sector)
{
    if (memcmp(sector, sector + 1, disk->sector - 1) == 0)
        return sector[0] == 0 || sector[0] == DISK_MARKER;
    return noise_is_ours(sector, disk->sector);
}

static int check_extent(Disk *disk, Extent extent)
{
    for (uint64_t done = 0; done < extent.length; done += DISK_BUFFER_SIZE) {
        Extent step = {extent.offset + done, bytes_min(extent.length - done, DISK_BUFFER_SIZE)};
        int r = disk_gate(disk, 0);
        if (r >= 0)
            r = disk_read(disk, step);
        if (r < 0)
            return r;
        for (uint64_t at = 0; at < step.length; at += disk->sector) {
            if (is_wiped(disk, disk->buffer + at))
                continue;
            _cleanup_free_ char *evidence =
                xasprintf("the sector at byte %" PRIu64 " was wiped, and now has data", step.offset + at);
            return refuse(disk->job, evidence);
        }
    }
    return 0;
}

/* Discarded blocks may read as anything, but every signature was erased before the discard began. */
static int check_no_signature(WipeJob *job)
{
    _cleanup_(finding_clear) Finding finding = content_check_blank(job->fd, &job->storage);
    if (verdict_is_data(finding.verdict))
        return refuse(job, finding.detail);
    return finding.verdict == VERDICT_OK ? 0 : job_end(job, finding_take(&finding));
}

/* A position of another method or size cannot be resumed from, but still tells what has been wiped. */
int resume_check(Disk *disk)
{
    const WipePosition *position = &disk->job->request->resume;
    uint64_t wiped = bytes_min(position->offset, disk->size);
    wiped -= wiped % disk->sector;
    if (wiped == 0)
        return 0;
    if (position->pass == PASS_DISCARD && position->method != WIPE_THIN_DISCARD)
        return check_no_signature(disk->job);

    int r = check_extent(disk, (Extent){0, bytes_min(wiped, START_LENGTH)});
    for (uint64_t i = 1; r >= 0 && wiped > START_LENGTH && i <= SAMPLE_COUNT; i++) {
        uint64_t end = wiped / SAMPLE_COUNT * i;
        r = check_extent(disk, (Extent){end - end % disk->sector - SAMPLE_LENGTH, SAMPLE_LENGTH});
    }
    return r;
}
