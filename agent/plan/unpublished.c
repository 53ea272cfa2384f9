/* Volumes that have no PV: records between two PVs, and entries that are new. */
#include "agent/plan/dynamic.h"

#include "agent/model/naming.h"
#include "agent/plan/exposure.h"

/* Several seconds' worth, since udev and other probes open a disk for a moment, and a pod takes time to end.
 */
#define BUSY_TRIES 7

static void describe_entry(Planner *planner, Row *row)
{
    const Entry *entry = row->entry;
    row->class_name = class_public_name(planner->snapshot, entry->class);
    row->path = entry->path ? entry->path : entry->local_path;
    if (entry->pool)
        pool_describe(planner, row);
    else if (entry->carved_from)
        row->name = entry->name;
    else
        row->name = entry->name ? planner_keep(planner, offer_name(planner, row)) : NULL;
}

/* False if the rules for any storage apply. */
static bool plan_dynamic(Planner *planner, Row *row)
{
    if (!row->class)
        return false;
    return row->entry->pool ? plan_pool(planner, row) : row->entry->carved_from && plan_carved(planner, row);
}

static void plan_unavailable(Planner *planner, Row *row)
{
    const Record *record = row->record;
    Cordon cordon = row_cordon(planner, row);

    if (record->state == RECORD_CLEAN) {
        row_apply(planner, row, EVENT_NOT_OFFERED);
    } else if (record->state == RECORD_FREE &&
               (record->cordon == CORDON_NONE || record->kind == KIND_POOL_VOLUME)) {
        /* As a new disk it would be held for what its wipe left, or lose its policy. */
        if (record->kind != KIND_POOL_VOLUME &&
            (record->proof == PROOF_AS_IS || record->proof == PROOF_UNJUDGED || record->retain))
            row->display.hidden = true;
        else
            row_drop(planner, row);
    } else if (cordon >= CORDON_RETIRE &&
               (!record_is_dirty(record) || record->cordon != CORDON_RETIRE_WIPE)) {
        row_show(row, VOLUME_RETIRED);
        if (record_is_dirty(record))
            row_say(planner, row, VOLUME_RETIRED, WHY_HOLDS_DATA,
                    "it has not been wiped since it was last used");
    } else if (row->entry) {
        row_say(planner, row, record_is_dirty(record) ? VOLUME_HELD : VOLUME_CORDONED, WHY_NOT_CONFIGURED,
                "no class on this node has %s", record->path);
    } else {
        row_say_misplaced(planner, row, VOLUME_MISSING);
    }
}

/* Without a PV nothing rests on the old identity, so the record moves to what is there now, and expects the
 * worst. */
static void settle_doubt(Planner *planner, Row *row)
{
    if (map_get(&planner->rows_by_storage, identity_key(&row->at_path->storage.identity)) != row) {
        row_say_misplaced(planner, row, VOLUME_MISSING);
        return;
    }
    row_pin(planner, row, &row->at_path->storage);
    row_apply(planner, row, EVENT_DATA_SUSPECTED);
}

/* A wipe without a PV does not wait for storage to return or to be let go: by then it may hold other data, or
 * be behind a PV that nobody tells us of. */
static bool wipe_has_lapsed(const Planner *planner, const Row *row)
{
    const Record *record = row->record;
    const WipeTask *task = row->task;
    bool ordered = record->order == ORDER_WIPE || record->cordon == CORDON_RETIRE_WIPE;
    if (!ordered && (record->state != RECORD_CONDEMNED || (row->entry && row->entry->volume.fresh)))
        return false;
    if (!row->entry)
        return !planner->probing && !planner->snapshot->stop.reason;
    if (!task || task->epoch != record->epoch || task->running || task->outcome != WIPE_REFUSED)
        return false;

    Verdict verdict = task->finding.verdict;
    bool passing = verdict == VERDICT_BUSY || !ordered;
    return verdict_is_use(verdict) && verdict != VERDICT_CLEANER_RUNNING &&
           (!passing || task->retry.failures >= BUSY_TRIES);
}

/* A restore can bring back the PV whose deletion permitted the wipe, so that wipe holds a lease too. */
static uint64_t renew_lease_without_pv(Planner *planner, Row *row)
{
    const char *name = row->record->name;
    require_reading(planner, row, name, READING_FRESH, FOR_STEP);

    const PvSlot *slot = map_get(planner->snapshot->slots, name);
    if (!slot || !slot->reading.valid)
        return 0;
    const Pv *pv = slot->reading.pv;
    const Row *other = map_get(&planner->rows_by_pv_name, name);
    bool unrelated = !pv || pv->owner == PV_ELSEWHERE || (other && pv_is_of(pv, other->record));
    return unrelated ? slot->reading.asked + WIPE_LEASE : 0;
}

static void plan_condemned(Planner *planner, Row *row)
{
    if (planner->snapshot->dry_run) {
        row_show(row, VOLUME_WIPING);
    } else if (!require_wipe_conditions(planner, row)) {
        watch_for_writers(planner, row);
    } else {
        bool ordered = row->record->order == ORDER_WIPE || row->entry->volume.fresh;
        plan_wipe(planner, row, ordered ? UINT64_MAX : renew_lease_without_pv(planner, row));
    }
}

