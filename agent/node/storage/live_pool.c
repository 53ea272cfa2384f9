#include "agent/node/storage/pool_parts.h"

#include <string.h>

#include "agent/node/storage/encryption.h"
#include "agent/node/storage/snapshot_keys.h"
#include "common/log.h"
#include "common/quantity.h"
#include "common/timer.h"

#define RETRY_FIRST (500 * USEC_PER_MSEC)
#define RETRY_LIMIT (5 * USEC_PER_MINUTE)
#define GUARD_TIME (2 * USEC_PER_SEC) /* for udev to have dealt with a write */
#define SETBACK_TIME (10 * USEC_PER_SEC)
#define FILL_INTERVAL (2 * USEC_PER_SEC)

/* A change, if there is one, and then a read of all disks. */
typedef struct PoolJob {
    Operation operation;
    Host *host;
    PoolRequest request;
    PoolOp *ops;
    size_t op_count;
    PoolLayout known;
    KeyStore keys;
    bool catches_up; /* the views are behind until it has ended */
    bool outdated;   /* the disks have changed since it began */

    int guard;
    Error change_error;
    Setback *setbacks;
    size_t setback_count;
    PoolReading *readings; /* for the request's disks */
} PoolJob;

static void run_next(Pool *pool);

static PoolJob *job_of(const Pool *pool)
{
    return (PoolJob *)pool->operation;
}

static bool is_usable(const LiveDisk *disk)
{
    return disk->live->entry.probed && disk->live->entry.storage.finding.verdict == VERDICT_OK;
}

bool pool_is_changing(const Pool *pool)
{
    return pool->op_count > 0 || (job_of(pool) && (job_of(pool)->op_count > 0 || job_of(pool)->catches_up));
}

void pool_look(Pool *pool, bool changed)
{
    pool->look_wanted = true;
    pool->behind |= changed;
    run_next(pool);
}

PoolRequest request_make(const Pool *pool, const LiveDisk *target)
{
    const ClassConfig *class = pool_class(pool);
    PoolDisk *disks = xcalloc(pool->disk_count, sizeof *disks);
    PoolRequest request = {
        .kind = class->pool,
        .quota = class->quota,
        .owner = pool_mark(pool->context.node_name, class->name, NULL).owner,
        .disks = disks,
        .lost_count = target ? target->view.layout.share.lost.count : 0,
        .volume_group = xstrdup(class->volume_group),
        .spread = class->spread,
        .overcommit = class->overcommit,
        .state_dir = pool->context.state_dir,
    };
    for (size_t i = 0; i < pool->disk_count; i++) {
        const LiveDisk *disk = pool->disks[i];
        const Entry *entry = &disk->live->entry;
        if (!is_usable(disk) && disk != target)
            continue;
        PoolDisk *copy = &disks[request.disk_count++];
        *copy =
            (PoolDisk){xstrdup(entry->local_path), identity_copy(&entry->storage.identity), disk->standing};
        if (disk == target) {
            request.path = copy->path;
            request.identity = &copy->identity;
        }
    }
    for (size_t i = 0; i < pool->tasks.count; i++)
        if (pool->tasks.items[i]->running)
            text_list_add(&request.working, pool->tasks.items[i]->task.volume.id);
    return request;
}

void request_clear(PoolRequest *request)
{
    PoolDisk *disks = (PoolDisk *)request->disks;
    for (size_t i = 0; i < request->disk_count; i++) {
        free(disks[i].path);
        identity_clear(&disks[i].identity);
    }
    free(disks);
    free((char *)request->volume_group);
    text_list_clear(&request->working);
}

