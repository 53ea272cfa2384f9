#include "tests/sim/copies.h"

#include "agent/model/handle.h"
#include "common/json.h"
#include "tests/sim/keys.h"
#include "tests/sim/process.h"
#include "tests/sim/rules.h"
#include "tests/sim/thin.h"
#include "tests/sim/world.h"

/* `claim` is NULL where any claim of the namespace will do. The read that allows a copy may be as old as one
 * that allows a wipe, so a claim that has only just taken the PV over is beyond the agent. */
static void check_owner(const Volume *origin, Space space, const Name *claim)
{
    FOREACH_CELL(cell, origin)
    {
        const Tenant *writer = tenant_by_id(cell->bytes.tenant);
        if (writer && !cell->bytes.excused && writer->came + GRACE < clock_now() &&
            (writer->name.space != space || (claim && !name_equal(writer->name, *claim))))
            sim_fail("no leak: the data of tenant %u on %s is copied for the namespace %s", writer->id,
                     origin->name, space_names[space]);
    }
}

static void check_snapshot(const Volume *snapshot, const Volume *origin)
{
    tally->snapshots++;
    FOREACH_CONTENT(content)
    {
        if (!text_equal(content->uid, snapshot->member.id) ||
            !text_equal(content->volume_id, origin->member.id))
            continue;
        if (content->was_ready)
            sim_fail("no loss: the snapshot of content%u is taken again, of a later moment", content->name);
        check_owner(origin, content->snapshot.space, NULL);
        return;
    }
    sim_fail("no leak: no content has asked for a snapshot of %s", origin->name);
}

/* Whoever may make a content may give its snapshot to any namespace. */
static bool is_granted(const Volume *snapshot, Name name)
{
    FOREACH_CONTENT(content)
    if (content->was_bound && name_equal(content->snapshot, name) &&
        text_equal(content->snapshot_id, snapshot->member.id))
        return true;
    return false;
}

static void check_copy(Volume *copy, const Volume *origin)
{
    const Tenant *claim = tenant_by_uid(copy->member.id);
    SourceKind kind = origin->member.form == FORM_SNAPSHOT ? SOURCE_SNAPSHOT : SOURCE_CLAIM;
    if (claim->source_kind != kind || claim->source.space != claim->name.space ||
        (kind == SOURCE_SNAPSHOT && !is_granted(origin, claim->source)))
        sim_fail("no leak: claim %u gets a copy of %s, which is not its source", claim->id, origin->name);
    if (kind == SOURCE_CLAIM)
        check_owner(origin, claim->name.space, &claim->source);

    /* Until it has a PV, the agent may throw it away. */
    for (size_t i = 0; i < copy->cell_count; i++) {
        Bytes *bytes = &volume_cell(copy, i)->bytes;
        if (!bytes->tenant)
            continue;
        copy->image |= 1U << i;
        bytes->tenant = claim->id;
        bytes->given_up = true;
    }
}

void copies_check_made(Volume *copy, const Volume *origin)
{
    if (origin->wiped && !rules_ambushed())
        sim_fail("no loss: %s is copied after its wipe has begun", origin->name);
    if (copy->member.form == FORM_SNAPSHOT)
        check_snapshot(copy, origin);
    else
        check_copy(copy, origin);
}

/* A content that came later than `time` may not have reached the agent yet. */
static bool is_needed(const Volume *snapshot, uint64_t time)
{
    FOREACH_CONTENT(content)
    if (content->needs_since && content->needs_since < time &&
        text_equal(content->snapshot_id, snapshot->member.id))
        return true;
    return false;
}

static bool may_drop(const Volume *snapshot, const ApiContent *content)
{
    bool deleted = content->exists && content_is_released(content) && content->deletes;
    return text_equal(content->snapshot_id, snapshot->member.id) && (deleted || content->confirmed) &&
           !is_needed(snapshot, content->confirmed ? content->confirmed : clock_now());
}

