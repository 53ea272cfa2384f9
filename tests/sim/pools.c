/* Two kinds of pool on disks, whose tables change in one step. They take the place of pool/kinds.c. One is as
 * Partition is. The other spans the disks of its class, and makes a volume of any cells that are free. */
#include <stdio.h>

#include "pool/kind.h"
#include "tests/sim/process.h"
#include "tests/sim/rules.h"
#include "tests/sim/world.h"

#define FOREACH_MEMBER(volume, disk) \
    FOREACH_VOLUME(volume) \
    if ((volume)->in_table && volumes_overlap(volume, disk))

static Volume *add_member(const Volume *disk, PoolVolume member, uint32_t own_cells)
{
    static char names[VOLUME_LIMIT][16];
    static char ids[VOLUME_LIMIT][64];
    size_t index = volume_count++;
    size_t first = (size_t)__builtin_ctz(own_cells);
    if (index == VOLUME_LIMIT)
        sim_fail("the pools' volumes come and go without end");

    snprintf(member.uuid, sizeof member.uuid, "uuid-%03zu", index);
    snprintf(names[index], sizeof *names, "member%zu", index);
    snprintf(ids[index], sizeof *ids, "part:%s", member.uuid);
    volumes[index] = (Volume){names[index],        ids[index],          IDENTITY_PARTITION,
                              .unit = disk->unit,  .first_cell = first, .cell_count = CELL_COUNT - first,
                              .holes = ~own_cells, .size = member.size, .in_table = true,
                              .member = member};
    trace("    %s is made for %s of the cells %#x", names[index], member.id, own_cells);
    node_plug(disk);
    return &volumes[index];
}

static void remove_member(Volume *volume)
{
    trace("    %s leaves the table", volume->name);
    node_detach(volume);
    volume->in_table = false;
    volume->first_cell = volume->cell_count = 0;
    node_announce_links();
}

void pool_make_foreign(Volume *disk)
{
    trace("%s is another node's pool", disk->name);
    disk->marked = true;
    disk->mark = pool_mark("n10", POOL_CLASS, "");
    const PoolVolume member = {.id = "ffffffff-ffff-4fff-8fff-ffffffffffff", .size = CELL_BYTES};
    volume_write(add_member(disk, member, 1U << disk->first_cell), STRANGER, false);
}

void pool_erase_table(Volume *disk)
{
    disk->marked = false;
    FOREACH_MEMBER(volume, disk)
    remove_member(volume);
}

static Volume *find_member(const Volume *disk, const char *id)
{
    FOREACH_MEMBER(volume, disk)
    if (text_equal(volume->member.id, id))
        return volume;
    return NULL;
}

static bool is_free(size_t cell)
{
    const Volume wanted = {.first_cell = cell, .cell_count = 1};
    FOREACH_MEMBER(volume, &wanted)
    return false;
    return true;
}

static void count_space(const Volume *disk, bool spanning, PoolSpace *space)
{
    uint64_t run = 0;
    for (size_t i = 0; i <= disk->cell_count; i++) {
        if (i < disk->cell_count && is_free(disk->first_cell + i)) {
            run += CELL_BYTES;
        } else if (!spanning || i == disk->cell_count) {
            space_add(space, i * CELL_BYTES - run, i * CELL_BYTES);
            run = 0;
        }
    }
    space->slots = 128;
}

static int read_pool(const PoolAccess *pool, PoolLayout *layout, Error *error)
{
    const Volume *disk = volume_of(&pool->storage->identity);
    if (world_strikes(FAULT_IO_ERRORS, 20))
        return error_say(error, EIO, "cannot read %s", disk->name);

    *layout = (PoolLayout){.marked = disk->marked, .mark = disk->mark, .end = disk->size};
    count_space(disk, pool->request->kind->spans_disks, &layout->space);
    FOREACH_MEMBER(volume, disk)
    {
        bool shown = volume->unit == disk->unit && volume->attachment;
        *ARRAY_APPEND(layout->members, layout->member_count) =
            (PoolMember){volume->member, shown ? volume_kernel_name(volume) : NULL};
    }
    return 0;
}

static int set_mark(Volume *disk, const PoolOp *op, Error *error)
{
    if (op->kind == POOL_FORMAT && (!volume_passes_sample(disk) || volume_is_used(disk) || disk->locked))
        return error_say(error, EBUSY, "%s is not blank", disk->name);
    promises_check_mark(disk, op->kind);
    disk->marked = true;
    disk->mark = op->mark;
    return 0;
}

