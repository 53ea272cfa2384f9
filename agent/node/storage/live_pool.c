#include "agent/node/storage/live_pool.h"

#include <string.h>

#include "common/log.h"
#include "common/quantity.h"
#include "common/timer.h"

#define RETRY_FIRST (500 * USEC_PER_MSEC)
#define RETRY_LIMIT (5 * USEC_PER_MINUTE)
#define REFUSED_RETRY (2 * USEC_PER_SEC)
#define GUARD_TIME (2 * USEC_PER_SEC) /* for udev to have dealt with a write */

typedef struct Pool {
    PoolView view;
    LiveEntry *live;
    EntryContext context; /* of its volumes */
    char *directory;
    LiveEntry **volumes; /* in the layout's order */
    size_t volume_count;
    Map volumes_by_path;

    Operation *operation;
    PoolOp *ops; /* these are for the next operation */
    size_t op_count;
    uint32_t owner;
    PoolDisk *peers;
    size_t peer_count;
    bool look_wanted;
    bool peer_changed; /* another disk of the pool was changed since this one's last read began */

    int guard;
    sd_event_source *timer; /* closes the guard, and looks again after a failure */
} Pool;

typedef struct PoolJob {
    Operation operation;
    Host *host;
    const PoolKind *kind;
    char *path;
    Identity identity;
    bool quota;
    uint32_t owner;
    PoolOp *ops;
    size_t op_count;
    PoolDisk *peers;
    size_t peer_count;
    PoolLayout known;
    bool follows_peer; /* it reads what a change on another disk has done to this one */
    bool outdated;     /* the storage has changed since it began */

    int guard;
    int change_result;
    int read_result;
    Error error;
    PoolLayout layout;
} PoolJob;

static void run_next(Pool *pool);

static Pool *pool_of(const Entry *entry)
{
    return (Pool *)entry->pool;
}

static PoolJob *job_of(const Pool *pool)
{
    return (PoolJob *)pool->operation;
}

static bool are_peers(const Pool *a, const Pool *b)
{
    const ClassConfig *class = a->live->entry.class;
    return a != b && class == b->live->entry.class && class->pool->spans_disks;
}

static bool is_changing(const Pool *pool)
{
    return pool->op_count > 0 || (job_of(pool) && job_of(pool)->op_count > 0);
}

static bool is_busy(const Pool *pool)
{
    const PoolList *all = pool->context.pools;
    bool busy = is_changing(pool) || pool->peer_changed || (job_of(pool) && job_of(pool)->follows_peer);
    for (size_t i = 0; i < all->count; i++)
        busy |= are_peers(pool, all->items[i]) && is_changing(all->items[i]);
    return busy;
}

static void drop_peers(PoolDisk **peers, size_t *count)
{
    for (; *count > 0; --*count) {
        free((*peers)[*count - 1].path);
        identity_clear(&(*peers)[*count - 1].identity);
    }
    free(take_ptr(peers));
}

static void look(Pool *pool)
{
    pool->look_wanted = true;
    run_next(pool);
}

/* A kernel name may have gone to other storage since the layout was read. */
static bool is_proven(const Pool *pool, const Entry *entry)
{
    const Identity *whole = &pool->live->entry.storage.identity;
    const Storage *storage = &entry->storage;
    const char *text =
        storage->kind == STORAGE_TREE ? storage->identity.attachment : storage->identity.primary;
    return whole->kind != IDENTITY_NONE && text_list_contains(&storage->beneath, identity_key(whole)) &&
           text && strstr(text, entry->pool_volume.uuid) && storage->size == entry->pool_volume.size;
}

