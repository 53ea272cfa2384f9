#include "common/map.h"

#include <string.h>

#include "common/memory.h"

/* A slot without a key is free if its hash is 0, and was removed otherwise. */

uint32_t map_hash(const char *key)
{
    const uint64_t multiplier = UINT64_C(0x9e3779b97f4a7c15);
    size_t length = strlen(key);
    uint64_t hash = length;
    uint64_t word = 0;

    for (; length >= sizeof word; key += sizeof word, length -= sizeof word) {
        memcpy(&word, key, sizeof word);
        hash = (hash ^ word) * multiplier;
        hash ^= hash >> 32;
    }
    for (word = 0; length > 0; length--)
        word = word << 8 | (unsigned char)*key++;
    hash = (hash ^ word) * multiplier;
    hash = (hash ^ hash >> 32) * multiplier;
    return (uint32_t)(hash >> 33) + 1;
}

/* The key's slot, or the free slot where it would go. */
static MapSlot *find_slot(const Map *map, const char *key, uint32_t hash)
{
    for (size_t i = hash;; i++) {
        MapSlot *slot = &map->slots[i & (map->capacity - 1)];
        if (slot->hash == 0 || (slot->hash == hash && slot->key && strcmp(slot->key, key) == 0))
            return slot;
    }
}

static void rehash(Map *map)
{
    Map grown = {.capacity = 16, .count = map->count, .used = map->count};
    while (grown.capacity < map->count * 2 + 2)
        grown.capacity *= 2;
    grown.slots = xcalloc(grown.capacity, sizeof(MapSlot));

    for (size_t i = 0; i < map->capacity; i++)
        if (map->slots[i].key)
            *find_slot(&grown, map->slots[i].key, map->slots[i].hash) = map->slots[i];
    free(map->slots);
    *map = grown;
}

void *map_get(const Map *map, const char *key)
{
    return key && map->count > 0 ? find_slot(map, key, map_hash(key))->value : NULL;
}

void *map_put(Map *map, const char *key, void *value)
{
    if (map->used * 4 >= map->capacity * 3)
        rehash(map);

    uint32_t hash = map_hash(key);
    MapSlot *slot = find_slot(map, key, hash);
    void *previous = slot->value;
    if (!slot->key) {
        map->count++;
        map->used++;
    }
    *slot = (MapSlot){.key = key, .value = value, .hash = hash};
    return previous;
}

void *map_remove(Map *map, const char *key)
{
    if (!key || map->count == 0)
        return NULL;

    MapSlot *slot = find_slot(map, key, map_hash(key));
    if (slot->key)
        map->count--;
    slot->key = NULL;
    return take_ptr(&slot->value);
}

void map_clear(Map *map)
{
    free(map->slots);
    *map = (Map){0};
}

void *map_next(const Map *map, size_t *cursor)
{
    while (*cursor < map->capacity) {
        const MapSlot *slot = &map->slots[(*cursor)++];
        if (slot->key)
            return slot->value;
    }
    return NULL;
}
