#include "agent/node/storage/encryption.h"

#include <stdio.h>
#include <string.h>

#include "agent/model/handle.h"
#include "cleaner/lock.h"
#include "common/log.h"

/* No event tells that a key is back. */
#define RETRY_FIRST (200 * USEC_PER_MSEC)
#define RETRY_LIMIT (5 * USEC_PER_SEC)

typedef struct CryptJob {
    Operation operation;
    Host *host;
    const char *lock_dir;
    char *name;
    CryptStep step;
    CryptVolume volume;

    int result;
    Error error;
    Storage after;
} CryptJob;

KeyStore key_store_of(const Config *config)
{
    return (KeyStore){xstrdup(config->key_directory), text_list_copy(&config->master_key_files)};
}

static CryptVolume describe(const Config *config, const Record *record, const Entry *entry)
{
    CryptVolume volume = {.path = xstrdup(entry->local_path),
                          .identity = identity_copy(&entry->storage.identity),
                          .mode = record->encryption,
                          .keys = key_store_of(config),
                          .thin = thin_link_id(record->path) != NULL,
                          .discards = entry->class && entry->class->allow_discards};
    snprintf(volume.id, sizeof volume.id, "%s", record->key_id ? record->key_id : "");
    return volume;
}

static int on_key_drop(int fd, void *userdata, Error *error)
{
    return encrypted_erase(fd, userdata, error);
}

/* A copy of the disk needs the key still. And whoever gets a whole disk in plain expects no noise on it; a
 * pool zeroes its space by itself. A thin volume is discarded as well. */
KeyDrop encryption_key_drop(const Snapshot *snapshot, const Ledger *ledger, Inventory *inventory,
                            const Action *wipe, CryptVolume *ret)
{
    const Record *record = wipe->record;
    if (!record->key_id || ledger_shares_key(ledger, record) ||
        inventory_has_copy(inventory, record, snapshot->now))
        return (KeyDrop){0};
    *ret = describe(snapshot->config, record, wipe->entry);
    bool takes_noise = wipe->entry->from_pool || encryption_wanted(wipe->entry) != ENCRYPTION_NONE;
    return (KeyDrop){on_key_drop, ret, .suffices = record->only_ciphertext && takes_noise && !ret->thin};
}

static void add_disks(DiskList *disks, const Storage *storage)
{
    for (size_t i = 0; i < storage->disks.count; i++)
        disk_list_add(disks, &storage->disks.items[i]);
}

static int open_locked(CryptJob *job)
{
    _cleanup_(finding_clear) Finding finding = {0};
    _cleanup_close_ int lock = volume_lock_take(job->lock_dir, &job->volume.identity, &finding);
    if (lock >= 0)
        return encrypted_open(job->host, &job->volume, &job->error);
    return error_say(&job->error, finding.verdict == VERDICT_CLEANER_RUNNING ? EALREADY : EBUSY, "%s",
                     finding.detail);
}

static void job_work(Operation *operation)
{
    CryptJob *job = (CryptJob *)operation;
    job->result = job->step == CRYPT_OPEN     ? open_locked(job)
                  : job->step == CRYPT_ADJUST ? encrypted_adjust(job->host, &job->volume, &job->error)
                                              : mapping_close(job->volume.id, &job->error);
    storage_probe(job->host, job->volume.path, &job->after);
}

static void note_failure(CryptState *state, int fault, const char *message)
{
    state->fault = fault;
    text_set(&state->error, message);
    state->retry.failures++;
    state->retry.at = clock_now() + clock_backoff(state->retry.failures, RETRY_FIRST, RETRY_LIMIT);
}

static void job_overdue(Operation *operation)
{
    LiveEntry *live = operation->owner;
    _cleanup_free_ char *message =
        xasprintf("%s or the key directory does not answer", live->entry.local_path);
    note_failure(&live->entry.crypt, ETIMEDOUT, message);
    live_entry_tell_change(live);
}

/* A step that reports success in vain would otherwise be repeated without a pause. */
static bool took_effect(const CryptJob *job)
{
    const CryptMapping *mapping = &job->after.mapping;
    return job->step == CRYPT_CLOSE ? !mapping->node
                                    : mapping->ready && mapping->size == crypt_payload_size(job->after.size);
}

