/* A snapshot of an encrypted volume has that volume's header, and a key file of its own for it. These run on
 * the worker that changes the pool. */
#pragma once

#include "crypt/keys.h"
#include "pool/pool.h"

/* Before the change: gives a new snapshot its key, and destroys that of one which is to be freed. Has
 * an encrypted origin flushed, since lvm freezes only a filesystem that lies right on the volume. */
int snapshot_keys_prepare(const KeyStore *keys, const PoolOp *op, Error *error);

/* After it: destroys the key of a snapshot that was not taken after all. */
void snapshot_keys_take_back(const KeyStore *keys, const PoolOp *op, const PoolReading *readings,
                             size_t count);
