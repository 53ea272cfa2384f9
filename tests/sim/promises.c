#include "tests/sim/promises.h"

#include "agent/plan/plan.h"
#include "common/quantity.h"
#include "tests/sim/copies.h"
#include "tests/sim/keys.h"
#include "tests/sim/process.h"
#include "tests/sim/rules.h"

Tally *tally;
static Listing listing;
static bool listing_wanted;

static bool is_released_for_wiping(const ApiPv *pv)
{
    return pv->volume && !pv->untouchable && pv->phase == PHASE_RELEASED && pv->reclaim_delete && pv->claim &&
           pv->claim->let_go;
}

void promises_check(void)
{
    tally->steps++;
    FOREACH_PV(pv)
    {
        if (pv->volume && pv->volume->weak && volume_at(pv->path) != pv->volume)
            pv->astray = true;
        if (is_released_for_wiping(pv))
            FOREACH_CELL(cell, pv->volume)
        cell->wipe_until = clock_now() + GRACE;
    }
    copies_check_links();
    rules_check();
}

/* For a weak disk, or a PV that names no storage, only its path can tell what it is part of. */
static bool is_traceable(const ApiPv *pv)
{
    return !pv->astray && (volume_at(pv->path) == pv->volume || (!pv->volume->weak && pv->stamped));
}

static bool shows_something(const ApiPv *pv, const Bytes *bytes)
{
    return pv->mapped_path ? bytes->tenant && pv_can_read(pv, bytes)
                           : bytes->tenant || (bytes->noise && !pv->volume->has_filesystem);
}

void promises_check_provisioned(const ApiPv *pv, const Tenant *claim)
{
    tally->provisions++;
    Volume *volume = pv->volume;
    bool copies = claim->source_kind != SOURCE_NONE;
    if (volume->size < claim->size || (volume->size > claim->size && !volume->had_pv && !copies))
        sim_fail("%s is not of its claim's size", pv->name);
    volume->had_pv = true;
    if (!volume->in_table)
        return;
    if (volume->member.form == FORM_SNAPSHOT)
        sim_fail("no overlap: %s is a snapshot", pv->name);
    if (volume->store &&
        (claim->filesystem == volume->member.raw || claim->filesystem != volume->has_filesystem))
        sim_fail("no loss: %s is not of its claim's volumeMode, or lacks its filesystem", pv->name);
    if (copies)
        copies_check_provisioned(pv, claim);
    FOREACH_CELL(cell, volume)
    if (!copies && (shows_something(pv, &cell->bytes) || shows_something(pv, &cell->unflushed)))
        sim_fail("no leak: %s is provisioned with data in cell %td", pv->name, cell - cells);
}

void promises_check_mark(const Volume *disk, PoolOpKind kind)
{
    if (kind == POOL_ADOPT && !cells[disk->first_cell].kept)
        sim_fail("no loss: the agent takes over the pool %s without an order", disk->name);
    FOREACH_CELL(cell, disk)
    if (kind == POOL_FORMAT)
        rules_check_wipe(cell);
}

void promises_check_freeing(const Volume *volume)
{
    if (volume->member.form == FORM_STORE ||
        (volume->member.form == FORM_SNAPSHOT && !volume->member.dropped))
        sim_fail("no loss: the agent frees %s, which is no claim's volume", volume->name);
    FOREACH_CELL(cell, volume)
    if (!volume->member.fresh)
        rules_check_wipe(cell);
    FOREACH_PV(pv)
    if (pv->volume == volume && pv->claim && pv->claim->exists && !rules_ambushed())
        sim_fail("no loss: the agent frees %s, which is claimed", volume->name);
}

void promises_check_dropping(const Volume *volume, uint32_t lost_cells)
{
    FOREACH_POOL_DISK(disk)
    if (cells_of(disk) & lost_cells && !disk->forgotten)
        sim_fail("no loss: the agent gives up %s with %s, which nobody has forgotten", volume->name,
                 disk->name);
    FOREACH_PV(pv)
    if (pv->volume == volume && pv->claim && pv->claim->exists && pv->claim->recorded && !rules_ambushed())
        sim_fail("no loss: the agent gives up %s, which is claimed", volume->name);
}

