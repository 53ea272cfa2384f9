#include "agent/node/storage/wipes.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>

#include "agent/model/handle.h"
#include "agent/node/storage/encryption.h"
#include "agent/node/storage/live_entry.h"
#include "agent/node/storage/wipe_account.h"
#include "common/log.h"
#include "common/quantity.h"

#define REFUSED_RETRY_FIRST (200 * USEC_PER_MSEC)
#define REFUSED_RETRY_LIMIT (30 * USEC_PER_SEC)
#define FAILED_RETRY_FIRST (2 * USEC_PER_SEC)
#define FAILED_RETRY_LIMIT (10 * USEC_PER_MINUTE)

typedef struct WipeJob {
    Operation operation;
    Wipes *wipes;

    /* Fixed while it runs. */
    Record *record;
    char *path;
    WipePolicy policy;
    const char *method;
    VolumeMode mode;
    StorageKind kind;
    uint64_t size;
    KeyDrop key_drop; /* without `run` for storage that has no key */
    CryptVolume encrypted;

    /* Shared with the loop. */
    _Atomic(uint64_t) until;
    _Atomic(uint64_t) began; /* when the checks were passed */
    _Atomic(uint64_t) heard;
    _Atomic(uint64_t) done_before; /* UINT64_MAX until the first report */
    pthread_mutex_t position_lock;
    WipePosition position;

    WipeOutcome outcome;
    Finding finding;
    Fingerprint fingerprint;
    WipeAccount account;
} WipeJob;

typedef struct Wipe {
    WipeTask task;
    Operation *operation;
    bool named;
    WipeHistory history;
} Wipe;

static Wipe *wipe_at(const Wipes *wipes, size_t index)
{
    return (Wipe *)wipes->tasks[index];
}

static WipeSignal on_poll(void *userdata)
{
    WipeJob *job = userdata;
    uint64_t now = clock_now();
    uint64_t never = 0;

    job->heard = now;
    wipe_account_poll(&job->account);
    if (job->operation.progress.cancelled)
        return WIPE_STOP;
    if (atomic_compare_exchange_strong(&job->began, &never, now))
        log_message(LOG_INFO, job->record->name, "wiping %s (%s)%s", job->record->path, job->method,
                    job->record->position.size == job->size ? " from where it stopped" : "");
    return now < job->until ? WIPE_GO : WIPE_PAUSE;
}

static void on_writing(void *userdata)
{
    WipeJob *job = userdata;
    wipe_account_open(&job->account, job->wipes->host);
}

static void on_progress(void *userdata, uint64_t done_bytes, uint64_t total_bytes)
{
    WipeJob *job = userdata;
    uint64_t unset = UINT64_MAX;
    atomic_compare_exchange_strong(&job->done_before, &unset, done_bytes);
    job->operation.progress.done_bytes = done_bytes;
    job->operation.progress.total_bytes = total_bytes;
}

static void on_flushed(void *userdata, const WipePosition *position)
{
    WipeJob *job = userdata;
    pthread_mutex_lock(&job->position_lock);
    job->position = *position;
    pthread_mutex_unlock(&job->position_lock);
}

/* Without one the next inspection takes it, so a failure here is no failure of the wipe. */
static void take_fingerprint(WipeJob *job)
{
    _cleanup_(storage_clear) Storage storage = {0};
    _cleanup_close_ int fd =
        storage_open(job->wipes->host, job->path, &job->record->identity, O_RDONLY, &storage);
    if (fd >= 0) {
        Finding ignored = content_fingerprint(fd, &storage, &job->fingerprint);
        finding_clear(&ignored);
    }
}

static void wipe_work(Operation *operation)
{
    WipeJob *job = (WipeJob *)operation;
    const WipeRequest request = {
        .name = job->record->name,
        .path = job->path,
        .identity = &job->record->identity,
        .policy = &job->policy,
        .lock_dir = job->wipes->lock_dir,
        .root_state = job->record->root_state,
        .single_use = job->record->kind == KIND_POOL_VOLUME,
        .resume = job->record->position,
        .key_drop = job->key_drop.run ? &job->key_drop : NULL,
        .report = &job->account.erasure.report,
    };
    const WipeObserver observer = {.poll = on_poll,
                                   .writing = on_writing,
                                   .progress = on_progress,
                                   .flushed = on_flushed,
                                   .userdata = job};
    job->outcome = wipe_run(job->wipes->host, &request, &observer, &job->finding);
    if (job->outcome == WIPE_STOPPED || (job->outcome == WIPE_DONE && job->kind == STORAGE_DEVICE))
        take_fingerprint(job);
}