static void on_volume_probed(LiveEntry *live, bool changed, void *userdata)
{
    Pool *pool = userdata;
    Entry *entry = &live->entry;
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

static LiveEntry *find_volume(const Pool *pool, const PoolMember *member)
{
    LiveEntry *live = map_get(&pool->volumes_by_path, member->path);
    bool same = live && text_equal(live->entry.pool_volume.id, member->volume.id) &&
                text_equal(live->entry.pool_volume.uuid, member->volume.uuid);
    return same ? live : NULL;
}

static LiveEntry *new_volume(Pool *pool, const PoolMember *member)
{
    const PoolKind *kind = pool->live->entry.class->pool;
    const char *id = member->volume.id;
    LiveEntry *live = live_entry_new(&pool->context, ORIGIN_POOL, pool->live->entry.class, member->path);
    live->entry.from_pool = &pool->live->entry;
    live->entry.name = xasprintf(POOL_VOLUME_PREFIX "%s", id);
    live->entry.linked = kind->storage == STORAGE_DEVICE;
    live->entry.path = live->entry.linked ? path_join(pool->directory, live->entry.name)
                                          : xasprintf("%s/%s/%s", pool->directory, id, kind->data_directory);
    map_put(&pool->volumes_by_path, live->entry.local_path, live);
    return live;
}

static void drop_volume(Pool *pool, LiveEntry *live)
{
    if (map_get(&pool->volumes_by_path, live->entry.local_path) == live)
        map_remove(&pool->volumes_by_path, live->entry.local_path);
    live_entry_free(live);
}

static void follow_layout(Pool *pool)
{
    const PoolLayout *layout = &pool->view.layout;
    LiveEntry **volumes = NULL;
    size_t count = 0;

    for (size_t i = 0; i < pool->volume_count; i++)
        pool->volumes[i]->listed = false;
    for (size_t i = 0; i < layout->member_count; i++) {
        const PoolMember *member = &layout->members[i];
        if (!member->path)
            continue;
        LiveEntry *live = find_volume(pool, member);
        live = live ? live : new_volume(pool, member);
        live->listed = true;
        live->entry.pool_volume = member->volume;
        live->entry.position = i;
        if (!live->entry.selected || live->entry.storage.finding.verdict != VERDICT_OK)
            live_entry_probe(live);
        *ARRAY_APPEND(volumes, count) = live;
    }

    for (size_t i = 0; i < pool->volume_count; i++)
        if (!pool->volumes[i]->listed)
            drop_volume(pool, pool->volumes[i]);
    free(pool->volumes);
    pool->volumes = volumes;
    pool->volume_count = count;
}

static void job_work(Operation *operation)
{
    PoolJob *job = (PoolJob *)operation;
    const PoolRequest request = {job->kind,  job->path,  &job->identity,  job->quota,
                                 job->owner, job->peers, job->peer_count, &job->known};
    if (job->op_count > 0)
        job->change_result =
            pool_change(job->host, &request, job->ops, job->op_count, &job->guard, &job->error);
    job->read_result =
        pool_read(job->host, &request, &job->layout, job->change_result < 0 ? NULL : &job->error);
}

static void job_overdue(Operation *operation)
{
    PoolJob *job = (PoolJob *)operation;
    Pool *pool = operation->owner;
    PoolView *view = &pool->view;
    free(view->error);
    view->error = xasprintf("%s does not answer", job->path);
    view->known = view->unreadable = true;
    wake_up(&pool->context.wake);
}

static void note_refusal(Pool *pool, const PoolOp *op)
{
    for (size_t i = 0; i < pool->volume_count; i++) {
        Entry *entry = &pool->volumes[i]->entry;
        if (!text_equal(entry->pool_volume.id, op->volume.id))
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
    _cleanup_free_ char *name = xasprintf(POOL_VOLUME_PREFIX "%s", op->volume.id);
    _cleanup_free_ char *size = quantity_human(op->volume.size);

    if (op->refusal != 0)
        note_refusal(pool, op);
    else if (op->kind == POOL_FORMAT || op->kind == POOL_ADOPT)
        log_info("%s is now a pool of the class %s", job->path, pool->live->class_name);
    else if (op->kind == POOL_REPAIR)
        log_info("brought the pool %s back in order", job->path);
    else if (op->kind == POOL_PROVISION)
        log_message(LOG_INFO, name, "provisioned %s from %s", size, job->path);
    else if (op->kind == POOL_FREE)
        log_message(LOG_INFO, name, "gave %s back to %s", size, job->path);
}

static void take_outcome(Pool *pool, PoolJob *job)
{
    PoolView *view = &pool->view;
    uint64_t now = clock_now();

    /* A change that reports success and leaves the damage would otherwise be repeated without a pause. */
    if (job->op_count > 0 && job->ops[0].kind == POOL_REPAIR && job->change_result >= 0 &&
        job->layout.damaged)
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

static void tell_peers(const Pool *pool)
{
    const PoolList *all = pool->context.pools;
    for (size_t i = 0; i < all->count; i++) {
        if (are_peers(pool, all->items[i])) {
            all->items[i]->peer_changed = true;
            look(all->items[i]);
        }
    }
}

static void job_done(Operation *operation)
{
    PoolJob *job = (PoolJob *)operation;
    Pool *pool = operation->owner;
    if (!job->outdated) {
        take_outcome(pool, job);
        if (job->guard >= 0)
            pool->guard = take_fd(&job->guard);
    }
    if (job->op_count > 0)
        tell_peers(pool);
    run_next(pool);
    wake_up(&pool->context.wake);
}

static void job_clear(Operation *operation)
{
    PoolJob *job = (PoolJob *)operation;
    close_fd(&job->guard);
    layout_clear(&job->layout);
    layout_clear(&job->known);
    drop_peers(&job->peers, &job->peer_count);
    identity_clear(&job->identity);
    free(job->ops);
    free(job->path);
}

static void run_next(Pool *pool)
{
    static const OperationType type = {sizeof(PoolJob), job_work, job_done, job_overdue, job_clear};
    const Entry *entry = &pool->live->entry;
    if (pool->operation)
        return;
    if (entry->storage.finding.verdict != VERDICT_OK || !entry->probed) {
        pool->op_count = 0;
        pool->peer_changed = false;
        return;
    }
    if (pool->op_count == 0 && !pool->look_wanted)
        return;

    PoolJob *job = operation_new(&type, &pool->operation, pool);
    *job = (PoolJob){
        .operation = job->operation,
        .host = pool->context.host,
        .kind = entry->class->pool,
        .path = xstrdup(entry->local_path),
        .identity = identity_copy(&entry->storage.identity),
        .quota = entry->class->quota,
        .owner = pool->owner,
        .ops = take_ptr(&pool->ops),
        .op_count = pool->op_count,
        .peers = take_ptr(&pool->peers),
        .peer_count = pool->peer_count,
        .follows_peer = pool->peer_changed,
        .guard = -1,
    };
    if (job->op_count > 0)
        close_fd(&pool->guard);
    /* Whoever asks for a look has a reason to doubt the layout. */
    if (!pool->look_wanted && pool->view.layout.stamp != 0)
        job->known = layout_copy(&pool->view.layout);
    pool->op_count = pool->peer_count = 0;
    pool->look_wanted = pool->peer_changed = false;
    operation_start(pool->operation, pool->context.workers);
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

void live_pool_attach(LiveEntry *live, const char *directory)
{
    Pool *pool = xcalloc(1, sizeof *pool);
    *pool = (Pool){.live = live, .context = *live->context, .directory = xstrdup(directory), .guard = -1};
    pool->context.probed = on_volume_probed;
    pool->context.userdata = pool;
    pool->timer = oneshot_new(workers_event(pool->context.workers), on_timer, pool);
    live->entry.pool = &pool->view;
    *ARRAY_APPEND(pool->context.pools->items, pool->context.pools->count) = pool;
}

static void forget_layout(Pool *pool)
{
    layout_clear(&pool->view.layout);
    follow_layout(pool);
    close_fd(&pool->guard);
}

void live_pool_detach(LiveEntry *live)
{
    Pool *pool = pool_of(&live->entry);
    if (!pool)
        return;
    PoolList *all = pool->context.pools;
    for (size_t i = all->count; i-- > 0;)
        if (all->items[i] == pool)
            all->items[i] = all->items[--all->count];
    if (is_changing(pool))
        tell_peers(pool);
    operation_abandon(&pool->operation);
    drop_peers(&pool->peers, &pool->peer_count);
    forget_layout(pool);
    sd_event_source_disable_unref(pool->timer);
    free(pool->view.error);
    map_clear(&pool->volumes_by_path);
    free(pool->directory);
    free(pool->ops);
    free(pool);
    live->entry.pool = NULL;
}

/* What was read, or is about to be done, is of other storage. */
static void start_over(Pool *pool)
{
    if (job_of(pool))
        job_of(pool)->outdated = true;
    pool->op_count = 0;
    pool->view.known = false;
    pool->view.retry = (Retry){0};
}

void live_pool_probed(LiveEntry *live, bool changed)
{
    Pool *pool = pool_of(&live->entry);
    if (!pool)
        return;
    if (changed) {
        start_over(pool);
        scope_touch_everything(pool->context.scope);
    }
    if (live->entry.storage.identity.kind == IDENTITY_NONE)
        forget_layout(pool);
    for (size_t i = 0; changed && i < pool->volume_count; i++)
        live_entry_probe(pool->volumes[i]);
    look(pool);
}

void live_pool_notice(LiveEntry *live, const Change *change)
{
    Pool *pool = pool_of(&live->entry);
    for (size_t i = 0; pool && i < pool->volume_count; i++)
        live_entry_notice(pool->volumes[i], change);
    if (pool && change->kind == CHANGE_DEVICE && pool->view.layout.damaged)
        look(pool);
}

void live_pool_rescan(LiveEntry *live)
{
    Pool *pool = pool_of(&live->entry);
    if (!pool)
        return;
    live_entry_probe(live);
    for (size_t i = 0; i < pool->volume_count; i++) {
        Inspection *inspection = &pool->volumes[i]->entry.inspection;
        inspection->stale |= !inspection->running && inspection->finding.verdict != VERDICT_NOT_ZERO;
        live_entry_probe(pool->volumes[i]);
    }
}

void live_pool_configure(LiveEntry *live)
{
    Pool *pool = pool_of(&live->entry);
    for (size_t i = 0; pool && i < pool->volume_count; i++)
        pool->volumes[i]->entry.class = live->entry.class;
}

void live_pool_list(LiveEntry *live, uint64_t now, Entry ***entries, size_t *count)
{
    Pool *pool = pool_of(&live->entry);
    for (size_t i = 0; pool && i < pool->volume_count; i++) {
        live_entry_refresh(pool->volumes[i], now);
        *ARRAY_APPEND(*entries, *count) = &pool->volumes[i]->entry;
    }
}

bool pools_refresh(const PoolList *pools)
{
    bool known = true;
    for (size_t i = 0; i < pools->count; i++) {
        Pool *pool = pools->items[i];
        const Entry *entry = &pool->live->entry;
        pool->view.busy = is_busy(pool);
        known &= pool->view.known || (entry->probed && entry->storage.finding.verdict != VERDICT_OK);
    }
    return known;
}

static void find_peers(Pool *pool, const Plan *plan)
{
    drop_peers(&pool->peers, &pool->peer_count);
    for (size_t i = 0; i < plan->open_disk_count; i++) {
        const Entry *disk = plan->open_disks[i];
        if (are_peers(pool, pool_of(disk)))
            *ARRAY_APPEND(pool->peers, pool->peer_count) =
                (PoolDisk){xstrdup(disk->local_path), identity_copy(&disk->storage.identity)};
    }
}

void live_pools_follow(const Plan *plan)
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
            find_peers(pool, plan);
        }
    }
    for (size_t i = 0; i < plan->step_count; i++)
        run_next(pool_of(plan->steps[i].pool));
}
