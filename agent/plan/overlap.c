/* Which volumes share bytes. */
#include "agent/plan/planner.h"

static void add(Planner *planner, Link link, const Identity *identity, const TextList *beneath)
{
    link_add(planner, &planner->taken, identity_key(identity), link);
    for (size_t i = 0; i < beneath->count; i++)
        link_add(planner, &planner->above_taken, beneath->items[i], link);
}

/* For a record whose storage is absent: whether another disk has its disk's key, which then proves no
 * overlap. */
bool has_namesake(const Planner *planner, const Record *record)
{
    const Identity *identity = &record->identity;
    if (!identity->secondary && identity->size == 0)
        return false;
    bool partition = identity->kind == IDENTITY_PARTITION && record->beneath.count > 0;
    const char *key = partition ? record->beneath.items[0] : identity_key(identity);
    for (const Link *link = map_get(&planner->entries_by_identifier, key); link; link = link->next)
        if (identity_is_namesake(identity, &link->entry->storage.identity))
            return true;

    /* Two absent disks must not be merged either. */
    const Ledger *ledger = planner->snapshot->ledger;
    for (size_t i = 0; identity->kind == IDENTITY_DISK && i < ledger->count; i++)
        if (identity_is_namesake(identity, &ledger->records[i]->identity))
            return true;
    return false;
}

/* Marks the row's storage as spoken for, along with whatever its PV's path leads to now. */
void overlap_add(Planner *planner, Row *row)
{
    const Record *record = row->record;
    if (row->entry)
        add(planner, (Link){.row = row}, &row->entry->storage.identity, &row->entry->storage.beneath);
    else if (record->identity.kind != IDENTITY_NONE && !has_namesake(planner, record))
        add(planner, (Link){.row = row}, &record->identity, &record->beneath);

    if (record_has_pv(record) && row->placement != PLACE_HOME && entry_has_storage(row->at_path))
        add(planner, (Link){.row = row, .by_path = true}, &row->at_path->storage.identity,
            &row->at_path->storage.beneath);
}

static const Link *search(const Map *map, const char *key, const Row *row, OverlapFilter *filter)
{
    for (const Link *link = map_get(map, key); link; link = link->next)
        if (link->row != row && filter(row, link))
            return link;
    return NULL;
}

/* Another row that passes the filter and shares bytes with this one's entry, or else its record. */
const Link *overlap_find(const Planner *planner, const Row *row, OverlapFilter *filter)
{
    if (!row->entry && has_namesake(planner, row->record))
        return NULL;
    const char *key = identity_key(row->entry ? &row->entry->storage.identity : &row->record->identity);
    const TextList *beneath = row->entry ? &row->entry->storage.beneath : &row->record->beneath;

    const Link *found = search(&planner->taken, key, row, filter);
    for (size_t i = 0; !found && i < beneath->count; i++)
        found = search(&planner->taken, beneath->items[i], row, filter);
    return found ? found : search(&planner->above_taken, key, row, filter);
}

bool link_is_bound(const Row *row, const Link *other)
{
    return other->row->pv && other->row->pv->phase == PHASE_BOUND;
}

static bool is_lost_data(const Row *row, const Link *other)
{
    return !other->row->entry && record_is_dirty(other->row->record);
}

static bool may_be_lost_storage_of(const Row *row, const Row *other)
{
    const Identity *lost = &other->record->identity;
    return (!other->entry || other->entry->reprobing) && lost->kind != IDENTITY_NONE &&
           identity_compare(lost, &row->entry->storage.identity) != IDENTITY_DIFFERENT;
}

/* A row whose storage this one might be, and of which it is too early to say whether it is lost and
 * used. */
const Row *lookalike_in_suspense(const Planner *planner, const Row *row)
{
    for (size_t i = 0; i < planner->row_count && planner->rows[i].record; i++) {
        const Row *other = &planner->rows[i];
        bool on_offer = record_has_pv(other->record) && !other->record->used;
        if (other != row && (on_offer || other->entry) && may_be_lost_storage_of(row, other))
            return other;
    }
    return NULL;
}

static bool may_overlap_forgotten(const Planner *planner, const Storage *storage)
{
    const Ledger *ledger = planner->snapshot->ledger;
    for (size_t i = 0; i < ledger->count; i++) {
        const Record *record = ledger->records[i];
        if (record->forgotten &&
            (identity_compare(&record->identity, &storage->identity) != IDENTITY_DIFFERENT ||
             text_list_contains(&record->beneath, identity_key(&storage->identity)) ||
             text_list_contains(&storage->beneath, identity_key(&record->identity))))
            return true;
    }
    return false;
}

/* Whether a newcomer might be, or hold part of, used storage that is on record but cannot be found. */
bool overlaps_lost_data(const Planner *planner, const Row *row)
{
    const NodeRecord *node = &planner->snapshot->ledger->node;
    const Storage *storage = &row->entry->storage;
    if (overlap_find(planner, row, is_lost_data) || (storage->identity.weak && node->weak_data_adrift) ||
        (storage->kind == STORAGE_DEVICE && node->records_lost) || may_overlap_forgotten(planner, storage))
        return true;

    for (size_t i = 0; i < planner->row_count && planner->rows[i].record; i++) {
        const Row *other = &planner->rows[i];
        if (!other->entry && record_is_dirty(other->record) && may_be_lost_storage_of(row, other))
            return true;
    }
    return false;
}
