#pragma once

#include <stdint.h>

#define USEC_PER_MSEC UINT64_C(1000)
#define USEC_PER_SEC UINT64_C(1000000)
#define USEC_PER_MINUTE (60 * USEC_PER_SEC)

/* Drivers, udev and mounts may take until this clock_now() to bring up what was there at power-on. */
#define BOOT_TIME (90 * USEC_PER_SEC)

/* Microseconds on CLOCK_MONOTONIC. */
uint64_t clock_now(void);

/* Microseconds of processor time that this thread has used. */
uint64_t clock_cpu(void);

/* Microseconds since 1970. It outlasts a reboot, but can jump. */
uint64_t clock_wall(void);

/* A clock_wall() time as Kubernetes writes it, for the caller to free; and back, which gives 0 for other
 * text. */
char *clock_format(uint64_t wall);
uint64_t clock_parse(const char *text);

/* A random span between `span` and its double, so that a fleet never acts in step. */
uint64_t clock_jitter(uint64_t span);

/* The jittered delay after `failures` failures in a row: about `first`, doubling up to `limit`. */
uint64_t clock_backoff(unsigned failures, uint64_t first, uint64_t limit);

typedef struct Retry {
    unsigned failures;
    uint64_t at;
} Retry;

/* Differs from one boot of the machine to the next. */
uint32_t clock_boot(void);

/* A time that is to outlast both a reboot and a step of the clock. */
typedef struct Moment {
    uint64_t wall;
    uint32_t boot;
    uint64_t uptime; /* by clock_now() */
} Moment;

/* When that was, by the wall clock as it is set now. */
uint64_t moment_by_clock(const Moment *then, const Moment *now);
