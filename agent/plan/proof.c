/* An unclaimed PV exists only while there is proof that its storage is clean, or an operator chose to keep
 * the data. A proof counts for one claim. A claim that binds before a PV without proof is withdrawn is held.
 */
#include "agent/plan/planner.h"

#include "cleaner/root_state.h"

#define CAME_TO_DATA "the claim was bound while the storage may have held someone else's data"

bool wipe_leaves_data(const WipePolicy *policy, StorageKind kind)
{
    WipeMethod method = policy->method;
    return kind == STORAGE_DEVICE && method != WIPE_ZERO && method != WIPE_SHRED && method != WIPE_FORMAT &&
           method != WIPE_THIN_DISCARD;
}

static bool offers_any_data(const Volume *volume)
{
    return volume->class && volume->class->on_existing_data == EXISTING_DATA_OFFER;
}

/* What to expect of storage that no claim has had since it was wiped, where the record does not say. */
Proof proof_of_unclaimed(const Volume *volume)
{
    return volume->class && !(volume->record && volume->record->key_id) &&
                   wipe_leaves_data(&volume->class->wipe, volume->entry->storage.kind)
               ? PROOF_AS_IS
               : PROOF_CLEAN;
}

/* A restore also removes the claimRef, but it removes our claim-uid annotation with it. */
static bool passes_data_on(const Pv *pv, const char *claim_uid)
{
    return pv && claim_uid && !pv->reclaim_delete && text_equal(pv->stamped_claim_uid, claim_uid);
}

/* Whether a PV that was just adopted is a copy of the last one that the storage had, whose claim alone wrote
 * to it. */
static bool is_copy_of(const Record *record, const Record *other)
{
    bool intact = record_has_pv(other) ? other->claim_uid && other->hold == HOLD_NONE
                                       : other->proof == PROOF_SAME_CLAIM || other->proof == PROOF_UNJUDGED;
    return record->proof == PROOF_UNJUDGED && intact && other->claim &&
           text_equal(record->identity.primary, other->identity.primary) &&
           (!other->offer || text_equal(record->offer, other->offer));
}

static bool is_same_claim(const Record *record, const Pv *pv, const Record *other)
{
    return text_equal(record->claim_uid, other->claim_uid ? other->claim_uid : other->last_claim_uid) ||
           (pv && text_equal(pv->claim_uid, record->claim_uid) && pv_has_last_claim(pv, other));
}

/* For the record of a PV whose storage may have data that came through `other`. `pv` may be NULL. */
void record_meet_data(Record *record, const Pv *pv, const Record *other)
{
    bool adopted = record->proof == PROOF_UNJUDGED;
    bool copy = is_copy_of(record, other);
    bool passed_on = copy && passes_data_on(pv, other->last_claim_uid);

    record->used = true;
    record->proof = PROOF_NONE;
    record->only_ciphertext = false;
    if (!record->claim_uid) {
        if (copy) {
            record->proof = passed_on ? PROOF_AS_IS : PROOF_SAME_CLAIM;
            text_set(&record->claim, other->claim);
            text_set(&record->last_claim_uid, other->last_claim_uid);
        }
    } else if (passed_on || (copy && is_same_claim(record, pv, other))) {
        record_apply(record, EVENT_RELEASE_DOUBTED); /* it may have been restored without that claim */
    } else if (adopted) {
        record_hold(record, HOLD_OTHER_DATA,
                    "the PV was restored or made anew, and the storage has had another PV since");
    } else if (other->state != RECORD_WIPE_ORDERED) {
        record_hold(record, HOLD_OTHER_WRITER, "the storage may have data that came through another PV");
    }
}

/* Two PVs that are adopted together, as upstream's are, say nothing about which came first. */
static bool has_earlier_data(const Volume *volume, const Overlap *other)
{
    const Record *record = other->volume->record;
    return !other->by_path && record_is_dirty(record) && record->state != RECORD_FOREIGN &&
           (!record_has_pv(record) ||
            (record->offer && record->id < volume->record->id && record->proof != PROOF_UNJUDGED));
}

static Proof judge_unclaimed(const Planner *planner, const Volume *volume)
{
    const Record *record = volume->record;
    const Pv *pv = volume->pv;

    if (record->claim_uid || planner->snapshot->ledger->node.records_lost)
        return PROOF_NONE;
    /* Under Retain, only an operator reserves a PV or clears its claimRef. */
    if (!pv->reclaim_delete && (pv->claim || pv->stamped_claim_uid))
        return PROOF_AS_IS;
    if (pv->stamped_claim_uid)
        return PROOF_NONE;
    /* No sample can show that the noise behind a mapping hides nothing. */
    if (!record->used)
        return record->key_id ? PROOF_NONE : proof_of_unclaimed(volume);
    return !pv->reclaim_delete || record->fallback == RECORD_KEPT || offers_any_data(volume) ? PROOF_AS_IS
                                                                                             : PROOF_NONE;
}

/* Works out the proof for a PV that this release has not followed from its creation. */
bool plan_judgement(Planner *planner, Volume *volume)
{
    const Record *record = volume->record;
    const Pv *pv = volume->pv;
    if (record->proof != PROOF_UNJUDGED)
        return false;
    if (!pv->claim_uid && volume->placement == PLACE_UNKNOWN)
        return true; /* it depends on the class */

    const Overlap *earlier =
        record->identity.kind == IDENTITY_NONE ? NULL : overlap_find(planner, volume, has_earlier_data);
    if (earlier && earlier->volume->placement == PLACE_UNKNOWN)
        return true; /* the two records are about to be merged */

    Record *next = volume_edit(planner, volume);
    if (pv->hold > next->hold)
        record_hold(next, pv->hold, HOLD_FROM_PV);

    if (earlier) {
        record_meet_data(next, pv, earlier->volume->record);
    } else if (!pv->claim_uid) {
        next->proof = judge_unclaimed(planner, volume);
        next->used |= pv->stamped_claim_uid || (pv->claim && next->proof == PROOF_AS_IS);
    } else if (record->claim_uid) {
        next->proof = PROOF_NONE;
    } else {
        /* The claim came before we could look, and what is there now may well be its own. */
        next->proof = PROOF_NONE;
        next->fingerprint = (Fingerprint){0};
        text_set(&next->claim_uid, pv->claim_uid);
        text_set(&next->claim, pv->claim);
    }
    return true;
}

