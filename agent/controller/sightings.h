/* What a reconciler has found at each of its calls, and since when. */
#pragma once

#include <stdbool.h>

#include "common/map.h"

/* May be the first member of a larger struct that owns no memory. */
typedef struct Sighting {
    char *key;
    uint64_t since;
    bool current; /* this call has found it */
} Sighting;

/* Notes that this call has found `key`. If the last did not, the result is `size` new bytes. */
Sighting *sighting_note(Map *sightings, const char *key, size_t size, uint64_t now);

/* The same, for a reconciler that only needs to know since when. */
uint64_t sighted_since(Map *sightings, const char *key, uint64_t now);

/* Ends a call: forgets what it did not find. Between calls it forgets everything. */
void sightings_sweep(Map *sightings);
