#include "agent/controller/recovery.h"

#include "agent/model/keys.h"
#include "common/log.h"

#define ACTION "clean up after a lost node"

bool recovery_has_begun(const ClusterPv *pv)
{
    return pv->claim_uid && text_equal(pv->cleanup_mark, pv->claim_uid) && !pv->reclaim_delete;
}

const Claim *recovery_claim(const Cache *claims, const ClusterPv *pv)
{
    const Claim *claim = map_get(&claims->items, pv->claim);
    bool bound =
        claim && text_equal(claim->meta.uid, pv->claim_uid) && text_equal(claim->volume_name, pv->meta.name);
    return bound ? claim : NULL;
}

/* An agent that sees a Released PV go under Delete wipes its storage, so Retain always comes first. */
Step recovery_next_step(const ClusterPv *pv, const Claim *claim)
{
    if (claim && !recovery_has_begun(pv))
        return STEP_RETAIN;
    if (claim)
        return claim->meta.terminating ? STEP_NONE : STEP_DELETE_CLAIM;
    if (pv->meta.terminating)
        return STEP_NONE;
    if (!pv->claim)
        return pv->phase == PHASE_AVAILABLE ? STEP_DELETE_PV : STEP_NONE;
    if (pv->phase != PHASE_RELEASED || !pv->claim_uid)
        return STEP_NONE;
    if (pv->reclaim_delete)
        return STEP_RETAIN;
    return recovery_has_begun(pv) ? STEP_DELETE_PV : STEP_NONE;
}

void recovery_warn(Reconciler *reconciler, const ClusterPv *pv, const char *reason, const char *message)
{
    const Claim *claim = recovery_claim(&reconciler->controller->caches[CACHE_CLAIMS], pv);
    if (claim)
        reconciler_warn_claim(reconciler, claim, reason, message);
    else
        reconciler_warn_pv(reconciler, pv, reason, message);
}

/* Sets the mark, or with NULL removes it. Either way the policy ends as Retain, whatever someone has made of
 * it meanwhile, so that no write of the controller's can lead to a wipe. */
static bool write_mark(Reconciler *reconciler, const ClusterPv *pv, const char *mark, const char *done)
{
    json_auto_t *patch = must(json_pack("{s{s{ss?}} s{ss}}", "metadata", "annotations", ANNOTATION_CLEANUP,
                                        mark, "spec", "persistentVolumeReclaimPolicy", "Retain"));
    return reconciler_write_pv(reconciler, pv, patch, ACTION, done);
}

static void retain(Reconciler *reconciler, const ClusterPv *pv, const char *cause)
{
    _cleanup_free_ char *done = xasprintf("set the PV %s to Retain: %s", pv->meta.name, cause);
    write_mark(reconciler, pv, pv->claim_uid, done);
}

static void delete_claim(Reconciler *reconciler, const ClusterPv *pv, const char *cause)
{
    const Claim *claim = recovery_claim(&reconciler->controller->caches[CACHE_CLAIMS], pv);
    _cleanup_free_ char *done =
        xasprintf("deleted the claim %s on the PV %s: %s", pv->claim, pv->meta.name, cause);
    _cleanup_free_ char *message =
        xasprintf("nodeCleanup deletes this claim and the PV %s: %s", pv->meta.name, cause);
    if (reconciler_write_claim(reconciler, claim, NULL, ACTION, done))
        recovery_warn(reconciler, pv, "VolumeLost", message);
}

static void delete_pv(Reconciler *reconciler, const ClusterPv *pv, const char *cause)
{
    _cleanup_free_ char *done = xasprintf("deleted the PV %s: %s", pv->meta.name, cause);
    reconciler_write_pv(reconciler, pv, NULL, ACTION, done);
}

void recovery_take_step(Reconciler *reconciler, Step step, const ClusterPv *pv, const char *cause)
{
    if (step == STEP_RETAIN)
        retain(reconciler, pv, cause);
    else if (step == STEP_DELETE_CLAIM)
        delete_claim(reconciler, pv, cause);
    else if (step == STEP_DELETE_PV)
        delete_pv(reconciler, pv, cause);
}

void recovery_rehearse(Reconciler *reconciler, const ClusterPv *pv, const char *cause)
{
    bool claimed = recovery_claim(&reconciler->controller->caches[CACHE_CLAIMS], pv) != NULL;
    _cleanup_free_ char *message =
        xasprintf("dry run: would delete the PV %s%s%s: %s", pv->meta.name, claimed ? " and its claim " : "",
                  claimed ? pv->claim : "", cause);
    log_info("%s", message);
    recovery_warn(reconciler, pv, "NodeCleanupDryRun", message);
}

void recovery_call_off(Reconciler *reconciler, const ClusterPv *pv)
{
    _cleanup_free_ char *message =
        xasprintf("the storage of the PV %s is back, so it stays; its reclaim policy was left at Retain",
                  pv->meta.name);
    if (write_mark(reconciler, pv, NULL, message))
        recovery_warn(reconciler, pv, "NodeCleanupCalledOff", message);
}
