#include "agent/report/status.h"

#include <string.h>

#include "agent/model/entry.h"
#include "agent/report/capacity.h"
#include "agent/report/disks.h"
#include "common/clock.h"
#include "common/json.h"

static json_t *text_to_json(const char *text)
{
    _cleanup_free_ char *printable = text_printable(text);
    return must(json_string(printable));
}

static void set_text(json_t *object, const char *key, const char *text)
{
    if (text && *text)
        json_object_set_new(object, key, text_to_json(text));
}

static void set_number(json_t *object, const char *key, uint64_t number)
{
    json_object_set_new(object, key, json_integer(number > INT64_MAX ? INT64_MAX : (json_int_t)number));
}

static json_t *list_to_json(const TextList *list)
{
    json_t *array = must(json_array());
    for (size_t i = 0; list && i < list->count; i++)
        json_array_append_new(array, text_to_json(list->items[i]));
    return array;
}

static json_t *wipe_to_json(const WipeStatus *wipe)
{
    json_t *object = must(json_object());
    set_text(object, "method", wipe->method);
    set_number(object, "doneBytes", wipe->done_bytes);
    if (wipe->total_bytes > 0)
        set_number(object, "totalBytes", wipe->total_bytes);
    if (wipe->bytes_per_second > 0)
        set_number(object, "bytesPerSecond", wipe->bytes_per_second);
    set_number(object, "elapsedSeconds", wipe->elapsed_usec / USEC_PER_SEC);

    if (wipe->bytes_per_second > 0 && wipe->total_bytes > 0 && wipe->total_bytes >= wipe->done_bytes) {
        uint64_t left = wipe->total_bytes - wipe->done_bytes;
        set_number(object, "secondsLeft",
                   left / wipe->bytes_per_second + (left % wipe->bytes_per_second > 0));
    }
    return object;
}

static json_t *thin_to_json(const ThinState *thin)
{
    json_t *object = must(json_object());
    set_number(object, "sizeBytes", thin->size);
    set_number(object, "committedBytes", thin->committed);
    set_number(object, "dataPercent", thin->data_percent);
    set_number(object, "metadataPercent", thin->metadata_percent);
    return object;
}

static json_t *pool_to_json(const PoolStatus *pool)
{
    json_t *object = must(json_object());
    set_number(object, "totalBytes", pool->total);
    set_number(object, "freeBytes", pool->available);
    set_number(object, "largestBytes", pool->largest);
    set_number(object, "volumes", pool->volumes);
    if (pool->thin.exists)
        json_object_set_new(object, "thin", thin_to_json(&pool->thin));
    return object;
}

static json_t *foreign_to_json(const ForeignStatus *foreign)
{
    const PoolLayout *layout = foreign->layout;
    json_t *names = must(json_array());
    for (size_t i = 0; foreign->whole && i < layout->member_count; i++)
        if (!layout->members[i].volume.fresh && volume_is_for_claim(&layout->members[i].volume))
            json_array_append_new(names, json_sprintf(POOL_VOLUME_PREFIX "%s", layout->members[i].volume.id));
    for (size_t i = 0; i < layout->share.strays.count; i++)
        json_array_append_new(names, json_sprintf(POOL_VOLUME_PREFIX "%s", layout->share.strays.items[i]));

    json_t *object = must(json_pack("{so}", "volumes", names));
    if (foreign->whole)
        set_number(object, "owner", layout->mark.owner);
    return object;
}

static void set_identity(json_t *object, const Identity *identity)
{
    if (!identity || identity->kind == IDENTITY_NONE)
        return;

    _cleanup_free_ char *text = identity_format(identity);
    set_text(object, "identity", text);
    json_object_set_new(object, "weakIdentity", json_boolean(identity->weak));
}

static void set_storage(json_t *object, const Storage *storage)
{
    set_text(object, "kind", storage->kind == STORAGE_DEVICE ? "device" : "directory");
    set_text(object, "device", storage->node);
    set_text(object, "model", storage->model);
    set_text(object, "serial", storage->serial);
    set_text(object, "slot", storage->slot);
    set_text(object, "media", media_name(storage->media));
}

static void set_usage(json_t *object, const Usage *usage)
{
    if (!usage->known)
        return;
    json_t *figures = must(json_object());
    set_number(figures, "usedBytes", usage->used_bytes);
    set_number(figures, "inodes", usage->inodes);
    set_number(figures, "usedInodes", usage->used_inodes);
    json_object_set_new(object, "usage", figures);
}

