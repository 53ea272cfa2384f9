/* Works out, for each record, where its storage is and which PV is its own. */
#include "agent/plan/planner.h"

#include "agent/model/naming.h"

typedef struct OverlapBlock {
    struct OverlapBlock *next;
    size_t used;
    Overlap overlaps[512];
} OverlapBlock;

void index_add(Planner *planner, Map *map, const char *key, Overlap overlap)
{
    if (!key)
        return;
    if (!planner->overlaps || planner->overlaps->used == ARRAY_SIZE(planner->overlaps->overlaps)) {
        OverlapBlock *block = xcalloc(1, sizeof *block);
        block->next = planner->overlaps;
        planner->overlaps = block;
    }
    Overlap *stored = &planner->overlaps->overlaps[planner->overlaps->used++];
    *stored = overlap;
    stored->next = map_put(map, key, stored);
}

bool class_applies(const Snapshot *snapshot, const ClassConfig *class)
{
    for (size_t i = 0; class && !snapshot->dry_run && i < class->node_selector.count; i++) {
        const Label *wanted = &class->node_selector.items[i];
        if (!text_equal(labels_get(&snapshot->node->labels, wanted->key), wanted->value))
            return false;
    }
    return class != NULL;
}

bool path_is_our_link(const Snapshot *snapshot, const char *path)
{
    for (size_t i = 0; i < snapshot->link_dirs->count; i++)
        if (path_below(path, snapshot->link_dirs->items[i]))
            return true;
    return false;
}

bool record_has_our_link(const Snapshot *snapshot, const Record *record)
{
    return path_is_our_link(snapshot, record->path) || is_link_name_of(record->path, &record->identity) ||
           (record->kind == KIND_POOL_VOLUME && record->identity.kind != IDENTITY_NONE &&
            record->identity.kind != IDENTITY_FILESYSTEM);
}

/* A link that we made for a selector, in a directory that is now a discovery directory. Nobody put that disk
 * there. */
bool entry_is_leftover_link(const Entry *entry)
{
    return entry->origin == ORIGIN_DIRECTORY && is_link_name_of(entry->path, &entry->storage.identity);
}

bool pv_is_of(const Pv *pv, const Record *record)
{
    if (record->state == RECORD_CREATING)
        return pv && text_equal(pv->offer, record->offer);
    return pv && text_equal(pv->uid, record->pv_uid);
}

void join_index(Planner *planner)
{
    const Snapshot *snapshot = planner->snapshot;
    planner->probing = !snapshot->listed;

    for (size_t i = 0; i < snapshot->entry_count; i++) {
        Entry *entry = snapshot->entries[i];
        planner->probing |= !entry->probed;
        if (!entry_is_linked(entry)) {
            const Entry *known = map_get(&planner->entries_by_path, entry->path);
            if (!known || (!class_applies(snapshot, known->class) && entry->class))
                map_put(&planner->entries_by_path, entry->path, entry);
        }
        if (!entry_has_storage(entry))
            continue;

        const Identity *identity = &entry->storage.identity;
        const char *const texts[] = {identity->primary, identity->secondary, identity->attachment};
        for (size_t j = 0; j < ARRAY_SIZE(texts); j++)
            index_add(planner, &planner->entries_by_identifier, texts[j], (Overlap){.entry = entry});
    }

    planner->calls = snapshot->calls;
    for (size_t i = 0; i < snapshot->wipe_count; i++)
        planner->wipes += snapshot->wipes[i]->running;
}

/* Several entries may lead to one piece of storage. The one that the record came from suits it best. */
static unsigned suitability(const Planner *planner, const Record *record, const Entry *entry)
{
    if (!class_applies(planner->snapshot, entry->class))
        return 1;
    return (entry->from_pool ? 6U : 2U) + (text_equal(entry->path, record->path) ? 2 : 0) +
           text_equal(entry->class->name, record->class_name);
}

static const Entry *find_storage(const Planner *planner, const Record *record)
{
    const Identity *identity = &record->identity;
    const char *const texts[] = {identity->primary, identity->secondary, identity->attachment};
    const Entry *best = NULL;

    for (size_t i = 0; i < ARRAY_SIZE(texts) && !best; i++)
        for (const Overlap *overlap = map_get(&planner->entries_by_identifier, texts[i]); overlap;
             overlap = overlap->next)
            if (identity_compare(identity, &overlap->entry->storage.identity) == IDENTITY_SAME &&
                (!best || suitability(planner, record, overlap->entry) >= suitability(planner, record, best)))
                best = overlap->entry;
    return best;
}

