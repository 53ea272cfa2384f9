#include "pool/layout.h"

#include <string.h>

#define UID_DIGEST_BITS 0x0fffffff

static uint32_t short_digest(const char *text)
{
    uint64_t digest = text_digest(text);
    return (uint32_t)(digest ^ digest >> 32);
}

PoolMark pool_mark(const char *node, const char *class_name, const char *uid_digest)
{
    _cleanup_free_ char *owner = xasprintf("%s/%s", node, class_name);
    return (PoolMark){short_digest(owner), short_digest(uid_digest ? uid_digest : "") & UID_DIGEST_BITS};
}

bool pool_id_is_valid(const char *text)
{
    static const char shape[UUID_TEXT_SIZE] = "xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx";
    if (!text || strlen(text) != sizeof shape - 1)
        return false;
    for (size_t i = 0; text[i]; i++)
        if (!strchr(shape[i] == '-' ? "-" : "0123456789abcdef", text[i]))
            return false;
    return true;
}

bool thin_serves_fs_type(const char *fs_type)
{
    return !fs_type || text_equal(fs_type, "ext4") || text_equal(fs_type, "ext3") ||
           text_equal(fs_type, "xfs");
}

static uint64_t round_down(uint64_t size)
{
    return size - size % POOL_GRAIN;
}

uint64_t pool_round(uint64_t size)
{
    if (size > UINT64_MAX - POOL_GRAIN)
        return round_down(UINT64_MAX);
    return size == 0 ? POOL_GRAIN : round_down(size + POOL_GRAIN - 1);
}

const PoolMember *layout_find(const PoolLayout *layout, const char *id)
{
    for (size_t i = 0; i < layout->member_count; i++)
        if (text_equal(layout->members[i].volume.id, id))
            return &layout->members[i];
    return NULL;
}

size_t layout_count_volumes(const PoolLayout *layout)
{
    size_t count = 0;
    for (size_t i = 0; i < layout->member_count; i++)
        count += volume_is_for_claim(&layout->members[i].volume);
    return count;
}

void layout_set_fault(PoolLayout *layout, PoolFault fault, char *detail)
{
    free(layout->fault_detail);
    layout->fault = fault;
    layout->fault_detail = detail;
}

void layout_clear(PoolLayout *layout)
{
    for (size_t i = 0; i < layout->member_count; i++)
        free(layout->members[i].path);
    free(layout->members);
    space_clear(&layout->space);
    text_list_clear(&layout->share.lost);
    text_list_clear(&layout->share.missed);
    text_list_clear(&layout->share.strays);
    free(layout->fault_detail);
    *layout = (PoolLayout){0};
}

PoolLayout layout_copy(const PoolLayout *layout)
{
    PoolLayout copy = *layout;
    copy.fault_detail = xstrdup(layout->fault_detail);
    copy.space = space_copy(&layout->space);
    copy.share.lost = text_list_copy(&layout->share.lost);
    copy.share.missed = text_list_copy(&layout->share.missed);
    copy.share.strays = text_list_copy(&layout->share.strays);
    copy.members = NULL;
    copy.member_count = 0;
    for (const PoolMember *member = layout->members; copy.member_count < layout->member_count; member++)
        *ARRAY_APPEND(copy.members, copy.member_count) = (PoolMember){member->volume, xstrdup(member->path)};
    return copy;
}

static int compare_gaps(const void *left, const void *right)
{
    const Gap *a = left;
    const Gap *b = right;
    if (a->size != b->size)
        return a->size > b->size ? -1 : 1;
    return (a->start > b->start) - (a->start < b->start);
}

static void sort_gaps(PoolSpace *space)
{
    if (space->gap_count > 1)
        qsort(space->gaps, space->gap_count, sizeof(Gap), compare_gaps);
}

void space_add(PoolSpace *space, uint64_t start, uint64_t end)
{
    if (end > start && end - start >= POOL_GRAIN)
        *ARRAY_APPEND(space->gaps, space->gap_count) = (Gap){start, round_down(end - start)};
    sort_gaps(space);
}

void space_join(PoolSpace *space, const PoolSpace *other)
{
    for (size_t i = 0; i < other->gap_count; i++)
        space_add(space, 0, other->gaps[i].size);
}

static SpreadDisk *disks_of(const PoolSpace *space)
{
    SpreadDisk *disks = xcalloc(space->gap_count + 1, sizeof *disks);
    for (size_t i = 0; space->slots > 0 && i < space->gap_count; i++)
        disks[i].free = space->gaps[i].size / space->extent;
    return disks;
}

static uint64_t measure(const PoolSpace *space, uint64_t (*count)(Spread, const SpreadDisk *, size_t))
{
    _cleanup_free_ SpreadDisk *disks = disks_of(space);
    return count(space->spread, disks, space->gap_count) * space->extent;
}

static bool take_across_disks(PoolSpace *space, uint64_t size)
{
    _cleanup_free_ SpreadDisk *disks = disks_of(space);
    _cleanup_(slices_clear) Slices slices = {0};
    if (!spread_place(space->spread, disks, space->gap_count,
                      size / space->extent + (size % space->extent > 0), &slices))
        return false;
    for (size_t i = 0; i < slices.count; i++)
        space->gaps[slices.items[i].disk].size -= slices.items[i].extents * space->extent;
    space->slots--;
    sort_gaps(space);
    return true;
}

PoolSpace space_copy(const PoolSpace *space)
{
    PoolSpace copy = {.slots = space->slots, .extent = space->extent, .spread = space->spread};
    for (size_t i = 0; i < space->gap_count; i++)
        *ARRAY_APPEND(copy.gaps, copy.gap_count) = space->gaps[i];
    return copy;
}

void space_clear(PoolSpace *space)
{
    free(space->gaps);
    *space = (PoolSpace){0};
}

uint64_t space_available(const PoolSpace *space)
{
    if (space->extent > 0)
        return measure(space, spread_available);
    uint64_t sum = 0;
    for (size_t i = 0; i < space->gap_count && i < space->slots; i++)
        sum += space->gaps[i].size;
    return sum;
}

uint64_t space_largest(const PoolSpace *space)
{
    if (space->extent > 0)
        return measure(space, spread_largest);
    return space->slots > 0 && space->gap_count > 0 ? space->gaps[0].size : 0;
}

static Gap *best_gap(const PoolSpace *space, uint64_t size)
{
    Gap *best = NULL;
    for (size_t i = 0; space->slots > 0 && i < space->gap_count && space->gaps[i].size >= size; i++)
        if (!best || space->gaps[i].size < best->size)
            best = &space->gaps[i];
    return best;
}

uint64_t space_best_fit(const PoolSpace *space, uint64_t size)
{
    if (space->extent > 0)
        return space_largest(space) >= size ? space_largest(space) : 0;
    const Gap *gap = best_gap(space, size);
    return gap ? gap->size : 0;
}

bool space_take(PoolSpace *space, uint64_t size, uint64_t *ret_start)
{
    if (space->extent > 0)
        return take_across_disks(space, size);
    Gap *gap = size > 0 && size % POOL_GRAIN == 0 ? best_gap(space, size) : NULL;
    if (!gap)
        return false;
    if (ret_start)
        *ret_start = gap->start;
    *gap = (Gap){gap->start + size, gap->size - size};
    space->slots--;
    sort_gaps(space);
    return true;
}
