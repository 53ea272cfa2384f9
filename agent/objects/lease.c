#include "agent/objects/lease.h"

#include <string.h>

#include "agent/kube/client.h"
#include "common/clock.h"

char *lease_collection(const char *namespace)
{
    _cleanup_free_ char *escaped = kube_escape(namespace);
    return xasprintf("/apis/coordination.k8s.io/v1/namespaces/%s/leases", escaped);
}

json_t *lease_render_time(void)
{
    uint64_t now = clock_wall();
    _cleanup_free_ char *seconds = clock_format(now);
    return must(
        json_sprintf("%.*s.%06uZ", (int)strlen(seconds) - 1, seconds, (unsigned)(now % USEC_PER_SEC)));
}

void heartbeat_read(ObjectMeta *meta, json_t *object)
{
    Heartbeat *heartbeat = (Heartbeat *)meta;
    json_int_t seconds = json_integer_value(json_in(object, "spec", "leaseDurationSeconds", NULL));
    heartbeat->renewed = clock_parse(json_text_in(object, "spec", "renewTime", NULL));
    heartbeat->duration = seconds > 0 ? (uint64_t)seconds * USEC_PER_SEC : 0;
}

json_t *heartbeat_render(const NodeContext *context, uint64_t duration)
{
    return node_finish_object(
        context, must(json_pack("{ss ss s{ss so} s{ss sI so}}", "apiVersion", "coordination.k8s.io/v1",
                                "kind", "Lease", "metadata", "name", context->node_name, "ownerReferences",
                                node_owner_references(context), "spec", "holderIdentity", context->node_name,
                                "leaseDurationSeconds", (json_int_t)(duration / USEC_PER_SEC), "renewTime",
                                lease_render_time())));
}
