#include "pool/partition/table.h"

#include <blkid.h>
#include <fcntl.h>
#include <inttypes.h>

#include "discovery/path.h"
#include "discovery/use.h"
#include "pool/partition/holder.h"
#include "pool/partition/margins.h"

/* One grain at each end is the table's, and out of every tenant's reach. */
#define SMALLEST_DISK (3 * POOL_GRAIN)

DEFINE_CLEANUP(blkid_probe, blkid_free_probe)

/* Without its protective MBR a table is one that was never finished, or that someone began to erase. */
static int read_remnant(int fd, const Storage *storage, PoolLayout *layout, Error *error)
{
    _cleanup_(blkid_free_probep) blkid_probe probe = must(blkid_new_probe());
    blkid_probe_set_partitions_flags(probe, BLKID_PARTS_FORCE_GPT);
    if (blkid_probe_set_device(probe, fd, 0, 0) < 0)
        return error_set(error, errno, "cannot read %s", storage->node);

    blkid_partlist list = blkid_probe_get_partitions(probe);
    blkid_parttable table = list ? blkid_partlist_get_table(list) : NULL;
    if (!table || !gpt_parse_mark(blkid_parttable_get_id(table), &layout->mark))
        return 0;
    layout->marked = layout->damaged = true;
    if (blkid_partlist_numof_partitions(list) > 0)
        layout_set_fault(layout, POOL_FOREIGN_PARTS,
                         xasprintf("the protective MBR of %s was overwritten", storage->node));
    return 1;
}

static void match_kernel(const KernelTable *kernel, PoolLayout *layout)
{
    size_t matched = 0;
    for (size_t i = 0; i < layout->member_count; i++)
        for (size_t j = 0; j < kernel->count; j++)
            if (kernel_partition_is(&kernel->items[j], &layout->members[i].volume)) {
                layout->members[i].path = xstrdup(kernel->items[j].node);
                layout->damaged |= kernel->items[j].size < layout->members[i].volume.size;
                matched++;
            }
    layout->damaged |= matched != layout->member_count || matched != kernel->count;
}

void disk_table_clear(DiskTable *table)
{
    gpt_close(&table->gpt);
    kernel_table_clear(&table->kernel);
}

/* A filesystem or RAID that someone put on the whole disk leaves one copy of the table standing, or both. */
static int check_not_overwritten(const DiskTable *table, Error *error)
{
    PoolLayout *layout = table->layout;
    _cleanup_(finding_clear) Finding finding =
        margins_check(table->fd, table->storage, layout, table->gpt.sector, table->torn);
    if (finding.verdict == VERDICT_UNREADABLE)
        return error_say(error, EIO, "%s", finding.detail);
    if (finding.verdict == VERDICT_OK)
        return 0;

    _cleanup_(finding_clear) Finding use = use_check(table->host, table->storage, USE_HELD_BY_CALLER);
    layout_set_fault(layout, POOL_FOREIGN_PARTS,
                     verdict_is_use(use.verdict) ? xasprintf("%s, and %s", finding.detail, use.detail)
                                                 : xstrdup(finding.detail));
    /* The volumes' bytes now belong to whatever that is, so none is safe to wipe. */
    if (finding.verdict == VERDICT_SIGNATURE)
        layout->member_count = 0;
    return 0;
}

/* The members are sorted by start. */
static void find_gaps(PoolLayout *layout)
{
    uint64_t at = layout->start;
    for (size_t i = 0; i < layout->member_count; i++) {
        const PoolVolume *volume = &layout->members[i].volume;
        space_add(&layout->space, at, volume->start);
        at = volume->start + volume->size;
    }
    space_add(&layout->space, at, layout->end);
    layout->space.slots = layout->member_count < GPT_ENTRIES ? GPT_ENTRIES - layout->member_count : 0;
}

/* Growing takes an entry of the table for a while. A spare behind a volume is that volume's. */
static void find_room(PoolLayout *layout)
{
    uint64_t limit = layout->end;
    bool has_entry = layout->space.slots > 0;
    for (size_t i = layout->member_count; i-- > 0;) {
        PoolVolume *volume = &layout->members[i].volume;
        volume->room = has_entry ? limit - volume->start - volume->size : 0;
        has_entry = layout->space.slots > 0 || volume->spare;
        limit = volume->spare ? limit : volume->start;
    }
}

int disk_table_read(DiskTable *table, bool writable, Error *error)
{
    const Storage *storage = table->storage;
    PoolLayout *layout = table->layout;
    if (storage->size < SMALLEST_DISK || !kernel_allows_partitions(storage->device_number, GPT_ENTRIES)) {
        layout_set_fault(
            layout, POOL_UNSUITABLE,
            xasprintf("%s %s", storage->node,
                      storage->size < SMALLEST_DISK ? "is too small" : "cannot have partitions"));
        return 0;
    }
    layout->start = POOL_GRAIN;
    layout->end = (storage->size / POOL_GRAIN - 1) * POOL_GRAIN;

    /* The page cache misses what was written from elsewhere. */
    posix_fadvise(table->fd, 0, 0, POSIX_FADV_DONTNEED);
    int r = gpt_open(&table->gpt, table->fd, storage->node, writable, error);
    if (r >= 0)
        r = gpt_describe(&table->gpt, layout, error);
    if (r >= 0 && !layout->marked) {
        r = read_remnant(table->fd, storage, layout, error);
        table->remnant = r > 0;
    }
    if (r < 0 || !layout->marked)
        return r;

    table->torn = layout->damaged;
    r = check_not_overwritten(table, error);
    if (r >= 0)
        r = kernel_table_read(storage->device_number, &table->kernel, error);
    if (r >= 0)
        match_kernel(&table->kernel, layout);
    find_gaps(layout);
    find_room(layout);
    return r;
}

