/* Volumes of a pool that have no PV: about to get one, held, or about to be freed. */
#include "agent/plan/dynamic.h"

/* If two volumes were made for one claim, as on a cloned disk, the claim gets only the first. */
static bool is_first_of_its_name(const Planner *planner, const Entry *entry)
{
    for (size_t i = 0; planner->snapshot->entries[i] != entry; i++) {
        const Entry *other = planner->snapshot->entries[i];
        if (other->from_pool && text_equal(other->name, entry->name) &&
            pool_is_ours(planner, pool_of(planner, other)) && other->class == entry->class)
            return false;
    }
    return true;
}

/* Whether a thin volume still has the filesystem or the copy that it was handed out with. */
static bool is_prefilled(const Volume *volume)
{
    const PoolVolume *made = &volume->entry->pool_volume;
    return (made->formatted || made->copy) && !(volume->record && volume->record->proof == PROOF_CLEAN);
}

/* A fresh copy still has its origin's header, or half of its own after a crash. Without that, or the key
 * to it, it is made anew. */
static bool has_lost_its_header(const Volume *volume)
{
    const Entry *entry = volume->entry;
    return entry->pool_volume.fresh && entry->crypt.step == CRYPT_OPEN && entry->crypt.error &&
           (entry->crypt.fault == EBADMSG || entry->crypt.fault == ENOKEY);
}

/* After a restore, a claim may wait again for a volume that has been wiped. Nothing would fill that anew. */
static bool suits_thin_class(const Volume *volume, const Claim *claim)
{
    const PoolVolume *made = &volume->entry->pool_volume;
    return made->form == FORM_THIN && !made->dropped && made->copy == claim_wants_copy(claim) &&
           made->encrypted == (volume->class->encryption != ENCRYPTION_NONE) &&
           (made->copy ? is_prefilled(volume) && !has_lost_its_header(volume)
                       : made->fresh || made->raw || is_prefilled(volume));
}

/* The class's encryption may have changed since the volume was made. */
static bool suits_class(const Volume *volume, const Claim *claim)
{
    const PoolVolume *made = &volume->entry->pool_volume;
    if ((class_is_thin(volume->class) || volume_is_thin(made)) &&
        !(class_is_thin(volume->class) && suits_thin_class(volume, claim)))
        return false;
    Encryption present = volume->record ? volume->record->encryption : ENCRYPTION_NONE;
    bool has_filesystem = made->formatted && !made->fresh && !(volume->record && volume->record->offer);
    return claim->size + class_overhead(volume->class) <= made->size &&
           (!has_filesystem || present == volume->class->encryption);
}

/* The claim that still waits for this very volume. */
static const Claim *waiting_claim(const Planner *planner, const Volume *volume)
{
    const Snapshot *snapshot = planner->snapshot;
    const PoolVolume *made = &volume->entry->pool_volume;
    const Claim *claim = snapshot->claims ? map_get(snapshot->claims, made->id) : NULL;
    if (!claim || class_for_claim(snapshot, claim, &(Refusal){0}) != volume->class ||
        !suits_class(volume, claim) || volume_cordon(planner, volume) != CORDON_NONE ||
        map_get(&planner->volumes_by_pv_name, volume->entry->name))
        return NULL;
    return is_first_of_its_name(planner, volume->entry) ? claim : NULL;
}

/* True if the volume is unused and as `need` asks. */
static bool require_passed(Planner *planner, Volume *volume, Need need)
{
    const Finding *finding = require_finding(planner, volume, need);
    if (!finding || finding->verdict == VERDICT_OK)
        return finding != NULL;

    if (!verdict_is_data(finding->verdict))
        volume_say_finding(volume, VOLUME_WAITING, finding);
    else if (volume->record->state == RECORD_CLEAN)
        volume_apply(planner, volume, EVENT_DATA_SUSPECTED);
    else
        volume_say_finding(
            volume, volume_cordon(planner, volume) >= CORDON_RETIRE ? VOLUME_RETIRED : VOLUME_HELD, finding);
    return false;
}

/* Whether all that is on it is the empty filesystem or the copy that its pool made. A wipe leaves a proof
 * beside the mark of the PV that it followed. */
static bool is_only_formatted(const Volume *volume)
{
    const Record *record = volume->record;
    if (volume_is_thin(&volume->entry->pool_volume))
        return is_prefilled(volume) && !record_is_dirty(record);
    return volume->entry->pool_volume.formatted && !record_is_dirty(record) &&
           !(record->offer && (record->proof == PROOF_CLEAN || record->proof == PROOF_NOISE));
}

