/* `localvol takeover` */
#include "agent/cli/commands.h"
#include "agent/cli/heir_contents.h"
#include "agent/cli/table.h"
#include "agent/config/names.h"
#include "agent/config/yaml.h"
#include "agent/objects/lease.h"
#include "common/clock.h"
#include "common/file.h"

#define SETTLE_PATIENCE (10 * USEC_PER_SEC)
#define SAVED_LIMIT ((size_t)64 << 20)

typedef struct Takeover {
    const Invocation *invocation;
    Estate estate;
    Handover handover;
    Listing saved;
    Map done;      /* heirs, by claim */
    json_t *waits; /* what each claim or PV was last said to wait for */
} Takeover;

static void takeover_clear(Takeover *takeover)
{
    estate_clear(&takeover->estate);
    handover_clear(&takeover->handover);
    listing_clear(&takeover->saved);
    map_clear(&takeover->done);
    json_decref(takeover->waits);
}

static int read_saved(const char *path, Listing *ret, Error *error)
{
    _cleanup_(buffer_clear) Buffer text = {0};
    _cleanup_(yaml_freep) YamlNode *documents = NULL;
    int r = file_read(path, SAVED_LIMIT, &text, error);
    if (r >= 0)
        r = yaml_parse(&(YamlOrigin){.file = path, .line = 1}, text.data, text.length, &documents, error);
    if (r < 0)
        return r;

    json_auto_t *json = documents->child_count == 1 ? yaml_to_json(&documents->children[0]) : NULL;
    json_t *status = json_is_object(json_object_get(json, "status")) ? json_object_get(json, "status") : json;
    if (!json_is_array(json_object_get(status, "volumes")))
        return error_say(error, EINVAL,
                         "%s is neither the output of `localvol status --json` nor a LocalVolumeNode", path);
    *ret = listing_from_json(json_incref(status));
    return 0;
}

static bool is_settled(const Listing *here)
{
    for (size_t i = 0; i < here->count; i++)
        if (here->rows[i].state == VOLUME_PENDING)
            return false;
    return json_is_true(json_object_get(here->json, "ready"));
}

/* A volume that is left out would never be seen to have its new PV. */
static int list_here(Handover *handover, Error *error)
{
    int r = listing_request(handover->invocation, NULL, &handover->here, error);
    if (r >= 0 && handover->here.omitted > 0)
        return error_say(error, E2BIG, "%zu volumes do not fit in the LocalVolumeNode; run this on the node",
                         handover->here.omitted);
    return r;
}

static int look_here(Handover *handover, Error *error)
{
    for (uint64_t deadline = clock_now() + SETTLE_PATIENCE;; listing_pause(&handover->here, 0)) {
        int r = list_here(handover, error);
        if (r < 0 || is_settled(&handover->here))
            return r;
        const char *problem =
            json_string_value(json_array_get(json_object_get(handover->here.json, "problems"), 0));
        if (clock_now() >= deadline)
            return problem ? error_say(error, EAGAIN, "the agent on this node is not ready: %s", problem) : 0;
    }
}

/* An agent without a Node neither offers nor wipes. */
static int check_old_agent(const Takeover *takeover, Error *error)
{
    const char *old = takeover->estate.old_node;
    const char *namespace = takeover->invocation->options.namespace;
    namespace = namespace ? namespace : json_text_in(takeover->handover.here.json, "leaseNamespace", NULL);
    namespace = namespace ? namespace : "localvol";
    _cleanup_free_ char *leases = lease_collection(namespace);
    json_auto_t *node = NULL;
    json_auto_t *lease = NULL;
    if (text_equal(old, json_text_in(takeover->handover.here.json, "node", NULL)))
        return 0;
    int r = api_get(takeover->invocation->api, NODE_COLLECTION, old, &node, error);
    if (r < 0 || !node)
        return r;
    r = api_get(takeover->invocation->api, leases, old, &lease, error);
    if (r < 0)
        return r;
    if (!lease)
        return error_say(error, EUSERS,
                         "the Node %s exists, and no Lease in %s shows that its agent has stopped; if the "
                         "machine is gone, delete the Node",
                         old, namespace);

    Heartbeat heartbeat = {0};
    heartbeat_read(&heartbeat.meta, lease);
    _cleanup_free_ char *until = clock_format(heartbeat.renewed + heartbeat.duration);
    if (kube_client_time(takeover->invocation->api->client).earliest < heartbeat.renewed + heartbeat.duration)
        return error_say(error, EUSERS,
                         "the agent on %s counts as alive until %s; stop it and wait, or delete the Node if "
                         "the machine is gone",
                         old, until);
    return 0;
}

