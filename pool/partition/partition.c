/* A pool on one disk, with a GPT partition for each volume. */
#include <blkid.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/fs.h>
#include <sys/ioctl.h>

#include "discovery/content.h"
#include "discovery/path.h"
#include "discovery/use.h"
#include "pool/kind.h"
#include "pool/partition/gpt.h"
#include "pool/partition/holder.h"
#include "pool/partition/kernel.h"
#include "pool/partition/margins.h"

/* One grain at each end is the table's, and out of every tenant's reach. */
#define SMALLEST_DISK (3 * POOL_GRAIN)

DEFINE_CLEANUP(blkid_probe, blkid_free_probe)

/* Returns 1 and a value of libblkid's about the device's table, or about its own entry in its disk's. */
static int probe_table(int fd, const Storage *storage, const char *name, char **ret, Error *error)
{
    _cleanup_(blkid_free_probep) blkid_probe probe = must(blkid_new_probe());
    blkid_probe_enable_superblocks(probe, 0);
    blkid_probe_enable_partitions(probe, 1);
    blkid_probe_set_partitions_flags(probe, BLKID_PARTS_FORCE_GPT | BLKID_PARTS_ENTRY_DETAILS);
    if (blkid_probe_set_device(probe, fd, 0, 0) < 0 || blkid_do_safeprobe(probe) < 0)
        return error_set(error, errno, "cannot read the partition table of %s", storage->node);

    const char *value;
    if (blkid_probe_lookup_value(probe, name, &value, NULL) < 0)
        return 0;
    *ret = xstrdup(value);
    return 1;
}

/* Returns 1 if either copy of the table is a pool's, even with no protective MBR. */
static int probe_mark(int fd, const Storage *storage, PoolMark *ret, Error *error)
{
    _cleanup_free_ char *guid = NULL;
    int r = probe_table(fd, storage, "PTUUID", &guid, error);
    return r <= 0 ? r : gpt_parse_mark(guid, ret);
}

static int recognise(int fd, const Storage *storage, Error *error)
{
    if (storage->identity.kind != IDENTITY_PARTITION)
        return probe_mark(fd, storage, &(PoolMark){0}, error);

    _cleanup_free_ char *type = NULL;
    int r = probe_table(fd, storage, "PART_ENTRY_TYPE", &type, error);
    return r <= 0 ? r : text_equal(type, GPT_VOLUME_TYPE);
}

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
                matched++;
            }
    layout->damaged |= matched != layout->member_count || matched != kernel->count;
}

/* A disk as it was read, and the means to change it. */
typedef struct Table {
    Host *host;
    int fd;
    const Storage *storage;
    PoolLayout *layout;
    Gpt gpt;
    KernelTable kernel;
    bool remnant;
    bool torn; /* the damage is on the disk, not only in the kernel's list */
} Table;

static void table_clear(Table *table)
{
    gpt_close(&table->gpt);
    kernel_table_clear(&table->kernel);
}

/* A filesystem or RAID that someone put on the whole disk leaves one copy of the table standing, or both. */
static int check_not_overwritten(const Table *table, Error *error)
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

static int table_read(Table *table, bool writable, Error *error)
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
    return r;
}

static int read_pool(const PoolAccess *pool, PoolLayout *layout, Error *error)
{
    _cleanup_(table_clear)
        Table table = {.host = pool->host, .fd = pool->fd, .storage = pool->storage, .layout = layout};
    return table_read(&table, false, error);
}

/* Unmapping comes first: a loop device that fails BLKZEROOUT's kind of request stops offloading either kind.
 */
static int zero(const Table *table, uint64_t start, uint64_t size, Error *error)
{
    if (fallocate(table->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)start, (off_t)size) < 0 &&
        ioctl(table->fd, BLKZEROOUT, (uint64_t[]){start, size}) < 0)
        return error_set(error, errno, "cannot zero %s at byte %" PRIu64, table->storage->node, start);
    return 0;
}

static int format(const PoolAccess *pool, Table *table, Error *error)
{
    _cleanup_(finding_clear) Finding finding =
        use_check_afresh(pool->host, table->storage, USE_HELD_BY_CALLER);
    if (finding.verdict == VERDICT_OK)
        finding = content_check_sample(table->fd, table->storage);
    if (finding.verdict != VERDICT_OK)
        return error_say(error, EBUSY, "%s", finding.detail);

    const PoolLayout *layout = table->layout;
    int r = zero(table, 0, layout->start, error);
    if (r >= 0)
        r = zero(table, layout->end, (table->storage->size & ~(table->gpt.sector - 1)) - layout->end, error);
    return r < 0 ? r : gpt_create(&table->gpt, pool->ops[0].mark, error);
}

static int attach(const Table *table, const PoolVolume *volume, Error *error)
{
    int r = kernel_add(table->fd, volume);
    if (r < 0)
        return error_set(error, r, "cannot give the kernel partition %" PRIu32 " of %s", volume->number,
                         table->storage->node);
    return 0;
}

static bool is_listed(const PoolLayout *layout, const KernelPartition *partition)
{
    for (size_t i = 0; i < layout->member_count; i++)
        if (kernel_partition_is(partition, &layout->members[i].volume))
            return true;
    return false;
}

