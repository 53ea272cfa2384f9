/* Finds room for each waiting claim, and adds up what is left. */
#include "agent/plan/dynamic.h"

#include <string.h>

#include "common/quantity.h"

const StorageClassInfo *storage_class_for(const Snapshot *snapshot, const ClassConfig *class,
                                          const char *preferred)
{
    const StorageClassInfo *found = NULL;
    MAP_FOREACH(const StorageClassInfo, candidate, snapshot->storage_classes) {
        if (!candidate->dynamic || class_resolve(snapshot->config, candidate, &(Refusal){0}) != class)
            continue;
        if (text_equal(candidate->name, preferred))
            return candidate;
        if (!found || strcmp(candidate->name, found->name) < 0)
            found = candidate;
    }
    return found;
}

const ClassConfig *class_for_claim(const Snapshot *snapshot, const Claim *claim, Refusal *ret)
{
    const StorageClassInfo *storage_class = map_get(snapshot->storage_classes, claim->storage_class);
    if (!storage_class || !storage_class->dynamic)
        return NULL;

    const ClassConfig *class = claim_resolve(snapshot->config, storage_class, claim, ret);
    if (!class || class_applies(snapshot, class))
        return class;
    refusal_set(ret, REASON_NO_ROOM, false, "the node %s does not match the nodeSelector of the class %s",
                snapshot->node_name, class->name);
    return NULL;
}

typedef struct Room {
    const Row *row;
    PoolSpace space;
} Room;

/* The pools of one class. */
typedef struct Rooms {
    Room *items;
    size_t count;
    bool changing;       /* so what fits is not known yet */
    const Row *obstacle; /* a pool that takes no claims, and says why */
} Rooms;

static void rooms_clear(Rooms *rooms)
{
    for (size_t i = 0; i < rooms->count; i++)
        space_clear(&rooms->items[i].space);
    free(rooms->items);
}

static bool has_step(const Plan *plan, const Entry *pool, PoolOpKind kind)
{
    for (size_t i = 0; i < plan->step_count; i++)
        if (plan->steps[i].pool == pool && plan->steps[i].op.kind == kind)
            return true;
    return false;
}

static Rooms rooms_of(const Planner *planner, const ClassConfig *class, PoolCapacity *capacity)
{
    Rooms rooms = {0};
    for (size_t i = 0; i < planner->row_count; i++) {
        const Row *row = &planner->rows[i];
        if (row->class != class || !row->entry->pool)
            continue;

        const PoolStatus *status = &row->status.pool;
        capacity->total += status->total;
        rooms.changing |=
            (row->entry->pool->busy && !row->entry->pool->unreadable) ||
            has_step(planner->plan, row->entry, POOL_FREE) ||
            (row->status.state == VOLUME_PENDING && !row->status.cordoned && !record_has_pv(row->record));
        if (!row->takes_claims) {
            rooms.obstacle = row->status.reason ? row : rooms.obstacle;
            continue;
        }
        *ARRAY_APPEND(rooms.items, rooms.count) = (Room){row, space_of(&row->entry->pool->layout)};
        capacity->available += status->available;
        if (status->largest > capacity->largest)
            capacity->largest = status->largest;
    }
    return rooms;
}

/* The row of the claim's volume; or that of its pool, while the volume is only in the table. */
static const Row *find_volume(const Planner *planner, const Claim *claim)
{
    const Row *pool = NULL;
    for (size_t i = 0; i < planner->row_count; i++) {
        const Row *row = &planner->rows[i];
        if (row->status.pool.present && layout_find(&row->entry->pool->layout, claim->uid))
            pool = row;
    }
    for (size_t i = 0; pool && i < planner->row_count; i++) {
        const Entry *entry = planner->rows[i].entry;
        if (entry && entry->carved_from == pool->entry && text_equal(entry->volume.id, claim->uid))
            return &planner->rows[i];
    }
    return pool;
}

static bool has_pv(const Planner *planner, const Claim *claim)
{
    _cleanup_free_ char *name = xasprintf(CARVED_PREFIX "%s", claim->uid);
    return map_get(&planner->rows_by_pv_name, name) || slot_pv(map_get(planner->snapshot->slots, name));
}

static bool is_provided_for(const Planner *planner, const Claim *claim)
{
    return has_pv(planner, claim) || find_volume(planner, claim);
}

static void refuse(Planner *planner, const Claim *claim, const Refusal *refusal)
{
    *ARRAY_APPEND(planner->plan->refusals, planner->plan->refusal_count) = (ClaimRefusal){
        claim, refusal->reason, planner_keep(planner, xstrdup(refusal->message)), !refusal->lasting};
}

