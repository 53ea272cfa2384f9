/* The kernel's side of an encrypted volume. The key is in the table and not in a keyring, so a mapping can
 * grow without it. */
#pragma once

#include "crypt/luks.h"
#include "discovery/storage.h"

/* Makes a mapping under its draft name, on storage that the caller has open, though not exclusively. Returns
 * a descriptor for direct writes to it. */
int table_create(const char *id, const Storage *below, const LuksKey *key, bool discards, Error *error);

/* Gives it the name that shows it to be ready. */
int table_publish(const char *id, Error *error);

/* Fits the mapping to the size of the storage, and to the setting. Pods that use it go on. */
int table_adjust(const char *id, const Storage *below, bool discards, Error *error);

/* Has a filesystem on it write out all that it holds back, by a freeze that ends within the same call. */
int table_flush(const char *id, Error *error);

/* Closes a mapping of that id that is a draft on this storage, or whose device has gone. Fails with -EEXIST
 * for any other. */
int table_clear_remains(const char *id, const Storage *below, Error *error);
