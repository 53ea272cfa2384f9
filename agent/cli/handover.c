#include "agent/cli/handover.h"

#include "agent/model/naming.h"
#include "agent/model/reasons.h"
#include "agent/objects/pv.h"

#define PROTECTION "kubernetes.io/pv-protection"

void handover_clear(Handover *handover)
{
    listing_clear(&handover->here);
    free(handover->waits_for);
    free(handover->command);
}

int handover_wait(Handover *handover, char *what, char *command)
{
    free(handover->waits_for);
    free(handover->command);
    handover->waits_for = what;
    handover->command = command;
    return 0;
}

static const Row *find_row(const Handover *handover, const Heir *heir)
{
    const Listing *here = &handover->here;
    const Row *found = NULL;
    for (const Row *row = here->rows; row < here->rows + here->count; row++) {
        bool fits = heir->identity ? row->kind && row_has_storage(row, heir->identity)
                                   : text_equal(row->name, heir->volume);
        if (fits && (!found || !found->kind || found->state == VOLUME_SKIPPED))
            found = row;
    }
    return found;
}

static bool is_pending(const Row *row)
{
    return row && text_equal(row->reason, why_reason(WHY_TAKEOVER)->name);
}

static bool has_new_pv(const Row *row, const Heir *heir)
{
    return row && row->has_pv && row->state == VOLUME_CLAIMED && text_equal(row->claim, heir->claim) &&
           (!heir->pv_name || text_equal(row->name, heir->pv_name));
}

static int wait_for_agent(Handover *handover, const Row *row)
{
    if (!row || !row->reason)
        return handover_wait(handover, xstrdup("the agent"), NULL);
    return handover_wait(handover,
                         xasprintf("the agent: %s (%s); %s", row->message, row->reason, row->remedy), NULL);
}

int handover_reserve(Handover *handover, const Heir *heir, Error *error)
{
    const Row *row = find_row(handover, heir);
    if (has_new_pv(row, heir) || (is_pending(row) && text_equal(row->claim, heir->claim)))
        return 1;
    if ((heir->identity && !row) || (row && row->state == VOLUME_PENDING))
        return wait_for_agent(handover, row);

    const ControlRequest request = {
        .command = CONTROL_TAKE_OVER,
        .name = row ? row->name : heir->volume,
        .identity = row ? row->identity : NULL,
        .claim = heir->claim,
        .token = row ? row->token : json_text_in(handover->here.json, "token", NULL),
        .heritage = {heir->pv_name, heir->storage_class, heir->access_mode, heir->root_state},
    };
    int r = listing_request(handover->invocation, &request, &handover->here, error);
    if (r == -EAGAIN || r == -ESTALE)
        return handover_wait(handover, xasprintf("the agent: %s", error->message), NULL);
    return r < 0 ? r : 1;
}

static char *patch_command(const char *name, const json_t *patch)
{
    _cleanup_free_ char *text = must(json_dumps(patch, JSON_COMPACT));
    return xasprintf("kubectl patch pv %s --type merge -p '%s'", name, text);
}

static int write_pv(const Handover *handover, const char *name, KubeMethod method, const json_t *body,
                    json_t **ret, Error *error)
{
    _cleanup_free_ char *escaped = kube_escape(name);
    _cleanup_free_ char *path = path_join(PV_COLLECTION, escaped);
    return api_call(handover->api, method, path, body, ret, error);
}

/* Retain comes first, so that an old agent that returns wipes nothing. Kubernetes keeps a bound PV until it
 * loses that finalizer; anyone else's stays. */
