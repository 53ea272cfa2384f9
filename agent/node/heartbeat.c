/* Renews the agent's Lease, by which the controller notices that it is down. Only claims for a dynamic class
 * need a running agent, so a node without one renews far less often. */
#include "agent/node/agent.h"

#include "agent/objects/lease.h"
#include "common/log.h"
#include "common/timer.h"

#define DYNAMIC_PERIOD USEC_PER_MINUTE
#define LONGEST_PERIOD (60 * USEC_PER_MINUTE)
#define RETRY_FIRST USEC_PER_SEC
#define LEEWAY (5 * USEC_PER_SEC)

static uint64_t period_of(const Agent *agent)
{
    const Config *config = agent->config;
    uint64_t most = LONGEST_PERIOD;
    for (const ClassConfig *class = config->classes; class < config->classes + config->class_count; class ++)
        if (class->pool && class_applies(&(Snapshot){.node = &agent->cluster.node}, class))
            most = DYNAMIC_PERIOD;
    return config->min_resync_usec < most ? config->min_resync_usec : most;
}

static KubeCallback on_renewed;

static void renew(Agent *agent, bool create)
{
    Heart *heart = &agent->reporter.heart;
    _cleanup_free_ char *collection = lease_collection(agent->daemon.namespace);
    _cleanup_free_ char *name = kube_escape(agent->options->node_name);
    _cleanup_free_ char *path = create ? xstrdup(collection) : path_join(collection, name);
    json_auto_t *lease = heartbeat_render(&agent->cluster.context, 2 * heart->period + LEEWAY);
    heart->busy = true;
    heart->creating = create;
    kube_request(agent->daemon.client, create ? KUBE_CREATE : KUBE_MERGE_PATCH, path, lease, on_renewed,
                 agent);
}

static void on_renewed(const KubeReply *reply, void *userdata)
{
    Agent *agent = userdata;
    Heart *heart = &agent->reporter.heart;
    heart->busy = false;
    if (reply->outcome == KUBE_NOT_FOUND && !heart->creating) {
        renew(agent, true);
        return;
    }

    bool passing = reply->outcome == KUBE_UNKNOWN || reply->outcome == KUBE_CONFLICT;
    bool refused = reply->outcome != KUBE_OK && !passing;
    if (refused && !heart->refused)
        log_info("cannot renew the agent's Lease, so nobody will notice if it is down: %s", reply->message);
    heart->refused = refused;
    heart->failures = passing ? heart->failures + 1 : 0;
    oneshot_arm(heart->timer,
                passing ? clock_backoff(heart->failures, RETRY_FIRST, heart->period) : heart->period);
}

static int on_timer(sd_event_source *source, uint64_t time, void *userdata)
{
    Agent *agent = userdata;
    Heart *heart = &agent->reporter.heart;
    if (agent->stop_by || !agent->cluster.node.exists)
        heart->period = 0;
    else if (!heart->busy)
        renew(agent, false);
    return 0;
}

void heartbeat_reconcile(Agent *agent)
{
    Heart *heart = &agent->reporter.heart;
    if (heart->period == period_of(agent) && text_equal(heart->node_uid, agent->cluster.node.uid))
        return;
    heart->period = period_of(agent);
    text_set(&heart->node_uid, agent->cluster.node.uid);
    if (!heart->timer)
        heart->timer = oneshot_new(agent->event, on_timer, agent);
    oneshot_arm(heart->timer, 0);
}
