/* Starts the agent, and routes signals, timers and changes on the node to it. */
#include "agent/node/run.h"

#include <malloc.h>
#include <signal.h>
#include <sys/stat.h>
#include <systemd/sd-daemon.h>
#include <systemd/sd-journal.h>

#include "agent/kube/timer.h"
#include "agent/node/agent.h"
#include "common/log.h"

#define STOP_PATIENCE (4 * USEC_PER_SEC)
#define RELOAD_DELAY (100 * USEC_PER_MSEC) /* lets an editor finish saving */
#define MMAP_THRESHOLD (128 * 1024)

static void log_to_journal(int priority, const char *volume, const char *message)
{
    sd_journal_send("MESSAGE=%s%s%s", volume ? volume : "", volume ? ": " : "", message, "PRIORITY=%d",
                    priority, "SYSLOG_IDENTIFIER=localvol", "LOCALVOL_VOLUME=%s", volume ? volume : "", NULL);
}

static bool stderr_is_journal(void)
{
    struct stat status;
    if (fstat(STDERR_FILENO, &status) < 0)
        return false;
    _cleanup_free_ char *stream = xasprintf("%ju:%ju", (uintmax_t)status.st_dev, (uintmax_t)status.st_ino);
    return text_equal(getenv("JOURNAL_STREAM"), stream);
}

static void arm_rescan(Agent *agent)
{
    kube_timer_arm(agent->rescan_timer, clock_jitter(agent->config->min_resync_usec));
}

static void adopt_config(Agent *agent, Config *config)
{
    for (size_t i = 0; i < config->warnings.count; i++)
        log_warning("%s", config->warnings.items[i]);

    inventory_configure(agent->inventory, config);
    if (agent->config)
        config_free(agent->config);
    agent->config = config;
    agent->cluster.context.config = config;
    health_check_container(agent);
    arm_rescan(agent);
    agent_wake(agent);
}

static bool same_config(const Config *a, const Config *b)
{
    _cleanup_json_ json_t *first = config_to_json(a);
    _cleanup_json_ json_t *second = config_to_json(b);
    return json_equal(first, second);
}

static int on_reload(sd_event_source *source, uint64_t time, void *userdata)
{
    Agent *agent = userdata;
    _cleanup_(config_freep) Config *config = NULL;
    Error error;

    int r = config_load(agent->options->config, &config, &error);
    if (r < 0)
        error_prefix(&error, "the last good configuration stays in force");
    bool news = r < 0 ? !text_equal(agent->config_error, error.message)
                      : agent->config_error || !same_config(config, agent->config);
    if (!news)
        return 0;

    metrics_count_reload(agent->metrics, r < 0);
    text_set(&agent->config_error, r < 0 ? error.message : NULL);
    if (r >= 0) {
        log_info("reloaded the configuration from %s", agent->options->config);
        adopt_config(agent, take_ptr(&config));
    }
    agent_wake(agent);
    return 0;
}

static int on_rescan(sd_event_source *source, uint64_t time, void *userdata)
{
    Agent *agent = userdata;
    Error error;

    on_reload(source, time, agent);
    agent_commit(agent, &(LedgerChange){0}, &error);
    inventory_rescan(agent->inventory);
    cluster_rescan(&agent->cluster, ledger_file_content(agent->ledger));
    events_tidy(&agent->announcer.events);
    health_check_container(agent);
    health_seek_rival(agent);
    arm_rescan(agent);
    agent_wake(agent);
    return 0;
}

static int on_rival_timer(sd_event_source *source, uint64_t time, void *userdata)
{
    health_seek_rival(userdata);
    return 0;
}

static void on_change(const Change *change, void *userdata)
{
    Agent *agent = userdata;
    if (change->kind == CHANGE_LOST)
        log_info("some events were lost, so everything is looked at again");
    if (change->kind == CHANGE_LOST ||
        (change->kind == CHANGE_PATH && path_below(change->path, agent->config_path)))
        kube_timer_arm(agent->reload_timer, RELOAD_DELAY);
    if (change->kind != CHANGE_PATH)
        wipes_nudge(&agent->wipes);
    inventory_notice(agent->inventory, change);
}

static int on_monitor(sd_event_source *source, int fd, uint32_t events, void *userdata)
{
    Agent *agent = userdata;
    monitor_dispatch(agent->monitor, on_change, agent);
    return 0;
}

static int on_signal(sd_event_source *source, const struct signalfd_siginfo *info, void *userdata)
{
    Agent *agent = userdata;
    if (info->ssi_signo == SIGHUP) {
        sd_notifyf(0, "RELOADING=1\nMONOTONIC_USEC=%ju", (uintmax_t)clock_now());
        on_rescan(source, 0, agent);
        sd_notify(0, "READY=1");
    } else if (!agent->stop_by) {
        sd_notify(0, "STOPPING=1");
        agent->stop_by = clock_now() + STOP_PATIENCE;
        agent_wake(agent);
    }
    return 0;
}

static void on_request(const char *verb, bool failed, uint64_t duration_usec, void *userdata)
{
    metrics_count_request(userdata, verb, failed, duration_usec);
}

