/* The small steps that every part of the planner is made of. */
#include "agent/plan/dynamic.h"

const char *planner_keep(Planner *planner, char *text)
{
    TextList *texts = &planner->plan->texts;
    return *ARRAY_APPEND(texts->items, texts->count) = text;
}

void planner_wake(Planner *planner, uint64_t time)
{
    planner->activity += time > planner->snapshot->now && time != UINT64_MAX;
    if (time > planner->snapshot->now && time < planner->plan->wake)
        planner->plan->wake = time;
}

Action *planner_act(Planner *planner, ActionKind kind, const Row *row)
{
    Action *action = ARRAY_APPEND(planner->plan->actions, planner->plan->action_count);
    if (row)
        *action = (Action){.name = row->name,
                           .record = row->record,
                           .entry = row->entry,
                           .class = row->class,
                           .pv = row->pv};
    action->kind = kind;
    planner->activity++;
    return action;
}

void row_plan(Planner *planner, Row *row, void (*step)(Planner *planner, Row *row))
{
    size_t before = planner->activity;
    step(planner, row);
    row->active = planner->activity != before;
}

/* The row's record as it will be stored. A row without one gets one for its entry. */
Record *row_edit(Planner *planner, Row *row)
{
    if (row->edited)
        return row->edited;

    LedgerChange *change = &planner->plan->change;
    const Record first = {.kind = row->entry && row->entry->carved_from ? KIND_POOL_VOLUME : KIND_STATIC};
    row->edited = record_copy(row->record ? row->record : &first);
    *ARRAY_APPEND(change->puts, change->put_count) = row->edited;
    if (row->record)
        return row->edited;

    row->edited->id = ++planner->last_id;
    row->edited->name = xstrdup(row->name);
    row->edited->class_name = xstrdup(row->class_name);
    row->edited->path = xstrdup(row->path);
    if (row->entry)
        row_pin(planner, row, &row->entry->storage);
    return row->edited;
}

/* The node's own record as it will be stored. */
NodeRecord *node_edit(Planner *planner)
{
    LedgerChange *change = &planner->plan->change;
    if (!change->sets_node)
        change->node = planner->snapshot->ledger->node;
    change->sets_node = true;
    return &change->node;
}

void row_drop(Planner *planner, Row *row)
{
    LedgerChange *change = &planner->plan->change;
    *ARRAY_APPEND(change->drops, change->drop_count) = row->record->id;
    row->dropped = true;
}

void row_apply(Planner *planner, Row *row, RecordEvent event)
{
    Record *record = row_edit(planner, row);
    if (!record_apply(record, event))
        planner->plan->defect = planner_keep(
            planner, xasprintf("internal error: the event \"%s\" does not apply to %s, whose record is %s; "
                               "please report this",
                               record_event_names[event], record->name, record_state_names[record->state]));
}

/* The record stays, out of sight, since the storage may return with its data. */
void row_forget(Planner *planner, Row *row)
{
    row_apply(planner, row, EVENT_FORGOTTEN);
    row->dropped = true;
}

/* Makes the record name this storage. */
void row_pin(Planner *planner, Row *row, const Storage *storage)
{
    Record *record = row_edit(planner, row);
    bool other = record->identity.kind != IDENTITY_NONE &&
                 identity_compare(&record->identity, &storage->identity) != IDENTITY_SAME;

    /* The storage that it named until now may still turn up, with its data and no record. */
    if (other && record_is_dirty(record))
        node_edit(planner)->weak_data_adrift = true;

    /* A wipe of that storage says nothing about this one. */
    if (other &&
        (record->state == RECORD_WIPING || record->state == RECORD_WIPED || record->state == RECORD_CLEAN))
        row_apply(planner, row, EVENT_WIPE_VOIDED);
    if (other) {
        record->proof = PROOF_NONE;
        record->fingerprint = (Fingerprint){0};
    }

    /* Anyone could have written to it while it was detached. */
    if (!text_equal(record->identity.attachment, storage->identity.attachment)) {
        if (other || record->position.offset == 0)
            record->position = (WipePosition){0};
        else
            record->position.size = WIPE_SIZE_VOID;
        record->fingerprint.written = 0; /* the kernel counts anew */
        if (record->state == RECORD_CLEAN)
            row_apply(planner, row, EVENT_NOT_OFFERED);
    }

    /* Stays weak: a disk with the same serial may be plugged in again. */
    bool weak = record->identity.weak || storage->identity.weak;
    identity_clear(&record->identity);
    record->identity = identity_copy(&storage->identity);
    record->identity.weak = weak;
    text_list_clear(&record->beneath);
    record->beneath = text_list_copy(&storage->beneath);
    text_set(&record->serial, storage->serial);
    text_set(&record->slot, storage->slot);
}

/* The strictest of the node's, its own, and those of the pool disks that it lies on. */
Cordon row_cordon(const Planner *planner, const Row *row)
{
    Cordon cordon = planner->snapshot->ledger->node.cordon;
    const TextList *beneath = row->entry && row->entry->carved_from ? &row->entry->storage.beneath : NULL;
    for (size_t i = 0; beneath && i < beneath->count; i++) {
        const Row *pool = map_get(&planner->rows_by_storage, beneath->items[i]);
        if (pool && pool->entry && pool->entry->pool && pool->record && pool->record->cordon > cordon)
            cordon = pool->record->cordon == CORDON_ON ? CORDON_ON : CORDON_RETIRE;
    }
    return row->record && row->record->cordon > cordon ? row->record->cordon : cordon;
}

/* As recorded, else as found. NULL if neither is known. */
const Identity *row_identity(const Row *row)
{
    if (row->record)
        return row->record->identity.kind == IDENTITY_NONE ? NULL : &row->record->identity;
    return entry_has_storage(row->entry) ? &row->entry->storage.identity : NULL;
}

/* The storage that an order would act on, or NULL if it is not there. */
const Storage *row_storage(const Row *row)
{
    const Entry *entry = row->placement == PLACE_IN_DOUBT ? row->at_path : row->entry;
    return entry && (row->record || entry_has_storage(entry)) ? &entry->storage : NULL;
}
