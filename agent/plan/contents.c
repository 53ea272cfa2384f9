/* The VolumeSnapshotContents of this node. A snapshot has no record: its pool lists it, and it is dropped
 * only for a content that is being deleted. One that no content names stays. */
#include "agent/plan/dynamic.h"

#include <string.h>

#include "agent/model/handle.h"
#include "agent/model/naming.h"
#include "common/quantity.h"

/* What the layouts say about a snapshot that they do not list. */
typedef enum Sight {
    SIGHT_WHOLE,     /* it is not on this node */
    SIGHT_PARTIAL,   /* it may be on a disk that cannot be read */
    SIGHT_UNSETTLED, /* nothing yet */
} Sight;

typedef struct Round {
    Planner *planner;
    Sight sight;
    Map listed;  /* by id: its item in plan->snapshots */
    Map needed;  /* by id: a content that is not being deleted with its snapshot */
    Map stepped; /* the ids that this plan has a step for */
} Round;

const char *content_snapshot_id(const Content *content)
{
    if (content->snapshot_handle)
        return handle_id(content->snapshot_handle);
    return pool_id_is_valid(content->meta.uid) ? content->meta.uid : NULL;
}

static Sight judge_sight(const Planner *planner)
{
    const Snapshot *snapshot = planner->snapshot;
    Sight sight = planner->probing || planner->unsettled || !snapshot->listed ? SIGHT_UNSETTLED : SIGHT_WHOLE;
    for (const Volume *disk = planner->volumes; disk < planner->volumes + planner->volume_count; disk++) {
        const PoolView *view =
            disk->entry && class_spans_disks(disk->entry->class) ? disk->entry->pool : NULL;
        bool recorded = disk->record && disk->record->disk_id && !disk->dropped;
        if (view && !view->unreadable && (view->busy || (disk->edited && view->layout.marked)))
            return SIGHT_UNSETTLED;
        if (sight == SIGHT_WHOLE &&
            ((recorded && !(view && disk_is_served(planner, disk))) || (view && view->unreadable)))
            sight = SIGHT_PARTIAL;
    }
    return sight;
}

static void update(Round *round, ContentUpdate update)
{
    Plan *plan = round->planner->plan;
    *ARRAY_APPEND(plan->content_updates, plan->content_update_count) = update;
}

/* Takes the message over. */
static void fail(Round *round, const Content *content, char *message)
{
    _cleanup_free_ char *given = message;
    const char *text = planner_keep(round->planner, text_printable(given));
    if (content->ready || !text_equal(content->error, text))
        update(round, (ContentUpdate){content, CONTENT_FAILED, .message = text});
}

/* At boot a disk may only be late. */
static void fail_for_disk(Round *round, const Content *content)
{
    const Snapshot *snapshot = round->planner->snapshot;
    planner_wake(round->planner, BOOT_TIME);
    if (snapshot->now >= BOOT_TIME)
        fail(round, content,
             xasprintf("a disk on the node %s is missing, unreadable or in no class; see `localvol status`",
                       snapshot->node_name));
}

static void step(Round *round, const Content *content, Origin place, PoolOp op)
{
    const PoolView *view = place.disk->entry->pool;
    const char *trouble = view->layout.fault != POOL_SOUND ? view->layout.fault_detail : view->error;
    const char *setback = pool_setback(round->planner, place.disk->entry, op.volume.id);
    if (setback && op.kind == POOL_SNAPSHOT) {
        fail(round, content, xstrdup(setback));
        return;
    }
    if (trouble)
        fail(round, content, xasprintf("its pool has failed: %s", trouble));
    if (require_idle_pool(round->planner, place.disk->entry) &&
        require_origin_confirmed(round->planner, place) &&
        !map_put(&round->stepped, content_snapshot_id(content), (void *)content))
        pool_step(round->planner, place.disk->entry, op);
}

static void plan_taking(Round *round, const Content *content)
{
    Planner *planner = round->planner;
    const Origin origin = find_thin(planner, handle_id(content->volume_handle));
    const char *fault = check_origin_volume(planner, origin, content->snapshot);
    if (fault) {
        fail(round, content,
             xasprintf("no snapshot can be taken of %.200s: %s", content->volume_handle, fault));
        return;
    }
    if (origin.volume->size > origin.volume->room) {
        _cleanup_free_ char *size = quantity_human(origin.volume->size);
        fail(round, content,
             xasprintf("a snapshot counts with the whole %s of its volume, for which the class %s has no "
                       "room on the "
                       "node %s; delete snapshots or claims, add a disk, or raise overcommit",
                       size, origin.disk->class->name, planner->snapshot->node_name));
        return;
    }
    PoolOp op = {.kind = POOL_SNAPSHOT,
                 .mark = our_mark(planner, origin.disk->class),
                 .volume = {.form = FORM_SNAPSHOT, .encrypted = origin.volume->encrypted}};
    memcpy(op.volume.id, content->meta.uid, sizeof op.volume.id);
    memcpy(op.volume.origin, origin.volume->id, sizeof op.volume.origin);
    step(round, content, origin, op);
}

/* One that has had a snapshot never gets another, which would show a later moment. */
static void plan_absent(Round *round, const Content *content)
{
    if (round->sight == SIGHT_UNSETTLED)
        return;
    if (!content->snapshot_handle && content->volume_handle && !content->meta.terminating &&
        (round->sight == SIGHT_WHOLE || find_thin(round->planner, handle_id(content->volume_handle)).volume))
        plan_taking(round, content);
    else if (round->sight == SIGHT_PARTIAL)
        fail_for_disk(round, content);
    else if (content->snapshot_handle)
        fail(round, content,
             xasprintf("the node %s has no snapshot %.200s", round->planner->snapshot->node_name,
                       content->snapshot_handle));
    else if (content->meta.terminating)
        fail(round, content,
             xstrdup("it was deleted before its snapshot was taken; delete its VolumeSnapshot too"));
}

