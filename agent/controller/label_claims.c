/* Keeps a claim's node label in step with the scheduler's choice, so that each agent watches only its own. */
#include "agent/controller/controller.h"

#include "agent/controller/diagnosis.h"
#include "agent/daemon/keys.h"
#include "agent/kube/json_path.h"
#include "agent/plan/naming.h"

static char *wanted_label(const Controller *controller, const ClusterClaim *claim)
{
    if (!claim->selected_node)
        return NULL;

    /* An agent that may have begun on the claim must keep seeing it, whatever has become of its class. */
    const ClusterClass *class = map_get(&controller->caches[CACHE_CLASSES].items, claim->class_name);
    bool for_us = class && class->ours && !claim->item.terminating;
    _cleanup_free_ char *fault = for_us ? claim_fault(claim, class, controller->config) : NULL;
    return claim->node_label || (for_us && !fault) ? node_label_value(claim->selected_node) : NULL;
}

static uint64_t tend(Shift *shift, uint64_t now)
{
    MAP_FOREACH(const ClusterClaim, claim, &shift->controller->caches[CACHE_CLAIMS].active) {
        _cleanup_free_ char *label = wanted_label(shift->controller, claim);
        if (text_equal(label, claim->node_label))
            continue;

        _cleanup_json_ json_t *patch =
            must(json_pack("{s{s{ss?}}}", "metadata", "labels", LABEL_NODE, label));
        shift_write_claim(shift, claim, patch, "label a claim with its node", NULL);
    }
    return UINT64_MAX;
}

const Duty duty_label_claims = {.tend = tend, .caches = CACHE_BIT(CACHE_CLAIMS) | CACHE_BIT(CACHE_CLASSES)};
