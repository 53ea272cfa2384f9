/* What the files of a live pool share. */
#pragma once

#include "agent/node/storage/live_pool.h"

typedef struct Pool Pool;

/* An entry's `pool` points to one of these. */
typedef struct LiveDisk {
    PoolView view;
    LiveEntry *live;
    Pool *pool;
    PoolStanding standing; /* by the last plan; the view's is that of the last read */
    uint64_t attachment;   /* a digest; the standing is that of this very storage */
} LiveDisk;

/* One disk or filesystem; or all disks of a class, if its kind spans them. */
struct Pool {
    EntryContext context; /* of its volumes */
    char *directory;
    LiveDisk **disks;
    size_t disk_count;
    LiveEntry **volumes; /* in the order of the disks and their layouts */
    size_t volume_count;
    Map volumes_by_path;
    TaskStates tasks;

    Operation *operation;
    LiveDisk *target; /* these three are for the next operation */
    PoolOp *ops;
    size_t op_count;
    bool look_wanted;
    bool behind; /* something has changed since the last read began */

    int guard;
    sd_event_source *timer; /* closes the guard, and looks again after a failure */
};

static inline LiveDisk *disk_of(const Entry *entry)
{
    return (LiveDisk *)entry->pool;
}

static inline const ClassConfig *pool_class(const Pool *pool)
{
    return pool->disks[0]->live->entry.class;
}

/* live_pool.c */

/* Has the pool read again. With `changed`, no step is planned until then. */
void pool_look(Pool *pool, bool changed);
bool pool_is_changing(const Pool *pool);
void pool_keep_guard(Pool *pool, int *guard);

/* A request that borrows nothing, so that a worker can have it. `target` may be NULL. */
PoolRequest request_make(const Pool *pool, const LiveDisk *target);
void request_clear(PoolRequest *request);

/* pool_volumes.c */
void volumes_follow_layouts(Pool *pool);
void volumes_on_probed(LiveEntry *live, bool changed, void *pool);
void volumes_probe(Pool *pool, const char *id); /* all, for a NULL id */
void volumes_note_op(Pool *pool, const PoolOp *op);

/* pool_tasks.c */
void tasks_follow(Pool *pool, const Plan *plan);
void tasks_refresh(Pool *pool, uint64_t now);
bool tasks_running(const Pool *pool);
void tasks_drop(Pool *pool, const Entry *disk); /* which has left the pool */