/* A change on top of a single good copy could tear that one too, so the table is first written as it is. */
static int repair(Table *table, Error *error)
{
    const PoolLayout *layout = table->layout;
    for (size_t i = 0; i < table->kernel.count; i++) {
        const KernelPartition *partition = &table->kernel.items[i];
        int r = is_listed(layout, partition) ? 0 : kernel_remove(table->fd, partition->number);
        if (r < 0)
            return error_set(error, r, "cannot remove %s, which is not in the table", partition->node);
    }

    int r = table->remnant ? gpt_create(&table->gpt, layout->mark, error) : 0;
    if (r >= 0 && table->torn)
        r = gpt_write(&table->gpt, error);
    for (size_t i = 0; r >= 0 && i < layout->member_count; i++)
        if (!layout->members[i].path)
            r = attach(table, &layout->members[i].volume, error);
    return r;
}

/* Before anything is written. What this change frees is not used, since a crash could keep it. */
static int place_volumes(const PoolAccess *pool, PoolLayout *layout, Error *error)
{
    const char *node = pool->storage->node;
    for (size_t i = 0; i < pool->count; i++) {
        PoolVolume *volume = &pool->ops[i].volume;
        if (pool->ops[i].kind != POOL_PROVISION)
            continue;
        if (layout_find(layout, volume->id))
            return error_say(error, ESTALE, "%s has the volume %s already", node, volume->id);
        if (!space_take(&layout->space, volume->size, &volume->start))
            return error_say(error, ENOSPC, "%s has no room for the volume %s", node, volume->id);
    }
    return 0;
}

/* Old signatures at the volume's ends would have udev assemble whatever they belonged to. */
static int provision(Table *table, PoolVolume *volume, Error *error)
{
    int r = gpt_add(&table->gpt, volume, error);
    if (r >= 0)
        r = zero(table, volume->start, POOL_GRAIN, error);
    return r < 0 ? r : zero(table, volume->start + volume->size - POOL_GRAIN, POOL_GRAIN, error);
}

/* The kernel goes first: it refuses while the partition is open, and afterwards nobody can open it. */
static int release(Table *table, PoolOp *op, const PoolVolume *volume, Error *error)
{
    int r = kernel_remove(table->fd, volume->number);
    if (r == -EBUSY) {
        op->refusal = EBUSY;
        return 0;
    }
    if (r < 0)
        return error_set(error, r, "cannot remove partition %" PRIu32 " of %s from the kernel",
                         volume->number, table->storage->node);
    return gpt_remove(&table->gpt, volume, error);
}

static int apply(Table *table, PoolOp *op, Error *error)
{
    if (op->kind == POOL_ADOPT)
        return gpt_set_mark(&table->gpt, op->mark, error);
    if (op->kind == POOL_PROVISION)
        return provision(table, &op->volume, error);
    if (op->kind != POOL_HAND_OUT && op->kind != POOL_FREE)
        return 0;

    const PoolMember *member = layout_find(table->layout, op->volume.id);
    if (!member || !text_equal(member->volume.uuid, op->volume.uuid) ||
        member->volume.fresh != op->volume.fresh)
        return error_say(error, ESTALE, "the volume %s on %s has changed", op->volume.id,
                         table->storage->node);
    if (op->kind == POOL_FREE)
        return release(table, op, &member->volume, error);

    PoolVolume volume = member->volume;
    volume.fresh = false;
    return gpt_set_state(&table->gpt, &volume, error);
}

static int open_guard(const Storage *storage)
{
    _cleanup_(kernel_table_clear) KernelTable kernel = {0};
    kernel_table_read(storage->device_number, &kernel, NULL);
    return kernel.count > 0 ? open(kernel.items[0].node, O_RDONLY | O_CLOEXEC) : -1;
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

static int change_pool(const PoolAccess *pool, int *ret_guard, Error *error)
{
    const Storage *storage = pool->storage;
    bool formats = pool->ops[0].kind == POOL_FORMAT;
    _cleanup_close_ int fd = open_for_change(pool, formats, error);
    if (fd < 0)
        return fd;

    _cleanup_(layout_clear) PoolLayout layout = {0};
    _cleanup_(table_clear)
        Table table = {.host = pool->host, .fd = fd, .storage = storage, .layout = &layout};
    int r = pool_lock(fd, storage->node, error);
    if (r >= 0)
        r = table_read(&table, true, error);
    if (r >= 0)
        r = pool_check_change(pool, &layout, error);
    if (r >= 0)
        r = place_volumes(pool, &layout, error);
    if (r >= 0)
        r = formats ? format(pool, &table, error) : repair(&table, error);
    for (size_t i = 0; r >= 0 && i < pool->count; i++)
        r = apply(&table, &pool->ops[i], error);
    if (r >= 0 && table.gpt.changed)
        r = gpt_write(&table.gpt, error);
    for (size_t i = 0; r >= 0 && i < pool->count; i++)
        if (pool->ops[i].kind == POOL_PROVISION)
            r = attach(&table, &pool->ops[i].volume, error);
    *ret_guard = open_guard(storage);
    return r;
}

const PoolKind partition_pool = {
    .name = "Partition",
    .storage = STORAGE_DEVICE,
    .read = read_pool,
    .change = change_pool,
    .recognise = recognise,
};
