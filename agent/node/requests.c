/* The requests in the LocalVolumeNode's spec.
 *
 * One that is carried out is noted in the same ledger change as its order, so it is not done again. But a
 * ledger can be lost, or put back from a backup. So a release or forget also needs the token that the status
 * showed. A token is good for one attempt, while the volume stays as it was, and only in the run that issued
 * it: nothing that is stored anywhere can bring it back to life. */
#include "agent/node/agent.h"

#include <inttypes.h>
#include <string.h>
#include <sys/random.h>

#include "agent/config/names.h"
#include "common/log.h"

static const char *const action_names[CONTROL_COMMAND_COUNT] = {[CONTROL_RELEASE_WIPE] = "ReleaseWipe",
                                                                [CONTROL_RELEASE_KEEP] = "ReleaseKeepData",
                                                                [CONTROL_CORDON] = "Cordon",
                                                                [CONTROL_UNCORDON] = "Uncordon",
                                                                [CONTROL_FORGET] = "Forget"};

void requests_start(Requests *requests)
{
    if (getrandom(&requests->secret, sizeof requests->secret, 0) != sizeof requests->secret)
        abort();
}

static bool takes_token(const VolumeStatus *volume)
{
    VolumeState state = volume->state;
    return volume->name && state != VOLUME_AVAILABLE && state != VOLUME_CLAIMED && state != VOLUME_PENDING;
}

static char *make_token(const Requests *requests, const VolumeStatus *volume, const Subject *subject)
{
    const Record *record = subject->record;
    const Entry *seen = subject->entry ? subject->entry : subject->at_path;
    _cleanup_free_ char *identity = volume->identity ? identity_format(volume->identity) : xstrdup("");

    /* The epoch moves with the record's state, PV and claim; `changed` with the storage at its path. */
    _cleanup_free_ char *facts = xasprintf(
        "%" PRIx64 " %" PRIu64 " %" PRIu64 " %" PRIu64 " %s %s", requests->secret, record ? record->id : 0,
        record ? record->epoch : 0, seen ? seen->changed : 0, volume->name, identity);
    for (size_t attempt = 0;; attempt++) {
        _cleanup_free_ char *text = xasprintf("%zu %s", attempt, facts);
        /* The letter keeps YAML from reading it as a number. */
        _cleanup_free_ char *token = xasprintf("t%016" PRIx64, text_digest(text));
        if (!map_get(&requests->spent, token))
            return take_ptr(&token);
    }
}

void requests_issue_tokens(const Requests *requests, Plan *plan)
{
    for (size_t i = 0; i < plan->volume_count; i++)
        if (takes_token(&plan->volumes[i]))
            plan->volumes[i].token = *ARRAY_APPEND(plan->texts.items, plan->texts.count) =
                make_token(requests, &plan->volumes[i], &plan->subjects[i]);
}

static int check_pins(Agent *agent, const ControlRequest *order, const char *token, Error *error)
{
    Requests *requests = &agent->reporter.requests;
    bool needs_token = order->command != CONTROL_CORDON && order->command != CONTROL_UNCORDON;
    bool found = false;
    _cleanup_(agent_view_clear) AgentView view = {0};
    agent_view(agent, &view, USAGE_KNOWN);
    requests_issue_tokens(requests, &view.plan);

    for (size_t i = 0; i < view.plan.volume_count; i++) {
        const VolumeStatus *volume = &view.plan.volumes[i];
        _cleanup_free_ char *identity = volume->identity ? identity_format(volume->identity) : NULL;
        if (!text_equal(volume->name, order->name) || !text_equal(identity, order->identity))
            continue;
        found = true;
        if (!needs_token)
            return 0;
        if (token && text_equal(volume->token, token)) {
            char *spent = xstrdup(token);
            map_put(&requests->spent, spent, spent);
            return 0;
        }
    }
    if (!found)
        return error_say(error, ESTALE, "no volume has this name and identity; copy both from the status");
    return error_say(error, ESTALE,
                     "the token is not the volume's present one: it was used, the volume has changed, or the "
                     "agent has restarted; look at the status again");
}

static bool is_claim_name(const char *claim)
{
    const char *slash = strchr(claim, '/');
    _cleanup_free_ char *namespace = xstrndup(claim, strcspn(claim, "/"));
    return slash && !check_object_name(namespace) && !check_object_name(slash + 1);
}

