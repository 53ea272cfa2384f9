/* Slow work on a worker thread: a probe, an inspection, a listing, a wipe or a change to a pool.
 *
 * An operation's key is a pointer in its owner, which is set while it runs, so at most one runs for each.
 * None outlives the process, so each must be safe to repeat: the planner asks again until it sees the result.
 */
#pragma once

#include "agent/model/status.h"
#include "agent/node/storage/workers.h"
#include "common/progress.h"

typedef struct Operation Operation;

typedef struct OperationType {
    size_t size;                  /* of its own struct, which begins with an Operation */
    void (*run)(Operation *);     /* on a thread; touches only that struct */
    void (*finish)(Operation *);  /* on the loop, with the key free again */
    void (*overdue)(Operation *); /* once, after JOB_OVERDUE; NULL for work that is expected to be long */
    void (*clear)(Operation *);   /* frees what the struct holds; may be NULL */
} OperationType;

struct Operation {
    Job job;
    const OperationType *type;
    Operation **key;
    void *owner;
    bool wanted_again; /* it was asked for while it ran, so its result may be out of date */
    Progress progress;
};

/* A zeroed struct of the type, to be filled in and started; or NULL if one runs under that key. */
void *operation_new(const OperationType *type, Operation **key, void *owner);
void operation_start(Operation *operation, Workers *workers);

/* Asks it to stop at the next safe point. It still finishes. Accepts NULL. */
void operation_cancel(Operation *operation);

/* Cancels it and frees the key at once. The owner hears no more of it, and may go. */
void operation_abandon(Operation **key);

/* `done_before` is what an earlier run had done, which does not count for the rate. */
WipeStatus operation_status(const Operation *operation, const char *method, uint64_t done_before,
                            uint64_t elapsed);