/* False if there is nothing that can be done. */
static bool show_findings(const Takeover *takeover, int contents)
{
    const Estate *estate = &takeover->estate;
    const Listing *here = &takeover->handover.here;
    _cleanup_(table_clear) Table table = TABLE_OF("CLAIM", "PV", "DATA IS ON", "PROBLEM");
    Buffer out = {0};
    bool any = false;
    for (size_t i = 0; i < estate->count; i++) {
        const Heir *heir = estate->heirs[i];
        const char *const cells[] = {heir->claim, heir->pv_name, heir->place, heir->obstacle};
        for (size_t column = 0; column < ARRAY_SIZE(cells); column++) {
            _cleanup_free_ char *text = cells[column] ? text_printable(cells[column]) : NULL;
            table_add(&table, text);
        }
        any |= !heir->obstacle;
    }
    if (estate->count > 0)
        table_render(&table, &out);

    size_t before = out.length;
    for (const Row *row = here->rows; row < here->rows + here->count; row++)
        if (estate_has_pool(estate, row))
            buffer_printf(&out, "The pool %s becomes this node's. Its other volumes with data are held.\n",
                          row_label(row));
    for (size_t i = 0; i < json_array_size(estate->leftovers); i++)
        buffer_printf(&out, "The PV %s has no claim, and is deleted. Any data on its storage is held.\n",
                      json_text_in(json_array_get(estate->leftovers, i), "metadata", "name", NULL));
    if (contents > 0)
        buffer_printf(&out, "%d VolumeSnapshotContents become this node's.\n", contents);
    any |= out.length > before;
    terminal_write(takeover->invocation->options.json || !takeover->invocation->yes ? stderr : stdout, &out);
    return any;
}

static void narrate(Takeover *takeover, const char *subject)
{
    const Handover *handover = &takeover->handover;
    json_auto_t *wait =
        must(json_pack("{ss ss*}", "waitsFor", handover->waits_for, "command", handover->command));
    if (json_equal(wait, json_object_get(takeover->waits, subject)))
        return;
    json_object_set(takeover->waits, subject, wait);
    if (handover->command || !text_equal(handover->waits_for, "the agent"))
        complain("%s waits for %s", subject, handover->waits_for);
    if (handover->command)
        fprintf(stderr, "  %s\n", handover->command);
}

/* Gives 1 once none is left. */
static int adopt_pools(Takeover *takeover, Error *error)
{
    Handover *handover = &takeover->handover;
    int done = 1;
    for (const Row *row = handover->here.rows; row < handover->here.rows + handover->here.count; row++) {
        if (!estate_has_pool(&takeover->estate, row))
            continue;
        _cleanup_(listing_clear) Listing after = {0};
        const ControlRequest request = {.command = CONTROL_RELEASE_KEEP,
                                        .name = row->name,
                                        .identity = row->identity,
                                        .token = row->token};
        int r = listing_request(handover->invocation, &request, &after, error);
        if (r < 0 && r != -ESTALE && r != -EAGAIN)
            return r;
        done = 0;
    }
    return done;
}

static int remove_leftovers(Takeover *takeover, Error *error)
{
    json_t *leftovers = takeover->estate.leftovers;
    for (size_t i = json_array_size(leftovers); i-- > 0;) {
        const json_t *pv = json_array_get(leftovers, i);
        const char *name = json_text_in(pv, "metadata", "name", NULL);
        int r = handover_remove(&takeover->handover, name, json_text_in(pv, "metadata", "uid", NULL),
                                json_text_in(pv, "spec", "claimRef", "uid", NULL), error);
        if (r > 0)
            r = listing_request(takeover->invocation, &(ControlRequest){.command = CONTROL_RESCAN},
                                &takeover->handover.here, error) < 0
                    ? -error->code
                    : 1;
        if (r < 0)
            return r;
        if (r > 0)
            json_array_remove(leftovers, i);
        else
            narrate(takeover, name);
    }
    return json_array_size(leftovers) == 0;
}

typedef int HeirStep(Handover *handover, const Heir *heir, Error *error);

/* Gives 1 if the step is done for all. What stops one claim does not stop the others. */
static int step_all(Takeover *takeover, HeirStep *step, Error *error)
{
    int all = 1;
    for (size_t i = 0; i < takeover->estate.count; i++) {
        Heir *heir = takeover->estate.heirs[i];
        if (heir->obstacle || map_get(&takeover->done, heir->claim))
            continue;
        int r = step(&takeover->handover, heir, error);
        if (r == -EBUSY || r == -EPERM || r == -EALREADY || r == -EINVAL)
            heir->obstacle = xstrdup(error->message);
        else if (r < 0)
            return r;
        else if (r == 0)
            narrate(takeover, heir->claim);
        else if (step == handover_replace)
            map_put(&takeover->done, heir->claim, heir);
        all &= r != 0;
    }
    return all;
}

static bool has_pending_pool(const Listing *here)
{
    for (size_t i = 0; i < here->count; i++)
        if (here->rows[i].state == VOLUME_PENDING && text_starts_with(here->rows[i].name, "pool-"))
            return true;
    return false;
}

