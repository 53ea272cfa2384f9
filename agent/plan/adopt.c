/* PVs on this node that have no record yet, and records whose PV the watch does not show. */
#include "agent/plan/planner.h"

/* The API server works on a create for up to 34 s, also after its sender has given up. */
#define CREATE_TRAVEL (36 * USEC_PER_SEC)

static Record *record_pv(Planner *planner, const Pv *pv)
{
    Row row = {.name = pv->name, .class_name = pv->class_name, .path = pv->path};
    Record *record = row_edit(planner, &row);
    const char *node_uid = planner->snapshot->node->uid;
    bool pooled = pv->carved && pv->owner != PV_FOREIGN;

    row_apply(planner, &row,
              pv->owner == PV_FOREIGN ? EVENT_FOREIGN_PV_FOUND
              : pooled                ? EVENT_POOL_PV_ADOPTED
                                      : EVENT_PV_ADOPTED);
    record->identity = identity_copy(&pv->identity);
    record->beneath = text_list_copy(&pv->beneath);
    record->proof = pv->owner == PV_FOREIGN ? PROOF_NONE : PROOF_UNJUDGED;
    record->offer = xstrdup(pv->offer);
    record->root_state = xstrdup(pv->root_state);
    record->storage_class = pooled ? xstrdup(pv->class_name) : NULL;
    record->access_mode = pooled ? xstrdup(pv->access_mode) : NULL;
    record->slot = xstrdup(pv->slot);
    record->pv_uid = xstrdup(pv->uid);
    record->claim = xstrdup(pv->claim);
    record->claim_uid = xstrdup(pv->claim_uid);
    record->used = pv->was_claimed || pv->owner == PV_FOREIGN;
    if (pv->hold != HOLD_NONE)
        record_hold(record, pv->hold, HOLD_FROM_PV);
    /* A PV that is restored into a new cluster turns Released without anyone having let go of its data. */
    if (pv->phase == PHASE_BOUND || (pv->phase == PHASE_RELEASED && !pv->identity_unreadable && node_uid &&
                                     text_equal(pv->node_uid, node_uid)))
        row_apply(planner, &row, EVENT_RELEASE_CONFIRMED);
    return record;
}

static void adopt_if_unknown(Planner *planner, const Pv *pv)
{
    if (!pv || pv->owner == PV_ELSEWHERE || map_get(&planner->rows_by_pv_name, pv->name))
        return;
    record_pv(planner, pv);
    planner->unsettled = true;
}

void plan_adoptions(Planner *planner)
{
    const Snapshot *snapshot = planner->snapshot;
    if (!snapshot->pvs_listed)
        return;

    if (snapshot->changed_pvs) {
        MAP_FOREACH(const char, name, snapshot->changed_pvs)
            adopt_if_unknown(planner, slot_pv(map_get(snapshot->slots, name)));
    } else {
        MAP_FOREACH(const PvSlot, slot, snapshot->slots)
            adopt_if_unknown(planner, slot_pv(slot));
    }

    if (snapshot->survey_done && !snapshot->ledger->node.surveyed)
        node_edit(planner)->surveyed = true;
}

/* Upstream's PVs name no storage, so theirs is whatever the path leads to when we first get to see it. */
bool plan_learn_identity(Planner *planner, Row *row)
{
    const Record *record = row->record;
    if (record->identity.kind != IDENTITY_NONE || !row->at_path || !row->at_path->probed)
        return false;

    const Entry *entry = storage_at_path(planner, row);
    if (entry)
        row_pin(planner, row, &entry->storage);
    else if (record->vouched && row->pv && row->pv->phase == PHASE_RELEASED)
        row_apply(planner, row, EVENT_RELEASE_DOUBTED);
    return row->edited != NULL;
}

/* What became of the storage of a PV that is gone. `last` is the PV's last version if its deletion was
 * watched. */
static RecordEvent aftermath(const Row *row, const Pv *last)
{
    const Record *record = row->record;
    bool same_claim = last && text_equal(last->claim_uid, record->claim_uid);
    bool released = last && (last->phase == PHASE_RELEASED || last->phase == PHASE_FAILED);

    if (released && same_claim && record->state == RECORD_WIPED)
        return EVENT_GONE_WIPED;
    if (released && same_claim && record->order == ORDER_KEEP)
        return EVENT_GONE_KEPT;
    if (record->order == ORDER_ABANDON)
        return EVENT_GONE_UNWIPED;
    if (released && record->state != RECORD_FOREIGN && release_permits_wipe(last, record)) {
        bool present = row->placement == PLACE_HOME || row->placement == PLACE_MOVED;
        /* Held by someone's finalizer, it may have left the watch by its label, and changed since. */
        return present && !last->finalizer && last->shared_with.count == 0 ? EVENT_GONE_RELEASED
                                                                           : EVENT_GONE_UNWIPED;
    }
    if (last && !last->was_claimed && !record->used && record->proof != PROOF_NONE)
        return EVENT_GONE_UNCLAIMED;
    /* No operator chose to pass this data on, whatever onExistingData says. */
    bool withheld =
        record->used && (record->hold != HOLD_NONE || (!record->claim_uid && record->proof == PROOF_NONE));
    return record->state == RECORD_WIPING || withheld ? EVENT_GONE_UNWIPED : EVENT_GONE_UNSEEN;
}

/* Whether the storage of a PV that is gone has no data but that of its last claim. */
static bool has_one_tenant(const Record *record, const Pv *last)
{
    if (record->state != RECORD_PUBLISHED || record->hold != HOLD_NONE ||
        (last && !text_equal(last->claim_uid, record->claim_uid)))
        return false;
    return record->claim_uid ? record->proof != PROOF_UNJUDGED : record->proof == PROOF_SAME_CLAIM;
}

