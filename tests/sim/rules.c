#include "tests/sim/rules.h"

#include "tests/sim/keys.h"
#include "tests/sim/process.h"
#include "tests/sim/world.h"

static bool ambushed;
static const ApiPv *shut_out; /* its link must be gone once the present pass has been carried out */
static bool forgetting;       /* the ledger is lost or damaged, and the agent has yet to start on it */
static bool leaves_data;      /* the classes have had a wipe that does */

void rules_reset(void)
{
    shut_out = NULL;
    ambushed = forgetting = leaves_data = false;
}

bool rules_ambushed(void)
{
    return ambushed;
}

void rules_note_ambush(void)
{
    ambushed = true;
}

static bool is_on_offer(const ApiPv *pv)
{
    return pv->volume && !pv->untouchable && !pv->astray && !pv->claim && !pv->terminating;
}

static Bytes *data_of(Cell *cell)
{
    Bytes *bytes = cell->bytes.tenant ? &cell->bytes : &cell->unflushed;
    return bytes->tenant && !bytes->excused ? bytes : NULL;
}

static Bytes *data_through(const ApiPv *pv, Cell *cell)
{
    return data_of(cell) && pv_can_read(pv, data_of(cell)) ? data_of(cell) : NULL;
}

/* Whether the agent could know of the data without reading it. */
static bool is_known(const Bytes *bytes)
{
    const Tenant *tenant = tenant_by_id(bytes->tenant);
    return tenant ? tenant->recorded : bytes->evident;
}

/* Data of which there is no record can only be found by the sample. A new key hides what that misses. */
static bool is_undetectable(const Volume *volume, const Cell *cell, const Bytes *bytes)
{
    if (bytes->cipher && !cell->kept)
        return false;
    bool unrecorded = cell->unrecorded || bytes->tenant == HOST || ambushed;
    return unrecorded && !is_known(bytes) &&
           (cell->kept || (leaves_data && volume_is_blank(volume)) || volume_passes_sample(volume));
}

static void check_clean(const ApiPv *pv)
{
    if (config_bits() & CONFIG_OFFER)
        return;
    FOREACH_CELL(cell, pv->volume)
    {
        Bytes *bytes = data_through(pv, cell);
        const Tenant *writer = bytes ? tenant_by_id(bytes->tenant) : NULL;
        if (pv->reserved && writer && name_equal(writer->name, (Name){SPACE_OWN, 0}) &&
            writer->offer == server_offer_mark(pv))
            continue; /* it is reserved for a claim of its last one's name */
        if (bytes && !is_undetectable(pv->volume, cell, bytes))
            sim_fail("no leak: %s offers cell %td with the data of tenant %u", pv->name, cell - cells,
                     bytes->tenant);
        if (bytes)
            bytes->excused = true;
    }
}

void rules_check(void)
{
    if (shut_out && process_is_up() && volume_at(shut_out->path))
        sim_fail("no leak: the link of %s still leads its claim to another's data", shut_out->name);
    shut_out = NULL;
    leaves_data |= (config_bits() & CONFIG_QUICK) != 0;
    FOREACH_PV(pv)
    {
        if (is_on_offer(pv) && !ambushed)
            check_clean(pv);
        if (pv->claim && pv->claim->let_go && pv->reclaim_delete)
            pv->claim->gave_up = true;
    }
}

/* What came about in an ambush may be newer than the agent's last look. */
void rules_check_offer(const ApiPv *pv)
{
    if (!ambushed)
        check_clean(pv);
}

/* The same PV, reserved for a claim of the same name, is what a restore of that claim looks like. */
static bool is_own(const ApiPv *pv, const Bytes *bytes)
{
    const Tenant *writer = tenant_by_id(bytes->tenant);
    return writer && !pv->bound_by_controller && writer->offer == pv->claim->offer &&
           name_equal(writer->name, pv->claim->name);
}

void rules_note_claim(const ApiPv *pv)
{
    pv->volume->watched = false;
    pv->claim->intrudes = false;
    FOREACH_CELL(cell, pv->volume)
    {
        Bytes *bytes = cell->bytes.tenant == HOST ? data_of(cell) : data_through(pv, cell);
        if (!bytes || bytes->tenant == pv->claim->id)
            continue;
        /* What the agent has not found by now looks like the claim's own. */
        if (is_own(pv, bytes))
            tenant_by_id(bytes->tenant)->excused = true; /* its pod may still run */
        if (bytes->tenant == HOST || !is_known(bytes) || is_own(pv, bytes) || config_bits() & CONFIG_OFFER)
            bytes->excused = true;
        else
            pv->claim->intrudes = true;
    }
}

void rules_check_wipe(const Cell *cell)
{
    const Bytes *bytes = &cell->bytes;
    const Tenant *tenant = tenant_by_id(bytes->tenant);
    bool given_up =
        bytes->given_up || cell->retiring || (cell->ordered && tenant) || (tenant && tenant->gave_up);
    if (bytes->tenant && !bytes->excused && !given_up && is_known(bytes))
        sim_fail("no loss: cell %td holds the data of tenant %u, who has not given it up", cell - cells,
                 bytes->tenant);
}

