#include "agent/node/storage/operation.h"

static void on_work(Job *job)
{
    Operation *operation = (Operation *)job;
    operation->type->run(operation);
}

static void on_overdue(Job *job)
{
    Operation *operation = (Operation *)job;
    if (operation->key)
        operation->type->overdue(operation);
}

static void on_done(Job *job)
{
    _cleanup_free_ Operation *operation = (Operation *)job;
    if (operation->key) {
        *operation->key = NULL;
        operation->type->finish(operation);
    }
    if (operation->type->clear)
        operation->type->clear(operation);
}

void *operation_new(const OperationType *type, Operation **key, void *owner)
{
    if (*key) {
        (*key)->wanted_again = true;
        return NULL;
    }
    *key = xcalloc(1, type->size);
    **key =
        (Operation){.job = {.work = on_work, .done = on_done, .overdue = type->overdue ? on_overdue : NULL},
                    .type = type,
                    .key = key,
                    .owner = owner};
    return *key;
}

void operation_start(Operation *operation, Workers *workers)
{
    workers_submit(workers, &operation->job);
}

void operation_cancel(Operation *operation)
{
    if (operation)
        operation->progress.cancelled = true;
}

void operation_abandon(Operation **key)
{
    operation_cancel(*key);
    if (*key)
        take_ptr(key)->key = NULL;
}

WipeStatus operation_status(const Operation *operation, const char *method, uint64_t done_before,
                            uint64_t elapsed)
{
    WipeStatus status = {.method = method,
                         .done_bytes = operation->progress.done_bytes,
                         .total_bytes = operation->progress.total_bytes,
                         .elapsed_usec = elapsed};
    if (elapsed > 0 && status.done_bytes > done_before)
        status.bytes_per_second =
            (uint64_t)((double)(status.done_bytes - done_before) * (double)USEC_PER_SEC / (double)elapsed);
    return status;
}