static void plan_gone(Planner *planner, Row *row, const Reading *reading)
{
    const Record *record = row->record;
    const PvSlot *slot = row->slot;
    /* With a successor under the name, the old PV's last word no longer decides anything. */
    const Pv *last = !reading->pv && pv_is_of(slot->deleted, record) ? slot->deleted : NULL;

    if (last && row->placement == PLACE_UNKNOWN)
        return;
    if (record->identity.kind == IDENTITY_NONE || (record->order == ORDER_FORGET && !row->entry)) {
        if (row->placement == PLACE_UNKNOWN)
            return;
        if (record->identity.kind == IDENTITY_NONE)
            row_drop(planner, row);
        else
            row_forget(planner, row);
        return;
    }
    if (record->state == RECORD_CREATING && !last && slot->created == CALL_UNKNOWN &&
        slot->unused_until >= reading->asked) {
        row_apply(planner, row, EVENT_CREATE_FAILED);
        return;
    }

    Record *next = row_edit(planner, row);
    if (!last || !text_equal(last->claim_uid, record->claim_uid)) {
        row_apply(planner, row, EVENT_CLAIM_MISSED);
        next->position = (WipePosition){0};
    }
    if (last && last->claim_uid)
        text_set(&next->claim, last->claim);
    row_apply(planner, row, aftermath(row, last));
    if (next->state == RECORD_SUSPECT && has_one_tenant(record, last)) {
        next->proof = PROOF_SAME_CLAIM;
        next->fingerprint = record->fingerprint;
        if (record->claim_uid)
            text_set(&next->last_claim_uid, record->claim_uid);
    }
    /* An earlier release did the wipe, and kept no record of what it left. */
    if (next->state == RECORD_CLEAN && next->proof == PROOF_NONE)
        next->proof = PROOF_UNJUDGED;
    if (next->state == RECORD_CONDEMNED && last && !text_equal(last->claim_uid, record->claim_uid))
        next->fingerprint = (Fingerprint){0}; /* it is from before that claim */
}

static void plan_unlabelled(Planner *planner, Row *row, const Pv *pv)
{
    if (pv->labelled)
        return; /* the watch is behind */
    if (pv->labelled_elsewhere) {
        row_say(planner, row, VOLUME_WAITING, WHY_LABELLED_ELSEWHERE, "the PV is labelled for another node");
        return;
    }
    if (require_no_obstacle(row, &planner->snapshot->stop) &&
        require_write_turn(planner, row, row->slot, FOR_STEP))
        planner_act(planner, ACTION_STAMP, row)->pv = pv;
}

/* Of an earlier run's create. A time from before a reboot serves too, as the clock starts anew at 0. */
static uint64_t inherited_create_sent_by(const Row *row)
{
    uint64_t recorded = row->record->sent_by;
    return recorded > 0 && recorded < row->slot->first_call_started ? recorded
                                                                    : row->slot->first_call_started;
}

/* A read can overtake a create that got no answer, or whose sender was killed. */
static bool create_may_yet_land(const Row *row, const Reading *reading)
{
    const PvSlot *slot = row->slot;
    uint64_t sent_by = slot->create_started > 0 ? slot->create_ended : inherited_create_sent_by(row);
    return row->record->state == RECORD_CREATING && slot->created != CALL_DONE && !reading->pv &&
           !pv_is_of(slot->deleted, row->record) && reading->asked <= sent_by + CREATE_TRAVEL;
}

static void await_create(Planner *planner, Row *row)
{
    const PvSlot *slot = row->slot;
    if (slot->error)
        row_say(planner, row, VOLUME_WAITING, WHY_API_ERROR, "%s", slot->error);
    /* An agent that keeps being restarted would otherwise begin this wait anew for ever. */
    if (slot->create_started == 0 && row->record->sent_by != inherited_create_sent_by(row))
        row_edit(planner, row)->sent_by = inherited_create_sent_by(row);
}

/* Only a read by name can tell a deleted PV from one that lost its label or is yet to be shown. */
void plan_unwatched(Planner *planner, Row *row)
{
    const Record *record = row->record;
    const PvSlot *slot = row->slot;

    if (record->state == RECORD_PUBLISHED)
        end_inspection(planner, row);
    if (record->state == RECORD_CREATING && slot &&
        (slot->created == CALL_REFUSED || slot->created == CALL_CONFLICT)) {
        row_apply(planner, row, EVENT_CREATE_FAILED);
        return;
    }

    /* Nothing tells us when a PV outside the watch goes; each rescan voids these readings. */
    const Pv *known = slot ? slot->reading.pv : NULL;
    bool lasting = known && pv_is_of(known, record) && !known->labelled &&
                   (record->state == RECORD_FOREIGN || known->labelled_elsewhere);
    const Reading *reading =
        require_reading(planner, row, record->name, lasting ? UINT64_MAX : READING_FRESH, FOR_STEP);
    if (!reading)
        return;
    if (slot && create_may_yet_land(row, reading)) {
        await_create(planner, row);
        return;
    }

    if (!pv_is_of(reading->pv, record))
        plan_gone(planner, row, reading);
    else if (record->state != RECORD_FOREIGN)
        plan_unlabelled(planner, row, reading->pv);

    /* In one change, since after a crash nothing would lead to a successor that lacks or loses our label. */
    const Pv *next = reading->pv;
    bool let_go = row->edited ? !record_has_pv(row->edited) : row->dropped;
    if (!next || next->owner == PV_ELSEWHERE || !let_go)
        return;
    Record *successor = record_pv(planner, next);
    if (successor->beneath.count == 0 &&
        identity_compare(&successor->identity, &record->identity) == IDENTITY_SAME)
        successor->beneath = text_list_copy(&record->beneath);
}
