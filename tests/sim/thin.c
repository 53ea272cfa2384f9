#include "tests/sim/thin.h"

#include <stdio.h>

#include "tests/sim/copies.h"
#include "tests/sim/keys.h"
#include "tests/sim/process.h"
#include "tests/sim/world.h"

static Volume *store_of(const Sight *sight)
{
    FOREACH_VOLUME(volume)
    if (volume->in_table && volume->group == sight->id && volume->member.form == FORM_STORE)
        return volume;
    return NULL;
}

Volume *thin_find(const char *id)
{
    FOREACH_VOLUME(volume)
    if (volume->in_table && volume->store && text_equal(volume->member.id, id))
        return volume;
    return NULL;
}

static uint64_t committed_in(const Volume *store)
{
    uint64_t committed = 0;
    FOREACH_THIN(volume, store)
    committed += volume->size;
    return committed;
}

bool thin_store_is_empty(const Volume *volume)
{
    return volume->member.form == FORM_STORE && committed_in(volume) == 0;
}

static uint64_t slack_in(const Volume *store)
{
    return store ? store->size * THIN_RATIO - committed_in(store) : 0;
}

uint64_t thin_slack(void)
{
    uint64_t slack = 0;
    FOREACH_VOLUME(store)
    if (store->in_table && store->member.form == FORM_STORE)
        slack += slack_in(store);
    return slack;
}

static uint64_t room_in(const Sight *sight)
{
    const Volume *store = store_of(sight);
    bool grows = !store || group_judge(sight, store) == CONDITION_WHOLE;
    return sight->lost ? 0 : slack_in(store) + (grows ? group_room(sight, store) * THIN_RATIO : 0);
}

static bool has_device(const Volume *volume)
{
    return volume->member.form == FORM_THIN || volume->member.dropped;
}

static bool awaits_activation(const Sight *sight, const Volume *volume)
{
    return has_device(volume) && !volume->attachment && volume->store->attachment &&
           group_judge(sight, volume) != CONDITION_LOST;
}

static bool is_shared(const Volume *volume)
{
    FOREACH_THIN(other, volume->store)
    if (other != volume && other->family == volume->family)
        return true;
    return false;
}

void thin_list(const Sight *sight, const Volume *store, bool with_paths, PoolLayout *layout)
{
    FOREACH_THIN(volume, store)
    {
        PoolMember *member = ARRAY_APPEND(layout->members, layout->member_count);
        *member = (PoolMember){volume->member,
                               with_paths && volume->attachment ? volume_kernel_name(volume) : NULL};
        member->volume.condition = group_judge(sight, volume);
        member->volume.room = room_in(sight);
        member->volume.shared = is_shared(volume);
        layout->damaged |= awaits_activation(sight, volume);
    }
}

void thin_describe(const Sight *sight, const Volume *disk, PoolLayout *layout)
{
    const Volume *store = store_of(sight);
    layout->thin = (ThinState){.exists = store != NULL,
                               .size = store ? store->size * THIN_RATIO : 0,
                               .committed = store ? committed_in(store) : 0,
                               .room = room_in(sight)};
    layout->untidy = store && thin_store_is_empty(store) && group_judge(sight, store) != CONDITION_LOST;
    layout->space.spread = SPREAD_LINEAR;
    layout->space.gap_count = 0;
    if (cells_of(disk) & sight->open & -sight->open && !(store && cells_taken(store) & ~sight->open))
        space_add(&layout->space, 0, layout->thin.room);
}

void thin_activate(const Sight *sight)
{
    const Volume *store = store_of(sight);
    FOREACH_THIN(volume, store)
    if (store && awaits_activation(sight, volume))
        node_plug(volume);
}

/* A crash after this leaves a store that is larger than it need be, or empty. */
static int reserve(const Sight *sight, uint64_t size, Error *error)
{
    Volume *store = store_of(sight);
    if (room_in(sight) < size)
        return error_say(error, ENOSPC, "the thin pool has no room");
    if (store && !store->attachment)
        return error_say(error, EIO, "the thin pool is not active");
    if (slack_in(store) >= size)
        return 0;

    uint64_t added = ((size - slack_in(store)) / CELL_BYTES + THIN_RATIO - 1) / THIN_RATIO * CELL_BYTES;
    PoolVolume member = {.form = FORM_STORE, .size = added};
    snprintf(member.id, sizeof member.id, "00000000-0000-4000-a000-%012u", (unsigned)volume_count);
    if (store ? group_grow(sight, store, added, error) < 0 : !group_add(sight, member, &(bool){0}, error))
        return -ENOSPC;
    process_may_die();
    return 0;
}

static bool is_taken(size_t index)
{
    FOREACH_VOLUME(volume)
    for (size_t i = 0; volume->store && i < volume->cell_count; i++)
        if (volume->own[i] == index)
            return true;
    return false;
}

/* With zeros. */
static void extend(Volume *volume, uint64_t size)
{
    bool retiring = false;
    FOREACH_CELL(cell, volume->store)
    retiring |= cell->retiring;
    for (size_t index = CELL_COUNT; volume->cell_count * CELL_BYTES < size; index++) {
        if (index == CELL_LIMIT)
            sim_fail("the thin pools have promised more than they may");
        if (is_taken(index))
            continue;
        cells[index] = volume->cell_count > 0 ? *volume_cell(volume, 0) : (Cell){.retiring = retiring};
        cells[index].bytes = cells[index].unflushed = (Bytes){0};
        volume->own[volume->cell_count++] = (uint8_t)index;
    }
    volume->size = volume->member.size = volume->cell_count * CELL_BYTES;
}

