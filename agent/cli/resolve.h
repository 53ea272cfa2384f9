/* From what an operator typed to exactly one volume. */
#pragma once

#include "agent/cli/listing.h"

/* Which to take of a missing disk and its replacement, which can share a name and a path. */
typedef enum Preference {
    PREFER_PRESENT,
    PREFER_ABSENT,
} Preference;

/* Returns NULL unless one volume fits. If several do, `candidates` gets a table of them. */
const Row *resolve_volume(const Listing *listing, const char *text, Preference preference, Buffer *candidates,
                          Error *error);
