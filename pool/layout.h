/* What a pool says about itself, and the arithmetic of its free space. Pure. */
#pragma once

#include "common/text.h"
#include "pool/spread.h"

/* Every volume's start and size is a multiple of this. */
#define POOL_GRAIN (UINT64_C(1) << 20)

#define UUID_TEXT_SIZE 37

/* Whose a pool is, as digests. */
typedef struct PoolMark {
    uint32_t owner;      /* of the node's and the class's name */
    uint32_t uid_digest; /* of what tells this node from any other that had or has its name */
} PoolMark;

/* Each value is worse than the ones before it. */
typedef enum VolumeCondition {
    CONDITION_WHOLE,
    CONDITION_REBUILDING, /* its second copy is being made */
    CONDITION_DEGRADED,   /* it has lost one of its two copies */
    CONDITION_LOST,       /* a part of it is on no disk that is here and current */
} VolumeCondition;

/* All but the first are of a thin pool. */
typedef enum VolumeForm {
    FORM_THICK,
    FORM_THIN,     /* takes blocks as it is written, and reads as zeros elsewhere */
    FORM_SNAPSHOT, /* has a path only once it is dropped */
    FORM_STORE,    /* the pool's own data or metadata, which moves and is rebuilt as a thick volume is */
} VolumeForm;

#define FS_TYPE_SIZE 8

typedef struct PoolVolume {
    char id[UUID_TEXT_SIZE];   /* the caller's name for it */
    char uuid[UUID_TEXT_SIZE]; /* the part of its identity that only this volume has */
    bool fresh;                /* never handed out, so what it holds is nobody's */
    bool raw;                  /* asked for as a device, not as a filesystem */
    bool formatted;            /* the pool made a filesystem on it before handing it out */
    bool spare;                /* no volume, but space that a task has set aside; layouts list none */
    bool rebuildable;          /* it is degraded, and TASK_REBUILD could do something about that */

    /* For a thin volume or a snapshot. */
    bool copy;                   /* it began with what its origin held */
    bool dropped;                /* it is given up, and is to be wiped and freed */
    bool shared;                 /* another may have some of its blocks, and its key */
    bool encrypted;              /* it was made for an encrypted class, or of such a volume */
    char origin[UUID_TEXT_SIZE]; /* the id of what it was copied from, or empty */
    char fs_type[FS_TYPE_SIZE];  /* empty if it is raw */
    uint64_t created;            /* by clock_wall() */

    VolumeForm form;
    VolumeCondition condition;
    uint32_t number; /* of the partition, or of the project; 0 for a directory with no quota */
    uint64_t start;  /* of a partition */
    uint64_t size;
    uint64_t room; /* how much it could grow by */
} PoolVolume;

/* Whether its blocks are a thin pool's, so that it lies on no disk by itself. */
static inline bool volume_is_thin(const PoolVolume *volume)
{
    return volume->form == FORM_THIN || volume->form == FORM_SNAPSHOT;
}

/* Whether it is, or is to be, behind a PV. */
static inline bool volume_is_for_claim(const PoolVolume *volume)
{
    return volume->form == FORM_THICK || volume->form == FORM_THIN;
}

/* Why no volume can be made. */
typedef enum PoolFault {
    POOL_SOUND,
    POOL_UNSUITABLE,
    POOL_NO_QUOTA,
    POOL_NO_TOOLS,      /* a program or a kernel module is missing */
    POOL_FOREIGN_PARTS, /* it holds something that cannot be accounted for, so nothing in it may be changed */
} PoolFault;

typedef struct PoolMember {
    PoolVolume volume;
    char *path; /* NULL while the kernel lacks the device, or if another disk of the pool gives it */
} PoolMember;

typedef struct Gap {
    uint64_t start;
    uint64_t size;
} Gap;

/* A volume must fit in one gap, unless the pool spans disks: then each gap is the free space of one. */
typedef struct PoolSpace {
    Gap *gaps; /* the largest first */
    size_t gap_count;
    size_t slots;    /* how many more volumes it can have */
    uint64_t extent; /* the unit of a pool that spans disks; 0 for any other */
    Spread spread;
} PoolSpace;

/* What a disk says about its place in a pool that spans disks. */
typedef struct PoolShare {
    char pool_id[UUID_TEXT_SIZE]; /* empty for any other kind */
    char disk_id[UUID_TEXT_SIZE];
    bool borrowed;        /* the pool is someone else's, and only some of its volumes are ours */
    bool failed;          /* a mirror goes on without its copy on this disk */
    bool current;         /* each copy on this disk is known to be up to date */
    size_t other_volumes; /* on this disk, and not ours */
    uint64_t shortfall;   /* how much more room it would take to move our volumes off this disk */
    TextList lost;        /* the ids of the pool's disks that are not here */
    TextList missed;      /* those of them that a degraded mirror has a copy on */
    TextList strays; /* the ids of volumes in a borrowed pool that are marked for another node or class */
    bool left;       /* for a disk in no pool: it still has the label of a member, so nothing damaged that */
} PoolShare;

#define OVERCOMMIT_NONE 100 /* `overcommit` counts in hundredths */

/* Each value is worse than the ones before it. Only a pool that has promised more than it has can fill. */
typedef enum Fill {
    FILL_SAFE,
    FILL_HIGH,     /* 80% */
    FILL_CRITICAL, /* 95%, from which it takes nothing new */
    FILL_FULL,     /* or the kernel takes no writes for it for another reason */
} Fill;

