#include "discovery/cache.h"

void *cached_new(size_t size, uint64_t stamp, void (*destroy)(void *cached))
{
    Cached *cached = xcalloc(1, size);
    atomic_init(&cached->references, 1);
    cached->stamp = stamp;
    cached->destroy = destroy;
    return cached;
}

void *cached_ref(void *cached)
{
    if (cached)
        atomic_fetch_add(&((Cached *)cached)->references, 1);
    return cached;
}

void cached_unref(void *cached)
{
    Cached *header = cached;
    if (!header || atomic_fetch_sub(&header->references, 1) > 1)
        return;
    header->destroy(cached);
    free(cached);
}

void cached_unref_indirect(void *pointer)
{
    cached_unref(*(void **)pointer);
}