void plan_unpublished(Planner *planner, Row *row)
{
    const Snapshot *snapshot = planner->snapshot;
    const Record *record = row->record;
    if (row->class)
        describe_entry(planner, row);

    if (row->placement == PLACE_UNKNOWN)
        return;
    if (row->placement == PLACE_IN_DOUBT) {
        settle_doubt(planner, row);
    } else if (wipe_has_lapsed(planner, row)) {
        row_apply(planner, row, EVENT_WIPE_CALLED_OFF);
    } else if (plan_dynamic(planner, row)) {
        return;
    } else if (record->state == RECORD_CONDEMNED) {
        plan_condemned(planner, row);
    } else if (record->cordon == CORDON_RETIRE_WIPE && row->entry) {
        row_apply(planner, row, EVENT_WIPE_ORDERED);
        row->edited->fingerprint = (Fingerprint){0};
    } else if (row->class) {
        plan_offer(planner, row);
    } else if (!planner->probing && require_no_obstacle(row, &snapshot->stop)) {
        plan_unavailable(planner, row);
    }
}

static const ClassConfig *rival_class(const Planner *planner, const Entry *entry)
{
    const char *key = identity_key(&entry->storage.identity);
    for (const Link *link = map_get(&planner->entries_by_identifier, key); link; link = link->next) {
        const ClassConfig *class = link->entry->class;
        if (link->entry->origin != ORIGIN_SELECTOR || class == entry->class ||
            !class_applies(planner->snapshot, class))
            continue;
        /* A dry run does not know the Node's labels, which may well keep the two apart. */
        if (!planner->snapshot->dry_run ||
            class->node_selector.count + entry->class->node_selector.count == 0)
            return class;
    }
    return NULL;
}

static bool is_nameable(const char *path)
{
    json_t *text = json_string(path);
    bool valid = text != NULL;
    json_decref(text);
    return valid;
}

/* For two entries of one identity. */
static bool is_second_path(const Storage *a, const Storage *b)
{
    return a->identity.kind == IDENTITY_DISK && a->device_number != b->device_number;
}

static void plan_new_entry(Planner *planner, Row *row)
{
    const Snapshot *snapshot = planner->snapshot;
    const Entry *entry = row->entry;

    if (!entry->probed)
        return;
    if (!row->class) {
        if (snapshot->node->uid)
            row_skip(planner, row, ADMISSION_EXCLUDED, WHY_NODE_NOT_SELECTED,
                     "this node does not match the nodeSelector of the class %s", entry->class->name);
        else
            require_no_obstacle(row, &snapshot->stop);
        return;
    }
    if (!entry_has_storage(entry)) {
        row->display.hidden = entry->carved_from && entry->carved_from->pool->busy; /* it is being freed */
        if (!plan_carved_remains(planner, row))
            row_skip_for(row, ADMISSION_EXCLUDED, &entry->storage.finding);
        return;
    }
    if (!is_nameable(entry->path)) {
        row_skip(planner, row, ADMISSION_EXCLUDED, WHY_BAD_NAME,
                 "its name is not UTF-8, so no PV can hold it");
        return;
    }
    if (row->class->volume_mode == VOLUME_MODE_BLOCK && entry->storage.kind == STORAGE_TREE) {
        plan_offer(planner, row); /* which refuses it, leaving the storage to another class */
        return;
    }

    const char *key = identity_key(&entry->storage.identity);
    const Row *first = map_get(&planner->rows_by_storage, key);
    const ClassConfig *rival =
        entry->origin == ORIGIN_SELECTOR && !first ? rival_class(planner, entry) : NULL;
    if (rival) {
        row_skip(planner, row, ADMISSION_EXCLUDED, WHY_TWO_CLASSES, "the classes %s and %s both select %s",
                 row->class->name, rival->name, entry->local_path);
    } else if (first && first->entry && is_second_path(&entry->storage, &first->entry->storage)) {
        char *detail =
            xasprintf("%s and %s are two paths to one disk", entry->storage.node, first->entry->storage.node);
        row_skip_for(row, ADMISSION_EXCLUDED,
                     &(Finding){.verdict = VERDICT_MULTIPATH_MEMBER, .detail = detail});
        planner_keep(planner, detail);
    } else if (first) {
        row_skip(planner, row, ADMISSION_EXCLUDED, WHY_SAME_STORAGE,
                 "it is the same storage as %s in the class %s", first->path,
                 first->class_name ? first->class_name : "\"\"");
    } else {
        map_put(&planner->rows_by_storage, key, row);
        if (!plan_dynamic(planner, row))
            plan_offer(planner, row);
    }
}

/* Whether some record's row already tells this entry's story. */
static bool is_covered(const Planner *planner, const Entry *entry)
{
    const Row *at_path = map_get(&planner->rows_by_path, entry->path);
    if (!entry_has_storage(entry))
        return at_path != NULL;

    const Row *row = map_get(&planner->rows_by_storage, identity_key(&entry->storage.identity));
    return (row && (row->entry == entry || (row->at_path == entry && !row->entry))) ||
           (at_path && at_path->entry == entry);
}

void plan_new_entries(Planner *planner)
{
    const Snapshot *snapshot = planner->snapshot;
    for (size_t i = 0; i < snapshot->entry_count; i++) {
        const Entry *entry = snapshot->entries[i];
        if (entry->origin == ORIGIN_RECORD) {
            if (!map_get(&planner->rows_by_path, entry->path) ||
                map_get(&planner->entries_by_path, entry->path) != entry)
                planner_act(planner, ACTION_UNTRACK, NULL)->entry = entry;
            continue;
        }
        if (is_covered(planner, entry))
            continue;

        Row *row = &planner->rows[planner->row_count++];
        *row = (Row){.entry = entry, .placement = PLACE_HOME};
        row->class = class_applies(snapshot, entry->class) ? entry->class : NULL;
        describe_entry(planner, row);
        row_plan(planner, row, plan_new_entry);
    }
}
