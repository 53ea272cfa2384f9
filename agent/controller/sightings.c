#include "agent/controller/sightings.h"

#include "common/memory.h"

Sighting *sighting_note(Map *sightings, const char *key, size_t size, uint64_t now)
{
    Sighting *sighting = map_get(sightings, key);
    if (!sighting) {
        sighting = xcalloc(1, size);
        *sighting = (Sighting){.key = xstrdup(key), .since = now};
        map_put(sightings, sighting->key, sighting);
    }
    sighting->current = true;
    return sighting;
}

uint64_t sighted_since(Map *sightings, const char *key, uint64_t now)
{
    return sighting_note(sightings, key, sizeof(Sighting), now)->since;
}

void sightings_sweep(Map *sightings)
{
    MAP_FOREACH(Sighting, sighting, sightings) {
        if (sighting->current) {
            sighting->current = false;
            continue;
        }
        map_remove(sightings, sighting->key);
        free(sighting->key);
        free(sighting);
    }
}
