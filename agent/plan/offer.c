/* The checks between an entry and its new PV. */
#include "agent/plan/dynamic.h"

#include <inttypes.h>

#include "agent/model/handle.h"
#include "agent/model/naming.h"
#include "agent/plan/exposure.h"
#include "cleaner/root_state.h"

#define INSPECTION_FRESH (20 * USEC_PER_SEC)

static bool is_name_taken(const Planner *planner, const Volume *volume, const char *name)
{
    const Pv *pv = tracker_pv(map_get(planner->snapshot->trackers, name));
    const Volume *owner = map_get(&planner->volumes_by_pv_name, name);
    return (pv && pv->owner == PV_ELSEWHERE) || (owner && !text_equal(owner->path, volume->entry->path));
}

char *offer_name(const Planner *planner, const Volume *volume)
{
    const Entry *entry = volume->entry;
    const char *node = planner->snapshot->node_name;
    if (volume->record && volume->record->reserved_name)
        return xstrdup(volume->record->reserved_name);

    _cleanup_free_ char *short_name = pv_short_name(entry->name, node, entry->class->name);
    const char *last_name = volume->record ? volume->record->name : short_name;
    bool taken = is_name_taken(planner, volume, short_name);
    if (!taken && text_equal(last_name, short_name))
        return take_ptr(&short_name);

    _cleanup_free_ char *long_name = pv_long_name(entry->name, node, entry->class->name);
    return take_ptr(taken || text_equal(last_name, long_name) ? &long_name : &short_name);
}

/* Storage with a record is shown as waiting. Any other is shown as skipped. */
static void refuse(Volume *volume, Admission admission, const Finding *finding)
{
    if (volume->record)
        volume_say_finding(volume, VOLUME_WAITING, finding);
    else
        volume_skip_for(volume, admission, finding);
}

static bool require_eligible(Planner *planner, Volume *volume)
{
    const Entry *entry = volume->entry;
    bool settling = entry->refusal.verdict == VERDICT_SETTLING;

    if (entry->storage.finding.verdict != VERDICT_OK) {
        refuse(volume, ADMISSION_EXCLUDED, &entry->storage.finding);
    } else if (entry_is_leftover_link(entry)) {
        volume_skip(planner, volume, ADMISSION_EXCLUDED, WHY_LEFTOVER_LINK,
                    "localvol made the link %s for a device selector", entry->path);
    } else if (volume->class->volume_mode == VOLUME_MODE_BLOCK && entry->storage.kind == STORAGE_TREE) {
        volume_say(planner, volume, volume->record ? VOLUME_WAITING : VOLUME_SKIPPED, WHY_MODE_MISMATCH,
                   "%s is a directory, and the class %s has volumeMode Block", entry->path,
                   volume->class->name);
        volume->admission = volume->record ? ADMISSION_UNDECIDED : ADMISSION_EXCLUDED;
    } else if (entry->storage.kind == STORAGE_TREE && volume->class->encryption != ENCRYPTION_NONE &&
               !record_is_dirty(volume->record)) {
        volume_skip(planner, volume, ADMISSION_EXCLUDED, WHY_CANNOT_ENCRYPT,
                    "%s is a mount point, and the class %s is encrypted", entry->path, volume->class->name);
    } else if (entry->refusal.verdict != VERDICT_OK && !settling) {
        refuse(volume, ADMISSION_EXCLUDED, &entry->refusal);
    } else {
        return true;
    }
    return false;
}

bool require_settled(Planner *planner, Volume *volume)
{
    const Entry *entry = volume->entry;
    if (entry->refusal.verdict != VERDICT_SETTLING || volume->record ||
        planner->snapshot->now >= entry->settled)
        return true;
    volume_skip_for(volume, ADMISSION_CANDIDATE, &entry->refusal);
    planner_wake(planner, entry->settled);
    return false;
}

/* Absent storage without a PV is in nobody's way. overlaps_lost_data() protects its data. */
static bool is_in_the_way(const Volume *volume, const Overlap *other)
{
    return other->volume->entry || record_has_pv(other->volume->record);
}