static Volume *add(const Sight *sight, PoolVolume member)
{
    Volume *store = store_of(sight);
    member.created = clock_wall();
    Volume *volume = member_new(member, store->unit);
    volume->store = store;
    volume->family = volume;
    volume->group = sight->id;
    extend(volume, member.size);
    trace("    %s is made for %s, thin, with %zu cells", volume->name, member.id, volume->cell_count);
    return volume;
}

static int create_blank(const Sight *sight, PoolOp *op, Error *error)
{
    PoolVolume member = op->volume;
    member.size = (member.size + CELL_BYTES - 1) / CELL_BYTES * CELL_BYTES;
    int r = reserve(sight, member.size, error);
    if (r < 0)
        return r;
    op->zeroed = !member.formatted && !member.encrypted;
    member.form = FORM_THIN;
    member.fresh = !op->zeroed;
    member.formatted = false;
    node_plug(add(sight, member));
    return 0;
}

static Volume *add_copy(const Sight *sight, const PoolOp *op, const Volume *origin)
{
    PoolVolume member = origin->member;
    snprintf(member.id, sizeof member.id, "%s", op->volume.id);
    snprintf(member.origin, sizeof member.origin, "%s", origin->member.id);
    member.form = op->kind == POOL_SNAPSHOT ? FORM_SNAPSHOT : FORM_THIN;
    member.fresh = member.form == FORM_THIN;
    member.formatted = false;
    member.copy = true;

    Volume *copy = add(sight, member);
    trace("    it is a %s of %s", member.fresh ? "copy" : "snapshot", origin->name);
    copy->family = origin->family;
    copy->has_filesystem = origin->has_filesystem;
    for (size_t i = 0; i < origin->cell_count; i++)
        volume_cell(copy, i)->bytes = volume_cell(origin, i)->bytes;
    keys_note_copy(copy, origin);
    copies_check_made(copy, origin);
    return copy;
}

/* A copy gets its full size in a second step. */
int thin_create(const Sight *sight, PoolOp *op, Error *error)
{
    const Volume *earlier = thin_find(op->volume.id);
    if (earlier && earlier->group == sight->id)
        return error_say(error, ESTALE, "the group has %s already", op->volume.id);
    if (op->kind == POOL_PROVISION && !*op->volume.origin)
        return create_blank(sight, op, error);

    const Volume *origin = thin_find(op->volume.origin);
    if (!origin || origin->group != sight->id || origin->member.fresh || origin->member.dropped)
        return error_say(error, ESTALE, "the volume %s cannot be copied any more", op->volume.origin);
    uint64_t size =
        op->kind == POOL_PROVISION && op->volume.size > origin->size ? op->volume.size : origin->size;
    int r = reserve(sight, size, error);
    if (r < 0)
        return r;

    Volume *copy = add_copy(sight, op, origin);
    thin_activate(sight);
    process_may_die();
    extend(copy, size);
    return 0;
}

int thin_drop(const Sight *sight, const PoolOp *op, Error *error)
{
    Volume *snapshot = member_find(&op->volume, error);
    if (!snapshot)
        return -ESTALE;
    if (snapshot->member.form != FORM_SNAPSHOT)
        return error_say(error, EINVAL, "%s is no snapshot", snapshot->name);
    trace("    %s is dropped", snapshot->name);
    copies_check_drop(snapshot);
    snapshot->member.dropped = true;
    process_may_die();
    thin_activate(sight);
    return 0;
}

int thin_grow(const Sight *sight, Volume *volume, uint64_t size, Error *error)
{
    int r = reserve(sight, size - volume->size, error);
    if (r < 0)
        return r;
    extend(volume, size);
    trace("    %s grows to %zu cells", volume->name, volume->cell_count);
    tally->growths++;
    process_notify(CHANGE_DEVICE, NULL, volume->number);
    return 0;
}

void thin_tidy(const Sight *sight)
{
    Volume *store = store_of(sight);
    if (store && thin_store_is_empty(store) && group_judge(sight, store) != CONDITION_LOST)
        member_remove(store);
}

/* The CSI node service makes no filesystem, so a thin volume must come with one. */
STAND_IN(int, pool_make_filesystem, Host *host, const PoolWork *work, Error *error)
{
    int r = pool_take_time(work, error);
    if (r < 0)
        return r;
    _cleanup_(storage_clear) Storage storage = {0};
    if (storage_open(host, work->path, work->identity, 0, &storage) < 0 ||
        (work->key_id && !storage.mapping.node))
        return error_say(error, ENODEV, "%s has gone", work->path);

    Volume *volume = volume_of(&storage.identity);
    trace("    %s gets a filesystem", volume->name);
    if (volume->had_pv || volume->member.copy)
        sim_fail("no loss: %s is formatted, though it is no new volume", volume->name);
    if (volume->member.encrypted != (work->key_id != NULL))
        sim_fail("no leak: the filesystem of %s is on the wrong side of its encryption", volume->name);
    volume->has_filesystem = true;
    if (!work->key_id)
        volume_cell(volume, 0)->bytes = (Bytes){.signature = true, .noise = true, .written = clock_now()};
    volume_count_write(volume);
    process_may_die();
    return 0;
}