void promises_check_size(const ApiPv *pv, const char *quantity)
{
    if (volume_is_pooled(pv->volume) && quantity_from_api(quantity) > pv->volume->size)
        sim_fail("no loss: %s is said to have %s before it has", pv->name, quantity);
}

void promises_check_offer(const ApiPv *pv)
{
    if (pv->claim)
        return;
    tally->offers++;
    if (pv->volume->weak && volume_at(pv->path) != pv->volume)
        return; /* the create came late, and its path leads elsewhere by now */
    rules_check_offer(pv);
    if (rules_ambushed())
        return; /* the create may have been sent before a restore */

    /* Only a new PV can bring about an overlap. */
    FOREACH_PV(other)
    if (other != pv && volumes_overlap(pv->volume, other->volume) && is_traceable(pv) && is_traceable(other))
        sim_fail("no overlap: %s and %s share storage", pv->name, other->name);
}

void promises_check_write(const ApiPv *pv, KubeMethod method)
{
    if (pv->untouchable)
        sim_fail("no loss: the agent changes %s, which is someone else's", pv->name);
    if (method == KUBE_DELETE && pv->claim && pv->claim->exists && !pv->forgotten)
        sim_fail("no loss: the agent deletes %s, which is claimed", pv->name);
}

static bool is_claimed(const Volume *volume)
{
    FOREACH_PV(pv)
    if (pv->phase == PHASE_BOUND && !pv->astray && volumes_overlap(pv->volume, volume))
        return true;
    return false;
}

void promises_check_wipe(const Volume *volume, const Cell *cell)
{
    /* The agent may not have heard that its pool handed the volume out, and zero it once more. */
    bool unused = volume->in_table && !volume->had_pv &&
                  (!cell->bytes.tenant || (volume->member.copy && volume->member.form == FORM_THIN));
    /* The agent clears away its own header, and with it what any claim would have been free to overwrite.
     * rules_check_wipe() judges what it could have known of. */
    bool traceless = cell->bytes.tenant == HOST ||
                     (cell->bytes.cipher && cell->bytes.uncounted && cell != volume_cell(volume, 0));
    unused |= volume->had_header && !is_claimed(volume) &&
              (!cell->bytes.tenant || cell->bytes.formatted || traceless);
    if (volume->member.fresh || unused || cell->condemned || clock_now() <= cell->wipe_until ||
        (cell->retiring && (!is_claimed(volume) || rules_ambushed())))
        return;
    sim_fail("no loss: nobody has given up cell %td, which holds %s", cell - cells,
             cell->bytes.tenant ? "data" : "zeros");
}

/* A claim that was bound as the wipe began has nothing but what that leaves. */
void promises_note_wipe(Volume *volume)
{
    volume->wiped |= !is_claimed(volume);
    volume->has_filesystem = false;
}

void promises_note_claim(const ApiPv *pv)
{
    pv->volume->wiped = false;
    if (pv->astray)
        return;
    FOREACH_CELL(cell, pv->volume)
    {
        if (cell->condemned || cell->retiring)
            cell->wipe_until = clock_now() + GRACE;
        cell->ordered &= rules_ambushed();
        cell->condemned = cell->ordered;
    }
}

void promises_note_removal(const ApiPv *pv)
{
    if (pv->volume && !pv->claim)
        pv->volume->watched = false;
    if (is_released_for_wiping(pv))
        FOREACH_CELL(cell, pv->volume)
    cell->condemned = true;
}

void promises_note_kept(const Volume *volume)
{
    FOREACH_CELL(cell, volume)
    cell->bytes.excused = cell->unflushed.excused = cell->kept = true;
}

void promises_note_lost(const Volume *volume)
{
    FOREACH_CELL(cell, volume)
    cell->unrecorded = true;
}

