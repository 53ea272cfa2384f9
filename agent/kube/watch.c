#include "agent/kube/watch.h"

#include <inttypes.h>

#include "agent/kube/call.h"
#include "agent/kube/framing.h"
#include "agent/kube/list.h"
#include "common/clock.h"
#include "common/json.h"
#include "common/timer.h"

#define FIRST_RETRY (100 * USEC_PER_MSEC)
#define LONGEST_RETRY (10 * USEC_PER_SEC)
#define LONGEST_RETRY_AFTER USEC_PER_MINUTE

/* The server starts its clock a little before we hear from it. */
#define END_TOLERANCE (2 * USEC_PER_SEC)

/* A server that stops breaks the watches of all its nodes at once, so their lists are spread over this. */
#define LIST_SPREAD (5 * USEC_PER_SEC)

#define SHORTEST_RENEWAL_DIVISOR 30
#define RENEWAL_GROWTH_DIVISOR 64

/* A stream that lasts this long is working. So many in a row that do not are trouble. */
#define STEADY_AFTER (2 * USEC_PER_SEC)
#define SHORT_STREAM_LIMIT 3

struct KubeWatch {
    KubeClient *client;
    char *path;
    KubeWatchCallback *callback;
    void *userdata;

    char *version;      /* where to resume; NULL if a list must come first */
    uint64_t server;    /* whose version that is */
    uint64_t resume_by; /* a stream that opens later may come from a restored cluster */
    KubeList *list;
    KubeCall *call;
    KubeFramer framer;
    bool streaming;
    bool faulted; /* the stream held an error, or nonsense */
    uint64_t opened;
    uint64_t lifetime; /* after which the server was asked to end the stream */
    uint64_t renewal;  /* the shortest lifetime to ask for */
    bool was_cut;      /* the stream before this one */

    sd_event_source *retry_timer;
    sd_event_source *steady_timer;
    unsigned failures;
    unsigned short_streams;
    char *trouble;
    long status; /* of the last request that ended */
};

static void set_trouble(KubeWatch *watch, const char *trouble)
{
    if (text_equal(watch->trouble, trouble))
        return;
    text_set(&watch->trouble, trouble);
    watch->callback(KUBE_TROUBLE, NULL, watch->userdata);
}

/* A server that accepts every watch only to end it must not make the trouble come and go. */
static void note_answer(KubeWatch *watch)
{
    if (watch->short_streams < SHORT_STREAM_LIMIT)
        set_trouble(watch, NULL);
}

static void note_steady(KubeWatch *watch)
{
    oneshot_disarm(watch->steady_timer);
    watch->failures = watch->short_streams = 0;
    set_trouble(watch, NULL);
}

static int on_steady(sd_event_source *source, uint64_t usec, void *userdata)
{
    note_steady(userdata);
    return 0;
}

static void retry_later(KubeWatch *watch, uint64_t retry_after)
{
    uint64_t floor = retry_after < LONGEST_RETRY_AFTER ? retry_after : LONGEST_RETRY_AFTER;
    oneshot_arm(watch->retry_timer, floor + clock_backoff(++watch->failures, FIRST_RETRY, LONGEST_RETRY));
}

static int on_error_event(KubeWatch *watch, const json_t *status, Error *error)
{
    json_int_t code = json_integer_value(json_object_get(status, "code"));
    const char *message = json_string_value(json_object_get(status, "message"));
    return error_say(error, code == 410 || code == 429 ? ESTALE : EIO, "the watch ended in error %lld: %s",
                     (long long)code, message ? message : "no reason given");
}

