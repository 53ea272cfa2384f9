/* The volumes of pools, and the kind that is as Partition is. This takes the place of pool/kinds.c. */
#include "tests/sim/pools.h"

#include <stdio.h>

#include "tests/sim/process.h"
#include "tests/sim/rules.h"
#include "tests/sim/thin.h"
#include "tests/sim/world.h"

uint32_t cells_taken(const Volume *volume)
{
    uint32_t taken = cells_of(volume);
    for (size_t i = 0; volume->mirror && i < volume->cell_count; i++)
        taken |= 1U << volume->copy[i];
    return taken;
}

uint32_t cells_free(const Volume *disk)
{
    uint32_t free = cells_of(disk);
    FOREACH_MEMBER(volume, disk)
    free &= ~cells_taken(volume);
    return free;
}

void cells_append(uint8_t *list, size_t length, uint32_t set)
{
    for (; set; set &= set - 1)
        list[length++] = (uint8_t)__builtin_ctz(set);
}

Volume *member_new(PoolVolume member, size_t unit)
{
    static char names[VOLUME_LIMIT][16];
    static char ids[VOLUME_LIMIT][64];
    size_t index = volume_count++;
    if (index == VOLUME_LIMIT)
        sim_fail("the pools' volumes come and go without end");

    snprintf(member.uuid, sizeof member.uuid, "uuid-%03zu", index);
    snprintf(names[index], sizeof *names, "member%zu", index);
    snprintf(ids[index], sizeof *ids, "part:%s", member.uuid);
    volumes[index] = (Volume){names[index],        ids[index],       IDENTITY_PARTITION, .unit = unit,
                              .size = member.size, .in_table = true, .member = member};
    return &volumes[index];
}

Volume *member_add(PoolVolume member, uint32_t own)
{
    Volume *volume = member_new(member, disk_of_cell((size_t)__builtin_ctz(own))->unit);
    volume->cell_count = (size_t)__builtin_popcount(own);
    cells_append(volume->own, 0, own);
    trace("    %s is made for %s of the cells %#x", volume->name, member.id, own);
    return volume;
}

static void leave_table(Volume *volume)
{
    trace("    %s leaves the table", volume->name);
    node_detach(volume);
    volume->in_table = false;
    volume->cell_count = 0;
    node_announce_links();
}

/* A store takes its volumes along. Its cells may still hold what their tenants wrote. */
void member_remove(Volume *volume)
{
    FOREACH_THIN(thin, volume)
    leave_table(thin);
    FOREACH_CELL(cell, volume)
    if (volume->member.form == FORM_STORE)
        cell->bytes = (Bytes){.tenant = STRANGER, .given_up = true};
    leave_table(volume);
}

/* The new cells are zeros, and whatever is allowed for the volume is so for them. */
void member_grow(Volume *volume, uint32_t more)
{
    size_t count = volume->cell_count;
    cells_append(volume->own, count, more);
    volume->cell_count += (size_t)__builtin_popcount(more);
    for (size_t i = count; i < volume->cell_count; i++) {
        Cell *cell = volume_cell(volume, i);
        rules_check_wipe(cell);
        cell_take_over(cell, volume_cell(volume, 0));
        cell->bytes = cell->unflushed = (Bytes){0};
    }
    volume->size = volume->member.size = volume->cell_count * CELL_BYTES;
    trace("    %s grows by the cells %#x", volume->name, more);
    tally->growths++;
    process_notify(CHANGE_DEVICE, NULL, volume->number);
}

Volume *member_find(const PoolVolume *wanted, Error *error)
{
    FOREACH_VOLUME(volume)
    if (volume->in_table && text_equal(volume->member.uuid, wanted->uuid))
        return volume;
    error_format(error, ESTALE, false, "the volume %s has gone", wanted->id);
    return NULL;
}

int member_change(PoolOp *op, Error *error)
{
    Volume *volume = member_find(&op->volume, error);
    if (!volume || volume->member.fresh != op->volume.fresh || volume->size != op->volume.size)
        return error_say(error, ESTALE, "the volume %s has changed", op->volume.id);
    if (op->kind == POOL_HAND_OUT) {
        volume->member.fresh = false;
        volume->member.formatted |= op->volume.formatted;
    } else if (volume_is_used(volume) || volume->locked) {
        op->refusal = EBUSY;
    } else {
        promises_check_freeing(volume);
        member_remove(volume);
    }
    return 0;
}

void pool_make_foreign(Volume *disk)
{
    trace("%s is another node's pool", disk->name);
    disk->marked = true;
    disk->mark = pool_mark("n10", POOL_CLASS, "");
    Volume *member =
        member_add((PoolVolume){.id = "ffffffff-ffff-4fff-8fff-ffffffffffff", .size = CELL_BYTES},
                   1U << disk->first_cell);
    if (config_bits() & CONFIG_SPANNING)
        group_make_foreign(disk, member);
    node_plug(disk);
    volume_write(member, STRANGER, false);
}

void pool_erase_table(Volume *disk)
{
    disk->marked = false;
    group_erase_disk(disk);
    FOREACH_MEMBER(volume, disk)
    member_remove(volume);
}

int disk_set_mark(Volume *disk, const PoolOp *op, Error *error)
{
    if (disk->marked == (op->kind == POOL_FORMAT))
        return error_say(error, ESTALE, "%s has changed", disk->name);
    if (op->kind == POOL_FORMAT && (!volume_passes_sample(disk) || volume_is_used(disk) || disk->locked))
        return error_say(error, EBUSY, "%s is not blank", disk->name);
    promises_check_mark(disk, op->kind);
    disk->marked = true;
    disk->mark = op->mark;
    return 0;
}

