/* What a layout shows of thin pools. */
#include "pool/lvm/thin.h"

#include <stdio.h>
#include <string.h>

#include "common/clock.h"
#include "common/json.h"

static PoolVolume describe(const Group *group, const LogicalVolume *lv)
{
    const char *origin = lv_tag_value(lv, TAG_ORIGIN);
    const char *fs_type = lv_tag_value(lv, TAG_FS_TYPE);
    PoolVolume volume = {
        .form = lv_has_tag(lv, TAG_SNAPSHOT) ? FORM_SNAPSHOT : FORM_THIN,
        .fresh = lv_has_tag(lv, TAG_FRESH),
        .raw = lv_has_tag(lv, TAG_BLOCK),
        .formatted = lv_has_tag(lv, TAG_FORMATTED),
        .copy = origin != NULL,
        .dropped = thin_is_dropped(lv),
        .encrypted = lv_has_tag(lv, TAG_ENCRYPTED),
        .created = (json_number_at(lv->section, "creation_time") & UINT32_MAX) * USEC_PER_SEC,
        .condition = lv->condition,
        .size = lv->extent_count * group->extent_size,
    };
    memcpy(volume.id, lv->id, sizeof lv->id);
    memcpy(volume.uuid, lv->uuid, sizeof lv->uuid);
    snprintf(volume.origin, sizeof volume.origin, "%s", pool_id_is_valid(origin) ? origin : "");
    snprintf(volume.fs_type, sizeof volume.fs_type, "%s",
             fs_type && thin_serves_fs_type(fs_type) ? fs_type : "");
    return volume;
}

void thin_list_members(const Group *group, const LogicalVolume *pool, const PoolRequest *request,
                       bool with_paths, PoolLayout *layout)
{
    _cleanup_(map_clear) Map firsts = {0};
    _cleanup_(map_clear) Map lasts = {0};
    FOREACH_LV_OF(lv, group) {
        if (lv->pool != pool || lv->purpose != PURPOSE_THIN)
            continue;
        if (!map_put(&lasts, thin_family(lv), lv))
            map_put(&firsts, thin_family(lv), lv);
    }

    uint64_t room = thin_state(group, pool, request).room;
    FOREACH_LV_OF(lv, group) {
        if (lv->pool != pool || lv->purpose != PURPOSE_THIN)
            continue;
        PoolMember *member = ARRAY_APPEND(layout->members, layout->member_count);
        member->volume = describe(group, lv);
        member->volume.room = room;
        member->volume.shared = map_get(&firsts, thin_family(lv)) != map_get(&lasts, thin_family(lv));

        /* Someone may have activated a snapshot to look at it. */
        bool has_path = member->volume.form == FORM_THIN || member->volume.dropped;
        member->path = with_paths && has_path ? xstrdup(lv->mapping.node) : NULL;
    }
}

static const PhysicalVolume *first_open_disk(const Group *group)
{
    FOREACH_PV_OF(pv, group)
        if (pv->disk && pv->disk->given->standing.role == ROLE_OPEN)
            return pv;
    return NULL;
}

/* A thin volume's room lies on no one disk, so one of them speaks for all. */
void thin_describe_disk(const Group *group, const PhysicalVolume *pv, const PoolRequest *request,
                        PoolLayout *layout)
{
    const LogicalVolume *pool = group_find_thin_pool(group);
    if (!pool && !request->kind->thin)
        return;

    layout->thin = thin_state(group, pool, request);
    FOREACH_LV_OF(other, group) {
        if (other->purpose != PURPOSE_THIN_POOL || other == pool)
            continue;
        const ThinState state = thin_state(group, other, request);
        layout->thin.overcommitted |= state.overcommitted;
        layout->thin.fill = state.fill > layout->thin.fill ? state.fill : layout->thin.fill;
    }
    if (!request->kind->thin)
        return;

    layout->space.spread = SPREAD_LINEAR;
    layout->space.gap_count = 0;
    if (pv == first_open_disk(group) && !thin_pool_lies_on_closed_disk(group, pool))
        space_add(&layout->space, 0, layout->thin.room);
}
