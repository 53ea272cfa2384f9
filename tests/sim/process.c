#include "tests/sim/process.h"

#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#include "agent/manifests/trial.h"
#include "agent/node/agent.h"
#include "agent/node/run.h"
#include "common/file.h"
#include "common/log.h"
#include "tests/sim/erasures.h"
#include "tests/sim/files.h"
#include "tests/sim/node.h"
#include "tests/sim/promises.h"
#include "tests/sim/rules.h"
#include "tests/sim/server.h"
#include "tests/sim/world.h"

#define CONFIG_PATH "/etc/config"

typedef struct Timer {
    sd_event_time_handler_t handler;
    void *userdata;
} Timer;

typedef struct Task {
    Job *job;
    void *state;
    bool unfinished;
} Task;

static Config *configs[CONFIG_COUNT];
static Agent *agent;

static struct {
    bool up;
    unsigned config;
    unsigned fuse;
    Death death;
    Task *task;
    uint64_t job_delay;
    const Change *change;
    sd_event_io_handler_t on_monitor;
    void *monitor_userdata;
    ControlHandler *on_control;
} process;

static bool encrypts_static(unsigned bits)
{
    return (bits & (CONFIG_ENCRYPTED | CONFIG_OFFER)) == CONFIG_ENCRYPTED;
}

bool config_encrypts_static(void)
{
    return encrypts_static(process.config);
}

uint64_t config_pool_overhead(void)
{
    return process.config & CONFIG_POOL_ENCRYPTED ? CRYPT_HEADER_SIZE : 0;
}

static char *config_text(unsigned bits)
{
    const char *mode = bits & CONFIG_EPHEMERAL ? "Ephemeral" : "PerVolume";
    _cleanup_free_ char *rest =
        xasprintf("%sencryption: %s, wipe: %s, onExistingData: %s",
                  bits >= CONFIG_ENCRYPTED ? "fsType: ext4, " : "", encrypts_static(bits) ? mode : "None",
                  bits & CONFIG_QUICK ? "Quick" : "Zero", bits & CONFIG_OFFER ? "Offer" : "Hold");
    Buffer text = {0};
    if (bits >= CONFIG_ENCRYPTED)
        buffer_printf(&text, "keyDirectory: /keys\n");
    buffer_printf(&text, "healthInterval: 1m\nstorageClassMap:\n %s: {hostDir: /mnt/a, %s}\n",
                  bits & CONFIG_RENAMED ? "r" : "a", rest);
    if (bits & CONFIG_SECOND)
        buffer_printf(&text, " b: {hostDir: /mnt/%s, %s}\n", bits & CONFIG_SAME_DIR ? "a" : "b", rest);
    if (bits & CONFIG_SELECTOR)
        buffer_printf(&text, " s: {deviceSelector: {models: [selected], settleTime: 1s}, %s}\n", rest);
    if (bits & CONFIG_POOL)
        buffer_printf(
            &text,
            " " POOL_CLASS
            ": {encryption: %s, provisioning: %s%s, deviceSelector: {models: [pool], settleTime: 1s}}\n",
            !(bits & CONFIG_POOL_ENCRYPTED) ? "None"
            : bits & CONFIG_THIN            ? "PerVolume"
                                            : mode,
            !(bits & CONFIG_SPANNING) ? "Partition"
            : bits & CONFIG_THIN      ? "Thin"
                                      : "Spanning",
            bits & CONFIG_MIRROR ? ", layout: Mirror" : "");
    return buffer_take(&text);
}

/* A run meets few of them, so each is read only then. */
static Config *obtain_config(unsigned bits)
{
    if (configs[bits])
        return configs[bits];
    _cleanup_close_ int fd = memfd_create("config", MFD_CLOEXEC);
    _cleanup_free_ char *path = xasprintf("/proc/self/fd/%d", fd);
    _cleanup_free_ char *text = config_text(bits);
    Error error = {.message = "cannot write the configuration"};
    files_set_simulated(false);
    if (file_write_all(fd, text, strlen(text)) < 0 || config_load(path, &configs[bits], &error) < 0)
        sim_fail("%s", error.message);
    files_set_simulated(true);
    return configs[bits];
}

void config_switch(unsigned bits)
{
    trace("the configuration is now %#x", bits);
    process.config = bits;
    process_notify(CHANGE_PATH, CONFIG_PATH, 0);
}

unsigned config_bits(void)
{
    return process.config;
}

static int load_config(const char *path, Config **ret, Error *error)
{
    *ret = obtain_config(process.config);
    return 0;
}

/* Only ever compared. */
STAND_IN(json_t *, config_to_json, const Config *config)
{
    return json_integer((json_int_t)(intptr_t)config);
}

static void log_to_trace(int priority, const char *volume, const char *message)
{
    trace("    agent: %s%s%s", volume ? volume : "", volume ? ": " : "", message);
}

