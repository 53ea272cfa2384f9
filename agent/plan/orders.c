/* The operator's orders. Each only changes the ledger; the planner then carries it out, across restarts too.
 */
#include "agent/plan/dynamic.h"

static int refuse(const Row *row, Error *error, const char *what)
{
    const VolumeStatus *status = &row->status;
    return error_say(error, EPERM, "%s %s%s%s", status->name ? status->name : status->path, what,
                     status->message ? ": " : "", status->message ? status->message : "");
}

/* Whether the row is a volume of ours, or could be one but for the data on it or its youth. */
static bool is_manageable(const Row *row)
{
    if (row->record)
        return row->record->state != RECORD_FOREIGN;
    if (!row->status.storage || !row->class)
        return false;

    if (row->status.reason == why_reason(WHY_FOREIGN_POOL))
        return true;

    const Finding *finding = &row->entry->inspection.finding;
    return row->status.state != VOLUME_SKIPPED || row->status.reason == why_reason(WHY_USED_ELSEWHERE) ||
           row->status.reason == verdict_reason(VERDICT_SETTLING) ||
           (verdict_is_data(finding->verdict) && row->status.reason == verdict_reason(finding->verdict));
}

static bool has_released_pv(const Row *row)
{
    return row->record && row->pv && (row->pv->phase == PHASE_RELEASED || row->pv->phase == PHASE_FAILED) &&
           text_equal(row->pv->claim_uid, row->record->claim_uid);
}

static bool is_in_use(const Row *row)
{
    Verdict verdict = row->entry ? row->entry->inspection.finding.verdict : VERDICT_OK;
    /* The wipe itself takes down what a tenant left, or else lapses. */
    if (verdict == VERDICT_HOLDERS && row->record && row->class && row->class->wipe.deactivate_mappings)
        return false;
    return verdict_is_use(verdict) && row->status.reason == verdict_reason(verdict);
}

static bool wipe_has_begun(const Row *row)
{
    const Record *record = row->record;
    return record && (record->state == RECORD_WIPED || (row->task && row->status.wipe.method) ||
                      record->position.size > 0);
}

static int check_running(const Planner *planner, Error *error)
{
    const Obstacle *stop = &planner->snapshot->stop;
    return stop->reason ? error_say(error, EAGAIN, "the agent cannot act now: %s", stop->message) : 0;
}

/* A wipe that waited for a disk to return, or for its user to let go, could strike months later. */
static int check_at_hand(const Row *row, Error *error)
{
    if (!row->status.storage || (record_has_pv(row->record) && row->placement == PLACE_REPLACED))
        return refuse(row, error, "is not there");
    if (is_in_use(row) || row->status.reason == why_reason(WHY_PATH_TAKEN))
        return refuse(row, error, "is in use");
    return 0;
}

static int check_release(const Planner *planner, const Row *row, bool wipe, Error *error)
{
    int r = check_running(planner, error);
    if (r < 0)
        return r;
    if (row->status.state == VOLUME_AVAILABLE)
        return error_say(error, EBUSY, "%s is on offer, so there is nothing to release%s", row->status.name,
                         wipe ? "; to wipe it, cordon it first" : "");
    if (record_has_pv(row->record) && !has_released_pv(row))
        return error_say(error, EBUSY, "%s has a PV that is not released%s", row->status.name,
                         row->status.claim ? "; delete its claim first" : "");
    /* Keeping the data is how a waiting wipe is called off, so use does not stand in its way. */
    return !wipe && row->record && is_in_use(row) ? 0 : check_at_hand(row, error);
}

static void order_wipe(Planner *planner, Row *row)
{
    if (!record_has_pv(row->record))
        row_set_state(planner, row, RECORD_CONDEMNED);
    row_edit(planner, row)->order = ORDER_WIPE;
    if (row->edited->state != RECORD_WIPED)
        row->edited->fingerprint = (Fingerprint){0}; /* the order covers what is there now */
}