int disk_check_ours(const Volume *disk, Error *error)
{
    if (!disk->marked)
        return error_say(error, ESTALE, "%s has changed", disk->name);
    if (disk->mark.owner != pool_mark(NODE_NAME, POOL_CLASS, "").owner)
        sim_fail("no loss: the agent changes %s, which is another node's pool", disk->name);
    return 0;
}

int pool_apply_all(const PoolAccess *pool, ApplyOp *apply, Error *error)
{
    Volume *disk = volume_of(&pool->storage->identity);
    int r = world_strikes(FAULT_IO_ERRORS, 20) ? error_say(error, EIO, "cannot read %s", disk->name) : 0;
    for (size_t i = 0; r >= 0 && i < pool->count; i++) {
        r = apply(pool, disk, &pool->ops[i], error);
        process_may_die();
    }
    world_provoke();
    return r >= 0 && world_strikes(FAULT_IO_ERRORS, 10) ? error_say(error, EIO, "cannot flush %s", disk->name)
                                                        : r;
}

int pool_recognise(int fd, const Storage *storage, Error *error)
{
    const Volume *volume = volume_of(&storage->identity);
    return volume->marked || volume_is_pooled(volume);
}

int pool_take_time(const PoolWork *work, Error *error)
{
    static char begun;
    if (!*job_state()) {
        *job_state() = &begun;
        job_continue(random_span(20 * USEC_PER_SEC));
        world_provoke();
        return -EINPROGRESS;
    }
    /* A stop may come too late. */
    if (work->progress->cancelled && !one_in(4))
        return error_say(error, ECANCELED, "the task was stopped");
    process_may_die();
    return world_strikes(FAULT_IO_ERRORS, 10) ? error_say(error, EIO, "the task failed") : 0;
}

static void count_space(const Volume *disk, PoolSpace *space)
{
    uint64_t run = 0;
    for (size_t i = 0; i <= disk->cell_count; i++) {
        if (cells_free(disk) & 1U << (disk->first_cell + i)) {
            run += CELL_BYTES;
        } else {
            space_add(space, i * CELL_BYTES - run, i * CELL_BYTES);
            run = 0;
        }
    }
    space->slots = 128;
}

/* The free cells right behind it, `limit` at most. */
static uint32_t cells_behind(const Volume *disk, const Volume *volume, size_t limit)
{
    uint32_t behind = 0;
    for (uint32_t next = 2U << volume->own[volume->cell_count - 1]; limit-- > 0 && cells_free(disk) & next;
         next <<= 1)
        behind |= next;
    return behind;
}

static int read_pool(const PoolAccess *pool, PoolLayout *layout, Error *error)
{
    const Volume *disk = volume_of(&pool->storage->identity);
    if (world_strikes(FAULT_IO_ERRORS, 20))
        return error_say(error, EIO, "cannot read %s", disk->name);

    *layout = (PoolLayout){.marked = disk->marked, .mark = disk->mark, .end = disk->size};
    count_space(disk, &layout->space);
    FOREACH_MEMBER(volume, disk)
    {
        PoolMember *member = ARRAY_APPEND(layout->members, layout->member_count);
        *member = (PoolMember){volume->member, volume->attachment ? volume_kernel_name(volume) : NULL};
        member->volume.room =
            (uint64_t)__builtin_popcount(cells_behind(disk, volume, CELL_COUNT)) * CELL_BYTES;
    }
    return 0;
}

static int provision(const Volume *disk, PoolVolume member, Error *error)
{
    _cleanup_(space_clear) PoolSpace space = {0};
    uint64_t start;
    count_space(disk, &space);
    FOREACH_MEMBER(volume, disk)
    if (text_equal(volume->member.id, member.id))
        return error_say(error, ESTALE, "%s has the volume %s already", disk->name, member.id);
    if (!space_take(&space, member.size, &start))
        return error_say(error, ENOSPC, "%s has no room for the volume %s", disk->name, member.id);

    member.fresh = true;
    member_add(member, ((1U << member.size / CELL_BYTES) - 1) << (disk->first_cell + start / CELL_BYTES));
    node_plug(disk);
    return 0;
}

static int apply(const PoolAccess *pool, Volume *disk, PoolOp *op, Error *error)
{
    if (op->kind == POOL_FORMAT || op->kind == POOL_ADOPT)
        return disk_set_mark(disk, op, error);
    int r = disk_check_ours(disk, error);
    if (r < 0)
        return r;
    return op->kind == POOL_PROVISION ? provision(disk, op->volume, error) : member_change(op, error);
}

static int change_pool(const PoolAccess *pool, int *ret_guard, Error *error)
{
    return pool_apply_all(pool, apply, error);
}

static int grow(const PoolAccess *pool, const PoolWork *work, Error *error)
{
    const Volume *disk = volume_of(&pool->storage->identity);
    int r = pool_take_time(work, error);
    Volume *volume = r < 0 ? NULL : member_find(&work->task.volume, error);
    if (!volume || volume->size >= work->task.size)
        return volume ? 0 : r < 0 ? r : -ESTALE;

    size_t wanted = (size_t)((work->task.size - volume->size) / CELL_BYTES);
    uint32_t more = cells_behind(disk, volume, wanted);
    if ((size_t)__builtin_popcount(more) < wanted)
        return error_say(error, ENOSPC, "%s has no room behind it", volume->name);
    member_grow(volume, more);
    return 0;
}

static const PoolKind partition_pool = {
    "Partition", STORAGE_DEVICE, .read = read_pool, .change = change_pool, .recognise = pool_recognise,
    .work = grow};

const PoolKind *const pool_kinds[] = {&partition_pool, &spanning_pool, &thin_spanning_pool, NULL};
