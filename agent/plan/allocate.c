/* Finds room for each waiting claim, and adds up what is left. */
#include "agent/plan/dynamic.h"

#include <stdio.h>
#include <string.h>

#include "common/quantity.h"

const StorageClass *storage_class_for(const Snapshot *snapshot, const ClassConfig *class,
                                      const char *preferred)
{
    const StorageClass *found = NULL;
    MAP_FOREACH(const StorageClass, candidate, snapshot->storage_classes) {
        if (!candidate->dynamic || class_resolve(snapshot->config, candidate, &(Refusal){0}) != class)
            continue;
        if (text_equal(candidate->meta.name, preferred))
            return candidate;
        if (!found || strcmp(candidate->meta.name, found->meta.name) < 0)
            found = candidate;
    }
    return found;
}

const ClassConfig *class_for_claim(const Snapshot *snapshot, const Claim *claim, Refusal *ret)
{
    const StorageClass *storage_class = map_get(snapshot->storage_classes, claim->class_name);
    if (!storage_class || !storage_class->dynamic)
        return NULL;

    const ClassConfig *class = claim_resolve(snapshot->config, storage_class, claim, ret);
    if (!class || class_applies(snapshot, class))
        return class;
    refusal_set(ret, REASON_NO_ROOM, false, "the node %s does not match the nodeSelector of the class %s",
                snapshot->node_name, class->name);
    return NULL;
}

static const StorageClass *storage_class_of(const Planner *planner, const Claim *claim)
{
    return map_get(planner->snapshot->storage_classes, claim->class_name);
}

typedef struct Room {
    const Volume *volume;
    PoolSpace space;
} Room;

