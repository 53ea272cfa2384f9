/* What keeps the agent from acting, or from being ready. */
#include "agent/node/agent.h"

#include "agent/node/storage/rival.h"
#include "common/timer.h"

/* Upstream makes PVs only now and then, so a quiet spell must be long before it counts as gone. */
#define RIVAL_PV_MEMORY (10 * USEC_PER_MINUTE)
#define RIVAL_RECHECK (2 * USEC_PER_SEC)

/* Takes ownership of `text`. The first obstacle of each sort is the one that volumes show. */
static void add_problem(Health *health, Obstacle *obstacle, Why why, char *text)
{
    *ARRAY_APPEND(health->problems.items, health->problems.count) = text;
    if (obstacle && !obstacle->reason)
        *obstacle = (Obstacle){why_reason(why), text};
}

static const char *watch_trouble(const Cluster *cluster)
{
    const KubeWatch *const watches[] = {cluster->nodes.watch, cluster->pv_watch, cluster->classes.watch};
    for (size_t i = 0; i < ARRAY_SIZE(watches); i++)
        if (watches[i] && kube_watch_trouble(watches[i]))
            return kube_watch_trouble(watches[i]);
    return cluster->survey.error;
}

static void assess_rivals(const Agent *agent, Snapshot *snapshot, Health *health)
{
    const Cluster *cluster = &agent->cluster;
    if (agent->rival_pid > 0)
        add_problem(
            health, &snapshot->stop, WHY_UPSTREAM_ACTIVE,
            xasprintf("upstream's provisioner is running on this node (process %d), so localvol stands back",
                      (int)agent->rival_pid));
    else if (cluster->rival_pv && snapshot->now - cluster->rival_seen < RIVAL_PV_MEMORY)
        add_problem(
            health, &snapshot->stop, WHY_UPSTREAM_ACTIVE,
            xasprintf(
                "upstream's provisioner has just made the PV %s on this node, so localvol stands back for "
                "ten minutes or until it is restarted",
                cluster->rival_pv));
}

static void assess_cluster(const Agent *agent, Snapshot *snapshot, Health *health)
{
    const Cluster *cluster = &agent->cluster;
    const TextList *keys = &agent->config->topology_keys;
    bool informed =
        cluster->pvs_listed && cluster->survey.state == SURVEY_IDLE && snapshot->ledger->node.surveyed;
    Obstacle *obstacle = informed ? &snapshot->no_offer : &snapshot->stop;

    /* An informed agent goes on wiping through trouble with a watch, since each wipe is confirmed by its own
     * reads. */
    if (watch_trouble(cluster))
        add_problem(health, obstacle, WHY_API_UNAVAILABLE,
                    xasprintf("cannot follow the API server: %s", watch_trouble(cluster)));
    if (cluster->nodes.listed && !cluster->node.exists)
        add_problem(health, obstacle, WHY_NO_NODE,
                    xasprintf("the Node %s does not exist", snapshot->node_name));
    for (size_t i = 0; cluster->node.exists && i < keys->count; i++)
        if (!labels_get(&cluster->node.labels, keys->items[i]))
            add_problem(health, obstacle, WHY_NO_TOPOLOGY_LABEL,
                        xasprintf("the Node %s has no label %s, which a PV's affinity needs",
                                  snapshot->node_name, keys->items[i]));

    if (informed && agent->rival_sought && cluster->classes.listed)
        return;
    if (snapshot->no_ledger.reason && !snapshot->stop.reason)
        snapshot->stop = snapshot->no_ledger;
    if (!snapshot->stop.reason) {
        health->starting = health->problems.count == 0;
        add_problem(health, &snapshot->stop, WHY_STARTING,
                    xstrdup("the agent is still reading from the API server"));
    }
}

void health_assess(const Agent *agent, Snapshot *snapshot, Health *health)
{
    if (agent->stop_by)
        add_problem(health, &snapshot->stop, WHY_STOPPING, xstrdup("the agent is stopping"));
    for (size_t i = 0; i < agent->container_problems.count; i++)
        add_problem(health, &snapshot->stop, WHY_UNSAFE_CONTAINER,
                    xstrdup(agent->container_problems.items[i]));
    if (agent->ledger_error)
        add_problem(health, &snapshot->no_ledger, WHY_LEDGER_UNWRITABLE, xstrdup(agent->ledger_error));

    char *denied = permissions_problem(&agent->permissions);
    if (denied)
        add_problem(health, NULL, WHY_API_UNAVAILABLE, denied);
    assess_rivals(agent, snapshot, health);
    assess_cluster(agent, snapshot, health);

    if (agent->daemon.config_error)
        text_list_add(&health->warnings, agent->daemon.config_error);
    if (agent->taint.error)
        text_list_add(&health->warnings, agent->taint.error);
    for (size_t i = 0; i < agent->link_errors.count; i++)
        text_list_add(&health->warnings, agent->link_errors.items[i]);
    inventory_warn(agent->inventory, &health->warnings);
}

uint64_t health_next_change(const Agent *agent, uint64_t now)
{
    uint64_t rival_forgotten = agent->cluster.rival_seen + RIVAL_PV_MEMORY;
    return agent->cluster.rival_pv && now < rival_forgotten ? rival_forgotten : UINT64_MAX;
}

void health_clear(Health *health)
{
    text_list_clear(&health->problems);
    text_list_clear(&health->warnings);
    health->starting = false;
}

void health_check_container(Agent *agent)
{
    _cleanup_(text_list_clear) TextList directories = {0};
    for (size_t i = 0; i < agent->config->class_count; i++)
        if (!agent->config->classes[i].device_selector)
            text_list_add(&directories, agent->config->classes[i].mount_dir);

    text_list_clear(&agent->container_problems);
    host_check_container(agent->host, agent->options->state_dir, &directories, &agent->container_problems);
}

typedef struct RivalJob {
    Operation operation;
    char *proc_dir;
    const char *node_name;
    pid_t found;
} RivalJob;

static void rival_work(Operation *operation)
{
    RivalJob *search = (RivalJob *)operation;
    search->found = rival_find(search->proc_dir, search->node_name);
}

static void rival_done(Operation *operation)
{
    RivalJob *search = (RivalJob *)operation;
    Agent *agent = operation->owner;
    free(search->proc_dir);

    /* A rival that was seen by its process is gone with it, whatever PVs it made. */
    if (agent->rival_pid > 0 && search->found == 0)
        text_set(&agent->cluster.rival_pv, NULL);
    if (agent->rival_pid > 0 && search->found == 0 && agent->cluster.survey.state == SURVEY_IDLE)
        agent->cluster.survey = (Survey){.state = SURVEY_WANTED};
    if (agent->rival_pid != search->found || !agent->rival_sought)
        agent_wake(agent);
    if (search->found > 0)
        oneshot_arm(agent->rival_timer, RIVAL_RECHECK);
    agent->rival_pid = search->found;
    agent->rival_sought = true;
}

void health_seek_rival(Agent *agent)
{
    static const OperationType type = {sizeof(RivalJob), rival_work, .finish = rival_done};
    RivalJob *search = operation_new(&type, &agent->rival_search, agent);
    if (!search)
        return;
    search->proc_dir = host_proc_dir(agent->host);
    search->node_name = agent->options->node_name;
    operation_start(agent->rival_search, agent->workers);
}