/* Every volume is reserved before its pool is taken over, which would free one that is blank. */
static int take_steps(Takeover *takeover, Error *error)
{
    int reserved = step_all(takeover, handover_reserve, error);
    int adopted = reserved > 0 ? adopt_pools(takeover, error) : reserved;
    int removed = adopted < 0 ? adopted : remove_leftovers(takeover, error);
    int replaced = removed < 0 ? removed : step_all(takeover, handover_replace, error);
    if (replaced < 0 || !adopted || !removed || !replaced)
        return replaced < 0 ? replaced : 0;

    /* A pool that has just been taken over lists its snapshots once it is in service. */
    if (has_pending_pool(&takeover->handover.here))
        return 0;
    int labelled = contents_hand_over(&takeover->handover, takeover->estate.old_node, error);
    if (labelled == 0)
        narrate(takeover, "a snapshot");
    return labelled;
}

static int see_through(Takeover *takeover, Error *error)
{
    uint64_t timeout = takeover->invocation->timeout_usec;
    for (uint64_t started = clock_now();; listing_pause(&takeover->handover.here, clock_now() - started)) {
        int r = list_here(&takeover->handover, error);
        if (r >= 0)
            r = take_steps(takeover, error);
        if (r != 0)
            return r;
        if (timeout > 0 && clock_now() - started >= timeout)
            return error_say(error, ETIME, "the time is up");
    }
}

static json_t *describe_heir(const Takeover *takeover, const Heir *heir)
{
    bool done = map_get(&takeover->done, heir->claim) != NULL;
    _cleanup_free_ char *problem = heir->obstacle ? text_printable(heir->obstacle) : NULL;
    json_t *object = must(json_pack("{ss ss* ss* sb ss*}", "claim", heir->claim, "pv", heir->pv_name,
                                    "storage", heir->place, "done", done, "problem", problem));
    if (!done && !problem)
        json_object_update(object, json_object_get(takeover->waits, heir->claim));
    return object;
}

/* `failure` is NULL if it has come to its end. */
static ExitCode conclude(const Takeover *takeover, bool acted, const Error *failure)
{
    const Estate *estate = &takeover->estate;
    bool json = takeover->invocation->options.json;
    json_auto_t *result =
        must(json_pack("{ss s[]}", "outcome", acted ? OUTCOME_DONE : OUTCOME_ALREADY_DONE, "claims"));
    Error incomplete = {0};
    for (size_t i = 0; i < estate->count; i++) {
        const Heir *heir = estate->heirs[i];
        json_array_append_new(json_object_get(result, "claims"), describe_heir(takeover, heir));
        if (heir->obstacle) {
            complain("%s does not get its data: %s", heir->claim, heir->obstacle);
            error_say(&incomplete, EINPROGRESS, "not every claim has its data");
        } else if (!json && map_get(&takeover->done, heir->claim)) {
            printf("%s has its data on this node, in a PV with the policy Retain.\n", heir->claim);
        }
    }
    if (!json && !acted && estate->count == 0)
        printf("Nothing of %s is left to take over.\n", estate->old_node);
    if (failure)
        complain("%s; nothing is lost, and running this command again goes on from here", failure->message);

    failure = failure ? failure : incomplete.code ? &incomplete : NULL;
    if (failure)
        refusal_describe(result, failure);
    if (json)
        print_json(result);
    return failure ? EXIT_FAILED : EXIT_OK;
}

ExitCode command_takeover(const Invocation *invocation)
{
    Error error;
    _cleanup_(takeover_clear) Takeover takeover = {
        .invocation = invocation, .estate.old_node = invocation->operand, .waits = must(json_object())};
    takeover.handover = (Handover){.api = invocation->api, .invocation = invocation};
    if (check_object_name(invocation->operand))
        return fail_usage("no Node can have the name \"%s\"", invocation->operand);
    if ((invocation->from && read_saved(invocation->from, &takeover.saved, &error) < 0) ||
        api_open(invocation->api, &invocation->options, &error) < 0)
        return fail_usage("%s", error.message);

    const char *saved_node = json_text_in(takeover.saved.json, "node", NULL);
    if (saved_node && !text_equal(saved_node, invocation->operand))
        return fail_usage("%s is the status of %s, not of %s", invocation->from, saved_node,
                          invocation->operand);
    if (look_here(&takeover.handover, &error) < 0 || check_old_agent(&takeover, &error) < 0 ||
        estate_survey(&takeover.estate, invocation->api, &takeover.handover.here,
                      invocation->from ? &takeover.saved : NULL, &error) < 0)
        return fail_with(&error);
    int contents = contents_count_left(&takeover.handover, invocation->operand, &error);
    if (contents < 0)
        return fail_with(&error);
    if (!show_findings(&takeover, contents))
        return conclude(&takeover, false, NULL);

    if (!invocation->yes &&
        !require_consent("a takeover replaces PVs", "Give these claims their data on this node?"))
        return EXIT_FAILED;
    if (!invocation->yes && check_old_agent(&takeover, &error) < 0)
        return fail_with(&error);
    return conclude(&takeover, true, see_through(&takeover, &error) < 0 ? &error : NULL);
}
