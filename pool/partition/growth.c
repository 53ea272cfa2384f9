/* A partition grows into the gap behind it. That is first made a spare partition, which keeps other volumes
 * out and can be zeroed as any volume is. One write of the table then joins the two. */
#include <fcntl.h>
#include <string.h>

#include "pool/partition/table.h"

/* The disk, locked and in good order. */
typedef struct Change {
    int fd;
    PoolLayout layout;
    DiskTable table;
} Change;

static void change_end(Change *change)
{
    disk_table_clear(&change->table);
    layout_clear(&change->layout);
    close_fd(&change->fd);
}

static int change_begin(Change *change, const PoolAccess *pool, Error *error)
{
    change->fd = disk_table_open(&change->table, pool, &change->layout, error);
    return change->fd < 0 ? change->fd : disk_table_repair(&change->table, error);
}

static int remove_spare(DiskTable *table, const PoolVolume *spare, Error *error)
{
    int r = kernel_remove(table->fd, spare->number);
    if (r < 0)
        return error_set(error, r, "cannot remove a spare partition of %s", table->storage->node);
    return gpt_remove(&table->gpt, spare, error);
}

static int tidy(const PoolAccess *pool, Error *error)
{
    _cleanup_(change_end) Change change = {.fd = -1};
    int r = change_begin(&change, pool, error);
    for (size_t i = 0; r >= 0 && i < change.layout.member_count; i++)
        if (change.layout.members[i].volume.spare)
            r = remove_spare(&change.table, &change.layout.members[i].volume, error);
    return r >= 0 && change.table.gpt.changed ? gpt_write(&change.table.gpt, error) : r;
}

static const PoolMember *find_volume(const Change *change, const PoolTask *task, Error *error)
{
    const PoolMember *member = layout_find(&change->layout, task->volume.id);
    if (member && text_equal(member->volume.uuid, task->volume.uuid))
        return member;
    error_format(error, ESTALE, false, "the volume %s has changed", task->volume.id);
    return NULL;
}

static const PoolMember *spare_behind(const Change *change, const PoolMember *member)
{
    return member + 1 < change->layout.members + change->layout.member_count && member[1].volume.spare
               ? member + 1
               : NULL;
}

/* Returns 1 and the spare, or 0 if the volume is large enough. */
static int reserve(const PoolAccess *pool, const PoolWork *work, PoolVolume *ret, Error *error)
{
    const PoolTask *task = &work->task;
    _cleanup_(change_end) Change change = {.fd = -1};
    int r = change_begin(&change, pool, error);
    if (r < 0)
        return r;
    const PoolMember *member = find_volume(&change, task, error);
    if (!member || member->volume.size >= task->size)
        return member ? 0 : -ESTALE;

    const PoolVolume *volume = &member->volume;
    *ret =
        (PoolVolume){.spare = true, .start = volume->start + volume->size, .size = task->size - volume->size};
    if (ret->size > volume->room)
        return error_say(error, ENOSPC, "there is no room behind the volume %s", volume->id);

    if (member->path)
        *work->guard = open(member->path, O_RDONLY | O_CLOEXEC);

    /* Any valid name will do that no claim has. */
    memcpy(ret->id, volume->uuid, sizeof ret->id);
    const PoolMember *old = spare_behind(&change, member);
    r = old ? remove_spare(&change.table, &old->volume, error) : 0;
    if (r >= 0)
        r = disk_table_add(&change.table, ret, error);
    if (r >= 0)
        r = gpt_write(&change.table.gpt, error);
    if (r >= 0)
        r = disk_table_attach(&change.table, ret, error);
    return r < 0 ? r : 1;
}

static int zero_spare(const PoolAccess *pool, const PoolWork *work, const PoolVolume *spare, Error *error)
{
    _cleanup_(kernel_table_clear) KernelTable kernel = {0};
    int r = kernel_table_read(pool->storage->device_number, &kernel, error);
    for (size_t i = 0; r >= 0 && i < kernel.count; i++)
        if (kernel_partition_is(&kernel.items[i], spare) && kernel.items[i].size == spare->size)
            return pool_zero_device(pool, work, kernel.items[i].node, spare->uuid, error);
    return r < 0 ? r : error_say(error, ESTALE, "a spare partition of %s has gone", pool->storage->node);
}

static int join(const PoolAccess *pool, const PoolTask *task, const PoolVolume *zeroed, Error *error)
{
    _cleanup_(change_end) Change change = {.fd = -1};
    int r = change_begin(&change, pool, error);
    if (r < 0)
        return r;
    const PoolMember *member = find_volume(&change, task, error);
    const PoolMember *spare = member ? spare_behind(&change, member) : NULL;
    if (!spare || !text_equal(spare->volume.uuid, zeroed->uuid) || spare->volume.size != zeroed->size ||
        spare->volume.start != zeroed->start || member->volume.start + member->volume.size != zeroed->start)
        return error_say(error, ESTALE, "the volume %s has changed", task->volume.id);

    PoolVolume grown = member->volume;
    grown.size += zeroed->size;
    r = remove_spare(&change.table, &spare->volume, error);
    if (r >= 0)
        r = gpt_resize(&change.table.gpt, &grown, error);
    if (r >= 0)
        r = gpt_write(&change.table.gpt, error);
    if (r >= 0 && (r = kernel_resize(change.fd, &grown)) < 0)
        return error_set(error, r, "cannot enlarge a partition of %s", pool->storage->node);
    return r;
}

int partition_work(const PoolAccess *pool, const PoolWork *work, Error *error)
{
    if (work->task.kind != TASK_GROW) {
        int r = tidy(pool, error);
        *work->guard = kernel_open_guard(pool->storage->device_number);
        return r;
    }

    PoolVolume spare = {0};
    int r = reserve(pool, work, &spare, error);
    if (r <= 0)
        return r;
    r = zero_spare(pool, work, &spare, error);
    return r < 0 ? r : join(pool, &work->task, &spare, error);
}
