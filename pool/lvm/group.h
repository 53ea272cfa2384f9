/* A volume group, as its newest metadata and the kernel show it. docs/operating/lvm.md has the names and
 * tags. */
#pragma once

#include "common/map.h"
#include "discovery/mapper.h"
#include "pool/kind.h"
#include "pool/lvm/extents.h"
#include "pool/lvm/label.h"

#define NAME_PREFIX "localvol-"
#define MAPPING_MARK "-localvol--" /* how the device mapper spells that, after the group's name */
#define SPARE_SUFFIX "-spare"
#define VACATED_SUFFIX "-vacated"
#define THIN_POOL_SUFFIX "-thin"

#define TAG_OWNER "localvol.owner="
#define TAG_NODE "localvol.node="
#define TAG_FRESH "localvol.fresh"
#define TAG_BLOCK "localvol.block"
#define TAG_FORMATTED "localvol.formatted"
#define TAG_SNAPSHOT "localvol.snapshot"
#define TAG_DROPPED "localvol.dropped"
#define TAG_ENCRYPTED "localvol.encrypted"
#define TAG_ORIGIN "localvol.origin="
#define TAG_FAMILY "localvol.family="
#define TAG_FS_TYPE "localvol.fs="

/* One of the request's disks. */
typedef struct LvmDisk {
    const PoolDisk *given;
    int fd; /* proved to be that disk */
    Storage storage;
    LvmLabel label;
    Error error; /* its code is 0 if it could be read */
} LvmDisk;

typedef struct LvmDisks {
    LvmDisk *items; /* in the request's order */
    size_t count;
} LvmDisks;

typedef struct PhysicalVolume {
    char uuid[LVM_UUID_LENGTH + 1];
    uint64_t key;
    const char *name; /* in the metadata */
    uint64_t start;   /* of its extents, in bytes */
    uint64_t extent_count;
    bool allocatable;
    bool flagged;        /* as missing, which LVM takes back only when it is told to */
    const LvmDisk *disk; /* NULL if it is not here */
    bool usable;         /* it is here, and any flag can be taken back */
} PhysicalVolume;

typedef enum Purpose {
    PURPOSE_FOREIGN,
    PURPOSE_VOLUME, /* a thick one, or a store of a thin pool */
    PURPOSE_THIN_POOL,
    PURPOSE_THIN,    /* a thin volume or a snapshot */
    PURPOSE_PART,    /* of one of our volumes: a mirror's image, or a move */
    PURPOSE_SPARE,   /* has no tenant's data */
    PURPOSE_VACATED, /* has a copy of a tenant's data */
} Purpose;

/* A logical volume's device. */
typedef struct Mapping {
    char *node; /* NULL while it is inactive */
    dev_t number;
    bool suspended;
    bool outdated; /* it is suspended, or its table differs from the metadata */
} Mapping;

typedef enum MoveState {
    MOVE_NONE, /* or it is inactive, or not of the sort that we make */
    MOVE_SOUND,
    MOVE_FAILED, /* it has met an error or lacks a disk, and may hold writes back */
    MOVE_HALTED,
} MoveState;

typedef struct LogicalVolume LogicalVolume;

/* One copy of a mirror. */
typedef struct Leg {
    const LogicalVolume *image;
    const LogicalVolume *bitmap;
    char health; /* as in MirrorStatus, and 'D' if a disk of it is not here; 0 while the mirror is inactive */
    bool flagged; /* a killed lvconvert has left it marked as new, so each activation would overwrite it */
} Leg;

typedef struct ThinPool {
    LogicalVolume *data; /* its two stores */
    LogicalVolume *metadata;
    uint64_t chunk_size;
    uint64_t committed; /* the extents of all volumes in it, whoever's */
    bool zeroes;        /* new blocks, without which a tenant would read the last one's bytes */
    bool known;         /* the kernel has given its status */
    ThinPoolStatus status;
} ThinPool;

struct LogicalVolume {
    const char *name;
    char uuid[LVM_UUID_LENGTH + 1];
    const json_t *section;
    uint64_t extent_count;
    Extents own;
    ExtentRun *areas; /* the same in the metadata's order, and never across two segments */
    size_t area_count;
    TextList parts;     /* the logical volumes that it is built on */
    uint64_t last_disk; /* that of its last area */
    bool striped;
    bool mirror;
    bool altered; /* someone has built on it, or made something of it that we do not make */
    Purpose purpose;
    bool stray; /* it is foreign only because it is marked for another node or class */

    /* For ours. */
    const LogicalVolume *whole; /* that it is a part of; NULL for any other */
    char id[UUID_TEXT_SIZE];
    Extents all; /* with those of its parts */
    Leg legs[2];
    const LogicalVolume *move; /* pvmove's mirror, if it is being moved */
    MoveState move_state;
    Mapping mapping;
    VolumeCondition condition;