static void set_health(json_t *object, const VolumeStatus *volume)
{
    if (!volume->worst_disk)
        return;
    json_t *devices = must(json_array());
    for (size_t i = 0; i < volume->storage->disks.count; i++)
        json_array_append_new(devices, json_sprintf("/dev/%s", volume->storage->disks.items[i].name));
    json_object_set_new(object, "disks", devices);
    set_text(object, "health", health_names[disk_health(volume->worst_disk)]);
    if (volume->health_overridden)
        json_object_set_new(object, "healthOverridden", json_true());
}

static json_t *volume_to_json(const VolumeStatus *volume)
{
    _cleanup_free_ char *remedy = volume_remedy(volume);
    _cleanup_free_ char *wipe_at = volume->wipe_at > 0 ? clock_format(volume->wipe_at) : NULL;
    json_t *object = must(json_object());

    set_text(object, "name", volume->name);
    set_text(object, "class", volume->class_name);
    set_text(object, "serial", volume->last_serial);
    set_text(object, "slot", volume->last_slot);
    set_text(object, "path", volume->path);
    set_text(object, "volumeMode", volume->class_name ? volume_mode_names[volume->volume_mode] : NULL);
    set_text(object, "state", volume_state_names[volume->state]);
    set_text(object, "reason", volume->reason ? volume->reason->name : NULL);
    set_text(object, "message", volume->message);
    set_text(object, "remedy", remedy);
    set_text(object, "claim", volume->claim);
    set_text(object, "reservedFor", volume->reserved_for);
    if (volume->one_tenant)
        json_object_set_new(object, "oneTenant", json_true());
    set_text(object, "storageClass", volume->storage_class);
    set_text(object, "accessMode", volume->access_mode);
    set_text(object, "wipeAt", wipe_at);
    set_text(object, "encryption", volume->key_id ? encryption_names[volume->encryption] : NULL);
    set_text(object, "keyID", volume->key_id);
    set_identity(object, volume->identity);
    if (volume_is_present(volume))
        set_storage(object, volume->storage);
    set_health(object, volume);
    if (volume->capacity > 0)
        set_number(object, "capacityBytes", volume->capacity);
    json_object_set_new(object, "hasPV", json_boolean(volume->has_pv));
    json_object_set_new(object, "cordoned", json_boolean(volume->cordoned));
    if (volume->pool.present)
        json_object_set_new(object, "pool", pool_to_json(&volume->pool));
    if (volume->foreign.layout)
        json_object_set_new(object, "foreign", foreign_to_json(&volume->foreign));
    if (volume->wipe.method)
        json_object_set_new(object, "wipe", wipe_to_json(&volume->wipe));
    set_usage(object, &volume->usage);
    set_text(object, "token", volume->token);
    return object;
}

/* NULL comes last. */
static int compare_texts(const char *a, const char *b)
{
    return a && b ? strverscmp(a, b) : !a - !b;
}

static int compare_volumes(const void *left, const void *right)
{
    const VolumeStatus *a = left;
    const VolumeStatus *b = right;

    int order = compare_texts(a->class_name, b->class_name);
    if (order == 0)
        order = compare_texts(a->path, b->path);
    if (order == 0)
        order = compare_texts(a->name, b->name);
    return order != 0 ? order : volume_is_present(b) - volume_is_present(a);
}

static json_t *class_to_json(const ClassCapacity *class)
{
    json_t *states = must(json_object());
    for (VolumeState state = 0; state < VOLUME_STATE_COUNT; state++)
        if (class->states[state] > 0)
            set_number(states, volume_state_names[state], class->states[state]);

    json_t *object = must(json_object());
    set_text(object, "name", class->name);
    set_number(object, "volumes", class->volumes);
    set_number(object, "capacityBytes", class->total);
    set_number(object, "availableBytes", class->available);
    set_number(object, "maximumVolumeBytes", class->largest);
    if (class->thin)
        json_object_set_new(object, "thin", json_true());
    json_object_set_new(object, "states", states);
    set_usage(object, &class->usage);
    return object;
}

static json_t *classes_to_json(const NodeStatus *status)
{
    _cleanup_(capacities_clear) Capacities capacities = capacities_sum(status);
    json_t *classes = must(json_array());
    for (size_t i = 0; i < capacities.count; i++)
        json_array_append_new(classes, class_to_json(&capacities.classes[i]));
    return classes;
}

static void set_figure(json_t *object, const char *key, Figure figure)
{
    if (figure.known)
        set_number(object, key, figure.value);
}

