/* Carved volumes that have no PV: on their way to one, held, or on their way back into the pool. */
#include "agent/plan/dynamic.h"

/* Of two volumes for one claim, as on a cloned disk, only the first is its own. */
static bool is_first_of_its_name(const Planner *planner, const Entry *entry)
{
    for (size_t i = 0; planner->snapshot->entries[i] != entry; i++) {
        const Entry *other = planner->snapshot->entries[i];
        if (other->carved_from && text_equal(other->name, entry->name) &&
            pool_is_ours(planner, pool_row_of(planner, other)) && other->class == entry->class)
            return false;
    }
    return true;
}

/* The claim that still waits for this very volume. */
static const Claim *waiting_claim(const Planner *planner, const Row *row)
{
    const Snapshot *snapshot = planner->snapshot;
    const PoolVolume *volume = &row->entry->volume;
    const Claim *claim = snapshot->claims ? map_get(snapshot->claims, volume->id) : NULL;
    if (!claim || class_for_claim(snapshot, claim, &(Refusal){0}) != row->class ||
        claim->size > volume->size || row_cordon(planner, row) != CORDON_NONE ||
        map_get(&planner->rows_by_pv_name, row->entry->name))
        return NULL;
    return is_first_of_its_name(planner, row->entry) ? claim : NULL;
}

/* True if the volume is unused and as `need` asks. */
static bool require_passed(Planner *planner, Row *row, Need need)
{
    const Finding *finding = require_finding(planner, row, need);
    if (!finding || finding->verdict == VERDICT_OK)
        return finding != NULL;

    if (!verdict_is_data(finding->verdict))
        row_say_finding(row, VOLUME_WAITING, finding);
    else if (row->record->state == RECORD_CLEAN)
        row_apply(planner, row, EVENT_DATA_SUSPECTED);
    else
        row_say_finding(row, row_cordon(planner, row) >= CORDON_RETIRE ? VOLUME_RETIRED : VOLUME_HELD,
                        finding);
    return false;
}

static void change_volume(Planner *planner, Row *row, PoolOpKind kind)
{
    const Entry *entry = row->entry;
    const PoolView *view = entry->carved_from->pool;

    if (view->layout.fault == POOL_STRANGERS)
        row_say(planner, row, VOLUME_WAITING, WHY_POOL_ALTERED, "%s", view->layout.fault_detail);
    else if (view->error)
        row_say(planner, row, VOLUME_WAITING, WHY_POOL_FAILED, "%s", view->error);
    else if (entry->refusal.verdict != VERDICT_OK)
        row_say_finding(row, VOLUME_WAITING, &entry->refusal);

    planner_wake(planner, entry->settled);
    if (planner->snapshot->now >= entry->settled && require_idle_pool(planner, entry->carved_from))
        pool_step(planner, entry->carved_from, (PoolOp){.kind = kind, .volume = entry->volume});
}

static bool is_in_the_way(const Row *row, const Link *other)
{
    return record_has_pv(other->row->record);
}

static bool require_no_overlap(Planner *planner, Row *row)
{
    const Row *namesake = map_get(&planner->rows_by_pv_name, row->entry->name);
    if (namesake && !namesake->entry && !row->entry->volume.fresh) {
        row_say(planner, row, VOLUME_WAITING, WHY_OVERLAP, "it may be the storage behind the PV %s",
                row->entry->name);
        return false;
    }

    const Link *link = overlap_find(planner, row, is_in_the_way);
    if (link)
        row_say(planner, row, VOLUME_WAITING, WHY_OVERLAP, "it shares storage with the volume %s (%s)",
                link->row->name, link->row->path);
    return !link;
}

/* `claim` is NULL for data that an operator chose to keep. */
static void plan_publishing(Planner *planner, Row *row, const Claim *claim)
{
    const Snapshot *snapshot = planner->snapshot;
    const PoolView *view = row->entry->carved_from->pool;
    const char *name = row->entry->name;
    const PvSlot *slot = map_get(snapshot->slots, name);
    const StorageClass *storage_class =
        storage_class_for(snapshot, row->class, claim ? claim->class_name : row->record->storage_class);

    /* A change that the layout does not show yet may be the one that frees this volume. */
    if (view->unreadable)
        row_say(planner, row, VOLUME_WAITING, WHY_POOL_FAILED, "%s", view->error);
    if (view->busy || view->unreadable || !require_no_obstacle(row, &snapshot->no_offer))
        return;
    if (!storage_class) {
        row_say(planner, row, VOLUME_WAITING, WHY_NO_STORAGE_CLASS, "no StorageClass draws on the class %s",
                row->class->name);
        return;
    }
    if (slot && slot->created == CALL_CONFLICT &&
        !require_reading(planner, row, name, READING_FRESH, FOR_STEP))
        return;
    if (slot_pv(slot) || map_get(&planner->rows_by_pv_name, name)) {
        row_say(planner, row, VOLUME_WAITING, WHY_NAME_TAKEN, "another PV has the name %s", name);
        return;
    }
    if (!require_write_turn(planner, row, slot, FOR_STEP))
        return;

    Record *record = plan_create(planner, row);
    text_set(&record->storage_class, storage_class->meta.name);
    if (!claim)
        return;
    free(record->access_mode);
    record->access_mode = access_modes_text(claim->access_modes);
    record->proof = PROOF_NONE; /* the claim has used it up */
    record->fingerprint = (Fingerprint){0};
    text_set(&record->claim_uid, claim->meta.uid);
    free(record->claim);
    record->claim = xasprintf("%s/%s", claim->meta.namespace, claim->meta.name);
}

