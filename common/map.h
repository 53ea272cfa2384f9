/* A hash map from text to pointers. It owns neither: a key must outlive its slot, so it is usually a field
 * of the value. A zeroed Map is empty, and a NULL key is never found. */
#pragma once

#include <stddef.h>
#include <stdint.h>

typedef struct MapSlot {
    const char *key;
    void *value;
    uint32_t hash;
} MapSlot;

typedef struct Map {
    MapSlot *slots;
    size_t capacity;
    size_t count;
    size_t used; /* live and removed slots */
} Map;

/* Never 0. It may differ between releases, so it is not for storing. */
uint32_t map_hash(const char *key);

void *map_get(const Map *map, const char *key);

/* Both return the value that the key had, if any. */
void *map_put(Map *map, const char *key, void *value);
void *map_remove(Map *map, const char *key);

void map_clear(Map *map);
void *map_next(const Map *map, size_t *cursor);

/* Visits values in no particular order. The body may remove keys but not add any. */
#define MAP_FOREACH(type, name, map) \
    for (size_t name##_cursor = 0, name##_once = 1; name##_once; name##_once = 0) \
        for (__typeof__(type) *(name); ((name) = map_next((map), &name##_cursor));)
