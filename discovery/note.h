/* Small files of "key=number" lines, by which a pool on a filesystem describes itself. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "common/error.h"

/* A directory of this name, with a note of that name beside it, is a volume though it is no mount point. The
 * note gives its "size", and is out of its tenant's reach. */
#define VOLUME_DATA "data"
#define VOLUME_NOTE "localvol-volume"

typedef struct Note {
    char text[256];
} Note;

/* Returns 1, or 0 if there is no such file. */
int note_read(int directory_fd, const char *name, Note *ret, Error *error);

/* False if the key is missing or its value is no number. */
bool note_get(const Note *note, const char *key, uint64_t *ret);
