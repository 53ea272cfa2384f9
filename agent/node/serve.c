/* Answers the operator's commands and the HTTP endpoint. */
#include "agent/node/agent.h"

#include "agent/report/control.h"
#include "agent/report/http.h"
#include "common/log.h"

void agent_view(Agent *agent, AgentView *view, UsageDemand demand)
{
    agent_snapshot(agent, &view->snapshot, &view->readiness);
    inventory_list(agent->inventory, &view->snapshot);
    plan_make(&view->snapshot, &view->plan);
    usage_describe(&agent->reporter.usage, &view->plan, demand);
    view->status = (NodeStatus){
        .node_name = agent->options->node_name,
        .problems = &view->readiness.problems,
        .warnings = &view->readiness.warnings,
        .volumes = view->plan.volumes,
        .volume_count = view->plan.volume_count,
        .pools = view->plan.pools,
        .pool_count = view->plan.pool_count,
        .snapshots = view->plan.snapshots,
        .snapshot_count = view->plan.snapshot_count,
        .disks = view->snapshot.disks,
        .master_key = agent->keyring.master_key,
    };
}

void agent_view_clear(AgentView *view)
{
    plan_clear(&view->plan);
    readiness_clear(&view->readiness);
}

int agent_plan_order(Agent *agent, const ControlRequest *request, LedgerChange *ret, Error *error)
{
    Snapshot snapshot;
    _cleanup_(readiness_clear) Readiness readiness = {0};
    agent_snapshot(agent, &snapshot, &readiness);
    inventory_list(agent->inventory, &snapshot);
    return plan_order(&snapshot, request, ret, error);
}

void agent_reread_cluster(Agent *agent)
{
    cluster_rescan(&agent->cluster, ledger_file_content(agent->ledger));
    agent_wake(agent);
}

/* For the record of each erasure that the order leads to. */
static void sign_wipes(const LedgerChange *change, const char *order, const ControlRequest *request)
{
    _cleanup_free_ char *signature = xasprintf("%s%s, by %s", order, request->all ? " --all" : "",
                                               request->source ? request->source : "an operator");
    for (size_t i = 0; i < change->put_count; i++)
        if (change->puts[i]->order == ORDER_WIPE || change->puts[i]->cordon == CORDON_RETIRE_WIPE)
            text_set(&change->puts[i]->ordered_by, signature);
}

int agent_take_order(Agent *agent, const ControlRequest *request, const RequestLog *log, Error *error)
{
    static const char *const orders[CONTROL_COMMAND_COUNT] = {
        [CONTROL_RELEASE_WIPE] = "release --wipe",
        [CONTROL_RELEASE_KEEP] = "release --keep-data",
        [CONTROL_CORDON] = "cordon",
        [CONTROL_UNCORDON] = "uncordon",
        [CONTROL_RETIRE] = "retire",
        [CONTROL_RETIRE_WIPE] = "retire --wipe",
        [CONTROL_FORGET] = "forget",
        [CONTROL_TAKE_OVER] = "takeover",
    };
    _cleanup_(ledger_change_clear) LedgerChange change = {0};
    if (request->command == CONTROL_RELEASE_KEEP || request->command == CONTROL_TAKE_OVER)
        wipes_hold_back(&agent->wipes);

    int r = agent_plan_order(agent, request, &change, error);
    bool is_news = !ledger_change_is_empty(&change);
    if (request->command == CONTROL_RELEASE_WIPE || request->command == CONTROL_RETIRE_WIPE)
        sign_wipes(&change, orders[request->command], request);
    if (r >= 0 && log) {
        if (!change.sets_node)
            change.node = ledger_file_content(agent->ledger)->node;
        change.sets_node = true;
        change.node.requests = *log;
    }
    if (r >= 0)
        r = agent_commit(agent, &change, error);
    if (r >= 0 && is_news)
        log_message(LOG_INFO, request->name, "an operator ordered: %s%s", orders[request->command],
                    request->all ? " --all" : "");
    return r < 0 ? r : is_news;
}

static int on_control(const ControlRequest *request, json_t **ret_status, Error *error, void *userdata)
{
    Agent *agent = userdata;
    bool is_order = control_is_order(request->command);
    int r = is_order && request->token ? requests_check_token(agent, request, error) : is_order;
    if (r > 0)
        r = agent_take_order(agent, request, NULL, error);
    if (r < 0)
        return r;
    if (request->command == CONTROL_RESCAN)
        agent_reread_cluster(agent);

    _cleanup_(agent_view_clear) AgentView view = {0};
    agent_view(agent, &view, USAGE_FRESH);
    requests_issue_tokens(&agent->reporter.requests, &view);
    *ret_status = status_to_json(&view.status);
    if (is_order)
        json_object_set_new(*ret_status, "outcome", json_string(r > 0 ? OUTCOME_DONE : OUTCOME_ALREADY_DONE));
    return 0;
}

static char *on_metrics(void *userdata)
{
    Agent *agent = userdata;
    _cleanup_(agent_view_clear) AgentView view = {0};
    agent_view(agent, &view, USAGE_FRESH);
    return metrics_render(agent->metrics, &view.status);
}

static const TextList *on_problems(void *userdata)
{
    Agent *agent = userdata;
    /* There has been no pass yet if there is no status line. */
    if (!agent->status_line && agent->readiness.problems.count == 0)
        text_list_add(&agent->readiness.problems, "the agent is starting");
    return &agent->readiness.problems;
}

int servers_start(Agent *agent, Servers *servers, Error *error)
{
    const Options *options = agent->options;
    const HttpHandlers handlers = {.metrics = on_metrics, .problems = on_problems, .userdata = agent};

    int r = daemon_serve(&agent->daemon, &handlers, &servers->http, error);
    if (r < 0)
        return r;
    return control_server_new(agent->event, options->state_dir, on_control, agent, &servers->control, error);
}

void servers_stop(Servers *servers)
{
    if (servers->http)
        http_server_free(servers->http);
    if (servers->control)
        control_server_free(servers->control);
    *servers = (Servers){0};
}
