/* A pool on one disk, with a GPT partition for each volume. */
#include <blkid.h>
#include <inttypes.h>

#include "discovery/content.h"
#include "discovery/use.h"
#include "pool/partition/table.h"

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

static int read_pool(const PoolAccess *pool, PoolLayout *layout, Error *error)
{
    _cleanup_(disk_table_clear)
        DiskTable table = {.host = pool->host, .fd = pool->fd, .storage = pool->storage, .layout = layout};
    return disk_table_read(&table, false, error);
}

static int format(const PoolAccess *pool, DiskTable *table, Error *error)
{
    _cleanup_(finding_clear) Finding finding =
        use_check_afresh(pool->host, table->storage, USE_HELD_BY_CALLER);
    if (finding.verdict == VERDICT_OK)
        finding = content_check_sample(table->fd, table->storage);
    if (finding.verdict != VERDICT_OK)
        return error_say(error, EBUSY, "%s", finding.detail);

    const PoolLayout *layout = table->layout;
    int r = disk_table_zero(table, 0, layout->start, error);
    if (r >= 0)
        r = disk_table_zero(table, layout->end,
                            (table->storage->size & ~(table->gpt.sector - 1)) - layout->end, error);
    return r < 0 ? r : gpt_create(&table->gpt, pool->ops[0].mark, error);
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

/* The kernel goes first: it refuses while the partition is open, and afterwards nobody can open it. */
static int release(DiskTable *table, PoolOp *op, const PoolVolume *volume, Error *error)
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

static int apply(DiskTable *table, PoolOp *op, Error *error)
{
    if (op->kind == POOL_ADOPT)
        return gpt_set_mark(&table->gpt, op->mark, error);
    if (op->kind == POOL_PROVISION)
        return disk_table_add(table, &op->volume, error);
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
    volume.formatted = op->volume.formatted;
    return gpt_set_state(&table->gpt, &volume, error);
}

static int change_pool(const PoolAccess *pool, int *ret_guard, Error *error)
{
    const Storage *storage = pool->storage;
    bool formats = pool->ops[0].kind == POOL_FORMAT;
    _cleanup_close_ int fd = -1;
    _cleanup_(layout_clear) PoolLayout layout = {0};
    _cleanup_(disk_table_clear) DiskTable table = {0};
    fd = disk_table_open(&table, pool, &layout, error);
    if (fd < 0)
        return fd;

    int r = place_volumes(pool, &layout, error);
    if (r >= 0)
        r = formats ? format(pool, &table, error) : disk_table_repair(&table, error);
    for (size_t i = 0; r >= 0 && i < pool->count; i++)
        r = apply(&table, &pool->ops[i], error);
    if (r >= 0 && table.gpt.changed)
        r = gpt_write(&table.gpt, error);
    for (size_t i = 0; r >= 0 && i < pool->count; i++)
        if (pool->ops[i].kind == POOL_PROVISION)
            r = disk_table_attach(&table, &pool->ops[i].volume, error);
    *ret_guard = kernel_open_guard(storage->device_number);
    return r;
}

const PoolKind partition_pool = {
    .name = "Partition",
    .storage = STORAGE_DEVICE,
    .read = read_pool,
    .change = change_pool,
    .recognise = recognise,
    .work = partition_work,
};