static Retry next_retry(const WipeTask *task, WipeOutcome outcome)
{
    unsigned failures = (task->outcome == outcome ? task->retry.failures : 0) + 1;
    if (outcome == WIPE_REFUSED)
        return (Retry){failures,
                       clock_now() + clock_backoff(failures, REFUSED_RETRY_FIRST, REFUSED_RETRY_LIMIT)};
    if (outcome == WIPE_FAILED)
        return (Retry){failures,
                       clock_now() + clock_backoff(failures, FAILED_RETRY_FIRST, FAILED_RETRY_LIMIT)};
    return (Retry){0};
}

static void wipe_done(Operation *operation)
{
    WipeJob *job = (WipeJob *)operation;
    WipeTask *task = &((Wipe *)operation->owner)->task;
    uint64_t elapsed = job->began ? clock_now() - job->began : 0;

    if (job->outcome == WIPE_DONE || job->outcome == WIPE_FAILED)
        metrics_count_wipe(job->wipes->metrics, job->mode, job->size, job->method,
                           job->outcome == WIPE_FAILED, elapsed);
    if (job->outcome == WIPE_DONE) {
        _cleanup_free_ char *took = duration_human(elapsed);
        log_message(LOG_INFO, job->record->name, "wiped %s in %s", job->record->path, took);
    }

    wipe_account_close(&job->account, &((Wipe *)operation->owner)->history, job->outcome, &job->finding,
                       elapsed);

    task->retry = next_retry(task, job->outcome);
    task->outcome = job->outcome;
    task->proof = job->account.erasure.report.only_key        ? PROOF_NOISE
                  : wipe_leaves_data(&job->policy, job->kind) ? PROOF_AS_IS
                                                              : PROOF_CLEAN;
    task->fingerprint = job->fingerprint;
    task->running = false;
    task->progress = (WipeStatus){0};
    task->position = job->outcome == WIPE_STOPPED ? job->position : (WipePosition){0};
    finding_clear(&task->finding);
    task->finding = job->finding;

    record_free(job->record);
    wipe_policy_clear(&job->policy);
    pthread_mutex_destroy(&job->position_lock);
    wipe_account_clear(&job->account);
    crypt_volume_clear(&job->encrypted);
    free(job->path);
    wake_up(&job->wipes->wake);
}

static void start(Wipes *wipes, Wipe *wipe, const Snapshot *snapshot, const Action *action)
{
    static const WipePolicy strongest_default = {.method = WIPE_ZERO};
    const Record *record = action->record;
    const Storage *storage = &action->entry->storage;
    WipePolicy chosen = action->class ? action->class->wipe : strongest_default;
    if (action->entry->pool_volume.fresh)
        chosen.method = WIPE_ZERO; /* there is nothing to shred */
    if (thin_link_id(record->path))
        chosen = (WipePolicy){.method = WIPE_THIN_DISCARD,
                              .verify = chosen.verify,
                              .deactivate_mappings = chosen.deactivate_mappings};
    const WipePolicy *policy = &chosen;

    if (wipe->task.epoch != record->epoch) {
        finding_clear(&wipe->task.finding);
        wipe->task = (WipeTask){.record_id = record->id, .epoch = record->epoch, .outcome = WIPE_STOPPED};
        wipe->history.last_failure = 0;
    }
    wipe->task.running = true;
    wipe->task.position = record->position;

    static const OperationType type = {sizeof(WipeJob), wipe_work, .finish = wipe_done};
    WipeJob *job = operation_new(&type, &wipe->operation, wipe);
    *job = (WipeJob){
        .operation = job->operation,
        .wipes = wipes,
        .record = record_copy(record),
        .path = xstrdup(action->entry->local_path),
        .policy = wipe_policy_copy(policy),
        .mode = action->pv      ? action->pv->mode
                : action->class ? entry_volume_mode(action->entry)
                                : VOLUME_MODE_FILESYSTEM,
        .kind = storage->kind,
        .size = storage->size,
        .until = action->until,
        .heard = clock_now(),
        .done_before = UINT64_MAX,
        .position_lock = PTHREAD_MUTEX_INITIALIZER,
        .position = record->position,
    };
    job->key_drop = encryption_key_drop(snapshot, ledger_file_content(wipes->ledger), wipes->inventory,
                                        action, &job->encrypted);
    const Erasure erasure = {.node_name = wipes->node_name,
                             .record = job->record,
                             .policy = &job->policy,
                             .by_key = job->key_drop.suffices,
                             .shared = action->entry->pool_volume.shared || !action->entry->from_pool};
    wipe_account_init(&job->account, &wipes->recorder, &erasure, action->entry, &wipe->history);
    job->method = erasure_requested_method(&job->account.erasure);
    live_entry_forget_inspection(live_entry_of(action->entry));
    operation_start(wipe->operation, wipes->workers);
}

