/* A set of texts that keeps only their hashes, and so outlives them. It may mistake another text for one of
 * its own, but never misses one. A zeroed Sieve is empty, and NULL is never in it. */
#pragma once

#include <stdbool.h>

#include "common/map.h"

typedef struct Sieve {
    uint32_t *hashes; /* 0 marks a free place */
    size_t capacity;
    size_t count;
} Sieve;

void sieve_add(Sieve *sieve, const char *text);
void sieve_add_hash(Sieve *sieve, uint32_t hash); /* of map_hash() */
bool sieve_may_have(const Sieve *sieve, const char *text);
void sieve_clear(Sieve *sieve);