/* Before any thread starts, so that all of them inherit the mask. */
static int start_loop(Agent *agent, Error *error)
{
    static const int handled[] = {SIGTERM, SIGINT, SIGHUP};
    sigset_t mask;
    sigemptyset(&mask);
    sigaddset(&mask, SIGPIPE);
    for (size_t i = 0; i < ARRAY_SIZE(handled); i++)
        sigaddset(&mask, handled[i]);
    sigprocmask(SIG_BLOCK, &mask, NULL);

    int r = sd_event_new(&agent->event);
    for (size_t i = 0; r >= 0 && i < ARRAY_SIZE(handled); i++)
        r = sd_event_add_signal(agent->event, NULL, handled[i], on_signal, agent);
    if (r >= 0)
        r = sd_event_set_watchdog(agent->event, true);
    if (r < 0)
        return error_set(error, r, "cannot set up the event loop");

    agent->reload_timer = kube_timer_new(agent->event, on_reload, agent);
    agent->rescan_timer = kube_timer_new(agent->event, on_rescan, agent);
    agent->rival_timer = kube_timer_new(agent->event, on_rival_timer, agent);
    agent_start_passes(agent);
    return 0;
}

static int watch_node(Agent *agent, Error *error)
{
    int r = host_new(agent->options->host_proc, &agent->host, error);
    if (r >= 0)
        r = workers_new(agent->event, &agent->workers, error);
    if (r >= 0)
        r = monitor_new(agent->host, &agent->monitor, error);
    if (r >= 0)
        r = monitor_watch(agent->monitor, agent->config_path, error);
    if (r < 0)
        return r;

    r = sd_event_add_io(agent->event, NULL, monitor_fd(agent->monitor), EPOLLIN, on_monitor, agent);
    return r < 0 ? error_set(error, r, "cannot watch the node") : 0;
}

static void assemble(Agent *agent, KubeClient *client, Config *config)
{
    const Options *options = agent->options;
    const Wake wake = {agent_wake, agent};
    const char *namespace = options->namespace ? options->namespace : kube_client_namespace(client);

    agent->metrics = metrics_new();
    kube_client_observe(client, on_request, agent->metrics);
    agent->inventory = inventory_new(agent->host, agent->workers, agent->monitor, options->state_dir, wake);
    agent->wipes = (Wipes){.host = agent->host,
                           .workers = agent->workers,
                           .metrics = agent->metrics,
                           .lock_dir = inventory_lock_dir(agent->inventory),
                           .wake = wake};
    agent->cluster = (Cluster){.client = client,
                               .metrics = agent->metrics,
                               .wake = wake,
                               .namespace = xstrdup(namespace ? namespace : "default")};
    agent->taint.cluster = &agent->cluster;
    agent->announcer.events = (Events){.client = client, .node_name = options->node_name};

    cluster_start(&agent->cluster, options->node_name, config);
    adopt_config(agent, config);
    health_seek_rival(agent);
    /* An edit between the first load and the watch would be missed. */
    kube_timer_arm(agent->reload_timer, RELOAD_DELAY);
}

static ExitCode fail(ExitCode code, const Error *error)
{
    log_error("%s", error->message);
    return code;
}

ExitCode command_run(const Options *given)
{
    /* Static, because a thread that is stuck on a disk may use them until the process is gone. */
    static Options options;
    static Agent agent;
    options = *given;
    options.state_dir = path_absolute(given->state_dir);
    agent.options = &options;
    agent.config_path = path_absolute(given->config);

    /* One arena and a fixed threshold, so that what a wipe or a long list needed goes back to the system. */
    mallopt(M_ARENA_MAX, 1);
    mallopt(M_MMAP_THRESHOLD, MMAP_THRESHOLD);
    if (stderr_is_journal())
        log_set_sink(log_to_journal);

    Error error;
    KubeClient *client = NULL;
    _cleanup_(config_freep) Config *config = NULL;
    if (start_loop(&agent, &error) < 0)
        return fail(EXIT_FAILED, &error);
    if (config_load(options.config, &config, &error) < 0 ||
        kube_client_new(agent.event, options.kubeconfig, &client, &error) < 0)
        return fail(EXIT_USAGE, &error);

    agent.cluster.client = client;
    if (ledger_file_open(options.state_dir, options.node_name, &agent.ledger, &error) < 0 ||
        watch_node(&agent, &error) < 0)
        return fail(EXIT_FAILED, &error);

    _cleanup_(servers_stop) Servers servers = {0};
    if (servers_start(&agent, &servers, &error) < 0)
        return fail(error.code == EINVAL ? EXIT_USAGE : EXIT_FAILED, &error);

    log_info("localvol " PACKAGE_VERSION " is starting on the node %s", options.node_name);
    assemble(&agent, client, take_ptr(&config));
    agent_commit(&agent, &(LedgerChange){0}, &error);

    /* Waiting for the API server is part of running, so systemd is not kept waiting for it. */
    sd_notify(0, "READY=1");
    int r = sd_event_loop(agent.event);
    if (r < 0) {
        error_set(&error, r, "the event loop failed");
        return fail(EXIT_FAILED, &error);
    }
    log_info("stopped");
    return EXIT_OK;
}
