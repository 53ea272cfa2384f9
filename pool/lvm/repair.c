/* Brings the kernel in line with the metadata, after a boot, a killed command or a disk's return. */
#include <fcntl.h>

#include "discovery/mapper.h"
#include "discovery/path.h"
#include "discovery/sysfs.h"
#include "pool/lvm/move_table.h"
#include "pool/lvm/thin.h"

int session_zero(const Session *session, const Extents *extents, bool only_ends, Error *error)
{
    const Group *group = &session->group;
    FOREACH_RUN(run, extents) {
        const PhysicalVolume *pv = group_find_pv(group, run->disk);
        if (!pv || !pv->disk)
            continue;
        uint64_t start = pv->start + run->start * group->extent_size;
        uint64_t size = run->count * group->extent_size;
        _cleanup_close_ int fd = path_reopen(pv->disk->fd, O_WRONLY);
        int r = fd < 0 ? -errno : pool_zero_range(fd, start, only_ends ? POOL_GRAIN : size);
        if (r >= 0 && only_ends)
            r = pool_zero_range(fd, start + size - POOL_GRAIN, POOL_GRAIN);
        if (r < 0 || fdatasync(fd) < 0)
            return error_set(error, r < 0 ? r : errno, "cannot zero extents of %s", pv->disk->storage.node);
    }
    return 0;
}

/* Old signatures at its ends would have udev assemble whatever they belonged to. */
static int hide_old_signatures(const Session *session, const LogicalVolume *lv, Error *error)
{
    if (!lv || lv->mapping.node || lv->pool ||
        (lv->purpose == PURPOSE_VOLUME && !section_lists(lv->section, "tags", TAG_FRESH)))
        return 0;
    int r = session_zero(session, &lv->own, true, error);
    for (size_t i = 0; r >= 0 && lv->mirror && i < 2; i++)
        r = session_zero(session, &lv->legs[i].image->own, true, error);
    return r;
}

/* lvm activates and refreshes a store only along with its pool. */
static const char *name_for_lvchange(const Group *group, const char *name)
{
    const LogicalVolume *lv = map_get(&group->lvs_by_name, name);
    return lv && lv_is_store(lv) ? lv->pool->name : name;
}

/* Asking has the kernel load a module, which lvm may not do from the unit or the image. */
static void load_modules(const LogicalVolume *lv)
{
    if (lv->move || lv->mirror)
        mapper_has_target(lv->move ? "mirror" : "raid");
    if (lv->purpose == PURPOSE_THIN_POOL) {
        mapper_has_target("thin-pool");
        load_modules(lv->thin.data);
        load_modules(lv->thin.metadata);
    }
}

/* Without "--poll n", lvm would fork a process that finishes a move whatever became of it. */
int session_activate(Session *session, const TextList *names, const char *mode, Error *error)
{
    int r = 0;
    for (size_t i = 0; r >= 0 && i < names->count; i++) {
        const char *name = name_for_lvchange(&session->group, names->items[i]);
        const LogicalVolume *lv = map_get(&session->group.lvs_by_name, name);
        r = hide_old_signatures(session, lv, error);
        if (lv)
            load_modules(lv);
    }
    if (r < 0 || names->count == 0)
        return r;

    TextList words = lvm_words("lvchange", "--activate=y", "--ignoreactivationskip", "--poll=n",
                               "--activationmode", mode, NULL);
    for (size_t i = 0; i < names->count; i++)
        words_add_lv(&words, &session->group, name_for_lvchange(&session->group, names->items[i]));
    return session_run(session, words, error);
}

int session_halt_move(const Session *session, const LogicalVolume *lv, Error *error)
{
    _cleanup_free_ char *uuid = move_table_uuid(&session->group, lv);
    int r = move_table_halt(uuid);
    return r < 0 ? error_set(error, r, "cannot halt the move of %s", lv->name) : 0;
}

int session_refresh(Session *session, const char *name, Error *error)
{
    /* Its move may lead to a disk as that was attached before. The new table starts it again. */
    const LogicalVolume *lv = map_get(&session->group.lvs_by_name, name);
    int r = lv && !lv->mapping.suspended ? session_halt_move(session, lv, error) : 0;
    if (r < 0)
        return r;

    TextList words = lvm_words("lvchange", "--refresh", "--poll=n", "--activationmode=partial", NULL);
    words_add_lv(&words, &session->group, name_for_lvchange(&session->group, name));
    return session_run(session, words, error);
}

