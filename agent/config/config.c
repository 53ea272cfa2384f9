/* The top-level keys. */
#include "agent/config/config.h"

#include <string.h>

#include "agent/config/names.h"
#include "agent/config/patches.h"
#include "agent/config/sections.h"
#include "agent/config/source.h"
#include "agent/config/vital.h"
#include "common/clock.h"

#define CONFIG_FILE "/etc/localvol/discovery.yaml"
#define CONFIG_DIRECTORY "/etc/provisioner/config"

static int compare_classes(const void *a, const void *b)
{
    return strcmp(((const ClassConfig *)a)->name, ((const ClassConfig *)b)->name);
}

/* A key that is wrongly indented looks like a class, but a class may be called "default" or "wipe". */
static int check_class_name(const Reader *reader, const YamlNode *node)
{
    const char *fault = check_object_name(node->key);
    if ((fault || node->text) && schema_find(&class_schema, node->key))
        return yaml_error(node, reader->error, "belongs in a class; indent it under the class's name");
    if (fault && schema_find(&config_schema, node->key))
        return yaml_error(node, reader->error, "belongs at the top level; remove its indent");
    if (node->kind != YAML_KIND_MAP && vital_find(&config_schema, node->key).field)
        return vital_check_key(&config_schema, node, reader->error);
    return fault ? yaml_error(node, reader->error, "this class name %s", fault) : 0;
}

static int read_classes(const Reader *reader, const Field *field, const YamlNode *node, void *slot)
{
    if (node->kind != YAML_KIND_MAP)
        return yaml_error(node, reader->error,
                          "expected classes such as {fast: {hostDir: /mnt/fast}}, found %s",
                          schema_describe(node));

    Config *config = slot;
    for (size_t i = 0; i < node->child_count; i++) {
        const YamlNode *child = &node->children[i];
        int r = check_class_name(reader, child);
        if (r < 0)
            return r;

        ClassConfig *class = ARRAY_APPEND(config->classes, config->class_count);
        class->name = xstrdup(child->key);
        r = schema_read(reader, &class_schema, child, class);
        if (r < 0)
            return r;
    }
    if (config->class_count > 1)
        qsort(config->classes, config->class_count, sizeof(ClassConfig), compare_classes);
    return 0;
}

static json_t *write_classes(const Field *field, const void *slot)
{
    const Config *config = slot;
    json_t *json = must(json_object());
    for (size_t i = 0; i < config->class_count; i++)
        json_object_set_new(json, config->classes[i].name, schema_write(&class_schema, &config->classes[i]));
    return json;
}

static void clear_classes(const Field *field, void *slot)
{
    Config *config = slot;
    for (size_t i = 0; i < config->class_count; i++) {
        schema_clear(&class_schema, &config->classes[i]);
        free(config->classes[i].name);
    }
    free(config->classes);
}

/* Its slot is the whole Config. */
static const FieldType field_classes = {read_classes, write_classes, clear_classes};

static const char *const storage_capacity_names[] = {[STORAGE_CAPACITY_OFF] = "Off",
                                                     [STORAGE_CAPACITY_PUBLISH] = "Publish",
                                                     [STORAGE_CAPACITY_ENFORCE] = "Enforce",
                                                     [STORAGE_CAPACITY_AUTO] = "Auto"};

/* Helm, and any other reader of YAML 1.1, turns a bare Off into false. */
static int read_storage_capacity(const Reader *reader, const Field *field, const YamlNode *node, void *slot)
{
    bool on = true;
    if (field_bool.read(&(Reader){.root = reader->root}, field, node, &on) >= 0 && !on) {
        *(StorageCapacity *)slot = STORAGE_CAPACITY_OFF;
        return 0;
    }
    return field_choice.read(reader, field, node, slot);
}

static json_t *write_storage_capacity(const Field *field, const void *slot)
{
    return field_choice.write(field, slot);
}

static const FieldType field_storage_capacity = {read_storage_capacity, write_storage_capacity, NULL};

#define AT(member) FIELD_AT(Config, member)

