/* What the device mapper says about a mapping. */
#pragma once

#include <sys/types.h>

#include "common/text.h"

typedef struct MapperStatus {
    unsigned open_count;
    TextList targets; /* the type of each line of the table */
    TextList words;   /* the first line's status */
} MapperStatus;

/* Fills in a zeroed status, which the caller clears also after a failure. Returns 0 or a negative errno. */
int mapper_status(dev_t number, MapperStatus *status);
void mapper_status_clear(MapperStatus *status);

/* Has the kernel load its module. True also if the kernel is too old to tell. */
bool mapper_has_target(const char *type);

/* Of a raid1 or mirror target with two legs. */
typedef struct MirrorStatus {
    char health[2]; /* 'A' for a leg that works, 'a' for one that is not in sync yet; any other has failed */
    uint64_t done;  /* of `total`, in the target's own unit */
    uint64_t total;
    bool idle;
} MirrorStatus;

/* False for any other device. */
bool mapper_mirror_status(dev_t number, MirrorStatus *ret);
bool mirror_status_parse(const MapperStatus *status, MirrorStatus *ret);

static inline bool leg_has_failed(char health)
{
    return health != 'A' && health != 'a';
}