static void hand_back(Planner *planner, const Rooms *rooms, const ClassConfig *class, const Claim *claim)
{
    uint64_t largest = 0;
    for (size_t i = 0; i < rooms->count; i++)
        if (space_largest(&rooms->items[i].space) > largest)
            largest = space_largest(&rooms->items[i].space);

    const VolumeStatus *obstacle = rooms->obstacle ? &rooms->obstacle->status : NULL;
    _cleanup_free_ char *wanted = quantity_human(pool_round(claim->size));
    _cleanup_free_ char *possible = quantity_human(largest);
    _cleanup_free_ char *remedy = obstacle ? volume_remedy(obstacle) : NULL;
    _cleanup_free_ char *note = obstacle ? xasprintf("; %s: %s", obstacle->message, remedy) : xstrdup("");

    Refusal refusal;
    refusal_set(&refusal, REASON_NO_ROOM, false,
                "%s does not fit in the class %s on the node %s, where the largest possible volume is %s%s",
                wanted, class->name, planner->snapshot->node_name, possible, note);
    refuse(planner, claim, &refusal);
}

static bool allot(Planner *planner, Rooms *rooms, const Claim *claim)
{
    uint64_t size = pool_round(claim->size);
    Room *room = NULL;
    Gap *best = NULL;
    for (size_t i = 0; i < rooms->count; i++) {
        Gap *gap = space_best_fit(&rooms->items[i].space, size);
        if (gap && (!best || gap->size < best->size)) {
            best = gap;
            room = &rooms->items[i];
        }
    }
    if (!best)
        return false;

    PoolOp op = {.kind = POOL_CARVE, .volume = {.raw = claim->mode == VOLUME_MODE_BLOCK, .size = size}};
    memcpy(op.volume.id, claim->uid, sizeof op.volume.id);
    op.volume.start = space_take(&room->space, best, size);
    pool_step(planner, room->row->entry, op);
    return true;
}

/* The claim keeps its volume, which may yet come right. A busy device is nearly always a probe's doing. */
static void explain_delay(Planner *planner, const Claim *claim)
{
    const Row *row = has_pv(planner, claim) ? NULL : find_volume(planner, claim);
    const VolumeStatus *status = row ? &row->status : NULL;
    if (!status || !status->reason || status->reason == verdict_reason(VERDICT_BUSY))
        return;

    Refusal refusal;
    _cleanup_free_ char *remedy = volume_remedy(status);
    refusal_set(&refusal, REASON_DELAYED, true, "its volume on the node %s has no PV yet (%s): %s; %s",
                planner->snapshot->node_name, status->reason->name, status->message, remedy);
    refuse(planner, claim, &refusal);
}

static bool may_answer(const Planner *planner)
{
    const Snapshot *snapshot = planner->snapshot;
    return snapshot->claims && !snapshot->stop.reason && !snapshot->no_offer.reason &&
           !snapshot->no_ledger.reason && !planner->unsettled && snapshot->listed;
}

static void plan_class(Planner *planner, const ClassConfig *class)
{
    const Snapshot *snapshot = planner->snapshot;
    PoolCapacity *capacity = ARRAY_APPEND(planner->plan->pools, planner->plan->pool_count);
    capacity->class = class;
    _cleanup_(rooms_clear) Rooms rooms = rooms_of(planner, class, capacity);
    if (!may_answer(planner) || rooms.changing)
        return;

    MAP_FOREACH(const Claim, claim, snapshot->claims)
        if (!claim->answering && class_for_claim(snapshot, claim, &(Refusal){0}) == class &&
            !is_provided_for(planner, claim) && !allot(planner, &rooms, claim))
            hand_back(planner, &rooms, class, claim);
}

void plan_claims(Planner *planner)
{
    const Snapshot *snapshot = planner->snapshot;
    for (size_t i = 0; i < snapshot->config->class_count; i++) {
        const ClassConfig *class = &snapshot->config->classes[i];
        if (class->provisioning != PROVISIONING_STATIC && class_applies(snapshot, class))
            plan_class(planner, class);
    }
    if (!may_answer(planner))
        return;

    MAP_FOREACH(const Claim, claim, snapshot->claims) {
        Refusal refusal = {0};
        if (!claim->answering && !class_for_claim(snapshot, claim, &refusal) && refusal.reason &&
            !is_provided_for(planner, claim))
            refuse(planner, claim, &refusal);
        else if (!claim->answering)
            explain_delay(planner, claim);
    }
}