static int parse(const json_t *request, ControlRequest *ret, Error *error)
{
    int command = text_lookup(action_names, CONTROL_COMMAND_COUNT, json_text_in(request, "action", NULL));
    const char *name = json_text_in(request, "volume", NULL);
    const char *claim = json_text_in(request, "claim", NULL);
    if (command < 0 || !name)
        return error_say(error, EINVAL, "a request needs a volume, and an action that this agent knows");
    if (claim && (command != CONTROL_RELEASE_KEEP || !is_claim_name(claim)))
        return error_say(error, EINVAL, "claim goes only with ReleaseKeepData, as NAMESPACE/NAME");

    *ret = (ControlRequest){.command = (ControlCommand)command,
                            .name = name,
                            .identity = json_text_in(request, "identity", NULL),
                            .claim = claim};
    return 0;
}

static bool is_in_spec(const NodeObject *object, uint64_t digest)
{
    size_t index;
    const json_t *request;
    json_array_foreach(object->requests, index, request)
        if (json_digest(request) == digest)
            return true;
    return false;
}

/* When the log is full, the oldest that has left the spec makes room. */
static int note_in_log(RequestLog *log, const NodeObject *object, uint64_t digest, Error *error)
{
    size_t kept = 0;
    for (size_t i = 0; i < log->count; i++)
        if (kept < i || log->count < REQUEST_LOG_LIMIT || is_in_spec(object, log->digests[i]))
            log->digests[kept++] = log->digests[i];
    if (kept == REQUEST_LOG_LIMIT)
        return error_say(error, E2BIG, "the spec has more than %d requests", REQUEST_LOG_LIMIT);
    log->digests[kept] = digest;
    log->count = kept + 1;
    return 0;
}

/* Gives 1 if it was carried out now, and 0 if earlier. */
static int carry_out(Agent *agent, const NodeObject *object, const json_t *request, Error *error)
{
    uint64_t digest = json_digest(request);
    RequestLog log = ledger_file_content(agent->ledger)->node.requests;
    if (request_log_has(&log, digest))
        return 0;

    ControlRequest order;
    int r = parse(request, &order, error);
    if (r >= 0)
        r = note_in_log(&log, object, digest, error);
    if (r >= 0)
        r = check_pins(agent, &order, json_text_in(request, "token", NULL), error);
    if (r >= 0)
        r = agent_take_order(agent, &order, &log, error);
    return r < 0 ? r : 1;
}

static json_t *settle(Agent *agent, const NodeObject *object, const json_t *request, const char *digest)
{
    Error error = {.message = "it was carried out before; to repeat it, give it a new id"};
    const char *id = json_text_in(request, "id", NULL);
    int r = carry_out(agent, object, request, &error);
    if (r < 0)
        log_warning("refused the request %s in the LocalVolumeNode: %s", id ? id : "", error.message);

    _cleanup_free_ char *message = r > 0 ? NULL : text_printable(error.message);
    const char *outcome = r == 0 ? OUTCOME_ALREADY_DONE : OUTCOME_REFUSED;
    return must(json_pack("{ss* ss ss ss*}", "id", id, "digest", digest, "outcome",
                          r > 0 ? OUTCOME_DONE : outcome, "message", message));
}

static json_t *find_result(const json_t *results, const char *digest)
{
    size_t index;
    json_t *result;
    json_array_foreach(results, index, result)
        if (text_equal(json_text_in(result, "digest", NULL), digest))
            return result;
    return NULL;
}

bool requests_serve(Agent *agent, const NodeObject *object)
{
    Requests *requests = &agent->reporter.requests;
    json_t *results = must(json_array());
    bool served = false;

    size_t index;
    const json_t *request;
    json_array_foreach(object->requests, index, request) {
        _cleanup_free_ char *digest = xasprintf("%016" PRIx64, json_digest(request));
        json_t *result = find_result(requests->results, digest);
        if (!result)
            result = find_result(object->results, digest);
        served |= !result;
        json_array_append_new(results, result ? json_incref(result) : settle(agent, object, request, digest));
    }
    json_decref(requests->results);
    requests->results = results;
    return served;
}