static bool has_status(const Plan *plan, const Entry *entry)
{
    /* A pool that is not in service, or is freeing the volume, speaks for it. */
    for (size_t i = 0; entry->from_pool && i < plan->volume_count; i++)
        if (plan->subjects[i].entry == entry->from_pool &&
            (!plan->volumes[i].pool.present || entry->from_pool->pool->busy))
            return true;
    for (size_t i = 0; i < plan->volume_count; i++)
        if (plan->subjects[i].entry == entry || plan->subjects[i].at_path == entry ||
            text_equal(plan->volumes[i].path, entry->path))
            return true;
    return false;
}

static void check_no_silence(const Snapshot *snapshot, const Plan *plan)
{
    /* Otherwise another pass is sure to follow. */
    bool last_word = snapshot->listed && snapshot->pvs_listed && ledger_change_is_empty(&plan->change);
    for (size_t i = 0; i < plan->action_count; i++)
        last_word &= plan->actions[i].kind != ACTION_TRACK;
    for (size_t i = 0; i < snapshot->entry_count; i++)
        last_word &= snapshot->entries[i]->probed;

    for (size_t i = 0; last_word && i < snapshot->entry_count; i++)
        if (snapshot->entries[i]->origin != ORIGIN_RECORD && !has_status(plan, snapshot->entries[i]))
            sim_fail("no silence: %s has no status", snapshot->entries[i]->local_path);

    for (const VolumeStatus *status = plan->volumes; status < plan->volumes + plan->volume_count; status++) {
        bool stuck = status->state == VOLUME_RETAINED ||
                     (status->state >= VOLUME_WAITING && status->state != VOLUME_RETIRED);
        if (stuck && !(status->reason && status->reason->remedy && status->message))
            sim_fail("no silence: %s is %s without a reason", status->path,
                     volume_state_names[status->state]);
    }
}

static void trace_change(const LedgerChange *change)
{
    for (size_t i = 0; i < change->put_count; i++) {
        json_auto_t *record = record_to_json(change->puts[i]);
        json_object_del(record, "beneath");
        json_object_del(record, "offer");
        _cleanup_free_ char *text = json_dumps(record, JSON_COMPACT);
        trace("    to record: %s", text);
    }
    for (size_t i = 0; i < change->drop_count; i++)
        trace("    to drop: %u", (unsigned)change->drops[i]);
}

static void take_listing(const Plan *plan)
{
    for (size_t i = 0; i < plan->volume_count && i < ARRAY_SIZE(listing.items); i++) {
        const VolumeStatus *status = &plan->volumes[i];
        trace("    status: %s %s %s %s", status->name ? status->name : "-", status->path,
              volume_state_names[status->state], status->message ? status->message : "");
        listing.items[listing.count++] = (Shown){
            .name = xstrdup(status->name),
            .identity = status->identity ? identity_format(status->identity) : NULL,
            .state = status->state,
            .reason = status->reason,
            .recorded = volume_of(status->identity),
            .found = status->storage ? volume_of(&status->storage->identity) : NULL,
        };
    }
}

void __real_plan_make(const Snapshot *snapshot, Plan *ret);

STAND_IN(void, plan_make, const Snapshot *snapshot, Plan *ret)
{
    __real_plan_make(snapshot, ret);
    if (ret->defect)
        sim_fail("%s", ret->defect);
    check_no_silence(snapshot, ret);
    if (listing_wanted)
        take_listing(ret);
}

/* Every pass begins to carry out its plan with this call. */
STAND_IN(void, announce_volumes, void *announcer, const Snapshot *snapshot, const Plan *plan)
{
    if (tracing)
        trace_change(&plan->change);
    if (snapshot->covered)
        scopes_check(snapshot, plan);
    else
        rules_check_plan(snapshot, plan);
}

const Listing *status_read(void)
{
    for (; listing.count > 0; listing.count--) {
        free(listing.items[listing.count - 1].name);
        free(listing.items[listing.count - 1].identity);
    }
    listing_wanted = true;
    process_order(&(ControlRequest){.command = CONTROL_STATUS});
    listing_wanted = false;
    return &listing;
}
