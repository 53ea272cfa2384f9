/* The checks between an entry and its new PV. */
#include "agent/plan/dynamic.h"

#include <inttypes.h>

#include "agent/model/naming.h"
#include "agent/plan/exposure.h"
#include "cleaner/root_state.h"

#define INSPECTION_FRESH (20 * USEC_PER_SEC)

static bool is_name_taken(const Planner *planner, const Row *row, const char *name)
{
    const Pv *pv = slot_pv(map_get(planner->snapshot->slots, name));
    const Row *owner = map_get(&planner->rows_by_pv_name, name);
    return (pv && pv->owner == PV_ELSEWHERE) || (owner && !text_equal(owner->status.path, row->entry->path));
}

const char *offer_name(Planner *planner, const Row *row)
{
    const Entry *entry = row->entry;
    const char *node = planner->snapshot->node_name;
    const char *short_name = planner_keep(planner, pv_short_name(entry->name, node, entry->class->name));
    const char *last_name = row->record ? row->record->name : short_name;
    bool taken = is_name_taken(planner, row, short_name);
    if (!taken && text_equal(last_name, short_name))
        return short_name;

    const char *long_name = planner_keep(planner, pv_long_name(entry->name, node, entry->class->name));
    return taken || text_equal(last_name, long_name) ? long_name : short_name;
}

/* Storage that we have never had is merely passed over. Storage that is ours waits. */
static VolumeState refused_state(const Row *row)
{
    return row->record ? VOLUME_WAITING : VOLUME_SKIPPED;
}

static bool is_eligible(Planner *planner, Row *row)
{
    const Entry *entry = row->entry;
    bool settling = entry->refusal.verdict == VERDICT_SETTLING;

    if (entry->storage.finding.verdict != VERDICT_OK) {
        row_say_finding(row, refused_state(row), &entry->storage.finding);
    } else if (entry_is_leftover_link(entry)) {
        row_say(planner, row, VOLUME_SKIPPED, WHY_LEFTOVER_LINK,
                "localvol made the link %s for a device selector", entry->path);
    } else if (row->class->volume_mode == VOLUME_MODE_BLOCK && entry->storage.kind == STORAGE_TREE) {
        row_say(planner, row, refused_state(row), WHY_MODE_MISMATCH,
                "%s is a directory, and the class %s has volumeMode Block", entry->path, row->class->name);
    } else if (entry->refusal.verdict != VERDICT_OK && !settling) {
        row_say_finding(row, refused_state(row), &entry->refusal);
    } else {
        return true;
    }
    return false;
}

bool has_settled(Planner *planner, Row *row)
{
    const Entry *entry = row->entry;
    if (entry->refusal.verdict != VERDICT_SETTLING || row->record || planner->snapshot->now >= entry->settled)
        return true;
    row_say_finding(row, VOLUME_SKIPPED, &entry->refusal);
    planner_wake(planner, entry->settled);
    return false;
}

/* Storage that is gone and has no PV cannot be collided with. overlaps_lost_data() looks after its bytes. */
static bool is_in_the_way(const Row *row, const Link *other)
{
    return other->row->entry || record_has_pv(other->row->record);
}

/* A member of a mapping keeps its own reason when that mapping is a volume. */
static bool say_is_member(Planner *planner, Row *row, const Row *other)
{
    const Storage *member = &row->entry->storage;
    const Storage *mapping = other->entry ? &other->entry->storage : NULL;
    if (!mapping || mapping->identity.kind != IDENTITY_MAPPING ||
        !text_list_contains(&mapping->beneath, identity_key(&member->identity)))
        return false;

    bool is_path = text_starts_with(mapping->identity.primary, "dm:mpath-");
    row->status.state = VOLUME_SKIPPED;
    row->status.reason = verdict_reason(is_path ? VERDICT_MULTIPATH_MEMBER : VERDICT_HOLDERS);
    row->status.message = planner_keep(planner, xasprintf("%s is %s %s, which is the volume %s", member->node,
                                                          is_path ? "a path of" : "held by", mapping->node,
                                                          other->status.name));
    return true;
}

static bool has_bytes_to_itself(Planner *planner, Row *row)
{
    const Link *link = overlap_find(planner, row, is_in_the_way);
    const Row *other = link ? link->row : map_get(&planner->rows_by_path, row->entry->path);
    if (!other)
        return true;

    /* The other PV's tenant could be writing here, so being blank will not be enough afterwards. */
    bool exposed = link && other->pv && other->pv->phase == PHASE_BOUND && (row->record || link->by_path);
    if (exposed && !record_is_dirty(row->record))
        row_set_state(planner, row, RECORD_SUSPECT);

    const Identity *identity = other->entry ? &other->entry->storage.identity : other->status.identity;
    if (!link || link->by_path)
        row_say(planner, row, VOLUME_WAITING, WHY_PATH_TAKEN,
                "the PV %s, made for other storage, has the path %s", other->status.name, other->status.path);
    else if (identity && text_list_contains(&row->entry->storage.beneath, identity_key(identity)))
        row_say(planner, row, VOLUME_SKIPPED, WHY_INSIDE_VOLUME, "it lies inside the volume %s (%s)",
                other->status.name, other->status.path);
    else if (!say_is_member(planner, row, other))
        row_say(planner, row, VOLUME_SKIPPED, WHY_OVERLAP, "it shares storage with the volume %s (%s)",
                other->status.name, other->status.path);
    return false;
}

