#include "common/clock.h"

#include <sys/random.h>
#include <time.h>

#include "common/memory.h"

static uint64_t read_clock(clockid_t id)
{
    struct timespec now;
    clock_gettime(id, &now);
    return (uint64_t)now.tv_sec * USEC_PER_SEC + (uint64_t)now.tv_nsec / 1000;
}

uint64_t clock_now(void)
{
    return read_clock(CLOCK_MONOTONIC);
}

uint64_t clock_cpu(void)
{
    return read_clock(CLOCK_THREAD_CPUTIME_ID);
}

char *clock_timestamp(void)
{
    char stamp[32];
    struct tm utc;
    time_t now = time(NULL);
    strftime(stamp, sizeof stamp, "%FT%TZ", gmtime_r(&now, &utc));
    return xstrdup(stamp);
}

uint64_t clock_jitter(uint64_t span)
{
    uint64_t random = 0;
    if (getrandom(&random, sizeof random, GRND_NONBLOCK) != sizeof random)
        random = clock_now();
    return span + random % (span + 1);
}

uint64_t clock_backoff(unsigned failures, uint64_t first, uint64_t limit)
{
    uint64_t delay = first;
    for (unsigned i = 1; i < failures && delay < limit; i++)
        delay *= 2;
    return clock_jitter((delay < limit ? delay : limit) / 2);
}
