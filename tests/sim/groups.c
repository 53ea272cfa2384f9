/* The kind of pool that is as LVM is: the disks of its class form a group, and a volume is made of any cells
 * that are free. It keeps the contracts of pool/kind.h, and believes what it is told. */
#include "tests/sim/groups.h"

#include <stdio.h>

#include "tests/sim/process.h"
#include "tests/sim/rules.h"
#include "tests/sim/thin.h"
#include "tests/sim/world.h"

/* All but the thin volumes. */
#define FOREACH_IN_GROUP(volume, id) \
    FOREACH_VOLUME(volume) \
    if ((volume)->in_table && (volume)->group == (id) && !(volume)->store)

static unsigned group_count;

static unsigned new_group(void)
{
    return ++group_count;
}

void groups_reset(void)
{
    group_count = 0;
}

static uint64_t bytes_in(uint32_t set)
{
    return (uint64_t)__builtin_popcount(set) * CELL_BYTES;
}

/* 0 unless there are that many. */
static uint32_t first_cells(uint32_t set, uint64_t size)
{
    uint32_t taken = 0;
    for (; set && bytes_in(taken) < size; set &= set - 1)
        taken |= set & -set;
    return bytes_in(taken) == size ? taken : 0;
}

static const PoolDisk *find_given(const PoolRequest *request, const Volume *disk)
{
    for (const PoolDisk *given = request->disks; given < request->disks + request->disk_count; given++) {
        _cleanup_(storage_clear) Storage storage = {0};
        if (storage_open(NULL, given->path, &given->identity, 0, &storage) >= 0 &&
            volume_at(given->path) == disk)
            return given;
    }
    return NULL;
}

static Sight look(const PoolRequest *request, const Volume *from)
{
    Sight sight = {.id = from->group, .mirrors = request->spread == SPREAD_MIRROR};
    bool foreign = find_given(request, from)->standing.role == ROLE_FOREIGN;
    FOREACH_POOL_DISK(disk)
    {
        const PoolDisk *given = find_given(request, disk);
        if (disk->group != sight.id)
            continue;
        if (!given || (given->standing.role == ROLE_FOREIGN) != foreign) {
            sight.lost |= cells_of(disk);
            continue;
        }
        sight.here |= cells_of(disk);
        sight.open |= given->standing.role == ROLE_OPEN ? cells_of(disk) : 0;
        sight.stale |= given->standing.stale ? cells_of(disk) : 0;
        sight.free |= cells_free(disk);
    }
    return sight;
}

VolumeCondition group_judge(const Sight *sight, const Volume *volume)
{
    volume = volume->store ? volume->store : volume;
    uint32_t here = cells_taken(volume) & sight->here;
    if (here == cells_taken(volume))
        return volume->attachment && volume->copy_stale ? CONDITION_DEGRADED : CONDITION_WHOLE;
    if (!volume->mirror || !here)
        return CONDITION_LOST;
    bool usable =
        volume->attachment ? here == cells_of(volume) || !volume->copy_stale : !(here & sight->stale);
    return usable ? CONDITION_DEGRADED : CONDITION_LOST;
}

/* The room for one copy of a mirror, or for any other volume. */
static uint32_t room_near(const Sight *sight, const Volume *volume, size_t cell)
{
    return sight->lost ? 0
                       : sight->free & sight->open & (volume->mirror ? cells_of(disk_of_cell(cell)) : ~0U);
}

uint64_t group_room(const Sight *sight, const Volume *volume)
{
    const Volume model = {
        .mirror = sight->mirrors, .own = {CELL_COUNT - POOL_CELLS}, .copy = {CELL_COUNT - 1}};
    volume = volume ? volume : &model;
    uint64_t own = bytes_in(room_near(sight, volume, volume->own[0]));
    uint64_t copy = volume->mirror ? bytes_in(room_near(sight, volume, volume->copy[0])) : own;
    return copy < own ? copy : own;
}

static PoolVolume describe_volume(const Sight *sight, const Volume *volume)
{
    PoolVolume member = volume->member;
    member.condition = group_judge(sight, volume);
    member.rebuildable = member.condition == CONDITION_DEGRADED &&
                         (!volume->attachment || !(cells_taken(volume) & sight->lost));
    member.room = group_room(sight, volume);
    return member;
}

