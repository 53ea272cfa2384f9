/* Says in a Warning Event why a claim stays Pending or cannot grow, where Kubernetes would not. */
#include "agent/controller/controller.h"

#include "agent/controller/diagnosis.h"
#include "agent/controller/sightings.h"
#include "agent/plan/claim_class.h"
#include "common/quantity.h"

/* The caches of claims, PVs and classes each lag a little, so a finding must last before it is believed. */
#define SETTLE USEC_PER_SEC
#define REMIND_AFTER (30 * USEC_PER_MINUTE) /* the server drops an Event after an hour */
#define RESTATE_LIMIT (2 * USEC_PER_MINUTE)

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
    Supply supply;
    bool counted;
} Round;

static Diagnosis diagnose(Round *round, const Claim *claim)
{
    const Controller *controller = round->controller;
    const StorageClass *class = map_get(&controller->caches[CACHE_CLASSES].items, claim->class_name);
    const ClassConfig *infra = config_find_class(
        controller->config, class && class->dynamic ? class->infra_class : claim->class_name);

    if (class && class->dynamic && (!infra || infra->pool)) {
        char *fault = claim_fault(claim, class, controller->config);
        if (!fault)
            fault = claim_node_fault(claim, &controller->caches[CACHE_NODES],
                                     &controller->caches[CACHE_INVENTORIES]);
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
    return supply_explain(&round->supply, claim);
}

/* The agent answers for a dynamic volume. */
static Diagnosis diagnose_growth(const Controller *controller, const Claim *claim)
{
    const ClusterPv *pv = map_get(&controller->caches[CACHE_PVS].items, claim->volume_name);
    if (!claim_is_growing(claim) || !pv || !pv->node_label || pv->pooled || pv->capacity >= claim->size)
        return (Diagnosis){0};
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
    Round round = {.controller = reconciler->controller};
    uint64_t wake = UINT64_MAX;

    MAP_FOREACH(const Claim, claim, &reconciler->controller->caches[CACHE_CLAIMS].active) {
        if (!claim->class_name || !claim->meta.uid || claim->meta.terminating)
            continue;
        Diagnosis diagnosis =
            claim->volume_name ? diagnose_growth(round.controller, claim) : diagnose(&round, claim);
        _cleanup_free_ char *message = diagnosis.message;
        if (!diagnosis.reason)
            continue;

        Case *found = open_case(reconciler->state, claim, diagnosis.reason, now);
        uint64_t due = speak(&reconciler->controller->events, found, claim, message, now);
        wake = due < wake ? due : wake;
    }
    sightings_sweep(reconciler->state);
    supply_clear(&round.supply);
    return wake;
}

static void reset(Reconciler *reconciler)
{
    sightings_sweep(reconciler->state);
}

const ReconcilerType explain_claims_reconciler = {
    .reconcile = reconcile,
    .caches = CACHE_BIT(CACHE_CLAIMS) | CACHE_BIT(CACHE_CLASSES) | CACHE_BIT(CACHE_PVS) |
              CACHE_BIT(CACHE_NODES) | CACHE_BIT(CACHE_INVENTORIES),
    .rest = SETTLE,
    .state_size = sizeof(Map),
    .reset = reset,
};