static int release(Planner *planner, Row *row, const ControlRequest *request, Error *error)
{
    bool wipe = request->command == CONTROL_RELEASE_WIPE;
    if (!wipe && row->status.state == VOLUME_CLAIMED && row->record->hold != HOLD_NONE) {
        if (request->claim && !text_equal(request->claim, row->record->claim))
            return error_say(error, EBUSY, "%s is claimed by %s, not by %s", row->status.name,
                             row->record->claim, request->claim);
        /* The operator gives the data to the claim that has the volume. */
        row_edit(planner, row)->hold = HOLD_NONE;
        text_set(&row->edited->hold_cause, NULL);
        return 0;
    }
    int r = check_release(planner, row, wipe, error);
    if (r < 0)
        return r;

    const Record *record = row->record;
    if (!wipe && wipe_has_begun(row))
        return error_say(error, EBUSY, "the wipe of %s has begun, so there is no data left to keep",
                         row->status.name);

    /* The operator has looked, which settles the doubt. */
    if (row->placement == PLACE_IN_DOUBT)
        row_pin(planner, row, row->status.storage);
    if (wipe) {
        order_wipe(planner, row);
        return 0;
    }

    row_set_state(planner, row, record_has_pv(record) ? RECORD_PUBLISHED : RECORD_KEPT);
    if (record_has_pv(record))
        row->edited->order = ORDER_KEEP;
    if (row->edited->cordon == CORDON_RETIRE_WIPE)
        row->edited->cordon = CORDON_RETIRE;
    text_set(&row->edited->reserved_for, request->claim);
    return 0;
}

static int forget(Planner *planner, Row *row, Error *error)
{
    if (!row->record || row->entry || row->placement == PLACE_IN_DOUBT || row->placement == PLACE_UNKNOWN)
        return error_say(error, EBUSY,
                         "the storage of %s is still there; only storage that is gone can be forgotten",
                         row->status.name);
    if (record_has_pv(row->record))
        row_edit(planner, row)->order = ORDER_FORGET;
    else if (record_is_dirty(row->record) || row->record->pool)
        row_forget(planner, row);
    else
        row_drop(planner, row);
    return 0;
}

static Cordon cordon_of(ControlCommand command)
{
    static const Cordon cordons[CONTROL_COMMAND_COUNT] = {[CONTROL_CORDON] = CORDON_ON,
                                                          [CONTROL_RETIRE] = CORDON_RETIRE,
                                                          [CONTROL_RETIRE_WIPE] = CORDON_RETIRE_WIPE};
    return cordons[command];
}

static bool can_wipe_now(const Row *row)
{
    bool may_be_claimed = record_has_pv(row->record) && !has_released_pv(row) && (!row->pv || row->pv->claim);
    return row->entry && !row->has_volumes && !may_be_claimed && check_at_hand(row, NULL) >= 0;
}

static void call_off_wipe(Planner *planner, Row *row)
{
    row_set_state(planner, row, record_has_pv(row->record) ? RECORD_PUBLISHED : RECORD_DIRTY);
    row->edited->order = ORDER_NONE;
}

static void set_cordon(Planner *planner, Row *row, Cordon cordon)
{
    const Record *record = row->record;
    if (cordon == CORDON_RETIRE_WIPE && !can_wipe_now(row))
        cordon = CORDON_RETIRE;
    if (cordon != CORDON_RETIRE_WIPE && record && record->cordon == CORDON_RETIRE_WIPE &&
        record->order == ORDER_WIPE && !wipe_has_begun(row))
        call_off_wipe(planner, row);

    /* With a record it is no newcomer any more, and so would escape this check. */
    if (!record && entry_has_storage(row->entry) && overlaps_lost_data(planner, row))
        row_set_state(planner, row, RECORD_SUSPECT);
    row_edit(planner, row)->cordon = cordon;
    if (cordon == CORDON_RETIRE_WIPE && record && has_released_pv(row) && record->order == ORDER_NONE)
        order_wipe(planner, row);
}

/* The node's cordon covers disks that come later, but a wipe is only ever ordered for volumes that are here.
 */
