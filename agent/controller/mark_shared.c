/* Names on each of localvol's PVs the other PVs that may lead to its storage, so that its agent learns of
 * them without watching all PVs. */
#include "agent/controller/controller.h"

#include "agent/controller/shared_paths.h"

static void mark(const ClusterPv *pv, const char *names, bool cut, void *userdata)
{
    Reconciler *reconciler = userdata;
    if (cut) {
        _cleanup_free_ char *message = xasprintf(
            "more than %d other local PVs may lead to this PV's storage, and its agent is told of only "
            "that many; delete those that are no longer needed",
            SHARED_WITH_LIMIT);
        reconciler_warn_pv(reconciler, pv, "TooManySharingPVs", message);
    }
    if (text_equal(names, pv->shared_with))
        return;

    _cleanup_free_ char *done = xasprintf("the PV %s may share its storage with %s", pv->meta.name,
                                          names ? names : "no other PV now");
    json_auto_t *patch =
        must(json_pack("{s{s{ss?}}}", "metadata", "annotations", ANNOTATION_SHARED_WITH, names));
    reconciler_write_pv(reconciler, pv, patch, "name the PVs that share a volume's storage", done);
}

static uint64_t reconcile(Reconciler *reconciler, uint64_t now)
{
    const Cache *caches = reconciler->controller->caches;
    shared_paths_find(&caches[CACHE_PVS], &caches[CACHE_NODES], mark, reconciler);
    return UINT64_MAX;
}

const ReconcilerType mark_shared_reconciler = {
    .reconcile = reconcile,
    .caches = CACHE_BIT(CACHE_PVS) | CACHE_BIT(CACHE_NODES),
    .rest = 200 * USEC_PER_MSEC,
};
