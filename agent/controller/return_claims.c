/* Hands a dynamic claim back to the scheduler where no agent will: its node is gone, or its agent is down or
 * waits for a companion that was not given that node. The agent frees what it had begun for the claim. */
#include "agent/controller/controller.h"

#include "agent/controller/companions.h"
#include "agent/controller/copy_source.h"
#include "agent/controller/sightings.h"
#include "agent/plan/snapshot.h"

/* Our watches may lag behind the scheduler's, and a kubelet may be about to register again. */
#define PATIENCE (5 * USEC_PER_SEC)

/* Why the claim will get no volume on its node, or NULL. */
static char *find_cause(const Controller *controller, Companions *companions, const Claim *claim)
{
    const Cache *caches = companions->caches;
    const StorageClass *class = map_get(&caches[CACHE_CLASSES].items, claim->class_name);
    if (!class || !class->dynamic || !claim->selected_node || claim->volume_name || claim->meta.terminating)
        return NULL;

    /* No other node has the source of a copy. */
    if (claim_awaits_copy(caches, controller->config, claim))
        return NULL;

    /* A PV that was made in time is about to be bound. */
    _cleanup_free_ char *pv_name = xasprintf(POOL_VOLUME_PREFIX "%s", claim->meta.uid);
    if (map_get(&caches[CACHE_PVS].items, pv_name))
        return NULL;
    if (!map_get(&caches[CACHE_NODES].items, claim->selected_node))
        return xasprintf("the node %s does not exist", claim->selected_node);
    if (agent_is_down(controller, claim->selected_node))
        return xasprintf("the agent on the node %s is down", claim->selected_node);

    _cleanup_(claim_list_clear) ClaimList list = companions_of(companions, claim);
    for (size_t i = 0; i < list.count; i++)
        if (companion_is_waiting(companions, list.items[i]) &&
            !text_equal(list.items[i]->selected_node, claim->selected_node))
            return xasprintf("the claim %s of the same pod was not given the node %s",
                             list.items[i]->meta.key, claim->selected_node);
    return NULL;
}

static void hand_back(Reconciler *reconciler, const Claim *claim, const char *cause)
{
    _cleanup_free_ char *done =
        xasprintf("handed the claim %s back to the scheduler: %s", claim->meta.key, cause);
    json_auto_t *patch = must(json_pack("{s{s{sn}}}", "metadata", "annotations", ANNOTATION_SELECTED_NODE));
    reconciler_write_claim(reconciler, claim, patch, "hand a claim back to the scheduler", done);
}

static uint64_t reconcile(Reconciler *reconciler, uint64_t now)
{
    const Controller *controller = reconciler->controller;
    _cleanup_(companions_clear) Companions companions = {controller->caches, controller->config, {0}};
    uint64_t wake = UINT64_MAX;

    MAP_FOREACH(const Claim, claim, &controller->caches[CACHE_CLAIMS].active) {
        _cleanup_free_ char *cause = find_cause(controller, &companions, claim);
        if (!cause)
            continue;
        uint64_t due = sighted_since(reconciler->state, cause, now) + PATIENCE;
        if (now >= due)
            hand_back(reconciler, claim, cause);
        else if (due < wake)
            wake = due;
    }
    sightings_sweep(reconciler->state);
    return wake;
}

/* A node may have come and gone unseen. */
static void reset(Reconciler *reconciler)
{
    sightings_sweep(reconciler->state);
    reconciler->due = 0;
}

const ReconcilerType return_claims_reconciler = {
    .reconcile = reconcile,
    .caches = CACHE_BIT(CACHE_CLAIMS) | CACHE_BIT(CACHE_CLASSES) | CACHE_BIT(CACHE_PVS) |
              CACHE_BIT(CACHE_NODES) | CACHE_BIT(CACHE_PODS),
    .rest = 200 * USEC_PER_MSEC,
    .state_size = sizeof(Map),
    .reset = reset,
    .interrupt = reset,
};
