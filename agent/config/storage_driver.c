/* The keys of storageDriver and infraStorageClassEnforcement, and the guest classes that follow from them. */
#include <string.h>

#include "agent/config/config.h"
#include "agent/config/names.h"
#include "agent/config/sections.h"

#define DEFAULT_GUEST "localvol-default"

const char *const storage_driver_names[3] = {
    [STORAGE_DRIVER_NONE] = "None", [STORAGE_DRIVER_DEFAULT] = "Default", [STORAGE_DRIVER_MANUAL] = "Manual"};
const char *const reclaim_policy_names[2] = {[RECLAIM_DELETE] = "Delete", [RECLAIM_RETAIN] = "Retain"};

static const char *check_mount_option(const char *text)
{
    return text[0] ? NULL : "is empty";
}

static const Field mapping_fields[] = {
    {"infraStorageClassName", &field_text, FIELD_AT(ClassMapping, infra_class), .required = true,
     .check = check_object_name},
    {"guestStorageClassName", &field_text, FIELD_AT(ClassMapping, guest_class), .required = true,
     .check = check_object_name},
    {"reclaimPolicy", &field_choice, FIELD_AT(ClassMapping, reclaim_policy), .fallback = "Delete",
     FIELD_NAMES(reclaim_policy_names)},
    {"mountOptions", &field_list, FIELD_AT(ClassMapping, mount_options), .check = check_mount_option},
};

/* Strict, because a misspelt reclaimPolicy would have volumes wiped. */
static const Schema mapping_schema = {SCHEMA_OF(ClassMapping, mapping_fields), .place = "in a mapping",
                                      .strict = true};

static int read_mappings(const Reader *reader, const Field *field, const YamlNode *node, void *slot)
{
    ClassMappings *mappings = slot;
    size_t count;
    const YamlNode *items = field_items(node, &count);
    int r = 0;
    for (size_t i = 0; r >= 0 && i < count; i++)
        r = schema_read(reader, &mapping_schema, &items[i], ARRAY_APPEND(mappings->items, mappings->count));
    return r;
}

static json_t *write_mappings(const Field *field, const void *slot)
{
    const ClassMappings *mappings = slot;
    json_t *json = must(json_array());
    for (size_t i = 0; i < mappings->count; i++)
        json_array_append_new(json, schema_write(&mapping_schema, &mappings->items[i]));
    return json;
}

static void clear_mappings(const Field *field, void *slot)
{
    ClassMappings *mappings = slot;
    for (size_t i = 0; i < mappings->count; i++)
        schema_clear(&mapping_schema, &mappings->items[i]);
    free(mappings->items);
}

static const FieldType field_mappings = {read_mappings, write_mappings, clear_mappings};
static const Field manual_fields[] = {
    {"storageClassMapping", &field_mappings, .required = true, .schema = &mapping_schema}};
static const Schema manual_schema = {SCHEMA_OF(ClassMappings, manual_fields), .place = "under manual"};

static const Field driver_fields[] = {
    {"type", &field_choice, FIELD_AT(StorageDriver, type), .fallback = "None",
     FIELD_NAMES(storage_driver_names),
     .if_blank = "no class is mapped, and all are offered under their own names"},
    {"manual", &field_object, FIELD_AT(StorageDriver, manual), .schema = &manual_schema},
};

static int finish_driver(const Reader *reader, const YamlNode *map, void *object)
{
    const StorageDriver *driver = object;
    if (driver->manual && driver->type != STORAGE_DRIVER_MANUAL)
        return yaml_error(yaml_get(map, "manual"), reader->error, "needs type: Manual, and the type is %s",
                          storage_driver_names[driver->type]);
    if (!driver->manual && driver->type == STORAGE_DRIVER_MANUAL)
        return yaml_error(map, reader->error, "type: Manual needs manual.storageClassMapping");
    return 0;
}

const Schema storage_driver_schema = {SCHEMA_OF(StorageDriver, driver_fields), .place = "in storageDriver",
                                      .finish = finish_driver};

static const Field enforcement_fields[] = {
    {"allowAll", &field_bool, FIELD_AT(Enforcement, allow_all)},
    {"allowDefault", &field_bool, FIELD_AT(Enforcement, allow_default)},
    {"allowList", &field_list, FIELD_AT(Enforcement, allow_list), .check = check_object_name},
};

const Schema enforcement_schema = {SCHEMA_OF(Enforcement, enforcement_fields),
                                   .place = "in infraStorageClassEnforcement"};

static GuestClass *add_guest(Config *config, const char *name, const ClassConfig *infra)
{
    GuestClass *guest = ARRAY_APPEND(config->guests, config->guest_count);
    *guest = (GuestClass){.name = xstrdup(name), .dynamic = infra->pool};
    text_list_add(&guest->infra_classes, infra->name);
    return guest;
}

