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
    return (pv && pv->owner == PV_ELSEWHERE) || (owner && !text_equal(owner->path, row->entry->path));
}

char *offer_name(const Planner *planner, const Row *row)
{
    const Entry *entry = row->entry;
    const char *node = planner->snapshot->node_name;
    _cleanup_free_ char *short_name = pv_short_name(entry->name, node, entry->class->name);
    const char *last_name = row->record ? row->record->name : short_name;
    bool taken = is_name_taken(planner, row, short_name);
    if (!taken && text_equal(last_name, short_name))
        return take_ptr(&short_name);

    _cleanup_free_ char *long_name = pv_long_name(entry->name, node, entry->class->name);
    return take_ptr(taken || text_equal(last_name, long_name) ? &long_name : &short_name);
}

/* Storage that is on record waits. Any other is skipped. */
static void refuse(Row *row, Admission admission, const Finding *finding)
{
    if (row->record)
        row_say_finding(row, VOLUME_WAITING, finding);
    else
        row_skip_for(row, admission, finding);
}

static bool require_eligible(Planner *planner, Row *row)
{
    const Entry *entry = row->entry;
    bool settling = entry->refusal.verdict == VERDICT_SETTLING;

    if (entry->storage.finding.verdict != VERDICT_OK) {
        refuse(row, ADMISSION_EXCLUDED, &entry->storage.finding);
    } else if (entry_is_leftover_link(entry)) {
        row_skip(planner, row, ADMISSION_EXCLUDED, WHY_LEFTOVER_LINK,
                 "localvol made the link %s for a device selector", entry->path);
    } else if (row->class->volume_mode == VOLUME_MODE_BLOCK && entry->storage.kind == STORAGE_TREE) {
        row_say(planner, row, row->record ? VOLUME_WAITING : VOLUME_SKIPPED, WHY_MODE_MISMATCH,
                "%s is a directory, and the class %s has volumeMode Block", entry->path, row->class->name);
        row->admission = row->record ? ADMISSION_UNDECIDED : ADMISSION_EXCLUDED;
    } else if (entry->refusal.verdict != VERDICT_OK && !settling) {
        refuse(row, ADMISSION_EXCLUDED, &entry->refusal);
    } else {
        return true;
    }
    return false;
}

bool require_settled(Planner *planner, Row *row)
{
    const Entry *entry = row->entry;
    if (entry->refusal.verdict != VERDICT_SETTLING || row->record || planner->snapshot->now >= entry->settled)
        return true;
    row_skip_for(row, ADMISSION_CANDIDATE, &entry->refusal);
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
    char *detail = xasprintf("%s is %s %s, which is the volume %s", member->node,
                             is_path ? "a path of" : "held by", mapping->node, other->name);
    row_skip_for(
        row, ADMISSION_EXCLUDED,
        &(Finding){.verdict = is_path ? VERDICT_MULTIPATH_MEMBER : VERDICT_HOLDERS, .detail = detail});
    planner_keep(planner, detail);
    return true;
}