/* An op whose keys are at fault is put off, and the others go ahead. */
static void job_change(PoolJob *job)
{
    _cleanup_free_ PoolOp *ready = xcalloc(job->op_count, sizeof *ready);
    size_t count = 0;
    for (PoolOp *op = job->ops; op < job->ops + job->op_count; op++) {
        Setback setback = {0};
        if (snapshot_keys_prepare(&job->keys, op, &setback.error) >= 0) {
            ready[count++] = *op;
            continue;
        }
        op->refusal = EAGAIN;
        memcpy(setback.id, op->volume.id, sizeof setback.id);
        *ARRAY_APPEND(job->setbacks, job->setback_count) = setback;
    }
    if (count > 0 &&
        pool_change(job->host, &job->request, ready, count, &job->guard, &job->change_error) >= 0)
        job->change_error.code = 0;
    for (size_t i = 0, done = 0; i < job->op_count; i++)
        if (job->ops[i].refusal == 0)
            job->ops[i] = ready[done++];
}

static void job_work(Operation *operation)
{
    PoolJob *job = (PoolJob *)operation;
    job->request.known = &job->known;
    if (job->op_count > 0)
        job_change(job);
    pool_read_all(job->host, &job->request, job->readings);
    for (size_t i = 0; i < job->op_count; i++)
        if (job->change_error.code || job->ops[i].refusal)
            snapshot_keys_take_back(&job->keys, &job->ops[i], job->readings, job->request.disk_count);
}

static void job_overdue(Operation *operation)
{
    Pool *pool = operation->owner;
    for (size_t i = 0; i < pool->disk_count; i++) {
        PoolView *view = &pool->disks[i]->view;
        free(view->error);
        view->error = xasprintf("%s%s does not answer", pool->disks[i]->live->entry.local_path,
                                pool->disk_count > 1 ? " or another disk of its class" : "");
        view->known = view->unreadable = true;
    }
    wake_up(&pool->context.wake);
}

static void tell_of(const LiveDisk *disk, const PoolOp *op)
{
    const char *path = disk->live->entry.local_path;
    _cleanup_free_ char *name = pool_volume_name(&op->volume);
    _cleanup_free_ char *size = quantity_human(op->volume.size);

    if (op->refusal != 0)
        return;
    if (op->kind == POOL_FORMAT || op->kind == POOL_ADOPT)
        log_info("%s is now a pool of the class %s", path, disk->live->class_name);
    else if (op->kind == POOL_REPAIR)
        log_info("brought the pool %s back in order", path);
    else if (op->kind == POOL_LEAVE)
        log_info("%s has left its pool", path);
    else if (op->kind == POOL_DROP_LOST)
        log_info("the pool of %s has given up its missing disks", path);
    else if (op->kind == POOL_SNAPSHOT)
        log_message(LOG_INFO, name, "took it of " POOL_VOLUME_PREFIX "%s", op->volume.origin);
    else if (op->kind == POOL_PROVISION && *op->volume.origin)
        log_message(LOG_INFO, name, "provisioned %s as a copy of %s", size, op->volume.origin);
    else if (op->kind == POOL_PROVISION)
        log_message(LOG_INFO, name, "provisioned %s from %s%s", size, path,
                    op->zeroed ? ", of clean space" : "");
    else if (op->kind == POOL_ADOPT_VOLUME)
        log_message(LOG_INFO, name, "took it over in the pool of %s", path);
    else if (op->kind == POOL_FREE)
        log_message(LOG_INFO, name, "gave %s back to %s", size, path);
}

/* No event tells how full a thin pool is. */
static bool may_fill(const Pool *pool)
{
    for (size_t i = 0; i < pool->disk_count; i++) {
        const ThinState *thin = &pool->disks[i]->view.layout.thin;
        if (is_usable(pool->disks[i]) && (thin->overcommitted || thin->fill != FILL_SAFE))
            return true;
    }
    return false;
}

static void arm_timer(Pool *pool)
{
    uint64_t now = clock_now();
    uint64_t delay = may_fill(pool) ? FILL_INTERVAL : UINT64_MAX;
    for (size_t i = 0; i < pool->disk_count; i++) {
        const PoolView *view = &pool->disks[i]->view;
        uint64_t until_retry = view->retry.at > now ? view->retry.at - now : 0;
        delay = view->error && is_usable(pool->disks[i]) && until_retry < delay ? until_retry : delay;
    }
    if (pool->guard >= 0 || delay != UINT64_MAX)
        oneshot_arm(pool->timer, pool->guard >= 0 ? GUARD_TIME : delay);
}

