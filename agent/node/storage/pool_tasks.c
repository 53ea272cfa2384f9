/* Runs the tasks that a plan names, and stops the rest. */
#include "agent/node/storage/pool_parts.h"

#include "cleaner/wipe.h"
#include "common/log.h"
#include "common/quantity.h"

#define RETRY_FIRST USEC_PER_SEC
#define RETRY_LIMIT (5 * USEC_PER_MINUTE)

typedef struct Task {
    TaskState state;
    Pool *pool;
    Operation *operation;
    uint64_t started;
} Task;

typedef struct TaskJob {
    Operation operation;
    Host *host;
    const char *lock_dir;
    PoolRequest request;
    PoolTask task;
    WipePolicy policy;
    char *path; /* these five are for TASK_MKFS */
    char *key_id;
    Identity identity;
    char *fs_type;
    TextList mkfs_options;

    int guard;
    int result;
    Error error;
} TaskJob;

static Task *task_at(const Pool *pool, size_t index)
{
    return (Task *)pool->tasks.items[index];
}

static WipeSignal on_poll(void *userdata)
{
    const TaskJob *job = userdata;
    return job->operation.progress.cancelled ? WIPE_STOP : WIPE_GO;
}

static void on_progress(void *userdata, uint64_t done_bytes, uint64_t total_bytes)
{
    TaskJob *job = userdata;
    job->operation.progress.done_bytes = done_bytes;
    job->operation.progress.total_bytes = total_bytes;
}

static void on_flushed(void *userdata, const WipePosition *position)
{
}

static int zero(const PoolWork *work, const Storage *device, Error *error)
{
    TaskJob *job = work->userdata;
    _cleanup_free_ char *name = pool_volume_name(&job->task.volume);
    const WipeRequest request = {.name = name,
                                 .path = device->node,
                                 .identity = &device->identity,
                                 .policy = &job->policy,
                                 .lock_dir = job->lock_dir};
    _cleanup_(finding_clear) Finding finding = {0};
    WipeOutcome outcome = wipe_run(
        job->host, &request, &(WipeObserver){on_poll, on_progress, on_flushed, .userdata = job}, &finding);
    if (outcome == WIPE_STOPPED)
        return error_say(error, ECANCELED, "the zeroing was stopped");
    return outcome == WIPE_DONE ? 0 : error_say(error, EIO, "%s", finding.detail);
}

static void job_work(Operation *operation)
{
    TaskJob *job = (TaskJob *)operation;
    const PoolWork work = {.task = job->task,
                           .progress = &operation->progress,
                           .guard = &job->guard,
                           .zero = zero,
                           .userdata = job,
                           .path = job->path,
                           .identity = &job->identity,
                           .key_id = job->key_id,
                           .fs_type = job->fs_type,
                           .mkfs_options = &job->mkfs_options};
    job->result = pool_work(job->host, &job->request, &work, &job->error);
}

static void tell_of(const TaskJob *job)
{
    _cleanup_free_ char *name = pool_volume_name(&job->task.volume);
    _cleanup_free_ char *size = quantity_human(job->task.size);
    PoolTaskKind kind = job->task.kind;
    if (job->result < 0 && job->result != -ECANCELED)
        log_message(LOG_WARNING, kind == TASK_TIDY ? NULL : name, "%s", job->error.message);
    else if (job->result >= 0 && kind == TASK_GROW)
        log_message(LOG_INFO, name, "grew it to %s", size);
    else if (job->result >= 0 && kind == TASK_MOVE)
        log_message(LOG_INFO, name, "moved it off %s", job->request.path);
    else if (job->result >= 0 && kind == TASK_MKFS)
        log_message(LOG_INFO, name, "made a filesystem (%s)", job->fs_type);
}

static void job_done(Operation *operation)
{
    TaskJob *job = (TaskJob *)operation;
    Task *task = operation->owner;
    TaskState *state = &task->state;
    bool failed = job->result < 0 && job->result != -ECANCELED;
    tell_of(job);

    /* Also after a success, so that one which achieves nothing is not repeated without a pause. */
    state->retry.failures++;
    state->retry.at = clock_now() + clock_backoff(state->retry.failures, RETRY_FIRST, RETRY_LIMIT);
    state->running = false;
    state->damaged = job->result == -EBADMSG;
    state->progress = (WipeStatus){0};
    text_set(&state->error, failed ? job->error.message : NULL);

    pool_keep_guard(task->pool, &job->guard);
    volumes_probe(task->pool, state->task.kind == TASK_TIDY ? NULL : state->task.volume.id);
    pool_look(task->pool, true);
    wake_up(&task->pool->context.wake);
}

static void job_clear(Operation *operation)
{
    TaskJob *job = (TaskJob *)operation;
    close_fd(&job->guard);
    request_clear(&job->request);
    free(job->path);
    identity_clear(&job->identity);
    free(job->key_id);
    free(job->fs_type);
    text_list_clear(&job->mkfs_options);
}

