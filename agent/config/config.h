/* The discovery configuration, validated and with defaults filled in. Immutable once loaded. */
#pragma once

#include <jansson.h>

#include "cleaner/policy.h"
#include "discovery/selector.h"

typedef enum VolumeMode {
    VOLUME_MODE_FILESYSTEM,
    VOLUME_MODE_BLOCK,
} VolumeMode;

extern const char *const volume_mode_names[2];

typedef enum ExistingData {
    EXISTING_DATA_HOLD,
    EXISTING_DATA_OFFER,
} ExistingData;

typedef enum Provisioning {
    PROVISIONING_STATIC,
    PROVISIONING_PARTITION,
    PROVISIONING_DIRECTORY,
} Provisioning;

typedef enum StorageCapacity {
    STORAGE_CAPACITY_OFF,
    STORAGE_CAPACITY_PUBLISH,
    STORAGE_CAPACITY_ENFORCE,
} StorageCapacity;

typedef struct Label {
    char *key;
    char *value;
} Label;

typedef struct Labels {
    Label *items;
    size_t count;
} Labels;

const char *labels_get(const Labels *labels, const char *key);
void labels_set(Labels *labels, const char *key, const char *value);
void labels_clear(Labels *labels);

typedef struct ClassConfig {
    char *name;
    char *host_dir;  /* absolute and normalised; NULL only with a device selector */
    char *mount_dir; /* where the agent sees host_dir; NULL if that is */
    VolumeMode volume_mode;
    char *fs_type; /* may be NULL */
    char *access_mode;
    TextList name_patterns; /* never empty */
    json_t *selector;       /* an array of node selector terms as the API spells them, or NULL */
    Labels labels;
    Labels node_selector;
    DeviceSelector *device_selector; /* NULL for a discovery directory */
    WipePolicy wipe;
    ExistingData on_existing_data;
    size_t min_volumes;
    Provisioning provisioning;
    bool quota; /* for PROVISIONING_DIRECTORY */
} ClassConfig;

typedef struct NodeCleanup {
    TextList class_names; /* of StorageClasses; never empty */
    uint64_t delay_usec;
    bool delete_claims;
    bool dry_run;
    size_t max_lost_nodes;
} NodeCleanup;

typedef struct Config {
    ClassConfig *classes; /* sorted by name */
    size_t class_count;
    TextList node_labels_for_pv;
    Labels labels_for_pv;
    TextList topology_keys; /* never empty */
    StorageCapacity storage_capacity;
    NodeCleanup *node_cleanup; /* NULL if it is off */
    bool set_pv_owner_ref;
    bool use_node_name_only;
    bool use_alpha_api;
    bool use_job_for_cleaning;
    bool remove_taint;
    char *taint_key;
    uint64_t min_resync_usec;
    uint64_t default_wipe_rate_limit; /* this and the next are already applied to each class */
    bool default_deactivate_mappings;
    TextList warnings; /* each with file and line, for the caller to print */
} Config;

/* The path to use when none is given. */
const char *config_default_path(void);

/* Loads a YAML or JSON file, a ConfigMap manifest or a directory with a file per key. */
int config_load(const char *path, Config **ret, Error *error);

/* Also gives the text as it was written. See source_load() for the care of `source`. */
struct Source;
int config_load_with_source(const char *path, struct Source *source, Config **ret, Error *error);
void config_free(Config *config);
DEFINE_CLEANUP(Config *, config_free)

/* The effective configuration. Loading it gives the same configuration again. */
json_t *config_to_json(const Config *config);

const ClassConfig *config_find_class(const Config *config, const char *name);