/* A member of a mapping keeps its own reason when that mapping is a volume. */
static bool explain_membership(Planner *planner, Volume *volume, const Volume *other)
{
    const Storage *member = &volume->entry->storage;
    const Storage *mapping = other->entry ? &other->entry->storage : NULL;
    if (!mapping || mapping->identity.kind != IDENTITY_MAPPING ||
        !text_list_contains(&mapping->beneath, identity_key(&member->identity)))
        return false;

    bool is_path = text_starts_with(mapping->identity.primary, "dm:mpath-");
    char *detail = xasprintf("%s is %s %s, which is the volume %s", member->node,
                             is_path ? "a path of" : "held by", mapping->node, other->name);
    volume_skip_for(
        volume, ADMISSION_EXCLUDED,
        &(Finding){.verdict = is_path ? VERDICT_MULTIPATH_MEMBER : VERDICT_HOLDERS, .detail = detail});
    planner_keep(planner, detail);
    return true;
}

static bool require_no_overlap(Planner *planner, Volume *volume)
{
    const Overlap *overlap = overlap_find(planner, volume, is_in_the_way);
    const Volume *other = overlap ? overlap->volume : map_get(&planner->volumes_by_path, volume->entry->path);
    if (!other)
        return true;

    /* The other PV's tenant could be writing here, so being blank will not be enough afterwards. */
    bool exposed =
        overlap && other->pv && other->pv->phase == PHASE_BOUND && (volume->record || overlap->by_path);
    if (exposed && !record_is_dirty(volume->record))
        volume_apply(planner, volume, EVENT_DATA_SUSPECTED);

    const Identity *identity = other->entry ? &other->entry->storage.identity : volume_identity(other);
    volume->path_taken = !overlap || overlap->by_path;
    if (volume->path_taken)
        volume_say(planner, volume, VOLUME_WAITING, WHY_PATH_TAKEN,
                   "the PV %s, made for other storage, has the path %s", other->name, other->path);
    else if (identity && text_list_contains(&volume->entry->storage.beneath, identity_key(identity)))
        volume_skip(planner, volume, ADMISSION_EXCLUDED, WHY_INSIDE_VOLUME,
                    "it lies inside the volume %s (%s)", other->name, other->path);
    else if (!explain_membership(planner, volume, other))
        volume_skip(planner, volume, ADMISSION_EXCLUDED, WHY_OVERLAP,
                    "it shares storage with the volume %s (%s)", other->name, other->path);
    return false;
}

/* The proof that a new PV rests on, once the storage has passed its inspection. */
static Proof proof_to_offer(const Volume *volume)
{
    const Record *record = volume->record;
    if (record_is_dirty(record) || (record && record->proof == PROOF_AS_IS))
        return PROOF_AS_IS;
    return record && record->proof == PROOF_UNJUDGED ? proof_of_unclaimed(volume) : PROOF_CLEAN;
}

static Need need_of(const Volume *volume)
{
    RecordState state = volume->record ? volume->record->state : RECORD_FREE;
    bool unclaimed = state == RECORD_FREE || state == RECORD_CLEAN;

    /* A former pool's record says nothing of what its volumes held. */
    if (state == RECORD_DIRTY ||
        (state == RECORD_FREE && volume->record && volume->record->kind == KIND_POOL))
        return NEED_CLEAN;
    /* Making a pool of a disk writes over it, which nobody who keeps data has asked for. */
    if (class_has_pool_of(volume->class, STORAGE_DEVICE))
        return unclaimed ? NEED_SAMPLE : NEED_CLEAN;
    /* The look behind its mapping, which must come before the agent destroys a key that it takes for unused.
     */
    if (unclaimed && volume->record && volume->record->key_id)
        return proof_to_offer(volume) == PROOF_CLEAN ? NEED_SAMPLE : NEED_BLANK;
    /* A disk that a selector has just found is not ours until it is seen to be blank. */
    if (volume->class->on_existing_data == EXISTING_DATA_OFFER)
        return volume->record || volume->entry->origin == ORIGIN_DIRECTORY ? NEED_UNUSED : NEED_BLANK;
    if (!unclaimed)
        return state == RECORD_KEPT ? NEED_UNUSED : NEED_CLEAN;
    if (!volume->record || proof_to_offer(volume) == PROOF_CLEAN)
        return NEED_SAMPLE;
    return volume->record->fingerprint.known ? NEED_UNUSED : NEED_BLANK;
}

