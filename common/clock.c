#include "common/clock.h"

#include <sys/random.h>
#include <systemd/sd-id128.h>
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

uint64_t clock_wall(void)
{
    return read_clock(CLOCK_REALTIME);
}

char *clock_format(uint64_t wall)
{
    char stamp[32];
    struct tm utc;
    time_t seconds = (time_t)(wall / USEC_PER_SEC);
    strftime(stamp, sizeof stamp, "%FT%TZ", gmtime_r(&seconds, &utc));
    return xstrdup(stamp);
}

uint64_t clock_parse(const char *text)
{
    struct tm utc = {0};
    time_t seconds = text && strptime(text, "%FT%T", &utc) ? timegm(&utc) : 0;
    return seconds > 0 ? (uint64_t)seconds * USEC_PER_SEC : 0;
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

uint32_t clock_boot(void)
{
    sd_id128_t boot = SD_ID128_NULL;
    sd_id128_get_boot(&boot);
    return (uint32_t)boot.qwords[0];
}

uint64_t moment_by_clock(const Moment *then, const Moment *now)
{
    uint64_t elapsed = now->uptime - then->uptime;
    if (then->boot != now->boot || now->uptime < then->uptime || elapsed >= now->wall)
        return then->wall;
    uint64_t wall = now->wall - elapsed;
    uint64_t step = wall > then->wall ? wall - then->wall : then->wall - wall;
    return step > USEC_PER_SEC ? wall : then->wall;
}