static void job_done(Operation *operation)
{
    CryptJob *job = (CryptJob *)operation;
    LiveEntry *live = operation->owner;
    CryptState *state = &live->entry.crypt;
    if (job->result >= 0 && !took_effect(job))
        job->result =
            error_say(&job->error, EAGAIN, "the mapping of %s has changed meanwhile", job->volume.path);

    state->running = false;
    live_entry_take_probe(live, &job->after);
    if (job->result < 0) {
        note_failure(state, -job->result, job->error.message);
        return;
    }
    if (job->step != CRYPT_ADJUST)
        log_message(LOG_INFO, job->name, "%s the encryption of %s",
                    job->step == CRYPT_OPEN ? "opened" : "closed", job->volume.path);
    text_set(&state->error, NULL);
    state->retry = (Retry){0};
    state->adjusted = true;
    state->discards = job->volume.discards;
}

static void job_clear(Operation *operation)
{
    CryptJob *job = (CryptJob *)operation;
    free(job->name);
    crypt_volume_clear(&job->volume);
    storage_clear(&job->after);
}

static void start(const Snapshot *snapshot, const Action *action)
{
    static const OperationType type = {sizeof(CryptJob), job_work, job_done, job_overdue, job_clear};
    LiveEntry *live = live_entry_of(action->entry);
    Entry *entry = &live->entry;
    CryptJob *job = operation_new(&type, &live->crypt, live);
    if (!job)
        return;

    job->host = live->context->host;
    job->lock_dir = live->context->lock_dir;
    job->name = xstrdup(action->name);
    job->step = action->step;
    job->volume = describe(snapshot->config, action->record, entry);
    job->volume.formatting = !action->may_format        ? FORMAT_NEVER
                             : entry->pool_volume.fresh ? FORMAT_FRESH
                                                        : FORMAT_IF_BLANK;
    if (entry->pool_volume.copy && !entry->pool_volume.fresh)
        job->volume.formatting = FORMAT_NEVER;
    else if (entry->pool_volume.copy)
        memcpy(job->volume.origin, entry->pool_volume.origin, sizeof job->volume.origin);
    if (action->step == CRYPT_CLOSE)
        memcpy(job->volume.id, entry->storage.mapping.id, sizeof job->volume.id);
    add_disks(&job->volume.disks, &entry->storage);
    for (size_t i = 0; class_spans_disks(entry->class) && i < snapshot->entry_count; i++)
        if (snapshot->entries[i]->pool && snapshot->entries[i]->class == entry->class)
            add_disks(&job->volume.disks, &snapshot->entries[i]->storage);

    CryptState *state = &entry->crypt;
    if (state->step != job->step || !text_equal(state->id, job->volume.id)) {
        free(state->error);
        *state = (CryptState){.step = job->step};
        memcpy(state->id, job->volume.id, sizeof state->id);
    }
    state->running = true;
    /* One that ran beside it would take the step for a user. */
    if (action->step != CRYPT_ADJUST)
        live_entry_forget_inspection(live);
    operation_start(live->crypt, live->context->workers);
}

typedef struct StrayJob {
    Job job;
    Host *host;
    char *id;
    Encryption mode;
    Error error;
} StrayJob;

static void stray_work(Job *job)
{
    StrayJob *stray = (StrayJob *)job;
    if (stray->mode == ENCRYPTION_EPHEMERAL)
        encrypted_close_unwritten(stray->host, stray->id, &stray->error);
    else
        mapping_close(stray->id, &stray->error);
}

static void stray_done(Job *job)
{
    _cleanup_free_ StrayJob *stray = (StrayJob *)job;
    if (stray->error.code == ENOTEMPTY)
        log_warning("%s; it stays open, so put its disk back in a class to keep or wipe that data",
                    stray->error.message);
    else if (stray->error.code)
        log_warning("%s; close it with `dmsetup remove`", stray->error.message);
    free(stray->id);
}

void encryption_act(Host *host, Workers *workers, const Snapshot *snapshot, const Ledger *ledger,
                    const Action *action)
{
    if (action->entry) {
        start(snapshot, action);
    } else if (!ledger_shares_key(ledger, action->record)) {
        StrayJob *stray = xcalloc(1, sizeof *stray);
        *stray = (StrayJob){.job = {.work = stray_work, .done = stray_done},
                            .host = host,
                            .id = xstrdup(action->record->key_id),
                            .mode = action->record->encryption};
        workers_submit(workers, &stray->job);
    }
}
