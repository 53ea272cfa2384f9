#include "agent/controller/companions.h"

#include "agent/controller/diagnosis.h"

/* Another pod's claims get no node when this one is scheduled, so only those common to all count. */
static void add_pod(Map *by_claim, const char *key, const Pod *pod)
{
    TextList *common = map_get(by_claim, key);
    TextList narrowed = {0};
    for (size_t i = 0; i < pod->claims.count; i++)
        if (!common || text_list_contains(common, pod->claims.items[i]))
            text_list_add(&narrowed, pod->claims.items[i]);

    if (!common)
        map_put(by_claim, key, common = xcalloc(1, sizeof *common));
    text_list_clear(common);
    *common = narrowed;
}

ClaimList companions_of(Companions *companions, const Claim *claim)
{
    if (companions->by_claim.count == 0)
        MAP_FOREACH(const Pod, pod, &companions->caches[CACHE_PODS].active)
            for (size_t i = 0; i < pod->claims.count; i++)
                add_pod(&companions->by_claim, pod->claims.items[i], pod);

    ClaimList list = {0};
    const TextList *keys = map_get(&companions->by_claim, claim->meta.key);
    for (size_t i = 0; keys && i < keys->count; i++) {
        const Claim *other = map_get(&companions->caches[CACHE_CLAIMS].items, keys->items[i]);
        if (other)
            *ARRAY_APPEND(list.items, list.count) = other;
    }
    return list;
}

bool companion_is_waiting(const Companions *companions, const Claim *claim)
{
    const StorageClass *class = map_get(&companions->caches[CACHE_CLASSES].items, claim->class_name);
    if (!class || !class->dynamic || claim->volume_name || claim->meta.terminating)
        return false;
    _cleanup_free_ char *fault = claim_fault(claim, class, companions->config);
    return !fault;
}

void companions_clear(Companions *companions)
{
    MAP_FOREACH(TextList, keys, &companions->by_claim) {
        text_list_clear(keys);
        free(keys);
    }
    map_clear(&companions->by_claim);
}

void claim_list_clear(ClaimList *list)
{
    free(list->items);
    *list = (ClaimList){0};
}
