/* From groups to the layouts of their disks. */
#include <string.h>

#include "common/json.h"
#include "common/program.h"
#include "discovery/mapper.h"
#include "pool/lvm/thin.h"

/* The metadata area, an extent for a volume and one for a bitmap, and the end that stays unused. */
#define SMALLEST_DISK (16 * POOL_GRAIN)

/* Of the metadata, with some room for segments. */
#define TEXT_OF_VOLUME 1024
#define TEXT_OF_MIRROR 4096
#define TEXT_RESERVE 16384

char *lvm_missing_tool(const PoolRequest *request)
{
    if (!program_exists("lvm"))
        return xstrdup("the program lvm is not installed");
    if (!mapper_has_target("striped"))
        return xstrdup("the kernel lacks the module dm-mod, or /dev/mapper/control cannot be opened");
    if (request->spread == SPREAD_MIRROR && !mapper_has_target("raid"))
        return xstrdup("the kernel lacks the module dm-raid");
    if (request->kind->thin && !mapper_has_target("thin-pool"))
        return xstrdup("the kernel lacks the module dm-thin-pool");
    if (request->kind->thin && !program_exists("thin_check"))
        return xstrdup("the program thin_check is not installed");
    return NULL;
}

/* The area must hold the old text beside the new. */
static size_t count_slots(const Group *group, Spread spread)
{
    uint64_t used = group->source.text_size + TEXT_RESERVE;
    uint64_t room = group->source.area_size / 2 > used ? group->source.area_size / 2 - used : 0;
    size_t slots = (size_t)(room / (spread == SPREAD_MIRROR ? TEXT_OF_MIRROR : TEXT_OF_VOLUME));

    json_int_t left = json_integer_value(json_object_get(group->section, "max_lv"));
    if (left <= 0)
        return slots;
    FOREACH_LV_OF(lv, group)
        left -= left > 0 && section_lists(lv->section, "status", "VISIBLE");
    return (size_t)left < slots ? (size_t)left : slots;
}

/* What a task has set aside for a volume is still there for it. */
static Extents free_for(const Group *group, const LogicalVolume *lv)
{
    Extents free = extents_copy(&group->free);
    const LogicalVolume *spare = group_find_lv(group, lv->id, SPARE_SUFFIX);
    if (spare)
        extents_add_all(&free, &spare->all);
    return free;
}

static uint64_t find_room(const Group *group, const LogicalVolume *lv, Spread spread)
{
    if (group->lost_count > 0 || lv->altered)
        return 0;
    const Demand demand = demand_to_grow(lv, spread, 0);
    _cleanup_(extents_clear) Extents free = free_for(group, lv);
    return demand_largest(group, &demand, &free) * group->extent_size;
}

static bool is_rebuildable(const Group *group, const LogicalVolume *lv)
{
    if (lv->condition != CONDITION_DEGRADED || lv->altered ||
        (lv->pool && lv->pool->condition == CONDITION_LOST))
        return false;
    const Leg *failed = &lv->legs[leg_has_failed(lv->legs[1].health)];
    if (!lv->mapping.node || leg_is_here(group, failed))
        return true;
    const Demand demand = {.moves = lv, .from = failed->image->last_disk};
    return demand_largest(group, &demand, &group->free) >= demand_length(&demand);
}

/* Tries the moves in the order in which they would be made. */
static uint64_t find_shortfall(const Group *group, const PhysicalVolume *pv)
{
    _cleanup_(extents_clear) Extents free = extents_copy(&group->free);
    FOREACH_LV_OF(lv, group)
        if (lv->purpose == PURPOSE_SPARE)
            extents_add_all(&free, &lv->all);

    uint64_t shortfall = 0;
    FOREACH_LV_OF(lv, group) {
        if (lv->purpose != PURPOSE_VOLUME || lv->move || extents_on(&lv->all, pv->key) == 0)
            continue;
        const Demand demand = {.moves = lv, .from = pv->key};
        _cleanup_(allocation_clear) Allocation allocation = {0};
        if (allocate(group, &demand, &free, &(Extents){0}, &allocation)) {
            extents_remove(&free, &allocation.all);
            continue;
        }
        shortfall += demand_length(&demand) - demand_largest(group, &demand, &free);
        FOREACH_PV_OF(other, group)
            if (!lv->mirror || extents_on(&lv->all, other->key) == 0)
                extents_take(&free, other->key, UINT64_MAX, &allocation.all);
    }
    return shortfall * group->extent_size;
}

/* The disk that gives the volume's path: the first that has a part of it, or else the first of all. */
static const PhysicalVolume *home_of(const Group *group, const LogicalVolume *lv)
{
    const PhysicalVolume *first = NULL;
    FOREACH_PV_OF(pv, group) {
        if (pv->disk && lv && extents_on(&lv->all, pv->key) > 0)
            return pv;
        first = first || !pv->disk ? first : pv;
    }
    return first;
}

