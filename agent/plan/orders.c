/* The operator's orders. Each only changes the ledger; the planner then carries it out, across restarts too.
 */
#include "agent/plan/dynamic.h"

static int refuse(const Row *row, Error *error, const char *what)
{
    const char *message = row->display.message;
    return error_say(error, EPERM, "%s %s%s%s", row->name ? row->name : row->path, what, message ? ": " : "",
                     message ? message : "");
}

/* Whether an order may name the row. */
static bool is_manageable(const Row *row)
{
    if (row->record)
        return row->record->state != RECORD_FOREIGN;
    return row_storage(row) && row->class && row->admission != ADMISSION_EXCLUDED;
}

/* Whether `retire --all --wipe` covers the row. */
static bool is_our_volume(const Planner *planner, const Row *row)
{
    if (!row->record)
        return row->admission == ADMISSION_VOLUME;
    return row->record->state != RECORD_FOREIGN && !pool_may_hold_strangers(planner, row) &&
           (row->admission == ADMISSION_UNDECIDED || row->admission == ADMISSION_VOLUME);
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
    return verdict_is_use(verdict) && row->blocked_by == verdict;
}

static bool wipe_has_begun(const Row *row)
{
    const Record *record = row->record;
    return record && (record->state == RECORD_WIPED || wipe_is_writing(row) || record->position.size > 0);
}

static int check_running(const Planner *planner, Error *error)
{
    const Obstacle *stop = &planner->snapshot->stop;
    return stop->reason ? error_say(error, EAGAIN, "the agent cannot act now: %s", stop->message) : 0;
}

/* A wipe that waited for a disk to return, or for its user to let go, could strike months later. */
static int check_at_hand(const Row *row, Error *error)
{
    if (!row_storage(row) || (record_has_pv(row->record) && row->placement == PLACE_REPLACED))
        return refuse(row, error, "is not there");
    if (is_in_use(row) || row->path_taken)
        return refuse(row, error, "is in use");
    return 0;
}

static int check_release(const Planner *planner, const Row *row, bool wipe, Error *error)
{
    int r = check_running(planner, error);
    if (r < 0)
        return r;
    if (row->on_offer)
        return error_say(error, EBUSY, "%s is on offer, so there is nothing to release%s", row->name,
                         wipe ? "; to wipe it, cordon it first" : "");
    if (record_has_pv(row->record) && !has_released_pv(row))
        return error_say(error, EBUSY, "%s has a PV that is not released%s", row->name,
                         row->display.claim ? "; delete its claim first" : "");
    /* Keeping the data is how a waiting wipe is called off, so use does not stand in its way. */
    return !wipe && row->record && is_in_use(row) ? 0 : check_at_hand(row, error);
}

static void order_wipe(Planner *planner, Row *row)
{
    row_apply(planner, row, EVENT_WIPE_ORDERED);
    if (row->edited->state != RECORD_WIPED)
        row->edited->fingerprint = (Fingerprint){0}; /* the order covers what is there now */
}

static int release(Planner *planner, Row *row, const ControlRequest *request, Error *error)
{
    bool wipe = request->command == CONTROL_RELEASE_WIPE;
    if (!wipe && row->claimed && row->record->hold != HOLD_NONE) {
        if (request->claim && !text_equal(request->claim, row->record->claim))
            return error_say(error, EBUSY, "%s is claimed by %s, not by %s", row->name, row->record->claim,
                             request->claim);
        /* The operator gives the data to the claim that has the volume. */
        row_edit(planner, row)->hold = HOLD_NONE;
        text_set(&row->edited->hold_cause, NULL);
        return 0;
    }
    int r = check_release(planner, row, wipe, error);
    if (r < 0)
        return r;

    if (!wipe && wipe_has_begun(row))
        return error_say(error, EBUSY, "the wipe of %s has begun, so there is no data left to keep",
                         row->name);

    /* The operator has looked, which settles the doubt. */
    if (row->placement == PLACE_IN_DOUBT)
        row_pin(planner, row, row_storage(row));
    if (wipe) {
        order_wipe(planner, row);
        return 0;
    }

    row_apply(planner, row, EVENT_KEEP_ORDERED);
    text_set(&row->edited->reserved_for, request->claim);
    return 0;
}