/* The pools of one class. */
typedef struct Rooms {
    const ClassConfig *class;
    Room *items;
    size_t count;
    bool changing;          /* so what fits is not known yet */
    const Volume *obstacle; /* a pool that takes no claims, and says why */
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

/* Whether a disk is on its way to taking claims, and that will not be long. */
static bool is_about_to_serve(const Planner *planner, const Volume *volume)
{
    return !volume->takes_claims && !volume->blocked && !record_has_pv(volume->record) &&
           volume_cordon(planner, volume) == CORDON_NONE && !wipe_is_writing(volume) &&
           !volume->entry->inspection.progress.method;
}

/* A pool that spans disks is counted under the first of them. */
static void add_room(const Planner *planner, Rooms *rooms, const Volume *volume)
{
    for (size_t i = 0; i < rooms->count; i++)
        if (shares_pool(rooms->items[i].volume->entry, volume->entry))
            return;
    *ARRAY_APPEND(rooms->items, rooms->count) = (Room){volume, pool_space(planner, volume)};
}

/* What a claim would get of so much room. */
static uint64_t less_overhead(const Rooms *rooms, uint64_t size)
{
    return size > class_overhead(rooms->class) ? size - class_overhead(rooms->class) : 0;
}

static uint64_t largest_room(const Rooms *rooms)
{
    uint64_t largest = 0;
    for (size_t i = 0; i < rooms->count; i++)
        if (space_largest(&rooms->items[i].space) > largest)
            largest = space_largest(&rooms->items[i].space);
    return largest;
}

static bool is_first_in_service(const Planner *planner, const Volume *disk)
{
    for (const Volume *other = planner->volumes; other < disk; other++)
        if (pool_is_in_service(planner, other) && shares_pool(other->entry, disk->entry))
            return false;
    return true;
}

static void add_capacity(const Planner *planner, const Volume *disk, PoolCapacity *capacity)
{
    const PoolLayout *layout = &disk->entry->pool->layout;
    const ThinState *thin = &layout->thin;
    if (!class_is_thin(disk->class))
        capacity->total += (layout->end - layout->start) / (layout->space.spread == SPREAD_MIRROR ? 2 : 1);
    else if (is_first_in_service(planner, disk))
        capacity->total += thin->committed + thin->room;
    if (thin->exists && (!capacity->thin.exists || thin->fill > capacity->thin.fill))
        capacity->thin = *thin;
}

static Rooms gather_rooms(Planner *planner, const ClassConfig *class, PoolCapacity *capacity)
{
    Rooms rooms = {.class = class};
    for (size_t i = 0; i < planner->volume_count; i++) {
        const Volume *volume = &planner->volumes[i];
        if (volume->class != class || !volume->entry->pool)
            continue;

        const PoolView *view = volume->entry->pool;
        if (pool_is_in_service(planner, volume))
            add_capacity(planner, volume, capacity);
        rooms.changing |= (view->busy && !view->unreadable) ||
                          has_step(planner->plan, volume->entry, POOL_FREE) ||
                          is_about_to_serve(planner, volume);
        /* A thin pool's room follows from which disks are open. */
        rooms.changing |= class_is_thin(class) && volume->takes_claims && view->standing.role != ROLE_OPEN;
        if (!volume->takes_claims) {
            rooms.obstacle = volume->display.reason ? volume : rooms.obstacle;
            continue;
        }
        add_room(planner, &rooms, volume);
    }
    for (size_t i = 0; i < rooms.count; i++)
        capacity->available += space_available(&rooms.items[i].space);
    capacity->available = less_overhead(&rooms, capacity->available);
    capacity->largest = less_overhead(&rooms, largest_room(&rooms));
    return rooms;
}

/* The volume that was made for the claim; or its pool, while the volume has no entry yet. */
static const Volume *find_volume(const Planner *planner, const Claim *claim)
{
    const Volume *pool = NULL;
    for (size_t i = 0; i < planner->volume_count; i++) {
        const Volume *volume = &planner->volumes[i];
        if (pool_is_in_service(planner, volume) && layout_find(&volume->entry->pool->layout, claim->meta.uid))
            pool = volume;
    }
    for (size_t i = 0; pool && i < planner->volume_count; i++) {
        const Entry *entry = planner->volumes[i].entry;
        if (entry && entry->from_pool && text_equal(entry->pool_volume.id, claim->meta.uid) &&
            pool_is_ours(planner, pool_of(planner, entry)))
            return &planner->volumes[i];
    }
    return pool;
}

static bool has_pv(const Planner *planner, const Claim *claim)
{
    _cleanup_free_ char *name = xasprintf(POOL_VOLUME_PREFIX "%s", claim->meta.uid);
    return map_get(&planner->volumes_by_pv_name, name) ||
           tracker_pv(map_get(planner->snapshot->trackers, name));
}

/* Kept data that waits for this claim. A new volume could be bound before it. */
static const Record *find_reservation(const Planner *planner, const Claim *claim)
{
    const Snapshot *snapshot = planner->snapshot;
    for (size_t i = 0; i < snapshot->ledger->count; i++) {
        const Record *record = snapshot->ledger->records[i];
        if (!record_is_kept_for_claim(record))
            continue;
        if (text_equal(record->reserved_for, claim->meta.key))
            return record;
        const Pv *pv = record_has_pv(record) && text_equal(record->claim, claim->meta.key)
                           ? tracker_pv(map_get(snapshot->trackers, record->name))
                           : NULL;
        if (pv && text_equal(pv->claim, claim->meta.key) &&
            (!pv->claim_uid || text_equal(pv->claim_uid, claim->meta.uid)))
            return record;
    }
    return NULL;
}

static bool is_provided_for(const Planner *planner, const Claim *claim)
{
    return has_pv(planner, claim) || find_volume(planner, claim) || find_reservation(planner, claim);
}

/* No other node has the source of a copy. */
static void refuse(Planner *planner, const Claim *claim, const Refusal *refusal, bool misleading)
{
    bool stays = claim_wants_copy(claim);
    *ARRAY_APPEND(planner->plan->refusals, planner->plan->refusal_count) =
        (ClaimRefusal){claim, refusal->reason, planner_keep(planner, xstrdup(refusal->message)),
                       !refusal->lasting && !stays, misleading && !stays};
}

typedef struct Member {
    const Claim *claim;
    Rooms *rooms;
    uint64_t size;
    Origin origin; /* for a copy */
} Member;

/* Claims that get their volumes together or not at all, since the first would tie their pod to this node. */
typedef struct Group {
    Member *members; /* the largest first */
    size_t count;
    const Claim *unserved; /* a companion whose class is not on this node */
} Group;

static void group_clear(Group *group)
{
    free(group->members);
}

static int compare_members(const void *left, const void *right)
{
    const Member *a = left;
    const Member *b = right;
    return a->size != b->size ? (a->size > b->size ? -1 : 1) : strcmp(a->claim->meta.uid, b->claim->meta.uid);
}

/* False if the group cannot be answered yet. `rooms` has an item for each class of the configuration. */
static bool join(Planner *planner, Rooms *rooms, Group *group, const Claim *claim)
{
    Refusal refusal = {0};
    const ClassConfig *class = class_for_claim(planner->snapshot, claim, &refusal);
    if (!class) {
        group->unserved = refusal.lasting ? group->unserved : claim;
        return refusal.reason != NULL;
    }
    Rooms *own = &rooms[class - planner->snapshot->config->classes];
    const Origin origin =
        claim_wants_copy(claim) ? find_origin(planner, claim, class, &refusal) : (Origin){0};
    if (claim_wants_copy(claim) && !origin.volume)
        return false;
    uint64_t size = claim_volume_size(claim, class, storage_class_of(planner, claim));
    *ARRAY_APPEND(group->members, group->count) = (Member){
        claim, own, origin.volume && origin.volume->size > size ? origin.volume->size : size, origin};
    return !claim->answering && !own->changing;
}

/* False until each companion has arrived. The controller takes back a claim whose companion never does. */
static bool gather(Planner *planner, Rooms *rooms, const Claim *claim, Group *group)
{
    if (!join(planner, rooms, group, claim))
        return false;
    _cleanup_(text_list_clear) TextList companions = text_split(claim->companions, ",");
    for (size_t i = 0; i < companions.count && i < POD_CLAIMS_LIMIT; i++) {
        const Claim *other = map_get(planner->snapshot->claims, companions.items[i]);
        if (!other || !text_equal(other->meta.namespace, claim->meta.namespace))
            return false;
        if (!is_provided_for(planner, other) && !join(planner, rooms, group, other))
            return false;
    }
    if (group->count > 1)
        qsort(group->members, group->count, sizeof(Member), compare_members);
    return true;
}

/* Takes the smallest gap that has room. NULL if there is none. */
static const Room *take_room(Rooms *rooms, const Member *member)
{
    uint64_t size = member->size;
    Room *best = NULL;
    for (size_t i = 0; i < rooms->count; i++) {
        if (member->origin.disk && !shares_pool(rooms->items[i].volume->entry, member->origin.disk->entry))
            continue;
        uint64_t gap = space_best_fit(&rooms->items[i].space, size);
        if (gap > 0 && (!best || gap < space_best_fit(&best->space, size)))
            best = &rooms->items[i];
    }
    return best && space_take(&best->space, size, NULL) ? best : NULL;
}

/* Whether the members of one class fit, tried on a copy of its pools. */
static bool would_fit(const Group *group, const Rooms *rooms)
{
    _cleanup_(rooms_clear) Rooms trial = {0};
    for (size_t i = 0; i < rooms->count; i++)
        *ARRAY_APPEND(trial.items, trial.count) =
            (Room){rooms->items[i].volume, space_copy(&rooms->items[i].space)};
    for (size_t i = 0; i < group->count; i++)
        if (group->members[i].rooms == rooms && !take_room(&trial, &group->members[i]))
            return false;
    return true;
}

static void describe_thin(const Planner *planner, const Member *member, PoolVolume *volume)
{
    const ClassConfig *class = member->rooms->class;
    const char *fs_type = class_fs_type(class, storage_class_of(planner, member->claim));
    volume->form = FORM_THIN;
    volume->encrypted = class->encryption != ENCRYPTION_NONE;
    if (volume->formatted)
        snprintf(volume->fs_type, sizeof volume->fs_type, "%s", fs_type ? fs_type : THIN_DEFAULT_FS_TYPE);
    if (member->origin.volume)
        memcpy(volume->origin, member->origin.volume->id, sizeof volume->origin);
}

static void allocate(Planner *planner, const Member *member)
{
    const Claim *claim = member->claim;
    const ClassConfig *class = member->rooms->class;
    PoolOp op = {.kind = POOL_PROVISION,
                 .mark = our_mark(planner, class),
                 .volume = {.raw = claim->mode == VOLUME_MODE_BLOCK,
                            .formatted = claim_needs_mkfs(claim, class, storage_class_of(planner, claim)),
                            .size = member->size}};
    memcpy(op.volume.id, claim->meta.uid, sizeof op.volume.id);
    if (class_is_thin(class))
        describe_thin(planner, member, &op.volume);
    const Room *room = take_room(member->rooms, member);
    if (room)
        pool_step(planner, room->volume->entry, op);
}

/* What stands in the way other than the free bytes, to end a sentence with. */
static char *name_limit(const Rooms *rooms, uint64_t size)
{
    uint64_t available = 0;
    for (const Room *room = rooms->items; room && room < rooms->items + rooms->count; room++) {
        const PoolSpace *space = &room->space;
        if (space->slots == 0)
            return xasprintf("; the pool %s has reached its limit on the number of volumes, whatever is free",
                             room->volume->path);
        const ThinState *thin = &room->volume->entry->pool->layout.thin;
        if (class_is_thin(rooms->class) && thin->fill >= FILL_CRITICAL)
            return xstrdup("; its thin pool is nearly full");
        if (class_is_thin(rooms->class) && thin->room > space_largest(space) && space->gap_count == 0)
            return xstrdup("; its thin pool lies on a disk that takes no new volumes");
        if (space->spread == SPREAD_MIRROR && space->gap_count < 2)
            return xstrdup("; a mirror needs room on two disks");
        for (size_t i = 0; i < space->gap_count; i++)
            available += space->gaps[i].size / (space->spread == SPREAD_MIRROR ? 2 : 1);
    }
    if (rooms->count == 0 && !rooms->obstacle)
        return xstrdup("; the class has no pool there");
    if (available < size || size <= largest_room(rooms))
        return xstrdup("");

    _cleanup_free_ char *all = quantity_human(available);
    return xasprintf("; %s is free, but %s", all,
                     rooms->items[0].space.extent > 0 ? "not evenly enough over its disks for the layout"
                                                      : "not in one piece");
}

static void hand_back(Planner *planner, const Member *member)
{
    const Rooms *rooms = member->rooms;
    uint64_t largest = less_overhead(rooms, largest_room(rooms));
    uint64_t size = less_overhead(rooms, member->size);
    const VolumeStatus obstacle =
        rooms->obstacle ? volume_describe(planner, rooms->obstacle) : (VolumeStatus){0};
    _cleanup_free_ char *wanted = quantity_human(size);
    _cleanup_free_ char *possible = quantity_human(largest);
    _cleanup_free_ char *remedy = volume_remedy(&obstacle);
    _cleanup_free_ char *note = remedy ? xasprintf("; %s: %s", obstacle.message, remedy) : xstrdup("");
    _cleanup_free_ char *limit = name_limit(rooms, member->size);
    const char *detail = size <= largest                          ? " beside the pod's other claims"
                         : size > pool_round(member->claim->size) ? ", the least for its fsType,"
                                                                  : "";

    Refusal refusal;
    refusal_set(
        &refusal, REASON_NO_ROOM, false,
        "%s%s does not fit in the class %s on the node %s, where the largest possible volume is %s%s%s",
        wanted, detail, rooms->class->name, planner->snapshot->node_name, possible, limit, note);
    refuse(planner, member->claim, &refusal, member->claim->size <= largest);
}

static void hand_back_companion(Planner *planner, const Claim *claim, const Claim *misfit)
{
    Refusal refusal;
    refusal_set(&refusal, REASON_NO_ROOM, false,
                "its pod also needs the claim %s, for which the node %s has no room", misfit->meta.name,
                planner->snapshot->node_name);
    refuse(planner, claim, &refusal, false);
}

/* `answered` has the claims that this plan has dealt with. */
static void plan_group(Planner *planner, const Group *group, Map *answered)
{
    const Claim *misfit = group->unserved;
    for (const Member *member = group->members; member < group->members + group->count; member++) {
        const Claim *claim = member->claim;
        if (map_get(answered, claim->meta.uid))
            return;
        if (!misfit && !would_fit(group, member->rooms))
            misfit = claim;
    }
    for (const Member *member = group->members; !misfit && member < group->members + group->count; member++)
        if (!require_origin_confirmed(planner, member->origin))
            return;

    for (const Member *member = group->members; member < group->members + group->count; member++) {
        /* The list is an annotation, so it may name a claim twice. */
        if (map_put(answered, member->claim->meta.uid, member->claim->meta.uid))
            continue;
        if (!misfit)
            allocate(planner, member);
        else if (member->claim == misfit)
            hand_back(planner, member);
        else
            hand_back_companion(planner, member->claim, misfit);
    }
}

/* The claim keeps its volume, since the trouble may pass. A busy device is nearly always just being probed.
 */
static void explain_delay(Planner *planner, const Claim *claim)
{
    const Volume *volume = has_pv(planner, claim) ? NULL : find_volume(planner, claim);
    const VolumeStatus status = volume ? volume_describe(planner, volume) : (VolumeStatus){0};
    if (!status.reason || status.reason == verdict_reason(VERDICT_BUSY))
        return;

    Refusal refusal;
    _cleanup_free_ char *remedy = volume_remedy(&status);
    refusal_set(&refusal, REASON_DELAYED, true, "its volume on the node %s has no PV yet (%s): %s; %s",
                planner->snapshot->node_name, status.reason->name, status.message, remedy);
    refuse(planner, claim, &refusal, false);
}

static void explain_reservation(Planner *planner, const Claim *claim)
{
    const Record *record = has_pv(planner, claim) ? NULL : find_reservation(planner, claim);
    if (!record || text_equal(record->claim_uid, claim->meta.uid))
        return;

    Refusal refusal;
    refusal_set(
        &refusal, REASON_DELAYED, true,
        "%s on the node %s is reserved for this claim, so no new volume is made; if they do not bind, "
        "compare their class, size and modes",
        record->name, planner->snapshot->node_name);
    refuse(planner, claim, &refusal, false);
}

static void warn_of_parameters(Planner *planner, const Claim *claim)
{
    const ClassConfig *class = class_for_claim(planner->snapshot, claim, &(Refusal){0});
    char *message = class ? claim_idle_parameters(claim, class, storage_class_of(planner, claim)) : NULL;
    if (message)
        *ARRAY_APPEND(planner->plan->refusals, planner->plan->refusal_count) = (ClaimRefusal){
            .claim = claim, .reason = REASON_IGNORED, .message = planner_keep(planner, message)};
}

static bool may_answer(const Planner *planner)
{
    const Snapshot *snapshot = planner->snapshot;
    return snapshot->claims && !snapshot_has_obstacle(snapshot) && !planner->unsettled && snapshot->listed;
}

/* Nothing else would send those claims to another node. A volume that was begun for one is freed later. */
static void turn_claims_away(Planner *planner, const Obstacle *obstacle)
{
    MAP_FOREACH(const Claim, claim, planner->snapshot->claims) {
        if (claim->answering || has_pv(planner, claim))
            continue;
        Refusal refusal;
        refusal_set(&refusal, REASON_FAILED, false, "the node %s can make no volume (%s): %s; %s",
                    planner->snapshot->node_name, obstacle->reason->name, obstacle->message,
                    obstacle->reason->remedy);
        refuse(planner, claim, &refusal, false);
    }
}

static bool find_refusal(Planner *planner, const Claim *claim, Refusal *ret)
{
    const ClassConfig *class = class_for_claim(planner->snapshot, claim, ret);
    if (class && claim_wants_copy(claim))
        find_origin(planner, claim, class, ret);
    return ret->reason != NULL;
}

static void answer_claims(Planner *planner, Rooms *rooms)
{
    const Snapshot *snapshot = planner->snapshot;
    _cleanup_(map_clear) Map answered = {0};
    MAP_FOREACH(const Claim, claim, snapshot->claims) {
        Refusal refusal = {0};
        _cleanup_(group_clear) Group group = {0};
        if (claim->answering)
            continue;
        warn_of_parameters(planner, claim);
        explain_reservation(planner, claim);
        if (is_provided_for(planner, claim))
            explain_delay(planner, claim);
        else if (find_refusal(planner, claim, &refusal))
            refuse(planner, claim, &refusal, false);
        else if (gather(planner, rooms, claim, &group))
            plan_group(planner, &group, &answered);
    }
}

void plan_claims(Planner *planner)
{
    const Config *config = planner->snapshot->config;
    _cleanup_free_ Rooms *rooms = xcalloc(config->class_count + 1, sizeof(Rooms));
    for (size_t i = 0; i < config->class_count; i++) {
        const ClassConfig *class = &config->classes[i];
        if (!class->pool || !class_applies(planner->snapshot, class))
            continue;
        PoolCapacity *capacity = ARRAY_APPEND(planner->plan->pools, planner->plan->pool_count);
        capacity->class = class;
        rooms[i] = gather_rooms(planner, class, capacity);
        if (snapshot_lasting_obstacle(planner->snapshot))
            capacity->available = capacity->largest = 0;
    }
    const Obstacle *obstacle = snapshot_lasting_obstacle(planner->snapshot);
    if (may_answer(planner))
        answer_claims(planner, rooms);
    else if (obstacle && planner->snapshot->claims && planner->snapshot->pvs_listed)
        turn_claims_away(planner, obstacle);
    for (size_t i = 0; i < config->class_count; i++)
        rooms_clear(&rooms[i]);
}