static bool require_no_overlap(Planner *planner, Row *row)
{
    const Link *link = overlap_find(planner, row, is_in_the_way);
    const Row *other = link ? link->row : map_get(&planner->rows_by_path, row->entry->path);
    if (!other)
        return true;

    /* The other PV's tenant could be writing here, so being blank will not be enough afterwards. */
    bool exposed = link && other->pv && other->pv->phase == PHASE_BOUND && (row->record || link->by_path);
    if (exposed && !record_is_dirty(row->record))
        row_apply(planner, row, EVENT_DATA_SUSPECTED);

    const Identity *identity = other->entry ? &other->entry->storage.identity : row_identity(other);
    row->path_taken = !link || link->by_path;
    if (row->path_taken)
        row_say(planner, row, VOLUME_WAITING, WHY_PATH_TAKEN,
                "the PV %s, made for other storage, has the path %s", other->name, other->path);
    else if (identity && text_list_contains(&row->entry->storage.beneath, identity_key(identity)))
        row_skip(planner, row, ADMISSION_EXCLUDED, WHY_INSIDE_VOLUME, "it lies inside the volume %s (%s)",
                 other->name, other->path);
    else if (!say_is_member(planner, row, other))
        row_skip(planner, row, ADMISSION_EXCLUDED, WHY_OVERLAP, "it shares storage with the volume %s (%s)",
                 other->name, other->path);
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
    if (state == RECORD_DIRTY || (state == RECORD_FREE && row->record && row->record->kind == KIND_POOL))
        return NEED_CLEAN;
    /* Making a pool of a disk writes over it, which nobody who keeps data has asked for. */
    if (class_has_pool_of(row->class, STORAGE_DEVICE))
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
    const Finding *finding = require_finding(planner, row, leaves_data ? NEED_BLANK : NEED_SAMPLE);
    if (!finding)
        return;

    bool has_data = verdict_is_data(finding->verdict);
    if (verdict_is_use(finding->verdict) ||
        (has_data && !row->record && row->entry->origin == ORIGIN_SELECTOR)) {
        refuse(row, has_data ? ADMISSION_CANDIDATE : ADMISSION_EXCLUDED, finding);
        return;
    }
    row->admission = ADMISSION_VOLUME;
    if (has_data)
        row_say(planner, row, VOLUME_RETIRED, WHY_HOLDS_DATA, "%s", finding->detail);
    else if (record_is_dirty(row->record))
        row_say(planner, row, VOLUME_RETIRED, WHY_HOLDS_DATA, "it has not been wiped since it was last used");
    else
        row_show(row, VOLUME_RETIRED);
}

/* A restore may give held data back to its claim only while nobody else has written there. */
static void guard_held_data(Planner *planner, Row *row, const Finding *finding)
{
    const Record *record = row->record;
    const Fingerprint *found = &row->entry->inspection.fingerprint;
    if (!record || record->proof != PROOF_SAME_CLAIM)
        return;
    if (finding->by_host || fingerprint_shows_write(&record->fingerprint, found))
        row_apply(planner, row, EVENT_DATA_SUSPECTED);
    else if (found->known && !record->fingerprint.known)
        row_edit(planner, row)->fingerprint = *found;
}

static bool require_inspection(Planner *planner, Row *row, Need need)
{
    const Finding *finding = require_finding(planner, row, need);
    if (!finding)
        return false;

    guard_held_data(planner, row, finding);
    if (finding->verdict == VERDICT_NOT_ZERO && plan_noise(planner, row))
        return false;
    bool has_data = verdict_is_data(finding->verdict);
    if (has_data && (row->record || row->entry->origin == ORIGIN_DIRECTORY)) {
        row->admission = ADMISSION_VOLUME;
        row_say_finding(row, VOLUME_HELD, finding);
        return false;
    }
    if (finding->verdict != VERDICT_OK) {
        refuse(row, has_data ? ADMISSION_CANDIDATE : ADMISSION_EXCLUDED, finding);
        return false;
    }
    const Fingerprint *found = &row->entry->inspection.fingerprint;
    if (need == NEED_CLEAN) {
        row_apply(planner, row, EVENT_FOUND_CLEAN);
        row->edited->proof = PROOF_CLEAN;
        row->edited->fingerprint = *found;
        return false;
    }
    if (row->edited)
        return false;
    if (row->record ? fingerprint_shows_write(&row->record->fingerprint, found)
                    : overlaps_lost_data(planner, row)) {
        row_apply(planner, row, EVENT_DATA_SUSPECTED);
        overlap_add(planner, row);
        return false;
    }

    /* Its entry is being probed, or its PV withdrawn, which shows whether it was ever claimed. */
    bool identified = row->record && !row->entry->storage.identity.weak;
    const Row *other = identified ? NULL : lookalike_in_suspense(planner, row);
    if (other && !other->entry)
        row_say(planner, row, VOLUME_WAITING, WHY_OVERLAP, "it may be the storage behind the PV %s (%s)",
                other->name, other->path);
    return !other;
}

static bool require_cluster(Planner *planner, Row *row)
{
    return require_no_obstacle(row, &planner->snapshot->no_offer) && require_storage_class(planner, row);
}

