/* A list that is read on a worker, again and again: a directory's names, or the node's block devices. */
#pragma once

#include "agent/node/storage/operation.h"
#include "common/wake.h"
#include "pool/kind.h"

typedef struct Lister Lister;

/* Someone else's pool, whose disks are looked for. */
typedef struct SoughtGroup {
    const PoolKind *kind;
    char *name;
    TextList nodes;
} SoughtGroup;

typedef struct SoughtGroups {
    SoughtGroup *items;
    size_t count;
} SoughtGroups;

typedef struct ListerResult {
    uint64_t asked; /* it was read after this time */
    TextList names;
    char *mounted; /* the device whose whole filesystem is mounted at the directory itself, or NULL */
    DeviceList devices;
    SoughtGroups groups;
} ListerResult;

struct Lister {
    Host *host;
    Workers *workers;
    char *directory; /* NULL for the devices */
    TextList globs;  /* links to look for, for the devices */
    SoughtGroups groups;
    void (*listed)(Lister *lister, const ListerResult *result);
    Wake wake;
    void *userdata;

    bool known;  /* there has been an answer, or a long wait for one */
    char *error; /* of the last attempt */
    Operation *operation;
};

/* A directory that does not exist counts as empty. Any other failure calls nothing, so the last list stands.
 */
void lister_refresh(Lister *lister);
void lister_clear(Lister *lister);

void lister_seek_group(Lister *lister, const PoolKind *kind, const char *name);

/* NULL if that group was not sought. */
const TextList *lister_group_disks(const ListerResult *result, const char *name);
