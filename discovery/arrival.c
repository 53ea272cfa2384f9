#include "discovery/arrival.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <time.h>

#include "common/clock.h"
#include "common/map.h"
#include "discovery/loop.h"

typedef struct Arrival {
    char *key;
    uint64_t appeared;
} Arrival;

struct Arrivals {
    Cached cached; /* its stamp is when the listing began */
    Map by_key;
    Arrivals *previous;
};

static void arrivals_destroy(void *cached)
{
    Arrivals *arrivals = cached;
    MAP_FOREACH(Arrival, arrival, &arrivals->by_key) {
        free(arrival->key);
        free(arrival);
    }
    map_clear(&arrivals->by_key);
    cached_unref(arrivals->previous);
}

Arrivals *arrivals_begin(Host *host)
{
    Arrivals *previous = host_recall(host, CACHE_ARRIVALS);
    Arrivals *arrivals = cached_new(sizeof *arrivals, clock_now(), arrivals_destroy);
    arrivals->previous = previous;
    return arrivals;
}

/* When a file came to be, as clock_now() would have said. One that cannot tell counts as new. */
static uint64_t creation_time(const char *path)
{
    uint64_t now = clock_now();
    struct statx status;
    struct timespec wall;
    if (statx(AT_FDCWD, path, 0, STATX_BTIME | STATX_CTIME, &status) < 0 ||
        clock_gettime(CLOCK_REALTIME, &wall) < 0)
        return now;

    struct statx_timestamp born = status.stx_mask & STATX_BTIME ? status.stx_btime : status.stx_ctime;
    int64_t age =
        (wall.tv_sec - born.tv_sec) * (int64_t)USEC_PER_SEC + (wall.tv_nsec - (int64_t)born.tv_nsec) / 1000;
    return age < 0 ? now : (uint64_t)age < now ? now - (uint64_t)age : 0;
}

static uint64_t estimate(const Block *block, const char *udev_usec)
{
    /* A loop device's node and udev record outlive its files. Sysfs dates a directory from the first look at
     * it, which can only make the device seem younger than it is. */
    if (block_is_loop(block)) {
        _cleanup_free_ char *path = path_join(block->directory, "loop");
        return creation_time(path);
    }
    return udev_usec ? strtoull(udev_usec, NULL, 10) : creation_time(block->node);
}

uint64_t arrivals_note(Arrivals *arrivals, const Block *block, const char *udev_usec)
{
    uint64_t sequence = 0, start = 0;
    block_sequence(block, &sequence, NULL);
    if (block->is_partition)
        block_read_number(block, "start", &start, NULL);
    _cleanup_free_ char *key = xasprintf("%s/%" PRIu64 "@%" PRIu64, block->name, sequence, start);

    const Arrivals *previous = arrivals->previous;
    const Arrival *known = map_get(&arrivals->by_key, key);
    if (known)
        return known->appeared;
    known = previous ? map_get(&previous->by_key, key) : NULL;

    uint64_t appeared = known ? known->appeared : estimate(block, udev_usec);
    if (!known && previous && appeared < previous->cached.stamp)
        appeared = clock_now();
    if (!previous && appeared < BOOT_TIME)
        appeared = 0;

    Arrival *arrival = xcalloc(1, sizeof *arrival);
    *arrival = (Arrival){take_ptr(&key), appeared};
    map_put(&arrivals->by_key, arrival->key, arrival);
    return appeared;
}

void arrivals_commit(Arrivals *arrivals, Host *host)
{
    cached_unref(take_ptr(&arrivals->previous));
    host_remember(host, CACHE_ARRIVALS, arrivals);
}