static bool require_name(Planner *planner, Row *row, const PvSlot *slot)
{
    const char *name = row->name;
    if (is_name_taken(planner, row, name)) {
        row_say(planner, row, VOLUME_WAITING, WHY_NAME_TAKEN,
                "other PVs have both of the names that it could get");
        return false;
    }
    if (slot_pv(slot) || map_get(&planner->rows_by_pv_name, name))
        return false;
    return !slot || slot->created != CALL_CONFLICT ||
           require_reading(planner, row, name, READING_FRESH, FOR_STEP);
}

Record *plan_create(Planner *planner, Row *row)
{
    const Entry *entry = row->entry;
    Proof proof = proof_to_offer(row);
    Record *record = row_edit(planner, row);

    record->proof = proof;
    record->fingerprint = entry->inspection.fingerprint;
    record->sent_by = 0;
    row_apply(planner, row, entry->carved_from ? EVENT_PROVISIONED : EVENT_OFFERED);
    text_set(&record->name, row->name);
    text_set(&record->class_name, class_public_name(planner->snapshot, row->class));
    text_set(&record->path, entry->path);
    free(record->offer);
    record->offer = xasprintf("%016" PRIx64, planner->snapshot->random);
    if (!record->root_state ||
        (record->fallback == RECORD_CLEAN && root_state_is_partial(record->root_state)))
        text_set(&record->root_state, entry->inspection.root_state);

    planner_act(planner, ACTION_CREATE, row)->record = record;
    map_put(&planner->rows_by_pv_name, row->name, row);
    return record;
}

static void plan_creation(Planner *planner, Row *row, Need need)
{
    const Snapshot *snapshot = planner->snapshot;
    const PvSlot *slot = map_get(snapshot->slots, row->name);

    if (!require_cluster(planner, row) || !require_name(planner, row, slot) ||
        !require_no_upstream_job(planner, row, row->name))
        return;
    if (snapshot->now - row->entry->inspection.finished > INSPECTION_FRESH)
        inspect(planner, row, need);
    else if (require_write_turn(planner, row, slot, FOR_STEP))
        plan_create(planner, row);
}

static void say_cordoned(Planner *planner, Row *row)
{
    row->admission = ADMISSION_VOLUME;
    row_say(planner, row, VOLUME_CORDONED, WHY_CORDONED, "%s is cordoned",
            planner->snapshot->ledger->node.cordon == CORDON_NONE ? "the volume" : "the whole node");
}

static bool plan_cordoned(Planner *planner, Row *row)
{
    Cordon cordon = row_cordon(planner, row);
    if (cordon == CORDON_NONE)
        return false;

    if (row->record && row->record->state == RECORD_CLEAN)
        row_apply(planner, row, EVENT_NOT_OFFERED); /* it may be written to before it is next offered */
    else if (cordon >= CORDON_RETIRE)
        plan_retiring(planner, row);
    else if (record_is_dirty(row->record) || require_inspection(planner, row, need_of(row)))
        say_cordoned(planner, row);
    return true;
}

void plan_offer(Planner *planner, Row *row)
{
    const Snapshot *snapshot = planner->snapshot;

    if (!require_eligible(planner, row)) {
        /* A disk that has died is as safe to pull as it will ever be. */
        if (row->record && row_cordon(planner, row) >= CORDON_RETIRE) {
            row->admission = ADMISSION_VOLUME;
            row_show(row, VOLUME_RETIRED);
        }
        return;
    }
    /* Until every PV's storage is known, even a look could get in a tenant's way. */
    if (!require_no_obstacle(row, &snapshot->stop) || planner->unsettled || (row->task && row->task->running))
        return;
    if (row->entry->origin == ORIGIN_SELECTOR && !row->entry->selected)
        return;
    if (!require_no_overlap(planner, row) || plan_cordoned(planner, row))
        return;

    Need need = need_of(row);
    if (snapshot->dry_run && need == NEED_CLEAN) {
        row_say(planner, row, VOLUME_HELD, WHY_HOLDS_DATA,
                "the ledger says that it may hold a tenant's data");
        return;
    }
    if (!require_inspection(planner, row, need) || !require_settled(planner, row) ||
        !require_exposure(planner, row))
        return;

    overlap_add(planner, row);
    if (row->entry->pool)
        plan_format(planner, row);
    else if (snapshot->dry_run)
        row_show(row, VOLUME_AVAILABLE);
    else
        plan_creation(planner, row, need);
}
