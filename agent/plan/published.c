/* Volumes that have a PV. */
#include "agent/plan/planner.h"

#include "agent/model/naming.h"

static bool is_released(const Pv *pv)
{
    return (pv->phase == PHASE_FAILED && pv->claim) || (pv->phase == PHASE_RELEASED && pv->claim_uid);
}

/* Brings the record up to date with the PV. True if that changed it; a wipe's checkpoint is no such change.
 */
static bool follow_pv(Planner *planner, Row *row)
{
    const Record *record = row->record;
    const Pv *pv = row->pv;
    bool wiping = record->state == RECORD_WIPING || record->state == RECORD_WIPED;
    bool new_claim = !text_equal(pv->claim_uid, record->claim_uid);
    bool order_void = record->order != ORDER_NONE && record->order != ORDER_FORGET && !is_released(pv);

    if (wiping && !release_permits_wipe(pv, record))
        new_claim = true;
    if (wiping && new_claim) {
        Action *warning = planner_act(planner, ACTION_WARN, row);
        warning->why = WHY_WIPE_INTERRUPTED;
        warning->message = record->state == RECORD_WIPING
                               ? "the claimRef or reclaim policy changed during the wipe, which was stopped"
                               : "the claimRef or reclaim policy changed after the volume had been wiped";
    }

    bool restart = new_claim || order_void || record->state == RECORD_CREATING;
    if (restart) {
        /* This also voids an order, which did not cover a claim that won the race with it. */
        row_apply(planner, row, EVENT_PV_CHANGED);
        Record *next = row->edited;
        if (!text_equal(pv->claim_uid, record->claim_uid)) {
            follow_claim(planner, row);
        } else if (wiping) {
            next->proof = PROOF_NONE;
            next->fingerprint = (Fingerprint){0};
        }
        text_set(&next->pv_uid, pv->uid);
        text_set(&next->claim_uid, pv->claim_uid);
        text_set(&next->reserved_for, NULL);
        if (pv->claim)
            text_set(&next->claim, pv->claim);
        /* A restore keeps the offer's mark, so after a restart this is as good as an adoption. */
        if (record->state == RECORD_CREATING && row->slot->create_started == 0 &&
            !text_equal(pv->node_uid, planner->snapshot->node->uid))
            row_apply(planner, row, EVENT_RELEASE_DOUBTED);
    }
    bool used =
        (pv->was_claimed && !record->used) || (pv->cleared_under_delete && record->proof == PROOF_AS_IS);
    if (used) {
        /* The claim may have come and gone between two passes. */
        row_edit(planner, row)->used = true;
        row->edited->proof = PROOF_NONE;
    }

    /* Having seen it bound, or with no claim at all, we know that any later release is real. */
    bool vouched = !record->vouched && (pv->phase == PHASE_BOUND || (!pv->claim_uid && !is_released(pv)));
    if (vouched)
        row_apply(planner, row, EVENT_RELEASE_CONFIRMED);
    return restart || used || vouched;
}

static bool is_stamped(const Row *row)
{
    const Record *record = row->record;
    const Pv *pv = row->pv;
    bool stamped = pv->hold == record->hold &&
                   (!record->claim_uid || text_equal(pv->stamped_claim_uid, record->claim_uid));
    for (size_t i = 0; i < record->beneath.count; i++)
        stamped &= text_list_contains(&pv->beneath, record->beneath.items[i]);
    return stamped && (record->identity.kind == IDENTITY_NONE ||
                       (pv->identity.kind == record->identity.kind &&
                        text_equal(identity_key(&pv->identity), identity_key(&record->identity))));
}

static bool is_sound(const Row *row)
{
    return row->placement == PLACE_HOME && row->entry && row->entry->storage.finding.verdict == VERDICT_OK;
}

