#include "agent/node/storage/inventory.h"

#include <fnmatch.h>
#include <string.h>

#include "agent/model/naming.h"
#include "agent/node/storage/lister.h"
#include "agent/node/storage/live_pool.h"

/* Where entries come from: one class's directory, or the devices for all selectors. */
typedef struct Source {
    Lister lister;
    const ClassConfig *class; /* NULL for the devices */
    size_t entry_count;
    char *mounted; /* as in ListerResult */
} Source;

struct Inventory {
    EntryContext context;
    PoolList pools;
    char *state_dir;
    const Config *config;
    Source *sources;
    size_t source_count;
    Entry **entries; /* each is a LiveEntry; sorted by origin, class and local path */
    size_t entry_count;
    Entry **described; /* with the pools' volumes, as entry_compare() sorts them */
    TextList link_dirs;
    TextList watches;
    TextList watch_errors;
    TextList absent_groups; /* a sentence for each */
};

static int compare_entry(const LiveEntry *live, EntryOrigin origin, const char *class_name,
                         const char *local_path)
{
    if (live->entry.origin != origin)
        return live->entry.origin < origin ? -1 : 1;
    int order = strcmp(live->class_name, class_name);
    return order != 0 ? order : strcmp(live->entry.local_path, local_path);
}

static LiveEntry *entry_at(const Inventory *inventory, size_t index)
{
    return live_entry_of(inventory->entries[index]);
}

