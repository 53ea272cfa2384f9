/* Which volumes have a call under way. */
#pragma once

#include <pthread.h>

#include "csi/status.h"

#define VOLUME_CALL_LIMIT 24

typedef struct VolumeLocks VolumeLocks;

typedef struct VolumeLock {
    VolumeLocks *table; /* NULL unless it is held */
    const char *id;     /* points into the handle */
    bool changes;
} VolumeLock;

struct VolumeLocks {
    pthread_mutex_t mutex;
    const VolumeLock *held[VOLUME_CALL_LIMIT];
};

/* Checks the handle, and never waits. A call that only looks shuts nothing out, so that gathering statistics
 * cannot fail a mount. `lock` must not move while it is held. */
GrpcStatus volume_lock(VolumeLocks *table, const char *handle, bool changes, VolumeLock *lock, Error *error);
void volume_unlock(VolumeLock *lock);