static void describe_share(const Sight *sight, const Volume *disk, PoolShare *share)
{
    uint64_t room = bytes_in(sight->free & sight->open & ~cells_of(disk));
    *share = (PoolShare){.current = true};
    snprintf(share->pool_id, sizeof share->pool_id, "group%u", sight->id);
    snprintf(share->disk_id, sizeof share->disk_id, "%s-%u", disk->name, disk->joined);
    FOREACH_POOL_DISK(other)
    if (cells_of(other) & sight->lost)
        *ARRAY_APPEND(share->lost.items, share->lost.count) = xasprintf("%s-%u", other->name, other->joined);

    FOREACH_IN_GROUP(volume, sight->id)
    if (share->missed.count == 0 && group_judge(sight, volume) == CONDITION_DEGRADED)
        share->missed = text_list_copy(&share->lost);

    FOREACH_MEMBER(volume, disk)
    {
        uint64_t size = bytes_in(cells_taken(volume) & cells_of(disk));
        uint64_t moved = volume->mirror ? 0 : size < room ? size : room;
        bool failed = volume->copy_stale && !volumes_overlap(volume, disk);
        room -= moved;
        share->shortfall += size - moved;
        share->current &= !volume->mirror || (volume->attachment && !failed);
        share->failed |= failed && volume->attachment && group_judge(sight, volume) == CONDITION_DEGRADED;
    }
}

static void describe(const PoolRequest *request, const Volume *disk, bool with_paths, PoolLayout *layout)
{
    const Sight sight = look(request, disk);
    *layout = (PoolLayout){.marked = true,
                           .mark = disk->mark,
                           .end = disk->size,
                           .space = {.slots = 128, .extent = CELL_BYTES, .spread = request->spread}};

    /* The sums allow for a mirror's bitmap, which takes no cell here. */
    space_add(&layout->space, 0,
              bytes_in(cells_free(disk)) + (request->spread == SPREAD_MIRROR ? CELL_BYTES : 0));
    describe_share(&sight, disk, &layout->share);
    if (request->kind->thin)
        thin_describe(&sight, disk, layout);
    FOREACH_IN_GROUP(volume, sight.id)
    {
        uint32_t here = cells_taken(volume) & sight.here;
        bool at_home = disk_of_cell((size_t)__builtin_ctz(here ? here : sight.here)) == disk;
        layout->damaged |= at_home && !volume->attachment && group_judge(&sight, volume) == CONDITION_WHOLE;
        bool is_store = volume->member.form == FORM_STORE;
        bool listed = !thin_store_is_empty(volume) || group_judge(&sight, volume) == CONDITION_LOST;
        if (listed && (at_home || here & cells_of(disk)))
            *ARRAY_APPEND(layout->members, layout->member_count) = (PoolMember){
                describe_volume(&sight, volume),
                at_home && with_paths && volume->attachment && !is_store ? volume_kernel_name(volume) : NULL};
        if (at_home && is_store)
            thin_list(&sight, volume, with_paths, layout);
    }
}

/* Those that are ours give the paths. */
static bool gives_paths(const PoolRequest *request, const Volume *disk)
{
    FOREACH_POOL_DISK(other)
    if (other->group == disk->group && find_given(request, other) &&
        find_given(request, other)->standing.role != ROLE_FOREIGN)
        return find_given(request, disk)->standing.role != ROLE_FOREIGN;
    return true;
}

static void read_all(Host *host, const PoolRequest *request, PoolReading *readings)
{
    bool fails = world_strikes(FAULT_IO_ERRORS, 20);
    for (size_t i = 0; i < request->disk_count; i++) {
        const Volume *disk = volume_at(request->disks[i].path);
        if (fails || !disk || find_given(request, disk) != &request->disks[i])
            error_format(&readings[i].error, EIO, false, "cannot read %s", request->disks[i].path);
        else if (disk->marked)
            describe(request, disk, gives_paths(request, disk), &readings[i].layout);
        else
            readings[i].layout.share.left = volume_cell(disk, 0)->bytes.signature;
    }
}

static void activate(Volume *volume)
{
    if (volume->mirror)
        mirror_activate(volume);
    else
        node_plug(volume);
}

static int begin(const PoolAccess *pool, const Volume *disk, Sight *ret, Error *error)
{
    int r = disk_check_ours(disk, error);
    if (r < 0)
        return r;
    *ret = look(pool->request, disk);
    if (find_given(pool->request, disk)->standing.role == ROLE_FOREIGN ||
        bytes_in(ret->lost) > pool->request->lost_count * disk->size)
        return error_say(error, ESTALE, "the group of %s has changed", disk->name);
    FOREACH_IN_GROUP(volume, ret->id)
    if (!volume->attachment && group_judge(ret, volume) == CONDITION_WHOLE)
        activate(volume);
    thin_activate(ret);
    return 0;
}