static int on_event(json_t *event, void *userdata, Error *error)
{
    KubeWatch *watch = userdata;
    const char *type = json_string_value(json_object_get(event, "type"));
    json_t *object = json_object_get(event, "object");
    if (text_equal(type, "ERROR"))
        return on_error_event(watch, object, error);

    const char *version = json_text_in(object, "metadata", "resourceVersion", NULL);
    bool changed = text_equal(type, "ADDED") || text_equal(type, "MODIFIED");
    bool deleted = text_equal(type, "DELETED");
    if (!version || !(changed || deleted || text_equal(type, "BOOKMARK")))
        return error_say(error, EBADMSG, "a watch event has no resourceVersion, or an unknown type");

    bool advanced = !text_equal(watch->version, version);
    text_set(&watch->version, version);
    if (!changed && !deleted)
        return 0;
    if (advanced)
        note_steady(watch);
    watch->callback(deleted ? KUBE_DELETED : KUBE_CHANGED, object, watch->userdata);
    return 0;
}

static int on_bytes(const char *bytes, size_t length, void *userdata, Error *error)
{
    KubeWatch *watch = userdata;
    if (!watch->streaming) {
        watch->streaming = true;
        watch->opened = clock_now();
        if (watch->opened > watch->resume_by)
            return error_say(error, ESTALE, "the watch was interrupted for too long to be resumed");
        note_answer(watch);
        watch->short_streams++; /* until it proves steady */
        oneshot_arm(watch->steady_timer, STEADY_AFTER);
    }

    /* An event that cannot be read cannot be skipped either, so only a list can get past it. */
    int r = kube_framer_feed(&watch->framer, bytes, length, error);
    watch->faulted = r < 0 && r != -ESTALE;
    return r;
}

/* The version is too old, or, after etcd was restored, too new. */
static bool version_is_unusable(const KubeReply *reply)
{
    size_t index;
    const json_t *cause;
    json_array_foreach(json_object_get(json_object_get(reply->body, "details"), "causes"), index, cause)
        if (text_equal(json_string_value(json_object_get(cause, "reason")), "ResourceVersionTooLarge"))
            return true;
    return reply->status == 410;
}

/* A proxy that cuts every stream after some time would cause a list each time, so the server is asked to end
 * them before that. The time grows back slowly. */
static void adapt_renewal(KubeWatch *watch, bool cut, uint64_t age)
{
    uint64_t longest = kube_client_limits(watch->client)->renewal;
    if (!cut)
        watch->renewal += watch->renewal / RENEWAL_GROWTH_DIVISOR;
    else if (watch->was_cut && age / 3 >= longest / SHORTEST_RENEWAL_DIVISOR)
        watch->renewal = age / 3;
    if (watch->renewal > longest)
        watch->renewal = longest;
    watch->was_cut = cut;
}

/* For a stream that had opened. Returns how long to wait, besides the back-off. */
static uint64_t plan_next_stream(KubeWatch *watch, const KubeReply *reply)
{
    uint64_t age = clock_now() - watch->opened;
    bool on_time = reply->outcome == KUBE_OK && age + END_TOLERANCE >= watch->lifetime;
    adapt_renewal(watch, !on_time, age);
    if (on_time) {
        /* Not counted from now: this process may have been stopped while the end lay unread. */
        watch->resume_by = watch->opened + watch->lifetime + kube_client_limits(watch->client)->request;
        return 0;
    }
    text_set(&watch->version, NULL);
    /* Short streams have the back-off already. */
    uint64_t spread = age / 10 < LIST_SPREAD ? age / 10 : LIST_SPREAD;
    return clock_jitter(spread) - spread;
}

/* A working server said no. Lists would only add to its load, and `resume_by` covers the wait. */
static bool was_turned_away(const KubeReply *reply)
{
    return reply->status == 401 || reply->status == 403 || reply->status == 429;
}

static void on_stream_end(const KubeReply *reply, void *userdata)
{
    KubeWatch *watch = userdata;
    watch->call = NULL;
    watch->status = reply->status;
    oneshot_disarm(watch->steady_timer);
    kube_framer_reset(&watch->framer);

    bool outdated = version_is_unusable(reply);
    uint64_t delay = reply->retry_after_usec;
    if (watch->streaming) {
        delay += plan_next_stream(watch, reply);
    } else if (!was_turned_away(reply)) {
        text_set(&watch->version, NULL);
        watch->short_streams++;
    }
    retry_later(watch, delay);

    /* Load balancers cut streams and versions expire; neither is trouble if the next try works. */
    bool routine = outdated || (watch->streaming && !watch->faulted);
    if (!routine || watch->short_streams >= SHORT_STREAM_LIMIT)
        set_trouble(watch, reply->message ? reply->message : "the server keeps ending the watch at once");
}

