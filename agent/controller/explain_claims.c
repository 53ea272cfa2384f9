/* Says in a Warning Event why a claim stays Pending, cannot grow, or is about to lack its data, where
 * Kubernetes would not. */
#include "agent/controller/controller.h"

#include "agent/controller/companions.h"
#include "agent/controller/copy_source.h"
#include "agent/controller/diagnosis.h"
#include "agent/controller/recovery.h"
#include "agent/controller/sightings.h"
#include "agent/plan/claim_class.h"
#include "common/quantity.h"

/* The caches of claims, PVs and classes each lag a little, so a finding must last before it is believed. */
#define SETTLE USEC_PER_SEC
#define REMIND_AFTER (30 * USEC_PER_MINUTE) /* the server drops an Event after an hour */
#define RESTATE_LIMIT (2 * USEC_PER_MINUTE)

#define REASON_DELETED "ClaimDeleted"
#define REASON_NO_COPY "DataSourceIgnored"
#define REASON_PENDING "Pending" /* in the metrics alone */

typedef struct Case {
    Sighting sighting; /* since this reason was first found */
    const char *reason;
    uint64_t said; /* a digest of the last message, or 0 */
    uint64_t said_at;
    uint64_t quiet_until;
    unsigned warnings;
} Case;

typedef struct Round {
    Controller *controller;
    Companions companions;
    Supply supply;
    bool counted;
} Round;

static Diagnosis diagnose_copy(const Controller *controller, const Claim *claim)
{
    const CopySource source = copy_source_of(controller->caches, claim);
    if (source.fault)
        return (Diagnosis){REASON_DELAYED, xasprintf(SOURCE_FAULT_LEAD "%s %s; %s", claim->source,
                                                     source.fault, source.remedy)};
    if (agent_is_down(controller, source.node->meta.name))
        return (Diagnosis){REASON_DELAYED,
                           xasprintf(SOURCE_FAULT_LEAD "%s lies on the node %s, whose agent is down",
                                     claim->source, source.node->meta.name)};
    return (Diagnosis){0};
}

static Diagnosis diagnose(Round *round, const Claim *claim)
{
    const Controller *controller = round->controller;
    if (claim_awaits_copy(controller->caches, controller->config, claim))
        return diagnose_copy(controller, claim);

    const StorageClass *class = map_get(&controller->caches[CACHE_CLASSES].items, claim->class_name);
    const ClassConfig *infra = config_find_class(
        controller->config, class && class->dynamic ? class->infra_class : claim->class_name);

    if (class && class->dynamic && (!infra || infra->pool)) {
        char *fault = claim_fault(claim, class, controller->config);
        if (!fault)
            fault = claim_node_fault(claim, &controller->caches[CACHE_NODES],
                                     &controller->caches[CACHE_INVENTORIES]);
        if (!fault && agent_is_down(controller, claim->selected_node))
            fault = xasprintf(
                "the scheduler chose the node %s, whose agent is down; the claim goes back to the scheduler",
                claim->selected_node);
        return (Diagnosis){fault ? REASON_FAILED : NULL, fault};
    }
    if (class && class->provisioned_by_others)
        return (Diagnosis){0};

    if (!round->counted)
        supply_count(&round->supply, &controller->caches[CACHE_PVS], &controller->caches[CACHE_INVENTORIES]);
    round->counted = true;
    bool configured = infra || config_find_guest(controller->config, claim->class_name);
    if (!configured && !supply_is_ours(&round->supply, claim->class_name))
        return (Diagnosis){0};
    Diagnosis diagnosis = supply_explain(&round->supply, claim);
    if (diagnosis.reason || !claim_wants_copy(claim) || map_get(&round->supply.promised, claim->meta.key))
        return diagnosis;
    return (Diagnosis){REASON_NO_COPY, xasprintf("the class %s is static, so this claim will get an empty "
                                                 "volume, and nothing is copied from its data source",
                                                 claim->class_name)};
}

/* Whether a pod waits for a volume that is yet to be made. */
static bool is_awaited(Round *round, const Claim *claim)
{
    if (claim->volume_name || !companion_is_waiting(&round->companions, claim))
        return false;
    _cleanup_(claim_list_clear) ClaimList list =
        claim->selected_node ? (ClaimList){0} : companions_of(&round->companions, claim);
    return claim->selected_node || list.count > 0;
}

