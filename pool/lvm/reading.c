/* Reads that vouch for a copy. They run without the group's lock. */
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>

#include "common/clock.h"
#include "discovery/path.h"
#include "pool/lvm/session.h"

#define ALIGNMENT 4096
#define SECTOR 512
#define SECTORS (POOL_GRAIN / SECTOR)

/* For a write of the tenant's to reach both places. */
#define COMPARE_ATTEMPTS 11
#define COMPARE_PAUSE_FIRST (2 * USEC_PER_MSEC)

typedef struct Range {
    int fd;
    char *node;
    uint64_t start;
    uint64_t size;
} Range;

/* The caller clears it also after a failure. */
static int range_open(Range *range, const Group *group, const ExtentRun *run, Error *error)
{
    const PhysicalVolume *pv = group_find_pv(group, run->disk);
    *range = (Range){.fd = pv->disk ? path_reopen(pv->disk->fd, O_RDONLY | O_DIRECT) : -1,
                     .node = pv->disk ? xstrdup(pv->disk->storage.node) : NULL,
                     .start = pv->start + run->start * group->extent_size,
                     .size = run->count * group->extent_size};
    return range->fd >= 0
               ? 0
               : error_say(error, ENODEV, "a disk of the volume group %s cannot be opened", group->name);
}

static void range_clear(Range *range)
{
    close_fd(&range->fd);
    free(range->node);
}

static uint8_t *new_buffer(void)
{
    return must(aligned_alloc(ALIGNMENT, POOL_GRAIN));
}

static int read_grain(const Range *range, uint64_t at, uint8_t *buffer, const PoolWork *work, Error *error)
{
    at += range->start;
    if (work->progress->cancelled)
        return error_say(error, ECANCELED, "the move was stopped");
    if (TEMP_FAILURE_RETRY(pread(range->fd, buffer, POOL_GRAIN, (off_t)at)) != (ssize_t)POOL_GRAIN)
        return error_say(error, EBADMSG, "%s cannot be read near byte %" PRIu64, range->node, at);
    return 0;
}

static int read_range(const Range *range, const PoolWork *work, Error *error)
{
    _cleanup_free_ uint8_t *buffer = new_buffer();
    int r = 0;
    for (uint64_t at = 0; r >= 0 && at < range->size; at += POOL_GRAIN) {
        r = read_grain(range, at, buffer, work, error);
        work->progress->done_bytes += POOL_GRAIN;
    }
    return r;
}

int session_read_through(Session *session, const PoolWork *work, const Extents *extents, Error *error)
{
    const Group *group = &session->group;
    _cleanup_free_ Range *ranges = NULL;
    size_t count = 0;
    int r = 0;
    work->progress->done_bytes = 0;
    work->progress->total_bytes = extents_total(extents) * group->extent_size;
    FOREACH_RUN(run, extents)
        r = r < 0 ? r : range_open(ARRAY_APPEND(ranges, count), group, run, error);

    session_end(session);
    for (size_t i = 0; i < count; i++) {
        r = r < 0 ? r : read_range(&ranges[i], work, error);
        range_clear(&ranges[i]);
    }
    return r < 0 ? r : session_begin(session, error);
}

typedef struct Comparison {
    Range old, new;
    uint8_t *old_bytes, *new_bytes, *new_before;
} Comparison;

static void comparison_clear(Comparison *comparison)
{
    range_clear(&comparison->old);
    range_clear(&comparison->new);
    free(comparison->old_bytes);
    free(comparison->new_bytes);
    free(comparison->new_before);
}

/* The tenant writes meanwhile, and to both places. So a sector is sound once the two have agreed, or the new
 * one has changed. */
static int compare_grain(const Comparison *c, uint64_t at, const PoolWork *work, Error *error)
{
    bool sound[SECTORS] = {0};
    for (unsigned attempt = 0; attempt < COMPARE_ATTEMPTS; attempt++) {
        int r = read_grain(&c->old, at, c->old_bytes, work, error);
        if (r < 0)
            return r;
        r = read_grain(&c->new, at, c->new_bytes, work, error);
        if (r < 0)
            return r == -EBADMSG ? -EIO : r;

        bool all = true;
        for (size_t i = 0; i < SECTORS; i++) {
            const uint8_t *sector = c->new_bytes + i * SECTOR;
            sound[i] |= memcmp(sector, c->old_bytes + i * SECTOR, SECTOR) == 0 ||
                        (attempt > 0 && memcmp(sector, c->new_before + i * SECTOR, SECTOR) != 0);
            all &= sound[i];
        }
        if (all)
            return 0;
        memcpy(c->new_before, c->new_bytes, POOL_GRAIN);
        usleep((useconds_t)(COMPARE_PAUSE_FIRST << attempt));
    }
    return error_say(error, EBADMSG, "%s was copied wrongly near byte %" PRIu64, c->old.node,
                     c->old.start + at);
}

int session_compare(Session *session, const PoolWork *work, const ExtentRun places[2], Error *error)
{
    _cleanup_(comparison_clear)
        Comparison comparison = {{.fd = -1}, {.fd = -1}, new_buffer(), new_buffer(), new_buffer()};
    int r = range_open(&comparison.old, &session->group, &places[0], error);
    if (r >= 0)
        r = range_open(&comparison.new, &session->group, &places[1], error);

    session_end(session);
    work->progress->done_bytes = 0;
    work->progress->total_bytes = comparison.old.size;
    for (uint64_t at = 0; r >= 0 && at < comparison.old.size; at += POOL_GRAIN) {
        r = compare_grain(&comparison, at, work, error);
        work->progress->done_bytes = at + POOL_GRAIN;
    }
    return r;
}