static int join(const PoolAccess *pool, Volume *disk, const PoolOp *op, Error *error)
{
    int r = disk_set_mark(disk, op, error);
    if (r < 0)
        return r;
    disk->joined++;
    disk->group = new_group();
    FOREACH_POOL_DISK(other)
    if (other != disk && other->marked && other->mark.owner == op->mark.owner &&
        find_given(pool->request, other) && find_given(pool->request, other)->standing.role != ROLE_FOREIGN)
        disk->group = other->group;
    return 0;
}

/* It keeps a label, which is a signature like any other. */
static void leave(Volume *disk)
{
    Bytes *label = &cells[disk->first_cell].bytes;
    trace("    %s is out of its group", disk->name);
    *label = label->tenant ? *label : (Bytes){.tenant = STRANGER, .given_up = true};
    label->signature = true;
    disk->marked = false;
    disk->group = 0;
}

static int drop_lost(const Sight *sight, Error *error)
{
    FOREACH_IN_GROUP(volume, sight->id)
    {
        if (!(cells_taken(volume) & sight->lost))
            continue;
        if (group_judge(sight, volume) != CONDITION_LOST || volume_is_used(volume) || volume->locked)
            return error_say(error, EBUSY, "%s is still there", volume->name);
        FOREACH_THIN(thin, volume)
        if (volume_is_used(thin) || thin->locked)
            return error_say(error, EBUSY, "%s is still there", thin->name);
        FOREACH_THIN(thin, volume)
        promises_check_dropping(thin, sight->lost);
        promises_check_dropping(volume, sight->lost);
        FOREACH_CELL(cell, volume)
        cell->bytes.given_up = cell->unflushed.given_up = true;
        member_remove(volume);
    }
    FOREACH_POOL_DISK(disk)
    if (cells_of(disk) & sight->lost)
        leave(disk);
    return 0;
}

static uint32_t clean_cells(void)
{
    uint32_t clean = 0;
    for (size_t i = 0; i < CELL_COUNT; i++)
        clean |= (uint32_t)cells[i].called_clean << i;
    return clean;
}

static void call_clean(uint32_t set, bool clean)
{
    for (; set; set &= set - 1)
        cells[__builtin_ctz(set)].called_clean = clean;
}

static uint32_t take(uint32_t room, uint64_t size)
{
    uint32_t clean = first_cells(room & clean_cells(), size);
    return clean ? clean : first_cells(room, size);
}

Volume *group_add(const Sight *sight, PoolVolume member, bool *ret_zeroed, Error *error)
{
    const Volume model = {.mirror = sight->mirrors};
    uint32_t own = take(room_near(sight, &model, volumes[STATIC_COUNT].first_cell), member.size);
    uint32_t copy = sight->mirrors ? take(room_near(sight, &model, CELL_COUNT - 1), member.size) : 0;
    if (!own || (sight->mirrors && !copy)) {
        error_format(error, ENOSPC, false, "the group has no room for the volume %s", member.id);
        return NULL;
    }

    *ret_zeroed = !((own | copy) & ~clean_cells());
    call_clean(own | copy, false);
    Volume *volume = member_add(member, own);
    volume->member.fresh = member.form == FORM_THICK && (!*ret_zeroed || sight->mirrors);
    volume->group = sight->id;
    volume->mirror = sight->mirrors;
    cells_append(volume->copy, 0, copy);
    node_plug(volume);
    return volume;
}

static int provision(const Sight *sight, PoolOp *op, Error *error)
{
    FOREACH_IN_GROUP(volume, sight->id)
    if (text_equal(volume->member.id, op->volume.id))
        return error_say(error, ESTALE, "the group has the volume %s already", op->volume.id);
    return group_add(sight, op->volume, &op->zeroed, error) ? 0 : -ENOSPC;
}

static int change_volume(const Sight *sight, PoolOp *op, Error *error)
{
    Volume *volume = member_find(&op->volume, error);
    uint32_t taken = volume ? cells_taken(volume) : 0;
    bool whole = volume && group_judge(sight, volume) == CONDITION_WHOLE;
    if (whole && volume->mirror)
        mirror_level(volume);
    int r = member_change(op, error);
    if (r >= 0 && whole && !volume->in_table)
        call_clean(taken, op->zeroed);
    return r;
}

static int apply(const PoolAccess *pool, Volume *disk, PoolOp *op, Error *error)
{
    if (op->kind == POOL_FORMAT || op->kind == POOL_ADOPT)
        return op->kind == POOL_FORMAT ? join(pool, disk, op, error) : disk_set_mark(disk, op, error);
    Sight sight;
    int r = begin(pool, disk, &sight, error);
    if (r < 0 || op->kind == POOL_REPAIR)
        return r;
    if (op->kind == POOL_DROP_LOST)
        return drop_lost(&sight, error);
    if (op->kind == POOL_SNAPSHOT || (op->kind == POOL_PROVISION && pool->request->kind->thin))
        return thin_create(&sight, op, error);
    if (op->kind == POOL_DROP)
        return thin_drop(&sight, op, error);
    if (op->kind == POOL_PROVISION)
        return provision(&sight, op, error);
    if (op->kind != POOL_LEAVE)
        return change_volume(&sight, op, error);

    if (sight.lost || cells_free(disk) != cells_of(disk))
        return error_say(error, EBUSY, "%s cannot leave its group", disk->name);
    call_clean(cells_of(disk), false);
    leave(disk);
    return 0;
}