/* Of the thin pool of a pool that spans disks. Each of those disks says the same. */
typedef struct ThinState {
    bool exists;
    bool overcommitted; /* so its fill matters, and that changes with no event to say so */
    Fill fill;
    unsigned data_percent;
    unsigned metadata_percent;
    uint64_t size;      /* of its data */
    uint64_t committed; /* the sizes of its volumes and snapshots together */
    uint64_t room;      /* how much that may grow by */
} ThinState;

typedef struct PoolLayout {
    bool marked; /* it is a pool, though perhaps someone else's */
    bool
        damaged; /* a change was cut short, the disk has grown, or the kernel's partitions or limits differ */
    bool untidy; /* a task that was cut short has left something behind */
    PoolMark mark;
    PoolShare share;
    ThinState thin;
    PoolFault fault;
    char *fault_detail;

    uint64_t start; /* its capacity lies between these two */
    uint64_t end;
    uint64_t stranded; /* bytes of former volumes that cannot be removed */
    PoolSpace space;
    PoolMember *members; /* in an order that lasts */
    size_t member_count;
    uint64_t stamp; /* the members stay as they are while the pool shows this; 0 if it has no such sign */
} PoolLayout;

/* The order counts: from POOL_REPAIR on the pool must be the caller's, and from POOL_PROVISION on a volume is
 * named. */
typedef enum PoolOpKind {
    POOL_FORMAT,    /* mark: make a pool of storage that is blank and unused */
    POOL_ADOPT,     /* mark: replace the mark */
    POOL_REPAIR,    /* nothing more than every change begins with */
    POOL_LEAVE,     /* take this disk, which has no volume, out of its pool */
    POOL_DROP_LOST, /* give up the disks that are not here, and the volumes that they had a part of */
    POOL_PROVISION, /* mark; volume: id, raw, size and formatted, and for a thin one fs_type, encrypted and
                     * any origin. The pool places it, and it starts out fresh. */
    POOL_SNAPSHOT,  /* mark; volume: id and origin */
    POOL_DROP,      /* volume: a snapshot */
    POOL_HAND_OUT,  /* volume, in which `formatted` is as it is to be */
    POOL_FREE,
    POOL_ADOPT_VOLUME, /* mark; volume: the id of a stray */
} PoolOpKind;

typedef struct PoolOp {
    PoolOpKind kind;
    int refusal; /* set to EAGAIN if it was put off, or by POOL_FREE to EBUSY or ENOTEMPTY if the volume stays
                  */

    /* For POOL_FREE: a wipe has just left it all zeros. POOL_PROVISION sets it if it made the volume of such
     * space; then it also hands it out, unless it is to be formatted. */
    bool zeroed;
    PoolMark mark;
    PoolVolume volume;
} PoolOp;

typedef enum PoolTaskKind {
    TASK_TIDY,    /* remove what other tasks have left behind; none may run meanwhile */
    TASK_MKFS,    /* make a filesystem on a fresh volume, and hand it out */
    TASK_GROW,    /* to `size`, with zeros */
    TASK_MOVE,    /* off the disk that is asked */
    TASK_REBUILD, /* activate a degraded mirror, and give it a second copy if there is room */
} PoolTaskKind;

/* Slow work on one volume, during which the pool takes other changes. */
typedef struct PoolTask {
    PoolTaskKind kind;
    PoolVolume volume;
    uint64_t size;
} PoolTask;

/* What the agent has on record about a disk of a pool that spans disks. */
typedef enum PoolRole {
    ROLE_FOREIGN, /* not ours, so nothing on it bears on those that are */
    ROLE_CLOSED,
    ROLE_OPEN, /* volumes may be put on it */
} PoolRole;

typedef struct PoolStanding {
    PoolRole role;
    bool stale; /* its pool has gone on without it, so alone its copy of a mirror counts for nothing */
} PoolStanding;

/* Digests are stored, so this never changes. */
PoolMark pool_mark(const char *node, const char *class_name, const char *uid_digest);

/* Whether `text` is a UUID in lower case, as a volume's id must be. */
bool pool_id_is_valid(const char *text);

/* The filesystems that a thin volume can have: a copy of each mounts beside its origin, and grows while it is
 * mounted. NULL stands for the default. */
#define THIN_FS_TYPES "ext4, ext3 or xfs"
#define THIN_DEFAULT_FS_TYPE "ext4"
bool thin_serves_fs_type(const char *fs_type);

/* Rounds up to POOL_GRAIN, and never to zero. */
uint64_t pool_round(uint64_t size);

const PoolMember *layout_find(const PoolLayout *layout, const char *id);

/* Those that are volume_is_for_claim(). */
size_t layout_count_volumes(const PoolLayout *layout);

/* Takes `detail` over. The last fault stands. */
void layout_set_fault(PoolLayout *layout, PoolFault fault, char *detail);
void layout_clear(PoolLayout *layout);

PoolLayout layout_copy(const PoolLayout *layout);

/* Adds a free range, less what is over a multiple of POOL_GRAIN. */
void space_add(PoolSpace *space, uint64_t start, uint64_t end);
PoolSpace space_copy(const PoolSpace *space);
void space_clear(PoolSpace *space);

/* These count only what there are slots left for. */
uint64_t space_available(const PoolSpace *space);
uint64_t space_largest(const PoolSpace *space);

/* Adds the gap of another disk of the same pool. */
void space_join(PoolSpace *space, const PoolSpace *other);

/* The size of the smallest gap that has room, or of the largest volume if it may span gaps; else 0. */
uint64_t space_best_fit(const PoolSpace *space, uint64_t size);

/* Takes the start of that gap. False if there is none. `ret_start` may be NULL. */
bool space_take(PoolSpace *space, uint64_t size, uint64_t *ret_start);
