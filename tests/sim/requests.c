/* Orders through the LocalVolumeNode, which may arrive late or twice. Only schedules that have them pay for
 * the agent's reports. */
#include <string.h>

#include "agent/node/agent.h"
#include "tests/sim/process.h"
#include "tests/sim/world.h"

/* What an operator meant by a request. Every copy of the request stands for the same one. */
typedef struct Intent {
    json_t *request; /* without an id */
    const Volume *volume;
    unsigned tenants; /* how many there had been */
    bool lapsed;      /* it was carried out, or the volume has had another tenant since */
} Intent;

static struct {
    Intent intents[64];
    size_t intent_count;
    struct {
        uint64_t digest;
        Intent *intent;
    } sent[64];
    unsigned sent_count;
} orders;

void requests_reset(void)
{
    memset(&orders, 0, sizeof orders);
}

static const json_t *node_object(void)
{
    return json_object_get(objects_in(COLLECTION_INVENTORIES), NODE_NAME);
}

/* It replaces whatever was in the spec. */
static void send_request(Intent *intent)
{
    json_t *request = json_copy(intent->request);
    json_object_set_new(request, "id", json_sprintf("r%u", orders.sent_count));
    orders.sent[orders.sent_count].digest = json_digest(request);
    orders.sent[orders.sent_count++].intent = intent;
    trace("an operator requests %s of %s", json_text_in(request, "action", NULL),
          json_text_in(request, "volume", NULL));

    json_t *object = json_deep_copy(node_object());
    json_object_set_new(object, "spec", json_pack("{s[o]}", "requests", request));
    object_put(COLLECTION_INVENTORIES, object);
}

void requests_send(const char *action)
{
    const json_t *shown = json_in(node_object(), "status", "volumes", NULL);
    const json_t *volume = json_array_get(shown, random_below(json_array_size(shown)));
    const char *text = json_text_in(volume, "identity", NULL);
    _cleanup_(identity_clear) Identity identity = {0};
    if (!text || !json_text_in(volume, "name", NULL) || identity_parse(text, &identity, NULL) < 0)
        return;

    Intent *intent = &orders.intents[orders.intent_count++];
    intent->volume = volume_of(&identity);
    while (tenant_by_id(intent->tenants + 1))
        intent->tenants++;
    intent->request =
        json_pack("{ss ss ss ss*}", "action", action, "volume", json_text_in(volume, "name", NULL),
                  "identity", text, "token", json_text_in(volume, "token", NULL));
    send_request(intent);
}

void requests_send_again(void)
{
    if (orders.intent_count > 0)
        send_request(&orders.intents[random_below(orders.intent_count)]);
}

void requests_note_tenant(const ApiPv *pv)
{
    for (size_t i = 0; i < orders.intent_count; i++)
        orders.intents[i].lapsed |=
            orders.intents[i].volume == pv->volume &&
            text_equal(json_text_in(orders.intents[i].request, "volume", NULL), pv->name) &&
            pv->claim->id > orders.intents[i].tenants;
}

static Intent *intent_of(const RequestLog *log)
{
    for (size_t i = 0; i < orders.sent_count; i++)
        if (orders.sent[i].digest == log->digests[log->count - 1])
            return orders.sent[i].intent;
    sim_fail("the agent takes an order that nobody gave");
}

int __real_agent_take_order(Agent *agent, const ControlRequest *request, const RequestLog *log, Error *error);

STAND_IN(int, agent_take_order, Agent *agent, const ControlRequest *request, const RequestLog *log,
         Error *error)
{
    Intent *intent = intent_of(log);
    if (intent->lapsed && request->command != CONTROL_CORDON && request->command != CONTROL_UNCORDON)
        sim_fail("no loss: an old request about %s is carried out", request->name);
    intent->lapsed = true;

    Cell before[CELL_LIMIT];
    memcpy(before, cells, sizeof cells);
    const Listing *listing = status_read();
    for (const Shown *shown = listing->items; shown < listing->items + listing->count; shown++)
        if (text_equal(shown->name, request->name) && text_equal(shown->identity, request->identity))
            operator_allow(request->command, shown);

    int r = __real_agent_take_order(agent, request, log, error);
    if (r < 0)
        memcpy(cells, before, sizeof cells);
    tally->api_orders += r >= 0;
    return r;
}

#define WITH_REPORTS(name) \
    void __real_##name(void *agent); \
    STAND_IN(void, name, void *agent) \
    { \
        if (world_has(FAULT_API_ORDERS)) \
            __real_##name(agent); \
    }

WITH_REPORTS(reporter_start)
WITH_REPORTS(reporter_touch)
WITH_REPORTS(reporter_rescan)