void pool_keep_guard(Pool *pool, int *guard)
{
    if (*guard >= 0) {
        close_fd(&pool->guard);
        pool->guard = take_fd(guard);
    }
    arm_timer(pool);
}

static void take_setbacks(PoolView *view, const PoolJob *job, uint64_t now)
{
    size_t kept = 0;
    for (size_t i = 0; i < view->setback_count; i++)
        if (view->setbacks[i].until > now)
            view->setbacks[kept++] = view->setbacks[i];
    view->setback_count = kept;
    for (size_t i = 0; i < job->setback_count; i++) {
        Setback *setback = ARRAY_APPEND(view->setbacks, view->setback_count);
        *setback = job->setbacks[i];
        setback->until = now + SETBACK_TIME;
    }
}

static void take_reading(LiveDisk *disk, PoolJob *job, PoolReading *reading)
{
    PoolView *view = &disk->view;
    uint64_t now = clock_now();
    bool changed = job->op_count > 0 && text_equal(job->request.path, disk->live->entry.local_path);

    /* A change that reports success and leaves the damage would otherwise be repeated without a pause. */
    if (changed && job->ops[0].kind == POOL_REPAIR && !job->change_error.code && reading->layout.damaged)
        error_format(&job->change_error, EIO, false, "%s does not keep what is written to it",
                     job->request.path);

    const Error *error = changed && job->change_error.code ? &job->change_error : &reading->error;
    if (error->code) {
        text_set(&view->error, error->message);
        view->retry.failures++;
        view->retry.at = now + clock_backoff(view->retry.failures, RETRY_FIRST, RETRY_LIMIT);
    } else if (changed || view->unreadable) {
        text_set(&view->error, NULL);
        view->retry = (Retry){0};
    } else if (now >= view->retry.at) {
        text_set(&view->error, NULL);
    }
    if (changed)
        take_setbacks(view, job, now);
    for (size_t i = 0; changed && !job->change_error.code && i < job->op_count; i++)
        tell_of(disk, &job->ops[i]);

    /* Volumes stay as last seen while the pool cannot be read. */
    view->known = true;
    view->standing = job->request.disks[reading - job->readings].standing;
    view->unreadable = reading->error.code != 0;
    if (view->unreadable)
        return;
    if (view->layout.thin.fill != reading->layout.thin.fill)
        scope_touch_everything(disk->pool->context.scope); /* each of its claims is told */
    layout_clear(&view->layout);
    view->layout = reading->layout;
    reading->layout = (PoolLayout){0};
}

static PoolReading *reading_of(const PoolJob *job, const LiveDisk *disk)
{
    for (size_t i = 0; i < job->request.disk_count; i++)
        if (text_equal(job->request.disks[i].path, disk->live->entry.local_path))
            return &job->readings[i];
    return NULL;
}

/* The other disks of its pool now speak for the volumes of one that was not read. */
static void drop_outspoken_layouts(Pool *pool, const PoolJob *job)
{
    for (size_t i = 0; i < pool->disk_count; i++) {
        PoolView *view = &pool->disks[i]->view;
        bool unread = view->unreadable || !reading_of(job, pool->disks[i]);
        for (size_t j = 0; unread && j < pool->disk_count; j++) {
            const PoolView *other = &pool->disks[j]->view;
            if (!other->unreadable && reading_of(job, pool->disks[j]) &&
                text_list_contains(&other->layout.share.lost, view->layout.share.disk_id))
                layout_clear(&view->layout);
        }
    }
}

static void take_outcome(Pool *pool, PoolJob *job)
{
    for (size_t i = 0; i < pool->disk_count; i++) {
        PoolReading *reading = reading_of(job, pool->disks[i]);
        if (reading)
            take_reading(pool->disks[i], job, reading);
    }
    drop_outspoken_layouts(pool, job);
    volumes_follow_layouts(pool);
    for (size_t i = 0; !job->change_error.code && i < job->op_count; i++)
        volumes_note_op(pool, &job->ops[i]);

    /* A repair may have put them on other devices. */
    if (job->op_count > 0 && job->ops[0].kind == POOL_REPAIR && job->request.kind->spans_disks)
        volumes_probe(pool, NULL);
    pool_keep_guard(pool, &job->guard);
}