static int change_pool(const PoolAccess *pool, int *ret_guard, Error *error)
{
    return pool_apply_all(pool, apply, error);
}

int group_grow(const Sight *sight, Volume *volume, uint64_t added, Error *error)
{
    uint32_t own = take(room_near(sight, volume, volume->own[0]), added);
    uint32_t copy = volume->mirror ? take(room_near(sight, volume, volume->copy[0]), added) : 0;
    if (!own || (volume->mirror && (!copy || volume->copy_stale)))
        return error_say(error, ENOSPC, "%s cannot grow", volume->name);
    call_clean(own | copy, false);
    cells_append(volume->copy, volume->cell_count, copy);
    member_grow(volume, own);
    return 0;
}

static int move(const Sight *sight, Volume *volume, const Volume *from, Error *error)
{
    uint32_t leaving = cells_taken(volume) & cells_of(from);
    uint32_t room = take(room_near(sight, volume, volume->own[0]) & ~cells_of(from), bytes_in(leaving));
    if (leaving && (!room || volume->mirror))
        return error_say(error, ENOSPC, "the other disks have no room for %s", volume->name);
    if (world_strikes(FAULT_IO_ERRORS, 5))
        return error_say(error, EBADMSG, "%s cannot be read", volume->name);

    trace("    %s moves to the cells %#x", volume->name, room);
    tally->moves++;
    call_clean(room, false);
    for (size_t i = 0; i < volume->cell_count; i++) {
        if (!(leaving & 1U << volume->own[i]))
            continue;
        rules_check_wipe(&cells[__builtin_ctz(room)]);
        volume_move_cell(volume, i, (size_t)__builtin_ctz(room));
        room &= room - 1;
    }
    process_notify(CHANGE_DEVICE, NULL, volume->number);
    return 0;
}

static int rebuild(const Sight *sight, Volume *volume, Error *error)
{
    if (group_judge(sight, volume) != CONDITION_DEGRADED)
        return 0;
    tally->rebuilds++;
    if (!volume->attachment)
        mirror_activate(volume);
    else if (cells_taken(volume) & sight->lost)
        return error_say(error, ENOSPC, "no disk has room for a copy of %s", volume->name);
    else
        mirror_level(volume);
    return 0;
}

static int do_work(const PoolAccess *pool, const PoolWork *work, Error *error)
{
    const Volume *disk = volume_of(&pool->storage->identity);
    const PoolTask *task = &work->task;
    Sight sight;
    int r = pool_take_time(work, error);
    if (r >= 0)
        r = begin(pool, disk, &sight, error);
    if (r >= 0 && task->kind == TASK_TIDY) {
        thin_tidy(&sight);
        return 0;
    }
    Volume *volume = r < 0 ? NULL : member_find(&task->volume, error);
    if (!volume)
        return r < 0 ? r : -ESTALE;
    if (task->kind == TASK_GROW && task->size <= volume->size)
        return 0;
    if (task->kind == TASK_GROW)
        return volume->store ? thin_grow(&sight, volume, task->size, error)
                             : group_grow(&sight, volume, task->size - volume->size, error);
    return task->kind == TASK_MOVE ? move(&sight, volume, disk, error) : rebuild(&sight, volume, error);
}

void group_make_foreign(Volume *disk, Volume *member)
{
    disk->group = member->group = new_group();
}

/* A mirror outlives that, with the one copy that it has left. */
void group_erase_disk(Volume *disk)
{
    disk->group = 0;
    call_clean(cells_of(disk), false);
    FOREACH_MEMBER(volume, disk)
    if (volume->mirror && !volumes_overlap(volume, disk))
        volume->mirror = volume->copy_stale = false;
}

const PoolKind spanning_pool = {"Spanning",           STORAGE_DEVICE,        .spans_disks = true,
                                .read_all = read_all, .change = change_pool, .recognise = pool_recognise,
                                .work = do_work};

const PoolKind thin_spanning_pool = {"Thin",         STORAGE_DEVICE,       .spans_disks = true,
                                     .thin = true,   .read_all = read_all, .change = change_pool,
                                     .work = do_work};
