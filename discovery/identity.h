/* What names a piece of storage. A path or kernel name does not, and nothing that a tenant can write does.
 * This module is pure; discovery/storage.h reads identities from the machine. */
#pragma once

#include <stdint.h>

#include "common/error.h"

typedef enum IdentityKind {
    IDENTITY_NONE,
    IDENTITY_DISK,
    IDENTITY_PARTITION,
    IDENTITY_MAPPING, /* device mapper or md */
    IDENTITY_LOOP,
    IDENTITY_FILESYSTEM,
} IdentityKind;

/* Each text is printable ASCII with a prefix for its sort, so that texts of different sorts never collide. */
typedef struct Identity {
    IdentityKind kind;
    char *primary;    /* the best lasting identifier, or NULL if there is none */
    char *secondary;  /* a further one, such as the serial beside a WWID, or NULL */
    char *attachment; /* names this very attachment, until a reboot or unplug; NULL if not known */
    uint64_t size;    /* of a disk behind a USB bridge, which may answer for it; 0 for any other */
    bool weak;        /* there is no lasting identifier, or other storage has it too */
    bool generic;     /* its identifiers are placeholders, so a disk of the same size could take its place */
} Identity;

typedef enum IdentityMatch {
    IDENTITY_DIFFERENT,
    IDENTITY_IN_DOUBT,
    IDENTITY_SAME,
} IdentityMatch;

/* Symmetric. The same storage always shares at least one of its three texts. When either side is weak, only
 * an equal attachment proves sameness. Lasting identifiers that agree in part leave it in doubt. */
IdentityMatch identity_compare(const Identity *a, const Identity *b);

/* Whether the two, or the disks that they are partitions of, have the same identity_key(), though a serial or
 * a size shows them to be two disks. */
bool identity_is_duplicate(const Identity *a, const Identity *b);

/* One text that tells this storage from all other on the node: the attachment if weak, else the primary. */
const char *identity_key(const Identity *identity);

/* The stored form, for the ledger and the PV annotation. It is a released format. */
char *identity_format(const Identity *identity);
int identity_parse(const char *text, Identity *ret, Error *error);

Identity identity_copy(const Identity *identity);
void identity_clear(Identity *identity);

/* Makes any text fit to be a part of an identifier, and never makes two texts equal. A space becomes "+", and
 * any other unusual byte %XX. So do slashes and runs of dots, unless the text is a path. */
char *identity_escape(const char *text);
char *identity_escape_path(const char *path);