static void start_stream(KubeWatch *watch)
{
    watch->lifetime = clock_jitter(watch->renewal / USEC_PER_SEC) * USEC_PER_SEC;
    _cleanup_free_ char *seconds = xasprintf("%" PRIu64, watch->lifetime / USEC_PER_SEC);
    _cleanup_(buffer_clear) Buffer path = {0};
    buffer_printf(&path, "%s", watch->path);
    kube_query_add(&path, "watch", "true");
    kube_query_add(&path, "allowWatchBookmarks", "true");
    kube_query_add(&path, "timeoutSeconds", seconds);
    kube_query_add(&path, "resourceVersion", watch->version);

    KubeCallSpec spec = {
        .kind = KUBE_CALL_WATCH,
        .path = path.data,
        .sink = on_bytes,
        .done = on_stream_end,
        .userdata = watch,
        .server = watch->server,
    };
    watch->streaming = watch->faulted = false;
    watch->call = kube_call_start(watch->client, &spec);
}

static void on_listed(json_t *object, void *userdata)
{
    const KubeWatch *watch = userdata;
    watch->callback(KUBE_LISTED, object, watch->userdata);
}

static void on_list_end(const KubeReply *reply, void *userdata)
{
    KubeWatch *watch = userdata;
    watch->list = NULL;
    watch->status = reply->status;
    if (reply->outcome != KUBE_OK) {
        retry_later(watch, reply->retry_after_usec);
        set_trouble(watch, reply->message);
        return;
    }
    text_set(&watch->version, json_text_in(reply->body, "metadata", "resourceVersion", NULL));
    watch->resume_by = clock_now() + kube_client_limits(watch->client)->request;
    start_stream(watch);
    note_answer(watch);
    watch->callback(KUBE_LIST_END, NULL, watch->userdata);
}

static int on_retry(sd_event_source *source, uint64_t usec, void *userdata)
{
    KubeWatch *watch = userdata;
    if (watch->version && watch->server == kube_client_server(watch->client)) {
        start_stream(watch);
        return 0;
    }
    text_set(&watch->version, NULL);
    watch->server = kube_client_server(watch->client);
    watch->list = kube_list_start(watch->client, watch->path, on_listed, on_list_end, watch);
    watch->callback(KUBE_LIST_BEGIN, NULL, watch->userdata);
    return 0;
}

KubeWatch *kube_watch_new(KubeClient *client, const KubeQuery *query, KubeWatchCallback *callback,
                          void *userdata)
{
    KubeWatch *watch = xcalloc(1, sizeof *watch);
    *watch = (KubeWatch){
        .client = client,
        .path = kube_query_path(query),
        .callback = callback,
        .userdata = userdata,
        .renewal = kube_client_limits(client)->renewal,
        .framer = {.framing = KUBE_FRAMING_WATCH, .callback = on_event, .userdata = watch},
        .retry_timer = oneshot_new(kube_client_event(client), on_retry, watch),
        .steady_timer = oneshot_new(kube_client_event(client), on_steady, watch),
    };
    oneshot_arm(watch->retry_timer, 0);
    return watch;
}

void kube_watch_free(KubeWatch *watch)
{
    if (!watch)
        return;
    kube_list_cancel(watch->list);
    kube_call_cancel(watch->call);
    kube_framer_reset(&watch->framer);
    sd_event_source_disable_unref(watch->retry_timer);
    sd_event_source_disable_unref(watch->steady_timer);
    free(watch->path);
    free(watch->version);
    free(watch->trouble);
    free(watch);
}

const char *kube_watch_trouble(const KubeWatch *watch)
{
    return watch->trouble;
}

long kube_watch_status(const KubeWatch *watch)
{
    return watch->trouble ? watch->status : 0;
}
