/* The scheduler ignores a claim's data source. It does heed the selected node, so the controller selects the
 * source's, and tells the claim if its pod cannot run there. */
#include "agent/controller/controller.h"

#include "agent/controller/copy_source.h"
#include "agent/controller/sightings.h"
#include "agent/model/handle.h"
#include "agent/plan/snapshot.h"

/* The scheduler's verdict may be from before the claim was steered. */
#define PATIENCE (5 * USEC_PER_SEC)

static void steer(Reconciler *reconciler, const Claim *claim)
{
    const Cache *caches = reconciler->controller->caches;
    const Node *node = copy_source_of(caches, claim).node;
    _cleanup_free_ char *pv_name = xasprintf(POOL_VOLUME_PREFIX "%s", claim->meta.uid);
    if (!node || text_equal(claim->selected_node, node->meta.name) ||
        map_get(&caches[CACHE_PVS].items, pv_name))
        return;

    _cleanup_free_ char *done = xasprintf("gave the claim %s the node %s, which has %s", claim->meta.key,
                                          node->meta.name, claim->source);
    json_auto_t *patch =
        must(json_pack("{s{s{ss}}}", "metadata", "annotations", ANNOTATION_SELECTED_NODE, node->meta.name));
    reconciler_write_claim(reconciler, claim, patch, "give a claim the node of its data source", done);
}

/* The name of the node that a copy lies on or is to be made on, or NULL for any other claim. */
static const char *node_of_copy(const Controller *controller, const Claim *claim)
{
    const Cache *caches = controller->caches;
    const ClusterPv *pv =
        claim && claim->source ? map_get(&caches[CACHE_PVS].items, claim->volume_name) : NULL;
    if (pv)
        return text_starts_with(pv->path, THIN_LINK_DIRECTORY "/") ? pv->node_name : NULL;
    const Node *node = claim && claim_awaits_copy(caches, controller->config, claim)
                           ? copy_source_of(caches, claim).node
                           : NULL;
    return node ? node->meta.name : NULL;
}

/* A pod stays marked Unschedulable while the scheduler, which has found it a node after all, waits for its
 * volumes. So the mark counts only if no volume is on its way. */
static bool is_stuck(const Controller *controller, const Pod *pod)
{
    const char *home = NULL; /* of the copies that are yet to be made */
    bool unplaced = false;
    for (size_t i = 0; i < pod->claims.count; i++) {
        const Claim *claim = map_get(&controller->caches[CACHE_CLAIMS].items, pod->claims.items[i]);
        if (!claim)
            return false;
        if (claim->volume_name)
            continue;
        const char *node = node_of_copy(controller, claim);
        /* It is about to get its volume, or to go back to the scheduler. */
        if (!node && claim->selected_node)
            return false;
        unplaced |= !node || (home && !text_equal(home, node));
        home = node ? node : home;
    }
    return unplaced || !home;
}

static uint64_t warn_of_pod(Reconciler *reconciler, const Pod *pod, uint64_t now)
{
    const Controller *controller = reconciler->controller;
    if (!pod->unschedulable || !is_stuck(controller, pod))
        return UINT64_MAX;
    for (size_t i = 0; i < pod->claims.count; i++) {
        const Claim *claim = map_get(&controller->caches[CACHE_CLAIMS].items, pod->claims.items[i]);
        const char *node = node_of_copy(controller, claim);
        if (!node)
            continue;
        uint64_t due = sighted_since(reconciler->state, pod->meta.key, now) + PATIENCE;
        if (now < due)
            return due;
        _cleanup_free_ char *message =
            xasprintf("a copy of %s can lie only on the node %s, where the pod %s cannot run: %.600s",
                      claim->source, node, pod->meta.name, pod->unschedulable);
        reconciler_warn_claim(reconciler, claim, "SourceNodeUnschedulable", message);
    }
    return UINT64_MAX;
}

static uint64_t reconcile(Reconciler *reconciler, uint64_t now)
{
    const Controller *controller = reconciler->controller;
    uint64_t wake = UINT64_MAX;
    if (!config_has_thin_class(controller->config))
        return wake;

    MAP_FOREACH(const Claim, claim, &controller->caches[CACHE_CLAIMS].active)
        if (claim_awaits_copy(controller->caches, controller->config, claim))
            steer(reconciler, claim);
    MAP_FOREACH(const Pod, pod, &controller->caches[CACHE_PODS].active) {
        uint64_t due = warn_of_pod(reconciler, pod, now);
        wake = due < wake ? due : wake;
    }
    sightings_sweep(reconciler->state);
    return wake;
}

static void reset(Reconciler *reconciler)
{
    sightings_sweep(reconciler->state);
}

const ReconcilerType steer_copies_reconciler = {
    .reconcile = reconcile,
    .caches = COPY_SOURCE_CACHES | CACHE_BIT(CACHE_PODS),
    .state_size = sizeof(Map),
    .reset = reset,
};
