#include "agent/model/pv_slot.h"

#define WATCH_PATIENCE (2 * USEC_PER_SEC)

/* No PV is bound, used by a pod and deleted more quickly. */
#define SHORTEST_TENANCY (5 * USEC_PER_SEC)

PvSlot *slots_obtain(Map *slots, const char *name)
{
    PvSlot *slot = map_get(slots, name);
    if (!slot) {
        slot = xcalloc(1, sizeof *slot);
        slot->name = xstrdup(name);
        map_put(slots, slot->name, slot);
    }
    return slot;
}

void slots_drop(Map *slots, PvSlot *slot)
{
    map_remove(slots, slot->name);
    pv_free(slot->cached);
    pv_free(slot->deleted);
    pv_free(slot->reading.pv);
    free(slot->error);
    free(slot->outside_uid);
    free(slot->name);
    free(slot);
}

void slots_clear(Map *slots)
{
    MAP_FOREACH(PvSlot, slot, slots)
        slots_drop(slots, slot);
    map_clear(slots);
}

void slot_void_reading(PvSlot *slot)
{
    pv_free(slot->reading.pv);
    slot->reading = (Reading){0};
}

static void replace_cached(PvSlot *slot, Pv *pv)
{
    const Pv *old = slot->cached;
    if (pv && old && text_equal(pv->uid, old->uid)) {
        pv->was_claimed |= old->was_claimed;
        pv->seen_reserved |= old->seen_reserved && text_equal(pv->claim, old->claim) &&
                             (!old->claim_uid || text_equal(pv->claim_uid, old->claim_uid));
        pv->cleared_under_delete =
            !pv->claim_uid && (old->claim_uid ? pv->reclaim_delete : old->cleared_under_delete);
    }
    pv_free(slot->cached);
    slot->cached = pv;
    slot->overtaken = true;
    slot->quiet_until = 0;
    slot_void_reading(slot);
}

void slots_begin_list(Map *slots)
{
    MAP_FOREACH(PvSlot, slot, slots)
        slot->listed = false;
}

/* The PV may still exist and not be on record yet. This is enough to record it, and too old to act on. */
static void lose_sight(PvSlot *slot)
{
    Pv *last = take_ptr(&slot->cached);
    replace_cached(slot, NULL);
    slot->reading = (Reading){.valid = true, .pv = last};
}

void slots_end_list(Map *slots)
{
    MAP_FOREACH(PvSlot, slot, slots)
        if (slot->cached && !slot->listed)
            lose_sight(slot);
}

/* A PV that shows up again had only lost its label. */
static void disprove_deletion(PvSlot *slot, const Pv *pv)
{
    if (pv && slot->deleted && text_equal(pv->uid, slot->deleted->uid))
        pv_free(take_ptr(&slot->deleted));
}

void slot_watched(PvSlot *slot, Pv *pv)
{
    disprove_deletion(slot, pv);
    replace_cached(slot, pv);
    slot->listed = true;
}

void slot_watched_deletion(PvSlot *slot, Pv *pv)
{
    replace_cached(slot, pv);
    pv_free(take_ptr(&slot->deleted));

    /* A PV with finalizers cannot go without terminating first, so this one left the watch by its label. */
    if (pv->has_finalizers && !pv->terminating)
        lose_sight(slot);
    else
        slot->deleted = take_ptr(&slot->cached);
}

void slot_begin_call(PvSlot *slot, uint64_t now)
{
    slot->busy = true;
    slot->unpatchable = false;
    slot->overtaken = false;
    slot->call_started = now;
    if (slot->first_call_started == 0)
        slot->first_call_started = now;
}

void slot_begin_create(PvSlot *slot, uint64_t now)
{
    /* "No such PV" from before the create would otherwise read as the new PV having come and gone. */
    slot_void_reading(slot);
    slot_begin_call(slot, now);
    slot->created = CALL_NONE;
    slot->create_started = slot->unused_until = now;
}

void slot_end_read(PvSlot *slot, Pv *pv, uint64_t now)
{
    slot->busy = false;
    slot->read_retry = (Retry){0};
    if (slot->write_retry.failures == 0)
        text_set(&slot->error, NULL);
    if (slot->overtaken) {
        pv_free(pv);
        return;
    }
    if (!pv && slot->created == CALL_UNKNOWN && now - slot->unused_until < SHORTEST_TENANCY)
        slot->unused_until = slot->call_started;
    disprove_deletion(slot, pv);
    slot_void_reading(slot);
    slot->reading = (Reading){.valid = true, .pv = pv, .asked = slot->call_started, .answered = now};
}

void slot_fail_read(PvSlot *slot, const char *error, uint64_t retry_at)
{
    slot->busy = false;
    slot->read_retry = (Retry){slot->read_retry.failures + 1, retry_at};
    text_set(&slot->error, error);
}

void slot_end_write(PvSlot *slot, CallResult result, const char *error, uint64_t now, uint64_t retry_at)
{
    bool was_create = slot->create_started > 0 && slot->created == CALL_NONE;
    bool failed = result == CALL_REFUSED || result == CALL_UNKNOWN;

    slot->busy = false;
    slot_void_reading(slot);
    if (was_create) {
        slot->created = result;
        slot->create_ended = now;
    }
    slot->write_retry = failed ? (Retry){slot->write_retry.failures + 1, retry_at} : (Retry){0};
    text_set(&slot->error, failed ? error : NULL);

    /* Whatever took a new PV's name may be invisible to the watch, so that is no reason to wait for it. */
    if (!failed && !slot->overtaken && !(was_create && result == CALL_CONFLICT))
        slot->quiet_until = now + WATCH_PATIENCE;
}

const Pv *slot_pv(const PvSlot *slot)
{
    if (!slot)
        return NULL;
    return slot->cached ? slot->cached : slot->reading.pv;
}