/* Brings the PV up to date with its record, its storage and the patches. */
void keep_current(Planner *planner, Row *row)
{
    require_shared_pvs(planner, row, UINT64_MAX, FOR_OTHERS);

    /* A write between the binder's two would fail its second, and the claim would wait for its next round. */
    if (row->pv->claim_uid && row->pv->phase < PHASE_BOUND)
        return;

    bool grown =
        is_sound(row) && !is_released(row->pv) && pv_capacity(row->entry->storage.size) > row->pv->capacity;
    if (!grown && is_stamped(row))
        plan_repatch(planner, row, FOR_UPKEEP);
    if ((!grown && is_stamped(row)) || planner->snapshot->stop.reason || row->pv->terminating)
        return;

    if (require_write_turn(planner, row, row->slot, FOR_UPKEEP))
        planner_act(planner, is_stamped(row) ? ACTION_RESIZE : ACTION_STAMP, row);
}

/* Of two PVs on the same bytes, one that is claimed, foreign or older stays. */
static bool outranks(const Row *row, const Link *other)
{
    const Record *record = other->row->record;
    if (!record_has_pv(record))
        return false;
    return other->by_path || !other->row->pv || other->row->pv->claim || record->state == RECORD_FOREIGN ||
           record->id < row->record->id;
}

static bool fits_class(const Planner *planner, const Row *row)
{
    const Pv *pv = row->pv;
    const ClassConfig *class = row->class;
    bool formatted =
        class->volume_mode == VOLUME_MODE_FILESYSTEM && row->entry->storage.kind == STORAGE_DEVICE;
    return pv->mode == class->volume_mode && text_equal(pv->access_mode, class->access_mode) &&
           (!formatted || text_equal(pv->fs_type, class->fs_type));
}

static const char *reason_to_withdraw(const Planner *planner, const Row *row)
{
    const Pv *pv = row->pv;
    if (row_cordon(planner, row) != CORDON_NONE)
        return "it is cordoned";
    if (row->placement == PLACE_UNKNOWN)
        return NULL;
    if (!is_sound(row))
        return "its storage is gone, replaced or unusable";
    if (overlap_find(planner, row, outranks))
        return "its storage is behind another PV too";
    if (row->entry->storage.kind == STORAGE_DEVICE && row->entry->storage.size < pv->capacity)
        return "its storage has shrunk";
    if (!pv->pinned)
        return "its affinity no longer matches this node";

    /* Its claim decided what it is like, and nothing would offer it anew. */
    if (pv->carved)
        return NULL;

    bool configured =
        row->class && !row->entry->pool && !entry_is_leftover_link(row->entry) &&
        (text_equal(row->entry->path, pv->path) || path_is_our_link(planner->snapshot, pv->path));
    if (!configured)
        return planner->probing ? NULL : "it is no longer configured";
    const char *remapped = mapping_reason_to_withdraw(planner, row);
    if (remapped)
        return planner->probing ? NULL : remapped;
    /* A PV that an operator left data on is not replaced for the sake of a setting. */
    if (row->record->used)
        return NULL;
    if (row->entry->selected && row->entry->refusal.verdict == VERDICT_NETWORK_BACKED)
        return "it is reached over a network, and its selector does not name it";
    if (patches_need_new_pv(planner, row))
        return "its patches have changed";
    return fits_class(planner, row) ? NULL : "its class has changed";
}

static void plan_unclaimed(Planner *planner, Row *row)
{
    row_show(row, VOLUME_AVAILABLE);
    row->display.claim = NULL;

    const char *because = reason_to_withdraw(planner, row);
    if (because || row->pv->terminating) {
        plan_delete(planner, row, because);
    } else if (!plan_proof(planner, row)) {
        row->on_offer = true;
        keep_current(planner, row);
    }
}

