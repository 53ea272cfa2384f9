/* Which of our volumes are active, and which have lost a disk or a copy. */
#include "pool/lvm/thin.h"

#include <string.h>

#include "discovery/mapper.h"
#include "discovery/path.h"
#include "discovery/sysfs.h"

/* All that a mapping is built on. */
typedef struct Below {
    TextList nodes;
    bool suspended;
    bool moving;
} Below;

static void below_clear(Below *below)
{
    text_list_clear(&below->nodes);
}

static void descend(const Group *group, const Block *block, unsigned depth, Below *below)
{
    text_list_add(&below->nodes, block->node);
    _cleanup_free_ char *uuid = block_text(block, "dm/uuid");
    if (depth > BLOCK_DEPTH_LIMIT || !text_starts_with(uuid, "LVM-") || (group && !strstr(uuid, group->uuid)))
        return;

    _cleanup_free_ char *name = block_text(block, "dm/name");
    _cleanup_(text_list_clear) TextList slaves = {0};
    below->suspended |= block_flag(block, "dm/suspended");
    below->moving |= name && strstr(name, "-pvmove");
    block_list(block, "slaves", &slaves, NULL);
    for (size_t i = 0; i < slaves.count; i++) {
        /* The link of a disk that was pulled leads nowhere. */
        _cleanup_(block_clear) Block slave = {0};
        _cleanup_free_ char *link = xasprintf("%s/slaves/%s", block->directory, slaves.items[i]);
        if (block_from_path(link, &slave, NULL) >= 0)
            descend(group, &slave, depth + 1, below);
    }
}

bool mapping_is_suspended(const char *kernel_name)
{
    _cleanup_(block_clear) Block block = {0};
    _cleanup_(below_clear) Below below = {0};
    if (block_from_name(kernel_name, &block, NULL) >= 0)
        descend(NULL, &block, 0, &below);
    return below.suspended;
}

static bool is_all_usable(const Group *group, const Extents *extents)
{
    FOREACH_RUN(run, extents)
        if (!group_find_pv(group, run->disk)->usable)
            return false;
    return true;
}

/* Until a move ends, the old place has every byte. */
static bool has_its_data(const Group *group, const LogicalVolume *lv)
{
    _cleanup_(extents_clear) Extents needed = extents_copy(&lv->all);
    if (lv->move && lv->move->area_count == 2)
        extents_remove(&needed, &(Extents){&lv->move->areas[1], 1});
    return is_all_usable(group, &needed);
}

bool move_is_hopeless(const Group *group, const LogicalVolume *lv)
{
    return lv->move && lv->condition == CONDITION_WHOLE &&
           (lv->move_state >= MOVE_FAILED || !is_all_usable(group, &lv->all));
}

static MoveState judge_move(const Group *group, const LogicalVolume *lv)
{
    MirrorStatus status;
    if (lv->purpose != PURPOSE_VOLUME || !lv->move || lv->move->area_count != 2 || !lv->move->mapping.node)
        return MOVE_NONE;
    if (!mapper_mirror_status(lv->move->mapping.number, &status))
        return MOVE_HALTED;
    bool sound = status.health[0] == 'A' && status.health[1] == 'A' && is_all_usable(group, &lv->all);
    return sound ? MOVE_SOUND : MOVE_FAILED;
}

static void read_mapping(const Group *group, const Block *block, LogicalVolume *lv)
{
    uint64_t sectors;
    if (block_read_number(block, "size", &sectors, NULL) < 0 || sectors == 0)
        return;

    _cleanup_(below_clear) Below below = {0};
    descend(group, block, 0, &below);
    bool differs =
        sectors * SYSFS_SECTOR != lv->extent_count * group->extent_size || below.moving != !!lv->move;
    if (lv->purpose == PURPOSE_THIN || lv->purpose == PURPOSE_THIN_POOL) {
        bool resized =
            lv->purpose == PURPOSE_THIN && sectors * SYSFS_SECTOR != lv->extent_count * group->extent_size;
        lv->mapping =
            (Mapping){xstrdup(block->node), block->number, below.suspended, below.suspended || resized};
        return;
    }
    FOREACH_PV_OF(pv, group)
        differs |= pv->usable && text_list_contains(&below.nodes, pv->disk->storage.node) !=
                                     (extents_on(&lv->all, pv->key) > 0);

    /* A new table would only put errors in the place of what is left of it. */
    bool mendable =
        lv->purpose == PURPOSE_VOLUME && !lv->altered && (lv->mirror || is_all_usable(group, &lv->all));
    lv->mapping = (Mapping){xstrdup(block->node), block->number, below.suspended,
                            below.suspended || (differs && mendable)};
    lv->mapping.outdated |= mendable && lv->mirror && !mirror_has_its_size(group, lv);
}

