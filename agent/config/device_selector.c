/* The keys of deviceSelector. A slip here could select someone's disk, so none is forgiven. */
#include <string.h>

#include "agent/config/names.h"
#include "agent/config/sections.h"
#include "discovery/selector.h"

static int read_types(const Reader *reader, const Field *field, const YamlNode *node, void *slot)
{
    bool *types = slot;
    size_t count;
    const YamlNode *items = field_items(node, &count);
    for (size_t i = 0; i < count; i++) {
        int type = field_read_choice(reader, field, &items[i]);
        if (type < 0)
            return type;
        types[type] = true;
    }
    return 0;
}

static json_t *write_types(const Field *field, const void *slot)
{
    const bool *types = slot;
    json_t *json = must(json_array());
    for (size_t i = 0; i < field->name_count; i++)
        if (types[i])
            json_array_append_new(json, json_string(field->names[i]));
    return json;
}

static int read_udev(const Reader *reader, const Field *field, const YamlNode *node, void *slot)
{
    if (node->kind != YAML_KIND_MAP)
        return yaml_error(node, reader->error, "expected properties such as {ID_BUS: ata}, found %s",
                          schema_describe(node));

    for (size_t i = 0; i < node->child_count; i++) {
        const YamlNode *child = &node->children[i];
        if (!child->key[0] || strpbrk(child->key, "= \t\n"))
            return yaml_error(child, reader->error,
                              "not the name of a udev property; write PROPERTY: pattern");

        _cleanup_free_ char *glob = NULL;
        int r = field_read_text(reader, check_glob, child, &glob);
        if (r < 0)
            return r;
        _cleanup_free_ char *rule = xasprintf("%s=%s", child->key, glob);
        text_list_add(slot, rule);
    }
    return 0;
}

static json_t *write_udev(const Field *field, const void *slot)
{
    const TextList *rules = slot;
    json_t *json = rules->count > 0 ? must(json_object()) : NULL;
    for (size_t i = 0; i < rules->count; i++) {
        size_t length = strcspn(rules->items[i], "=");
        _cleanup_free_ char *property = xstrndup(rules->items[i], length);
        json_object_set_new(json, property, json_string(rules->items[i] + length + 1));
    }
    return json;
}

static int read_rotation(const Reader *reader, const Field *field, const YamlNode *node, void *slot)
{
    bool rotates = false;
    int r = yaml_as_bool(node, &rotates, reader->error);
    *(Rotation *)slot = rotates ? ROTATION_YES : ROTATION_NO;
    return r;
}

static json_t *write_rotation(const Field *field, const void *slot)
{
    const Rotation *rotation = slot;
    return *rotation == ROTATION_ANY ? NULL : json_boolean(*rotation == ROTATION_YES);
}

static const FieldType field_types = {read_types, write_types, NULL};
static const FieldType field_udev = {read_udev, write_udev, field_clear_list};
static const FieldType field_rotation = {read_rotation, write_rotation, NULL};

#define AT(member) FIELD_AT(DeviceSelector, member)

static const Field fields[] = {
    {"paths", &field_path_list, AT(paths), .check = check_device_glob},
    {"excludePaths", &field_path_list, AT(exclude_paths), .check = check_device_glob},
    {"deviceTypes", &field_types, AT(types), .fallback = "disk", .names = device_type_names,
     .name_count = DEVICE_OTHER},
    {"models", &field_list, AT(models), .check = check_glob},
    {"vendors", &field_list, AT(vendors), .check = check_glob},
    {"serials", &field_list, AT(serials), .check = check_glob},
    {"udev", &field_udev, AT(udev)},
    {"rotational", &field_rotation, AT(rotation)},
    {"minSize", &field_size, AT(min_size)},
    {"maxSize", &field_size, AT(max_size)},
    {"settleTime", &field_duration, AT(settle_usec), .fallback = "60s"},
};

static bool narrows(const YamlNode *map, const DeviceSelector *selector)
{
    for (size_t i = 0; i < map->child_count; i++) {
        const char *key = map->children[i].key;
        if (strcasecmp(key, "settleTime") != 0 && (strcasecmp(key, "minSize") != 0 || selector->min_size > 0))
            return true;
    }
    return false;
}

static int finish(const Reader *reader, const YamlNode *map, void *object)
{
    const DeviceSelector *selector = object;
    const YamlNode *max_size = yaml_get(map, "maxSize");
    if (max_size && selector->max_size == 0)
        return yaml_error(max_size, reader->error, "must be more than 0; remove the key for no limit");
    if (max_size && selector->max_size < selector->min_size)
        return yaml_error(max_size, reader->error, "less than minSize, so no disk could match");
    if (!narrows(map, selector))
        return yaml_error(
            map, reader->error,
            "would match every disk; add paths or models, or deviceTypes: [disk] if that is meant");
    return 0;
}

const Schema device_selector_schema = {SCHEMA_OF(DeviceSelector, fields), .place = "in deviceSelector",
                                       .strict = true, .finish = finish};
