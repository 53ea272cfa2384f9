/* Works out, for each record, where its storage is and which PV is its own. */
#include "agent/plan/planner.h"

#include "agent/model/naming.h"

typedef struct LinkBlock {
    struct LinkBlock *next;
    size_t used;
    Link links[512];
} LinkBlock;

void link_add(Planner *planner, Map *map, const char *key, Link link)
{
    if (!key)
        return;
    if (!planner->links || planner->links->used == ARRAY_SIZE(planner->links->links)) {
        LinkBlock *block = xcalloc(1, sizeof *block);
        block->next = planner->links;
        planner->links = block;
    }
    Link *stored = &planner->links->links[planner->links->used++];
    *stored = link;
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

/* A selector's link, in what has since become a discovery directory. Nobody has chosen that disk. */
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
            link_add(planner, &planner->entries_by_identifier, texts[j], (Link){.entry = entry});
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
    return (entry->carved_from ? 6U : 2U) + (text_equal(entry->path, record->path) ? 2 : 0) +
           text_equal(entry->class->name, record->class_name);
}

static const Entry *find_storage(const Planner *planner, const Record *record)
{
    const Identity *identity = &record->identity;
    const char *const texts[] = {identity->primary, identity->secondary, identity->attachment};
    const Entry *best = NULL;

    for (size_t i = 0; i < ARRAY_SIZE(texts) && !best; i++)
        for (const Link *link = map_get(&planner->entries_by_identifier, texts[i]); link; link = link->next)
            if (identity_compare(identity, &link->entry->storage.identity) == IDENTITY_SAME &&
                (!best || suitability(planner, record, link->entry) >= suitability(planner, record, best)))
                best = link->entry;
    return best;
}

static Placement place(const Planner *planner, const Row *row)
{
    const Record *record = row->record;
    bool our_link = record_has_our_link(planner->snapshot, record);

    if (our_link && row->entry && entry_is_linked(row->entry))
        return PLACE_HOME;
    if (record->identity.kind == IDENTITY_NONE || record_has_pv(record))
        if (!row->at_path || !row->at_path->probed || (our_link && planner->probing))
            return PLACE_UNKNOWN;

    if (entry_has_storage(row->at_path)) {
        IdentityMatch match = identity_compare(&record->identity, &row->at_path->storage.identity);
        if (match == IDENTITY_SAME)
            return row->class || !planner->probing ? PLACE_HOME : PLACE_UNKNOWN;
        if (!row->entry && record_may_use(record, &row->at_path->storage.identity))
            return PLACE_IN_DOUBT;
        /* A link of ours that leads astray is simply removed. */
        if (!our_link)
            return match == IDENTITY_IN_DOUBT && !row->entry ? PLACE_IN_DOUBT : PLACE_REPLACED;
    }
    if (row->entry)
        return PLACE_MOVED;
    return planner->probing ? PLACE_UNKNOWN : PLACE_ABSENT;
}

static const Entry *find_carved_lookalike(const Planner *planner, const Record *record)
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
const Entry *storage_at_path(const Planner *planner, const Row *row)
{
    const Snapshot *snapshot = planner->snapshot;
    const Entry *at_path = row->at_path;
    if (!at_path || entry_has_storage(at_path))
        return at_path;
    if (row->record->state != RECORD_FOREIGN || at_path->storage.finding.verdict != VERDICT_NOT_A_MOUNT)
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
    Row *row = &planner->rows[planner->row_count++];
    *row = (Row){.name = record->name,
                 .class_name = record->class_name,
                 .path = record->path,
                 .record = record,
                 .entry = find_storage(planner, record),
                 .display.claim = record->claim};
    row->at_path = map_get(&planner->entries_by_path, record->path);
    if (row->entry && class_applies(snapshot, row->entry->class))
        row->class = row->entry->class;
    row->placement = place(planner, row);

    const Entry *lookalike =
        record->kind == KIND_POOL_VOLUME && !row->entry ? find_carved_lookalike(planner, record) : NULL;
    if (lookalike) {
        row->at_path = lookalike;
        row->placement = PLACE_IN_DOUBT;
    }

    for (size_t i = 0; i < snapshot->wipe_count; i++)
        if (snapshot->wipes[i]->record_id == record->id)
            row->task = snapshot->wipes[i];

    if (record_has_pv(record)) {
        row->slot = map_get(snapshot->slots, record->name);
        row->pv = row->slot && pv_is_of(row->slot->cached, record) ? row->slot->cached : NULL;
        map_put(&planner->rows_by_pv_name, record->name, row);
        map_put(&planner->rows_by_path, record->path, row);
        if (!row->at_path)
            planner_act(planner, ACTION_TRACK, row);
        if (record->identity.kind == IDENTITY_NONE &&
            (row->placement == PLACE_UNKNOWN || storage_at_path(planner, row)))
            planner->unsettled = true;
        /* Only its path can say which weak disk a PV stands for, or what an adopted one is a part of. */
        bool vague =
            record->identity.weak || (record->identity.kind != IDENTITY_DISK && record->beneath.count == 0);
        if (vague && !row->entry)
            planner->unsettled |= !row->at_path || !row->at_path->probed || row->at_path->reprobing;
    }
    if (row->entry && row->entry->carved_from)
        row->class_name = row->entry->class->name;
}

