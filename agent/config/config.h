/* The discovery configuration, validated and with defaults filled in. Immutable once loaded. */
#pragma once

#include <jansson.h>

#include "agent/config/io_limits.h"
#include "cleaner/policy.h"
#include "crypt/mode.h"
#include "discovery/selector.h"
#include "pool/kind.h"

typedef enum VolumeMode {
    VOLUME_MODE_FILESYSTEM,
    VOLUME_MODE_BLOCK,
} VolumeMode;

extern const char *const volume_mode_names[2];
extern const char *const volume_access_modes[4];

typedef enum ExistingData {
    EXISTING_DATA_HOLD,
    EXISTING_DATA_OFFER,
    EXISTING_DATA_WIPE,
} ExistingData;

typedef enum FailingDisk {
    FAILING_DISK_WITHDRAW,
    FAILING_DISK_WARN,
} FailingDisk;

typedef enum StorageCapacity {
    STORAGE_CAPACITY_OFF,
    STORAGE_CAPACITY_PUBLISH,
    STORAGE_CAPACITY_ENFORCE,
    STORAGE_CAPACITY_AUTO,
} StorageCapacity;

typedef struct Label {
    char *key;
    char *value;
} Label;

typedef struct Labels {
    Label *items;
    size_t count;
} Labels;

const char *labels_get(const Labels *labels, const char *key); /* NULL if there is none */
void labels_set(Labels *labels, const char *key, const char *value);
Labels labels_from_json(json_t *object);
void labels_clear(Labels *labels);

typedef struct ClassConfig {
    char *name;
    char *host_dir;  /* absolute and normalised; NULL only if the class selects devices */
    char *mount_dir; /* where the agent sees host_dir; NULL if host_dir is */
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
    FailingDisk on_failing_disk;
    Encryption encryption;
    bool allow_discards; /* through an encrypted volume */
    size_t min_volumes;
    uint64_t wipe_delay_usec;
    const PoolKind *pool; /* NULL for a static class */
    bool quota;           /* for a pool on a filesystem */
    char *volume_group;   /* someone else's, in place of a device selector; may be NULL */
    Spread spread;
    unsigned overcommit; /* in hundredths */
    TextList mkfs_options;
    IoLimits *io_limits; /* may be NULL */
    bool is_default;     /* for STORAGE_DRIVER_DEFAULT */
} ClassConfig;

/* Whether the class makes volumes of that kind on demand. */
static inline bool class_has_pool_of(const ClassConfig *class, StorageKind kind)
{
    return class->pool && class->pool->storage == kind;
}

/* How much more of its pool a volume takes than its claim gets. */
static inline uint64_t class_overhead(const ClassConfig *class)
{
    return class->encryption == ENCRYPTION_NONE ? 0 : CRYPT_HEADER_SIZE;
}

static inline bool class_spans_disks(const ClassConfig *class)
{
    return class && class->pool && class->pool->spans_disks;
}

static inline bool class_is_thin(const ClassConfig *class)
{
    return class && class->pool && class->pool->thin;
}

static inline bool class_selects_devices(const ClassConfig *class)
{
    return class->device_selector || class->volume_group;
}

typedef enum StorageDriverType {
    STORAGE_DRIVER_NONE,
    STORAGE_DRIVER_DEFAULT,
    STORAGE_DRIVER_MANUAL,
} StorageDriverType;

typedef enum ReclaimPolicy {
    RECLAIM_DELETE,
    RECLAIM_RETAIN,
} ReclaimPolicy;

extern const char *const storage_driver_names[3];
extern const char *const reclaim_policy_names[2];

typedef struct ClassMapping {
    char *infra_class;
    char *guest_class;
    ReclaimPolicy reclaim_policy;
    TextList mount_options;
} ClassMapping;

typedef struct ClassMappings {
    ClassMapping *items;
    size_t count;
} ClassMappings;

typedef struct StorageDriver {
    StorageDriverType type;
    ClassMappings *manual; /* only for STORAGE_DRIVER_MANUAL */
} StorageDriver;

/* A StorageClass that the controller is to keep. */
typedef struct GuestClass {
    char *name;
    TextList infra_classes; /* just one if it is dynamic */
    bool dynamic;
    ReclaimPolicy reclaim_policy;
    TextList mount_options;
} GuestClass;

typedef struct Enforcement {
    bool allow_all;
    bool allow_default;
    TextList allow_list;
} Enforcement;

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
    StorageDriver *storage_driver; /* may be NULL */
    GuestClass *guests;            /* as follows from it */
    size_t guest_count;
    Enforcement *enforcement;  /* NULL if it follows from the mapping */
    NodeCleanup *node_cleanup; /* NULL if it is off */
    bool set_pv_owner_ref;
    bool use_node_name_only;
    bool use_alpha_api;
    bool use_job_for_cleaning;
    struct Patches *patches; /* NULL without customizeComponents */
    bool remove_taint;
    char *taint_key;
    char *key_directory;             /* may be NULL */
    TextList master_key_files;       /* the first wraps keys, and any of them unwraps */
    uint64_t erasure_retention_usec; /* 0 for no LocalVolumeErasure objects */
    uint64_t min_resync_usec;
    uint64_t health_interval_usec;    /* 0 for never */
    uint64_t default_wipe_rate_limit; /* this and the next are already applied to each class */
    bool default_deactivate_mappings;
    TextList warnings; /* each with file and line, for the caller to print */
} Config;

/* The path to use when none is given. */
const char *config_default_path(void);

/* Reads a YAML or JSON file, a ConfigMap manifest or a directory with a file per key. See source_load() for
 * the care of `source`. Its patches are yet to be tried, which config_load() does too. */
struct Source;
int config_read(const char *path, struct Source *source, Config **ret, Error *error);
void config_free(Config *config);
DEFINE_CLEANUP(Config *, config_free)

/* The effective configuration. Loading it gives the same configuration again. */
json_t *config_to_json(const Config *config);

/* These three give NULL if there is none. */
const ClassConfig *config_find_class(const Config *config, const char *name);
const GuestClass *config_find_guest(const Config *config, const char *name);
const GuestClass *config_guest_of(const Config *config, const char *infra_class);

/* Whether a class is thin, so that the CSI node service and snapshots are wanted. */
bool config_has_thin_class(const Config *config);

StorageDriverType config_driver_type(const Config *config);