/* Nobody's data is on it, whatever the record says. A partition is zeroed by a wipe. */
static bool plan_fresh(Planner *planner, Row *row, const Claim *claim)
{
    RecordState state = row->record ? row->record->state : RECORD_STATE_COUNT;
    bool is_tree = row->entry->storage.kind == STORAGE_TREE;

    if (!claim && (state != RECORD_FREE || row->record->cordon != CORDON_NONE)) {
        row_apply(planner, row, EVENT_VOLUME_UNWANTED);
    } else if (!claim) {
        if (!row->task || !row->task->running)
            change_volume(planner, row, POOL_FREE);
    } else if (state == RECORD_CONDEMNED) {
        return false;
    } else if (state == RECORD_CLEAN) {
        require_finding(planner, row, NEED_SAMPLE); /* meanwhile, for the next step */
        change_volume(planner, row, POOL_HAND_OUT);
    } else if (!row->record || !row->entry->carved_from->pool->busy) {
        /* A change that is under way may be handing it out. */
        row_apply(planner, row, is_tree ? EVENT_VOLUME_CLEAN : EVENT_VOLUME_NEEDS_ZEROING);
        free(row->edited->claim);
        row->edited->claim = xasprintf("%s/%s", claim->meta.namespace, claim->meta.name);
    }
    return true;
}

static void plan_handed_out(Planner *planner, Row *row, const Claim *claim)
{
    const Record *record = row->record;

    if (!record) {
        row_apply(planner, row, EVENT_DATA_SUSPECTED);
    } else if (record->state == RECORD_KEPT && row_cordon(planner, row) == CORDON_NONE) {
        if (require_passed(planner, row, NEED_UNUSED))
            plan_publishing(planner, row, NULL);
    } else if (record->state == RECORD_KEPT && row_cordon(planner, row) == CORDON_ON) {
        row_say(planner, row, VOLUME_CORDONED, WHY_CORDONED, "its pool is cordoned");
    } else if (record->state != RECORD_CLEAN) {
        if (require_passed(planner, row, NEED_CLEAN))
            row_apply(planner, row, EVENT_VOLUME_CLEAN);
    } else if (require_passed(planner, row, NEED_SAMPLE)) {
        if (claim)
            plan_publishing(planner, row, claim);
        else
            change_volume(planner, row, POOL_FREE);
    }
}

static void describe_in_dry_run(Planner *planner, Row *row)
{
    if (row->entry->volume.fresh || (row->record && row->record->state == RECORD_CLEAN))
        row_show(row, VOLUME_WIPING);
    else
        row_say(planner, row, VOLUME_HELD, WHY_HOLDS_DATA,
                "it may hold a tenant's data, and has no PV on record");
}

bool plan_carved(Planner *planner, Row *row)
{
    const Snapshot *snapshot = planner->snapshot;
    const Record *record = row->record;
    const Entry *entry = row->entry;
    const Row *pool = pool_row_of(planner, entry);

    if (record && !entry->volume.fresh &&
        (record->state == RECORD_CONDEMNED || record->cordon == CORDON_RETIRE_WIPE))
        return false;
    if (!pool_is_ours(planner, pool)) {
        row->display.hidden = !record;
        if (require_no_obstacle(row, &snapshot->stop) && !planner->probing)
            row_say(planner, row, VOLUME_WAITING, WHY_FOREIGN_POOL,
                    "its pool %s is not in service on this node", entry->carved_from->local_path);
        return true;
    }
    if (snapshot->dry_run) {
        describe_in_dry_run(planner, row);
        return true;
    }
    if (entry->storage.finding.verdict != VERDICT_OK) {
        row_say_finding(row, VOLUME_WAITING, &entry->storage.finding);
        return true;
    }
    if (!require_no_obstacle(row, &snapshot->stop) || planner->unsettled || !snapshot->claims ||
        !require_no_overlap(planner, row))
        return true;

    const Claim *claim = waiting_claim(planner, row);
    if (entry->volume.fresh)
        return plan_fresh(planner, row, claim);
    if (!row->task || !row->task->running)
        plan_handed_out(planner, row, claim);
    return true;
}

bool plan_carved_remains(Planner *planner, Row *row)
{
    const Snapshot *snapshot = planner->snapshot;
    const Entry *entry = row->entry;
    if (!entry->carved_from || entry->linked || entry->storage.finding.verdict != VERDICT_ABSENT ||
        !pool_is_ours(planner, pool_row_of(planner, entry)) || snapshot->dry_run || !snapshot->pvs_listed ||
        map_get(&planner->rows_by_pv_name, entry->name) || slot_pv(map_get(snapshot->slots, entry->name)))
        return false;
    change_volume(planner, row, POOL_FREE);
    return true;
}
