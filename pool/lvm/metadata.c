/* From the parsed text to a Group. The text may be anyone's, so nothing in it is trusted. */
#include "pool/lvm/group.h"

#include <stdio.h>
#include <string.h>

#include "common/json.h"
#include "discovery/sysfs.h"

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789+_.-"
#define NUMBER_LIMIT UINT32_MAX
#define NESTING_LIMIT 4

/* 0 for what LVM could not have written. */
static uint64_t number_of(const json_t *value)
{
    json_int_t number = json_integer_value(value);
    return number > 0 && number <= NUMBER_LIMIT ? (uint64_t)number : 0;
}

/* It goes on lvm's command line, and into the name of a lock file. */
static bool is_name(const char *name)
{
    return *name && *name != '-' && name[strspn(name, NAME_CHARACTERS)] == '\0';
}

static const char *find_item(const json_t *section, const char *key, const char *prefix, bool whole)
{
    size_t index;
    const json_t *item;
    json_array_foreach(json_object_get(section, key), index, item) {
        const char *text = json_string_value(item);
        if (whole ? text_equal(text, prefix) : text_starts_with(text, prefix))
            return text + strlen(prefix);
    }
    return NULL;
}

bool section_lists(const json_t *section, const char *key, const char *item)
{
    return find_item(section, key, item, true) != NULL;
}

const char *lv_tag_value(const LogicalVolume *lv, const char *prefix)
{
    return find_item(lv->section, "tags", prefix, false);
}

bool lv_has_flag(const LogicalVolume *lv, const char *flag)
{
    return section_lists(lv->section, "status", flag) || section_lists(lv->section, "flags", flag);
}

bool mark_read(const json_t *section, PoolMark *ret)
{
    const char *owner = find_item(section, "tags", TAG_OWNER, false);
    const char *node = find_item(section, "tags", TAG_NODE, false);
    if (owner)
        *ret = (PoolMark){(uint32_t)strtoul(owner, NULL, 16), node ? (uint32_t)strtoul(node, NULL, 16) : 0};
    return owner != NULL;
}

static bool read_pvs(Group *group)
{
    const char *name;
    json_t *section;
    json_object_foreach(json_object_get(group->section, "physical_volumes"), name, section) {
        PhysicalVolume pv = {
            .name = name,
            .start = number_of(json_object_get(section, "pe_start")) * SYSFS_SECTOR,
            .extent_count = number_of(json_object_get(section, "pe_count")),
            .allocatable = section_lists(section, "status", "ALLOCATABLE"),
            .flagged =
                section_lists(section, "flags", "MISSING") || section_lists(section, "status", "MISSING"),
        };
        if (!lvm_uuid_read(section, pv.uuid))
            return false;
        pv.key = text_digest(pv.uuid);
        if (group_find_pv(group, pv.key))
            return false;
        *ARRAY_APPEND(group->pvs, group->pv_count) = pv;
    }
    return group->pv_count > 0;
}

static const PhysicalVolume *pv_named(const Group *group, const char *name)
{
    FOREACH_PV_OF(pv, group)
        if (text_equal(pv->name, name))
            return pv;
    return NULL;
}

/* A list of names, each with its first extent unless it is a whole logical volume. */
static bool read_areas(const Group *group, const json_t *list, uint64_t length, LogicalVolume *lv)
{
    size_t index;
    const json_t *item;
    json_array_foreach(list, index, item) {
        const char *name = json_string_value(item);
        const json_t *first = json_array_get(list, index + 1);
        const PhysicalVolume *pv = json_is_integer(first) ? pv_named(group, name) : NULL;
        if (pv && number_of(first) + length > pv->extent_count)
            return false;
        if (pv) {
            const ExtentRun area = {pv->key, number_of(first), length};
            extents_add(&lv->own, area);
            *ARRAY_APPEND(lv->areas, lv->area_count) = area;
            lv->last_disk = pv->key;
        } else if (name && !text_list_contains(&lv->parts, name)) {
            text_list_add(&lv->parts, name);
        }
    }
    return true;
}