static bool is_ours(const Volume *disk)
{
    return disk->marked && disk->mark.owner == pool_mark(NODE_NAME, POOL_CLASS, "").owner;
}

static uint32_t place_in_one_piece(const Volume *disk, uint64_t size)
{
    _cleanup_(space_clear) PoolSpace space = {0};
    uint64_t start;
    count_space(disk, false, &space);
    return space_take(&space, size, &start)
               ? ((1U << size / CELL_BYTES) - 1) << (disk->first_cell + start / CELL_BYTES)
               : 0;
}

static uint32_t place_anywhere(const PoolAccess *pool, const Volume *first, uint64_t size)
{
    uint32_t taken = 0;
    for (size_t i = 0; i <= pool->request->peer_count; i++) {
        const PoolDisk *peer = i > 0 ? &pool->request->peers[i - 1] : NULL;
        const Volume *disk = peer ? volume_of(&peer->identity) : first;
        if (peer && (volume_at(peer->path) != disk || !is_ours(disk)))
            return 0;
        for (size_t cell = disk->first_cell; size > 0 && cell < disk->first_cell + disk->cell_count; cell++) {
            if (is_free(cell)) {
                taken |= 1U << cell;
                size -= CELL_BYTES;
            }
        }
    }
    return size == 0 ? taken : 0;
}

static int provision(const PoolAccess *pool, const Volume *disk, PoolVolume member, Error *error)
{
    uint32_t taken = pool->request->kind->spans_disks ? place_anywhere(pool, disk, member.size)
                                                      : place_in_one_piece(disk, member.size);
    if (find_member(disk, member.id) || taken == 0)
        return error_say(error, ENOSPC, "%s has no room for the volume %s", disk->name, member.id);

    /* The disk of its first cell gives its path. */
    const Volume first = {.first_cell = (size_t)__builtin_ctz(taken), .cell_count = 1};
    member.fresh = true;
    FOREACH_POOL_DISK(home)
    if (volumes_overlap(home, &first))
        add_member(home, member, taken);
    return 0;
}

static int apply(const PoolAccess *pool, Volume *disk, PoolOp *op, Error *error)
{
    if (disk->marked == (op->kind == POOL_FORMAT))
        return error_say(error, ESTALE, "%s has changed", disk->name);
    if (op->kind == POOL_FORMAT || op->kind == POOL_ADOPT)
        return set_mark(disk, op, error);
    if (!is_ours(disk))
        sim_fail("no loss: the agent changes %s, which is another node's pool", disk->name);
    if (op->kind == POOL_PROVISION)
        return provision(pool, disk, op->volume, error);

    Volume *volume = find_member(disk, op->volume.id);
    if (!volume || !text_equal(volume->member.uuid, op->volume.uuid) ||
        volume->member.fresh != op->volume.fresh)
        return error_say(error, ESTALE, "the volume %s has changed", op->volume.id);
    if (op->kind == POOL_HAND_OUT) {
        volume->member.fresh = false;
    } else if (volume_is_used(volume) || volume->locked) {
        op->refusal = EBUSY;
    } else {
        promises_check_freeing(volume);
        remove_member(volume);
    }
    return 0;
}

static int change_pool(const PoolAccess *pool, int *ret_guard, Error *error)
{
    Volume *disk = volume_of(&pool->storage->identity);
    int r = world_strikes(FAULT_IO_ERRORS, 20) ? error_say(error, EIO, "cannot read %s", disk->name) : 0;
    *ret_guard = -1;
    for (size_t i = 0; r >= 0 && i < pool->count; i++) {
        r = apply(pool, disk, &pool->ops[i], error);
        process_may_die();
    }
    world_provoke();
    return r >= 0 && world_strikes(FAULT_IO_ERRORS, 10) ? error_say(error, EIO, "cannot flush %s", disk->name)
                                                        : r;
}

static int recognise(int fd, const Storage *storage, Error *error)
{
    const Volume *volume = volume_of(&storage->identity);
    return volume->marked || volume_is_pooled(volume);
}

static const PoolKind partitions = {"Partition", STORAGE_DEVICE, .read = read_pool, change_pool, recognise};
static const PoolKind spanning = {"Spanning", STORAGE_DEVICE, .spans_disks = true,
                                  read_pool,  change_pool,    recognise};

const PoolKind *const pool_kinds[] = {&partitions, &spanning, NULL};
