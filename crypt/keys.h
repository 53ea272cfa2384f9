/* The key directory. It has a file for each header, ID.key, with that header's passphrase: either as it is,
 * or as the volume key of a small LUKS2 header of its own, which a master key opens. Both are released
 * formats. */
#pragma once

#include "common/text.h"
#include "crypt/secret.h"

typedef struct KeyStore {
    char *directory;       /* NULL if none is configured */
    TextList master_files; /* the first wraps, and any unwraps */
} KeyStore;

void key_store_clear(KeyStore *store);

/* Stores a new random key for good, in place of any with that id. Fails with -EKEYREJECTED if the directory
 * has wrapped keys and no master key opens any: new ones would then be wrapped by the wrong one. */
int key_create(const KeyStore *store, const char *id, Secret *ret, Error *error);

/* Fails with -ENOKEY if it or a master key is not there, and with -EKEYREJECTED if it cannot be unwrapped. */
int key_load(const KeyStore *store, const char *id, Secret *ret, Error *error);

/* Stores the key a second time, for a snapshot of its header. Fails as key_load() does. */
int key_copy(const KeyStore *store, const char *from, const char *to, Error *error);

/* A key is destroyed in two steps, so that after a crash between them its file still shows that it was. The
 * first overwrites it and reads that back; it returns 0 if there is no such file, else 1. */
int key_shred(const KeyStore *store, const char *id, Error *error);

/* Returns 1 if it has removed the file, or 0 if there is none or it still holds a key. */
int key_remove_shredded(const KeyStore *store, const char *id, Error *error);

/* Wraps each key by the first master key. Adds the ids of all keys that can be loaded to `usable`, and a
 * sentence for each other, or for one that stays as it was, to `troubles`. Returns how many it has wrapped
 * anew. */
size_t keys_rewrap(const KeyStore *store, TextList *usable, TextList *troubles);

/* Changes whenever keys_rewrap() may have something new to do or say. */
uint64_t keys_stamp(const KeyStore *store);
