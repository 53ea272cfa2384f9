/* A PV finds its node by labels, which can change or pass to another Node. A pod would then mount whatever
 * that node has at the path. So such a PV is withdrawn if it is unclaimed, and otherwise gets a Warning. So
 * does a claim whose Node is gone. */
#include "agent/controller/controller.h"

#include <string.h>

#include "agent/controller/affinity.h"
#include "agent/controller/node_index.h"
#include "agent/controller/recovery.h"
#include "agent/controller/sightings.h"
#include "common/json.h"

/* The watch of Nodes may lag behind that of PVs. */
#define SETTLE USEC_PER_SEC
#define REMIND_AFTER (30 * USEC_PER_MINUTE) /* the server drops an Event after an hour */
#define STATIC_PREFIX "local-pv-"

/* What one affinity selects. */
typedef struct Reach {
    json_t *terms;
    NodeList pinned; /* by the first term; any others are for the nodes that share the disk */
} Reach;

typedef struct Round {
    Reconciler *reconciler;
    const Cache *caches;
    NodeIndex index;
    Map reaches; /* by affinity */
    uint64_t now;
} Round;

static const json_t *first_term(const Reach *reach)
{
    return json_in(json_array_get(reach->terms, 0), "matchExpressions", NULL);
}

static const Reach *reach_of(Round *round, const ClusterPv *pv)
{
    Reach *reach = map_get(&round->reaches, pv->affinity);
    if (reach)
        return reach;
    reach = xcalloc(1, sizeof *reach);
    reach->terms = json_loads(pv->affinity, 0, NULL);
    if (first_term(reach))
        reach->pinned = node_index_select(&round->index, first_term(reach));
    map_put(&round->reaches, pv->affinity, reach);
    return reach;
}

static bool shares_the_disk(const Reach *reach, const Node *node)
{
    for (size_t i = 1; i < json_array_size(reach->terms); i++)
        if (expressions_match(json_in(json_array_get(reach->terms, i), "matchExpressions", NULL),
                              &node->labels))
            return true;
    return false;
}

static const Node *find_other_node(const Reach *reach, const Node *own)
{
    for (size_t i = 0; i < reach->pinned.count; i++)
        if (reach->pinned.items[i] != own && !shares_the_disk(reach, reach->pinned.items[i]))
            return reach->pinned.items[i];
    return NULL;
}

/* "kubernetes.io/hostname=n1 rack=r2", as `kubectl label` takes them. */
static char *pinned_labels(const Reach *reach)
{
    Buffer text = {0};
    size_t index;
    const json_t *requirement;
    json_array_foreach(first_term(reach), index, requirement) {
        const char *value = json_string_value(json_array_get(requirement_choices(requirement), 0));
        if (value)
            buffer_printf(&text, "%s%s=%s", text.length > 0 ? " " : "",
                          json_text_in(requirement, "key", NULL), value);
    }
    return buffer_take(&text);
}

/* The name tells an agent's PV from a copy that an operator has edited for another node. */
static bool is_agents_offer(const ClusterPv *pv)
{
    if (!pv->node_label || pv->claim || pv->meta.terminating ||
        !text_starts_with(pv->meta.name, STATIC_PREFIX))
        return false;
    const char *hash = pv->meta.name + strlen(STATIC_PREFIX);
    return strspn(hash, "0123456789abcdef-") == strlen(hash);
}

static void warn(Round *round, const ClusterPv *pv, const char *reason, const char *message)
{
    const Claim *claim = recovery_claim(&round->caches[CACHE_CLAIMS], pv);
    reconciler_warn_pv(round->reconciler, pv, reason, message);
    if (claim)
        reconciler_warn_claim(round->reconciler, claim, reason, message);
}

static void withdraw(Round *round, const ClusterPv *pv, const Node *other)
{
    _cleanup_free_ char *done =
        xasprintf("withdrew the PV %s: its affinity selects the Node %s, and not its own", pv->meta.name,
                  other->meta.name);
    reconciler_write_pv(round->reconciler, pv, NULL, "withdraw a PV that selects another node", done);
}