static Wipe *obtain(Wipes *wipes, uint64_t record_id)
{
    for (size_t i = 0; i < wipes->count; i++)
        if (wipes->tasks[i]->record_id == record_id)
            return wipe_at(wipes, i);

    Wipe *wipe = xcalloc(1, sizeof *wipe);
    *ARRAY_APPEND(wipes->tasks, wipes->count) = &wipe->task;
    return wipe;
}

static bool is_obsolete(const WipeTask *task, const Ledger *ledger)
{
    const Record *record = ledger_find(ledger, task->record_id);
    return !task->running && !task->unrecorded && (!record || record->epoch != task->epoch);
}

void wipes_follow(Wipes *wipes, const Snapshot *snapshot, const Plan *plan)
{
    for (size_t i = 0; i < plan->action_count; i++) {
        const Action *action = &plan->actions[i];
        if (action->kind != ACTION_WIPE)
            continue;
        Wipe *wipe = obtain(wipes, action->record->id);
        wipe->named = true;
        if (wipe->operation)
            ((WipeJob *)wipe->operation)->until = action->until;
        else
            start(wipes, wipe, snapshot, action);
    }

    for (size_t i = wipes->count; i-- > 0;) {
        Wipe *wipe = wipe_at(wipes, i);
        if (!wipe->named)
            operation_cancel(wipe->operation);
        wipe->named = false;
        if (is_obsolete(&wipe->task, snapshot->ledger)) {
            finding_clear(&wipe->task.finding);
            free(wipe);
            wipes->tasks[i] = wipes->tasks[--wipes->count];
        }
    }
}

void wipes_describe(Wipes *wipes, Snapshot *snapshot)
{
    for (size_t i = 0; i < wipes->count; i++) {
        WipeJob *job = (WipeJob *)wipe_at(wipes, i)->operation;
        uint64_t began = job ? job->began : 0;
        bool one_long_step = job && job->kind == STORAGE_DEVICE && job->policy.method == WIPE_FORMAT;
        wipes->tasks[i]->heard = job && !one_long_step ? job->heard : 0;
        wipes->tasks[i]->unrecorded = recorder_obstacle(&wipes->recorder, wipe_at(wipes, i)->history.ticket);
        if (began == 0)
            continue;
        wipes->tasks[i]->progress = operation_status(&job->operation, job->method, job->done_before,
                                                     snapshot->now > began ? snapshot->now - began : 0);
        pthread_mutex_lock(&job->position_lock);
        wipes->tasks[i]->position = job->position;
        pthread_mutex_unlock(&job->position_lock);
    }
    snapshot->wipes = wipes->tasks;
    snapshot->wipe_count = wipes->count;
}

/* on_poll() sets `began` before it reads `until`, so a wipe either sees this or is seen to have begun. */
void wipes_hold_back(Wipes *wipes)
{
    for (size_t i = 0; i < wipes->count; i++) {
        WipeJob *job = (WipeJob *)wipe_at(wipes, i)->operation;
        if (job && job->began == 0) {
            job->until = 0;
            wake_up(&wipes->wake);
        }
    }
}

void wipes_nudge(Wipes *wipes)
{
    uint64_t soon = clock_now() + REFUSED_RETRY_FIRST;
    for (size_t i = 0; i < wipes->count; i++) {
        WipeTask *task = wipes->tasks[i];
        if (task->outcome == WIPE_REFUSED && task->retry.at > soon) {
            task->retry.at = soon;
            wake_up(&wipes->wake);
        }
    }
}

bool wipes_running(const Wipes *wipes)
{
    for (size_t i = 0; i < wipes->count; i++)
        if (wipes->tasks[i]->running)
            return true;
    return false;
}
