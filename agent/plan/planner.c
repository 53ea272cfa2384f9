/* The small steps that every part of the planner is made of. */
#include "agent/plan/dynamic.h"

#include <stdarg.h>
#include <stdio.h>

const char *planner_keep(Planner *planner, char *text)
{
    TextList *texts = &planner->plan->texts;
    return *ARRAY_APPEND(texts->items, texts->count) = text;
}

void planner_wake(Planner *planner, uint64_t time)
{
    if (time > planner->snapshot->now && time < planner->plan->wake)
        planner->plan->wake = time;
}

Action *planner_act(Planner *planner, ActionKind kind, const Row *row)
{
    Action *action = ARRAY_APPEND(planner->plan->actions, planner->plan->action_count);
    if (row)
        *action = (Action){.name = row->status.name,
                           .record = row->record,
                           .entry = row->entry,
                           .class = row->class,
                           .pv = row->pv};
    action->kind = kind;
    return action;
}

/* The row's record as it will be stored. A row without one gets one for its entry. */
Record *row_edit(Planner *planner, Row *row)
{
    if (row->edited)
        return row->edited;

    LedgerChange *change = &planner->plan->change;
    row->edited = row->record ? record_copy(row->record) : xcalloc(1, sizeof(Record));
    *ARRAY_APPEND(change->puts, change->put_count) = row->edited;
    if (row->record)
        return row->edited;

    row->edited->id = ++planner->last_id;
    row->edited->name = xstrdup(row->status.name);
    row->edited->class_name = xstrdup(row->status.class_name);
    row->edited->path = xstrdup(row->status.path);
    row->edited->carved = row->entry && row->entry->carved_from;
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
    row->hidden = true;
}

/* The record stays, out of sight, since the storage may return with its data. */
void row_forget(Planner *planner, Row *row)
{
    row_set_state(planner, row, RECORD_DIRTY);
    row->edited->forgotten = row->hidden = true;
    row->edited->cordon = CORDON_NONE;
}

void row_set_state(Planner *planner, Row *row, RecordState state)
{
    Record *record = row_edit(planner, row);
    record->state = state;
    if (state != RECORD_WIPING && state != RECORD_CONDEMNED)
        record->position = (WipePosition){0};
    if (record_has_pv(record))
        return;

    if (record_is_dirty(record))
        record->proof = state == RECORD_KEPT ? PROOF_AS_IS : PROOF_NONE;
    if (record_is_dirty(record) && state != RECORD_CONDEMNED)
        record->fingerprint = (Fingerprint){0};
    record->hold = HOLD_NONE;
    text_set(&record->hold_cause, NULL);
    text_set(&record->pv_uid, NULL);
    text_set(&record->claim_uid, NULL);
    record->used = record_is_dirty(record);
    record->vouched = false;
    if (state != RECORD_CONDEMNED)
        record->order = ORDER_NONE;
    if (state != RECORD_KEPT)
        text_set(&record->reserved_for, NULL);
}

/* As row_set_state(), and `retire --wipe` orders no further wipe. */
void row_spare(Planner *planner, Row *row, RecordState state)
{
    row_set_state(planner, row, state);
    if (row->edited->cordon == CORDON_RETIRE_WIPE)
        row->edited->cordon = CORDON_RETIRE;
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
    if (other && (record->state == RECORD_WIPING || record->state == RECORD_WIPED))
        record->state = RECORD_PUBLISHED;
    else if (other && record->state == RECORD_CLEAN)
        record->state = RECORD_SUSPECT;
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
        record->state = record->state == RECORD_CLEAN ? RECORD_FREE : record->state;
    }

    /* A twin that has left may come back in its place. */
    bool weak = record->identity.weak || storage->identity.weak;
    identity_clear(&record->identity);
    record->identity = identity_copy(&storage->identity);
    record->identity.weak = weak;
    text_list_clear(&record->beneath);
    record->beneath = text_list_copy(&storage->beneath);
    text_set(&record->serial, storage->serial);
    text_set(&record->slot, storage->slot);
}

void row_say(Planner *planner, Row *row, VolumeState state, Why why, const char *format, ...)
{
    char message[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);

    row->status.state = state;
    row->status.reason = why_reason(why);
    row->status.message = planner_keep(planner, xstrdup(message));
}

void row_say_finding(Row *row, VolumeState state, const Finding *finding)
{
    row->status.state = state;
    row->status.reason = verdict_reason(finding->verdict);
    row->status.message = finding->detail;
}

bool row_is_stopped_by(Row *row, const Obstacle *obstacle)
{
    if (!obstacle->reason)
        return false;

    bool passing =
        obstacle->reason == why_reason(WHY_STARTING) || obstacle->reason == why_reason(WHY_STOPPING);
    row->status.state = passing ? VOLUME_PENDING : VOLUME_WAITING;
    row->status.reason = obstacle->reason;
    row->status.message = obstacle->message;
    return true;
}

Cordon row_cordon(const Planner *planner, const Row *row)
{
    Cordon node = planner->snapshot->ledger->node.cordon;
    const Row *pool = row->entry && row->entry->carved_from ? pool_row_of(planner, row->entry) : NULL;
    if (pool && pool->record && pool->record->cordon > node)
        node = pool->record->cordon == CORDON_ON ? CORDON_ON : CORDON_RETIRE;
    return row->record && row->record->cordon > node ? row->record->cordon : node;
}
