#include "agent/node/agent.h"

#include "common/timer.h"

#define COALESCE (250 * USEC_PER_MSEC)
#define START_PATIENCE (15 * USEC_PER_SEC)

static void schedule(Upward *upward, uint64_t due)
{
    uint64_t now = clock_now();
    if (due >= upward->due)
        return;
    upward->due = due;
    oneshot_arm(upward->timer, due > now ? due - now : 0);
}

void upward_touch(void *userdata)
{
    Agent *agent = userdata;
    schedule(&agent->upward, clock_now() + COALESCE);
}

/* Before this, each restart would show the scheduler and the operator a node that has lost its volumes. */
static bool has_settled(const AgentView *view)
{
    for (size_t i = 0; i < view->snapshot.entry_count; i++)
        if (!view->snapshot.entries[i]->probed)
            return false;
    return view->snapshot.listed && view->snapshot.pvs_listed && !view->health.starting;
}

static void look_at_everything(Agent *agent)
{
    Upward *upward = &agent->upward;
    _cleanup_(agent_view_clear) AgentView view = {0};
    agent_view(agent, &view, upward->rescanned ? USAGE_REFRESH : USAGE_KNOWN);
    upward->rescanned = false;

    uint64_t deadline = upward->started + START_PATIENCE;
    upward->settled |= has_settled(&view) || (view.snapshot.now >= deadline && !view.health.starting);
    if (!upward->settled && view.snapshot.now < deadline)
        schedule(upward, deadline);
}

static int on_timer(sd_event_source *source, uint64_t time, void *userdata)
{
    Agent *agent = userdata;
    Upward *upward = &agent->upward;
    upward->due = UINT64_MAX;
    if (agent->stop_by || !agent->cluster.node.exists)
        return 0;

    const NodeObject *object = map_get(&upward->node_object.items, agent->options->node_name);
    if (upward->settled && object && cache_is_current(&upward->node_object) && requests_serve(agent, object))
        upward->node_written = 0;

    if (!upward->settled || upward->rescanned)
        look_at_everything(agent);
    if (!upward->settled)
        return 0;

    /* The figures are those of the last pass. If they are of another configuration, the next pass calls
     * again. */
    if (!agent->reconfigured)
        capacity_objects_tend(agent);
    schedule(upward, node_object_tend(agent));
    return 0;
}

void upward_start(Agent *agent)
{
    Upward *upward = &agent->upward;
    *upward = (Upward){.timer = oneshot_new(agent->event, on_timer, agent),
                       .due = UINT64_MAX,
                       .started = clock_now(),
                       .usage = {.workers = agent->workers, .wake = {upward_touch, agent}},
                       .usage_is_news = true};
    capacity_objects_start(agent);
    node_object_start(agent);
    requests_start(&upward->requests);
}

void upward_rescan(Agent *agent)
{
    Upward *upward = &agent->upward;
    cache_retry(&upward->capacity.objects);
    cache_retry(&upward->capacity.driver);
    cache_retry(&upward->node_object);
    writer_rescan(&upward->capacity.writer);
    writer_rescan(&upward->node_writer);
    upward->rescanned = upward->usage_is_news = true;
}