/* The proof that a new PV rests on, once the storage has passed its inspection. */
static Proof proof_to_offer(const Row *row)
{
    const Record *record = row->record;
    if (record_is_dirty(record) || (record && record->proof == PROOF_AS_IS))
        return PROOF_AS_IS;
    return record && record->proof == PROOF_UNJUDGED ? proof_of_unclaimed(row) : PROOF_CLEAN;
}

static Need need_of(const Row *row)
{
    RecordState state = row->record ? row->record->state : RECORD_FREE;
    bool unclaimed = state == RECORD_FREE || state == RECORD_CLEAN;

    /* A former pool's record says nothing of what its volumes held. */
    if (state == RECORD_DIRTY || (state == RECORD_FREE && row->record && row->record->pool))
        return NEED_CLEAN;
    /* Making a pool of a disk writes over it, which nobody who keeps data has asked for. */
    if (row->class->provisioning == PROVISIONING_PARTITION)
        return unclaimed ? NEED_SAMPLE : NEED_CLEAN;
    /* A selector's new disk is anyone's until it is seen to be blank. */
    if (row->class->on_existing_data == EXISTING_DATA_OFFER)
        return row->record || row->entry->origin == ORIGIN_DIRECTORY ? NEED_UNUSED : NEED_BLANK;
    if (!unclaimed)
        return state == RECORD_KEPT ? NEED_UNUSED : NEED_CLEAN;
    if (!row->record || proof_to_offer(row) == PROOF_CLEAN)
        return NEED_SAMPLE;
    return row->record->fingerprint.known ? NEED_UNUSED : NEED_BLANK;
}

static void plan_retiring(Planner *planner, Row *row)
{
    bool leaves_data = proof_to_offer(row) == PROOF_AS_IS;
    const Finding *finding = inspected(planner, row, leaves_data ? NEED_BLANK : NEED_SAMPLE);
    if (!finding)
        return;

    if (verdict_is_use(finding->verdict))
        row_say_finding(row, refused_state(row), finding);
    else if (verdict_is_data(finding->verdict) && !row->record && row->entry->origin == ORIGIN_SELECTOR)
        row_say_finding(row, VOLUME_SKIPPED, finding);
    else if (verdict_is_data(finding->verdict))
        row_say(planner, row, VOLUME_RETIRED, WHY_HOLDS_DATA, "%s", finding->detail);
    else if (record_is_dirty(row->record))
        row_say(planner, row, VOLUME_RETIRED, WHY_HOLDS_DATA, "it has not been wiped since it was last used");
    else
        row->status.state = VOLUME_RETIRED;
}

/* A restore may give held data back to its claim only while nobody else has written there. */
static void guard_held_data(Planner *planner, Row *row, const Finding *finding)
{
    const Record *record = row->record;
    const Fingerprint *found = &row->entry->inspection.fingerprint;
    if (!record || record->proof != PROOF_SAME_CLAIM)
        return;
    if (finding->by_host || fingerprint_shows_write(&record->fingerprint, found))
        row_set_state(planner, row, RECORD_SUSPECT);
    else if (found->known && !record->fingerprint.known)
        row_edit(planner, row)->fingerprint = *found;
}

static bool is_presentable(Planner *planner, Row *row, Need need)
{
    const Finding *finding = inspected(planner, row, need);
    if (!finding)
        return false;

    guard_held_data(planner, row, finding);
    if (finding->verdict == VERDICT_NOT_ZERO && plan_noise(planner, row))
        return false;
    if (finding->verdict != VERDICT_OK) {
        bool ours = row->record || row->entry->origin == ORIGIN_DIRECTORY;
        row_say_finding(row, verdict_is_data(finding->verdict) && ours ? VOLUME_HELD : refused_state(row),
                        finding);
        return false;
    }
    const Fingerprint *found = &row->entry->inspection.fingerprint;
    if (need == NEED_CLEAN) {
        row_set_state(planner, row, RECORD_FREE);
        row->edited->pool = false;
        row->edited->proof = PROOF_CLEAN;
        row->edited->fingerprint = *found;
        return false;
    }
    if (row->edited)
        return false;
    if (row->record ? fingerprint_shows_write(&row->record->fingerprint, found)
                    : overlaps_lost_data(planner, row)) {
        row_set_state(planner, row, RECORD_SUSPECT);
        overlap_add(planner, row);
        return false;
    }

    /* Its entry is being probed, or its PV withdrawn, which shows whether it was ever claimed. */
    bool identified = row->record && !row->entry->storage.identity.weak;
    const Row *other = identified ? NULL : lookalike_in_suspense(planner, row);
    if (other && !other->entry)
        row_say(planner, row, VOLUME_WAITING, WHY_OVERLAP, "it may be the storage behind the PV %s (%s)",
                other->status.name, other->status.path);
    return !other;
}

