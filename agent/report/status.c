#include "agent/report/status.h"

#include <string.h>

#include "common/clock.h"

const char *const volume_state_names[VOLUME_STATE_COUNT] = {
    [VOLUME_PENDING] = "Pending",   [VOLUME_AVAILABLE] = "Available", [VOLUME_CLAIMED] = "Claimed",
    [VOLUME_RETAINED] = "Retained", [VOLUME_WIPING] = "Wiping",       [VOLUME_CHECKING] = "Checking",
    [VOLUME_WAITING] = "Waiting",   [VOLUME_HELD] = "Held",           [VOLUME_MISSING] = "Missing",
    [VOLUME_CORDONED] = "Cordoned", [VOLUME_RETIRED] = "Retired",     [VOLUME_SKIPPED] = "Skipped",
};

bool volume_is_present(const VolumeStatus *volume)
{
    return volume->storage && volume->storage->kind != STORAGE_NONE;
}

char *volume_remedy(const VolumeStatus *volume)
{
    static const char placeholder[] = "VOLUME";

    if (!volume->reason || !volume->reason->remedy)
        return NULL;

    const char *name = volume->name ? volume->name : volume->path;
    const char *rest = volume->reason->remedy;
    Buffer remedy = {0};
    for (const char *at; name && (at = strstr(rest, placeholder)); rest = at + strlen(placeholder))
        buffer_printf(&remedy, "%.*s%s", (int)(at - rest), rest, name);
    buffer_printf(&remedy, "%s", rest);
    return buffer_take(&remedy);
}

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

static void add_number(json_t *object, const char *key, uint64_t number)
{
    set_number(object, key, (uint64_t)json_integer_value(json_object_get(object, key)) + number);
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

static json_t *volume_to_json(const VolumeStatus *volume)
{
    _cleanup_free_ char *remedy = volume_remedy(volume);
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
    set_identity(object, volume->identity);
    if (volume_is_present(volume))
        set_storage(object, volume->storage);
    if (volume->capacity > 0)
        set_number(object, "capacityBytes", volume->capacity);
    json_object_set_new(object, "hasPV", json_boolean(volume->has_pv));
    json_object_set_new(object, "cordoned", json_boolean(volume->cordoned));
    if (volume->wipe.method)
        json_object_set_new(object, "wipe", wipe_to_json(&volume->wipe));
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

static json_t *append_class(json_t *classes, const char *name)
{
    json_t *class = must(json_pack("{so si si si}", "name", text_to_json(name), "volumes", 0, "capacityBytes",
                                   0, "availableBytes", 0));
    json_array_append_new(classes, class);
    return class;
}

static json_t *classes_to_json(const VolumeStatus *sorted, size_t count)
{
    json_t *classes = must(json_array());
    json_t *class = NULL;

    for (size_t i = 0; i < count && sorted[i].class_name; i++) {
        const VolumeStatus *volume = &sorted[i];
        if (i == 0 || !text_equal(volume->class_name, sorted[i - 1].class_name))
            class = append_class(classes, volume->class_name);
        if (volume->state == VOLUME_SKIPPED)
            continue;

        add_number(class, "volumes", 1);
        if (volume->state != VOLUME_MISSING)
            add_number(class, "capacityBytes", volume->capacity);
        if (volume->state == VOLUME_AVAILABLE)
            add_number(class, "availableBytes", volume->capacity);
    }
    return classes;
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
    json_object_set_new(object, "classes", classes_to_json(sorted, count));
    return object;
}
