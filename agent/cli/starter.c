#include "agent/cli/starter.h"

#include <string.h>

static const char class_name[] = "local-disks";

/* udev's links hold backslashes, as in \x20. */
static char *glob_for(const char *path)
{
    Buffer glob = {0};
    for (; *path; path++) {
        if (*path == '\\')
            buffer_printf(&glob, "[\\\\]");
        else
            buffer_printf(&glob, strchr("*?[", *path) ? "[%c]" : "%c", *path);
    }
    return buffer_take(&glob);
}

static const Device *find_device(const DeviceList *devices, const char *path)
{
    for (size_t i = 0; path && i < devices->count; i++) {
        const Device *device = &devices->items[i];
        if (text_equal(device->node, path) || text_equal(device->stable_link, path) ||
            text_list_contains(&device->links, path))
            return device;
    }
    return NULL;
}

Starter starter_from_scan(const Listing *scan, const DeviceList *devices)
{
    Starter starter = {0};

    for (const Row *row = scan->rows; row < scan->rows + scan->count; row++) {
        const Device *device = row->state == VOLUME_AVAILABLE ? find_device(devices, row->path) : NULL;
        if (!device || device->type == DEVICE_OTHER)
            continue;
        _cleanup_free_ char *glob = glob_for(row->path);
        text_list_add(&starter.globs, glob);
        starter.types[device->type] = true;
        starter.has_kernel_names |= text_equal(row->path, device->node);
    }
    return starter;
}

void starter_clear(Starter *starter)
{
    text_list_clear(&starter->globs);
}

/* NULL if the default, whole disks, will do. */
static json_t *types_to_json(const Starter *starter)
{
    json_auto_t *types = must(json_array());
    for (size_t type = 0; type < DEVICE_TYPE_COUNT; type++)
        if (starter->types[type])
            json_array_append_new(types, json_string(device_type_names[type]));
    return starter->types[DEVICE_DISK] && json_array_size(types) == 1 ? NULL : json_incref(types);
}

json_t *starter_to_json(const Starter *starter)
{
    json_t *paths = must(json_array());
    for (size_t i = 0; i < starter->globs.count; i++)
        json_array_append_new(paths, json_string(starter->globs.items[i]));

    return must(json_pack("{s{s{ss s{so so*}}}}", "storageClassMap", class_name, "volumeMode", "Filesystem",
                          "deviceSelector", "paths", paths, "deviceTypes", types_to_json(starter)));
}

/* JSON is YAML too, and takes care of quoting. */
static void append_line(Buffer *out, const char *lead, const json_t *value)
{
    _cleanup_free_ char *text = must(json_dumps(value, JSON_ENCODE_ANY));
    buffer_printf(out, "%s%s\n", lead, text);
}

void starter_to_yaml(const Starter *starter, Buffer *out)
{
    buffer_printf(out,
                  "storageClassMap:\n"
                  "  %s:  # the name of a StorageClass\n"
                  "    volumeMode: Filesystem  # or Block\n"
                  "    deviceSelector:\n",
                  class_name);

    json_auto_t *types = types_to_json(starter);
    if (types)
        append_line(out, "      deviceTypes: ", types);
    if (starter->has_kernel_names)
        buffer_printf(
            out,
            "      # Some disks have no stable link. A kernel name may be another disk's after a reboot.\n");
    buffer_printf(out, "      paths:\n");
    for (size_t i = 0; i < starter->globs.count; i++) {
        json_auto_t *glob = json_string(starter->globs.items[i]);
        append_line(out, "        - ", glob);
    }
}
