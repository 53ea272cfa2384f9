#include "agent/node/storage/snapshot_keys.h"

#include "crypt/table.h"

static int destroy(const KeyStore *keys, const char *id, Error *error)
{
    int r = key_shred(keys, id, error);
    return r <= 0 ? r : key_remove_shredded(keys, id, error);
}

int snapshot_keys_prepare(const KeyStore *keys, const PoolOp *op, Error *error)
{
    const PoolVolume *volume = &op->volume;
    if (!volume->encrypted)
        return 0;
    if (op->kind == POOL_FREE && volume->form == FORM_SNAPSHOT)
        return destroy(keys, volume->id, error);
    if (op->kind != POOL_SNAPSHOT && (op->kind != POOL_PROVISION || !*volume->origin))
        return 0;

    /* A copy needs its origin's key only at its first opening, but is of no use without it. */
    _cleanup_(secret_clear) Secret key = {0};
    int r = op->kind == POOL_SNAPSHOT ? key_copy(keys, volume->origin, volume->id, error)
                                      : key_load(keys, volume->origin, &key, error);
    return r < 0 ? r : table_flush(volume->origin, error);
}

void snapshot_keys_take_back(const KeyStore *keys, const PoolOp *op, const PoolReading *readings,
                             size_t count)
{
    if (op->kind != POOL_SNAPSHOT || !op->volume.encrypted)
        return;
    for (size_t i = 0; i < count; i++)
        if (readings[i].error.code || layout_find(&readings[i].layout, op->volume.id))
            return;
    destroy(keys, op->volume.id, NULL);
}
