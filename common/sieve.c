#include "common/sieve.h"

#include "common/memory.h"

/* The hash's place, or the free one where it would go. */
static uint32_t *find_place(const Sieve *sieve, uint32_t hash)
{
    for (size_t i = hash;; i++) {
        uint32_t *place = &sieve->hashes[i & (sieve->capacity - 1)];
        if (*place == 0 || *place == hash)
            return place;
    }
}

static void grow(Sieve *sieve)
{
    Sieve grown = {.capacity = sieve->capacity > 0 ? sieve->capacity * 4 : 64, .count = sieve->count};
    grown.hashes = xcalloc(grown.capacity, sizeof *grown.hashes);
    for (size_t i = 0; i < sieve->capacity; i++)
        if (sieve->hashes[i] != 0)
            *find_place(&grown, sieve->hashes[i]) = sieve->hashes[i];
    free(sieve->hashes);
    *sieve = grown;
}

void sieve_add_hash(Sieve *sieve, uint32_t hash)
{
    if (sieve->count * 2 >= sieve->capacity)
        grow(sieve);
    uint32_t *place = find_place(sieve, hash);
    sieve->count += *place == 0;
    *place = hash;
}

void sieve_add(Sieve *sieve, const char *text)
{
    if (text)
        sieve_add_hash(sieve, map_hash(text));
}

bool sieve_may_have(const Sieve *sieve, const char *text)
{
    return text && sieve->count > 0 && *find_place(sieve, map_hash(text)) != 0;
}

void sieve_clear(Sieve *sieve)
{
    free(sieve->hashes);
    *sieve = (Sieve){0};
}
