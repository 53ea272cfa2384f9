/* Simulated time and chance. Everything that happens is a step in one queue, so a seed replays exactly. */
#pragma once

#include "common/clock.h"
#include "common/text.h"

typedef void Step(void *argument);

/* Declares and defines the stand-in that the linker puts in place of a function listed in `wrapped`. */
#define STAND_IN(type, name, ...) \
    type __wrap_##name(__VA_ARGS__); \
    type __wrap_##name(__VA_ARGS__)

void engine_reset(uint64_t seed, bool tracing);
void engine_run_for(uint64_t span);

void step_at(uint64_t time, Step *step, void *argument);
void step_after(uint64_t delay, Step *step, void *argument);

/* These steps die with the agent. */
void agent_step_at(uint64_t time, Step *step, void *argument);
void agent_step_after(uint64_t delay, Step *step, void *argument);

/* Whether anything but a step of that sort is on its way to the agent. */
bool agent_awaits_other_than(Step *step);
void steps_cancel(const void *argument);

/* Drops the agent's steps, and the rest of the present step. */
_Noreturn void engine_kill_agent(void);

uint64_t engine_seed(void);
unsigned random_below(size_t limit);
bool one_in(unsigned odds);

/* Up to `limit`, and as likely to be in one order of magnitude as in another. */
uint64_t random_span(uint64_t limit);

/* Mostly a moment, and now and then up to `limit`. */
uint64_t random_lag(uint64_t limit);

extern bool tracing;
void trace_line(const char *format, ...) _printf_(1, 2);
#define trace(...) (tracing ? trace_line(__VA_ARGS__) : (void)0)

_Noreturn void sim_fail(const char *format, ...) _printf_(1, 2);
