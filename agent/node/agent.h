/* The node agent. Events mark it dirty; a pass then takes a snapshot, plans, and carries the plan out. */
#pragma once

#include "agent/daemon/daemon.h"
#include "agent/node/cluster/announce.h"
#include "agent/node/cluster/contents.h"
#include "agent/node/cluster/permissions.h"
#include "agent/node/cluster/taint.h"
#include "agent/node/reporter.h"
#include "agent/node/storage/disk_watch.h"
#include "agent/node/storage/inventory.h"
#include "agent/node/storage/keyring.h"
#include "agent/node/storage/ledger_file.h"
#include "agent/node/storage/links.h"
#include "agent/node/storage/udev_marks.h"
#include "agent/node/storage/wipes.h"

/* What is wrong with the node as a whole. */
typedef struct Readiness {
    TextList problems; /* why the agent is not ready */
    TextList warnings;
    bool starting; /* the only problem is that it has not got far enough yet */
} Readiness;

typedef struct Agent {
    Daemon daemon; /* owns `event`, `metrics` and `config` */
    const Options *options;
    sd_event *event;
    Host *host;
    Workers *workers;
    Monitor *monitor;
    Metrics *metrics;
    Config *config;
    LedgerFile *ledger;
    Inventory *inventory;
    Cluster cluster;
    Claims claims;
    Contents contents;
    Permissions permissions;
    Taint taint;
    Wipes wipes;
    DiskWatch disk_watch;
    Keyring keyring;
    Links links;
    UdevMarks udev_marks;
    Announcer announcer;
    Reporter reporter;

    sd_event_source *pass_timer;
    bool pass_due;
    uint64_t rest_until; /* no pass runs before this */
    Scope scope;
    PoolCapacity *pools; /* as of the last pass */
    size_t pool_count;
    bool reconfigured; /* since then */
    sd_event_source *trim_timer;
    sd_event_source *upstream_timer;

    Readiness readiness; /* as of the last pass */
    TextList container_problems;
    TextList link_errors;
    char *ledger_error;
    Retry ledger_retry;
    pid_t upstream_pid;
    bool upstream_sought;
    Operation *upstream_search;
    bool was_ready;
    char *status_line;
    uint64_t stop_by; /* 0 until it is told to stop */
} Agent;

/* pass.c */
void agent_start_passes(Agent *agent);
void agent_wake(void *agent); /* to plan every volume */
void agent_wake_scoped(void *agent);
int agent_commit(Agent *agent, const LedgerChange *change, Error *error);

/* The snapshot borrows from `readiness`, and has no entries until inventory_list() or scope_narrow() adds
 * them.
 */
void agent_snapshot(Agent *agent, Snapshot *ret, Readiness *readiness);

/* erasures.c */
void agent_announce_erasure(const json_t *line, const char *pv_uid, void *userdata);

/* Sets `erasures` in the page, and `next` unless the log ends there. */
int agent_page_erasures(const Agent *agent, const ControlRequest *request, json_t *page, Error *error);

/* readiness.c */
void readiness_assess(const Agent *agent, Snapshot *snapshot, Readiness *readiness);

/* When the assessment changes with no event to say so, or UINT64_MAX. */
uint64_t readiness_next_change(const Agent *agent, uint64_t now);
void readiness_clear(Readiness *readiness);
void readiness_seek_upstream(Agent *agent);
void readiness_check_container(Agent *agent);

/* serve.c */

/* The state of things right now. Planning changes nothing, so it is done afresh and its actions are ignored.
 */
struct AgentView {
    Readiness readiness;
    Snapshot snapshot;
    Plan plan;
    NodeStatus status;
};

void agent_view(Agent *agent, AgentView *view, UsageDemand demand);
void agent_view_clear(AgentView *view);

/* What the order would change. */
int agent_plan_order(Agent *agent, const ControlRequest *request, LedgerChange *ret, Error *error);
void agent_reread_cluster(Agent *agent);

/* `log` is NULL, or is stored in one step with the order. Returns 1, or 0 if the order changes nothing. */
int agent_take_order(Agent *agent, const ControlRequest *request, const RequestLog *log, Error *error);

typedef struct Servers {
    struct HttpServer *http;
    struct ControlServer *control;
} Servers;

int servers_start(Agent *agent, Servers *servers, Error *error);
void servers_stop(Servers *servers);
