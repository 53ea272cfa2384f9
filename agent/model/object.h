/* Kubernetes objects as small structs. A text is NULL where the object has none. */
#pragma once

#include "agent/config/config.h"
#include "agent/model/keys.h"

/* The first member of each. */
typedef struct ObjectMeta {
    char *key;        /* namespace/name, or the name alone */
    const char *name; /* the end of `key` */
    char *namespace;
    char *uid;
    char *version;
    bool terminating;
    bool listed; /* for its cache */
} ObjectMeta;

typedef enum AccessMode {
    ACCESS_READ_WRITE_ONCE = 1 << 0,
    ACCESS_READ_WRITE_ONCE_POD = 1 << 1,
    ACCESS_READ_ONLY_MANY = 1 << 2,
    ACCESS_READ_WRITE_MANY = 1 << 3,
} AccessMode;

extern const char *const access_mode_names[4]; /* by bit */

/* "ReadWriteOnce and ReadOnlyMany" */
char *access_modes_text(unsigned modes);

/* Where a bound claim's growth stands, by its status. */
typedef enum Resize {
    RESIZE_NONE,
    RESIZE_UNDER_WAY,
    RESIZE_INFEASIBLE,
    RESIZE_ON_NODE, /* the volume has grown, and the kubelet is to grow its filesystem */
} Resize;

/* What a claim's dataSource or dataSourceRef names. */
typedef enum SourceKind {
    SOURCE_NONE,
    SOURCE_POPULATOR,
    SOURCE_ELSEWHERE, /* a claim or a snapshot in another namespace */
    SOURCE_CLAIM,
    SOURCE_SNAPSHOT,
} SourceKind;

typedef struct Claim {
    ObjectMeta meta;
    char *class_name;
    char *volume_name;
    char *selected_node;
    char *node_label;
    char *companions; /* UIDs of its pod's other claims that wait for a volume, with commas */
    char *source;     /* namespace/name, for SOURCE_CLAIM and SOURCE_SNAPSHOT */
    uint64_t size;
    uint64_t capacity;        /* 0 until it is bound */
    uint64_t allocated;       /* the size that its growth is for; 0 if the status has none */
    json_t *other_conditions; /* than those about growth; may be NULL */
    Resize resize;
    unsigned access_modes;
    VolumeMode mode;
    SourceKind source_kind;
    bool has_selector;
    bool has_attributes_class;

    /* What the node agent has done about this version. */
    bool answering;   /* it is being handed back */
    const char *told; /* the reason of its last Event */
    bool warned;      /* of parameters that have no effect */
} Claim;

static inline bool claim_wants_copy(const Claim *claim)
{
    return claim->source_kind > SOURCE_POPULATOR;
}

/* Whether its status lags behind its request. */
static inline bool claim_is_growing(const Claim *claim)
{
    return claim->volume_name && claim->capacity > 0 && !claim->meta.terminating &&
           (claim->size > claim->capacity || claim->resize == RESIZE_UNDER_WAY ||
            claim->resize == RESIZE_INFEASIBLE);
}

typedef struct StorageClass {
    ObjectMeta meta;
    char *infra_class; /* parameters.infraStorageClassName, else its own name */
    bool names_infra_class;
    bool dynamic; /* its provisioner is DYNAMIC_PROVISIONER */
    bool provisioned_by_others;
    bool waits_for_consumer;
    bool is_default;
    bool reclaim_delete;
    char *fs_type; /* this and the next three are from the parameters of a dynamic one */
    IoLimits io_limits;
    TextList unknown_parameters;
    char *parameter_error;
    TextList mount_options;
    TextList mapped_from; /* infra classes; none unless the controller keeps it */
    json_t *json;         /* likewise */
} StorageClass;

/* A digest of what a PV takes from it: the reclaim policy and mount options. PVs carry it, so it never
 * changes. */
char *class_settings(const StorageClass *storage_class);

/* May be NULL, for the kubelet's default. */
static inline const char *class_fs_type(const ClassConfig *class, const StorageClass *storage_class)
{
    return class->pool && storage_class->fs_type ? storage_class->fs_type : class->fs_type;
}

/* A VolumeSnapshotContent. One of another driver has nothing but its metadata. */
typedef struct Content {
    ObjectMeta meta;
    char *node_label;
    char *volume_handle;   /* what it is to be a snapshot of, unless it is pre-provisioned */
    char *snapshot_handle; /* from its status, or else from its spec */
    char *snapshot;        /* namespace/name of its VolumeSnapshot */
    char *snapshot_uid;
    char *error;
    json_t *other_finalizers;
    uint64_t restore_size;
    bool ours;
    bool ready;
    bool deletes;   /* by its deletionPolicy */
    bool protected; /* it stays until its driver lets it go */
    bool released;  /* it is being deleted, and no VolumeSnapshot needs it any more */
    bool confirmed; /* a write has shown that this was still so */
} Content;

typedef struct VolumeSnapshot {
    ObjectMeta meta;
    char *content; /* that it is bound to */
} VolumeSnapshot;

/* Whether the two name each other. Either may be NULL. */
bool content_is_bound_to(const Content *content, const VolumeSnapshot *snapshot);

typedef struct Pod {
    ObjectMeta meta;
    TextList claims;     /* namespace/name, sorted */
    char *unschedulable; /* why, in the scheduler's words */
} Pod;

typedef struct Node {
    ObjectMeta meta;
    Labels labels;
    json_t *taints;
} Node;

/* The agent's own Node. */
typedef struct NodeInfo {
    bool exists;
    char *uid; /* these two stay as last seen */
    Labels labels;
} NodeInfo;
