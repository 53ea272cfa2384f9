/* Starts the agent, and routes signals, timers and changes on the node to it. */
#include "agent/node/run.h"

#include "agent/node/agent.h"
#include "common/log.h"
#include "common/timer.h"

#define STOP_PATIENCE (4 * USEC_PER_SEC)

static void on_configure(Config *config, void *userdata)
{
    Agent *agent = userdata;
    inventory_configure(agent->inventory, config);
    agent->config = config;
    agent->reconfigured = true;
    agent->cluster.context.config = config;
    keyring_check(&agent->keyring);
    wipes_nudge(&agent->wipes);
    readiness_check_container(agent);
    agent_wake(agent);
}

static void on_rescan(void *userdata)
{
    Agent *agent = userdata;
    Error error;

    agent_commit(agent, &(LedgerChange){0}, &error);
    inventory_rescan(agent->inventory);
    disk_search_devices_changed(&agent->links.search);
    cluster_rescan(&agent->cluster, ledger_file_content(agent->ledger));
    keyring_check(&agent->keyring);
    reporter_rescan(agent);
    writer_rescan(&agent->claims.writer);
    writer_rescan(&agent->contents.writer);
    events_tidy(&agent->announcer.events);
    readiness_check_container(agent);
    readiness_seek_upstream(agent);
    agent_wake(agent);
}

static int on_upstream_timer(sd_event_source *source, uint64_t time, void *userdata)
{
    readiness_seek_upstream(userdata);
    return 0;
}

static void on_change(const Change *change, void *userdata)
{
    Agent *agent = userdata;
    if (change->kind == CHANGE_LOST)
        log_info("some events were lost, so everything is looked at again");
    if (change->kind != CHANGE_PATH)
        wipes_nudge(&agent->wipes);
    if (change->kind == CHANGE_DEVICE || change->kind == CHANGE_LOST)
        disk_search_devices_changed(&agent->links.search);
    inventory_notice(agent->inventory, change);
}

static void on_stop(void *userdata)
{
    Agent *agent = userdata;
    agent->stop_by = clock_now() + STOP_PATIENCE;
    agent_wake(agent);
}

static int watch_node(Agent *agent, Error *error)
{
    int r = host_new(agent->options->host_proc, &agent->host, error);
    if (r >= 0)
        r = workers_new(agent->event, &agent->workers, error);
    if (r >= 0)
        r = monitor_new(agent->host, &agent->monitor, error);
    return r < 0 ? r : daemon_watch(&agent->daemon, agent->monitor, error);
}

static void assemble(Agent *agent)
{
    const Options *options = agent->options;
    const Wake wake = {agent_wake, agent};
    const Wake wake_scoped = {agent_wake_scoped, agent};
    KubeClient *client = agent->daemon.client;

    agent->metrics = agent->daemon.metrics;
    agent->config = agent->daemon.config;
    agent->upstream_timer = oneshot_new(agent->event, on_upstream_timer, agent);
    agent_start_passes(agent);
    agent->inventory = inventory_new(agent->host, agent->workers, agent->monitor, &agent->scope,
                                     options->node_name, options->state_dir, wake_scoped);
    agent->wipes = (Wipes){.host = agent->host,
                           .workers = agent->workers,
                           .metrics = agent->metrics,
                           .ledger = agent->ledger,
                           .inventory = agent->inventory,
                           .lock_dir = inventory_lock_dir(agent->inventory),
                           .node_name = options->node_name,
                           .recorder = {options->state_dir, agent_announce_erasure, .userdata = agent},
                           .wake = wake_scoped};
    agent->cluster = (Cluster){.client = client,
                               .metrics = agent->metrics,
                               .scope = &agent->scope,
                               .wake = wake,
                               .wake_scoped = wake_scoped,
                               .namespace = agent->daemon.namespace};
    agent->disk_watch = (DiskWatch){.host = agent->host,
                                    .workers = agent->workers,
                                    .state_dir = options->state_dir,
                                    .wake = wake,
                                    .wake_scoped = wake_scoped};
    agent->links.search = (DiskSearch){.host = agent->host, .workers = agent->workers, .wake = wake};
    agent->keyring =
        (Keyring){.workers = agent->workers, .ledger = agent->ledger, .config = &agent->config, .wake = wake};
    agent->udev_marks.directory = path_join(options->state_dir, "udev");
    agent->taint.cluster = &agent->cluster;
    agent->announcer.events = (Events){.client = client, .node_name = options->node_name};

    cluster_start(&agent->cluster, options->node_name, agent->config);
    reporter_start(agent);
    recorder_recover(&agent->wipes.recorder, ledger_file_content(agent->ledger));
    readiness_seek_upstream(agent);
}

ExitCode command_run(const Options *given)
{
    /* Static, because a thread that is stuck on a disk may use them until the process is gone. */
    static Options options;
    static Agent agent;
    options = *given;
    options.state_dir = path_absolute(given->state_dir);
    agent.options = &options;

    const DaemonHooks hooks = {.configure = on_configure,
                               .wake = agent_wake,
                               .rescan = on_rescan,
                               .stop = on_stop,
                               .change = on_change,
                               .userdata = &agent};
    ExitCode code = daemon_open(&agent.daemon, &options, &hooks);
    if (code != EXIT_OK)
        return code;

    Error error;
    agent.event = agent.daemon.event;
    if (ledger_file_open(options.state_dir, options.node_name, &agent.ledger, &error) < 0 ||
        watch_node(&agent, &error) < 0)
        return daemon_fail(EXIT_FAILED, &error);

    _cleanup_(servers_stop) Servers servers = {0};
    if (servers_start(&agent, &servers, &error) < 0)
        return daemon_fail(error.code == EINVAL ? EXIT_USAGE : EXIT_FAILED, &error);

    log_info("localvol " PACKAGE_VERSION " is starting on the node %s", options.node_name);
    assemble(&agent);
    agent_commit(&agent, &(LedgerChange){0}, &error);
    return daemon_run(&agent.daemon);
}
