#include "agent/node/storage/pool_site.h"

#include <string.h>

#include "common/log.h"
#include "common/quantity.h"
#include "common/timer.h"
#include "discovery/note.h"
#include "pool/pool.h"

#define RETRY_FIRST (500 * USEC_PER_MSEC)
#define RETRY_LIMIT (5 * USEC_PER_MINUTE)
#define REFUSED_RETRY (2 * USEC_PER_SEC)
#define GUARD_TIME (2 * USEC_PER_SEC) /* for udev to have dealt with a write */

typedef struct PoolJob PoolJob;

typedef struct Pool {
    PoolView view;
    Site *site;
    SiteContext context; /* of its volumes */
    char *directory;
    Site **volumes;
    size_t volume_count;

    PoolJob *job;
    PoolOp *ops; /* for the next job */
    size_t op_count;
    uint32_t owner;
    bool look_wanted;

    int guard;
    sd_event_source *timer; /* closes the guard, and looks again after a failure */
} Pool;

/* A job outlives a pool that is freed meanwhile; its `pool` is then NULL. */
struct PoolJob {
    Job job;
    Pool *pool;
    Host *host;
    char *path;
    Identity identity;
    bool quota;
    uint32_t owner;
    PoolOp *ops;
    size_t op_count;
    bool outdated; /* the storage has changed since it began */

    int guard;
    int change_result;
    int read_result;
    Error error;
    PoolLayout layout;
};

static void run_next(Pool *pool);

static Pool *pool_of(const Entry *entry)
{
    return (Pool *)entry->pool;
}

static void look(Pool *pool)
{
    pool->look_wanted = true;
    run_next(pool);
}

/* A kernel name may have gone to other storage since the layout was read. */
static bool is_proven(const Pool *pool, const Entry *entry)
{
    const Identity *whole = &pool->site->entry.storage.identity;
    const Storage *storage = &entry->storage;
    const char *own_mark = pool->view.layout.partitioned ? entry->volume.uuid : entry->volume.id;
    const char *text =
        storage->kind == STORAGE_TREE ? storage->identity.attachment : storage->identity.primary;
    return whole->kind != IDENTITY_NONE && text_list_contains(&storage->beneath, identity_key(whole)) &&
           text && strstr(text, own_mark) && storage->size == entry->volume.size;
}

static void on_volume_probed(Site *site, bool changed, void *userdata)
{
    Pool *pool = userdata;
    Entry *entry = &site->entry;
    entry->selected = is_proven(pool, entry);
    if (entry->selected)
        return;

    if (entry->storage.identity.kind != IDENTITY_NONE) {
        storage_clear(&entry->storage);
        entry->storage.finding =
            finding_make(VERDICT_REPLACED, "%s is not the volume that its pool lists", entry->local_path);
    } else if (changed) {
        look(pool);
    }
}

static Site *take_volume(Pool *pool, const PoolMember *member)
{
    for (size_t i = 0; i < pool->volume_count; i++) {
        const Entry *entry = pool->volumes[i] ? &pool->volumes[i]->entry : NULL;
        if (entry && text_equal(entry->local_path, member->path) &&
            text_equal(entry->volume.id, member->volume.id) &&
            text_equal(entry->volume.uuid, member->volume.uuid))
            return take_ptr(&pool->volumes[i]);
    }
    return NULL;
}

static Site *new_volume(Pool *pool, const PoolMember *member)
{
    const char *id = member->volume.id;
    Site *site = site_new(&pool->context, ORIGIN_POOL, pool->site->entry.class, member->path);
    site->entry.carved_from = &pool->site->entry;
    site->entry.name = xasprintf(CARVED_PREFIX "%s", id);
    site->entry.linked = pool->view.layout.partitioned;
    site->entry.path = site->entry.linked ? path_join(pool->directory, site->entry.name)
                                          : xasprintf("%s/%s/" CARVED_DATA, pool->directory, id);
    return site;
}

static void follow_layout(Pool *pool)
{
    const PoolLayout *layout = &pool->view.layout;
    Site **volumes = NULL;
    size_t count = 0;

    for (size_t i = 0; i < layout->member_count; i++) {
        const PoolMember *member = &layout->members[i];
        if (!member->path)
            continue;
        Site *site = take_volume(pool, member);
        site = site ? site : new_volume(pool, member);
        site->entry.volume = member->volume;
        if (!site->entry.selected || site->entry.storage.finding.verdict != VERDICT_OK)
            site_probe(site);
        *ARRAY_APPEND(volumes, count) = site;
    }

    for (size_t i = 0; i < pool->volume_count; i++)
        if (pool->volumes[i])
            site_free(pool->volumes[i]);
    free(pool->volumes);
    pool->volumes = volumes;
    pool->volume_count = count;
}

