#include "pool/spread.h"

#include "common/memory.h"

#define STRIPE_LIMIT 128 /* LVM's */

static uint64_t least(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static int compare_disks(const void *left, const void *right, void *userdata)
{
    const SpreadDisk *disks = userdata;
    size_t a = *(const size_t *)left, b = *(const size_t *)right;
    if ((disks[a].side == SIDE_NONE) != (disks[b].side == SIDE_NONE))
        return disks[a].side == SIDE_NONE ? 1 : -1;
    if (disks[a].free != disks[b].free)
        return disks[a].free > disks[b].free ? -1 : 1;
    return (a > b) - (a < b);
}

/* The emptiest first, which spreads the load; but a mirror's own disks before all. */
static size_t *rank(const SpreadDisk *disks, size_t count)
{
    size_t *order = xcalloc(count + 1, sizeof *order);
    for (size_t i = 0; i < count; i++)
        order[i] = i;
    qsort_r(order, count, sizeof *order, compare_disks, (void *)disks);
    return order;
}

static void add_slice(Slices *slices, size_t disk, uint64_t extents, unsigned step)
{
    if (extents > 0)
        *ARRAY_APPEND(slices->items, slices->count) = (Slice){disk, extents, step};
}

void slices_clear(Slices *slices)
{
    free(slices->items);
    *slices = (Slices){0};
}

/* The disks of one copy of a mirror, in the order in which they are filled. */
typedef struct Copy {
    Slices disks;
    uint64_t free;
} Copy;

typedef struct Mirror {
    Copy copies[2];
    uint64_t bitmap; /* extents of each copy */
} Mirror;

static void mirror_clear(Mirror *mirror)
{
    slices_clear(&mirror->copies[0].disks);
    slices_clear(&mirror->copies[1].disks);
}

/* Each disk goes to the copy that has less, so no disk has parts of both. */
static Mirror divide(const SpreadDisk *disks, size_t count)
{
    _cleanup_free_ size_t *order = rank(disks, count);
    Mirror mirror = {.bitmap = count == 0 || disks[order[0]].side == SIDE_NONE};
    for (size_t i = 0; i < count; i++) {
        const SpreadDisk *disk = &disks[order[i]];
        bool second = disk->side == SIDE_NONE ? mirror.copies[1].free < mirror.copies[0].free
                                              : disk->side == SIDE_SECOND;
        Copy *copy = &mirror.copies[second];
        if (copy->disks.count > 0 || disk->free > mirror.bitmap) {
            add_slice(&copy->disks, order[i], disk->free, 0);
            copy->free += disk->free;
        }
    }
    return mirror;
}

static uint64_t mirror_largest(const Mirror *mirror)
{
    uint64_t both = least(mirror->copies[0].free, mirror->copies[1].free);
    return both > 0 ? both - mirror->bitmap : 0;
}

static void place_mirror(const SpreadDisk *disks, size_t count, uint64_t extents, Slices *slices)
{
    _cleanup_(mirror_clear) Mirror mirror = divide(disks, count);
    Slice *first = mirror.copies[0].disks.items, *second = mirror.copies[1].disks.items;
    extents += mirror.bitmap;
    for (unsigned step = 0; first && second && extents > 0; step++) {
        uint64_t length = least(extents, least(first->extents, second->extents));
        add_slice(slices, first->disk, length, step);
        add_slice(slices, second->disk, length, step);
        extents -= length;
        first->extents -= length;
        second->extents -= length;
        first += first->extents == 0;
        second += second->extents == 0;
    }
}

uint64_t spread_largest(Spread spread, const SpreadDisk *disks, size_t count)
{
    if (spread == SPREAD_MIRROR) {
        _cleanup_(mirror_clear) Mirror mirror = divide(disks, count);
        return mirror_largest(&mirror);
    }
    _cleanup_free_ size_t *order = rank(disks, count);
    uint64_t largest = 0;
    for (size_t i = 0; i < count; i++) {
        uint64_t free = disks[order[i]].free;
        if (spread == SPREAD_LINEAR)
            largest += free;
        else if (i < STRIPE_LIMIT && free * (i + 1) > largest)
            largest = free * (i + 1);
    }
    return largest;
}

uint64_t spread_available(Spread spread, const SpreadDisk *disks, size_t count)
{
    uint64_t sum = 0, most = 0;
    for (size_t i = 0; i < count; i++) {
        uint64_t free = disks[i].free - (spread == SPREAD_MIRROR && disks[i].free > 0);
        sum += free;
        most = free > most ? free : most;
    }
    if (spread != SPREAD_MIRROR)
        return sum;
    uint64_t paired = least(sum / 2, sum - most);
    uint64_t largest = spread_largest(spread, disks, count);
    return paired > largest ? paired : largest;
}

bool spread_place(Spread spread, const SpreadDisk *disks, size_t count, uint64_t extents, Slices *ret)
{
    *ret = (Slices){0};
    if (extents == 0 || extents > spread_largest(spread, disks, count))
        return false;
    if (spread == SPREAD_MIRROR) {
        place_mirror(disks, count, extents, ret);
        return true;
    }

    _cleanup_free_ size_t *order = rank(disks, count);
    size_t width = spread == SPREAD_STRIPE ? least(least(count, extents), STRIPE_LIMIT) : count;
    while (spread == SPREAD_STRIPE && width > 1 && disks[order[width - 1]].free * width < extents)
        width--;
    for (size_t i = 0; i < width; i++) {
        uint64_t length =
            spread == SPREAD_STRIPE ? (extents + width - 1) / width : least(extents, disks[order[i]].free);
        add_slice(ret, order[i], length, 0);
        extents -= spread == SPREAD_LINEAR ? length : 0;
    }
    return true;
}
