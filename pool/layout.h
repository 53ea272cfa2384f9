/* What a pool says about itself, and the arithmetic of its free space. Pure. */
#pragma once

#include "common/text.h"

/* Every volume's start and size is a multiple of this. */
#define POOL_GRAIN (UINT64_C(1) << 20)

#define UUID_TEXT_SIZE 37

/* Whose a pool is, as digests. */
typedef struct PoolMark {
    uint32_t owner;      /* of the node's and the class's name */
    uint32_t uid_digest; /* of what tells this node from any other that had or has its name */
} PoolMark;

typedef struct PoolVolume {
    char id[UUID_TEXT_SIZE];   /* the caller's name for it */
    char uuid[UUID_TEXT_SIZE]; /* the part of its identity that only this volume has */
    bool fresh;                /* never handed out, so what it holds is nobody's */
    bool raw;                  /* asked for as a device, not as a filesystem */
    uint32_t number;           /* of the partition, or of the project; 0 for a directory with no quota */
    uint64_t start;            /* of a partition */
    uint64_t size;
} PoolVolume;

/* Why no volume can be made. */
typedef enum PoolFault {
    POOL_SOUND,
    POOL_UNSUITABLE,
    POOL_NO_QUOTA,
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

/* A volume must fit in one gap. A pool whose volumes need not be in one piece has a single gap. */
typedef struct PoolSpace {
    Gap *gaps; /* the largest first */
    size_t gap_count;
    size_t slots; /* how many more volumes it can have */
} PoolSpace;

typedef struct PoolLayout {
    bool marked; /* it is a pool, though perhaps someone else's */
    bool
        damaged; /* a change was cut short, the disk has grown, or the kernel's partitions or limits differ */
    PoolMark mark;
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
    POOL_PROVISION, /* volume: id, raw and size. The pool places it, and it starts out fresh. */
    POOL_HAND_OUT,
    POOL_FREE,
} PoolOpKind;

typedef struct PoolOp {
    PoolOpKind kind;
    int refusal; /* set by POOL_FREE: EBUSY or ENOTEMPTY if the volume stays */
    PoolMark mark;
    PoolVolume volume;
} PoolOp;

/* Digests are stored, so this never changes. */
PoolMark pool_mark(const char *node, const char *class_name, const char *uid_digest);

/* Whether `text` is a UUID in lower case, as a volume's id must be. */
bool pool_id_is_valid(const char *text);

/* Rounds up to POOL_GRAIN, and never to zero. */
uint64_t pool_round(uint64_t size);

const PoolMember *layout_find(const PoolLayout *layout, const char *id);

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

/* The size of the smallest gap that has room, or 0. */
uint64_t space_best_fit(const PoolSpace *space, uint64_t size);

/* Takes the start of that gap. False if there is none. `ret_start` may be NULL. */
bool space_take(PoolSpace *space, uint64_t size, uint64_t *ret_start);