static void add_member(const Group *group, const LogicalVolume *lv, const PoolRequest *request,
                       bool with_path, PoolLayout *layout)
{
    PoolMember *member = ARRAY_APPEND(layout->members, layout->member_count);
    member->volume = (PoolVolume){
        .form = lv->pool ? FORM_STORE : FORM_THICK,
        .fresh = section_lists(lv->section, "tags", TAG_FRESH),
        .raw = section_lists(lv->section, "tags", TAG_BLOCK),
        .formatted = section_lists(lv->section, "tags", TAG_FORMATTED),
        .rebuildable = is_rebuildable(group, lv),
        .condition = lv->condition,
        .size = lv->extent_count * group->extent_size,
        .room = with_path ? find_room(group, lv, request->spread) : 0,
    };
    memcpy(member->volume.id, lv->id, sizeof lv->id);
    memcpy(member->volume.uuid, lv->uuid, sizeof lv->uuid);
    member->path = with_path ? xstrdup(lv->mapping.node) : NULL;
}

/* A move that has begun comes first, since a disk can have only one. */
static void list_members(const Group *group, const PhysicalVolume *pv, const PoolRequest *request,
                         bool with_paths, PoolLayout *layout)
{
    for (unsigned round = 0; round < 2; round++)
        FOREACH_LV_OF(lv, group) {
            if (lv->purpose != PURPOSE_VOLUME || !lv->move != (round == 1) ||
                (lv->pool && thin_pool_is_empty(lv->pool) && lv->condition != CONDITION_LOST))
                continue;
            bool at_home = home_of(group, lv) == pv;
            if (at_home || extents_on(&lv->all, pv->key) > 0)
                add_member(group, lv, request, at_home && with_paths && !lv->pool, layout);
        }
    FOREACH_LV_OF(lv, group)
        if (lv->purpose == PURPOSE_THIN_POOL && home_of(group, lv->thin.data) == pv)
            thin_list_members(group, lv, request, with_paths, layout);
}

static bool is_missed(const Group *group, const PhysicalVolume *pv)
{
    FOREACH_LV_OF(lv, group)
        if (lv->condition == CONDITION_DEGRADED && extents_on(&lv->all, pv->key) > 0)
            return true;
    return false;
}

static void describe_share(const Group *group, const PhysicalVolume *pv, PoolShare *share)
{
    *share =
        (PoolShare){.borrowed = group->borrowed, .current = true, .shortfall = find_shortfall(group, pv)};
    memcpy(share->pool_id, group->uuid, sizeof group->uuid);
    memcpy(share->disk_id, pv->uuid, sizeof pv->uuid);
    FOREACH_PV_OF(other, group) {
        if (!other->disk)
            text_list_add(&share->lost, other->uuid);
        if (!other->disk && is_missed(group, other))
            text_list_add(&share->missed, other->uuid);
    }

    FOREACH_LV_OF(lv, group) {
        if (lv->stray && home_of(group, NULL) == pv)
            text_list_add(&share->strays, lv->id);
        share->other_volumes += lv->purpose == PURPOSE_FOREIGN && extents_on(&lv->own, pv->key) > 0;
        for (size_t i = 0; lv->purpose == PURPOSE_VOLUME && lv->mirror && i < 2; i++) {
            if (!leg_lies_on(&lv->legs[i], pv->key))
                continue;
            share->current &= lv->legs[i].health == 'A';
            share->failed |= lv->legs[i].health == 'D' && lv->condition == CONDITION_DEGRADED;
        }
    }
}

bool pv_has_grown(const Group *group, const PhysicalVolume *pv)
{
    return !group->borrowed && group->lost_count == 0 && pv->disk && pv->disk->label.area_count == 1 &&
           pv->disk->storage.size >= pv->start + (pv->extent_count + 1) * group->extent_size;
}

/* A volume with a task may be in the middle of a change. */
static bool needs_repair(const Group *group, const PoolRequest *request)
{
    FOREACH_PV_OF(pv, group)
        if ((pv->flagged && pv->usable) || pv_has_grown(group, pv))
            return true;
    FOREACH_LV_OF(lv, group)
        if ((lv->mapping.outdated || lv_awaits_activation(lv) || lv->move_state == MOVE_FAILED ||
             move_is_hopeless(group, lv)) &&
            lv_is_kept_active(lv) && !text_list_contains(&request->working, lv->id))
            return true;
    FOREACH_LV_OF(lv, group)
        if (lv->purpose == PURPOSE_THIN_POOL && group->lost_count == 0 &&
            (!thin_pool_is_set_up(lv) || thin_pool_is_mistuned(lv, request) ||
             thin_pool_should_grow(group, lv, request)))
            return true;
    return false;
}

static bool group_is_untidy(const Group *group, const TextList *working)
{
    FOREACH_LV_OF(lv, group)
        if ((lv->purpose == PURPOSE_SPARE || lv->purpose == PURPOSE_VACATED || lv->move ||
             thin_pool_is_empty(lv)) &&
            lv->condition != CONDITION_LOST && !text_list_contains(working, lv->id))
            return true;
    return false;
}