/* lvm marks the UUIDs of a thin pool's devices, so that no scan takes them for volumes. */
static bool is_own_device(const LogicalVolume *lv, const Block *block, const char *suffix)
{
    if (lv_is_store(lv))
        return text_equal(suffix, lv == lv->pool->thin.data ? "-tdata" : "-tmeta");
    if (lv->purpose != PURPOSE_THIN_POOL)
        return !*suffix;

    /* Until its first volume, a pool has no inner layer. */
    _cleanup_free_ char *name = block_text(block, "dm/name");
    return name && !text_equal(strrchr(name, '-'), "-tpool");
}

static void find_mappings(Group *group)
{
    _cleanup_(map_clear) Map by_uuid = {0};
    FOREACH_LV_OF(lv, group)
        map_put(&by_uuid, lv->uuid, lv);

    _cleanup_free_ char *prefix = xasprintf("LVM-%s", group->uuid);
    _cleanup_(text_list_clear) TextList names = {0};
    path_list("/sys/block", &names, NULL);
    for (size_t i = 0; i < names.count; i++) {
        _cleanup_(block_clear) Block block = {0};
        if (!text_starts_with(names.items[i], "dm-") || block_from_name(names.items[i], &block, NULL) < 0)
            continue;
        _cleanup_free_ char *uuid = block_text(&block, "dm/uuid");
        if (!text_starts_with(uuid, prefix))
            continue;

        /* An inner layer has a suffix. */
        _cleanup_free_ char *own = xstrndup(uuid + strlen(prefix), LVM_UUID_LENGTH);
        LogicalVolume *lv = map_get(&by_uuid, own);
        _cleanup_free_ char *name = lv ? NULL : block_text(&block, "dm/name");
        bool ours = lv && lv->purpose != PURPOSE_FOREIGN &&
                    is_own_device(lv, &block, uuid + strlen(prefix) + strlen(own));
        if (lv && lv->purpose == PURPOSE_THIN_POOL)
            lv->thin.known |= mapper_thin_pool_status(block.number, &lv->thin.status);
        if (ours)
            read_mapping(group, &block, lv);
        if (ours ? !lv->mapping.node
                 : name && (strstr(name, MAPPING_MARK) || (!group->borrowed && strstr(name, "-pvmove"))))
            text_list_add(&group->debris, names.items[i]);
    }

    /* lvm refuses to activate a mirror while a part of it is active alone. */
    FOREACH_LV_OF(lv, group)
        if (lv->whole && lv->mapping.node && !lv->whole->mapping.node)
            text_list_add(&group->debris, strrchr(lv->mapping.node, '/') + 1);
}

bool leg_lies_on(const Leg *leg, uint64_t disk)
{
    return extents_on(&leg->image->own, disk) + extents_on(&leg->bitmap->own, disk) > 0;
}

bool leg_is_here(const Group *group, const Leg *leg)
{
    FOREACH_PV_OF(pv, group)
        if (!pv->usable && leg_lies_on(leg, pv->key))
            return false;
    return true;
}

static bool leg_is_stale(const Group *group, const Leg *leg)
{
    FOREACH_PV_OF(pv, group)
        if (leg_lies_on(leg, pv->key) && (!pv->disk || pv->disk->given->standing.stale))
            return true;
    return false;
}

/* With both copies the kernel can tell which is the newer. Without, a disk that was missed stays flagged. So
 * does one with someone else's volume. */