static void job_done(Operation *operation)
{
    PoolJob *job = (PoolJob *)operation;
    Pool *pool = operation->owner;
    if (job->outdated)
        pool->look_wanted = pool->behind = true;
    else
        take_outcome(pool, job);
    run_next(pool);
    wake_up(&pool->context.wake);
}

static void job_clear(Operation *operation)
{
    PoolJob *job = (PoolJob *)operation;
    close_fd(&job->guard);
    for (size_t i = 0; i < job->request.disk_count; i++)
        layout_clear(&job->readings[i].layout);
    free(job->readings);
    layout_clear(&job->known);
    key_store_clear(&job->keys);
    request_clear(&job->request);
    free(job->ops);
    free(job->setbacks);
}

static void run_next(Pool *pool)
{
    static const OperationType type = {sizeof(PoolJob), job_work, job_done, job_overdue, job_clear};
    bool any_usable = false;
    for (size_t i = 0; i < pool->disk_count; i++) {
        /* It would count as lost. */
        if (!pool->disks[i]->live->entry.probed)
            return;
        any_usable |= is_usable(pool->disks[i]);
    }
    if (pool->operation)
        return;
    if (pool->op_count > 0 && !is_usable(pool->target))
        pool->op_count = 0;
    pool->behind &= any_usable;
    if (!any_usable || (pool->op_count == 0 && !pool->look_wanted))
        return;

    PoolJob *job = operation_new(&type, &pool->operation, pool);
    *job = (PoolJob){
        .operation = job->operation,
        .host = pool->context.host,
        .request = request_make(pool, pool->op_count > 0 ? pool->target : NULL),
        .ops = take_ptr(&pool->ops),
        .op_count = pool->op_count,
        .catches_up = pool->behind,
        .guard = -1,
        .readings = xcalloc(pool->disk_count, sizeof(PoolReading)),
    };
    if (job->op_count > 0) {
        close_fd(&pool->guard);
        job->keys = key_store_of(*pool->context.config);
    }
    /* Whoever asks for a look has a reason to doubt the layout. */
    if (!pool->look_wanted && pool->disks[0]->view.layout.stamp != 0)
        job->known = layout_copy(&pool->disks[0]->view.layout);
    pool->op_count = 0;
    pool->look_wanted = pool->behind = false;
    operation_start(pool->operation, pool->context.workers);
}

static int on_timer(sd_event_source *source, uint64_t time, void *userdata)
{
    Pool *pool = userdata;
    bool due = may_fill(pool);
    close_fd(&pool->guard);
    for (size_t i = 0; i < pool->disk_count; i++)
        due |= pool->disks[i]->view.error && is_usable(pool->disks[i]) &&
               clock_now() >= pool->disks[i]->view.retry.at;
    if (due)
        pool_look(pool, false);
    else
        arm_timer(pool);
    return 0;
}

static Pool *obtain_pool(const LiveEntry *live, const char *directory)
{
    PoolList *all = live->context->pools;
    for (size_t i = 0; class_spans_disks(live->entry.class) && i < all->count; i++)
        if (pool_class(all->items[i]) == live->entry.class)
            return all->items[i];

    Pool *pool = xcalloc(1, sizeof *pool);
    *pool = (Pool){.context = *live->context, .directory = xstrdup(directory), .guard = -1};
    pool->context.probed = volumes_on_probed;
    pool->context.userdata = pool;
    pool->timer = oneshot_new(workers_event(pool->context.workers), on_timer, pool);
    return *ARRAY_APPEND(all->items, all->count) = pool;
}

void live_pool_attach(LiveEntry *live, const char *directory)
{
    LiveDisk *disk = xcalloc(1, sizeof *disk);
    Pool *pool = obtain_pool(live, directory);
    *disk = (LiveDisk){.view.tasks = &pool->tasks, .live = live, .pool = pool};
    *ARRAY_APPEND(pool->disks, pool->disk_count) = disk;
    live->entry.pool = &disk->view;
}