int handover_remove(Handover *handover, const char *pv_name, const char *uid, const char *claim_uid,
                    Error *error)
{
    json_auto_t *pv = NULL;
    int r = api_get(handover->api, PV_COLLECTION, pv_name, &pv, error);
    if (r < 0 || !pv || !text_equal(json_text_in(pv, "metadata", "uid", NULL), uid))
        return r < 0 ? r : 1;

    json_auto_t *others = must(json_array());
    size_t index;
    json_t *finalizer;
    json_array_foreach(json_in(pv, "metadata", "finalizers", NULL), index, finalizer)
        if (!text_equal(json_string_value(finalizer), PROTECTION))
            json_array_append(others, finalizer);
    json_auto_t *retain = must(json_pack("{s{ss} s{ss}}", "metadata", "uid", uid, "spec",
                                         "persistentVolumeReclaimPolicy", "Retain"));
    json_auto_t *unprotect = must(json_pack("{s{ss sO}}", "metadata", "uid", uid, "finalizers", others));

    json_auto_t *retained = NULL;
    r = write_pv(handover, pv_name, KUBE_MERGE_PATCH, retain, &retained, error);
    const json_t *latest = retained ? retained : pv;
    if (!text_equal(json_text_in(latest, "spec", "claimRef", "uid", NULL), claim_uid))
        return error_say(error, EBUSY, "the claim of the PV %s has changed since it was shown", pv_name);

    json_auto_t *delete = must(json_pack("{s{ss ss?}}", "preconditions", "uid", uid, "resourceVersion",
                                         json_text_in(latest, "metadata", "resourceVersion", NULL)));
    if (r >= 0)
        r = write_pv(handover, pv_name, KUBE_DELETE, delete, NULL, error);
    if (r >= 0)
        r = write_pv(handover, pv_name, KUBE_MERGE_PATCH, unprotect, NULL, error);
    if (r != -EACCES)
        return r < 0 && r != -ENOENT && r != -ESTALE
                   ? r
                   : handover_wait(
                         handover,
                         xasprintf("the PV %s to go%s", pv_name,
                                   json_array_size(others) > 0 ? ", which has someone's finalizer" : ""),
                         NULL);

    _cleanup_free_ char *first = patch_command(pv_name, retain);
    _cleanup_free_ char *last = patch_command(pv_name, unprotect);
    return handover_wait(handover, xstrdup("an administrator to remove the old PV"),
                         xasprintf("%s && kubectl delete pv %s --wait=false && %s", first, pv_name, last));
}

/* A claim that has been bound takes only a PV that has its UID. */
static int tie_to_claim(Handover *handover, const Heir *heir, const char *pv_name, Error *error)
{
    json_auto_t *claim = NULL;
    json_auto_t *pv = NULL;
    int r = heir_get_claim(heir, handover->api, &claim, error);
    if (r >= 0)
        r = api_get(handover->api, PV_COLLECTION, pv_name, &pv, error);
    if (r < 0 || !pv)
        return r < 0 ? r : wait_for_agent(handover, NULL);

    const char *phase = json_text_in(claim, "status", "phase", NULL);
    const char *bound_to = json_text_in(claim, "spec", "volumeName", NULL);
    if (bound_to && !text_equal(bound_to, pv_name))
        return error_say(error, EBUSY,
                         "it has been bound to %s meanwhile; %s is reserved for the next claim of its name",
                         bound_to, pv_name);
    if (!bound_to || text_equal(phase, "Pending"))
        return 1;
    if (json_text_in(pv, "spec", "claimRef", "uid", NULL))
        return text_equal(phase, "Bound")
                   ? 1
                   : handover_wait(handover, xstrdup("Kubernetes to show it as Bound again"), NULL);

    json_auto_t *patch =
        must(json_pack("{s{ss?} s{s{ss?}}}", "metadata", "uid", json_text_in(pv, "metadata", "uid", NULL),
                       "spec", "claimRef", "uid", json_text_in(claim, "metadata", "uid", NULL)));
    r = write_pv(handover, pv_name, KUBE_MERGE_PATCH, patch, NULL, error);
    if (r == -EACCES)
        return handover_wait(handover, xstrdup("an administrator to tie the new PV to it"),
                             patch_command(pv_name, patch));
    return r < 0 && r != -ENOENT && r != -ESTALE
               ? r
               : handover_wait(handover, xstrdup("Kubernetes to show it as Bound again"), NULL);
}

int handover_replace(Handover *handover, const Heir *heir, Error *error)
{
    const Row *row = find_row(handover, heir);
    if (has_new_pv(row, heir))
        return tie_to_claim(handover, heir, row->name, error);

    /* The old PV stays until nothing else is in the way of the new one. */
    if (!heir->old_pv_uid || !is_pending(row) || !row->kind || !text_equal(row->claim, heir->claim))
        return wait_for_agent(handover, row);
    int r = handover_remove(handover, heir->pv_name, heir->old_pv_uid, heir->claim_uid, error);
    return r > 0 ? wait_for_agent(handover, NULL) : r;
}