/* Folds a record without a PV into another of the same storage, keeping the worst that either knows. */
static void merge(Planner *planner, Row *into, Row *row)
{
    const Record *old = row->record;
    Record *record = row_edit(planner, into);

    if (old->cordon > record->cordon)
        row_apply(planner, into, old->cordon == CORDON_ON ? EVENT_CORDONED : EVENT_RETIRED);
    if (old->root_state)
        text_set(&record->root_state, old->root_state);
    if (record->beneath.count == 0)
        record->beneath = text_list_copy(&old->beneath);
    if (record_has_pv(record) && record_is_dirty(old)) {
        record->fallback = record->state == RECORD_CREATING ? RECORD_DIRTY : record->fallback;
        record_meet_data(record, pv_is_of(slot_pv(into->slot), record) ? slot_pv(into->slot) : NULL, old);
    } else if (record_is_dirty(old) || record->state == RECORD_CONDEMNED) {
        row_apply(planner, into, EVENT_RECORDS_MERGED);
    }
    row_drop(planner, row);
    into->merged = row->merged = true;
}

static void register_storage(Planner *planner, Row *row)
{
    const Identity *identity = row->entry ? &row->entry->storage.identity : &row->record->identity;
    if (identity->kind == IDENTITY_NONE || (!row->entry && has_namesake(planner, row->record)))
        return;

    Row *first = map_get(&planner->rows_by_storage, identity_key(identity));
    if (!first)
        map_put(&planner->rows_by_storage, identity_key(identity), row);
    else if (!record_has_pv(row->record) && row->placement != PLACE_UNKNOWN)
        merge(planner, first, row);
}

/* Forgotten storage that has returned, and is known to be dirty, needs only its new record. */
static void drop_superseded(Planner *planner)
{
    const Ledger *ledger = planner->snapshot->ledger;
    for (size_t i = 0; i < ledger->count; i++) {
        const Record *record = ledger->records[i];
        const Row *row =
            record->forgotten ? map_get(&planner->rows_by_storage, identity_key(&record->identity)) : NULL;
        if (row && row->entry && !record_has_pv(row->record) && record_is_dirty(row->record) &&
            !identity_is_namesake(&record->identity, &row->entry->storage.identity))
            row_drop(planner, &(Row){.record = record});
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

    for (size_t i = 0; i < planner->row_count; i++)
        register_storage(planner, &planner->rows[i]);
    drop_superseded(planner);

    for (size_t i = 0; i < planner->row_count; i++) {
        Row *row = &planner->rows[i];
        if (row->placement == PLACE_IN_DOUBT) {
            const char *key = identity_key(&row->at_path->storage.identity);
            if (!map_get(&planner->rows_by_storage, key))
                map_put(&planner->rows_by_storage, key, row);
        }
        if (record_has_pv(row->record) || record_is_dirty(row->record))
            overlap_add(planner, row);
    }
}

void join_clear(Planner *planner)
{
    Map *const maps[] = {&planner->entries_by_path, &planner->entries_by_identifier,
                         &planner->rows_by_pv_name, &planner->rows_by_path,
                         &planner->rows_by_storage, &planner->taken,
                         &planner->above_taken};
    for (size_t i = 0; i < ARRAY_SIZE(maps); i++)
        map_clear(maps[i]);
    while (planner->links) {
        LinkBlock *block = planner->links;
        planner->links = block->next;
        free(block);
    }
    free(planner->rows);
}