static int forget(Planner *planner, Row *row, Error *error)
{
    if (!row->record || row->entry || row->placement == PLACE_IN_DOUBT || row->placement == PLACE_UNKNOWN)
        return error_say(error, EBUSY,
                         "the storage of %s is still there; only storage that is gone can be forgotten",
                         row->name);
    if (record_has_pv(row->record))
        row_apply(planner, row, EVENT_FORGET_ORDERED);
    else if (record_is_dirty(row->record) || row->record->kind == KIND_POOL)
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

static bool can_wipe_now(const Planner *planner, const Row *row)
{
    bool may_be_claimed = record_has_pv(row->record) && !has_released_pv(row) && (!row->pv || row->pv->claim);
    return row->entry && !pool_has_volumes(planner, row) && !may_be_claimed && check_at_hand(row, NULL) >= 0;
}

static void set_cordon(Planner *planner, Row *row, Cordon cordon)
{
    const Record *record = row->record;
    if (cordon == CORDON_RETIRE_WIPE && !can_wipe_now(planner, row))
        cordon = CORDON_RETIRE;
    if (cordon != CORDON_RETIRE_WIPE && record && record->cordon == CORDON_RETIRE_WIPE &&
        record->order == ORDER_WIPE && !wipe_has_begun(row))
        row_apply(planner, row, EVENT_WIPE_CALLED_OFF);

    /* With a record it is no newcomer any more, and so would escape this check. */
    if (!record && entry_has_storage(row->entry) && overlaps_lost_data(planner, row))
        row_apply(planner, row, EVENT_DATA_SUSPECTED);
    row_apply(planner, row, cordon_event(cordon));
    if (cordon == CORDON_RETIRE_WIPE && record && has_released_pv(row) && record->order == ORDER_NONE)
        order_wipe(planner, row);
}

/* The node's cordon covers disks that come later, but a wipe is only ever ordered for volumes that are here.
 */
static void cordon_node(Planner *planner, Cordon cordon)
{
    Cordon lasting = cordon == CORDON_RETIRE_WIPE ? CORDON_RETIRE : cordon;
    node_edit(planner)->cordon = lasting;

    for (size_t i = 0; i < planner->row_count; i++) {
        Row *row = &planner->rows[i];
        if (cordon == CORDON_RETIRE_WIPE && is_our_volume(planner, row))
            set_cordon(planner, row, cordon);
        else if (row->record && row->record->cordon != CORDON_NONE &&
                 (cordon == CORDON_NONE || row->record->cordon == CORDON_RETIRE_WIPE))
            set_cordon(planner, row, lasting);
    }
}

static Row *find_row(const Planner *planner, const ControlRequest *request)
{
    Row *found = NULL;
    for (size_t i = 0; i < planner->row_count; i++) {
        Row *row = &planner->rows[i];
        if (row->dropped || row->display.hidden || !text_equal(row->name, request->name))
            continue;
        _cleanup_free_ char *identity = row_identity(row) ? identity_format(row_identity(row)) : NULL;
        if (text_equal(identity, request->identity) && (!found || !is_manageable(found)))
            found = row;
    }
    return found;
}

static int check_pool_order(const Planner *planner, const Row *row, const ControlRequest *request,
                            Error *error)
{
    ControlCommand command = request->command;
    const char *name = row->name;
    bool releases = command == CONTROL_RELEASE_WIPE || command == CONTROL_RELEASE_KEEP;

    if (row->entry && row->entry->carved_from && !releases && command != CONTROL_FORGET)
        return error_say(error, EPERM, "%s is part of the pool %s; name that instead", name,
                         row->entry->carved_from->local_path);
    if (pool_has_volumes(planner, row) &&
        (command == CONTROL_RELEASE_WIPE || (command == CONTROL_RETIRE_WIPE && !row->record)))
        return error_say(error, EBUSY, "%s still has volumes; delete their claims, or release each of them",
                         name);
    if (row->admission == ADMISSION_FOREIGN_POOL && (command == CONTROL_CORDON || command == CONTROL_RETIRE))
        return error_say(error, EPERM, "%s is not this node's pool, and is not used as it is", name);
    return 0;
}

static int order_volume(Planner *planner, const ControlRequest *request, Error *error)
{
    Row *row = request->name ? find_row(planner, request) : NULL;
    if (!row)
        return error_say(error, ESTALE, "the volume has changed since it was looked up; try again");
    if (!is_manageable(row))
        return refuse(row, error, "is not a volume that localvol can manage");

    if (check_pool_order(planner, row, request, error) < 0)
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
    if (request->command != CONTROL_RETIRE_WIPE && !row->record &&
        (row->admission == ADMISSION_CANDIDATE || row->admission == ADMISSION_FOREIGN_POOL) &&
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

    if (plan.defect)
        return error_say(error, EINVAL, "%s", plan.defect);
    *ret = plan.change;
    plan.change = (LedgerChange){0};
    return 0;
}