static void job_work(Job *base)
{
    PoolJob *job = (PoolJob *)base;
    const PoolRequest request = {job->path, &job->identity, job->quota, job->owner};
    if (job->op_count > 0)
        job->change_result =
            pool_change(job->host, &request, job->ops, job->op_count, &job->guard, &job->error);
    job->read_result =
        pool_read(job->host, &request, &job->layout, job->change_result < 0 ? NULL : &job->error);
}

static void job_overdue(Job *base)
{
    PoolJob *job = (PoolJob *)base;
    if (!job->pool)
        return;
    PoolView *view = &job->pool->view;
    free(view->error);
    view->error = xasprintf("%s does not answer", job->path);
    view->known = view->unreadable = true;
    wake_up(&job->pool->context.wake);
}

static void note_refusal(Pool *pool, const PoolOp *op)
{
    for (size_t i = 0; i < pool->volume_count; i++) {
        Entry *entry = &pool->volumes[i]->entry;
        if (!text_equal(entry->volume.id, op->volume.id))
            continue;
        finding_clear(&entry->refusal);
        entry->refusal = op->refusal == EBUSY
                             ? finding_make(VERDICT_BUSY, "%s is still open", entry->local_path)
                             : finding_make(VERDICT_FILES, "%s has files", entry->local_path);
        entry->settled = clock_now() + REFUSED_RETRY;
        entry->inspection.stale = true;
    }
}

static void tell_of(Pool *pool, const PoolJob *job, const PoolOp *op)
{
    _cleanup_free_ char *name = xasprintf(CARVED_PREFIX "%s", op->volume.id);
    _cleanup_free_ char *size = quantity_human(op->volume.size);

    if (op->refusal != 0)
        note_refusal(pool, op);
    else if (op->kind == POOL_FORMAT || op->kind == POOL_ADOPT)
        log_info("%s is now a pool of the class %s", job->path, pool->site->class_name);
    else if (op->kind == POOL_MEND)
        log_info("brought the pool %s back in order", job->path);
    else if (op->kind == POOL_CARVE)
        log_message(LOG_INFO, name, "carved %s from %s", size, job->path);
    else if (op->kind == POOL_FREE)
        log_message(LOG_INFO, name, "gave %s back to %s", size, job->path);
}

static void take_outcome(Pool *pool, PoolJob *job)
{
    PoolView *view = &pool->view;
    uint64_t now = clock_now();

    /* A change that reports success and leaves the damage would otherwise be repeated without a pause. */
    if (job->op_count > 0 && job->ops[0].kind == POOL_MEND && job->change_result >= 0 && job->layout.damaged)
        job->change_result = error_say(&job->error, EIO, "%s does not keep what is written to it", job->path);

    if (job->change_result < 0 || job->read_result < 0) {
        text_set(&view->error, job->error.message);
        view->retry.failures++;
        view->retry.at = now + clock_backoff(view->retry.failures, RETRY_FIRST, RETRY_LIMIT);
    } else if (job->op_count > 0 || view->unreadable) {
        text_set(&view->error, NULL);
        view->retry = (Retry){0};
    } else if (now >= view->retry.at) {
        text_set(&view->error, NULL);
    }
    if (job->guard >= 0 || view->error) {
        uint64_t until_retry = view->retry.at > now ? view->retry.at - now : 0;
        oneshot_arm(pool->timer, job->guard >= 0 || pool->guard >= 0 ? GUARD_TIME : until_retry);
    }
    for (size_t i = 0; job->change_result >= 0 && i < job->op_count; i++)
        tell_of(pool, job, &job->ops[i]);

    /* Volumes stay as last seen while the pool cannot be read. */
    view->known = true;
    view->unreadable = job->read_result < 0;
    if (view->unreadable)
        return;
    layout_clear(&view->layout);
    view->layout = job->layout;
    job->layout = (PoolLayout){0};
    follow_layout(pool);
}

static void job_done(Job *base)
{
    _cleanup_free_ PoolJob *job = (PoolJob *)base;
    Pool *pool = job->pool;
    if (pool && !job->outdated) {
        take_outcome(pool, job);
        if (job->guard >= 0)
            pool->guard = take_fd(&job->guard);
    }
    close_fd(&job->guard);
    layout_clear(&job->layout);
    identity_clear(&job->identity);
    free(job->ops);
    free(job->path);
    if (!pool)
        return;

    pool->job = NULL;
    run_next(pool);
    wake_up(&pool->context.wake);
}

