/* Plans new entries alone, when nothing else has changed and no other volume can have a bearing on them. They
 * go through the same rules as in a full plan; only the rows that those would not find are left out. */
#include "agent/plan/planner.h"

#include "agent/model/naming.h"

static void add_record(Footprint *footprint, const Record *record)
{
    sieve_add(&footprint->names, record->path);
    sieve_add(&footprint->names, record->identity.primary);
    sieve_add(&footprint->names, record->identity.secondary);
    sieve_add(&footprint->names, record->identity.attachment);
}

Footprint footprint_take(const Planner *planner)
{
    Footprint footprint = {0};
    if (planner->probing || planner->unsettled || planner->vague || planner->snapshot->stop.reason ||
        !ledger_change_is_empty(&planner->plan->change))
        return footprint;

    const Ledger *ledger = planner->snapshot->ledger;
    for (size_t i = 0; i < ledger->count; i++)
        add_record(&footprint, ledger->records[i]);
    sieve_add_keys(&footprint.names, &planner->entries_by_identifier);
    sieve_add_keys(&footprint.names, &planner->rows_by_pv_name);
    sieve_add_keys(&footprint.beneath, &planner->above_taken);
    footprint.valid = true;
    return footprint;
}

void footprint_clear(Footprint *footprint)
{
    sieve_clear(&footprint->names);
    sieve_clear(&footprint->beneath);
    footprint->valid = false;
}

bool entry_is_newcomer(const Entry *entry)
{
    return !entry->planned && entry->origin == ORIGIN_DIRECTORY && !entry->pool && entry_has_storage(entry);
}

static bool is_stranger(const Footprint *footprint, const Entry *entry)
{
    const Identity *identity = &entry->storage.identity;
    const TextList *beneath = &entry->storage.beneath;
    const char *const names[] = {entry->path, identity->primary, identity->secondary, identity->attachment};

    /* A weak identity could be that of storage with which it shares no text. */
    bool related = identity->weak || sieve_may_have(&footprint->beneath, identity_key(identity));
    for (size_t i = 0; i < ARRAY_SIZE(names); i++)
        related |= sieve_may_have(&footprint->names, names[i]);
    for (size_t i = 0; i < beneath->count; i++)
        related |= sieve_may_have(&footprint->names, beneath->items[i]);
    return !related;
}

/* Whatever is refused has a reason to be told, and a PV's name that is taken calls for another. */
static bool rows_may_proceed(const Planner *planner, const Footprint *footprint)
{
    for (size_t i = 0; i < planner->row_count; i++) {
        const Row *row = &planner->rows[i];
        const Entry *entry = row->entry;
        _cleanup_free_ char *short_name =
            pv_short_name(entry->name, planner->snapshot->node_name, entry->class->name);
        if (row->display.state != VOLUME_PENDING || sieve_may_have(&footprint->names, short_name) ||
            sieve_may_have(&footprint->names, row->name))
            return false;
    }
    return true;
}

bool plan_shortcut(const Snapshot *snapshot, const Footprint *footprint, Plan *ret)
{
    if (!footprint->valid || snapshot->stop.reason || snapshot->no_ledger.reason)
        return false;

    _cleanup_free_ Entry **newcomers = NULL;
    size_t count = 0;
    for (size_t i = 0; i < snapshot->entry_count; i++) {
        if (!entry_is_newcomer(snapshot->entries[i]))
            continue;
        if (!is_stranger(footprint, snapshot->entries[i]))
            return false;
        *ARRAY_APPEND(newcomers, count) = snapshot->entries[i];
    }

    Snapshot narrow = *snapshot;
    narrow.entries = newcomers;
    narrow.entry_count = count;
    _cleanup_(plan_clear) Plan plan = {.wake = UINT64_MAX};
    _cleanup_(join_clear) Planner planner = {
        .snapshot = &narrow,
        .plan = &plan,
        .rows = xcalloc(count, sizeof(Row)),
        .last_id = snapshot->ledger->last_id,
    };
    join_index(&planner);
    plan_new_entries(&planner);
    if (!rows_may_proceed(&planner, footprint))
        return false;

    *ret = plan;
    plan = (Plan){0};
    return true;
}