/* Whether it has been wiped, and nothing has been written since. */
static bool holds_only_zeros(const Volume *volume)
{
    const Record *record = volume->record;
    return record && record->state == RECORD_CLEAN && record->proof == PROOF_CLEAN &&
           !volume->entry->pool_volume.fresh && !is_only_formatted(volume) &&
           !fingerprint_shows_write(&record->fingerprint, &volume->entry->inspection.fingerprint);
}

static void change_volume(Planner *planner, Volume *volume, PoolOpKind kind)
{
    const Entry *entry = volume->entry;
    const PoolView *view = entry->from_pool->pool;
    if (kind == POOL_FREE && !require_no_key(planner, volume))
        return;
    const char *setback = pool_setback(planner, entry->from_pool, entry->pool_volume.id);
    if (setback) {
        volume_say(planner, volume, VOLUME_WAITING, WHY_POOL_FAILED, "%s", setback);
        return;
    }
    if (view->layout.fault == POOL_FOREIGN_PARTS)
        volume_say(planner, volume, VOLUME_WAITING, WHY_POOL_ALTERED, "%s", view->layout.fault_detail);
    else if (view->error)
        volume_say(planner, volume, VOLUME_WAITING, WHY_POOL_FAILED, "%s", view->error);
    else if (entry->refusal.verdict != VERDICT_OK)
        volume_say_finding(volume, VOLUME_WAITING, &entry->refusal);

    planner_wake(planner, entry->settled);
    if (planner->snapshot->now >= entry->settled && require_idle_pool(planner, entry->from_pool))
        pool_step(planner, entry->from_pool,
                  (PoolOp){.kind = kind, .zeroed = holds_only_zeros(volume), .volume = entry->pool_volume});
}

static bool is_in_the_way(const Volume *volume, const Overlap *other)
{
    return record_has_pv(other->volume->record);
}

static bool require_no_overlap(Planner *planner, Volume *volume)
{
    const Volume *same_name = map_get(&planner->volumes_by_pv_name, volume->entry->name);
    if (same_name && !same_name->entry && !volume->entry->pool_volume.fresh) {
        volume_say(planner, volume, VOLUME_WAITING,
                   same_name->placement == PLACE_IN_DOUBT ? WHY_OVERLAP : WHY_COPIED_POOL,
                   "it may be the storage behind the PV %s, or a copy of that", volume->entry->name);
        return false;
    }

    const Overlap *overlap = overlap_find(planner, volume, is_in_the_way);
    if (overlap)
        volume_say(planner, volume, VOLUME_WAITING, WHY_OVERLAP, "it shares storage with the volume %s (%s)",
                   overlap->volume->name, overlap->volume->path);
    return !overlap;
}

static void note_claim(Record *record, const Claim *claim)
{
    free(record->claim);
    record->claim = xasprintf("%s/%s", claim->meta.namespace, claim->meta.name);
}

/* `claim` is NULL for data that an operator chose to keep. */
static void plan_publishing(Planner *planner, Volume *volume, const Claim *claim)
{
    const Snapshot *snapshot = planner->snapshot;
    const PoolView *view = volume->entry->from_pool->pool;
    const char *name = volume->entry->name;
    const PvTracker *tracker = map_get(snapshot->trackers, name);
    const StorageClass *storage_class =
        storage_class_for(snapshot, volume->class, claim ? claim->class_name : volume->record->storage_class);

    /* A change that the layout does not show yet may be the one that frees this volume. */
    if (view->unreadable)
        volume_say(planner, volume, VOLUME_WAITING, WHY_POOL_FAILED, "%s", view->error);
    if (view->busy || view->unreadable || !require_no_obstacle(volume, &snapshot->no_offer))
        return;
    if (!storage_class) {
        volume_say(planner, volume, VOLUME_WAITING, WHY_NO_STORAGE_CLASS,
                   "no StorageClass draws on the class %s", volume->class->name);
        return;
    }
    if (!require_reserved_name(planner, volume))
        return;
    if (tracker && tracker->created == CALL_CONFLICT &&
        !require_reading(planner, volume, name, READING_FRESH, FOR_STEP))
        return;
    if (tracker_pv(tracker) || map_get(&planner->volumes_by_pv_name, name)) {
        volume_say(planner, volume, VOLUME_WAITING, WHY_NAME_TAKEN, "another PV has the name %s", name);
        return;
    }
    if (!require_encryption(planner, volume) || !require_write_turn(planner, volume, tracker, FOR_STEP))
        return;

    Record *record = plan_create(planner, volume);
    text_set(&record->storage_class, storage_class->meta.name);
    record->io_limits = volume->class->pool->limits_io ? storage_class->io_limits : (IoLimits){0};
    if (!claim)
        return;
    free(record->access_mode);
    record->access_mode = access_modes_text(claim->access_modes);
    record->proof = PROOF_NONE; /* the proof counts for one claim only */
    record->fingerprint = (Fingerprint){0};
    text_set(&record->claim_uid, claim->meta.uid);
    note_claim(record, claim);
}

