/* The LUKS2 header at the start of a volume. `fd` is the volume, opened in any way. */
#pragma once

#include "crypt/luks.h"
#include "crypt/mode.h"
#include "discovery/mapping.h"

/* What a header says in plain. Anyone who could write to the storage could have put it there. */
typedef struct CryptHeader {
    Encryption mode; /* ENCRYPTION_NONE unless it is one of ours */
    char id[KEY_ID_SIZE];
    bool complete; /* else it was still being made, and never had a tenant */
} CryptHeader;

/* The header's "subsystem", by which the disk itself says how it is encrypted. */
const char *header_subsystem(Encryption mode);

/* Needs no libcryptsetup. */
int header_read(int fd, CryptHeader *ret, Error *error);

int header_load(int fd, LuksImage *ret, Error *error);

/* A header is written in two steps, each durable. After the first the storage is known as ours, so that a
 * crash in the writes that follow leaves nothing that could pass for someone's data. */
int header_begin(int fd, const LuksImage *image, Error *error);
int header_complete(int fd, const LuksImage *image, Error *error);

/* Overwrites it with zeros, the part that names it last. */
int header_erase(int fd, Error *error);

/* The same for a thin volume, with no write. */
int header_discard(int fd, Error *error);

/* Returns 1 if all of its place reads as zeros. */
int header_is_erased(int fd, Error *error);