static bool same_texts(const TextList *a, const TextList *b)
{
    for (size_t i = 0; i < a->count && i < b->count; i++)
        if (!text_equal(a->items[i], b->items[i]))
            return false;
    return a->count == b->count;
}

static int add_mapping(const Reader *reader, const YamlNode *node, const ClassMapping *mapping,
                       Config *config)
{
    const YamlNode *infra_node = yaml_get(node, "infraStorageClassName");
    const YamlNode *guest_node = yaml_get(node, "guestStorageClassName");
    const ClassConfig *infra = config_find_class(config, mapping->infra_class);
    if (!infra)
        return yaml_error(infra_node, reader->error, "storageClassMap has no class %s", mapping->infra_class);
    if (config_guest_of(config, infra->name))
        return yaml_error(infra_node, reader->error, "%s is mapped twice", infra->name);

    GuestClass *guest = (GuestClass *)config_find_guest(config, mapping->guest_class);
    if (!guest) {
        guest = add_guest(config, mapping->guest_class, infra);
        guest->reclaim_policy = mapping->reclaim_policy;
        guest->mount_options = text_list_copy(&mapping->mount_options);
        return 0;
    }
    if (guest->dynamic || infra->pool)
        return yaml_error(guest_node, reader->error, "%s is mapped twice; only static classes can share one",
                          guest->name);
    if (guest->reclaim_policy != mapping->reclaim_policy ||
        !same_texts(&guest->mount_options, &mapping->mount_options))
        return yaml_error(guest_node, reader->error,
                          "each mapping to %s must have the same reclaimPolicy and mountOptions",
                          guest->name);
    text_list_add(&guest->infra_classes, infra->name);
    return 0;
}

static int settle_manual(const Reader *reader, const YamlNode *driver, Config *config)
{
    size_t count;
    const YamlNode *items = field_items(yaml_get(yaml_get(driver, "manual"), "storageClassMapping"), &count);
    int r = 0;
    for (size_t i = 0; r >= 0 && i < count; i++)
        r = add_mapping(reader, &items[i], &config->storage_driver->manual->items[i], config);
    return r;
}

static int settle_default(const Reader *reader, const YamlNode *driver, Config *config)
{
    const ClassConfig *chosen = NULL;
    for (size_t i = 0; i < config->class_count; i++) {
        const ClassConfig *class = &config->classes[i];
        if (chosen && class->is_default)
            return yaml_error(driver, reader->error, "both %s and %s have default: true; keep one",
                              chosen->name, class->name);
        if (class->is_default || config->class_count == 1)
            chosen = class;
    }
    if (chosen)
        add_guest(config, DEFAULT_GUEST, chosen);
    else if (config->class_count > 0)
        return yaml_error(driver, reader->error, "type: Default needs default: true on one of the classes");
    return 0;
}

static int check_enforcement(const Reader *reader, const YamlNode *node, const Config *config)
{
    const TextList *allowed = &config->enforcement->allow_list;
    _cleanup_(text_list_clear) TextList seen = {0};
    for (size_t i = 0; i < allowed->count; i++) {
        const char *name = allowed->items[i];
        if (!config_find_class(config, name))
            return yaml_error(yaml_get(node, "allowList"), reader->error, "storageClassMap has no class %s",
                              name);
        if (text_list_contains(&seen, name))
            return yaml_error(yaml_get(node, "allowList"), reader->error, "%s is listed twice", name);
        text_list_add(&seen, name);
    }

    for (size_t i = 0; i < config->class_count && !config->enforcement->allow_all; i++) {
        const char *name = config->classes[i].name;
        if (config_guest_of(config, name) && !text_list_contains(allowed, name))
            reader_warn(reader, node, "%s is mapped but not in allowList, so it serves no claim", name);
    }
    return 0;
}

int guests_settle(const Reader *reader, const YamlNode *root, Config *config)
{
    int r = 0;
    if (config_driver_type(config) == STORAGE_DRIVER_MANUAL)
        r = settle_manual(reader, yaml_get(root, "storageDriver"), config);
    else if (config_driver_type(config) == STORAGE_DRIVER_DEFAULT)
        r = settle_default(reader, yaml_get(root, "storageDriver"), config);
    if (r < 0 || !config->enforcement)
        return r;
    return check_enforcement(reader, yaml_get(root, "infraStorageClassEnforcement"), config);
}

void guests_clear(Config *config)
{
    for (size_t i = 0; i < config->guest_count; i++) {
        free(config->guests[i].name);
        text_list_clear(&config->guests[i].infra_classes);
        text_list_clear(&config->guests[i].mount_options);
    }
    free(config->guests);
}