static void plan_mkfs(Planner *planner, Volume *volume)
{
    const Entry *entry = volume->entry;
    const TaskOrder order = {entry->from_pool,
                             entry,
                             {.kind = TASK_MKFS, .volume = entry->pool_volume},
                             .may_start = require_idle_pool(planner, entry->from_pool)};
    const TaskState *state = plan_task(planner, order);
    if (task_has_failed(state))
        volume_say(planner, volume, VOLUME_WAITING, WHY_MKFS_FAILED, "%s", state->error);
}

/* Nobody's data is on it, whatever the record says. A device is zeroed by a wipe, unless it is thin, or a new
 * key makes noise of what it holds. */
static bool plan_fresh(Planner *planner, Volume *volume, const Claim *claim)
{
    RecordState state = volume->record ? volume->record->state : RECORD_STATE_COUNT;
    bool born_blank =
        volume->entry->storage.kind == STORAGE_TREE || volume_is_thin(&volume->entry->pool_volume);

    if (state == RECORD_WIPE_ORDERED && (claim || volume->record->key_id))
        return false;

    if (!claim && (state != RECORD_FREE || volume->record->cordon != CORDON_NONE)) {
        volume_apply(planner, volume, EVENT_VOLUME_UNWANTED);
    } else if (!claim) {
        if (!volume->task || !volume->task->running)
            change_volume(planner, volume, POOL_FREE);
    } else if (state == RECORD_CLEAN && !require_encryption(planner, volume)) {
        return true;
    } else if (state == RECORD_CLEAN &&
               claim_needs_mkfs(claim, volume->class,
                                map_get(planner->snapshot->storage_classes, claim->class_name))) {
        plan_mkfs(planner, volume);
    } else if (state == RECORD_CLEAN) {
        /* Meanwhile, for the next step. */
        require_finding(planner, volume, volume->entry->pool_volume.copy ? NEED_UNUSED : NEED_SAMPLE);
        change_volume(planner, volume, POOL_HAND_OUT);
    } else if (!volume->record || !volume->entry->from_pool->pool->busy) {
        /* A change that is under way may be handing it out. */
        if (volume->class->encryption == ENCRYPTION_NONE) {
            volume_apply(planner, volume, born_blank ? EVENT_VOLUME_CLEAN : EVENT_VOLUME_NEEDS_ZEROING);
        } else {
            volume_apply(planner, volume, EVENT_VOLUME_CLEAN);
            volume->edited->proof = PROOF_NOISE;
        }
        note_claim(volume->edited, claim);
    }
    return true;
}

static void plan_formatted(Planner *planner, Volume *volume, const Claim *claim)
{
    if (volume->record->state != RECORD_CLEAN)
        volume_apply(planner, volume, EVENT_VOLUME_CLEAN);
    else if (!require_passed(planner, volume, NEED_UNUSED))
        return;
    else if (claim)
        plan_publishing(planner, volume, claim);
    else
        change_volume(planner, volume, POOL_FREE);
}

static void plan_handed_out(Planner *planner, Volume *volume, const Claim *claim)
{
    const Record *record = volume->record;

    if (!record) {
        volume_apply(planner, volume, EVENT_DATA_SUSPECTED);
    } else if (record->state == RECORD_KEPT && volume_cordon(planner, volume) == CORDON_NONE) {
        if (require_passed(planner, volume, NEED_UNUSED))
            plan_publishing(planner, volume, NULL);
    } else if (record->state == RECORD_KEPT && volume_cordon(planner, volume) == CORDON_ON) {
        volume_say(planner, volume, VOLUME_CORDONED, WHY_CORDONED, "its pool is cordoned");
    } else if (is_only_formatted(volume)) {
        plan_formatted(planner, volume, claim);
    } else if (record->state != RECORD_CLEAN) {
        bool never_zeros = record->state == RECORD_FREE && (record->key_id || record->proof == PROOF_NOISE);
        if (never_zeros || require_passed(planner, volume, NEED_CLEAN)) {
            volume_apply(planner, volume, EVENT_VOLUME_CLEAN);
            if (!never_zeros && volume_is_thin(&volume->entry->pool_volume))
                volume->edited->proof = PROOF_CLEAN;
        }
    } else if (require_passed(planner, volume, NEED_SAMPLE)) {
        if (record->proof == PROOF_NOISE &&
            fingerprint_shows_write(&record->fingerprint, &volume->entry->inspection.fingerprint))
            volume_apply(planner, volume, EVENT_DATA_SUSPECTED);
        else if (claim)
            plan_publishing(planner, volume, claim);
        else
            change_volume(planner, volume, POOL_FREE);
    }
}

