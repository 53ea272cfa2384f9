/* Stands in for agent/kube/: requests and watches that lag, fail and get lost. */
#include <string.h>

#include "agent/objects/pv.h"
#include "tests/sim/contents.h"
#include "tests/sim/erasures.h"
#include "tests/sim/process.h"
#include "tests/sim/promises.h"
#include "tests/sim/server.h"
#include "tests/sim/world.h"

#define REPLY_LIMIT (20 * USEC_PER_SEC)
#define WATCH_LIMIT (COLLECTION_COUNT + 64)

struct KubeWatch {
    Collection collection;
    char *key; /* of the only object that it shows, or NULL */
    KubeWatchCallback *callback;
    void *userdata;
    bool following;
    bool troubled;
    unsigned connection;
    uint64_t behind; /* nothing arrives before this */
};

typedef struct News {
    KubeWatch *watch;
    unsigned connection;
    KubeEvent event;
    json_t *object;
} News;

typedef struct Request {
    Collection collection;
    KubeMethod method;
    char *name; /* NULL for a list */
    json_t *body;
    KubeItemCallback *item;
    KubeCallback *callback;
    void *userdata;
    unsigned life;
    bool answered; /* the caller has been told that the outcome is unknown */
    KubeReply reply;
} Request;

static struct {
    unsigned life;                   /* counts the agent's processes */
    KubeWatch *watches[WATCH_LIMIT]; /* by collection, and then those of one object */
    uint64_t cut_until;
    size_t travelling; /* requests that have yet to arrive */
} client;

/* The agent takes a client that is set for a sign that it has started a watch or a writer. */
STAND_IN(int, kube_client_new, sd_event *event, const KubeOptions *options, KubeClient **ret, Error *error)
{
    *ret = (KubeClient *)&client;
    return 0;
}

void client_reset(void)
{
    client_disconnect();
    client.travelling = 0;
}

bool client_is_idle(void)
{
    return client.travelling == 0;
}

void client_disconnect(void)
{
    client.life++;
    client.cut_until = 0;
    memset(client.watches, 0, sizeof client.watches);
}

void client_cut_off(uint64_t span)
{
    client.cut_until = clock_now() + span;
}

static void deliver_news(void *argument)
{
    _cleanup_free_ News *news = argument;
    json_auto_t *object = news->object;
    KubeWatch *watch = news->watch;
    if (news->connection != watch->connection)
        return;
    if (watch->collection == COLLECTION_PVS && object)
        trace("    the watch shows %s %s", json_text_in(object, "metadata", "name", NULL),
              news->event == KUBE_DELETED ? "deleted" : json_text_in(object, "status", "phase", NULL));
    if (news->event == KUBE_TROUBLE)
        watch->troubled = !watch->following;
    watch->callback(news->event, object, watch->userdata);
}

static void send_news(KubeWatch *watch, KubeEvent event, json_t *object)
{
    uint64_t time = clock_now() + random_lag(2 * USEC_PER_SEC);
    if (time > watch->behind)
        watch->behind = time;
    News *news = xcalloc(1, sizeof *news);
    *news = (News){watch, watch->connection, event, json_incref(object)};
    agent_step_at(watch->behind, deliver_news, news);
}

static bool shows(const KubeWatch *watch, const json_t *object)
{
    if (!watch->key)
        return true;
    _cleanup_free_ char *key =
        object_key(watch->collection, json_text_in(object, "metadata", "namespace", NULL),
                   json_text_in(object, "metadata", "name", NULL));
    return text_equal(key, watch->key);
}

void client_publish(Collection collection, KubeEvent event, json_t *object)
{
    for (size_t i = 0; i < WATCH_LIMIT; i++) {
        KubeWatch *watch = client.watches[i];
        if (watch && watch->collection == collection && watch->following && shows(watch, object))
            send_news(watch, event, object);
    }
}

static void list_and_follow(void *argument)
{
    KubeWatch *watch = argument;
    json_auto_t *items = server_list(watch->collection, true);
    watch->following = true;
    send_news(watch, KUBE_LIST_BEGIN, NULL);
    for (size_t i = 0; i < json_array_size(items); i++)
        if (shows(watch, json_array_get(items, i)))
            send_news(watch, KUBE_LISTED, json_array_get(items, i));
    send_news(watch, KUBE_LIST_END, NULL);
    send_news(watch, KUBE_TROUBLE, NULL);
}

static void hang_up(KubeWatch *watch)
{
    steps_cancel(watch);
    watch->connection++;
    watch->following = false;
    watch->behind = 0;
}

void client_stall_watch(Collection collection, uint64_t span)
{
    for (size_t i = 0; i < WATCH_LIMIT; i++) {
        KubeWatch *watch = client.watches[i];
        if (watch && watch->collection == collection && watch->behind < clock_now() + span)
            watch->behind = clock_now() + span;
    }
}

void client_break_watches(uint64_t span)
{
    for (size_t i = 0; i < ARRAY_SIZE(client.watches); i++) {
        KubeWatch *watch = client.watches[i];
        if (!watch)
            continue;
        hang_up(watch);
        if (one_in(2))
            send_news(watch, KUBE_TROUBLE, NULL);
        agent_step_after(span + random_lag(USEC_PER_SEC), list_and_follow, watch);
    }
}

/* COLLECTION_COUNT for any other. `ret_rest` may be NULL, and gets what follows in the path. */
static Collection collection_of(const char *path, const char **ret_rest)
{
    static const char *const names[COLLECTION_COUNT] = {"/persistentvolumes",      "/nodes",
                                                        "/storageclasses",         "/persistentvolumeclaims",
                                                        "/csistoragecapacities",   "/localvolumenodes",
                                                        "/volumesnapshotcontents", "/volumesnapshots"};
    for (size_t i = 0; i < COLLECTION_COUNT; i++) {
        const char *at = strstr(path, names[i]);
        const char *rest = at ? path_below(at, names[i]) : NULL;
        if (rest && ret_rest)
            *ret_rest = rest;
        if (rest)
            return (Collection)i;
    }
    return COLLECTION_COUNT;
}