static void start(Pool *pool, Task *task, const TaskOrder *order)
{
    static const OperationType type = {sizeof(TaskJob), job_work, job_done, .clear = job_clear};
    const WipePolicy *policy = &pool_class(pool)->wipe;
    task->state.running = true;
    task->state.disk = order->pool;
    task->started = clock_now();

    TaskJob *job = operation_new(&type, &task->operation, task);
    *job = (TaskJob){
        .operation = job->operation,
        .host = pool->context.host,
        .lock_dir = pool->context.lock_dir,
        .request = request_make(pool, disk_of(order->pool)),
        .task = order->task,
        .policy = {.method = WIPE_ZERO,
                   .verify = policy->verify,
                   .rate_limit = policy->rate_limit,
                   .deactivate_mappings = policy->deactivate_mappings},
        .guard = -1,
    };
    if (order->volume) {
        job->path = xstrdup(order->volume->local_path);
        job->identity = identity_copy(&order->volume->storage.identity);
        job->key_id = order->volume->storage.mapping.node ? xstrdup(order->volume->storage.mapping.id) : NULL;
        const ClassConfig *class = pool_class(pool);
        job->fs_type = xstrdup(*job->task.volume.fs_type ? job->task.volume.fs_type : class->fs_type);
        if (text_equal(job->fs_type, class->fs_type))
            job->mkfs_options = text_list_copy(&class->mkfs_options);
    }
    operation_start(task->operation, pool->context.workers);
}

static void remove_at(Pool *pool, size_t index)
{
    Task *task = task_at(pool, index);
    operation_abandon(&task->operation);
    free(task->state.error);
    free(task);
    pool->tasks.items[index] = pool->tasks.items[--pool->tasks.count];
}

static Task *find(const Pool *pool, const char *id)
{
    for (size_t i = 0; i < pool->tasks.count; i++)
        if (text_equal(pool->tasks.items[i]->task.volume.id, id))
            return task_at(pool, i);
    return NULL;
}

static void follow_order(Pool *pool, const TaskOrder *order)
{
    Task *task = find(pool, order->task.volume.id);
    const Task *tidying = find(pool, "");
    bool alone = order->task.kind == TASK_TIDY ? !tasks_running(pool) : !tidying || !tidying->operation;
    if (task && task->operation)
        return;
    if (!order->may_start || !alone || pool_is_changing(pool) || pool->behind)
        return;
    if (!task) {
        task = xcalloc(1, sizeof *task);
        *task = (Task){.state.task = order->task, .pool = pool};
        *ARRAY_APPEND(pool->tasks.items, pool->tasks.count) = &task->state;
    }
    start(pool, task, order);
}

static bool is_named(const Pool *pool, const Task *task, const Plan *plan)
{
    for (size_t i = 0; i < plan->task_count; i++)
        if (disk_of(plan->tasks[i].pool)->pool == pool && task_order_is(&plan->tasks[i], &task->state))
            return true;
    return false;
}

void tasks_follow(Pool *pool, const Plan *plan)
{
    for (size_t i = pool->tasks.count; i-- > 0;) {
        Task *task = task_at(pool, i);
        if (is_named(pool, task, plan))
            continue;
        if (task->operation)
            operation_cancel(task->operation);
        else if (!pool->behind)
            remove_at(pool, i);
    }
    for (size_t i = 0; i < plan->task_count; i++)
        if (disk_of(plan->tasks[i].pool)->pool == pool)
            follow_order(pool, &plan->tasks[i]);
}

void tasks_refresh(Pool *pool, uint64_t now)
{
    static const char *const methods[] = {
        [TASK_GROW] = "Grow", [TASK_MOVE] = "Move", [TASK_REBUILD] = "Rebuild"};
    for (size_t i = 0; i < pool->tasks.count; i++) {
        Task *task = task_at(pool, i);
        if (!task->operation || task->operation->progress.total_bytes == 0)
            continue;

        /* Each of its phases counts from zero. */
        if (task->operation->progress.done_bytes < task->state.progress.done_bytes)
            task->started = now;
        task->state.progress = operation_status(task->operation, methods[task->state.task.kind], 0,
                                                now > task->started ? now - task->started : 0);
    }
}

bool tasks_running(const Pool *pool)
{
    for (size_t i = 0; i < pool->tasks.count; i++)
        if (task_at(pool, i)->operation)
            return true;
    return false;
}

/* One that runs keeps its place until it has ended, so that no second one starts for its volume. */
void tasks_drop(Pool *pool, const Entry *disk)
{
    for (size_t i = pool->tasks.count; i-- > 0;) {
        Task *task = task_at(pool, i);
        if (task->state.disk == disk)
            task->state.disk = NULL;
        if (pool->disk_count == 0)
            remove_at(pool, i);
    }
}