static void plan_retiring(Planner *planner, Volume *volume)
{
    bool leaves_data = proof_to_offer(volume) == PROOF_AS_IS;
    const Finding *finding = require_finding(planner, volume, leaves_data ? NEED_BLANK : NEED_SAMPLE);
    if (!finding)
        return;

    bool has_data = verdict_is_data(finding->verdict);
    if (verdict_is_use(finding->verdict) ||
        (has_data && !volume->record && volume->entry->origin == ORIGIN_SELECTOR)) {
        refuse(volume, has_data ? ADMISSION_CANDIDATE : ADMISSION_EXCLUDED, finding);
        return;
    }
    if (has_data || (volume->record && fingerprint_shows_write(&volume->record->fingerprint,
                                                               &volume->entry->inspection.fingerprint)))
        doubt_ciphertext(planner, volume);
    volume->admission = ADMISSION_VOLUME;
    if (has_data)
        volume_say(planner, volume, VOLUME_RETIRED, WHY_HOLDS_DATA, "%s", finding->detail);
    else if (record_is_dirty(volume->record))
        volume_say(planner, volume, VOLUME_RETIRED, WHY_HOLDS_DATA,
                   "it has not been wiped since it was last used");
    else
        volume_show(volume, VOLUME_RETIRED);
}

/* A restore may give held data back to its claim only while nobody else has written there. */
static void guard_held_data(Planner *planner, Volume *volume, const Finding *finding)
{
    const Record *record = volume->record;
    const Fingerprint *found = &volume->entry->inspection.fingerprint;
    if (!record || record->proof != PROOF_SAME_CLAIM)
        return;
    if (finding->by_host || fingerprint_shows_write(&record->fingerprint, found))
        volume_apply(planner, volume, EVENT_DATA_SUSPECTED);
    else if (found->known && !record->fingerprint.known)
        volume_edit(planner, volume)->fingerprint = *found;
}

static bool require_inspection(Planner *planner, Volume *volume, Need need)
{
    const Finding *finding = require_finding(planner, volume, need);
    if (!finding)
        return false;

    guard_held_data(planner, volume, finding);
    if (finding->verdict == VERDICT_NOT_ZERO && plan_noise(planner, volume))
        return false;
    bool has_data = verdict_is_data(finding->verdict);
    if (has_data && (volume->record || volume->entry->origin == ORIGIN_DIRECTORY)) {
        doubt_ciphertext(planner, volume);
        volume->admission = ADMISSION_VOLUME;
        volume_say_finding(volume, VOLUME_HELD, finding);
        return false;
    }
    if (finding->verdict != VERDICT_OK) {
        refuse(volume, has_data ? ADMISSION_CANDIDATE : ADMISSION_EXCLUDED, finding);
        return false;
    }
    const Fingerprint *found = &volume->entry->inspection.fingerprint;
    if (need == NEED_CLEAN) {
        volume_apply(planner, volume, EVENT_FOUND_CLEAN);
        volume->edited->proof = PROOF_CLEAN;
        volume->edited->fingerprint = *found;
        return false;
    }
    if (volume->edited)
        return false;
    if (volume->record ? fingerprint_shows_write(&volume->record->fingerprint, found)
                       : overlaps_lost_data(planner, volume)) {
        volume_apply(planner, volume, EVENT_DATA_SUSPECTED);
        overlap_add(planner, volume);
        return false;
    }

    /* Its entry is being probed, or its PV withdrawn, which shows whether it was ever claimed. */
    bool identified = volume->record && !volume->entry->storage.identity.weak;
    const Volume *other = identified ? NULL : find_unresolved_duplicate(planner, volume);
    if (other && !other->entry)
        volume_say(planner, volume, VOLUME_WAITING, WHY_OVERLAP,
                   "it may be the storage behind the PV %s (%s)", other->name, other->path);
    return !other;
}

static bool require_cluster(Planner *planner, Volume *volume)
{
    return require_no_obstacle(volume, &planner->snapshot->no_offer) &&
           require_storage_class(planner, volume);
}

static bool require_name(Planner *planner, Volume *volume, const PvTracker *tracker)
{
    const char *name = volume->name;
    if (is_name_taken(planner, volume, name)) {
        volume_say(planner, volume, VOLUME_WAITING, WHY_NAME_TAKEN,
                   "other PVs have both of the names that it could get");
        return false;
    }
    if (tracker_pv(tracker) || map_get(&planner->volumes_by_pv_name, name))
        return false;
    return !tracker || tracker->created != CALL_CONFLICT ||
           require_reading(planner, volume, name, READING_FRESH, FOR_STEP);
}