/* What was read, or is about to be done, is of other storage. */
static void start_over(Pool *pool)
{
    if (job_of(pool))
        job_of(pool)->outdated = true;
    pool->op_count = 0;
    pool->look_wanted = true;
    for (size_t i = 0; i < pool->disk_count; i++) {
        pool->disks[i]->view.known = false;
        pool->disks[i]->view.retry = (Retry){0};
    }
}

/* Until the next read, its volumes count as those of another disk of their pool, if there is one. */
static void forget_layout(LiveDisk *disk)
{
    Pool *pool = disk->pool;
    PoolLayout *own = &disk->view.layout;
    for (size_t i = 0; *own->share.pool_id && i < pool->disk_count; i++) {
        PoolLayout *other = &pool->disks[i]->view.layout;
        if (other == own || !text_equal(other->share.pool_id, own->share.pool_id))
            continue;
        for (size_t j = 0; j < own->member_count; j++)
            if (own->members[j].path)
                *ARRAY_APPEND(other->members, other->member_count) =
                    (PoolMember){own->members[j].volume, take_ptr(&own->members[j].path)};
    }
    layout_clear(own);
    volumes_follow_layouts(pool);
    close_fd(&pool->guard);
}

static void pool_free(Pool *pool)
{
    PoolList *all = pool->context.pools;
    for (size_t i = all->count; i-- > 0;)
        if (all->items[i] == pool)
            all->items[i] = all->items[--all->count];
    operation_abandon(&pool->operation);
    sd_event_source_disable_unref(pool->timer);
    map_clear(&pool->volumes_by_path);
    free(pool->tasks.items);
    free(pool->disks);
    free(pool->directory);
    free(pool->ops);
    free(pool);
}

void live_pool_detach(LiveEntry *live)
{
    _cleanup_free_ LiveDisk *disk = disk_of(&live->entry);
    if (!disk)
        return;
    Pool *pool = disk->pool;
    forget_layout(disk);
    free(disk->view.error);
    free(disk->view.setbacks);
    live->entry.pool = NULL;

    size_t kept = 0;
    for (size_t i = 0; i < pool->disk_count; i++)
        if (pool->disks[i] != disk)
            pool->disks[kept++] = pool->disks[i];
    pool->disk_count = kept;
    tasks_drop(pool, &live->entry);
    if (pool->disk_count == 0) {
        pool_free(pool);
        return;
    }
    start_over(pool);
    scope_touch_everything(pool->context.scope);
}

void live_pool_probed(LiveEntry *live, bool changed)
{
    LiveDisk *disk = disk_of(&live->entry);
    if (!disk)
        return;
    const char *attachment = live->entry.storage.identity.attachment;
    uint64_t digest = attachment ? text_digest(attachment) : 0;
    if (digest != disk->attachment)
        disk->standing = disk->view.standing = (PoolStanding){0};
    disk->attachment = digest;
    if (changed) {
        start_over(disk->pool);
        scope_touch_everything(disk->pool->context.scope);
    }
    if (live->entry.storage.identity.kind == IDENTITY_NONE)
        forget_layout(disk);
    if (changed)
        volumes_probe(disk->pool, NULL);
    pool_look(disk->pool, false);
}

/* Each volume is dealt with along with one disk. */
static bool belongs_to(const LiveEntry *volume, const LiveEntry *disk)
{
    return volume->entry.from_pool == &disk->entry;
}

static Pool *pool_at(const LiveEntry *live)
{
    return live->entry.pool ? disk_of(&live->entry)->pool : NULL;
}

void live_pool_notice(LiveEntry *live, const Change *change)
{
    Pool *pool = pool_at(live);
    for (size_t i = 0; pool && i < pool->volume_count; i++)
        if (belongs_to(pool->volumes[i], live))
            live_entry_notice(pool->volumes[i], change);
    if (pool && change->kind == CHANGE_DEVICE && live->entry.pool->layout.damaged)
        pool_look(pool, false);
}

