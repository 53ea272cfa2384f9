#include "csi/locks.h"

#include "agent/model/handle.h"
#include "common/text.h"

static GrpcStatus enter(VolumeLocks *table, VolumeLock *lock, Error *error)
{
    const VolumeLock **vacant = NULL;
    for (size_t i = 0; i < VOLUME_CALL_LIMIT; i++) {
        const VolumeLock *other = table->held[i];
        if (!other)
            vacant = &table->held[i];
        else if (lock->changes && other->changes && text_equal(other->id, lock->id))
            return grpc_say(error, GRPC_ABORTED, "another call is at work on the volume %s; try again",
                            lock->id);
    }
    if (!vacant)
        return grpc_say(error, GRPC_UNAVAILABLE, "%d calls are under way; try again", VOLUME_CALL_LIMIT);
    *vacant = lock;
    lock->table = table;
    return GRPC_OK;
}

GrpcStatus volume_lock(VolumeLocks *table, const char *handle, bool changes, VolumeLock *lock, Error *error)
{
    *lock = (VolumeLock){.id = handle_id(handle), .changes = changes};
    if (!*handle)
        return grpc_say(error, GRPC_INVALID_ARGUMENT, "the request names no volume");
    if (!lock->id)
        return grpc_say(error, GRPC_NOT_FOUND,
                        "\"%.200s\" is no volume of localvol's, whose handles are NODE:UUID", handle);

    pthread_mutex_lock(&table->mutex);
    GrpcStatus status = enter(table, lock, error);
    pthread_mutex_unlock(&table->mutex);
    return status;
}

void volume_unlock(VolumeLock *lock)
{
    VolumeLocks *table = take_ptr(&lock->table);
    if (!table)
        return;
    pthread_mutex_lock(&table->mutex);
    for (size_t i = 0; i < VOLUME_CALL_LIMIT; i++)
        if (table->held[i] == lock)
            table->held[i] = NULL;
    pthread_mutex_unlock(&table->mutex);
}