static Placement place(const Planner *planner, const Volume *volume)
{
    const Record *record = volume->record;
    bool our_link = record_has_our_link(planner->snapshot, record);

    if (our_link && volume->entry && entry_is_linked(volume->entry))
        return PLACE_HOME;
    if (record->identity.kind == IDENTITY_NONE || record_has_pv(record))
        if (!volume->at_path || !volume->at_path->probed || (our_link && planner->probing))
            return PLACE_UNKNOWN;

    if (entry_has_storage(volume->at_path)) {
        IdentityMatch match = identity_compare(&record->identity, &volume->at_path->storage.identity);
        if (match == IDENTITY_SAME)
            return volume->class || !planner->probing ? PLACE_HOME : PLACE_UNKNOWN;
        if (!volume->entry && record_may_use(record, &volume->at_path->storage.identity))
            return PLACE_IN_DOUBT;
        /* A link of ours that points to other storage is simply removed. */
        if (!our_link)
            return match == IDENTITY_IN_DOUBT && !volume->entry ? PLACE_IN_DOUBT : PLACE_REPLACED;
    }
    if (volume->entry)
        return PLACE_MOVED;
    return planner->probing ? PLACE_UNKNOWN : PLACE_ABSENT;
}

static const Entry *find_pool_volume_by_uuid(const Planner *planner, const Record *record)
{
    const Snapshot *snapshot = planner->snapshot;
    const Entry *found = NULL;
    for (size_t i = 0; snapshot->listed && i < snapshot->entry_count; i++) {
        const Entry *entry = snapshot->entries[i];
        if (!entry->linked || !text_equal(entry->name, record->name))
            continue;
        if (found)
            return NULL; /* the disk was cloned */
        found = entry;
    }
    return entry_has_storage(found) && record_may_use(record, &found->storage.identity) ? found : NULL;
}

/* The storage that a PV without an identity stands for, or NULL. Someone else's may be for a plain directory,
 * and then counts for the whole volume around that. */
const Entry *storage_at_path(const Planner *planner, const Volume *volume)
{
    const Snapshot *snapshot = planner->snapshot;
    const Entry *at_path = volume->at_path;
    if (!at_path || entry_has_storage(at_path))
        return at_path;
    if (volume->record->state != RECORD_FOREIGN || at_path->storage.finding.verdict != VERDICT_NOT_A_MOUNT)
        return NULL;

    const Entry *around = NULL;
    for (size_t i = 0; i < snapshot->entry_count; i++) {
        const Entry *entry = snapshot->entries[i];
        const char *root = entry_has_storage(entry) ? entry->storage.target : NULL;
        if (root && entry->origin != ORIGIN_RECORD && path_below(at_path->storage.target, root) &&
            (!around || path_below(root, around->storage.target)))
            around = entry;
    }
    return around;
}

static void join_record(Planner *planner, const Record *record)
{
    const Snapshot *snapshot = planner->snapshot;
    Volume *volume = &planner->volumes[planner->volume_count++];
    *volume = (Volume){.name = record->name,
                       .class_name = record->class_name,
                       .path = record->path,
                       .record = record,
                       .entry = find_storage(planner, record),
                       .display.claim = record->claim};
    volume->at_path = map_get(&planner->entries_by_path, record->path);
    if (volume->entry && class_applies(snapshot, volume->entry->class))
        volume->class = volume->entry->class;
    volume->placement = place(planner, volume);

    const Entry *same_uuid =
        record->kind == KIND_POOL_VOLUME && !volume->entry ? find_pool_volume_by_uuid(planner, record) : NULL;
    if (same_uuid) {
        volume->at_path = same_uuid;
        volume->placement = PLACE_IN_DOUBT;
    }

    for (size_t i = 0; i < snapshot->wipe_count; i++)
        if (snapshot->wipes[i]->record_id == record->id)
            volume->task = snapshot->wipes[i];

    if (record_has_pv(record)) {
        volume->tracker = map_get(snapshot->trackers, record->name);
        volume->pv =
            volume->tracker && pv_is_of(volume->tracker->cached, record) ? volume->tracker->cached : NULL;
        map_put(&planner->volumes_by_pv_name, record->name, volume);
        map_put(&planner->volumes_by_path, record->path, volume);
        if (!volume->at_path)
            planner_act(planner, ACTION_TRACK, volume);
        if (record->identity.kind == IDENTITY_NONE &&
            (volume->placement == PLACE_UNKNOWN || storage_at_path(planner, volume)))
            planner->unsettled = true;
        /* Only the path tells which weak disk a PV means, or what an adopted PV's storage is part of. */
        bool vague =
            record->identity.weak || (record->identity.kind != IDENTITY_DISK && record->beneath.count == 0);
        if (vague && !volume->entry)
            planner->unsettled |= !volume->at_path || !volume->at_path->probed || volume->at_path->reprobing;
    }
    if (volume->entry && volume->entry->from_pool)
        volume->class_name = volume->entry->class->name;
}

