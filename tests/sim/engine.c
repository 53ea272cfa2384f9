#include "tests/sim/engine.h"

#include <inttypes.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>

#include "tests/sim/promises.h"

#define STEP_LIMIT 200000

typedef struct Pending {
    uint64_t time;
    uint64_t order;
    Step *step;
    void *argument;
    bool of_agent;
} Pending;

static struct {
    uint64_t seed;
    uint64_t random;
    uint64_t now;
    uint64_t scheduled;
    size_t count;
    Pending queue[4096];
    jmp_buf death;
} engine;

bool tracing;

void engine_reset(uint64_t seed, bool traced)
{
    engine.seed = seed;
    engine.random = seed * UINT64_C(0xd1342543de82ef95);
    engine.now = 1000 * USEC_PER_SEC;
    engine.scheduled = engine.count = 0;
    tracing = traced;
}

uint64_t engine_seed(void)
{
    return engine.seed;
}

static uint64_t random_next(void)
{
    uint64_t value = engine.random += UINT64_C(0x9e3779b97f4a7c15);
    value = (value ^ value >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    value = (value ^ value >> 27) * UINT64_C(0x94d049bb133111eb);
    return value ^ value >> 31;
}

unsigned random_below(size_t limit)
{
    return limit > 0 ? (unsigned)(random_next() % limit) : 0;
}

bool one_in(unsigned odds)
{
    return random_below(odds) == 0;
}

uint64_t random_span(uint64_t limit)
{
    limit >>= random_below(12);
    return random_next() % (limit + 1);
}

uint64_t random_lag(uint64_t limit)
{
    return random_span(one_in(6) ? limit : 5 * USEC_PER_MSEC);
}

STAND_IN(uint64_t, clock_now, void)
{
    return engine.now;
}

STAND_IN(uint64_t, clock_wall, void)
{
    return engine.now;
}

STAND_IN(uint64_t, clock_cpu, void)
{
    return 0;
}

STAND_IN(ssize_t, getrandom, void *bytes, size_t length, unsigned flags)
{
    for (size_t i = 0; i < length; i++)
        ((unsigned char *)bytes)[i] = (unsigned char)random_next();
    return (ssize_t)length;
}

static void schedule(Pending pending)
{
    if (engine.count == ARRAY_SIZE(engine.queue) || engine.scheduled == STEP_LIMIT)
        sim_fail("the agent never comes to rest");
    pending.order = engine.scheduled++;
    engine.queue[engine.count++] = pending;
}

void step_at(uint64_t time, Step *step, void *argument)
{
    schedule((Pending){.time = time, .step = step, .argument = argument});
}

void step_after(uint64_t delay, Step *step, void *argument)
{
    step_at(engine.now + delay, step, argument);
}

void agent_step_at(uint64_t time, Step *step, void *argument)
{
    schedule((Pending){.time = time, .step = step, .argument = argument, .of_agent = true});
}

void agent_step_after(uint64_t delay, Step *step, void *argument)
{
    agent_step_at(engine.now + delay, step, argument);
}

bool agent_awaits_other_than(Step *step)
{
    for (size_t i = 0; i < engine.count; i++)
        if (engine.queue[i].of_agent && engine.queue[i].step != step)
            return true;
    return false;
}

void steps_cancel(const void *argument)
{
    for (size_t i = engine.count; i-- > 0;)
        if (engine.queue[i].argument == argument)
            engine.queue[i] = engine.queue[--engine.count];
}

void engine_kill_agent(void)
{
    for (size_t i = engine.count; i-- > 0;)
        if (engine.queue[i].of_agent)
            engine.queue[i] = engine.queue[--engine.count];
    longjmp(engine.death, 1);
}

static bool run_next(uint64_t end)
{
    Pending *first = engine.queue;
    for (Pending *other = first + 1; other < engine.queue + engine.count; other++)
        if (other->time < first->time || (other->time == first->time && other->order < first->order))
            first = other;
    if (engine.count == 0 || first->time > end)
        return false;

    Pending due = *first;
    *first = engine.queue[--engine.count];
    engine.now = due.time > engine.now ? due.time : engine.now + 1;
    promises_check();
    due.step(due.argument);
    return true;
}

void engine_run_for(uint64_t span)
{
    const uint64_t end = engine.now + span;
    setjmp(engine.death);
    while (run_next(end))
        continue;
    if (engine.now < end)
        engine.now = end;
    promises_check();
}

static void print_line(const char *prefix, const char *format, va_list arguments) _printf_(2, 0);

static void print_line(const char *prefix, const char *format, va_list arguments)
{
    printf("%5" PRIu64 ".%06" PRIu64 " %s", engine.now / USEC_PER_SEC, engine.now % USEC_PER_SEC, prefix);
    vprintf(format, arguments);
    putchar('\n');
    fflush(stdout);
}

void trace_line(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    print_line("", format, arguments);
    va_end(arguments);
}

void sim_fail(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    if (tracing)
        print_line("BROKEN: ", format, arguments);
    va_end(arguments);
    _exit(EXIT_FAILURE);
}
