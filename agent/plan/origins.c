/* A snapshot or a copy shows one claim's data to another, so each is made only for the namespace that has
 * that data. Nothing that a tenant can write into a claim is believed. */
#include "agent/plan/dynamic.h"

#include <string.h>

#include "agent/model/handle.h"
#include "common/quantity.h"

Origin find_thin(const Planner *planner, const char *id)
{
    Origin found = {0};
    for (const Volume *disk = planner->volumes; id && disk < planner->volumes + planner->volume_count;
         disk++) {
        const PoolMember *member =
            disk->entry && disk->entry->pool ? layout_find(&disk->entry->pool->layout, id) : NULL;
        if (member && volume_is_thin(&member->volume) && (!found.disk || !pool_is_ours(planner, found.disk)))
            found = (Origin){&member->volume, disk};
    }
    return found;
}

static bool same_namespace(const char *a, const char *b)
{
    return a && b && strncmp(a, b, strcspn(a, "/") + 1) == 0;
}

/* A scope has only the volumes that have changed. */
static bool require_all_volumes(Planner *planner)
{
    planner->plan->incomplete |= planner->snapshot->covered != NULL;
    return !planner->snapshot->covered;
}

static const char *check_pool(const Planner *planner, Origin origin)
{
    if (!pool_is_ours(planner, origin.disk))
        return "its pool is not in service on this node";
    if (origin.disk->entry->pool->layout.share.lost.count > 0 || origin.volume->condition == CONDITION_LOST)
        return "its pool lacks a disk";
    return NULL;
}

const char *check_origin_volume(Planner *planner, Origin origin, const char *key)
{
    if (!origin.volume || origin.volume->form != FORM_THIN || !require_all_volumes(planner))
        return "it is no thin volume of this node";

    _cleanup_free_ char *name = pool_volume_name(origin.volume);
    const Volume *volume = map_get(&planner->volumes_by_pv_name, name);
    const Record *record = volume ? volume->record : NULL;
    const Pv *pv = volume ? volume->pv : NULL;
    if (!pv || pv->phase != PHASE_BOUND || record->state != RECORD_PUBLISHED || record->order != ORDER_NONE ||
        !text_equal(pv->claim_uid, record->claim_uid) || !same_namespace(key, pv->claim))
        return "it is not bound to a claim of that namespace";
    if (record->hold == HOLD_OTHER_DATA || record->proof == PROOF_UNJUDGED)
        return "it may have data that is not its claim's";
    if (!volume->entry || !volume->entry->from_pool ||
        !text_equal(volume->entry->pool_volume.uuid, origin.volume->uuid))
        return "its storage is missing";
    return check_pool(planner, origin);
}

/* The watch may be behind, and the PV with a claim of another namespace by now. */
bool require_origin_confirmed(Planner *planner, Origin origin)
{
    if (!origin.volume || origin.volume->form != FORM_THIN)
        return true;
    _cleanup_free_ char *name = pool_volume_name(origin.volume);
    Volume *volume = map_get(&planner->volumes_by_pv_name, name);
    const Reading *reading =
        require_reading(planner, volume, volume->record->name, READING_FRESH, FOR_OTHERS);
    return reading && reading->pv && planner->snapshot->now < reading->asked + WIPE_LEASE &&
           reading->pv->phase == PHASE_BOUND && text_equal(reading->pv->claim_uid, volume->pv->claim_uid);
}

/* The PV of a claim that was deleted and made anew may not show that yet. */
static const Volume *find_volume_of_claim(const Planner *planner, const char *key)
{
    const Claim *claim = planner->snapshot->all_claims ? map_get(planner->snapshot->all_claims, key) : NULL;
    for (const Volume *volume = planner->volumes; volume < planner->volumes + planner->volume_count; volume++)
        if (volume->pv && volume->pv->phase == PHASE_BOUND && text_equal(volume->pv->claim, key) &&
            (!claim || (text_equal(claim->meta.uid, volume->pv->claim_uid) && !claim->meta.terminating)))
            return volume;
    return NULL;
}