static void set_disk(json_t *object, const DiskHealth *disk)
{
    _cleanup_free_ char *device = xasprintf("/dev/%s", disk->disk.name);
    _cleanup_free_ char *message = disk_explain(disk);
    set_text(object, "device", device);
    set_text(object, "model", disk->facts.model);
    set_text(object, "serial", disk->facts.serial);
    set_text(object, "slot", disk->facts.slot);
    set_text(object, "media", media_name(disk->facts.media));
    set_figure(object, "sizeBytes", (Figure){disk->facts.size > 0, disk->facts.size});
    set_text(object, "cause", disk_cause(disk));
    set_text(object, "message", message);
    set_figure(object, "wearPercent", disk->wear);
    set_figure(object, "temperatureCelsius", disk->celsius);
    set_figure(object, "badSectors", disk->history.bad_sectors);
}

static json_t *disk_to_json(const DiskRow *row)
{
    const VolumeStatus *volume = row->volume;
    json_t *object = must(json_object());
    if (row->disk) {
        set_disk(object, row->disk);
    } else {
        set_text(object, "serial", volume->last_serial);
        set_text(object, "slot", volume->last_slot);
    }
    set_text(object, "health", health_names[disk_health(row->disk)]);
    set_text(object, "volume", volume->name);
    set_text(object, "state", volume_state_names[volume->state]);
    set_text(object, "reason", volume->reason ? volume->reason->name : NULL);
    json_object_set_new(object, "classes", list_to_json(&row->classes));
    json_object_set_new(object, "claims", list_to_json(&row->claims));
    return object;
}

static json_t *disks_to_json(const NodeStatus *status)
{
    _cleanup_(disk_rows_clear) DiskRows rows = disk_rows_gather(status);
    json_t *disks = must(json_array());
    for (size_t i = 0; i < rows.count; i++)
        json_array_append_new(disks, disk_to_json(rows.items[i]));
    return disks;
}

static json_t *snapshot_to_json(const SnapshotStatus *snapshot)
{
    const PoolVolume *volume = snapshot->volume;
    _cleanup_free_ char *origin = *volume->origin ? xasprintf(POOL_VOLUME_PREFIX "%s", volume->origin) : NULL;
    _cleanup_free_ char *created = clock_format(volume->created);
    json_t *object = must(json_object());
    set_text(object, "handle", snapshot->handle);
    set_text(object, "class", snapshot->class_name);
    set_text(object, "state", snapshot->state);
    set_text(object, "volume", origin);
    set_text(object, "volumeMode",
             volume_mode_names[volume->raw ? VOLUME_MODE_BLOCK : VOLUME_MODE_FILESYSTEM]);
    set_number(object, "restoreSizeBytes", pool_volume_payload(volume));
    set_text(object, "created", created);
    set_text(object, "content", snapshot->content);
    set_text(object, "snapshot", snapshot->snapshot);
    return object;
}

static json_t *snapshots_to_json(const NodeStatus *status)
{
    json_t *snapshots = must(json_array());
    for (size_t i = 0; i < status->snapshot_count; i++)
        json_array_append_new(snapshots, snapshot_to_json(&status->snapshots[i]));
    return snapshots;
}

json_t *status_to_json(const NodeStatus *status)
{
    size_t count = status->volume_count;
    _cleanup_free_ VolumeStatus *sorted = xcalloc(count + 1, sizeof *sorted);
    for (size_t i = 0; i < count; i++)
        sorted[i] = status->volumes[i];
    qsort(sorted, count, sizeof *sorted, compare_volumes);

    json_t *volumes = must(json_array());
    for (size_t i = 0; i < count; i++)
        json_array_append_new(volumes, volume_to_json(&sorted[i]));

    json_t *object = must(json_object());
    set_text(object, "node", status->node_name);
    json_object_set_new(object, "ready", json_boolean(!status->problems || status->problems->count == 0));
    json_object_set_new(object, "problems", list_to_json(status->problems));
    json_object_set_new(object, "warnings", list_to_json(status->warnings));
    json_object_set_new(object, "volumes", volumes);
    json_object_set_new(object, "disks", disks_to_json(status));
    if (status->snapshot_count > 0)
        json_object_set_new(object, "snapshots", snapshots_to_json(status));
    set_text(object, "token", status->token);
    set_text(object, "keysWrappedBy", status->master_key);
    json_object_set_new(object, "classes", classes_to_json(status));
    return object;
}

bool disk_has_problem(const json_t *disk)
{
    int health = text_lookup(health_names, HEALTH_COUNT, json_text_in(disk, "health", NULL));
    int state = text_lookup(volume_state_names, VOLUME_STATE_COUNT, json_text_in(disk, "state", NULL));
    return health >= HEALTH_WARNING || state == VOLUME_WAITING || state == VOLUME_HELD ||
           state == VOLUME_MISSING || (state == VOLUME_CLAIMED && json_object_get(disk, "reason"));
}