static void run_next(Pool *pool)
{
    const Entry *entry = &pool->site->entry;
    if (pool->job)
        return;
    if (entry->storage.finding.verdict != VERDICT_OK || !entry->probed) {
        pool->op_count = 0;
        pool->view.busy = false;
        return;
    }
    pool->view.busy = pool->op_count > 0;
    if (!pool->view.busy && !pool->look_wanted)
        return;

    if (pool->view.busy)
        close_fd(&pool->guard);
    pool->look_wanted = false;
    pool->job = xcalloc(1, sizeof *pool->job);
    *pool->job = (PoolJob){
        .job = {.work = job_work, .done = job_done, .overdue = job_overdue},
        .pool = pool,
        .host = pool->context.host,
        .path = xstrdup(entry->local_path),
        .identity = identity_copy(&entry->storage.identity),
        .quota = entry->class->quota,
        .owner = pool->owner,
        .ops = take_ptr(&pool->ops),
        .op_count = pool->op_count,
        .guard = -1,
    };
    pool->op_count = 0;
    workers_submit(pool->context.workers, &pool->job->job);
}

static int on_timer(sd_event_source *source, uint64_t time, void *userdata)
{
    Pool *pool = userdata;
    uint64_t now = clock_now();
    close_fd(&pool->guard);
    if (pool->view.error && now < pool->view.retry.at)
        oneshot_arm(pool->timer, pool->view.retry.at - now);
    else if (pool->view.error)
        look(pool);
    return 0;
}

void pool_site_attach(Site *site, const char *directory)
{
    Pool *pool = xcalloc(1, sizeof *pool);
    *pool = (Pool){.site = site, .context = *site->context, .directory = xstrdup(directory), .guard = -1};
    pool->context.probed = on_volume_probed;
    pool->context.userdata = pool;
    pool->timer = oneshot_new(workers_event(pool->context.workers), on_timer, pool);
    site->entry.pool = &pool->view;
}

static void forget_layout(Pool *pool)
{
    layout_clear(&pool->view.layout);
    follow_layout(pool);
    close_fd(&pool->guard);
}

void pool_site_detach(Site *site)
{
    Pool *pool = pool_of(&site->entry);
    if (!pool)
        return;
    if (pool->job)
        pool->job->pool = NULL;
    forget_layout(pool);
    sd_event_source_disable_unref(pool->timer);
    free(pool->view.error);
    free(pool->directory);
    free(pool->ops);
    free(pool);
    site->entry.pool = NULL;
}

/* What was read, or is about to be done, is of other storage. */
static void start_over(Pool *pool)
{
    if (pool->job)
        pool->job->outdated = true;
    pool->op_count = 0;
    pool->view.known = false;
    pool->view.retry = (Retry){0};
}

void pool_site_probed(Site *site, bool changed)
{
    Pool *pool = pool_of(&site->entry);
    if (!pool)
        return;
    if (changed)
        start_over(pool);
    if (site->entry.storage.identity.kind == IDENTITY_NONE)
        forget_layout(pool);
    for (size_t i = 0; changed && i < pool->volume_count; i++)
        site_probe(pool->volumes[i]);
    look(pool);
}

void pool_site_notice(Site *site, const Change *change)
{
    Pool *pool = pool_of(&site->entry);
    for (size_t i = 0; pool && i < pool->volume_count; i++)
        site_notice(pool->volumes[i], change);
    if (pool && change->kind == CHANGE_DEVICE && pool->view.layout.damaged)
        look(pool);
}

void pool_site_rescan(Site *site)
{
    Pool *pool = pool_of(&site->entry);
    if (!pool)
        return;
    site_probe(site);
    for (size_t i = 0; i < pool->volume_count; i++) {
        Inspection *inspection = &pool->volumes[i]->entry.inspection;
        inspection->stale |= !inspection->running && inspection->finding.verdict != VERDICT_NOT_ZERO;
        site_probe(pool->volumes[i]);
    }
}

bool pool_site_describe(Site *site, uint64_t now, Entry ***entries, size_t *count)
{
    Pool *pool = pool_of(&site->entry);
    if (!pool)
        return true;
    for (size_t i = 0; i < pool->volume_count; i++) {
        pool->volumes[i]->entry.class = site->entry.class;
        site_refresh(pool->volumes[i], now);
        *ARRAY_APPEND(*entries, *count) = &pool->volumes[i]->entry;
    }
    return pool->view.known || (site->entry.probed && site->entry.storage.finding.verdict != VERDICT_OK);
}

void pool_sites_follow(const Plan *plan)
{
    for (size_t i = 0; i < plan->step_count; i++) {
        const PoolStep *step = &plan->steps[i];
        Pool *pool = pool_of(step->pool);
        pool->owner = step->owner;
        if (step->only_look) {
            start_over(pool);
            pool->look_wanted = true;
        } else {
            *ARRAY_APPEND(pool->ops, pool->op_count) = step->op;
            pool->view.busy = true;
        }
    }
    for (size_t i = 0; i < plan->step_count; i++)
        run_next(pool_of(plan->steps[i].pool));
}
