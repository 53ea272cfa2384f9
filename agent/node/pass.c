/* One pass: snapshot, plan, act, store. */
#include "agent/node/agent.h"

#include <malloc.h>

#include "agent/node/storage/encryption.h"
#include "agent/node/storage/live_pool.h"
#include "agent/node/storage/throttle.h"
#include "common/log.h"
#include "common/timer.h"

#define LEDGER_RETRY_FIRST USEC_PER_SEC
#define LEDGER_RETRY_LIMIT (10 * USEC_PER_SEC)
#define WIPE_CHECKPOINT (2 * USEC_PER_SEC)
#define POOL_PATIENCE (20 * USEC_PER_SEC) /* within a pod's 30 s to end */
#define PASS_SHARE 2
#define PASS_SHARE_IN_STORM 8
#define STORM_VOLUMES 16
#define PASS_CREDIT USEC_PER_SEC
#define HEAD_START (2 * USEC_PER_MSEC)
#define TRIM_AFTER (3 * USEC_PER_SEC)

static uint64_t earlier(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static void schedule_pass(Agent *agent, uint64_t least_delay)
{
    uint64_t now = clock_now();
    agent->pass_due = true;
    oneshot_arm(agent->pass_timer,
                agent->rest_until > now + least_delay ? agent->rest_until - now : least_delay);
}

void agent_wake_scoped(void *userdata)
{
    Agent *agent = userdata;
    if (!agent->pass_due)
        schedule_pass(agent, 0);
}

void agent_wake(void *userdata)
{
    Agent *agent = userdata;
    scope_touch_everything(&agent->scope);
    agent_wake_scoped(agent);
}

void agent_snapshot(Agent *agent, Snapshot *ret, Readiness *readiness)
{
    *ret = (Snapshot){
        .now = clock_now(),
        .wall = clock_wall(),
        .boot = clock_boot(),
        .random = clock_jitter(UINT64_MAX / 4),
        .config = agent->config,
        .node_name = agent->options->node_name,
        .state_dir = agent->options->state_dir,
        .ledger = ledger_file_content(agent->ledger),
        .disks = &agent->disk_watch.disks,
    };
    inventory_describe(agent->inventory, ret);
    wipes_describe(&agent->wipes, ret);
    disk_search_describe(&agent->links.search, ret);
    cluster_describe(&agent->cluster, ret);
    readiness_assess(agent, ret, readiness);
    claims_describe(&agent->claims, ret, &readiness->warnings);
    contents_describe(&agent->contents, ret, &readiness->warnings);
}

/* The change may leave the PV of its old name without a record. */
static void touch_record(Agent *agent, uint64_t id)
{
    const Record *old = ledger_find(ledger_file_content(agent->ledger), id);
    scope_touch_record(&agent->scope, id);
    if (old)
        scope_touch_pv(&agent->scope, old->name);
}

int agent_commit(Agent *agent, const LedgerChange *change, Error *error)
{
    for (size_t i = 0; i < change->put_count; i++)
        touch_record(agent, change->puts[i]->id);
    for (size_t i = 0; i < change->drop_count; i++)
        touch_record(agent, change->drops[i]);

    int r = ledger_file_commit(agent->ledger, change, error);
    if (r < 0 || agent->ledger_error || change->sets_node)
        agent_wake(agent);
    else if (!ledger_change_is_empty(change))
        agent_wake_scoped(agent);

    unsigned failures = r < 0 ? agent->ledger_retry.failures + 1 : 0;
    agent->ledger_retry = (Retry){
        failures, r < 0 ? clock_now() + clock_backoff(failures, LEDGER_RETRY_FIRST, LEDGER_RETRY_LIMIT) : 0};
    text_set(&agent->ledger_error, r < 0 ? error->message : NULL);
    return r;
}

/* Everything that rests on the ledger as it already is. */
static void act(Agent *agent, const Snapshot *snapshot, const Action *action)
{
    switch (action->kind) {
    case ACTION_TRACK:
        inventory_track(agent->inventory, action->record->path);
        break;
    case ACTION_SEEK:
        disk_search_find(&agent->links.search, action->record, &(const char *){NULL});
        break;
    case ACTION_INSPECT:
        live_entry_inspect(live_entry_of(action->entry), action->need, action->record);
        break;
    case ACTION_END_INSPECTION:
        live_entry_forget_inspection(live_entry_of(action->entry));
        break;
    case ACTION_READ:
    case ACTION_STAMP:
    case ACTION_RETAIN:
    case ACTION_RESIZE:
    case ACTION_REPORT:
    case ACTION_REPATCH:
    case ACTION_DELETE:
        pv_call(&agent->cluster, action);
        break;
    case ACTION_THROTTLE:
        throttle_apply(live_entry_of(action->entry), &action->limits);
        break;
    case ACTION_CRYPT:
        encryption_act(agent->host, agent->workers, snapshot, ledger_file_content(agent->ledger), action);
        break;
    case ACTION_LIST_JOBS:
        jobs_list(&agent->cluster);
        break;
    case ACTION_LIST_PVS:
        if (agent->cluster.pv_scan.state == PV_SCAN_IDLE)
            pv_scan_start(&agent->cluster);
        break;
    case ACTION_WARN:
        if (!agent->ledger_error)
            announce_warning(&agent->announcer, action);
        break;
    case ACTION_UNTRACK:
        inventory_untrack(agent->inventory, action->entry);
        break;
    case ACTION_WIPE:
    case ACTION_CREATE:
        break;
    }
}

static void create_pv(Agent *agent, const Action *action)
{
    Error error;
    live_entry_forget_inspection(live_entry_of(action->entry));
    if (entry_is_linked(action->entry) &&
        links_ensure(&agent->links, agent->config, action->record->path, action->entry, &error) < 0)
        pv_refuse_create(&agent->cluster, action->record, error.message);
    else
        pv_call(&agent->cluster, action);

    /* The request takes a few turns of the loop to leave, and would otherwise wait out the next pass. */
    schedule_pass(agent, HEAD_START);
}

static void store_and_create(Agent *agent, const Plan *plan, uint64_t now)
{
    Error error;
    bool due = agent->ledger_error ? now >= agent->ledger_retry.at : !ledger_change_is_empty(&plan->change);
    if (!due || agent_commit(agent, &plan->change, &error) < 0)
        return;
    for (size_t i = 0; i < plan->action_count; i++)
        if (plan->actions[i].kind == ACTION_CREATE)
            create_pv(agent, &plan->actions[i]);
}

static void tell_systemd(Agent *agent)
{
    const size_t *counts = agent->scope.states;
    _cleanup_(buffer_clear) Buffer line = {0};
    if (agent->readiness.problems.count > 0)
        buffer_printf(&line, "Not ready: %s", agent->readiness.problems.items[0]);
    else
        buffer_printf(&line, "Ready%s", scope_count_volumes(&agent->scope) == 0 ? ", no volumes" : "");
    for (size_t state = 0; agent->readiness.problems.count == 0 && state < VOLUME_STATE_COUNT; state++)
        if (counts[state] > 0)
            buffer_printf(&line, ", %zu %s", counts[state], volume_state_names[state]);

    if (text_equal(line.data, agent->status_line))
        return;
    text_set(&agent->status_line, line.data);
    daemon_set_status(line.data);
}

static void report(Agent *agent, const Snapshot *snapshot, const Plan *plan)
{
    static const TextList none;
    const Readiness *readiness = &agent->readiness;
    bool ready = readiness->problems.count == 0;

    announce_troubles(&agent->announcer, readiness->starting || agent->stop_by ? &none : &readiness->problems,
                      &readiness->warnings);
    if (ready && !agent->was_ready)
        log_info("ready on the node %s", snapshot->node_name);
    if (!readiness->starting || !agent->was_ready)
        agent->was_ready = ready;
    announce_volumes(&agent->announcer, snapshot, plan);
    tell_systemd(agent);
}

static uint64_t reconcile_taint(Agent *agent, const Snapshot *snapshot, const Plan *plan)
{
    _cleanup_(text_list_clear) TextList unreadable = {0};
    inventory_warn(agent->inventory, &unreadable);
    if (snapshot_has_obstacle(snapshot) || unreadable.count > 0)
        return UINT64_MAX;
    return taint_reconcile(&agent->taint, snapshot, plan);
}

/* A pass costs in proportion to the volumes that it plans. A few may follow each other at once, but over time
 * they get only a share of a core, so that a storm of events is handled in batches. */
static void charge_for_pass(Agent *agent, uint64_t cpu_at_start)
{
    size_t pending = agent->scope.states[VOLUME_PENDING];
    uint64_t now = clock_now();
    uint64_t credit_since = now > PASS_CREDIT ? now - PASS_CREDIT : 0;
    if (agent->rest_until < credit_since)
        agent->rest_until = credit_since;
    agent->rest_until +=
        (clock_cpu() - cpu_at_start) * (pending > STORM_VOLUMES ? PASS_SHARE_IN_STORM : PASS_SHARE);
}

static void make_plan(Agent *agent, Snapshot *snapshot, Plan *plan)
{
    /* The warnings about links are made anew by each pass. */
    if (agent->link_errors.count > 0 || taint_is_set(&agent->taint, snapshot))
        scope_touch_everything(&agent->scope);

    Snapshot narrow = *snapshot;
    if (scope_narrow(&agent->scope, &narrow)) {
        for (size_t i = 0; i < narrow.entry_count; i++)
            live_entry_refresh(live_entry_of(narrow.entries[i]), narrow.now);
        disk_watch_follow(&agent->disk_watch, &narrow);
        plan_make(&narrow, plan);
        if (!plan->incomplete) {
            *snapshot = narrow;
            return;
        }
        plan_clear(plan);
    }
    inventory_list(agent->inventory, snapshot);
    disk_watch_follow(&agent->disk_watch, snapshot);
    plan_make(snapshot, plan);
}

/* Returns when to run again if nothing happens. */
static uint64_t run_pass(Agent *agent)
{
    uint64_t started = clock_cpu();
    uint64_t wake = cluster_reconcile(&agent->cluster, ledger_file_content(agent->ledger), clock_now());
    wake = earlier(wake, permissions_reconcile(&agent->permissions, &agent->cluster, clock_now()));
    wake = earlier(wake, recorder_retry(&agent->wipes.recorder));
    wake = earlier(wake, keyring_retry(&agent->keyring, clock_now()));
    claims_reconcile(&agent->claims, &agent->cluster);
    wake = earlier(wake, contents_reconcile(&agent->contents, &agent->claims, clock_now()));
    if (agent->cluster.pvs_relisted)
        inventory_recheck_offers(agent->inventory);
    agent->cluster.pvs_relisted = false;

    Snapshot snapshot;
    _cleanup_(plan_clear) Plan plan = {0};
    readiness_clear(&agent->readiness);
    agent_snapshot(agent, &snapshot, &agent->readiness);
    make_plan(agent, &snapshot, &plan);
    scope_follow(&agent->scope, &snapshot, &plan);
    if (plan.defect)
        text_list_add(&agent->readiness.problems, plan.defect);

    free(agent->pools);
    agent->pools = take_ptr(&plan.pools);
    agent->pool_count = plan.pool_count;
    agent->reconfigured = false;

    /* The plan borrows from all that its execution changes, so it is read first. */
    report(agent, &snapshot, &plan);
    wake = earlier(wake, readiness_next_change(agent, snapshot.now));
    wake = earlier(wake, reconcile_taint(agent, &snapshot, &plan));
    text_list_clear(&agent->link_errors);
    if (agent->container_problems.count == 0) {
        links_reconcile(&agent->links, &snapshot, &plan, &agent->link_errors);
        udev_marks_follow(&agent->udev_marks, &snapshot, &plan, &agent->link_errors);
    }

    wake = earlier(wake, claims_answer(&agent->claims, &agent->announcer.events, &plan));
    contents_answer(&agent->contents, &plan);
    live_pools_follow(inventory_pools(agent->inventory), &plan);
    wipes_follow(&agent->wipes, &snapshot, &plan);
    for (size_t i = 0; i < plan.action_count; i++)
        act(agent, &snapshot, &plan.actions[i]);
    disk_search_run(&agent->links.search);
    charge_for_pass(agent, started);
    store_and_create(agent, &plan, snapshot.now);

    if (agent->ledger_error)
        wake = earlier(wake, agent->ledger_retry.at);
    if (wipes_running(&agent->wipes))
        wake = earlier(wake, snapshot.now + WIPE_CHECKPOINT);
    return earlier(wake, plan.wake);
}

static int on_pass(sd_event_source *source, uint64_t time, void *userdata)
{
    Agent *agent = userdata;
    agent->pass_due = false;
    uint64_t wake = run_pass(agent);
    uint64_t now = clock_now();

    /* A create that is cut off leaves its volume in doubt, so it is worth a short wait. A change to a pool
     * that is cut off may leave a pod's volume suspended, which is worth a longer one. */
    if (agent->stop_by) {
        bool working = pools_are_working(inventory_pools(agent->inventory));
        bool quiet =
            !agent->pass_due && !wipes_running(&agent->wipes) && agent->cluster.calls == 0 && !working;
        uint64_t deadline = agent->stop_by + (working ? POOL_PATIENCE : 0);
        if (quiet || now >= deadline)
            return sd_event_exit(agent->event, 0);
        wake = earlier(wake, deadline);
    }
    if (!agent->pass_due && wake != UINT64_MAX)
        oneshot_arm(agent->pass_timer, wake > now ? wake - now : 0);
    reporter_touch(agent);
    oneshot_arm(agent->trim_timer, TRIM_AFTER);
    return 0;
}

static int on_trim(sd_event_source *source, uint64_t time, void *userdata)
{
    malloc_trim(0);
    return 0;
}

void agent_start_passes(Agent *agent)
{
    agent->pass_timer = oneshot_new(agent->event, on_pass, agent);
    agent->trim_timer = oneshot_new(agent->event, on_trim, agent);

    const Ledger *ledger = ledger_file_content(agent->ledger);
    for (size_t i = 0; i < ledger->count; i++)
        scope_touch_record(&agent->scope, ledger->records[i]->id);
    agent_wake(agent);
}
