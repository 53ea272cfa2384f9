/* Our thin pools in a group's metadata. Whose a thin volume is follows from whose its pool is. */
#include "pool/lvm/thin.h"

#include <string.h>

#include "common/json.h"
#include "discovery/sysfs.h"

static const json_t *segment_of(const LogicalVolume *lv, const char *type)
{
    const json_t *segment = json_object_get(lv->section, "segment1");
    return text_equal(json_text_in(segment, "type", NULL), type) ? segment : NULL;
}

bool lv_is_thin_type(const LogicalVolume *lv)
{
    return segment_of(lv, "thin") || segment_of(lv, "thin-pool");
}

static LogicalVolume *lv_named_in(const Group *group, const json_t *segment, const char *key)
{
    return map_get(&group->lvs_by_name, json_text_in(segment, key, NULL));
}

/* lvconvert leaves the tags with the data, and the next repair puts them on the pool. */
bool thin_pool_mark(const LogicalVolume *pool, PoolMark *ret)
{
    return pool->thin.data && (mark_read(pool->section, ret) || mark_read(pool->thin.data->section, ret));
}

void thin_metadata_id(const char *pool_id, char ret[UUID_TEXT_SIZE])
{
    memcpy(ret, pool_id, UUID_TEXT_SIZE);
    ret[UUID_TEXT_SIZE - 2] = pool_id[UUID_TEXT_SIZE - 2] == '0' ? '1' : '0';
}

static bool is_plain_store(const LogicalVolume *lv)
{
    return lv && lv->purpose == PURPOSE_FOREIGN && !lv_is_thin_type(lv);
}

static void read_pool(const Group *group, LogicalVolume *pool)
{
    const json_t *segment = segment_of(pool, "thin-pool");
    const ThinPool thin = {
        .data = lv_named_in(group, segment, "pool"),
        .metadata = lv_named_in(group, segment, "metadata"),
        .chunk_size = (json_number_at(segment, "chunk_size") & UINT32_MAX) * SYSFS_SECTOR,
        .zeroes = json_number_at(segment, "zero_new_blocks") > 0,
    };
    if (segment && text_equal(lv_read_name(pool), THIN_POOL_SUFFIX) && is_plain_store(thin.data) &&
        is_plain_store(thin.metadata) && thin.data != thin.metadata && thin.chunk_size > 0)
        pool->thin = thin;
}

static void claim_store(Group *group, LogicalVolume *pool, LogicalVolume *store)
{
    store->pool = pool;
    lv_claim(group, store, PURPOSE_VOLUME);
    extents_add_all(&pool->all, &store->all);
    pool->altered |= store->altered;
}

static void claim_pool(Group *group, LogicalVolume *pool)
{
    pool->purpose = PURPOSE_THIN_POOL;
    memcpy(pool->thin.data->id, pool->id, sizeof pool->id);
    thin_metadata_id(pool->id, pool->thin.metadata->id);
    claim_store(group, pool, pool->thin.data);
    claim_store(group, pool, pool->thin.metadata);
}

/* lvm notes what it is about to tell the kernel, and takes the note back afterwards. */
static bool awaits_creation(const LogicalVolume *lv)
{
    const char *key;
    json_t *message;
    json_object_foreach((json_t *)segment_of(lv->pool, "thin-pool"), key, message)
        if (text_equal(json_text_in(message, "create", NULL), lv->name))
            return true;
    return false;
}

static void claim_volume(Group *group, LogicalVolume *lv)
{
    const json_t *segment = segment_of(lv, "thin");
    LogicalVolume *pool = lv_named_in(group, segment, "thin_pool");
    PoolMark mark;
    if (!pool || !thin_pool_mark(pool, &mark))
        return;
    lv->pool = pool;
    pool->thin.committed += lv->extent_count;
    if (!text_equal(lv_read_name(lv), "") || !lv_tag_value(lv, TAG_OWNER) ||
        json_text_in(segment, "external_origin", NULL)) {
        pool->altered = true;
        return;
    }

    bool in_service = !lv_has_tag(lv, TAG_FRESH) && !lv_has_tag(lv, TAG_DROPPED);
    if (pool->purpose != PURPOSE_THIN_POOL) {
        lv->stray = in_service && !lv_has_tag(lv, TAG_SNAPSHOT);
        return;
    }
    lv->purpose = PURPOSE_THIN;
    lv->unfinished = lv_tag_value(lv, TAG_ORIGIN) && awaits_creation(lv);
    if (group->borrowed && in_service)
        group->mark = mark;
}

void group_claim_thin(Group *group, uint32_t owner)
{
    FOREACH_LV_OF(lv, group) {
        PoolMark mark;
        read_pool(group, lv);
        if (thin_pool_mark(lv, &mark) && (!group->borrowed || mark.owner == owner))
            claim_pool(group, lv);
    }
    FOREACH_LV_OF(lv, group)
        claim_volume(group, lv);
}

bool thin_is_dropped(const LogicalVolume *lv)
{
    return lv->unfinished || lv_has_tag(lv, TAG_DROPPED);
}

const char *thin_family(const LogicalVolume *lv)
{
    const char *family = lv_tag_value(lv, TAG_FAMILY);
    return pool_id_is_valid(family) ? family : lv->id;
}

bool thin_pool_is_set_up(const LogicalVolume *pool)
{
    return pool->thin.zeroes && lv_has_flag(pool, "ACTIVATION_SKIP") && lv_tag_value(pool, TAG_OWNER);
}

LogicalVolume *group_find_thin_pool(const Group *group)
{
    FOREACH_LV_OF(lv, group)
        if (lv->purpose == PURPOSE_THIN_POOL)
            return lv;
    return NULL;
}