static const char *find_source_claim(Planner *planner, const Claim *claim, Origin *ret)
{
    const Volume *volume = find_volume_of_claim(planner, claim->source);
    if (!volume)
        return "it is not bound to a volume of this node";
    *ret = find_thin(planner, thin_link_id(volume->record->path));
    return check_origin_volume(planner, *ret, claim->meta.key);
}

static const char *find_source_snapshot(const Planner *planner, const VolumeSnapshot *snapshot, Origin *ret)
{
    const Content *content = map_get(planner->snapshot->contents, snapshot->content);
    if (!content || !content->ours || !content_is_bound_to(content, snapshot))
        return "it is not bound to a VolumeSnapshotContent of this node that names it in turn";
    if (snapshot->meta.terminating || content->released)
        return "it is being deleted";
    if (!content->ready)
        return "it is not ready";
    *ret = find_thin(planner, content_snapshot_id(content));
    if (!ret->volume || ret->volume->form != FORM_SNAPSHOT || ret->volume->dropped)
        return "its data is not on this node";
    return check_pool(planner, *ret);
}

/* Sizes are rounded up to the pool's extents, so a claim that asks for what its source did always fits. */
static void check_fit(const Planner *planner, const Claim *claim, const ClassConfig *class, Origin origin,
                      Refusal *ret)
{
    const StorageClass *storage_class = map_get(planner->snapshot->storage_classes, claim->class_name);
    uint64_t extent = origin.disk->entry->pool->layout.space.extent;
    _cleanup_free_ char *size = quantity_format(pool_volume_payload(origin.volume));
    if (origin.disk->class != class)
        refusal_set(ret, REASON_FAILED, true,
                    "%s is in the class %s, and a copy must be too; use a StorageClass that draws on that",
                    claim->source, origin.disk->class->name);
    else if (origin.volume->raw != (claim->mode == VOLUME_MODE_BLOCK))
        refusal_set(ret, REASON_FAILED, true, "%s has the volumeMode %s, and a copy must have the same",
                    claim->source,
                    volume_mode_names[origin.volume->raw ? VOLUME_MODE_BLOCK : VOLUME_MODE_FILESYSTEM]);
    else if (origin.volume->encrypted != (class->encryption != ENCRYPTION_NONE))
        refusal_set(ret, REASON_FAILED, true,
                    "%s is %s, unlike the class's new volumes, and a copy cannot change that", claim->source,
                    origin.volume->encrypted ? "encrypted" : "not encrypted");
    else if (origin.volume->size >= extent &&
             claim_volume_size(claim, class, storage_class) <= origin.volume->size - extent)
        refusal_set(ret, REASON_FAILED, true, "%s has %s, and a copy cannot be smaller; request that much",
                    claim->source, size);
}

Origin find_origin(Planner *planner, const Claim *claim, const ClassConfig *class, Refusal *ret)
{
    const Snapshot *snapshot = planner->snapshot;
    const VolumeSnapshot *source =
        snapshot->sources && snapshot->contents ? map_get(snapshot->sources, claim->source) : NULL;
    *ret = (Refusal){0};
    if (!require_all_volumes(planner) || planner->probing ||
        (claim->source_kind == SOURCE_SNAPSHOT && !source))
        return (Origin){0};

    Origin origin = {0};
    const char *fault = claim->source_kind == SOURCE_SNAPSHOT ? find_source_snapshot(planner, source, &origin)
                                                              : find_source_claim(planner, claim, &origin);
    if (!fault && origin.volume)
        fault = pool_setback(planner, origin.disk->entry, claim->meta.uid);
    if (fault)
        refusal_set(ret, REASON_DELAYED, true, "%s cannot be copied on the node %s: %s", claim->source,
                    snapshot->node_name, fault);
    else if (origin.volume)
        check_fit(planner, claim, class, origin, ret);
    return ret->reason ? (Origin){0} : origin;
}