static bool read_segment(const Group *group, const json_t *segment, LogicalVolume *lv, TextList *origins)
{
    const char *type = json_text_in(segment, "type", NULL);
    uint64_t length = number_of(json_object_get(segment, "extent_count"));
    uint64_t width = number_of(json_object_get(segment, "stripe_count"));
    bool mirror = text_equal(type, "raid1") && json_array_size(json_object_get(segment, "raids")) == 4;

    lv->extent_count += length;
    lv->striped |= width > 1;
    lv->mirror |= mirror;
    lv->altered |= !mirror && !text_equal(type, "striped") && !lv_is_thin_type(lv);

    /* A thin snapshot does not depend on its origin. */
    const char *origin = json_text_in(segment, text_equal(type, "thin") ? "external_origin" : "origin", NULL);
    if (origin)
        text_list_add(origins, origin);
    return read_areas(group, json_object_get(segment, "stripes"), width > 0 ? length / width : length, lv) &&
           read_areas(group, json_object_get(segment, "mirrors"), length, lv) &&
           read_areas(group, json_object_get(segment, "raids"), 0, lv);
}

static bool read_lvs(Group *group)
{
    _cleanup_(text_list_clear) TextList origins = {0};
    const char *name, *key;
    json_t *section, *segment;
    json_object_foreach(json_object_get(group->section, "logical_volumes"), name, section) {
        LogicalVolume *lv = ARRAY_APPEND(group->lvs, group->lv_count);
        *lv = (LogicalVolume){.name = name, .section = section};
        if (!is_name(name) || !lvm_uuid_read(section, lv->uuid))
            return false;
        json_object_foreach(section, key, segment)
            if (json_is_object(segment) && !read_segment(group, segment, lv, &origins))
                return false;
    }
    FOREACH_LV_OF(lv, group) {
        lv->altered |= text_list_contains(&origins, lv->name);
        map_put(&group->lvs_by_name, lv->name, lv);
    }
    return true;
}

static void take_parts(Group *group, LogicalVolume *top, const LogicalVolume *lv, unsigned depth)
{
    extents_add_all(&top->all, &lv->own);
    for (size_t i = 0; depth < NESTING_LIMIT && i < lv->parts.count; i++) {
        LogicalVolume *part = map_get(&group->lvs_by_name, lv->parts.items[i]);
        if (!part || part->purpose != PURPOSE_FOREIGN)
            continue;
        part->purpose = PURPOSE_PART;
        part->whole = top;
        if (section_lists(part->section, "status", "PVMOVE"))
            top->move = part;
        take_parts(group, top, part, depth + 1);
    }
}

static void find_legs(const Group *group, LogicalVolume *lv)
{
    bool complete = lv->parts.count == 4;
    for (size_t i = 0; complete && i < 2; i++) {
        lv->legs[i].bitmap = map_get(&group->lvs_by_name, lv->parts.items[2 * i]);
        lv->legs[i].image = map_get(&group->lvs_by_name, lv->parts.items[2 * i + 1]);
        complete = lv->legs[i].bitmap && lv->legs[i].image;
        lv->legs[i].flagged = complete && section_lists(lv->legs[i].image->section, "status", "REBUILD");
    }
    lv->altered |= !complete || lv->move;
    lv->mirror = complete;
}

void lv_claim(Group *group, LogicalVolume *lv, Purpose purpose)
{
    lv->purpose = purpose;
    take_parts(group, lv, lv, 0);
    if (lv->mirror)
        find_legs(group, lv);
}

const char *lv_read_name(LogicalVolume *lv)
{
    if (!text_starts_with(lv->name, NAME_PREFIX))
        return NULL;
    snprintf(lv->id, sizeof lv->id, "%s", lv->name + strlen(NAME_PREFIX));
    return pool_id_is_valid(lv->id) ? lv->name + strlen(NAME_PREFIX) + strlen(lv->id) : NULL;
}

/* lvcreate commits a mirror before it has cleared its bitmaps, and then hides those. */
static bool is_half_made(const LogicalVolume *lv)
{
    return section_lists(lv->section, "tags", TAG_FRESH) &&
           (lv->extent_count == 0 ||
            (lv->mirror && section_lists(lv->legs[0].bitmap->section, "status", "VISIBLE")));
}

static void claim_lv(Group *group, LogicalVolume *lv, uint32_t owner)
{
    PoolMark mark;
    if (lv->purpose != PURPOSE_FOREIGN || lv_is_thin_type(lv) || !mark_read(lv->section, &mark))
        return;
    const char *suffix = lv_read_name(lv);
    if (group->borrowed && mark.owner != owner) {
        lv->stray = text_equal(suffix, "") && !section_lists(lv->section, "tags", TAG_FRESH);
        return;
    }

    /* A thin pool has its name already before it is converted to one. */
    bool spare = text_equal(suffix, SPARE_SUFFIX) || (text_equal(suffix, THIN_POOL_SUFFIX) && !lv->altered);
    Purpose purpose = text_equal(suffix, "")               ? PURPOSE_VOLUME
                      : spare                              ? PURPOSE_SPARE
                      : text_equal(suffix, VACATED_SUFFIX) ? PURPOSE_VACATED
                                                           : PURPOSE_FOREIGN;
    if (purpose == PURPOSE_FOREIGN)
        return;
    lv_claim(group, lv, purpose);
    if (lv->purpose == PURPOSE_VOLUME && is_half_made(lv))
        lv->purpose = PURPOSE_SPARE;
    if (group->borrowed && lv->purpose == PURPOSE_VOLUME && !section_lists(lv->section, "tags", TAG_FRESH))
        group->mark = mark;
}

