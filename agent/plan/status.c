/* Why a volume does not go on, and how that is shown. */
#include "agent/plan/planner.h"

#include <stdio.h>

#include "agent/model/naming.h"

void row_show(Row *row, VolumeState state)
{
    row->display.state = state;
}

static void block(Row *row, VolumeState state, const Reason *reason, const char *message)
{
    row->blocked = true;
    row->display.state = state;
    row->display.reason = reason;
    row->display.message = message;
}

static _printf_(2, 0) const char *keep_message(Planner *planner, const char *format, va_list arguments)
{
    char message[1024];
    vsnprintf(message, sizeof message, format, arguments);
    return planner_keep(planner, xstrdup(message));
}

void row_say(Planner *planner, Row *row, VolumeState state, Why why, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    block(row, state, why_reason(why), keep_message(planner, format, arguments));
    va_end(arguments);
}

void row_skip(Planner *planner, Row *row, Admission admission, Why why, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    block(row, VOLUME_SKIPPED, why_reason(why), keep_message(planner, format, arguments));
    va_end(arguments);
    row->admission = admission;
}

void row_say_finding(Row *row, VolumeState state, const Finding *finding)
{
    block(row, state, verdict_reason(finding->verdict), finding->detail);
    row->blocked_by = finding->verdict;
}

void row_skip_for(Row *row, Admission admission, const Finding *finding)
{
    row_say_finding(row, VOLUME_SKIPPED, finding);
    row->admission = admission;
}

void row_say_call_failed(Planner *planner, Row *row, CallPurpose purpose, Why why, const char *error)
{
    if (purpose == FOR_STEP || (purpose == FOR_UPKEEP && !row->blocked))
        row_say(planner, row, purpose == FOR_STEP ? VOLUME_WAITING : row->display.state, why, "%s", error);
}

bool require_no_obstacle(Row *row, const Obstacle *obstacle)
{
    if (!obstacle->reason)
        return true;

    bool passing =
        obstacle->reason == why_reason(WHY_STARTING) || obstacle->reason == why_reason(WHY_STOPPING);
    block(row, passing ? VOLUME_PENDING : VOLUME_WAITING, obstacle->reason, obstacle->message);
    return false;
}

/* True if the storage may yet turn up, so that a Warning now could be a false alarm. */
static bool say_if_awaited(Planner *planner, Row *row)
{
    const Snapshot *snapshot = planner->snapshot;
    if (row->placement != PLACE_ABSENT && row->placement != PLACE_MOVED)
        return false;
    if (snapshot->now < BOOT_TIME) {
        row_say(planner, row, VOLUME_PENDING, WHY_BOOTING,
                "the node has just started, and %s is not there yet", row->record->path);
        planner_wake(planner, BOOT_TIME);
        return true;
    }

    bool sought = row->record->claim_uid && row->at_path && record_has_our_link(snapshot, row->record);
    if (!sought || snapshot->now >= row->at_path->changed + DISK_FINDING_TIME)
        return false;
    row_show(row, VOLUME_PENDING);
    planner_wake(planner, row->at_path->changed + DISK_FINDING_TIME);
    return true;
}

/* For a row whose storage is not in good order at its path. */
void row_say_misplaced(Planner *planner, Row *row, VolumeState state)
{
    const char *path = row->record->path;
    const char *detail = row->at_path ? row->at_path->storage.finding.detail : NULL;

    if (say_if_awaited(planner, row))
        return;

    switch (row->placement) {
    case PLACE_UNKNOWN:
        break;
    case PLACE_HOME:
        row_say_finding(row, state, &row->entry->storage.finding);
        break;
    case PLACE_MOVED:
        row_say(planner, row, state, WHY_STORAGE_MOVED, "the storage is at %s, and no longer at %s",
                row->entry->local_path, path);
        break;
    case PLACE_IN_DOUBT:
        row_say(planner, row, state, WHY_IDENTITY_IN_DOUBT,
                "nothing proves that %s still leads to the storage that was offered", path);
        break;
    case PLACE_REPLACED:
        row_say(planner, row, state, WHY_STORAGE_REPLACED, "%s now leads to other storage", path);
        break;
    case PLACE_ABSENT:
        if (row->at_path && row->at_path->storage.finding.verdict == VERDICT_FILESYSTEM_FAILED)
            row_say_finding(row, state, &row->at_path->storage.finding);
        else
            row_say(planner, row, state, WHY_STORAGE_MISSING, "the storage of %s is gone%s%s", path,
                    detail ? ": " : "", detail ? detail : "");
        break;
    }
}

static VolumeMode intended_mode(const Row *row)
{
    if (!row->record || (row->class && !record_has_pv(row->record)))
        return entry_volume_mode(row->entry);
    return row->class ? row->class->volume_mode : VOLUME_MODE_FILESYSTEM;
}

VolumeStatus row_status(const Planner *planner, const Row *row)
{
    const Record *record = row->record;
    const Display *display = &row->display;
    const Storage *storage = row_storage(row);
    const Pv *pv = record && pv_is_of(slot_pv(row->slot), record) ? slot_pv(row->slot) : NULL;
    uint64_t capacity = storage ? pv_capacity(storage->size) : 0;

    return (VolumeStatus){
        .name = row->name,
        .class_name = row->class_name,
        .path = row->path,
        .volume_mode = pv ? pv->mode : intended_mode(row),
        .state = display->state,
        .reason = display->reason,
        .message = display->message,
        .claim = display->claim,
        .identity = row_identity(row),
        .storage = storage,
        .last_serial = record ? record->serial : NULL,
        .last_slot = record ? record->slot : NULL,
        /* A pool's volumes are listed too, so only what is free counts as its own. */
        .capacity = display->pool.present ? display->pool.available
                    : pv                  ? pv->capacity
                                          : capacity,
        .has_pv =
            record_has_pv(record) && record->state != RECORD_CREATING && row->admission != ADMISSION_EXCLUDED,
        .cordoned = planner->snapshot->ledger->node.cordon != CORDON_NONE ||
                    (record && record->cordon != CORDON_NONE),
        .wipe = display->progress,
        .pool = display->pool,
    };
}