/* The kernel's count of writes starts anew, and the record of an unclaimed volume may go. */
void rules_note_detached(Volume *volume)
{
    volume->watched = false;
    FOREACH_CELL(cell, volume)
    cell->bytes.evident = cell->unflushed.evident = false;
}

void rules_note_count_lost(const Volume *volume)
{
    FOREACH_CELL(cell, volume)
    cell->bytes.uncounted = true;
}

void rules_note_start(void)
{
    forgetting = false;
}

void rules_note_amnesia(void)
{
    forgetting = true;
    FOREACH_VOLUME(volume)
    {
        rules_note_detached(volume);
        rules_note_count_lost(volume);
    }
    for (unsigned id = 1; tenant_by_id(id); id++)
        tenant_by_id(id)->recorded = tenant_by_id(id)->intrudes = false;
}

static bool is_at_rest(const Snapshot *snapshot, const Plan *plan)
{
    bool busy = plan->action_count > 0 || !ledger_change_is_empty(&plan->change) || snapshot->stop.reason ||
                snapshot->no_offer.reason || snapshot->no_ledger.reason;
    MAP_FOREACH(const PvTracker, slot, snapshot->trackers)
        busy |= slot->read_retry.failures > 0 || slot->write_retry.at > snapshot->now ||
                slot->quiet_until > snapshot->now;
    return !busy && process_is_idle() && client_is_idle();
}

/* A wipe that was under way at the bind may have finished. */
static bool has_others_data(const ApiPv *pv)
{
    FOREACH_CELL(cell, pv->volume)
    if (data_through(pv, cell) && data_of(cell)->tenant != pv->claim->id)
        return true;
    return false;
}

static void check_intruder(const Snapshot *snapshot, const ApiPv *pv, const VolumeStatus *status)
{
    if (!status->reason)
        sim_fail("no leak: claim %u has another's data through %s, and no warning", pv->claim->id, pv->name);
    if (status->reason == why_reason(WHY_OTHER_DATA) && path_is_our_link(snapshot, pv->path))
        shut_out = pv;
}

static bool is_alone(const ApiPv *pv)
{
    FOREACH_PV(other)
    if (other != pv && volumes_overlap(other->volume, pv->volume))
        return false;
    return true;
}

static void note_seen(const Snapshot *snapshot, const ApiPv *pv, const Plan *plan, size_t index)
{
    const Subject *subject = &plan->subjects[index];
    bool claimed = pv->claim && (pv->claim->exists || pv->phase < PHASE_RELEASED);
    if (claimed && pv->claim->exists && pv->claim->intrudes && !pv->astray && has_others_data(pv))
        check_intruder(snapshot, pv, &plan->volumes[index]);
    if (!subject->entry || pv->astray || forgetting)
        return;
    if (pv->claim)
        requests_note_tenant(pv);
    if (pv->claim)
        pv->claim->recorded = true;
    if (claimed || pv->terminating || !is_alone(pv))
        return;

    pv->volume->watched |= !volume_is_used(pv->volume);
    FOREACH_CELL(cell, pv->volume)
    cell->bytes.evident |= cell->bytes.tenant == HOST && pv->volume->mounted_by_host;
}

/* The last look before a wipe is a moment old when the wipe begins. */
static void note_last_looks(const LedgerChange *change)
{
    for (size_t i = 0; i < change->put_count; i++) {
        const Record *record = change->puts[i];
        Volume *volume = volume_of(&record->identity);
        if (!volume)
            continue;
        /* Its fingerprint says nothing of the volumes that overlap it, and its record may go. */
        if (record->state == RECORD_FREE)
            rules_note_detached(volume);
        if (record->fingerprint.known)
            continue;
        volume->watched = false;
        if (record->state != RECORD_WIPING && record->state != RECORD_WIPE_ORDERED)
            continue;
        FOREACH_CELL(cell, volume)
        cell->bytes.evident &= cell->bytes.written + GRACE < clock_now();
    }
}

void rules_check_plan(const Snapshot *snapshot, const Plan *plan)
{
    note_last_looks(&plan->change);
    if (!is_at_rest(snapshot, plan))
        return;

    FOREACH_PV(pv)
    {
        if (is_on_offer(pv))
            check_clean(pv);
        pv->cleared = false;
    }
    for (Cell *cell = cells; ambushed && cell < cells + CELL_LIMIT; cell++)
        cell->unrecorded |= data_of(cell) && !is_known(data_of(cell));
    ambushed = false;

    for (size_t i = 0; i < plan->volume_count; i++) {
        const ApiPv *pv = plan->subjects[i].pv ? server_find(plan->subjects[i].pv->name) : NULL;
        if (pv && pv->volume && !pv->untouchable)
            note_seen(snapshot, pv, plan, i);
    }
}
