/* Makes, grows and removes a thin pool. */
#include "pool/lvm/thin.h"

#include <inttypes.h>
#include <sys/random.h>

static const LogicalVolume *find_pool(const Session *session, const char *name)
{
    const LogicalVolume *pool = map_get(&session->group.lvs_by_name, name);
    return pool && pool->purpose == PURPOSE_THIN_POOL ? pool : NULL;
}

/* Stripes would gain the metadata nothing. */
static Spread spread_for_metadata(const Session *session)
{
    return session->pool->request->spread == SPREAD_MIRROR ? SPREAD_MIRROR : SPREAD_LINEAR;
}

/* As much of the demand as one command can give. No tenant reads a block that the pool has not written, so
 * the extents need not be clean, and the copies of a mirror need not be equal. */
static int find_room(const Session *session, Demand *demand, Allocation *ret, Error *error)
{
    const Group *group = &session->group;
    uint64_t largest = demand_largest(group, demand, &group->free);
    demand->length = demand->length < largest ? demand->length : largest;
    if (!allocate(group, demand, &group->free, &(Extents){0}, ret))
        return error_say(error, ENOSPC, "the volume group %s has no room for its thin pool", group->name);
    return 0;
}

static int grow_store(Session *session, const char *id, Spread spread, uint64_t length, Error *error)
{
    for (;;) {
        const LogicalVolume *store = group_find_lv(&session->group, id, "");
        if (!store || store->extent_count >= length)
            return store ? 0 : error_say(error, ESTALE, "the thin pool has gone");

        uint64_t before = store->extent_count;
        Demand demand = demand_to_grow(store, spread, length - before);
        _cleanup_(allocation_clear) Allocation allocation = {0};
        int r = find_room(session, &demand, &allocation, error);
        if (r >= 0)
            r = session_extend(session, id, &allocation.steps[0], error);
        if (r < 0)
            return r;
        store = group_find_lv(&session->group, id, "");
        if (store && store->extent_count <= before)
            return error_say(error, EIO, "%s did not grow", store->name);
    }
}

static int grow_stores(Session *session, const LogicalVolume *pool, StoreSizes sizes, Error *error)
{
    _cleanup_free_ char *data = xstrdup(pool->thin.data->id);
    _cleanup_free_ char *metadata = xstrdup(pool->thin.metadata->id);
    int r = grow_store(session, metadata, spread_for_metadata(session), sizes.metadata, error);
    return r < 0 ? r : grow_store(session, data, session->pool->request->spread, sizes.data, error);
}

/* Old signatures would have udev assemble whatever they belonged to. A mirror's copy begins after its bitmap.
 */
static int hide_old_signatures(const Session *session, const Step *step, Spread spread, Error *error)
{
    int r = session_zero(session, &step->extents, true, error);
    FOREACH_RUN(run, &step->extents)
        if (r >= 0 && spread == SPREAD_MIRROR && run->count > 1)
            r = session_zero(session, &(Extents){&(ExtentRun){run->disk, run->start + 1, 1}, 1}, true, error);
    return r;
}

/* A mirror is spared its first sync only if lvcreate activates it. */
static int create_store(Session *session, const char *name, Demand demand, PoolMark mark, Error *error)
{
    _cleanup_(allocation_clear) Allocation allocation = {0};
    int r = find_room(session, &demand, &allocation, error);
    if (r >= 0)
        r = hide_old_signatures(session, &allocation.steps[0], demand.spread, error);
    if (r < 0)
        return r;
    TextList words = words_to_create(session, name, &allocation.steps[0], demand.spread, mark);
    text_list_add(&words, demand.spread == SPREAD_MIRROR ? "--ignoreactivationskip" : "--activate=n");
    return session_run(session, words, error);
}

static char *draw_id(Error *error)
{
    uint32_t bits[4];
    if (getrandom(bits, sizeof bits, 0) != sizeof bits) {
        error_set(error, errno, "cannot draw a random number");
        return NULL;
    }
    return xasprintf("%08" PRIx32 "-%04" PRIx32 "-%04" PRIx32 "-%04" PRIx32 "-%04" PRIx32 "%08" PRIx32,
                     bits[0], bits[1] >> 16, bits[1] & 0xffff, bits[2] >> 16, bits[2] & 0xffff, bits[3]);
}

/* Until lvconvert has joined them, in one commit, the two stores are spares that the next tidying removes.
 * lvm's own spare for the metadata would lie where we could not move it, so there is only room for one. */