/* Of the object with that name in the path's collection. */
static char *key_at(const char *path, const char *name)
{
    const char *start = strstr(path, "/namespaces/");
    start = start ? start + strlen("/namespaces/") : "";
    _cleanup_free_ char *namespace = xstrndup(start, strcspn(start, "/"));
    _cleanup_free_ char *alone = xstrndup(name, strcspn(name, "/"));
    return object_key(collection_of(path, NULL), namespace, alone);
}

STAND_IN(KubeWatch *, kube_watch_new, KubeClient *unused, const KubeQuery *query, KubeWatchCallback *callback,
         void *userdata)
{
    KubeWatch *watch = xcalloc(1, sizeof *watch);
    *watch = (KubeWatch){
        .collection = collection_of(query->path, NULL), .callback = callback, .userdata = userdata};
    agent_step_after(random_lag(ARRIVAL_LIMIT), list_and_follow, watch);
    if (watch->collection != COLLECTION_SNAPSHOTS)
        return client.watches[watch->collection] = watch;

    watch->key = key_at(query->path, strchr(query->field_selector, '=') + 1);
    for (size_t i = COLLECTION_COUNT + 1; i < WATCH_LIMIT; i++)
        if (!client.watches[i])
            return client.watches[i] = watch;
    sim_fail("watches pile up");
}

STAND_IN(void, kube_watch_free, KubeWatch *watch)
{
    if (!watch)
        return;
    hang_up(watch);
    for (size_t i = 0; i < WATCH_LIMIT; i++)
        if (client.watches[i] == watch)
            client.watches[i] = NULL;
}

STAND_IN(const char *, kube_watch_trouble, const KubeWatch *watch)
{
    return watch->troubled ? "the watch is broken" : NULL;
}

STAND_IN(long, kube_watch_status, const KubeWatch *watch)
{
    return 0;
}

static void deliver_reply(void *argument)
{
    _cleanup_free_ Request *request = argument;
    json_auto_t *body = request->reply.body;
    for (size_t i = 0; request->item && i < json_array_size(body); i++)
        request->item(json_array_get(body, i), request->userdata);
    request->callback(&request->reply, request->userdata);
}

static void reply(const Request *request, KubeOutcome outcome, json_t *body)
{
    Request *copy = xcalloc(1, sizeof *copy);
    *copy = *request;
    copy->reply = (KubeReply){.outcome = outcome, .body = body, .message = "the request failed"};
    agent_step_after(random_lag(REPLY_LIMIT), deliver_reply, copy);
}

static void arrive(void *argument)
{
    static const char *const verbs[] = {"read", "create", "update", "patch", "patch", "delete"};
    static const char *const outcomes[] = {"done", "not found", "conflict"};
    _cleanup_free_ Request *request = argument;
    _cleanup_free_ char *name = request->name;
    json_auto_t *body = request->body;

    json_t *answer = name ? NULL : server_list(COLLECTION_PVS, false);
    KubeOutcome outcome = !name ? KUBE_OK
                          : request->collection == COLLECTION_PVS
                              ? server_handle(request->method, name, body, &answer)
                          : request->collection == COLLECTION_CONTENTS
                              ? contents_handle(request->method, name, body)
                              : objects_handle(request->collection, request->method, name, body);
    trace("    %s %s: %s%s", verbs[request->method], name ? name : "all PVs", outcomes[outcome],
          request->answered ? ", but the reply is lost" : "");
    client.travelling--;
    if (!request->answered && request->life == client.life)
        reply(request, outcome, answer);
    world_provoke();
}

static void send_request(Request request)
{
    request.life = client.life;
    bool refused = clock_now() < client.cut_until || world_strikes(FAULT_REQUESTS, 12);
    request.answered = refused || world_strikes(FAULT_REQUESTS, 8);
    if (request.answered)
        reply(&request, refused && one_in(2) ? KUBE_REJECTED : KUBE_UNKNOWN, NULL);
    if (refused)
        return;

    Request *sent = xcalloc(1, sizeof *sent);
    *sent = request;
    client.travelling++;
    bool slow = request.answered && request.method == KUBE_CREATE && one_in(2);
    step_after(slow ? random_below(CREATE_LIMIT) : random_lag(ARRIVAL_LIMIT), arrive, sent);
    world_provoke();
}

/* Requests about any other kind, such as Events, stay unanswered. */
STAND_IN(void, kube_request, KubeClient *unused, KubeMethod method, const char *path, const json_t *body,
         KubeCallback *callback, void *userdata)
{
    const char *name;
    Collection collection = collection_of(path, &name);
    if (collection == COLLECTION_COUNT)
        return;
    process_may_die();
    tally->requests += method != KUBE_GET;
    if (collection == COLLECTION_PVS && method == KUBE_CREATE)
        erasures_check_offer(body);
    send_request(
        (Request){.collection = collection,
                  .method = method,
                  .name = *name ? key_at(path, name) : xstrdup(json_text_in(body, "metadata", "name", NULL)),
                  .body = json_incref((json_t *)body),
                  .callback = callback,
                  .userdata = userdata});
    process_may_die();
}

STAND_IN(void, kube_list, KubeClient *unused, const KubeQuery *query, KubeItemCallback *item,
         KubeCallback *done, void *userdata)
{
    if (collection_of(query->path, NULL) == COLLECTION_PVS)
        send_request((Request){.method = KUBE_GET, .item = item, .callback = done, .userdata = userdata});
}