static void cordon_node(Planner *planner, Cordon cordon)
{
    LedgerChange *change = &planner->plan->change;
    change->sets_node = true;
    change->node = planner->snapshot->ledger->node;
    change->node.cordon = cordon == CORDON_RETIRE_WIPE ? CORDON_RETIRE : cordon;

    for (size_t i = 0; i < planner->row_count; i++) {
        Row *row = &planner->rows[i];
        VolumeState state = row->status.state;
        bool ours = row->record ? state != VOLUME_SKIPPED && row->record->state != RECORD_FOREIGN
                                : state == VOLUME_HELD || state == VOLUME_CORDONED || state == VOLUME_RETIRED;
        if (cordon == CORDON_RETIRE_WIPE && ours && !pool_may_hold_strangers(planner, row))
            set_cordon(planner, row, cordon);
        else if (row->record && row->record->cordon != CORDON_NONE &&
                 (cordon == CORDON_NONE || row->record->cordon == CORDON_RETIRE_WIPE))
            set_cordon(planner, row, change->node.cordon);
    }
}

static Row *find_row(const Planner *planner, const ControlRequest *request)
{
    Row *found = NULL;
    for (size_t i = 0; i < planner->row_count; i++) {
        Row *row = &planner->rows[i];
        if (row->hidden || !text_equal(row->status.name, request->name))
            continue;
        _cleanup_free_ char *identity = row->status.identity ? identity_format(row->status.identity) : NULL;
        if (text_equal(identity, request->identity) && (!found || !is_manageable(found)))
            found = row;
    }
    return found;
}

static int order_volume(Planner *planner, const ControlRequest *request, Error *error)
{
    Row *row = request->name ? find_row(planner, request) : NULL;
    if (!row)
        return error_say(error, ESTALE, "the volume has changed since it was looked up; try again");
    if (!is_manageable(row))
        return refuse(row, error, "is not a volume that localvol can manage");

    if (pool_check_order(row, request, error) < 0)
        return -EPERM;
    if (request->command == CONTROL_RELEASE_WIPE || request->command == CONTROL_RELEASE_KEEP)
        return release(planner, row, request, error);
    if (request->command == CONTROL_FORGET)
        return forget(planner, row, error);
    if (request->command == CONTROL_UNCORDON && planner->snapshot->ledger->node.cordon != CORDON_NONE)
        return error_say(error, EPERM, "the whole node is cordoned; `localvol uncordon --all` lifts that");
    if (request->command == CONTROL_RETIRE_WIPE && (!row->record || is_in_use(row))) {
        int r = check_at_hand(row, error);
        if (r < 0)
            return r;
    }
    /* A record would make a stranger's disk ours, for `retire --all --wipe` to erase. */
    if (request->command != CONTROL_RETIRE_WIPE && !row->record && row->status.state == VOLUME_SKIPPED &&
        verdict_is_data(row->entry->inspection.finding.verdict))
        return refuse(row, error, "is not a volume, and is not offered as it is");
    if (row->record || request->command != CONTROL_UNCORDON)
        set_cordon(planner, row, cordon_of(request->command));
    return 0;
}

int plan_order(const Snapshot *snapshot, const ControlRequest *request, LedgerChange *ret, Error *error)
{
    _cleanup_(plan_clear) Plan plan = {0};
    _cleanup_(join_clear) Planner planner = {0};
    planner_run(&planner, snapshot, &plan);

    /* Only the rows are wanted. The pass's own edits come with actions that will not be run. */
    ledger_change_clear(&plan.change);
    planner.last_id = snapshot->ledger->last_id;
    for (size_t i = 0; i < planner.row_count; i++)
        planner.rows[i].edited = NULL;

    if (request->command == CONTROL_RETIRE_WIPE && check_running(&planner, error) < 0)
        return -EAGAIN;
    if (!request->all) {
        int r = order_volume(&planner, request, error);
        if (r < 0)
            return r;
    } else if (request->command == CONTROL_UNCORDON || cordon_of(request->command) != CORDON_NONE) {
        cordon_node(&planner, cordon_of(request->command));
    } else {
        return error_say(error, EINVAL, "this order is for one volume at a time");
    }

    *ret = plan.change;
    plan.change = (LedgerChange){0};
    return 0;
}