void live_pool_rescan(LiveEntry *live)
{
    Pool *pool = pool_at(live);
    if (pool)
        live_entry_probe(live);
    for (size_t i = 0; pool && i < pool->volume_count; i++) {
        Entry *entry = &pool->volumes[i]->entry;
        if (!belongs_to(pool->volumes[i], live))
            continue;
        entry->inspection.stale |=
            !entry->inspection.running && entry->inspection.finding.verdict != VERDICT_NOT_ZERO;
        entry->throttle.known &= !io_limits_are_set(&entry->throttle.limits);
        live_entry_probe(pool->volumes[i]);
    }
}

void live_pool_configure(LiveEntry *live)
{
    Pool *pool = pool_at(live);
    for (size_t i = 0; pool && i < pool->volume_count; i++)
        pool->volumes[i]->entry.class = live->entry.class;
    if (pool && class_spans_disks(live->entry.class))
        pool->look_wanted = pool->behind = true; /* `layout` may have changed */
}

void live_pool_list(LiveEntry *live, uint64_t now, Entry ***entries, size_t *count)
{
    Pool *pool = pool_at(live);
    for (size_t i = 0; pool && i < pool->volume_count; i++) {
        if (!belongs_to(pool->volumes[i], live))
            continue;
        live_entry_refresh(pool->volumes[i], now);
        *ARRAY_APPEND(*entries, *count) = &pool->volumes[i]->entry;
    }
}

bool pools_refresh(const PoolList *pools)
{
    bool known = true;
    for (Pool *const *pool = pools->items; pool && pool < pools->items + pools->count; pool++) {
        run_next(*pool); /* for a look that was only noted, or that waited for a probe */
        tasks_refresh(*pool, clock_now());
        for (size_t i = 0; i < (*pool)->disk_count; i++) {
            LiveDisk *disk = (*pool)->disks[i];
            disk->view.busy = pool_is_changing(*pool) || (*pool)->behind;
            known &= disk->view.known || (disk->live->entry.probed && !is_usable(disk));
        }
    }
    return known;
}

bool pools_are_working(const PoolList *pools)
{
    for (size_t i = 0; i < pools->count; i++)
        if (tasks_running(pools->items[i]) ||
            (job_of(pools->items[i]) && job_of(pools->items[i])->op_count > 0))
            return true;
    return false;
}

/* True if any has changed. */
static bool follow_standings(Pool *pool, const Plan *plan)
{
    bool changed = false;
    for (size_t i = 0; i < pool->disk_count; i++) {
        LiveDisk *disk = pool->disks[i];
        PoolStanding standing = {0};
        for (size_t j = 0; j < plan->standing_count; j++)
            standing = plan->standings[j].pool->pool == &disk->view ? plan->standings[j].standing : standing;
        changed |= standing.role != disk->standing.role || standing.stale != disk->standing.stale;
        disk->standing = standing;
        if (!is_usable(disk))
            disk->view.standing = standing;
    }
    return changed;
}

static bool goes_alone(const PoolOp *op)
{
    return op->kind < POOL_PROVISION && op->kind != POOL_REPAIR;
}

/* One change is made at a time, and the planner asks for the others again. */
static void follow_step(Pool *pool, const PoolStep *step)
{
    LiveDisk *disk = disk_of(step->pool);
    if (step->only_look) {
        start_over(pool);
    } else if (!pool->behind && disk->view.known &&
               (pool->op_count == 0 ||
                (pool->target == disk && !goes_alone(&pool->ops[0]) && !goes_alone(&step->op)))) {
        pool->target = disk;
        *ARRAY_APPEND(pool->ops, pool->op_count) = step->op;
    }
}

void live_pools_follow(const PoolList *pools, const Plan *plan)
{
    for (size_t i = 0; i < pools->count; i++) {
        Pool *pool = pools->items[i];
        if (follow_standings(pool, plan))
            pool->look_wanted = pool->behind = true;
        for (size_t j = 0; j < plan->step_count; j++)
            if (disk_of(plan->steps[j].pool)->pool == pool)
                follow_step(pool, &plan->steps[j]);
        tasks_follow(pool, plan);
        run_next(pool);
    }
}