static void plan_present(Round *round, const Content *content, Origin place)
{
    const PoolVolume *snapshot = place.volume;
    if (snapshot->dropped) {
        if (content->snapshot_handle)
            fail(round, content, xstrdup("its snapshot is being deleted"));
    } else if (snapshot->condition == CONDITION_LOST) {
        fail_for_disk(round, content);
    } else if (!content->ready || content->error || content->restore_size != pool_volume_payload(snapshot)) {
        update(round, (ContentUpdate){content, CONTENT_READY, .snapshot = snapshot});
    }
}

/* The watch may be behind, so the policy counts only once a write on that very version has gone through. The
 * content stays until its snapshot is wiped and freed. */
static void plan_deletion(Round *round, const Content *content, const char *id, Origin place)
{
    bool stays = !content->deletes || !id || map_get(&round->needed, id);
    if (stays || (!place.volume && round->sight == SIGHT_WHOLE)) {
        if (content->protected)
            update(round, (ContentUpdate){content, .step = CONTENT_LET_GO});
    } else if (place.volume ? place.volume->condition == CONDITION_LOST : round->sight == SIGHT_PARTIAL) {
        fail_for_disk(round, content);
    } else if (place.volume && !content->confirmed) {
        update(round, (ContentUpdate){content, .step = CONTENT_CONFIRM});
    } else if (place.volume && !place.volume->dropped) {
        step(round, content, place, (PoolOp){.kind = POOL_DROP, .volume = *place.volume});
    }
}

static SnapshotStatus *status_of(const Round *round, const char *id)
{
    return map_get(&round->listed, id);
}

static void plan_content(Round *round, const Content *content)
{
    const char *id = content_snapshot_id(content);
    const SnapshotStatus *status = status_of(round, id);
    bool at_rest = status && content->ready && !content->error && !content->meta.terminating &&
                   text_equal(status->state, "Ready");
    if (at_rest)
        return;

    /* A handle may name a volume, which is never dropped for a content. */
    Origin place = find_thin(round->planner, id);
    place = place.volume && place.volume->form == FORM_SNAPSHOT ? place : (Origin){0};
    if (place.volume && !pool_is_ours(round->planner, place.disk) &&
        !(content->released && !content->deletes)) {
        if (round->sight != SIGHT_UNSETTLED)
            fail(round, content, xstrdup("its pool is not in service on this node; see `localvol status`"));
    } else if (content->released) {
        plan_deletion(round, content, id, place);
    } else if (!id) {
        fail(round, content, xstrdup("its snapshotHandle is not NODE:UUID, as `localvol status` shows it"));
    } else if (place.volume) {
        plan_present(round, content, place);
    } else {
        plan_absent(round, content);
    }
}

static void list_snapshots(Round *round)
{
    Planner *planner = round->planner;
    Plan *plan = planner->plan;
    _cleanup_free_ char *label = NULL;
    for (const Volume *disk = planner->volumes; disk < planner->volumes + planner->volume_count; disk++) {
        const PoolLayout *layout = disk->entry && disk->entry->pool ? &disk->entry->pool->layout : NULL;
        for (size_t i = 0; layout && layout->thin.exists && i < layout->member_count; i++) {
            const PoolVolume *volume = &layout->members[i].volume;
            if (volume->form != FORM_SNAPSHOT || !pool_is_ours(planner, disk) ||
                map_get(&round->listed, volume->id))
                continue;
            label = label ? label : node_label_value(planner->snapshot->node_name);
            *ARRAY_APPEND(plan->snapshots, plan->snapshot_count) = (SnapshotStatus){
                .volume = volume,
                .class_name = disk->class->name,
                .handle = planner_keep(planner, handle_make(label, volume->id)),
                .state = volume->dropped                       ? "Deleting"
                         : volume->condition == CONDITION_LOST ? "Missing"
                                                               : "Ready",
            };
            map_put(&round->listed, volume->id, (void *)volume);
        }
    }
    /* Only now, since the array has moved as it grew. */
    for (size_t i = 0; i < plan->snapshot_count; i++)
        map_put(&round->listed, plan->snapshots[i].volume->id, &plan->snapshots[i]);
}

static void note_content(Round *round, const Content *content)
{
    const char *id = content_snapshot_id(content);
    SnapshotStatus *status = status_of(round, id);
    if (id && !(content->released && content->deletes))
        map_put(&round->needed, id, (void *)content);
    if (status && (!status->content || strcmp(content->meta.name, status->content) < 0)) {
        status->content = content->meta.name;
        status->snapshot = content->snapshot;
    }
}

void plan_contents(Planner *planner)
{
    const Snapshot *snapshot = planner->snapshot;
    Round round = {.planner = planner};
    list_snapshots(&round);
    if (snapshot->contents && snapshot->contents->count > 0) {
        round.sight = judge_sight(planner);
        MAP_FOREACH(const Content, content, snapshot->contents)
            if (content->ours)
                note_content(&round, content);
        MAP_FOREACH(const Content, content, snapshot->contents)
            if (content->ours && !snapshot->stop.reason)
                plan_content(&round, content);
    }
    map_clear(&round.listed);
    map_clear(&round.needed);
    map_clear(&round.stepped);
}
