/* nodeCleanup: decides when a PV's node or storage is lost for good. The watches only raise the suspicion;
 * each step rests on a list of the Nodes that was asked for after the delay and has just come in. */
#include "agent/controller/node_listing.h"
#include "agent/controller/recovery.h"

#define NODE_LISTING_FRESH USEC_PER_SEC
#define REST_AFTER_FAILURE (5 * USEC_PER_SEC)

typedef enum Loss {
    LOSS_NONE,
    LOSS_NODE,
    LOSS_STORAGE, /* the agent reports new, blank storage in its place */
} Loss;

static const char *const causes[] = {[LOSS_NODE] = "no Node satisfies the PV's affinity",
                                     [LOSS_STORAGE] = "the node has new, blank storage in place of the PV's"};

/* A PV that the watches have shown as lost ever since `since`. */
typedef struct Suspect {
    char *uid; /* of the PV */
    Loss loss;
    uint64_t since;
    char *report;     /* the agent's */
    uint64_t renewed; /* when that was last seen to change */
    bool rehearsed;   /* a dry run has told of it */
    bool current;     /* this call has found it lost; if not, it is dropped */
} Suspect;

/* What the reconciler remembers between its calls. */
typedef struct Cleanup {
    Map suspects; /* by UID */
    NodeListing node_listing;
    bool crowded;        /* more than maxLostNodes */
    uint64_t calm_since; /* when that ended */
    uint64_t next_node_listing;
} Cleanup;

/* One call of the reconciler. */
typedef struct Round {
    Reconciler *reconciler;
    Cleanup *cleanup;
    const NodeCleanup *config;
    const Cache *caches;
    uint64_t now;
    uint64_t wake;
    Lookup watched;
    Lookup listed; /* without Nodes unless the node list is fresh */
    bool wants_node_listing;
} Round;

static void drop_suspects(Cleanup *cleanup, bool keep_current)
{
    MAP_FOREACH(Suspect, suspect, &cleanup->suspects) {
        if (keep_current && suspect->current) {
            suspect->current = false;
            continue;
        }
        map_remove(&cleanup->suspects, suspect->uid);
        free(suspect->uid);
        free(suspect->report);
        free(suspect);
    }
}

/* A node may have come and gone unseen, so each delay starts afresh. */
static void reset(Reconciler *reconciler)
{
    Cleanup *cleanup = reconciler->state;
    drop_suspects(cleanup, false);
    node_listing_clear(&cleanup->node_listing);
    reconciler->due = 0;
}

static void wake_at(Round *round, uint64_t time)
{
    if (time < round->wake)
        round->wake = time;
}

static bool is_in_scope(const Round *round, const ClusterPv *pv)
{
    return pv->provisioned && pv->class_name &&
           text_list_contains(&round->config->class_names, pv->class_name);
}

static bool is_claimed(const ClusterPv *pv)
{
    return pv->claim_uid && pv->phase != PHASE_RELEASED && pv->phase != PHASE_FAILED;
}

static Loss loss_of(const Round *round, Lookup *lookup, const ClusterPv *pv)
{
    /* A Node that has registered anew may be the same machine, with the claim's data still on it. */
    Presence presence = lookup_node(lookup, pv);
    if (presence == NODE_GONE || (presence == NODE_REGISTERED_ANEW && !is_claimed(pv) &&
                                  !recovery_claim(&round->caches[CACHE_CLAIMS], pv)))
        return LOSS_NODE;

    /* An agent speaks only for its own node, and the others may still reach a shared disk. */
    bool concerned = !pv->shared && (pv->phase == PHASE_BOUND || recovery_has_begun(pv));
    return pv->replaced_report && concerned && round->config->delete_claims ? LOSS_STORAGE : LOSS_NONE;
}

static size_t count_lost_nodes(const Round *round, Lookup *lookup)
{
    _cleanup_(map_clear) Map nodes = {0};
    MAP_FOREACH(ClusterPv, pv, &round->caches[CACHE_PVS].items)
        if (is_in_scope(round, pv) && is_claimed(pv) && loss_of(round, lookup, pv) != LOSS_NONE)
            map_put(&nodes, pv->node_label ? pv->node_label : pv->affinity, pv);
    return nodes.count;
}

static void check_crowd(Round *round)
{
    Cleanup *cleanup = round->cleanup;
    size_t watched = count_lost_nodes(round, &round->watched);
    size_t listed = round->listed.nodes ? count_lost_nodes(round, &round->listed) : 0;
    size_t count = watched > listed ? watched : listed;

    bool crowded = round->config->delete_claims && count > round->config->max_lost_nodes;
    if (cleanup->crowded && !crowded)
        cleanup->calm_since = round->now;
    cleanup->crowded = crowded;

    _cleanup_free_ char *message =
        crowded ? xasprintf("no claim is deleted: %zu nodes with claims are lost, and maxLostNodes is %zu",
                            count, round->config->max_lost_nodes)
                : NULL;
    reconciler_say(round->reconciler, message);
}