static const Field fields[] = {
    {SOURCE_CLASSES_KEY, &field_classes, .required = true, .schema = &class_schema},
    {"topologyKeys", &field_list, AT(topology_keys), .fallback = "kubernetes.io/hostname",
     .never_empty = true, .check = check_label_key},
    {"storageCapacity", &field_storage_capacity, AT(storage_capacity), .fallback = "Auto",
     FIELD_NAMES(storage_capacity_names)},
    {"storageDriver", &field_object, AT(storage_driver), .schema = &storage_driver_schema,
     .if_blank = "no class is mapped, and all are offered under their own names"},
    {"infraStorageClassEnforcement", &field_object, AT(enforcement), .schema = &enforcement_schema,
     .if_blank = "all mapped classes are allowed, or all classes if there is no mapping"},
    {"nodeCleanup", &field_object, AT(node_cleanup), .schema = &node_cleanup_schema},
    {"customizeComponents", &field_object, AT(patches), .schema = &patches_schema},
    {"nodeLabelsForPV", &field_list, AT(node_labels_for_pv), .check = check_pv_label_key},
    {"labelsForPV", &field_labels, AT(labels_for_pv), .check = check_pv_label_key},
    {"setPVOwnerRef", &field_bool, AT(set_pv_owner_ref)},
    {"useNodeNameOnly", &field_bool, AT(use_node_name_only)},
    {"useAlphaAPI", &field_bool, AT(use_alpha_api)},
    {"useJobForCleaning", &field_bool, AT(use_job_for_cleaning)},
    {"jobTolerations", &field_ignored, .offset = 0},
    {"removeNodeNotReadyTaint", &field_bool, AT(remove_taint)},
    {"provisionerNotReadyNodeTaintKey", &field_text, AT(taint_key),
     .fallback = "sig-storage-local-static-provisioner/agent-not-ready", .check = check_label_key},
    {"minResyncPeriod", &field_duration, AT(min_resync_usec)},
    {"healthInterval", &field_duration, AT(health_interval_usec), .fallback = "10m"},
    {"keyDirectory", &field_path, AT(key_directory), .check = check_key_path, .vital = true,
     FIELD_STEMS("keydir", "keysdir")},
    {"masterKeyFile", &field_path_list, AT(master_key_files), .check = check_key_path, .vital = true,
     FIELD_STEMS("masterkey", "keyfile")},
    {"erasureRetention", &field_duration, AT(erasure_retention_usec)},
    {"wipeRateLimit", &field_rate, AT(default_wipe_rate_limit), .fallback = "0"},
    {"deactivateTenantMappings", &field_bool, AT(default_deactivate_mappings)},
};

static int finish(const Reader *reader, const YamlNode *map, void *object)
{
    Config *config = object;
    /* Go programs write 0s for a period that was never set. */
    if (config->min_resync_usec == 0)
        config->min_resync_usec = 5 * USEC_PER_MINUTE;
    if (config->health_interval_usec > 0 && config->health_interval_usec < USEC_PER_SEC)
        return yaml_error(yaml_get(map, "healthInterval"), reader->error,
                          "must be at least 1s, or 0 for never");
    if (config->use_job_for_cleaning)
        reader_warn(reader, yaml_get(map, "useJobForCleaning"),
                    "no Jobs are started: the agent's own wipes are exclusive, resumable and shown by "
                    "localvol status");
    int r = encryption_check_keys(reader, map, config);
    return r < 0 ? r : guests_settle(reader, map, config);
}

const Schema config_schema = {SCHEMA_OF(Config, fields), .place = "at the top level", .finish = finish};

/* A chart renders no classes as empty text. Anywhere else, that is what half an edit looks like. */
static int settle_empty_classes(Source *source, Error *error)
{
    for (size_t i = 0; i < source->root.child_count; i++) {
        YamlNode *node = &source->root.children[i];
        if (node->kind != YAML_KIND_NULL || node->merged || strcasecmp(node->key, SOURCE_CLASSES_KEY) != 0)
            continue;
        if (!source->config_map)
            return yaml_error(node, error, "has no value; indent the classes under it, or write {} for none");
        node->kind = YAML_KIND_MAP;
    }
    return 0;
}

int config_read(const char *path, Source *source, Config **ret, Error *error)
{
    int r = source_load(path, &config_schema, source, error);
    if (r >= 0)
        r = settle_empty_classes(source, error);
    if (r < 0)
        return r;

    _cleanup_(config_freep) Config *config = xcalloc(1, sizeof *config);
    Reader reader = {
        .root = &source->root, .root_schema = &config_schema, .warnings = &config->warnings, .error = error};
    r = schema_read(&reader, &config_schema, &source->root, config);
    if (r < 0)
        return r;
    *ret = take_ptr(&config);
    return 0;
}

void config_free(Config *config)
{
    if (!config)
        return;
    schema_clear(&config_schema, config);
    guests_clear(config);
    text_list_clear(&config->warnings);
    free(config);
}

json_t *config_to_json(const Config *config)
{
    return schema_write(&config_schema, config);
}

const ClassConfig *config_find_class(const Config *config, const char *name)
{
    for (size_t i = 0; i < config->class_count; i++)
        if (text_equal(config->classes[i].name, name))
            return &config->classes[i];
    return NULL;
}

StorageDriverType config_driver_type(const Config *config)
{
    return config->storage_driver ? config->storage_driver->type : STORAGE_DRIVER_NONE;
}

const GuestClass *config_find_guest(const Config *config, const char *name)
{
    for (size_t i = 0; i < config->guest_count; i++)
        if (text_equal(config->guests[i].name, name))
            return &config->guests[i];
    return NULL;
}

const GuestClass *config_guest_of(const Config *config, const char *infra_class)
{
    for (size_t i = 0; i < config->guest_count; i++)
        if (text_list_contains(&config->guests[i].infra_classes, infra_class))
            return &config->guests[i];
    return NULL;
}

const char *config_default_path(void)
{
    bool file_absent = access(CONFIG_FILE, F_OK) < 0 && errno == ENOENT;
    return file_absent && access(CONFIG_DIRECTORY, F_OK) == 0 ? CONFIG_DIRECTORY : CONFIG_FILE;
}

bool config_has_thin_class(const Config *config)
{
    for (size_t i = 0; i < config->class_count; i++)
        if (class_is_thin(&config->classes[i]))
            return true;
    return false;
}
