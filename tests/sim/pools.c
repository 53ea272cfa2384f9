/* Pools on disks, each with a partition table that changes in one step. */
#include <stdio.h>

#include "pool/pool.h"
#include "tests/sim/process.h"
#include "tests/sim/rules.h"
#include "tests/sim/world.h"

#define FOREACH_MEMBER(volume, disk) \
    FOREACH_VOLUME(volume) \
    if ((volume)->in_table && volumes_overlap(volume, disk))

static Volume *add_member(const Volume *disk, PoolVolume member)
{
    static char names[VOLUME_LIMIT][16];
    static char ids[VOLUME_LIMIT][64];
    size_t index = volume_count++;
    if (index == VOLUME_LIMIT)
        sim_fail("the pools' volumes come and go without end");

    snprintf(member.uuid, sizeof member.uuid, "uuid-%03zu", index);
    snprintf(names[index], sizeof *names, "member%zu", index);
    snprintf(ids[index], sizeof *ids, "part:%s", member.uuid);
    volumes[index] = (Volume){names[index],
                              ids[index],
                              IDENTITY_PARTITION,
                              .unit = disk->unit,
                              .first_cell = disk->first_cell + member.start / CELL_BYTES,
                              .cell_count = member.size / CELL_BYTES,
                              .size = member.size,
                              .in_table = true,
                              .member = member};
    trace("    %s is made for %s from cell %zu", names[index], member.id, volumes[index].first_cell);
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
    volume_write(add_member(disk, member), STRANGER, false);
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

static bool is_free(const Volume *disk, size_t first_cell, size_t cell_count)
{
    const Volume wanted = {.first_cell = first_cell, .cell_count = cell_count};
    FOREACH_MEMBER(volume, &wanted)
    return false;
    return first_cell + cell_count <= disk->first_cell + disk->cell_count;
}

static Volume *open_disk(const PoolRequest *request, Error *error)
{
    _cleanup_(storage_clear) Storage storage = {0};
    if (storage_open(NULL, request->path, request->identity, 0, &storage) >= 0 &&
        !world_strikes(FAULT_IO_ERRORS, 20))
        return volume_of(&storage.identity);
    error_say(error, EIO, "cannot read %s", request->path);
    return NULL;
}

STAND_IN(int, pool_read, Host *host, const PoolRequest *request, PoolLayout *ret, Error *error)
{
    const Volume *disk = open_disk(request, error);
    if (!disk)
        return -EIO;

    *ret = (PoolLayout){.marked = disk->marked,
                        .partitioned = true,
                        .mark = disk->mark,
                        .end = disk->size,
                        .member_limit = 128};
    FOREACH_CELL(cell, disk)
    FOREACH_MEMBER(volume, disk)
    if (cell == cells + volume->first_cell)
        *ARRAY_APPEND(ret->members, ret->member_count) =
            (PoolMember){volume->member, volume_kernel_name(volume)};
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

static int provision(const Volume *disk, PoolVolume member, Error *error)
{
    if (find_member(disk, member.id) ||
        !is_free(disk, disk->first_cell + member.start / CELL_BYTES, member.size / CELL_BYTES))
        return error_say(error, ERANGE, "%s cannot have the volume %s there", disk->name, member.id);
    member.fresh = true;
    add_member(disk, member);
    return 0;
}

static int apply(Volume *disk, PoolOp *op, Error *error)
{
    if (disk->marked == (op->kind == POOL_FORMAT))
        return error_say(error, ESTALE, "%s has changed", disk->name);
    if (op->kind == POOL_FORMAT || op->kind == POOL_ADOPT)
        return set_mark(disk, op, error);
    if (disk->mark.owner != pool_mark(NODE_NAME, POOL_CLASS, "").owner)
        sim_fail("no loss: the agent changes %s, which is another node's pool", disk->name);
    if (op->kind == POOL_CARVE)
        return provision(disk, op->volume, error);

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

STAND_IN(int, pool_change, Host *host, const PoolRequest *request, PoolOp *ops, size_t count, int *ret_guard,
         Error *error)
{
    Volume *disk = open_disk(request, error);
    int r = disk ? 0 : -EIO;
    for (size_t i = 0; r >= 0 && i < count; i++) {
        r = apply(disk, &ops[i], error);
        process_may_die();
    }
    world_provoke();
    return r >= 0 && world_strikes(FAULT_IO_ERRORS, 10)
               ? error_say(error, EIO, "cannot flush %s", request->path)
               : r;
}

STAND_IN(Finding, pool_check_outside, int fd, const Storage *storage)
{
    const Volume *volume = volume_of(&storage->identity);
    return volume->marked || volume_is_pooled(volume) ? finding_make(VERDICT_POOLED, "%s", volume->name)
                                                      : (Finding){0};
}