static Suspect *note_suspect(Round *round, const ClusterPv *pv, Loss loss)
{
    Suspect *suspect = map_get(&round->cleanup->suspects, pv->meta.uid);
    if (!suspect) {
        suspect = xcalloc(1, sizeof *suspect);
        suspect->uid = xstrdup(pv->meta.uid);
        map_put(&round->cleanup->suspects, suspect->uid, suspect);
    }
    if (suspect->loss != loss) {
        free(suspect->report);
        *suspect = (Suspect){.uid = suspect->uid, .loss = loss, .since = round->now};
    }
    if (!text_equal(suspect->report, pv->replaced_report))
        suspect->renewed = round->now;
    text_set(&suspect->report, pv->replaced_report);
    suspect->current = true;
    return suspect;
}

/* An agent that has stopped cannot take its report back, so only a recent one from after the delay counts. */
static bool is_report_current(const Round *round, const Suspect *suspect, uint64_t due)
{
    return suspect->renewed >= due && round->now - suspect->renewed <= round->config->delay_usec;
}

static void act_when_proven(Round *round, Suspect *suspect, const ClusterPv *pv, Step step, uint64_t due)
{
    if (!round->listed.nodes || round->cleanup->node_listing.asked < due) {
        round->wants_node_listing = true;
    } else if (loss_of(round, &round->listed, pv) != suspect->loss) {
        suspect->current = false;
        wake_at(round, round->now);
    } else if (round->config->dry_run) {
        suspect->rehearsed = true;
        recovery_rehearse(round->reconciler, pv, causes[suspect->loss]);
    } else {
        recovery_take_step(round->reconciler, step, pv, causes[suspect->loss]);
    }
}

static void reconcile_pv(Round *round, const ClusterPv *pv)
{
    const Cleanup *cleanup = round->cleanup;
    const NodeCleanup *config = round->config;
    Loss loss = loss_of(round, &round->watched, pv);
    if (loss == LOSS_NONE) {
        if (pv->cleanup_mark && !config->dry_run)
            recovery_call_off(round->reconciler, pv);
        return;
    }

    Suspect *suspect = note_suspect(round, pv, loss);
    const Claim *claim = recovery_claim(&round->caches[CACHE_CLAIMS], pv);
    if (claim && cleanup->crowded)
        recovery_warn(round->reconciler, pv, "TooManyLostNodes", round->reconciler->trouble);
    if (claim && (cleanup->crowded || !config->delete_claims))
        return;
    Step step = recovery_next_step(pv, claim);
    if (step == STEP_NONE || (config->dry_run && suspect->rehearsed))
        return;

    /* As a restore brings the Nodes back one by one, the last few get the whole delay too. */
    bool after_crowd = claim && cleanup->calm_since > suspect->since;
    uint64_t due = (after_crowd ? cleanup->calm_since : suspect->since) + config->delay_usec;
    if (round->now < due)
        wake_at(round, due);
    else if (loss == LOSS_NODE || !claim || is_report_current(round, suspect, due))
        act_when_proven(round, suspect, pv, step, due);
}

static void ask_for_node_listing(Round *round)
{
    Cleanup *cleanup = round->cleanup;
    Reconciler *reconciler = round->reconciler;
    if (round->now < cleanup->next_node_listing) {
        wake_at(round, cleanup->next_node_listing);
        return;
    }
    cleanup->next_node_listing = round->now + (reconciler->writer.error ? REST_AFTER_FAILURE : 0);
    node_listing_start(&cleanup->node_listing, reconciler->controller->daemon.client,
                       (Wake){reconciler_wake, reconciler});
}

static uint64_t reconcile(Reconciler *reconciler, uint64_t now)
{
    const Controller *controller = reconciler->controller;
    Cleanup *cleanup = reconciler->state;
    NodeListing *node_listing = &cleanup->node_listing;
    const NodeCleanup *config = controller->config->node_cleanup;
    if (!config || node_listing->error) {
        reconciler_say(reconciler, node_listing->error);
        reset(reconciler);
        return config ? now + REST_AFTER_FAILURE : UINT64_MAX;
    }
    if (node_listing->answered && now - node_listing->answered >= NODE_LISTING_FRESH)
        node_listing_clear(node_listing);

    Round round = {.reconciler = reconciler,
                   .cleanup = cleanup,
                   .config = config,
                   .caches = controller->caches,
                   .now = now,
                   .wake = node_listing->answered ? node_listing->answered + NODE_LISTING_FRESH : UINT64_MAX,
                   .watched = {.nodes = &controller->caches[CACHE_NODES]},
                   .listed = {.nodes = node_listing->answered ? &node_listing->nodes : NULL}};
    check_crowd(&round);
    MAP_FOREACH(const ClusterPv, pv, &controller->caches[CACHE_PVS].items)
        if (is_in_scope(&round, pv))
            reconcile_pv(&round, pv);
    drop_suspects(cleanup, true);
    lookup_clear(&round.watched);
    lookup_clear(&round.listed);

    if (round.wants_node_listing && !node_listing->list)
        ask_for_node_listing(&round);
    return round.wake;
}

const ReconcilerType clean_nodes_reconciler = {
    .reconcile = reconcile,
    .caches = CACHE_BIT(CACHE_PVS) | CACHE_BIT(CACHE_NODES) | CACHE_BIT(CACHE_CLAIMS),
    .rest = 200 * USEC_PER_MSEC,
    .state_size = sizeof(Cleanup),
    .reset = reset,
    .interrupt = reset,
};