    bool unfinished;     /* a killed lvcreate has left open which moment of its origin it shows */
    LogicalVolume *pool; /* for a store, a thin volume or a snapshot */
    ThinPool thin;       /* for a thin pool */
};

/* Whether the repair keeps its mapping in line with the metadata. */
static inline bool lv_is_kept_active(const LogicalVolume *lv)
{
    return lv->purpose == PURPOSE_VOLUME || lv->purpose == PURPOSE_THIN_POOL || lv->purpose == PURPOSE_THIN;
}

static inline bool lv_is_store(const LogicalVolume *lv)
{
    return lv->pool && lv->purpose == PURPOSE_VOLUME;
}

typedef struct Group {
    const char *name;
    char uuid[LVM_UUID_LENGTH + 1];
    LvmLabel source; /* of the metadata */
    const json_t *section;
    uint64_t extent_size;
    bool borrowed;
    bool marked;
    PoolMark mark;

    PhysicalVolume *pvs;
    size_t pv_count;
    size_t lost_count;
    LogicalVolume *lvs;
    size_t lv_count;
    Map lvs_by_name;
    Extents free;    /* on the disks that are here */
    TextList debris; /* the kernel's names of mappings of ours that are part of no active volume */
} Group;

#define FOREACH_PV_OF(pv, group) \
    for (PhysicalVolume * (pv) = (group)->pvs; (pv) && (pv) < (group)->pvs + (group)->pv_count; (pv)++)
#define FOREACH_LV_OF(lv, group) \
    for (LogicalVolume * (lv) = (group)->lvs; (lv) && (lv) < (group)->lvs + (group)->lv_count; (lv)++)

/* metadata.c. Fills in a zeroed group, which the caller clears also after a failure; but not its disks, free
 * space or mappings. */
int group_parse(Group *group, const LvmLabel *source, const PoolRequest *request, Error *error);
void group_clear(Group *group);
bool section_lists(const json_t *section, const char *key, const char *item);
bool mark_read(const json_t *section, PoolMark *ret);
const char *lv_tag_value(const LogicalVolume *lv, const char *prefix); /* NULL if it has no such tag */
bool lv_has_flag(const LogicalVolume *lv, const char *flag);

static inline bool lv_has_tag(const LogicalVolume *lv, const char *tag)
{
    return section_lists(lv->section, "tags", tag);
}

/* Fills in the id. Gives what follows that in one of our names, or NULL. */
const char *lv_read_name(LogicalVolume *lv);

/* Makes it ours, with its parts. */
void lv_claim(Group *group, LogicalVolume *lv, Purpose purpose);

/* thin_metadata.c, for group_parse(). */
void group_claim_thin(Group *group, uint32_t owner);
bool lv_is_thin_type(const LogicalVolume *lv);
bool thin_pool_mark(const LogicalVolume *pool, PoolMark *ret);

static inline uint64_t group_extents_for(const Group *group, uint64_t size)
{
    return size / group->extent_size + (size % group->extent_size > 0);
}

/* These give NULL if there is none. */
PhysicalVolume *group_find_pv(const Group *group, uint64_t key);
LogicalVolume *group_find_lv(const Group *group, const char *id, const char *suffix);

/* disks.c */
void disks_open(Host *host, const PoolRequest *request, LvmDisks *ret);
void disks_read(LvmDisks *disks); /* anew */
void disks_clear(LvmDisks *disks);
LvmDisk *disks_find(const LvmDisks *disks, const char *path);

/* The group that the disk is in, made of the disks that are as much ours as it is. Returns 1, or 0 if it is
 * in none. `group` is as for group_parse(). */
int group_assemble(Group *group, const LvmDisks *disks, const LvmDisk *disk, const PoolRequest *request,
                   Error *error);
void disks_find_group(Host *host, const DeviceList *devices, const char *name, TextList *nodes);

/* health.c: fills in the mappings and conditions. */
void group_examine(Group *group);
bool leg_is_here(const Group *group, const Leg *leg);
bool leg_lies_on(const Leg *leg, uint64_t disk);
bool mirror_has_its_size(const Group *group, const LogicalVolume *lv);
bool move_is_hopeless(const Group *group, const LogicalVolume *lv);
bool mapping_is_suspended(const char *kernel_name);

/* Whether it should be active and is not. A degraded mirror waits for its task, and a thin volume for its
 * pool. */
bool lv_awaits_activation(const LogicalVolume *lv);

/* describe.c */
void lvm_read_all(Host *host, const PoolRequest *request, PoolReading *readings);
const char *group_obstacle(const Group *group); /* against any change, after its name; or NULL */
bool pv_has_grown(const Group *group, const PhysicalVolume *pv);

/* Why no change can be made for want of a program or kernel module, or NULL. */
char *lvm_missing_tool(const PoolRequest *request);