/* A killed lvconvert leaves the parts that it was adding to a mirror of ours, or taking off it. */
static void claim_loose_part(const Group *group, LogicalVolume *lv)
{
    const char *suffix = lv->purpose == PURPOSE_FOREIGN ? lv_read_name(lv) : NULL;
    const char *part = !suffix                      ? NULL
                       : strstr(suffix, "_rimage_") ? strstr(suffix, "_rimage_")
                                                    : strstr(suffix, "_rmeta_");
    _cleanup_free_ char *name = part ? xstrndup(lv->name, (size_t)(part - lv->name)) : NULL;
    const LogicalVolume *top = map_get(&group->lvs_by_name, name);
    if (top && top->purpose != PURPOSE_FOREIGN && top->purpose != PURPOSE_PART && top->mirror &&
        !top->altered && section_lists(lv->section, "status", "VISIBLE")) {
        lv->purpose = PURPOSE_VACATED;
        lv->all = extents_copy(&lv->own);
    }
}

/* A killed pvmove leaves its mirror, emptied. In a borrowed group that may be someone else's. */
static void claim_emptied_move(const Group *group, LogicalVolume *lv)
{
    if (!group->borrowed && lv->purpose == PURPOSE_FOREIGN && text_starts_with(lv->name, "pvmove") &&
        lv->parts.count + lv->area_count == 0 && !section_lists(lv->section, "status", "VISIBLE"))
        lv->purpose = PURPOSE_SPARE;
}

int group_parse(Group *group, const LvmLabel *source, const PoolRequest *request, Error *error)
{
    group->source = *source;
    json_incref(source->metadata);
    group->section = lvm_label_group(source, &group->name);
    group->extent_size = number_of(json_object_get(group->section, "extent_size")) * SYSFS_SECTOR;
    if (!group->section || !is_name(group->name) || !lvm_uuid_read(group->section, group->uuid) ||
        group->extent_size == 0 || !read_pvs(group) || !read_lvs(group))
        return error_say(error, EBADMSG, "its LVM metadata makes no sense");

    group->borrowed = request->volume_group != NULL;
    group->mark.owner = request->owner;
    group->marked = group->borrowed ? text_equal(group->name, request->volume_group)
                                    : mark_read(group->section, &group->mark);
    group_claim_thin(group, request->owner);
    FOREACH_LV_OF(lv, group)
        claim_lv(group, lv, request->owner);
    FOREACH_LV_OF(lv, group) {
        claim_loose_part(group, lv);
        claim_emptied_move(group, lv);
    }
    return 0;
}

void group_clear(Group *group)
{
    FOREACH_LV_OF(lv, group) {
        extents_clear(&lv->own);
        free(lv->areas);
        extents_clear(&lv->all);
        text_list_clear(&lv->parts);
        free(lv->mapping.node);
    }
    free(group->lvs);
    free(group->pvs);
    map_clear(&group->lvs_by_name);
    extents_clear(&group->free);
    text_list_clear(&group->debris);
    lvm_label_clear(&group->source);
    *group = (Group){0};
}

PhysicalVolume *group_find_pv(const Group *group, uint64_t key)
{
    FOREACH_PV_OF(pv, group)
        if (pv->key == key)
            return pv;
    return NULL;
}

LogicalVolume *group_find_lv(const Group *group, const char *id, const char *suffix)
{
    _cleanup_free_ char *name = xasprintf(NAME_PREFIX "%s%s", id, suffix);
    LogicalVolume *lv = map_get(&group->lvs_by_name, name);
    if (lv || *suffix)
        return lv && lv->purpose != PURPOSE_FOREIGN && lv->purpose != PURPOSE_PART ? lv : NULL;

    /* lvm names the stores of a thin pool. */
    FOREACH_LV_OF(store, group)
        if (lv_is_store(store) && text_equal(store->id, id))
            return store;
    return NULL;
}