static int create_pool(Session *session, StoreSizes sizes, PoolMark mark, char **ret_name, Error *error)
{
    const PoolRequest *request = session->pool->request;
    _cleanup_free_ char *id = draw_id(error);
    if (!id)
        return -EIO;
    char metadata_id[UUID_TEXT_SIZE];
    thin_metadata_id(id, metadata_id);
    _cleanup_free_ char *name = xasprintf(NAME_PREFIX "%s" THIN_POOL_SUFFIX, id);
    _cleanup_free_ char *metadata = xasprintf(NAME_PREFIX "%s" SPARE_SUFFIX, metadata_id);

    int r = create_store(session, metadata, (Demand){spread_for_metadata(session), .length = sizes.metadata},
                         mark, error);
    if (r >= 0)
        r = create_store(session, name, (Demand){request->spread, .length = sizes.data}, mark, error);
    if (r < 0)
        return r;

    TextList words = lvm_words("lvconvert", "--yes", "--type=thin-pool", "--zero=y", "--discards=passdown",
                               "--poolmetadataspare=n", NULL);
    words_add(&words, "--errorwhenfull=%c", thin_pool_may_run_out(NULL, request) ? 'y' : 'n');
    words_add(&words, "--chunksize=%" PRIu64 "k", thin_chunk_size(&session->group, NULL, request) >> 10);
    text_list_add(&words, "--poolmetadata");
    words_add_lv(&words, &session->group, metadata);
    words_add_lv(&words, &session->group, name);
    r = session_run(session, words, error);
    *ret_name = take_ptr(&name);
    return r < 0 ? r : session_repair(session, error);
}

int thin_pool_reserve(Session *session, char **name, PoolMark mark, uint64_t added, Error *error)
{
    const Group *group = &session->group;
    const PoolRequest *request = session->pool->request;
    const LogicalVolume *pool = find_pool(session, *name);
    if (thin_state(group, pool, request).room < added * group->extent_size)
        return error_say(error, ENOSPC, "the thin pool of the volume group %s has no room", group->name);

    const StoreSizes sizes = thin_sizes(group, pool, request, added);
    int r = *name ? 0 : create_pool(session, sizes, mark, name, error);
    if (r < 0)
        return r;
    pool = find_pool(session, *name);
    if (!pool || !thin_pool_is_set_up(pool) || !pool->mapping.node)
        return error_say(error, EIO, "the thin pool %s is not active; `lvchange -ay -K` says why", *name);
    return grow_stores(session, pool, sizes, error);
}

/* lvchange fails for a setting that is so already. */
static int set_up(Session *session, const LogicalVolume *pool, Error *error)
{
    PoolMark mark;
    TextList words = lvm_words("lvchange", NULL);
    if (!pool->thin.zeroes)
        text_list_add(&words, "--zero=y");
    if (thin_pool_is_mistuned(pool, session->pool->request))
        words_add(&words, "--errorwhenfull=%c", lv_has_flag(pool, "ERROR_WHEN_FULL") ? 'n' : 'y');
    if (!lv_has_flag(pool, "ACTIVATION_SKIP"))
        text_list_add(&words, "--setactivationskip=y");
    if (!lv_tag_value(pool, TAG_OWNER) && thin_pool_mark(pool, &mark))
        words_add_mark(&words, "--addtag", mark);
    words_add_lv(&words, &session->group, pool->name);
    return session_run(session, words, error);
}

/* Each command reads the group anew, and none of these adds or removes a volume. */
int thin_pools_set_up(Session *session, Error *error)
{
    int r = 0;
    for (size_t i = 0; r >= 0 && session->group.lost_count == 0 && i < session->group.lv_count; i++) {
        const LogicalVolume *lv = &session->group.lvs[i];
        if (lv->purpose == PURPOSE_THIN_POOL &&
            (!thin_pool_is_set_up(lv) || thin_pool_is_mistuned(lv, session->pool->request)))
            r = set_up(session, lv, error);
        else if (lv->unfinished && !lv_has_tag(lv, TAG_DROPPED))
            r = session_tag(session, lv, TAG_DROPPED, error);
    }
    return r;
}

int thin_pools_grow(Session *session, Error *error)
{
    const Group *group = &session->group;
    const PoolRequest *request = session->pool->request;
    int r = 0;
    for (size_t i = 0; r >= 0 && i < group->lv_count; i++) {
        const LogicalVolume *pool = &group->lvs[i];
        if (pool->purpose == PURPOSE_THIN_POOL)
            r = grow_stores(session, pool, thin_sizes(group, pool, request, 0), error);
    }
    return r;
}

static const LogicalVolume *find_empty_pool(const Group *group)
{
    FOREACH_LV_OF(lv, group)
        if (thin_pool_is_empty(lv) && lv->condition != CONDITION_LOST)
            return lv;
    return NULL;
}

/* Its blocks may still hold what tenants wrote, so its extents are not clean. */
int thin_pools_remove_empty(Session *session, Error *error)
{
    int r = 0;
    for (const LogicalVolume *pool; r >= 0 && (pool = find_empty_pool(&session->group));) {
        TextList words = lvm_words("lvremove", "--yes", NULL);
        words_add_lv(&words, &session->group, pool->name);
        r = session_run_vacating(session, pool, words, error);
    }
    return r;
}
