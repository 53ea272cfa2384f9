/* Hands a dynamic claim back to the scheduler when its node is gone, since no agent is left to do that. If
 * the node returns, its agent frees what it had begun for the claim. */
#include "agent/controller/controller.h"

#include "agent/plan/snapshot.h"

/* The watch of Nodes may lag behind the scheduler's, and a kubelet may be about to register again. */
#define PATIENCE (5 * USEC_PER_SEC)

typedef struct Absence {
    char *node;
    uint64_t since;
    bool current; /* this call has found a claim that waits for the node */
} Absence;

static void drop_absences(Map *absences)
{
    MAP_FOREACH(Absence, absence, absences) {
        if (absence->current) {
            absence->current = false;
            continue;
        }
        map_remove(absences, absence->node);
        free(absence->node);
        free(absence);
    }
}

static uint64_t absent_since(Map *absences, const char *node, uint64_t now)
{
    Absence *absence = map_get(absences, node);
    if (!absence) {
        absence = xcalloc(1, sizeof *absence);
        *absence = (Absence){.node = xstrdup(node), .since = now};
        map_put(absences, absence->node, absence);
    }
    absence->current = true;
    return absence->since;
}

static bool is_stranded(const Cache *caches, const ClusterClaim *claim)
{
    const ClusterClass *class = map_get(&caches[CACHE_CLASSES].items, claim->class_name);
    if (!class || !class->ours || !claim->selected_node || claim->volume_name || claim->item.terminating ||
        map_get(&caches[CACHE_NODES].items, claim->selected_node))
        return false;

    /* A PV that was made in time is about to be bound. */
    _cleanup_free_ char *pv_name = xasprintf(CARVED_PREFIX "%s", claim->item.uid);
    return !map_get(&caches[CACHE_PVS].items, pv_name);
}

static void hand_back(Shift *shift, const ClusterClaim *claim)
{
    _cleanup_free_ char *namespace = cache_item_namespace(&claim->item);
    _cleanup_free_ char *done =
        xasprintf("handed the claim %s/%s back to the scheduler: the node %s does not exist", namespace,
                  claim->item.name, claim->selected_node);
    _cleanup_json_ json_t *patch =
        must(json_pack("{s{s{sn}}}", "metadata", "annotations", ANNOTATION_SELECTED_NODE));
    shift_write_claim(shift, claim, patch, "hand a claim back to the scheduler", done);
}

static uint64_t tend(Shift *shift, uint64_t now)
{
    const Cache *caches = shift->controller->caches;
    uint64_t wake = UINT64_MAX;

    MAP_FOREACH(const ClusterClaim, claim, &caches[CACHE_CLAIMS].active) {
        if (!is_stranded(caches, claim))
            continue;
        uint64_t due = absent_since(shift->state, claim->selected_node, now) + PATIENCE;
        if (now >= due)
            hand_back(shift, claim);
        else if (due < wake)
            wake = due;
    }
    drop_absences(shift->state);
    return wake;
}

/* A node may have come and gone unseen. */
static void reset(Shift *shift)
{
    drop_absences(shift->state);
    shift->due = 0;
}

const Duty duty_return_claims = {
    .tend = tend,
    .caches =
        CACHE_BIT(CACHE_CLAIMS) | CACHE_BIT(CACHE_CLASSES) | CACHE_BIT(CACHE_PVS) | CACHE_BIT(CACHE_NODES),
    .rest = 200 * USEC_PER_MSEC,
    .state_size = sizeof(Map),
    .reset = reset,
    .interrupt = reset,
};