int disk_table_zero(const DiskTable *table, uint64_t start, uint64_t size, Error *error)
{
    int r = pool_zero_range(table->fd, start, size);
    return r < 0 ? error_set(error, r, "cannot zero %s at byte %" PRIu64, table->storage->node, start) : 0;
}

int disk_table_attach(const DiskTable *table, const PoolVolume *volume, Error *error)
{
    int r = kernel_add(table->fd, volume);
    if (r < 0)
        return error_set(error, r, "cannot give the kernel partition %" PRIu32 " of %s", volume->number,
                         table->storage->node);
    return 0;
}

static const PoolVolume *find_listed(const PoolLayout *layout, const KernelPartition *partition)
{
    for (size_t i = 0; i < layout->member_count; i++)
        if (kernel_partition_is(partition, &layout->members[i].volume))
            return &layout->members[i].volume;
    return NULL;
}

/* A change on top of a single good copy could tear that one too, so the table is first written as it is. */
int disk_table_repair(DiskTable *table, Error *error)
{
    const PoolLayout *layout = table->layout;
    for (size_t i = 0; i < table->kernel.count; i++) {
        const KernelPartition *partition = &table->kernel.items[i];
        int r = find_listed(layout, partition) ? 0 : kernel_remove(table->fd, partition->number);
        if (r < 0)
            return error_set(error, r, "cannot remove %s, which is not in the table", partition->node);
    }

    int r = table->remnant ? gpt_create(&table->gpt, layout->mark, error) : 0;
    if (r >= 0 && table->torn)
        r = gpt_write(&table->gpt, error);
    for (size_t i = 0; r >= 0 && i < table->kernel.count; i++) {
        const KernelPartition *partition = &table->kernel.items[i];
        const PoolVolume *volume = find_listed(layout, partition);
        r = volume && partition->size < volume->size ? kernel_resize(table->fd, volume) : 0;
        if (r < 0)
            return error_set(error, r, "cannot enlarge %s", partition->node);
    }
    for (size_t i = 0; r >= 0 && layout->members && i < layout->member_count; i++)
        if (!layout->members[i].path)
            r = disk_table_attach(table, &layout->members[i].volume, error);
    return r;
}

/* Old signatures at the volume's ends would have udev assemble whatever they belonged to. */
int disk_table_add(DiskTable *table, PoolVolume *volume, Error *error)
{
    int r = gpt_add(&table->gpt, volume, error);
    if (r >= 0)
        r = disk_table_zero(table, volume->start, POOL_GRAIN, error);
    return r < 0 ? r : disk_table_zero(table, volume->start + volume->size - POOL_GRAIN, POOL_GRAIN, error);
}

static bool has_partitions(const Storage *storage)
{
    _cleanup_(kernel_table_clear) KernelTable kernel = {0};
    return kernel_table_read(storage->device_number, &kernel, NULL) >= 0 && kernel.count > 0;
}

/* Held exclusively, the disk would be closed to its tenants too. So that is done only where there are none.
 */
static int open_for_change(const PoolAccess *pool, bool formats, Error *error)
{
    const Storage *storage = pool->storage;
    _cleanup_(finding_clear) Finding holder = holder_check(pool->host, pool->fd, storage);
    if (holder.verdict != VERDICT_OK)
        return error_say(error, EBUSY, "%s", holder.detail);

    /* Not every libfdisk flushes between the two copies of the table. */
    int fd = path_reopen(pool->fd, O_RDWR | O_DSYNC | (formats || !has_partitions(storage) ? O_EXCL : 0));
    return fd >= 0 ? fd : error_set(error, errno, "cannot open %s for writing", storage->node);
}

int disk_table_open(DiskTable *table, const PoolAccess *pool, PoolLayout *layout, Error *error)
{
    _cleanup_close_ int fd =
        open_for_change(pool, pool->count > 0 && pool->ops[0].kind == POOL_FORMAT, error);
    if (fd < 0)
        return fd;

    *table = (DiskTable){.host = pool->host, .fd = fd, .storage = pool->storage, .layout = layout};
    int r = pool_lock(fd, pool->storage->node, error);
    if (r >= 0)
        r = disk_table_read(table, true, error);
    if (r >= 0)
        r = pool_check_change(pool, layout, error);
    if (r < 0)
        disk_table_clear(table);
    return r < 0 ? r : take_fd(&fd);
}
