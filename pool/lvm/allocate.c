#include "pool/lvm/allocate.h"

Demand demand_to_grow(const LogicalVolume *lv, Spread spread, uint64_t length)
{
    /* A class's layout may have changed since the volume was made. */
    spread = lv->mirror ? SPREAD_MIRROR : spread == SPREAD_MIRROR ? SPREAD_LINEAR : spread;
    return (Demand){.spread = spread, .length = length, .grows = lv};
}

/* A mirror's copy is replaced as a whole. */
uint64_t demand_length(const Demand *demand)
{
    const LogicalVolume *lv = demand->moves;
    if (!lv)
        return demand->length;
    if (!lv->mirror)
        return extents_on(&lv->all, demand->from);
    return lv->extent_count + lv->legs[leg_lies_on(&lv->legs[1], demand->from)].bitmap->extent_count;
}

/* lvextend keeps a copy on the disk that it ends on, but may put it on any other, even one of the other
 * copy's. `apart` keeps a moved volume off its own disks. */
static SpreadDisk *survey(const Group *group, const Demand *demand, const Extents *free, bool apart)
{
    const LogicalVolume *mirror = demand->grows && demand->grows->mirror ? demand->grows : NULL;
    const LogicalVolume *avoided = apart && demand->moves ? demand->moves : mirror;
    SpreadDisk *disks = xcalloc(group->pv_count + 1, sizeof *disks);
    for (size_t i = 0; i < group->pv_count; i++) {
        const PhysicalVolume *pv = &group->pvs[i];
        for (size_t leg = 0; mirror && leg < 2; leg++)
            if (mirror->legs[leg].image->last_disk == pv->key)
                disks[i].side = leg == 0 ? SIDE_FIRST : SIDE_SECOND;

        bool open = pv->usable && pv->disk->given->standing.role == ROLE_OPEN &&
                    !(demand->moves && pv->key == demand->from);
        if (open && (disks[i].side != SIDE_NONE || !avoided || extents_on(&avoided->all, pv->key) == 0))
            disks[i].free = extents_on(free, pv->key);
    }
    return disks;
}

uint64_t demand_largest(const Group *group, const Demand *demand, const Extents *free)
{
    _cleanup_free_ SpreadDisk *disks = survey(group, demand, free, demand->moves && demand->moves->mirror);
    return spread_largest(demand->spread, disks, group->pv_count);
}

/* A stripe that is moved keeps its speed on a disk of its own, but may share one. */
static bool place(const Group *group, const Demand *demand, const Extents *free, Slices *ret)
{
    const LogicalVolume *moves = demand->moves;
    for (bool apart = moves && (moves->mirror || moves->striped);; apart = false) {
        _cleanup_free_ SpreadDisk *disks = survey(group, demand, free, apart);
        if (spread_place(demand->spread, disks, group->pv_count, demand_length(demand), ret))
            return true;
        if (!apart || moves->mirror)
            return false;
    }
}

bool allocate(const Group *group, const Demand *demand, const Extents *free, const Extents *clean,
              Allocation *ret)
{
    _cleanup_(slices_clear) Slices slices = {0};
    *ret = (Allocation){0};
    if (!place(group, demand, free, &slices))
        return false;

    _cleanup_(extents_clear) Extents first = extents_copy(free);
    _cleanup_(extents_clear) Extents rest = extents_copy(free);
    extents_keep(&first, clean);
    extents_remove(&rest, clean);
    for (size_t i = 0; i < slices.count; i++) {
        const Slice *slice = &slices.items[i];
        if (slice->step == ret->count)
            *ARRAY_APPEND(ret->steps, ret->count) = (Step){0};
        Step *step = &ret->steps[ret->count - 1];
        uint64_t disk = group->pvs[slice->disk].key;
        uint64_t taken = extents_take(&first, disk, slice->extents, &step->extents);
        extents_take(&rest, disk, slice->extents - taken, &step->extents);
        extents_add_all(&ret->all, &step->extents);

        bool has_bitmap = slice->step == 0 && !demand->grows;
        step->length =
            demand->spread == SPREAD_MIRROR ? slice->extents - has_bitmap : step->length + slice->extents;
        step->width = demand->spread == SPREAD_STRIPE ? step->width + 1 : 1;
    }
    return true;
}

void allocation_clear(Allocation *allocation)
{
    for (size_t i = 0; i < allocation->count; i++)
        extents_clear(&allocation->steps[i].extents);
    free(allocation->steps);
    extents_clear(&allocation->all);
    *allocation = (Allocation){0};
}