static void warn_of_other_node(Round *round, const ClusterPv *pv, const Reach *reach, const Node *other)
{
    _cleanup_free_ char *labels = pinned_labels(reach);
    _cleanup_free_ char *message = xasprintf(
        "the PV %s was made on the node %s, but the Node %s has its labels (%s), so a pod would use what "
        "that node "
        "has at the same path; unless it is the same machine, cordon it, stop the pod and correct the labels",
        pv->meta.name, pv->node_name ? pv->node_name : pv->node_label, other->meta.name, labels);
    warn(round, pv, "AffinitySelectsOtherNode", message);
}

static void warn_of_relabelling(Round *round, const ClusterPv *pv, const Reach *reach, const Node *own)
{
    _cleanup_free_ char *labels = pinned_labels(reach);
    _cleanup_free_ char *message = xasprintf(
        "no new pod can use the PV %s, since the Node %s no longer has the labels of its affinity; if it is "
        "still the same machine, run: kubectl label node %s --overwrite %s",
        pv->meta.name, own->meta.name, own->meta.name, labels);
    warn(round, pv, "NodeRelabelled", message);
}

static void warn_of_lost_node(Round *round, const ClusterPv *pv, const Claim *claim)
{
    const char *node = pv->node_name ? pv->node_name : pv->node_label;
    _cleanup_free_ char *message =
        xasprintf("no pod can use the PV %s, since its Node %s does not exist; if its disks are in another "
                  "machine now, run `localvol takeover %s` there; if they are gone, delete the claim",
                  pv->meta.name, node, node);
    reconciler_note_claim(round->reconciler, claim, pv, "NodeGone");
    warn(round, pv, "NodeGone", message);
}

/* Returns when to look again. */
static uint64_t reconcile_pv(Round *round, const ClusterPv *pv)
{
    const Reach *reach = reach_of(round, pv);
    const Node *own = pv_named_node(&round->caches[CACHE_NODES], pv);
    const Node *other = find_other_node(reach, own);
    bool selects_own = own && affinity_matches(reach->terms, own->meta.name, &own->labels);
    bool stranded = own && !selects_own && pv->phase == PHASE_BOUND;
    bool unserved = !own && reach->pinned.count == 0 && !pv->shared;
    const Claim *orphan = unserved ? recovery_claim(&round->caches[CACHE_CLAIMS], pv) : NULL;
    if (!other && !stranded && !orphan)
        return UINT64_MAX;

    uint64_t due = sighted_since(round->reconciler->state, pv->meta.uid, round->now) + SETTLE;
    if (round->now < due)
        return due;
    /* While its own Node has the labels too, the agent would only offer the same PV again. */
    if (other && !selects_own && is_agents_offer(pv))
        withdraw(round, pv, other);
    else if (other)
        warn_of_other_node(round, pv, reach, other);
    else if (orphan)
        warn_of_lost_node(round, pv, orphan);
    else
        warn_of_relabelling(round, pv, reach, own);
    return round->now + REMIND_AFTER;
}

static uint64_t reconcile(Reconciler *reconciler, uint64_t now)
{
    const Cache *caches = reconciler->controller->caches;
    Round round = {.reconciler = reconciler,
                   .caches = caches,
                   .index = {.nodes = &caches[CACHE_NODES].items},
                   .now = now};
    uint64_t wake = UINT64_MAX;

    MAP_FOREACH(const ClusterPv, pv, &caches[CACHE_PVS].items) {
        if (!pv->provisioned || (!pv->node_name && !pv->node_label))
            continue;
        uint64_t due = reconcile_pv(&round, pv);
        wake = due < wake ? due : wake;
    }
    sightings_sweep(reconciler->state);

    MAP_FOREACH(Reach, reach, &round.reaches) {
        json_decref(reach->terms);
        node_list_clear(&reach->pinned);
        free(reach);
    }
    map_clear(&round.reaches);
    node_index_clear(&round.index);
    return wake;
}

static void reset(Reconciler *reconciler)
{
    sightings_sweep(reconciler->state);
    reconciler->due = 0;
}

const ReconcilerType check_affinity_reconciler = {
    .reconcile = reconcile,
    .caches = CACHE_BIT(CACHE_PVS) | CACHE_BIT(CACHE_NODES) | CACHE_BIT(CACHE_CLAIMS),
    .rest = SETTLE,
    .state_size = sizeof(Map),
    .reset = reset,
    .interrupt = reset,
};