/* The pool itself has on record that a snapshot is given up, so its wipe is ordered again until it is done.
 */
static void plan_dropped(Planner *planner, Volume *volume)
{
    const Record *record = volume->record;
    if (volume->task && volume->task->running)
        return;
    if (record && record->state == RECORD_CLEAN && record->proof == PROOF_CLEAN) {
        change_volume(planner, volume, POOL_FREE);
    } else if (!record) {
        volume_apply(planner, volume, EVENT_DATA_SUSPECTED);
    } else if (require_passed(planner, volume, NEED_UNUSED)) {
        volume_apply(planner, volume, EVENT_WIPE_ORDERED);
        volume->edited->fingerprint = volume->entry->inspection.fingerprint;
        text_set(&volume->edited->ordered_by, "deletionPolicy: Delete");
    }
}

static void describe_in_dry_run(Planner *planner, Volume *volume)
{
    if (volume->entry->pool_volume.fresh || (volume->record && volume->record->state == RECORD_CLEAN))
        volume_show(volume, VOLUME_WIPING);
    else
        volume_say(planner, volume, VOLUME_HELD, WHY_HOLDS_DATA,
                   "it may hold a tenant's data, and has no PV on record");
}

bool plan_pool_volume(Planner *planner, Volume *volume)
{
    const Snapshot *snapshot = planner->snapshot;
    const Record *record = volume->record;
    const Entry *entry = volume->entry;
    const Volume *pool = pool_of(planner, entry);

    if (record && !entry->pool_volume.fresh &&
        (record->state == RECORD_WIPE_ORDERED || record->cordon == CORDON_RETIRE_WIPE))
        return false;
    if (!pool_is_ours(planner, pool)) {
        volume->unlisted = !record;
        if (require_no_obstacle(volume, &snapshot->stop) && !planner->probing)
            volume_say(planner, volume, VOLUME_WAITING, WHY_FOREIGN_POOL,
                       "its pool %s is not in service on this node", entry->from_pool->local_path);
        return true;
    }
    if (snapshot->dry_run) {
        describe_in_dry_run(planner, volume);
        return true;
    }
    if (entry->storage.finding.verdict != VERDICT_OK) {
        /* The change that is under way may be freeing it. */
        if (!entry->from_pool->pool->busy || entry->from_pool->pool->unreadable)
            volume_say_finding(volume, VOLUME_WAITING, &entry->storage.finding);
        return true;
    }
    if (!require_no_obstacle(volume, &snapshot->stop) || planner->unsettled || !snapshot->claims ||
        !require_no_overlap(planner, volume))
        return true;

    if (entry->pool_volume.form == FORM_SNAPSHOT) {
        plan_dropped(planner, volume);
        return true;
    }
    if (plan_inheritance(planner, volume))
        return true;

    const Claim *claim = waiting_claim(planner, volume);
    if (!record && entry->born_clean) {
        volume_apply(planner, volume, EVENT_VOLUME_CLEAN);
        volume->edited->proof = PROOF_CLEAN;
        if (claim)
            note_claim(volume->edited, claim);
        return true;
    }
    if (entry->pool_volume.fresh)
        return plan_fresh(planner, volume, claim);
    if (!volume->task || !volume->task->running)
        plan_handed_out(planner, volume, claim);
    return true;
}

bool plan_freed_pool_volume(Planner *planner, Volume *volume)
{
    const Snapshot *snapshot = planner->snapshot;
    const Entry *entry = volume->entry;
    if (!entry->from_pool || entry->linked || entry->storage.finding.verdict != VERDICT_ABSENT ||
        !pool_is_ours(planner, pool_of(planner, entry)) || snapshot->dry_run || !snapshot->pvs_listed ||
        map_get(&planner->volumes_by_pv_name, entry->name) ||
        tracker_pv(map_get(snapshot->trackers, entry->name)))
        return false;
    change_volume(planner, volume, POOL_FREE);
    return true;
}