/* Where such an entry is, or would go. */
static size_t position_of(const Inventory *inventory, EntryOrigin origin, const char *class_name,
                          const char *local_path)
{
    size_t low = 0;
    for (size_t high = inventory->entry_count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (compare_entry(entry_at(inventory, middle), origin, class_name, local_path) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static char *link_dir_of(const Inventory *inventory, const ClassConfig *class)
{
    return class->host_dir ? xstrdup(class->host_dir)
                           : xasprintf("%s/links/%s", inventory->state_dir, class->name);
}

static LiveEntry *obtain_entry(Inventory *inventory, EntryOrigin origin, const ClassConfig *class,
                               const char *local_path)
{
    const char *class_name = class ? class->name : "";
    size_t at = position_of(inventory, origin, class_name, local_path);
    if (at < inventory->entry_count &&
        compare_entry(entry_at(inventory, at), origin, class_name, local_path) == 0)
        return entry_at(inventory, at);

    LiveEntry *live = live_entry_new(&inventory->context, origin, class, local_path);
    inventory->entries = array_grow(inventory->entries, inventory->entry_count, sizeof(Entry *));
    memmove(inventory->entries + at + 1, inventory->entries + at,
            (inventory->entry_count++ - at) * sizeof(Entry *));
    inventory->entries[at] = &live->entry;
    if (class && class->pool) {
        _cleanup_free_ char *directory = link_dir_of(inventory, class);
        live_pool_attach(live, directory);
    }
    live_entry_probe(live);
    return live;
}

static void remove_at(Inventory *inventory, size_t at)
{
    live_pool_detach(entry_at(inventory, at));
    live_entry_free(entry_at(inventory, at));
    memmove(inventory->entries + at, inventory->entries + at + 1,
            (--inventory->entry_count - at) * sizeof(Entry *));
    wake_up(&inventory->context.wake);
}

void inventory_untrack(Inventory *inventory, const Entry *entry)
{
    remove_at(inventory,
              position_of(inventory, entry->origin, live_entry_of(entry)->class_name, entry->local_path));
}

char *local_path_of(const Config *config, const char *host_path)
{
    for (size_t i = 0; i < config->class_count; i++) {
        const ClassConfig *class = &config->classes[i];
        const char *rest = class->host_dir ? path_below(host_path, class->host_dir) : NULL;
        if (rest && *rest)
            return path_join(class->mount_dir, rest);
    }
    return xstrdup(host_path);
}

void inventory_track(Inventory *inventory, const char *host_path)
{
    _cleanup_free_ char *local_path = local_path_of(inventory->config, host_path);
    text_set(&obtain_entry(inventory, ORIGIN_RECORD, NULL, local_path)->entry.path, host_path);
}

static void name_selected(const Inventory *inventory, Entry *entry)
{
    text_set(&entry->name, NULL);
    text_set(&entry->path, NULL);
    if (entry->storage.identity.kind == IDENTITY_NONE)
        return;

    _cleanup_free_ char *directory = link_dir_of(inventory, entry->class);
    entry->name = link_name(&entry->storage);
    entry->path = path_join(directory, entry->name);
}

static void refresh_devices(Inventory *inventory)
{
    for (size_t i = 0; i < inventory->source_count; i++)
        if (!inventory->sources[i].class)
            lister_refresh(&inventory->sources[i].lister);
}

static bool is_weak_disk(const Entry *entry)
{
    return entry->storage.kind == STORAGE_DEVICE && entry->storage.identity.weak;
}

static void on_probed(LiveEntry *live, bool changed, void *userdata)
{
    Inventory *inventory = userdata;
    Entry *entry = &live->entry;
    const Identity *identity = &entry->storage.identity;

    /* A duplicate identifier makes the disk that was here first weak too. */
    for (size_t i = 0; changed && identity->weak && identity->primary && i < inventory->entry_count; i++) {
        const Identity *other = &inventory->entries[i]->storage.identity;
        if (!other->weak && (text_equal(other->primary, identity->primary) ||
                             text_equal(other->secondary, identity->primary)))
            live_entry_probe(entry_at(inventory, i));
    }

    /* A weak disk may be one that another entry still shows as it was attached before. */
    for (size_t i = 0; changed && is_weak_disk(entry) && i < inventory->entry_count; i++)
        if (inventory->entries[i] != entry && is_weak_disk(inventory->entries[i]))
            live_entry_probe(entry_at(inventory, i));

    live_pool_probed(live, changed);
    if (entry->origin == ORIGIN_SELECTOR && changed) {
        /* The selector was asked about whatever had this kernel name before. */
        entry->selected = false;
        name_selected(inventory, entry);
        refresh_devices(inventory);
    } else if (entry->origin == ORIGIN_DIRECTORY && entry->storage.finding.verdict == VERDICT_ABSENT &&
               !live->probe && !entry->pool) {
        inventory_untrack(inventory, entry);
    }
}

static bool name_matches(const ClassConfig *class, const char *name)
{
    for (size_t i = 0; i < class->name_patterns.count; i++)
        if (fnmatch(class->name_patterns.items[i], name, 0) == 0)
            return true;
    return false;
}

static LiveEntry *obtain_named(Inventory *inventory, const ClassConfig *class, const char *name)
{
    _cleanup_free_ char *local_path = path_join(class->mount_dir, name);
    LiveEntry *live = obtain_entry(inventory, ORIGIN_DIRECTORY, class, local_path);
    if (!live->entry.name) {
        live->entry.name = xstrdup(name);
        live->entry.path = path_join(class->host_dir, name);
    }
    return live;
}

static void on_directory_listed(Lister *lister, const ListerResult *result)
{
    Inventory *inventory = lister->userdata;
    Source *source = (Source *)lister;

    /* A name that has gone is dropped by its own probe, since an event may have added it after this list was
     * read. */
    for (size_t i = 0; i < inventory->entry_count; i++)
        if (inventory->entries[i]->class == source->class)
            live_entry_probe(entry_at(inventory, i));
    for (size_t i = 0; i < result->names.count; i++)
        if (name_matches(source->class, result->names.items[i]))
            obtain_named(inventory, source->class, result->names.items[i]);
    source->entry_count = result->names.count;
    text_set(&source->mounted, result->mounted);
}

static void select_device(Inventory *inventory, const ClassConfig *class, const Device *device,
                          uint64_t asked)
{
    LiveEntry *live = obtain_entry(inventory, ORIGIN_SELECTOR, class, device->node);
    Entry *entry = &live->entry;
    uint64_t settled = entry->settled;
    Finding refusal = class->device_selector
                          ? selector_judge(class->device_selector, device, clock_now(), &settled)
                          : (Finding){0};
    bool selected = asked > entry->changed && entry->probed;
    if (refusal.verdict != entry->refusal.verdict || settled != entry->settled ||
        selected != entry->selected || !text_equal(device->stable_link, entry->stable_link))
        scope_touch_entry(inventory->context.scope, entry);

    live->listed = true;
    finding_clear(&entry->refusal);
    entry->refusal = refusal;
    entry->settled = settled;
    entry->selected = selected;
    text_set(&entry->stable_link, device->stable_link);
}

static void on_devices_listed(Lister *lister, const ListerResult *result)
{
    Inventory *inventory = lister->userdata;
    const Config *config = inventory->config;

    for (size_t i = 0; i < inventory->entry_count; i++)
        entry_at(inventory, i)->listed = false;
    text_list_clear(&inventory->absent_groups);
    for (const ClassConfig *class = config->classes; class < config->classes + config->class_count;
         class ++) {
        const TextList *members = lister_group_disks(result, class->volume_group);
        if (members && members->count == 0)
            *ARRAY_APPEND(inventory->absent_groups.items, inventory->absent_groups.count) = xasprintf(
                "no disk has the volume group %s of the class %s", class->volume_group, class->name);
        for (size_t i = 0; class_selects_devices(class) && i < result->devices.count; i++) {
            const Device *device = &result->devices.items[i];
            if (members ? text_list_contains(members, device->node)
                        : class->device_selector && selector_matches(class->device_selector, device))
                select_device(inventory, class, device, result->asked);
        }
    }
    for (size_t i = inventory->entry_count; i-- > 0;)
        if (inventory->entries[i]->origin == ORIGIN_SELECTOR && !entry_at(inventory, i)->listed)
            remove_at(inventory, i);
}

static void watch(Inventory *inventory, const char *path)
{
    Error error;
    if (!inventory->context.monitor)
        return;
    if (monitor_watch(inventory->context.monitor, path, &error) < 0)
        text_list_add(&inventory->watch_errors, error.message);
    else
        text_list_add(&inventory->watches, path);
}

static Source *add_source(Inventory *inventory, const ClassConfig *class)
{
    Source *source = &inventory->sources[inventory->source_count++];
    source->class = class;
    source->lister = (Lister){
        .host = inventory->context.host,
        .workers = inventory->context.workers,
        .directory = class ? xstrdup(class->mount_dir) : NULL,
        .listed = class ? on_directory_listed : on_devices_listed,
        .wake = inventory->context.wake,
        .userdata = inventory,
    };
    return source;
}

static void add_selector(Inventory *inventory, Source *devices, const ClassConfig *class)
{
    const DeviceSelector *selector = class->device_selector;
    *ARRAY_APPEND(inventory->link_dirs.items, inventory->link_dirs.count) = link_dir_of(inventory, class);
    if (!selector) {
        lister_seek_group(&devices->lister, class->pool, class->volume_group);
        return;
    }

    for (size_t i = 0; i < selector->exclude_paths.count; i++)
        text_list_add(&devices->lister.globs, selector->exclude_paths.items[i]);
    for (size_t i = 0; i < selector->paths.count; i++) {
        const char *glob = selector->paths.items[i];
        text_list_add(&devices->lister.globs, glob);

        /* A link can appear with no device event. /dev itself has those events, and much other traffic. */
        const char *slash = memrchr(glob, '/', strcspn(glob, "*?["));
        _cleanup_free_ char *directory = xstrndup(glob, slash ? (size_t)(slash - glob) : 0);
        if (*directory && !text_equal(directory, "/dev"))
            watch(inventory, directory);
    }
}

static bool still_belongs(const LiveEntry *live, const Config *config, const ClassConfig *class)
{
    const Entry *entry = &live->entry;
    if (entry->origin == ORIGIN_SELECTOR)
        return false;

    _cleanup_free_ char *local_path =
        entry->origin == ORIGIN_RECORD ? local_path_of(config, entry->path) : NULL;
    if (local_path)
        return text_equal(local_path, entry->local_path);
    return class && !class_selects_devices(class) && text_equal(class->host_dir, entry->class->host_dir) &&
           text_equal(class->mount_dir, entry->class->mount_dir) && class->pool == entry->class->pool &&
           (entry->pool || name_matches(class, entry->name));
}

static bool same_selection(const LiveEntry *live, const ClassConfig *class)
{
    return live->entry.origin == ORIGIN_SELECTOR && class && class_selects_devices(class) &&
           text_equal(class->volume_group, live->entry.class->volume_group) &&
           text_equal(class->host_dir, live->entry.class->host_dir) && class->pool == live->entry.class->pool;
}

static void carry_over_entries(Inventory *inventory, const Config *config)
{
    for (size_t i = inventory->entry_count; i-- > 0;) {
        LiveEntry *live = entry_at(inventory, i);
        const ClassConfig *class = live->entry.class ? config_find_class(config, live->class_name) : NULL;
        if (same_selection(live, class))
            live->entry.selected = false; /* until the new selector has been asked */
        else if (!still_belongs(live, config, class)) {
            remove_at(inventory, i);
            continue;
        }
        live->entry.class = class;
        live_pool_configure(live);
    }
}

void inventory_configure(Inventory *inventory, const Config *config)
{
    _cleanup_(text_list_clear) TextList old_watches = inventory->watches;
    inventory->watches = (TextList){0};
    text_list_clear(&inventory->watch_errors);
    text_list_clear(&inventory->absent_groups);
    text_list_clear(&inventory->link_dirs);
    for (size_t i = 0; i < inventory->source_count; i++) {
        lister_clear(&inventory->sources[i].lister);
        free(inventory->sources[i].mounted);
    }
    free(inventory->sources);

    carry_over_entries(inventory, config);
    inventory->config = config;
    inventory->sources = xcalloc(config->class_count, sizeof(Source));
    inventory->source_count = 0;
    *ARRAY_APPEND(inventory->link_dirs.items, inventory->link_dirs.count) =
        path_join(inventory->state_dir, "links");

    Source *devices = NULL;
    for (size_t i = 0; i < config->class_count; i++) {
        const ClassConfig *class = &config->classes[i];
        if (class_selects_devices(class)) {
            devices = devices ? devices : add_source(inventory, NULL);
            add_selector(inventory, devices, class);
        } else if (class_has_pool_of(class, STORAGE_TREE)) {
            LiveEntry *live = obtain_entry(inventory, ORIGIN_DIRECTORY, class, class->mount_dir);
            text_set(&live->entry.path, class->host_dir);
            live_entry_probe(live); /* `quota` may have changed */
        } else {
            add_source(inventory, class);
            watch(inventory, class->mount_dir);
        }
    }

    for (size_t i = 0; i < old_watches.count; i++)
        monitor_unwatch(inventory->context.monitor, old_watches.items[i]);
    for (size_t i = 0; i < inventory->source_count; i++)
        lister_refresh(&inventory->sources[i].lister);
}

Inventory *inventory_new(Host *host, Workers *workers, Monitor *monitor, Scope *scope, const char *node_name,
                         const char *state_dir, Wake wake)
{
    Inventory *inventory = xcalloc(1, sizeof *inventory);
    inventory->state_dir = xstrdup(state_dir);
    inventory->context = (EntryContext){
        .host = host,
        .workers = workers,
        .monitor = monitor,
        .node_name = node_name,
        .state_dir = inventory->state_dir,
        .lock_dir = path_join(state_dir, "locks"),
        .config = &inventory->config,
        .pools = &inventory->pools,
        .wake = wake,
        .scope = scope,
        .probed = on_probed,
        .userdata = inventory,
    };
    return inventory;
}

const PoolList *inventory_pools(const Inventory *inventory)
{
    return &inventory->pools;
}

const char *inventory_lock_dir(const Inventory *inventory)
{
    return inventory->context.lock_dir;
}

static void notice_in_source(Inventory *inventory, Source *source, const Change *change)
{
    if (change->kind == CHANGE_USE)
        return;
    if (!source->class) {
        bool near_links = false;
        for (size_t i = 0; change->path && i < inventory->watches.count; i++)
            near_links |= path_below(change->path, inventory->watches.items[i]) != NULL;
        if (!change->path || near_links)
            lister_refresh(&source->lister);
        return;
    }
    if (change->kind == CHANGE_DEVICE)
        return;

    const char *name = change->path ? path_below(change->path, source->class->mount_dir) : NULL;
    if (!change->path || path_below(source->class->mount_dir, change->path)) {
        lister_refresh(&source->lister);
    } else if (name && !strchr(name, '/') && name_matches(source->class, name)) {
        /* The count only grows between lists. A list puts it right, or says that there really are too many.
         */
        if (source->entry_count++ >= DIRECTORY_ENTRY_LIMIT)
            lister_refresh(&source->lister);
        else
            obtain_named(inventory, source->class, name);
    }
}

void inventory_notice(Inventory *inventory, const Change *change)
{
    for (size_t i = 0; i < inventory->entry_count; i++) {
        live_entry_notice(entry_at(inventory, i), change);
        live_pool_notice(entry_at(inventory, i), change);
    }
    for (size_t i = 0; i < inventory->source_count; i++)
        notice_in_source(inventory, &inventory->sources[i], change);
}

void inventory_rescan(Inventory *inventory)
{
    for (size_t i = 0; i < inventory->entry_count; i++) {
        Entry *entry = inventory->entries[i];
        /* Reading a disk through again could take until the next rescan. */
        if (!entry->inspection.running && entry->inspection.finding.verdict != VERDICT_NOT_ZERO)
            entry->inspection.stale = true;
        if (entry->origin != ORIGIN_DIRECTORY)
            live_entry_probe(live_entry_of(entry));
        live_pool_rescan(live_entry_of(entry));
    }
    for (size_t i = 0; i < inventory->source_count; i++)
        lister_refresh(&inventory->sources[i].lister);
}

void inventory_recheck_offers(Inventory *inventory)
{
    for (size_t i = 0; i < inventory->entry_count; i++)
        inventory->entries[i]->inspection.stale |= entry_at(inventory, i)->on_offer;
}

void inventory_describe(Inventory *inventory, Snapshot *snapshot)
{
    snapshot->link_dirs = &inventory->link_dirs;
    snapshot->listed = true;
    for (size_t i = 0; i < inventory->source_count; i++)
        snapshot->listed &= inventory->sources[i].lister.known;
    snapshot->listed &= pools_refresh(&inventory->pools);
}

static Entry **list_entries(Inventory *inventory, uint64_t now, size_t *ret_count)
{
    Entry **entries = NULL;
    size_t count = 0;
    for (size_t i = 0; i < inventory->entry_count; i++)
        live_pool_list(entry_at(inventory, i), now, &entries, &count);
    for (size_t i = 0; i < inventory->entry_count; i++) {
        live_entry_refresh(entry_at(inventory, i), now);
        *ARRAY_APPEND(entries, count) = inventory->entries[i];
    }
    *ret_count = count;
    return entries;
}

void inventory_list(Inventory *inventory, Snapshot *snapshot)
{
    free(inventory->described);
    snapshot->entries = inventory->described = list_entries(inventory, snapshot->now, &snapshot->entry_count);
}

bool inventory_has_copy(Inventory *inventory, const Record *record, uint64_t now)
{
    size_t count;
    _cleanup_free_ Entry **entries = list_entries(inventory, now, &count);
    for (size_t i = 0; i < count; i++)
        if (text_equal(entries[i]->inspection.header.id, record->key_id) && entry_has_storage(entries[i]) &&
            !entries[i]->pool_volume.copy && !record_may_use(record, &entries[i]->storage.identity))
            return true;
    return false;
}

/* A hostDir may well have a filesystem of its own, with the volumes' mounts and links in it. */
static bool is_mounted_in_vain(const Inventory *inventory, const Source *source)
{
    for (size_t i = 0; source->mounted && i < inventory->entry_count; i++) {
        const Entry *entry = inventory->entries[i];
        if (entry->class == source->class && (!entry->probed || entry_has_storage(entry)))
            return false;
    }
    return source->mounted != NULL;
}

bool inventory_is_at_host_dir(const Inventory *inventory, const char *device)
{
    for (size_t i = 0; i < inventory->source_count; i++)
        if (text_equal(inventory->sources[i].mounted, device) &&
            is_mounted_in_vain(inventory, &inventory->sources[i]))
            return true;
    return false;
}

void inventory_warn(const Inventory *inventory, TextList *warnings)
{
    for (size_t i = 0; i < inventory->source_count; i++)
        if (inventory->sources[i].lister.error)
            text_list_add(warnings, inventory->sources[i].lister.error);
    for (size_t i = 0; i < inventory->watch_errors.count; i++)
        text_list_add(warnings, inventory->watch_errors.items[i]);
    for (size_t i = 0; i < inventory->absent_groups.count; i++)
        text_list_add(warnings, inventory->absent_groups.items[i]);
}

void inventory_advise(const Inventory *inventory, TextList *warnings)
{
    for (const Source *source = inventory->sources;
         source && source < inventory->sources + inventory->source_count; source++)
        if (is_mounted_in_vain(inventory, source))
            *ARRAY_APPEND(warnings->items, warnings->count) =
                xasprintf("%s is mounted at %s itself, but the class %s takes only what is mounted or linked "
                          "inside that; %s",
                          source->mounted, source->class->host_dir, source->class->name,
                          why_reason(WHY_AT_HOST_DIR)->remedy);
}