static bool cluster_is_ready(Planner *planner, Row *row)
{
    return !row_is_stopped_by(row, &planner->snapshot->no_offer) && row_has_storage_class(planner, row);
}

static bool name_is_free(Planner *planner, Row *row, const PvSlot *slot)
{
    const char *name = row->status.name;
    if (is_name_taken(planner, row, name)) {
        row_say(planner, row, VOLUME_WAITING, WHY_NAME_TAKEN,
                "other PVs have both of the names that it could get");
        return false;
    }
    if (slot_pv(slot) || map_get(&planner->rows_by_pv_name, name))
        return false;
    return !slot || slot->created != CALL_CONFLICT || fresh_reading(planner, row, name, READING_FRESH);
}

Record *plan_create(Planner *planner, Row *row)
{
    const Entry *entry = row->entry;
    Proof proof = proof_to_offer(row);
    Record *record = row_edit(planner, row);

    record->proof = proof;
    record->fingerprint = entry->inspection.fingerprint;
    record->fallback = record->state;
    record->used = record_is_dirty(record);
    record->vouched = true;
    record->state = RECORD_CREATING;
    record->sent_by = 0;
    record->pool = false;
    record->carved = entry->carved_from;
    text_set(&record->name, row->status.name);
    text_set(&record->class_name, class_public_name(planner->snapshot, row->class));
    text_set(&record->path, entry->path);
    free(record->offer);
    record->offer = xasprintf("%016" PRIx64, planner->snapshot->random);
    if (!record->root_state ||
        (record->fallback == RECORD_CLEAN && root_state_is_partial(record->root_state)))
        text_set(&record->root_state, entry->inspection.root_state);

    planner_act(planner, ACTION_CREATE, row)->record = record;
    map_put(&planner->rows_by_pv_name, row->status.name, row);
    return record;
}

static void plan_creation(Planner *planner, Row *row, Need need)
{
    const Snapshot *snapshot = planner->snapshot;
    const PvSlot *slot = map_get(snapshot->slots, row->status.name);

    if (!cluster_is_ready(planner, row) || !name_is_free(planner, row, slot) ||
        !upstream_job_is_done(planner, row, row->status.name))
        return;
    if (snapshot->now - row->entry->inspection.finished > INSPECTION_FRESH)
        inspect(planner, row, need);
    else if (may_write(planner, row, slot))
        plan_create(planner, row);
}

static bool is_cordoned_off(Planner *planner, Row *row)
{
    Cordon cordon = row_cordon(planner, row);
    if (cordon == CORDON_NONE)
        return false;

    if (row->record && row->record->state == RECORD_CLEAN)
        row_set_state(planner, row, RECORD_FREE); /* it may be written to before it is next offered */
    else if (cordon >= CORDON_RETIRE)
        plan_retiring(planner, row);
    else if (record_is_dirty(row->record) || is_presentable(planner, row, need_of(row)))
        row_say(planner, row, VOLUME_CORDONED, WHY_CORDONED, "%s is cordoned",
                planner->snapshot->ledger->node.cordon == CORDON_NONE ? "the volume" : "the whole node");
    return true;
}

void plan_offer(Planner *planner, Row *row)
{
    const Snapshot *snapshot = planner->snapshot;

    if (!is_eligible(planner, row)) {
        /* A disk that has died is as safe to pull as it will ever be. */
        if (row->record && row_cordon(planner, row) >= CORDON_RETIRE)
            row->status.state = VOLUME_RETIRED;
        return;
    }
    /* Until every PV's storage is known, even a look could get in a tenant's way. */
    if (row_is_stopped_by(row, &snapshot->stop) || planner->unsettled || (row->task && row->task->running))
        return;
    if (row->entry->origin == ORIGIN_SELECTOR && !row->entry->selected)
        return;
    if (!has_bytes_to_itself(planner, row) || is_cordoned_off(planner, row))
        return;

    Need need = need_of(row);
    if (snapshot->dry_run && need == NEED_CLEAN) {
        row_say(planner, row, VOLUME_HELD, WHY_HOLDS_DATA,
                "the ledger says that it may hold a tenant's data");
        return;
    }
    if (!is_presentable(planner, row, need) || !has_settled(planner, row) || !row_is_exposed(planner, row))
        return;

    overlap_add(planner, row);
    if (row->entry->pool)
        plan_format(planner, row);
    else if (snapshot->dry_run)
        row->status.state = VOLUME_AVAILABLE;
    else
        plan_creation(planner, row, need);
}