/* lvm loads tables before it commits, and knows nothing of them once it has been killed. The kernel refuses
 * this for a mapping that is open, as one below another is. */
static void remove_debris(const Group *group)
{
    for (size_t i = 0; i < group->debris.count * group->debris.count; i++) {
        _cleanup_(block_clear) Block block = {0};
        if (block_from_name(group->debris.items[i % group->debris.count], &block, NULL) < 0)
            continue;
        _cleanup_free_ char *uuid = block_text(&block, "dm/uuid");
        _cleanup_free_ char *prefix = xasprintf("LVM-%s", group->uuid);
        if (text_starts_with(uuid, prefix))
            mapper_remove(uuid);
    }
}

static int restore_disks(Session *session, Error *error)
{
    TextList words = lvm_words("vgextend", "--restoremissing", session->group.name, NULL);
    size_t bare = words.count;
    FOREACH_PV_OF(pv, &session->group)
        if (pv->flagged && pv->usable)
            text_list_add(&words, pv->disk->storage.node);
    if (words.count > bare)
        return session_run(session, words, error);
    text_list_clear(&words);
    return 0;
}

static int resize_disks(Session *session, Error *error)
{
    TextList words = lvm_words("pvresize", NULL);
    FOREACH_PV_OF(pv, &session->group)
        if (pv_has_grown(&session->group, pv))
            text_list_add(&words, pv->disk->storage.node);
    if (words.count > 1)
        return session_run(session, words, error);
    text_list_clear(&words);
    return 0;
}

static int end_hopeless_moves(Session *session, Error *error)
{
    for (size_t i = 0; i < session->group.lv_count; i++) {
        if (!move_is_hopeless(&session->group, &session->group.lvs[i]))
            continue;
        int r = move_end(session, &session->group.lvs[i], false, error);
        if (r < 0)
            return r;
    }
    return 0;
}

/* A thin volume counts as suspended while its pool is, so each is looked at anew. */
static int refresh_outdated(Session *session, Error *error)
{
    _cleanup_(text_list_clear) TextList names = {0};
    for (unsigned round = 0; round < 2; round++)
        FOREACH_LV_OF(lv, &session->group)
            if (lv_is_kept_active(lv) && lv->mapping.outdated &&
                (lv->purpose == PURPOSE_THIN) == (round == 1))
                text_list_add(&names, lv->name);

    int r = 0;
    for (size_t i = 0; r >= 0 && i < names.count; i++) {
        const LogicalVolume *lv = map_get(&session->group.lvs_by_name, names.items[i]);
        r = lv && lv->mapping.outdated ? session_refresh(session, names.items[i], error) : 0;
    }
    return r;
}

/* Thin volumes follow a pool that is active, however that came to be allowed. lvm knows no degraded thin
 * volume, but none that is lost awaits activation. */
static int activate_all(Session *session, bool thin, Error *error)
{
    _cleanup_(text_list_clear) TextList names = {0};
    FOREACH_LV_OF(lv, &session->group)
        if (lv_awaits_activation(lv) && (lv->purpose == PURPOSE_THIN || lv->thin.known) == thin)
            text_list_add(&names, lv->name);
    return session_activate(session, &names, thin ? "partial" : "complete", error);
}

/* An outdated table may still write to extents that count as free, so nothing is allocated while there is
 * one. */
int session_repair(Session *session, Error *error)
{
    int r = 0;
    FOREACH_LV_OF(lv, &session->group)
        if (r >= 0 && lv->move_state == MOVE_FAILED)
            r = session_halt_move(session, lv, error);
    if (r >= 0)
        r = restore_disks(session, error);
    if (r >= 0)
        r = end_hopeless_moves(session, error);
    if (r >= 0)
        r = thin_pools_set_up(session, error);
    if (r >= 0)
        r = refresh_outdated(session, error);
    if (r >= 0)
        r = session_vacate(session, error);
    if (r < 0)
        return r;
    remove_debris(&session->group);

    /* One volume that cannot be activated must not keep the others from being freed or rebuilt. */
    bool asked = session->pool->count > 0 && session->pool->ops[0].kind == POOL_REPAIR;
    r = activate_all(session, false, error);
    int thin = activate_all(session, true, r < 0 ? NULL : error);
    r = r < 0 ? r : thin;
    if (r >= 0 && asked)
        r = resize_disks(session, error);
    int grown = asked && session->group.section ? thin_pools_grow(session, r < 0 ? NULL : error) : 0;
    r = r < 0 ? r : grown;
    return asked || !session->group.section ? r : 0;
}