static void say_if_unconfigured(Planner *planner, Row *row)
{
    if (row->class || !is_sound(row) || planner->probing || planner->snapshot->stop.reason)
        return;
    /* A disk that returns may be seen through its PV's path before its class has found it. */
    uint64_t settled = row->entry->changed + DISK_FINDING_TIME;
    planner_wake(planner, settled);
    if (planner->snapshot->now >= settled)
        row_say(planner, row, VOLUME_CLAIMED, WHY_NOT_CONFIGURED,
                "no class on this node has %s any more; it keeps working, but its release will not wipe it",
                row->record->path);
}

static void plan_claimed(Planner *planner, Row *row)
{
    row_show(row, VOLUME_CLAIMED);
    row->display.claim = row->pv->claim;
    if (!row->pv->claim_uid && plan_proof(planner, row))
        return; /* it is only reserved */
    if (row->pv->claim_uid)
        end_inspection(planner, row);

    if (row->record->hold != HOLD_NONE)
        say_hold(planner, row, VOLUME_CLAIMED);
    else if (!row->pv->pinned)
        row_say(planner, row, VOLUME_CLAIMED, WHY_NODE_RELABELLED,
                "the Node's labels no longer match the PV's affinity, so no pod can start on it");
    else
        say_if_unconfigured(planner, row);

    bool reachable = row->placement == PLACE_IN_DOUBT || row->placement == PLACE_HOME;
    row->claimed = reachable || row->record->hold == HOLD_OTHER_DATA;
    if (!is_sound(row) && row->record->hold != HOLD_OTHER_DATA)
        row_say_misplaced(planner, row, reachable ? VOLUME_CLAIMED : VOLUME_MISSING);
    if (!plan_replacement_report(planner, row))
        keep_current(planner, row);
}

static void plan_forgetting(Planner *planner, Row *row)
{
    if (row->entry) {
        row_apply(planner, row, EVENT_STORAGE_RETURNED);
        return;
    }
    if (row->placement != PLACE_UNKNOWN)
        plan_delete(planner, row, "an operator gave up its storage");
    if (row->pv->terminating && row->pv->phase == PHASE_BOUND)
        row_say(planner, row, VOLUME_MISSING, WHY_STORAGE_MISSING, "the PV goes once its claim %s is deleted",
                row->pv->claim);
}

static void plan_foreign(Planner *planner, Row *row)
{
    if (row->pv && row->pv->owner == PV_OURS)
        row_apply(planner, row, EVENT_PV_ADOPTED);
    else if (!row->pv)
        plan_unwatched(planner, row);

    row->display.hidden = !row->class;
    if (row->class) {
        row->path = row->entry->path;
        row->class_name = row->class->name;
    }
    row_skip(planner, row, ADMISSION_EXCLUDED, WHY_FOREIGN_PV,
             "it is behind the PV %s, which localvol does not manage", row->record->name);
}

void plan_published(Planner *planner, Row *row)
{
    const Snapshot *snapshot = planner->snapshot;
    const Record *record = row->record;

    if (snapshot->dry_run) {
        row_show(row,
                 record->claim_uid || record->state == RECORD_FOREIGN ? VOLUME_CLAIMED : VOLUME_AVAILABLE);
        if (!is_sound(row))
            row_say_misplaced(planner, row, VOLUME_MISSING);
        return;
    }
    if (!snapshot->pvs_listed) {
        require_no_obstacle(row, &snapshot->stop);
        return;
    }
    if (plan_learn_identity(planner, row))
        return;

    if (record->state == RECORD_FOREIGN)
        plan_foreign(planner, row);
    else if (!row->pv)
        plan_unwatched(planner, row);
    else if (plan_judgement(planner, row) || follow_pv(planner, row))
        return;
    else if (record->order == ORDER_FORGET)
        plan_forgetting(planner, row);
    else if (plan_policy(planner, row))
        row->display.claim = row->pv->claim;
    else if (is_released(row->pv))
        plan_released(planner, row);
    else if (row->pv->claim)
        plan_claimed(planner, row);
    else
        plan_unclaimed(planner, row);
}
