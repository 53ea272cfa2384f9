/* Keeps a claim's node label in step with the scheduler's choice, so that each agent watches only its own.
 * With the label goes the list of the claims that the agent must serve together. */
#include "agent/controller/controller.h"

#include "agent/controller/companions.h"
#include "agent/controller/copy_source.h"
#include "agent/controller/diagnosis.h"
#include "agent/controller/sightings.h"
#include "agent/model/keys.h"
#include "agent/model/naming.h"
#include "common/json.h"

/* The watch of pods may lag behind that of claims. */
#define POD_PATIENCE USEC_PER_SEC

static char *wanted_label(const Controller *controller, const Claim *claim)
{
    /* A claim that was bound to kept data has no selected node. */
    const ClusterPv *pv =
        claim_is_growing(claim) ? map_get(&controller->caches[CACHE_PVS].items, claim->volume_name) : NULL;
    if (pv && pv->pooled && pv->node_label && text_equal(pv->claim_uid, claim->meta.uid))
        return xstrdup(pv->node_label);
    if (!claim->selected_node)
        return NULL;

    /* Only the node that has its source is to see a copy, and only once that can be made. */
    _cleanup_free_ char *selected = node_label_value(claim->selected_node);
    if (!text_equal(selected, claim->node_label) &&
        claim_awaits_copy(controller->caches, controller->config, claim)) {
        const CopySource source = copy_source_of(controller->caches, claim);
        return !source.fault && text_equal(source.node->meta.name, claim->selected_node) ? take_ptr(&selected)
                                                                                         : NULL;
    }

    /* An agent that may have begun on the claim must keep seeing it, whatever has become of its class. */
    const StorageClass *class = map_get(&controller->caches[CACHE_CLASSES].items, claim->class_name);
    bool for_us = class && class->dynamic && !claim->meta.terminating;
    _cleanup_free_ char *fault = for_us ? claim_fault(claim, class, controller->config) : NULL;
    return claim->node_label || (for_us && !fault) ? take_ptr(&selected) : NULL;
}

static char *wanted_companions(const Companions *companions, const ClaimList *list, const Claim *claim)
{
    Buffer uids = {0};
    for (size_t i = 0; i < list->count; i++)
        if (list->items[i] != claim && companion_is_waiting(companions, list->items[i]))
            buffer_printf(&uids, "%s%s", uids.length > 0 ? "," : "", list->items[i]->meta.uid);
    return uids.data;
}

/* Returns when to look again. */
static uint64_t reconcile_claim(Reconciler *reconciler, Companions *companions, const Claim *claim,
                                uint64_t now)
{
    _cleanup_free_ char *label = wanted_label(reconciler->controller, claim);
    _cleanup_(claim_list_clear) ClaimList list = label ? companions_of(companions, claim) : (ClaimList){0};
    _cleanup_free_ char *uids = wanted_companions(companions, &list, claim);
    if (text_equal(label, claim->node_label) && text_equal(uids, claim->companions))
        return UINT64_MAX;

    if (label && !claim->volume_name && list.count == 0 && companions->caches[CACHE_PODS].listed) {
        uint64_t due = sighted_since(reconciler->state, claim->meta.uid, now) + POD_PATIENCE;
        if (now < due)
            return due;
    }
    json_auto_t *patch = must(json_pack("{s{s{ss?} s{ss?}}}", "metadata", "labels", LABEL_NODE, label,
                                        "annotations", ANNOTATION_COMPANIONS, uids));
    reconciler_write_claim(reconciler, claim, patch, "label a claim with its node", NULL);
    return UINT64_MAX;
}

static uint64_t reconcile(Reconciler *reconciler, uint64_t now)
{
    const Controller *controller = reconciler->controller;
    _cleanup_(companions_clear) Companions companions = {controller->caches, controller->config, {0}};
    uint64_t wake = UINT64_MAX;

    MAP_FOREACH(const Claim, claim, &controller->caches[CACHE_CLAIMS].active) {
        uint64_t due = reconcile_claim(reconciler, &companions, claim, now);
        wake = due < wake ? due : wake;
    }
    sightings_sweep(reconciler->state);
    return wake;
}

static void reset(Reconciler *reconciler)
{
    sightings_sweep(reconciler->state);
}

const ReconcilerType label_claims_reconciler = {
    .reconcile = reconcile,
    .caches = COPY_SOURCE_CACHES | CACHE_BIT(CACHE_PODS),
    .state_size = sizeof(Map),
    .reset = reset,
};
