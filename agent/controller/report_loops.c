/* Names the remedy for a dynamic claim that goes back to the scheduler again and again. */
#include "agent/controller/controller.h"

#include "agent/controller/companions.h"
#include "agent/controller/sightings.h"

#define RETURNS_ALLOWED 2

typedef struct Journey {
    Sighting sighting;
    unsigned returns;
    bool has_node;
} Journey;

/* A claim of the same pod that has a local volume, or NULL. */
static const Claim *find_anchor(Companions *companions, const Claim *claim)
{
    _cleanup_(claim_list_clear) ClaimList list = companions_of(companions, claim);
    for (size_t i = 0; i < list.count; i++) {
        const ClusterPv *pv = map_get(&companions->caches[CACHE_PVS].items, list.items[i]->volume_name);
        if (pv && pv->path && !pv->shared)
            return list.items[i];
    }
    return NULL;
}

static char *find_remedy(Companions *companions, const Claim *claim)
{
    const Claim *anchor = find_anchor(companions, claim);
    if (anchor)
        return xasprintf("the volume of the claim %s ties the pod to its node; make room there or, if that "
                         "claim's data can go, delete it and the pod",
                         anchor->meta.name);
    if (driver_enforces(map_get(&companions->caches[CACHE_DRIVERS].items, DRIVER_NAME)))
        return xstrdup("no node that was tried has room for all of the pod's claims; free some space, add a "
                       "disk, or ask for less");
    if (companions->config->storage_capacity == STORAGE_CAPACITY_ENFORCE)
        return xstrdup("storageCapacity: Enforce is not in effect, and the controller's log says why");
    return xstrdup("the scheduler does not know which nodes have room; set storageCapacity: Enforce or, if "
                   "an autoscaler adds these nodes, keep the pod off the full ones with a node affinity");
}

static void follow(Reconciler *reconciler, Companions *companions, const Claim *claim, uint64_t now)
{
    Journey *journey = (Journey *)sighting_note(reconciler->state, claim->meta.uid, sizeof(Journey), now);
    bool returned = journey->has_node && !claim->selected_node;
    journey->has_node = claim->selected_node != NULL;
    if (!returned || ++journey->returns <= RETURNS_ALLOWED)
        return;

    _cleanup_free_ char *remedy = find_remedy(companions, claim);
    _cleanup_free_ char *message = xasprintf("the claim keeps going back to the scheduler: %s", remedy);
    reconciler_warn_claim(reconciler, claim, "SchedulingLoop", message);
}

static uint64_t reconcile(Reconciler *reconciler, uint64_t now)
{
    const Controller *controller = reconciler->controller;
    _cleanup_(companions_clear) Companions companions = {controller->caches, controller->config, {0}};
    MAP_FOREACH(const Claim, claim, &controller->caches[CACHE_CLAIMS].active)
        if (companion_is_waiting(&companions, claim))
            follow(reconciler, &companions, claim, now);
    sightings_sweep(reconciler->state);
    return UINT64_MAX;
}

static void reset(Reconciler *reconciler)
{
    sightings_sweep(reconciler->state);
}

/* It has no rest, since a claim may have its node for only a few milliseconds. */
const ReconcilerType report_loops_reconciler = {
    .reconcile = reconcile,
    .caches = CACHE_BIT(CACHE_CLAIMS) | CACHE_BIT(CACHE_CLASSES),
    .state_size = sizeof(Map),
    .reset = reset,
};