const char *group_obstacle(const Group *group)
{
    const char *lock_type = json_text_in(group->section, "lock_type", NULL);
    if (section_lists(group->section, "status", "EXPORTED"))
        return "is exported";
    if (section_lists(group->section, "status", "CLUSTERED") || (lock_type && !text_equal(lock_type, "none")))
        return "is shared with other machines";
    if (json_text_in(group->section, "system_id", NULL))
        return "has a system ID";
    return group->extent_size % POOL_GRAIN != 0 ? "has extents of less than 1 MiB" : NULL;
}

static void describe_disk(const Group *group, const PhysicalVolume *pv, const PoolRequest *request,
                          bool with_paths, PoolLayout *layout)
{
    bool first = home_of(group, NULL) == pv;
    bool vacating = request->working.count == 0 && group_is_vacating(request->state_dir, group);
    *layout = (PoolLayout){
        .marked = true,
        .mark = group->mark,
        .damaged = first && (vacating || needs_repair(group, request)),
        .untidy = vacating || group_is_untidy(group, &request->working),
        .start = pv->start,
        .end = pv->start + extents_on(&group->free, pv->key) * group->extent_size,
        .space = {.slots = count_slots(group, request->kind->thin ? SPREAD_LINEAR : request->spread),
                  .extent = group->extent_size,
                  .spread = request->spread},
    };
    space_add(&layout->space, layout->start, layout->end);
    FOREACH_LV_OF(lv, group)
        if (lv->purpose != PURPOSE_FOREIGN)
            layout->end += extents_on(&lv->own, pv->key) * group->extent_size;

    describe_share(group, pv, &layout->share);
    thin_describe_disk(group, pv, request, layout);
    list_members(group, pv, request, with_paths, layout);
    if (group_obstacle(group))
        layout_set_fault(layout, POOL_FOREIGN_PARTS,
                         xasprintf("the volume group %s %s", group->name, group_obstacle(group)));
}

/* Describes the disk, and the rest of its group with it. `shown` has the groups whose volumes have their
 * paths.
 */
static void describe_group(const LvmDisks *disks, size_t index, const PoolRequest *request, TextList *shown,
                           PoolReading *readings)
{
    const LvmDisk *disk = &disks->items[index];
    PoolReading *reading = &readings[index];
    _cleanup_(group_clear) Group group = {0};
    int r = group_assemble(&group, disks, disk, request, &reading->error);

    /* Someone else's disk need not make sense to us. */
    if (r == -EBADMSG && disk->given->standing.role == ROLE_FOREIGN)
        reading->error.code = 0;
    if (r <= 0 || !group.marked)
        return;

    group_examine(&group);
    bool with_paths = !text_list_contains(shown, group.uuid);
    text_list_add(shown, group.uuid);
    FOREACH_PV_OF(pv, &group) {
        PoolLayout *layout = pv->disk ? &readings[pv->disk - disks->items].layout : NULL;
        if (layout && !layout->marked)
            describe_disk(&group, pv, request, with_paths, layout);
        if (layout && pv->disk != disk && text_equal(pv->uuid, disk->label.uuid)) {
            reading->layout = (PoolLayout){.marked = true, .mark = group.mark};
            memcpy(reading->layout.share.pool_id, group.uuid, sizeof group.uuid);
            memcpy(reading->layout.share.disk_id, pv->uuid, sizeof pv->uuid);
            layout_set_fault(&reading->layout, POOL_FOREIGN_PARTS,
                             xasprintf("%s is a copy of %s", disk->storage.node, pv->disk->storage.node));
        }
    }
}

void lvm_read_all(Host *host, const PoolRequest *request, PoolReading *readings)
{
    _cleanup_(disks_clear) LvmDisks disks = {0};
    _cleanup_(text_list_clear) TextList shown = {0};
    disks_open(host, request, &disks);

    /* Ours come first, so that no copy of a disk gives a volume's path. */
    for (unsigned round = 0; round < 2; round++)
        for (size_t i = 0; i < disks.count; i++)
            if (!readings[i].layout.marked &&
                (request->disks[i].standing.role == ROLE_FOREIGN) == (round == 1))
                describe_group(&disks, i, request, &shown, readings);

    _cleanup_free_ char *missing = lvm_missing_tool(request);
    for (size_t i = 0; i < disks.count; i++) {
        const Storage *storage = &disks.items[i].storage;
        PoolLayout *layout = &readings[i].layout;
        layout->share.left = !layout->marked && *disks.items[i].label.uuid;
        if (!layout->marked && storage->size < SMALLEST_DISK)
            layout_set_fault(layout, POOL_UNSUITABLE, xasprintf("%s is too small", request->disks[i].path));
        else if (missing && layout->fault == POOL_SOUND)
            layout_set_fault(layout, POOL_NO_TOOLS, xstrdup(missing));
    }
}
