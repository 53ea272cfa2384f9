#include "agent/controller/lease.h"

#include "agent/kube/call.h"
#include "agent/objects/lease.h"
#include "common/json.h"
#include "common/text.h"
#include "common/timer.h"

#define RENEW_EVERY (2 * USEC_PER_SEC)
#define LOOK_EVERY USEC_PER_SEC /* to double that */

uint64_t lease_tenure(const Lease *lease)
{
    return lease->renewed > 0 ? lease->renewed + LEASE_TENURE : 0;
}

static bool is_ours(const Lease *lease)
{
    return text_equal(lease->holder, lease->identity);
}

/* `object` is NULL if the Lease was deleted, which its holder may not know yet: the wait for it goes on. */
static void observe(Lease *lease, json_t *object)
{
    const json_t *spec = json_object_get(object, "spec");
    if (object && !json_equal(spec, json_object_get(lease->object, "spec"))) {
        json_int_t seconds = json_integer_value(json_object_get(spec, "leaseDurationSeconds"));
        text_set(&lease->holder, json_text_in(spec, "holderIdentity", NULL));
        lease->expires = clock_now() + (seconds > 0 ? (uint64_t)seconds * USEC_PER_SEC : LEASE_DURATION);
    }
    if (!is_ours(lease))
        lease->renewed = 0;
    json_decref(lease->object);
    lease->object = json_incref(object);
    lease->stale = false;
}

/* Carries the resourceVersion that was read, so of two contenders only one succeeds. */
static json_t *render(const Lease *lease)
{
    json_t *object = lease->object ? must(json_deep_copy(lease->object))
                                   : must(json_pack("{ss ss s{ss}}", "apiVersion", "coordination.k8s.io/v1",
                                                    "kind", "Lease", "metadata", "name", LEASE_NAME));
    const json_t *old = json_object_get(lease->object, "spec");
    json_t *acquired = is_ours(lease) ? json_incref(json_object_get(old, "acquireTime")) : NULL;
    json_int_t transitions = json_integer_value(json_object_get(old, "leaseTransitions"));

    json_object_set_new(object, "spec",
                        json_pack("{ss* sI so so sI}", "holderIdentity",
                                  lease->resigning ? NULL : lease->identity, "leaseDurationSeconds",
                                  (json_int_t)(LEASE_DURATION / USEC_PER_SEC), "acquireTime",
                                  acquired ? acquired : lease_render_time(), "renewTime", lease_render_time(),
                                  "leaseTransitions", transitions + (old && !is_ours(lease))));
    return object;
}

static void conclude(Lease *lease, const char *failure, uint64_t delay)
{
    free(lease->error);
    lease->error = failure ? xasprintf("cannot use the Lease " LEASE_NAME ": %s", failure) : NULL;
    lease->answered = true;
    lease->busy = false;
    lease->resigned = lease->resigning && (failure || !is_ours(lease));
    if (!lease->resigned)
        oneshot_arm(lease->timer, lease->resigning ? 0 : delay);
    wake_up(&lease->wake);
}

static void on_written(const KubeReply *reply, void *userdata)
{
    Lease *lease = userdata;
    if (reply->outcome == KUBE_OK) {
        lease->renewed = lease->sent;
        observe(lease, reply->body);
        conclude(lease, NULL, RENEW_EVERY);
        return;
    }

    /* A create that is not found lacks its namespace. */
    bool raced = reply->outcome == KUBE_CONFLICT || (reply->outcome == KUBE_NOT_FOUND && lease->object);
    lease->stale = true;
    conclude(lease, raced ? NULL : reply->message, raced ? 0 : clock_jitter(LOOK_EVERY));
}

static void write_lease(Lease *lease)
{
    json_auto_t *body = render(lease);
    _cleanup_free_ char *path =
        lease->object ? path_join(lease->collection, LEASE_NAME) : xstrdup(lease->collection);
    lease->sent = clock_now();
    kube_request(lease->client, lease->object ? KUBE_UPDATE : KUBE_CREATE, path, body, on_written, lease);
}

static void on_read(const KubeReply *reply, void *userdata)
{
    Lease *lease = userdata;
    if (reply->outcome != KUBE_OK && reply->outcome != KUBE_NOT_FOUND) {
        conclude(lease, reply->message, clock_jitter(LOOK_EVERY));
        return;
    }

    observe(lease, reply->outcome == KUBE_OK ? reply->body : NULL);
    bool vacant = !lease->holder || clock_now() >= lease->expires;
    if (is_ours(lease) || (vacant && !lease->resigning))
        write_lease(lease);
    else
        conclude(lease, NULL, clock_jitter(LOOK_EVERY));
}

static int on_timer(sd_event_source *source, uint64_t time, void *userdata)
{
    Lease *lease = userdata;
    _cleanup_free_ char *path = path_join(lease->collection, LEASE_NAME);
    lease->busy = true;
    if (is_ours(lease) && !lease->stale)
        write_lease(lease);
    else
        kube_request(lease->client, KUBE_GET, path, NULL, on_read, lease);
    return 0;
}

void lease_start(Lease *lease, KubeClient *client, const char *namespace, const char *identity, Wake wake)
{
    *lease = (Lease){.client = client,
                     .wake = wake,
                     .collection = lease_collection(namespace),
                     .identity = xstrdup(identity),
                     .timer = oneshot_new(kube_client_event(client), on_timer, lease)};
    /* One request that hangs must leave time for another within the tenure. */
    kube_client_limits(client)->request = kube_client_limits(client)->attempt;
    oneshot_arm(lease->timer, 0);
}

void lease_resign(Lease *lease)
{
    if (lease->resigning)
        return;
    lease->resigning = true;
    lease->resigned = !lease->busy && !is_ours(lease);
    if (lease->resigned)
        oneshot_disarm(lease->timer);
    else if (!lease->busy)
        oneshot_arm(lease->timer, 0);
}