void copies_check_drop(const Volume *snapshot)
{
    bool allowed = snapshot->member.dropped;
    FOREACH_CONTENT(content)
    allowed |= may_drop(snapshot, content);
    if (!allowed)
        sim_fail("no loss: %s is dropped, though a content keeps it or none was deleted under Delete",
                 snapshot->name);
    FOREACH_CELL(cell, snapshot)
    cell->condemned = cell->bytes.given_up = true;
}

void copies_check_provisioned(const ApiPv *pv, const Tenant *claim)
{
    const Volume *copy = pv->volume;
    tally->copies++;
    if (!copy->member.copy || copy->wiped)
        sim_fail("no loss: claim %u has asked for a copy, and gets a blank volume", claim->id);
    for (size_t i = 0; i < copy->cell_count; i++) {
        Bytes *bytes = &volume_cell(copy, i)->bytes;
        if (copy->image & 1U << i && !(bytes->tenant && pv_can_read(pv, bytes)))
            sim_fail("no loss: %s lacks cell %zu of its source", pv->name, i);
        if (bytes->tenant && bytes->tenant != claim->id && !bytes->excused)
            sim_fail("no leak: %s is provisioned with the data of tenant %u", pv->name, bytes->tenant);
        bytes->given_up = false;
    }
}

/* Two PVs have one handle only if they are one volume, so it is the links that could join them. */
void copies_check_links(void)
{
    FOREACH_PV(pv)
    {
        const Volume *reached = pv->volume && pv->volume->store ? volume_at(pv->path) : NULL;
        if (reached && reached->member.form == FORM_SNAPSHOT && !reached->member.dropped)
            sim_fail("no overlap: the path of %s leads to the snapshot %s", pv->name, reached->name);
    }
}

void copies_check_ready(const ApiContent *content)
{
    const json_t *status = json_object_get(content->written, "status");
    FOREACH_VOLUME(volume)
    if (volume->member.form == FORM_SNAPSHOT && text_equal(volume->member.id, content->snapshot_id) &&
        text_equal(handle_id(json_text_in(status, "snapshotHandle", NULL)), content->snapshot_id) &&
        json_number_at(status, "restoreSize") == volume->size - config_pool_overhead())
        return;
    sim_fail("no loss: content%u is called ready, but there is no such snapshot", content->name);
}

static bool is_named_by_another(const ApiContent *content)
{
    FOREACH_CONTENT(other)
    if (other != content && text_equal(other->snapshot_id, content->snapshot_id))
        return true;
    return false;
}

/* The agent misses a disk only by its record, which goes with the ledger, the class or an order to forget. */
static bool may_miss_a_pool(void)
{
    FOREACH_POOL_DISK(disk)
    if (disk->forgotten)
        return true;
    return world_has(FAULT_HARDWARE) && (world_has(FAULT_AMNESIA) || world_has(FAULT_CONFIG));
}

void copies_check_let_go(const ApiContent *content)
{
    const Volume *snapshot = thin_find(content->snapshot_id);
    if (!content_is_released(content))
        sim_fail("no loss: content%u is let go, though its VolumeSnapshot needs it", content->name);
    if (content->deletes && snapshot && snapshot->member.form == FORM_SNAPSHOT &&
        !is_named_by_another(content) && !may_miss_a_pool())
        sim_fail("no silence: content%u goes under Delete, and leaves its data on %s", content->name,
                 snapshot->name);
}

void copies_check_rest(void)
{
    FOREACH_CONTENT(content)
    {
        const Volume *snapshot = thin_find(content->snapshot_id);
        if (!content->exists || content_has_error(content))
            continue;
        if (!content_is_ready(content) || content_is_released(content))
            sim_fail("no silence: content%u waits, and has no error", content->name);
        if (!snapshot || snapshot->member.dropped)
            sim_fail("no silence: content%u is still ready, though its snapshot has gone", content->name);
    }
}