static bool may_take_flag_back(const Group *group, const PhysicalVolume *pv)
{
    FOREACH_LV_OF(lv, group) {
        if (lv->purpose == PURPOSE_FOREIGN && extents_on(&lv->own, pv->key) > 0)
            return false;
        if (lv->purpose != PURPOSE_VOLUME || !lv->mirror || extents_on(&lv->all, pv->key) == 0)
            continue;
        FOREACH_RUN(run, &lv->all)
            if (!group_find_pv(group, run->disk)->disk)
                return false;
    }
    return true;
}

bool mirror_has_its_size(const Group *group, const LogicalVolume *lv)
{
    MirrorStatus status;
    return !lv->mapping.node || !mapper_mirror_status(lv->mapping.number, &status) ||
           status.total * SYSFS_SECTOR >= lv->extent_count * group->extent_size;
}

static VolumeCondition judge_mirror(const Group *group, LogicalVolume *lv)
{
    Leg *legs = lv->legs;
    MirrorStatus status;
    bool here[] = {leg_is_here(group, &legs[0]), leg_is_here(group, &legs[1])};
    if (!lv->mapping.node || !mapper_mirror_status(lv->mapping.number, &status)) {
        if (here[0] == here[1])
            return here[0] ? CONDITION_WHOLE : CONDITION_LOST;
        return leg_is_stale(group, &legs[here[1]]) || legs[here[1]].flagged ? CONDITION_LOST
                                                                            : CONDITION_DEGRADED;
    }

    for (size_t i = 0; i < 2; i++)
        legs[i].health = (char)(here[i] ? status.health[i] : 'D');

    /* Both show 'a' while the kernel evens out what a power loss has left. */
    if (legs[0].health == legs[1].health)
        return leg_has_failed(legs[0].health)       ? CONDITION_LOST
               : legs[0].flagged || legs[1].flagged ? CONDITION_REBUILDING
                                                    : CONDITION_WHOLE;
    if (legs[0].health != 'A' && legs[1].health != 'A')
        return CONDITION_LOST;
    return leg_has_failed(legs[0].health) || leg_has_failed(legs[1].health) ? CONDITION_DEGRADED
                                                                            : CONDITION_REBUILDING;
}

void group_examine(Group *group)
{
    FOREACH_PV_OF(pv, group)
        pv->usable = pv->disk && (!pv->flagged || may_take_flag_back(group, pv));
    find_mappings(group);

    FOREACH_LV_OF(lv, group) {
        lv->move_state = judge_move(group, lv);
        if (lv->purpose != PURPOSE_VOLUME || !lv->mirror) {
            lv->condition = has_its_data(group, lv) ? CONDITION_WHOLE : CONDITION_LOST;
            continue;
        }
        /* Under a new table, the kernel would take a stale copy that is alone for current. */
        lv->condition = judge_mirror(group, lv);
        if (lv->condition == CONDITION_LOST && !is_all_usable(group, &lv->all))
            lv->mapping.outdated = lv->mapping.suspended;
    }

    /* One lost store endangers all that is in its pool. */
    FOREACH_LV_OF(lv, group) {
        const LogicalVolume *pool = lv->purpose == PURPOSE_THIN ? lv->pool : lv;
        if (pool->purpose != PURPOSE_THIN_POOL)
            continue;
        VolumeCondition data = pool->thin.data->condition, metadata = pool->thin.metadata->condition;
        lv->condition = data > metadata ? data : metadata;
    }
}

bool lv_awaits_activation(const LogicalVolume *lv)
{
    if (lv->mapping.node || lv_is_store(lv))
        return false;
    if (lv->purpose == PURPOSE_THIN)
        return lv->pool->mapping.node && lv->pool->thin.zeroes && lv->condition != CONDITION_LOST &&
               (!lv_has_tag(lv, TAG_SNAPSHOT) || thin_is_dropped(lv));
    if (lv->purpose == PURPOSE_THIN_POOL)
        return lv->thin.zeroes &&
               (lv->thin.known ? lv->condition != CONDITION_LOST : lv->condition == CONDITION_WHOLE);
    return lv->purpose == PURPOSE_VOLUME && lv->condition == CONDITION_WHOLE;
}