Record *plan_create(Planner *planner, Volume *volume)
{
    const Entry *entry = volume->entry;
    Proof proof = proof_to_offer(volume);
    Record *record = volume_edit(planner, volume);

    record->proof = proof;
    record->fingerprint = entry->inspection.fingerprint;
    record->sent_by = 0;
    volume_apply(planner, volume, entry->from_pool ? EVENT_PROVISIONED : EVENT_OFFERED);
    text_set(&record->name, volume->name);
    text_set(&record->class_name, class_public_name(planner->snapshot, volume->class));
    text_set(&record->path, entry->path);
    free(record->mapped_path);
    record->mapped_path = !record->key_id ? NULL
                          : volume_is_thin(&entry->pool_volume)
                              ? thin_link_path(record->key_id)
                              : mapped_path_of(planner->snapshot->state_dir, record->key_id);
    free(record->offer);
    record->offer = xasprintf("%016" PRIx64, planner->snapshot->random);
    if (!record->root_state ||
        (record->fallback == RECORD_CLEAN && root_state_is_partial(record->root_state)))
        text_set(&record->root_state, entry->inspection.root_state);

    planner_act(planner, ACTION_CREATE, volume)->record = record;
    map_put(&planner->volumes_by_pv_name, volume->name, volume);
    return record;
}

static void plan_creation(Planner *planner, Volume *volume, Need need)
{
    const Snapshot *snapshot = planner->snapshot;
    const PvTracker *tracker = map_get(snapshot->trackers, volume->name);

    if (!require_cluster(planner, volume) || !require_reserved_name(planner, volume) ||
        !require_name(planner, volume, tracker) || !require_no_upstream_job(planner, volume, volume->name))
        return;
    if (snapshot->now - volume->entry->inspection.finished > INSPECTION_FRESH)
        inspect(planner, volume, need);
    else if (require_encryption(planner, volume) && require_write_turn(planner, volume, tracker, FOR_STEP))
        plan_create(planner, volume);
}

static void say_cordoned(Planner *planner, Volume *volume)
{
    volume->admission = ADMISSION_VOLUME;
    volume_say(planner, volume, VOLUME_CORDONED, WHY_CORDONED, "%s is cordoned",
               planner->snapshot->ledger->node.cordon == CORDON_NONE ? "the volume" : "the whole node");
}

static bool plan_cordoned(Planner *planner, Volume *volume)
{
    Cordon cordon = volume_cordon(planner, volume);
    if (cordon == CORDON_NONE)
        return false;

    if (volume->record && volume->record->state == RECORD_CLEAN)
        volume_apply(planner, volume, EVENT_NOT_OFFERED); /* it may be written to before it is next offered */
    else if (cordon >= CORDON_RETIRE)
        plan_retiring(planner, volume);
    else if (record_is_dirty(volume->record) || require_inspection(planner, volume, need_of(volume)))
        say_cordoned(planner, volume);
    return true;
}

void plan_offer(Planner *planner, Volume *volume)
{
    const Snapshot *snapshot = planner->snapshot;

    if (!require_eligible(planner, volume)) {
        /* A dead disk is safe to pull: nothing more can be done to it. */
        if (volume->record && volume_cordon(planner, volume) >= CORDON_RETIRE) {
            volume->admission = ADMISSION_VOLUME;
            volume_show(volume, VOLUME_RETIRED);
        }
        return;
    }
    /* Until every PV's storage is known, even an inspection could block a pod from opening its disk. */
    if (!require_no_obstacle(volume, &snapshot->stop) || planner->unsettled ||
        (volume->task && volume->task->running))
        return;
    if (volume->entry->origin == ORIGIN_SELECTOR && !volume->entry->selected)
        return;
    if (!require_no_overlap(planner, volume) || plan_kept_header(planner, volume) ||
        plan_cordoned(planner, volume))
        return;

    Need need = need_of(volume);
    if (snapshot->dry_run && need == NEED_CLEAN) {
        volume_say(planner, volume, VOLUME_HELD, WHY_HOLDS_DATA,
                   "the ledger says that it may hold a tenant's data");
        return;
    }
    if (!require_inspection(planner, volume, need) || !require_settled(planner, volume) ||
        !require_exposure(planner, volume) || (!volume->entry->pool && !require_health(planner, volume)))
        return;

    overlap_add(planner, volume);
    if (volume->entry->pool)
        plan_format(planner, volume);
    else if (snapshot->dry_run)
        volume_show(volume, VOLUME_AVAILABLE);
    else
        plan_creation(planner, volume, need);
}
