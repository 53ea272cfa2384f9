/* An encrypted volume: a header on its storage, a key, and a mapping. Every function is safe to repeat after
 * a crash, and may hang on a sick disk. */
#pragma once

#include "crypt/header.h"
#include "crypt/keys.h"
#include "discovery/storage.h"

/* What may be done to storage that has no complete header. One that has is never formatted. */
typedef enum Formatting {
    FORMAT_NEVER,
    FORMAT_IF_BLANK,
    FORMAT_FRESH, /* whatever it holds is nobody's */
} Formatting;

typedef struct CryptVolume {
    char *path;
    Identity identity;
    Encryption mode;
    char id[KEY_ID_SIZE];
    KeyStore keys;
    DiskList disks;           /* all that it lies on, or may be moved to */
    char origin[KEY_ID_SIZE]; /* for a fresh copy: the key to the header that it came with; else empty */
    Formatting formatting;
    bool thin; /* what is discarded reads as zeros, and a write may fail for space */
    bool discards;
} CryptVolume;

void crypt_volume_clear(CryptVolume *volume);

/* Leaves it with a mapping that is ready. A new header or an ephemeral key makes that a blank device. The
 * caller holds the volume's lock. Besides the errors of key_load(), -EXDEV means that the key directory is no
 * safe place. */
int encrypted_open(Host *host, const CryptVolume *volume, Error *error);

/* Fits an open mapping to its storage's size, and to `discards`. */
int encrypted_adjust(Host *host, const CryptVolume *volume, Error *error);

/* Destroys key and header, for a KeyDrop of cleaner/wipe.h. A key goes only with the very header that it
 * opens. */
int encrypted_erase(int fd, const CryptVolume *volume, Error *error);

/* As content_check_sample(), for storage whose mapping is ready: whether that still begins with zeros. */
Finding encrypted_check_unwritten(Host *host, const Storage *storage);

/* As mapping_close(), for an ephemeral mapping. Fails with -ENOTEMPTY if that no longer begins with zeros. */
int encrypted_close_unwritten(Host *host, const char *id, Error *error);