static Diagnosis diagnose_bound(const Claim *claim, const ClusterPv *pv)
{
    if (claim->meta.terminating && pv->reclaim_delete && !pv->cleanup_mark)
        return (Diagnosis){
            REASON_DELETED,
            xasprintf("this claim is deleted, and its data will be wiped once no pod uses it and any "
                      "wipeDelay is over; to keep the data, run: "
                      "kubectl patch pv %s -p '{\"spec\":{\"persistentVolumeReclaimPolicy\":\"Retain\"}}'",
                      pv->meta.name)};

    /* The agent answers for the growth of a dynamic volume. */
    if (claim->meta.terminating || pv->pooled)
        return (Diagnosis){0};
    if (!claim_is_growing(claim) || pv->capacity >= claim->size)
        return claim->source_kind != SOURCE_NONE && pv->unreserved && !pv->populated
                   ? (Diagnosis){REASON_NO_COPY, xasprintf("%s is a static volume, so it was empty, and "
                                                           "nothing was copied from this claim's data source",
                                                           pv->meta.name)}
                   : (Diagnosis){0};
    _cleanup_free_ char *size = quantity_human(pv->capacity);
    return (Diagnosis){
        REASON_RESIZE_FAILED,
        xasprintf("%s is a static volume, a whole disk or filesystem of %s, which localvol cannot grow; "
                  "enlarge that on its node, or lower the request",
                  pv->meta.name, size)};
}

static Case *open_case(Map *cases, const Claim *claim, const char *reason, uint64_t now)
{
    Case *found = (Case *)sighting_note(cases, claim->meta.uid, sizeof(Case), now);
    if (!text_equal(found->reason, reason))
        found->sighting.since = now;
    found->reason = reason;
    return found;
}

/* Returns when there may be more to say. */
static uint64_t speak(Events *events, Case *found, const Claim *claim, const char *message, uint64_t now)
{
    uint64_t digest = text_digest(message);
    uint64_t due = digest == found->said ? found->said_at + REMIND_AFTER : found->sighting.since + SETTLE;
    due = due > found->quiet_until ? due : found->quiet_until;
    if (now < due)
        return due;

    const char *namespace = claim->meta.namespace;
    const EventTarget target = {"PersistentVolumeClaim", namespace, claim->meta.name, claim->meta.uid};
    if (!events_restate(events, &target, found->reason, message))
        return now + SETTLE;
    found->said = digest;
    found->said_at = now;
    found->quiet_until = now + clock_backoff(++found->warnings, SETTLE, RESTATE_LIMIT);
    return now + REMIND_AFTER;
}

static uint64_t reconcile(Reconciler *reconciler, uint64_t now)
{
    const Cache *caches = reconciler->controller->caches;
    Round round = {.controller = reconciler->controller,
                   .companions = {caches, reconciler->controller->config, {0}}};
    uint64_t wake = UINT64_MAX;

    MAP_FOREACH(const Claim, claim, &caches[CACHE_CLAIMS].active) {
        const ClusterPv *pv = map_get(&caches[CACHE_PVS].items, claim->volume_name);
        bool ours = pv && pv->node_label && recovery_claim(&caches[CACHE_CLAIMS], pv) == claim;
        if (!claim->class_name || !claim->meta.uid ||
            (!ours && (claim->volume_name || claim->meta.terminating)))
            continue;
        Diagnosis diagnosis = ours ? diagnose_bound(claim, pv) : diagnose(&round, claim);
        _cleanup_free_ char *message = diagnosis.message;
        if (diagnosis.reason || is_awaited(&round, claim))
            reconciler_note_claim(reconciler, claim, pv,
                                  diagnosis.reason ? diagnosis.reason : REASON_PENDING);
        if (!diagnosis.reason)
            continue;

        Case *found = open_case(reconciler->state, claim, diagnosis.reason, now);
        uint64_t due = speak(&reconciler->controller->events, found, claim, message, now);
        wake = due < wake ? due : wake;
    }
    sightings_sweep(reconciler->state);
    supply_clear(&round.supply);
    companions_clear(&round.companions);
    return wake;
}

static void reset(Reconciler *reconciler)
{
    sightings_sweep(reconciler->state);
}

const ReconcilerType explain_claims_reconciler = {
    .reconcile = reconcile,
    .caches = CACHE_BIT(CACHE_CLAIMS) | CACHE_BIT(CACHE_CLASSES) | CACHE_BIT(CACHE_PVS) |
              CACHE_BIT(CACHE_NODES) | CACHE_BIT(CACHE_INVENTORIES) | CACHE_BIT(CACHE_PODS) |
              CACHE_BIT(CACHE_CONTENTS) | CACHE_BIT(CACHE_SNAPSHOTS),
    .rest = SETTLE,
    .state_size = sizeof(Map),
    .reset = reset,
};
