/* Makes thin volumes, snapshots and copies, and grows and drops them. */
#include "pool/lvm/thin.h"

#include <inttypes.h>

static void add_content_tags(TextList *words, bool raw, bool encrypted, const char *fs_type)
{
    if (raw)
        text_list_add(words, "--addtag=" TAG_BLOCK);
    if (encrypted)
        text_list_add(words, "--addtag=" TAG_ENCRYPTED);
    if (fs_type && *fs_type && thin_serves_fs_type(fs_type))
        words_add(words, "--addtag=" TAG_FS_TYPE "%s", fs_type);
}

static TextList words_for_new(const PoolOp *op)
{
    TextList words = lvm_words("lvcreate", "--yes", "--setactivationskip=y", NULL);
    words_add(&words, "--name=" NAME_PREFIX "%s", op->volume.id);
    words_add_mark(&words, "--addtag", op->mark);
    return words;
}

static int extend(Session *session, const char *id, uint64_t length, Error *error)
{
    const LogicalVolume *lv = group_find_lv(&session->group, id, "");
    if (!lv || lv->extent_count >= length)
        return lv ? 0 : error_say(error, ESTALE, "the volume %s has gone", id);
    TextList words = lvm_words("lvextend", NULL);
    words_add(&words, "--size=%" PRIu64 "b", length * session->group.extent_size);
    words_add_lv(&words, &session->group, lv->name);
    return session_run(session, words, error);
}

static int create_blank(Session *session, PoolOp *op, Error *error)
{
    const Group *group = &session->group;
    const PoolVolume *volume = &op->volume;
    const LogicalVolume *pool = group_find_thin_pool(group);
    _cleanup_free_ char *pool_name = pool ? xstrdup(pool->name) : NULL;
    uint64_t length = group_extents_for(group, volume->size);
    int r = thin_pool_reserve(session, &pool_name, op->mark, length, error);
    if (r < 0)
        return r;

    TextList words = words_for_new(op);
    text_list_add(&words, "--type=thin");
    text_list_add(&words, "--ignoreactivationskip");
    words_add(&words, "--virtualsize=%" PRIu64 "b", length * group->extent_size);
    add_content_tags(&words, volume->raw, volume->encrypted, volume->fs_type);
    op->zeroed = !volume->formatted && !volume->encrypted;
    if (!op->zeroed)
        text_list_add(&words, "--addtag=" TAG_FRESH);
    words_add(&words, "--thinpool=%s", pool_name);
    text_list_add(&words, group->name);
    return session_run(session, words, error);
}

static const LogicalVolume *find_origin(const Session *session, const PoolOp *op, Error *error)
{
    const LogicalVolume *origin = group_find_lv(&session->group, op->volume.origin, "");
    if (origin && origin->purpose == PURPOSE_THIN && !origin->altered && !lv_has_tag(origin, TAG_FRESH) &&
        !thin_is_dropped(origin))
        return origin;
    error_format(error, ESTALE, false, "the volume %s cannot be copied any more", op->volume.origin);
    return NULL;
}

/* lvm freezes a filesystem on the origin for the moment that this takes. A copy is fresh until it has its
 * full size and is handed out. */
static int create_from_origin(Session *session, const PoolOp *op, Error *error)
{
    const Group *group = &session->group;
    const LogicalVolume *origin = find_origin(session, op, error);
    if (!origin)
        return -ESTALE;
    uint64_t length = op->kind == POOL_SNAPSHOT ? 0 : group_extents_for(group, op->volume.size);
    length = length > origin->extent_count ? length : origin->extent_count;
    _cleanup_free_ char *pool_name = xstrdup(origin->pool->name);
    int r = thin_pool_reserve(session, &pool_name, op->mark, length, error);
    if (r < 0 || !(origin = find_origin(session, op, error)))
        return r < 0 ? r : -ESTALE;

    TextList words = words_for_new(op);
    text_list_add(&words, "--type=thin"); /* --snapshot would ask for dm-snapshot too */
    words_add(&words, "--addtag=" TAG_ORIGIN "%s", origin->id);
    words_add(&words, "--addtag=" TAG_FAMILY "%s", thin_family(origin));
    add_content_tags(&words, lv_has_tag(origin, TAG_BLOCK), lv_has_tag(origin, TAG_ENCRYPTED),
                     lv_tag_value(origin, TAG_FS_TYPE));
    text_list_add(&words, op->kind == POOL_SNAPSHOT ? "--addtag=" TAG_SNAPSHOT : "--addtag=" TAG_FRESH);
    if (op->kind != POOL_SNAPSHOT)
        text_list_add(&words, "--ignoreactivationskip");
    words_add_lv(&words, group, origin->name);
    r = session_run(session, words, error);
    return r < 0 ? r : extend(session, op->volume.id, length, error);
}

int thin_create(Session *session, PoolOp *op, Error *error)
{
    _cleanup_free_ char *name = xasprintf(NAME_PREFIX "%s", op->volume.id);
    if (map_get(&session->group.lvs_by_name, name))
        return error_say(error, ESTALE, "the volume group %s has %s already", session->group.name, name);
    return op->kind == POOL_SNAPSHOT || *op->volume.origin ? create_from_origin(session, op, error)
                                                           : create_blank(session, op, error);
}

/* The repair activates it, for its wipe. */
int thin_drop(Session *session, const LogicalVolume *lv, Error *error)
{
    if (lv->purpose != PURPOSE_THIN || !lv_has_tag(lv, TAG_SNAPSHOT))
        return error_say(error, EINVAL, "%s is no snapshot", lv->name);
    int r = session_tag(session, lv, TAG_DROPPED, error);
    return r < 0 ? r : session_repair(session, error);
}

/* What it gains has no blocks, and so reads as zeros. */
int thin_grow(Session *session, const LogicalVolume *lv, uint64_t size, Error *error)
{
    _cleanup_free_ char *id = xstrdup(lv->id);
    _cleanup_free_ char *pool_name = xstrdup(lv->pool->name);
    uint64_t length = group_extents_for(&session->group, size);
    int r = thin_pool_reserve(session, &pool_name, session->group.mark, length - lv->extent_count, error);
    return r < 0 ? r : extend(session, id, length, error);
}
