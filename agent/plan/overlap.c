/* Which volumes share bytes. */
#include "agent/plan/planner.h"

static void add(Planner *planner, Overlap overlap, const Identity *identity, const TextList *beneath)
{
    index_add(planner, &planner->taken, identity_key(identity), overlap);
    for (size_t i = 0; i < beneath->count; i++)
        index_add(planner, &planner->above_taken, beneath->items[i], overlap);
}

/* For a record whose storage is absent: whether another disk has the same identifier. Then an equal
 * identifier does not prove an overlap. */
bool has_duplicate(const Planner *planner, const Record *record)
{
    const Identity *identity = &record->identity;
    if (!identity->secondary && identity->size == 0)
        return false;
    bool partition = identity->kind == IDENTITY_PARTITION && record->beneath.count > 0;
    const char *key = partition ? record->beneath.items[0] : identity_key(identity);
    for (const Overlap *overlap = map_get(&planner->entries_by_identifier, key); overlap;
         overlap = overlap->next)
        if (identity_is_duplicate(identity, &overlap->entry->storage.identity))
            return true;

    /* Two absent disks must not be merged either. */
    const Ledger *ledger = planner->snapshot->ledger;
    for (size_t i = 0; identity->kind == IDENTITY_DISK && i < ledger->count; i++)
        if (identity_is_duplicate(identity, &ledger->records[i]->identity))
            return true;
    return false;
}

/* Marks the volume's storage as taken, and also whatever its PV's path leads to now. */
void overlap_add(Planner *planner, Volume *volume)
{
    const Record *record = volume->record;
    if (volume->entry)
        add(planner, (Overlap){.volume = volume}, &volume->entry->storage.identity,
            &volume->entry->storage.beneath);
    else if (record->identity.kind != IDENTITY_NONE && !has_duplicate(planner, record))
        add(planner, (Overlap){.volume = volume}, &record->identity, &record->beneath);

    /* Its place may be unknown only because some other entry is being probed, which must change nothing. */
    bool leads_to_own =
        volume->entry && entry_has_storage(volume->at_path) &&
        identity_compare(&record->identity, &volume->at_path->storage.identity) == IDENTITY_SAME;
    if (record_has_pv(record) && volume->placement != PLACE_HOME && entry_has_storage(volume->at_path) &&
        !leads_to_own)
        add(planner, (Overlap){.volume = volume, .by_path = true}, &volume->at_path->storage.identity,
            &volume->at_path->storage.beneath);
}

static const Overlap *search(const Map *map, const char *key, const Volume *volume, OverlapFilter *filter)
{
    for (const Overlap *overlap = map_get(map, key); overlap; overlap = overlap->next)
        if (overlap->volume != volume && filter(volume, overlap))
            return overlap;
    return NULL;
}

/* Another volume that passes the filter and shares bytes with this one's entry, or else its record. */
const Overlap *overlap_find(const Planner *planner, const Volume *volume, OverlapFilter *filter)
{
    if (!volume->entry && has_duplicate(planner, volume->record))
        return NULL;
    const char *key =
        identity_key(volume->entry ? &volume->entry->storage.identity : &volume->record->identity);
    const TextList *beneath = volume->entry ? &volume->entry->storage.beneath : &volume->record->beneath;

    const Overlap *found = search(&planner->taken, key, volume, filter);
    for (size_t i = 0; !found && i < beneath->count; i++)
        found = search(&planner->taken, beneath->items[i], volume, filter);
    return found ? found : search(&planner->above_taken, key, volume, filter);
}

bool overlap_is_bound(const Volume *volume, const Overlap *other)
{
    return other->volume->pv && other->volume->pv->phase == PHASE_BOUND;
}

static bool is_lost_data(const Volume *volume, const Overlap *other)
{
    return !other->volume->entry && record_is_dirty(other->volume->record);
}

static bool may_be_lost_storage_of(const Volume *volume, const Volume *other)
{
    const Identity *lost = &other->record->identity;
    return (!other->entry || other->entry->reprobing) && lost->kind != IDENTITY_NONE &&
           identity_compare(lost, &volume->entry->storage.identity) != IDENTITY_DIFFERENT;
}

/* A volume that may have the same storage as this one, while it is not yet known whether that is missing and
 * has data. */
const Volume *find_unresolved_duplicate(const Planner *planner, const Volume *volume)
{
    for (size_t i = 0; i < planner->volume_count && planner->volumes[i].record; i++) {
        const Volume *other = &planner->volumes[i];
        bool on_offer = record_has_pv(other->record) && !other->record->used;
        if (other != volume && (on_offer || other->entry) && may_be_lost_storage_of(volume, other))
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

/* Whether new storage might be, or hold part of, used storage that is on record but cannot be found. */
bool overlaps_lost_data(const Planner *planner, const Volume *volume)
{
    const NodeRecord *node = &planner->snapshot->ledger->node;
    const Storage *storage = &volume->entry->storage;
    if (overlap_find(planner, volume, is_lost_data) ||
        (storage->identity.weak && node->unidentified_disk_has_data) ||
        (storage->kind == STORAGE_DEVICE && node->records_lost) || may_overlap_forgotten(planner, storage))
        return true;

    for (size_t i = 0; i < planner->volume_count && planner->volumes[i].record; i++) {
        const Volume *other = &planner->volumes[i];
        if (!other->entry && record_is_dirty(other->record) && may_be_lost_storage_of(volume, other))
            return true;
    }
    return false;
}
