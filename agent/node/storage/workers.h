/* Threads for whatever can hang on a sick disk. One that hangs stops counting, so it never holds up the rest.
 */
#pragma once

#include <systemd/sd-event.h>

#include "common/clock.h"
#include "common/error.h"

#define JOB_OVERDUE (10 * USEC_PER_SEC)

typedef struct Job Job;

/* The first member of a job's own struct. `work` runs on a thread and touches only that struct; the rest run
 * on the loop. */
struct Job {
    void (*work)(Job *job);
    void (*done)(Job *job);    /* frees the job */
    void (*overdue)(Job *job); /* once, after JOB_OVERDUE; NULL for a job that is expected to be long */

    Job *next;
    uint64_t started;
    bool slow;
    bool reported;
};

typedef struct Workers Workers;

/* Lives as long as the process, since a thread that is stuck in the kernel cannot be joined. */
int workers_new(sd_event *event, Workers **ret, Error *error);
void workers_submit(Workers *workers, Job *job);
sd_event *workers_event(const Workers *workers);