void process_reset(void)
{
    memset(&process, 0, sizeof process);
    log_set_sink(log_to_trace);
    log_set_level(tracing ? LOG_INFO : LOG_CRIT);
    unsetenv("NOTIFY_SOCKET");
    unsetenv("JOURNAL_STREAM");
}

void process_start(void *unused)
{
    if (process.up)
        return;
    /* The program keeps this in static storage, which a new process would find zeroed. */
    if (agent)
        *agent = (Agent){0};
    process.up = true;
    rules_note_start();
    const Options options = {.config = CONFIG_PATH,
                             .state_dir = STATE_DIR,
                             .node_name = NODE_NAME,
                             .listen_address = "",
                             .load_config = load_config};
    if (command_run(&options) != EXIT_OK)
        sim_fail("the agent does not start");
}

bool process_is_up(void)
{
    return process.up;
}

Agent *process_agent(void)
{
    return agent;
}

void process_die(Death death)
{
    trace("%s", death == DEATH_KILL ? "THE AGENT IS KILLED" : "THE POWER FAILS");
    tally->crashes++;
    process.up = false;
    process.fuse = 0;
    client_disconnect();
    erasures_note_exit();
    node_release_locks();
    if (death == DEATH_POWER_LOSS) {
        files_lose_power();
        tenants_lose_power();
        host_lose_power();
        node_reboot();
    }
    step_after(world_downtime(), process_start, NULL);
    engine_kill_agent();
}

void process_doom(unsigned calls, Death death)
{
    process.fuse = calls;
    process.death = death;
}

void process_may_die(void)
{
    if (process.fuse > 0 && --process.fuse == 0)
        process_die(process.death);
}

static void fire_timer(void *argument)
{
    const Timer *timer = argument;
    timer->handler(argument, clock_now(), timer->userdata);
}

bool process_is_idle(void)
{
    return !agent_awaits_other_than(fire_timer);
}

STAND_IN(sd_event_source *, oneshot_new, sd_event *event, sd_event_time_handler_t handler, void *userdata)
{
    Timer *timer = xcalloc(1, sizeof *timer);
    *timer = (Timer){handler, userdata};
    return (sd_event_source *)timer;
}

STAND_IN(void, oneshot_arm, sd_event_source *timer, uint64_t delay)
{
    steps_cancel(timer);
    agent_step_after(delay + random_span(20 * USEC_PER_MSEC), fire_timer, timer);
}

STAND_IN(void, oneshot_disarm, sd_event_source *timer)
{
    steps_cancel(timer);
}

STAND_IN(sd_event_source *, sd_event_source_disable_unref, sd_event_source *timer)
{
    if (timer)
        steps_cancel(timer);
    return NULL;
}

static void finish_task(void *argument)
{
    _cleanup_free_ Task *task = argument;
    task->job->done(task->job);
}

static void run_task(void *argument)
{
    Task *task = process.task = argument;
    task->unfinished = false;
    task->job->work(task->job);
    if (!task->unfinished)
        agent_step_after(random_lag(USEC_PER_SEC), finish_task, task);
}

STAND_IN(void, workers_submit, Workers *workers, Job *job)
{
    Task *task = xcalloc(1, sizeof *task);
    task->job = job;
    agent_step_after(process.job_delay + random_lag(USEC_PER_SEC), run_task, task);
    process.job_delay = 0;
}

void process_delay_next_job(uint64_t delay)
{
    process.job_delay = delay;
}

void **job_state(void)
{
    return &process.task->state;
}

void job_continue(uint64_t delay)
{
    process.task->unfinished = true;
    agent_step_after(delay, run_task, process.task);
}

static void deliver_change(void *argument)
{
    _cleanup_free_ Change *change = argument;
    process.change = change;
    process.on_monitor(NULL, -1, 0, process.monitor_userdata);
    free((char *)change->path);
}

void process_notify(ChangeKind kind, const char *path, dev_t number)
{
    if (!process.up)
        return;
    Change *change = xcalloc(1, sizeof *change);
    *change = (Change){kind, xstrdup(path), number};
    agent_step_after(random_lag(USEC_PER_SEC), deliver_change, change);
}

STAND_IN(void, monitor_dispatch, Monitor *monitor, MonitorCallback *callback, void *userdata)
{
    callback(process.change, userdata);
}

STAND_IN(int, sd_event_add_io, sd_event *event, sd_event_source **ret, int fd, uint32_t events,
         sd_event_io_handler_t handler, void *userdata)
{
    process.on_monitor = handler;
    process.monitor_userdata = userdata;
    return 0;
}

STAND_IN(int, control_server_new, sd_event *event, const char *state_dir, ControlHandler *handler,
         void *userdata, ControlServer **ret, Error *error)
{
    process.on_control = handler;
    agent = userdata;
    return 0;
}

int process_order(const ControlRequest *request)
{
    json_auto_t *status = NULL;
    Error error;
    int r = process.on_control(request, &status, &error, agent);
    if (r < 0 && text_starts_with(error.message, "internal error"))
        sim_fail("%s", error.message);
    if (r < 0)
        trace("    refused: %s", error.message);
    return r;
}