/* For a record that is yet to take over the PV's new claimRef, or the lack of one. */
void follow_claim(Planner *planner, Volume *volume)
{
    const Record *record = volume->record;
    const Pv *pv = volume->pv;
    Record *next = volume_edit(planner, volume);

    if (passes_data_on(pv, record->claim_uid)) {
        next->proof = PROOF_AS_IS;
        next->hold = HOLD_NONE;
        next->fingerprint = (Fingerprint){0};
        text_set(&next->hold_cause, NULL);
    }
    if (!pv->claim_uid)
        return;

    if (!record_admits(next, pv))
        record_hold(next, HOLD_OTHER_DATA, next->hold_cause ? next->hold_cause : CAME_TO_DATA);
    else if (next->proof == PROOF_SAME_CLAIM)
        volume_apply(planner, volume,
                     EVENT_RELEASE_DOUBTED); /* it may have been restored without that claim */
    else if (next->proof == PROOF_AS_IS && text_equal(pv->stamped_claim_uid, pv->claim_uid))
        record_hold(next, HOLD_OTHER_WRITER,
                    "a restore brought back a claim whose data an operator had kept");
    next->proof = PROOF_NONE;
    next->fingerprint = (Fingerprint){0};
    next->retain = class_now_retains(planner, pv);
}

static Need need_on_offer(const Volume *volume)
{
    const Record *record = volume->record;
    if (offers_any_data(volume))
        return NEED_UNUSED;
    if (record->proof == PROOF_CLEAN)
        return NEED_SAMPLE;
    /* Even a wipe that leaves data leaves no signature. */
    return record->used || record->fingerprint.known ? NEED_UNUSED : NEED_BLANK;
}

static bool was_written_to(const Volume *volume)
{
    const Inspection *inspection = &volume->entry->inspection;
    return verdict_is_data(inspection->finding.verdict) ||
           (!offers_any_data(volume) &&
            fingerprint_shows_write(&volume->record->fingerprint, &inspection->fingerprint));
}

/* The last tenant of kept data may still be leaving, until the storage has once been seen unused. */
static bool is_used_by_others(const Volume *volume)
{
    const Finding *finding = &volume->entry->inspection.finding;
    return verdict_is_use(finding->verdict) &&
           (finding->by_host || !volume->record->used || volume->record->fingerprint.known);
}

/* The watch may be behind a claim whose pod has started. Only a later read shows that there is none. */
static bool require_still_unclaimed(Planner *planner, Volume *volume)
{
    const Reading *last = &volume->tracker->reading;
    bool later = last->valid && last->asked >= volume->entry->inspection.finished;
    const Reading *reading =
        require_reading(planner, volume, volume->record->name, later ? READING_FRESH : 0, FOR_STEP);
    return reading && pv_is_of(reading->pv, volume->record) && !reading->pv->claim_uid;
}

static void lose_proof(Planner *planner, Volume *volume)
{
    /* Many tools open a disk for writing only to look, which the fingerprint will show. */
    const Finding *finding = &volume->entry->inspection.finding;
    bool only_opened = finding->verdict == VERDICT_OPEN_FOR_WRITING;
    if ((only_opened || !finding->by_host) && !require_still_unclaimed(planner, volume))
        return;

    Record *record = volume_edit(planner, volume);
    record_hold(record, HOLD_OTHER_WRITER,
                finding->detail ? finding->detail : "someone wrote to it while it was on offer");
    if (!only_opened)
        record->proof = PROOF_NONE;
}

/* For a PV that no claim is bound to. */
bool plan_proof(Planner *planner, Volume *volume)
{
    const Record *record = volume->record;
    if (!record_admits(record, volume->pv)) {
        plan_delete(planner, volume,
                    record->hold_cause ? record->hold_cause : "it may hold the data of an earlier claim");
        return true;
    }
    if (!may_inspect_published(planner, volume) || planner->unsettled || volume->pv->terminating ||
        !has_its_mapping(volume))
        return false;

    const Inspection *inspection = &volume->entry->inspection;
    Need need = need_on_offer(volume);
    if (inspection_applies(volume, need) && (was_written_to(volume) || is_used_by_others(volume))) {
        volume_show(volume, VOLUME_PENDING);
        lose_proof(planner, volume);
        return true;
    }

    const Finding *finding = require_finding_quietly(planner, volume, need);
    if (!finding || inspection->running || verdict_is_use(finding->verdict))
        return false; /* a disk that is spinning up may take long to answer */
    if (finding->verdict != VERDICT_OK) {
        plan_delete(planner, volume, finding->detail);
        return true;
    }
    if (!record->used && inspection->root_state && root_state_is_partial(record->root_state)) {
        text_set(&volume_edit(planner, volume)->root_state, inspection->root_state);
        return true;
    }
    if (record->fingerprint.known || !inspection->fingerprint.known)
        return false;
    volume_edit(planner, volume)->fingerprint = inspection->fingerprint;
    return true;
}