/* Merges a record without a PV into another of the same storage, and keeps the more cautious value of each
 * field. */
static void merge(Planner *planner, Volume *into, Volume *volume)
{
    const Record *old = volume->record;
    Record *record = volume_edit(planner, into);

    if (old->cordon > record->cordon)
        volume_apply(planner, into, old->cordon == CORDON_ON ? EVENT_CORDONED : EVENT_RETIRED);
    if (old->root_state)
        text_set(&record->root_state, old->root_state);
    if (record->beneath.count == 0)
        record->beneath = text_list_copy(&old->beneath);
    if (record_has_pv(record) && record_is_dirty(old)) {
        record->fallback = record->state == RECORD_CREATING ? RECORD_DIRTY : record->fallback;
        record_meet_data(record,
                         pv_is_of(tracker_pv(into->tracker), record) ? tracker_pv(into->tracker) : NULL, old);
    } else if (record_is_dirty(old) || record->state == RECORD_WIPE_ORDERED) {
        volume_apply(planner, into, EVENT_RECORDS_MERGED);
    }
    volume_drop(planner, volume);
    into->merged = volume->merged = true;
}

static void register_storage(Planner *planner, Volume *volume)
{
    const Identity *identity = volume->entry ? &volume->entry->storage.identity : &volume->record->identity;
    if (identity->kind == IDENTITY_NONE || (!volume->entry && has_duplicate(planner, volume->record)))
        return;

    Volume *first = map_get(&planner->volumes_by_storage, identity_key(identity));
    if (!first)
        map_put(&planner->volumes_by_storage, identity_key(identity), volume);
    else if (!record_has_pv(volume->record) && volume->placement != PLACE_UNKNOWN)
        merge(planner, first, volume);
}

/* Forgotten storage that has returned, and is known to be dirty, needs only its new record. */
static void drop_superseded(Planner *planner)
{
    const Ledger *ledger = planner->snapshot->ledger;
    for (size_t i = 0; i < ledger->count; i++) {
        const Record *record = ledger->records[i];
        const Volume *volume =
            record->forgotten ? map_get(&planner->volumes_by_storage, identity_key(&record->identity)) : NULL;
        if (volume && volume->entry && !record_has_pv(volume->record) && record_is_dirty(volume->record) &&
            !identity_is_duplicate(&record->identity, &volume->entry->storage.identity))
            volume_drop(planner, &(Volume){.record = record});
    }
}

void join_records(Planner *planner)
{
    const Ledger *ledger = planner->snapshot->ledger;
    for (size_t i = 0; i < ledger->count; i++)
        if (record_has_pv(ledger->records[i]))
            join_record(planner, ledger->records[i]);
    for (size_t i = 0; i < ledger->count; i++)
        if (!record_has_pv(ledger->records[i]) && !ledger->records[i]->forgotten)
            join_record(planner, ledger->records[i]);

    for (size_t i = 0; i < planner->volume_count; i++)
        register_storage(planner, &planner->volumes[i]);
    drop_superseded(planner);

    for (size_t i = 0; i < planner->volume_count; i++) {
        Volume *volume = &planner->volumes[i];
        if (volume->placement == PLACE_IN_DOUBT) {
            const char *key = identity_key(&volume->at_path->storage.identity);
            if (!map_get(&planner->volumes_by_storage, key))
                map_put(&planner->volumes_by_storage, key, volume);
        }
        if (record_has_pv(volume->record) || record_is_dirty(volume->record))
            overlap_add(planner, volume);
    }
}

void join_clear(Planner *planner)
{
    Map *const maps[] = {&planner->entries_by_path,    &planner->entries_by_identifier,
                         &planner->volumes_by_pv_name, &planner->volumes_by_path,
                         &planner->volumes_by_storage, &planner->taken,
                         &planner->above_taken};
    for (size_t i = 0; i < ARRAY_SIZE(maps); i++)
        map_clear(maps[i]);
    while (planner->overlaps) {
        OverlapBlock *block = planner->overlaps;
        planner->overlaps = block->next;
        free(block);
    }
    free(planner->volumes);
}
