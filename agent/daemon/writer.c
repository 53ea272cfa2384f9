#include "agent/daemon/writer.h"

#include <string.h>

#include "agent/kube/call.h"
#include "agent/kube/framing.h"
#include "common/clock.h"
#include "common/json.h"
#include "common/log.h"
#include "common/text.h"
#include "common/timer.h"

#define WATCH_PATIENCE USEC_PER_SEC
#define RETRY_FIRST (200 * USEC_PER_MSEC)
#define RETRY_LIMIT (15 * USEC_PER_SEC)
#define REFUSED_RETRY_LIMIT (5 * USEC_PER_MINUTE)

/* The last write to one object. */
typedef struct Target {
    Writer *writer;
    char *path;
    char *action;
    char *done;
    char *version; /* that it was based on */
    char *result;  /* the version that it led to */
    uint64_t digest;
    uint64_t not_before;
    unsigned failures;
    bool busy;
} Target;

static int on_timer(sd_event_source *source, uint64_t time, void *userdata)
{
    Writer *writer = userdata;
    writer->timer_at = UINT64_MAX;
    wake_up(&writer->wake);
    return 0;
}

void writer_start(Writer *writer, KubeClient *client, size_t width, Wake wake)
{
    *writer = (Writer){.client = client,
                       .wake = wake,
                       .width = width,
                       .timer = oneshot_new(kube_client_event(client), on_timer, writer),
                       .timer_at = UINT64_MAX};
}

/* Unlike a missing right, this depends on other objects, such as a Node that has the same labels. The status
 * can be the same, so only the words of a policy or a webhook tell. */
static bool is_denied_at_admission(const KubeReply *reply)
{
    return reply->message &&
           (strstr(reply->message, " denied request") || strstr(reply->message, " denied the request"));
}

static void note_failure(Target *target, const KubeReply *reply)
{
    Writer *writer = target->writer;
    bool refused =
        reply->status >= 400 && reply->status < 500 && reply->status != 429 && !is_denied_at_admission(reply);
    target->not_before =
        clock_now() + reply->retry_after_usec +
        clock_backoff(++target->failures, RETRY_FIRST, refused ? REFUSED_RETRY_LIMIT : RETRY_LIMIT);
    writer->forbidden |= writer->optional && refused && reply->outcome == KUBE_FORBIDDEN;

    /* The message names the object, so the status tells better whether there is anything new to say. */
    bool news = !writer->error || writer->status != reply->status;
    free(writer->error);
    writer->error = xasprintf("cannot %s: %s", target->action, reply->message);
    writer->status = reply->status;
    log_message(news ? LOG_WARNING : LOG_DEBUG, NULL, "%s", writer->error);
}

static void on_written(const KubeReply *reply, void *userdata)
{
    Target *target = userdata;
    Writer *writer = target->writer;
    target->busy = false;
    writer->in_flight--;

    if (reply->outcome == KUBE_OK) {
        text_set(&target->result, json_text_in(reply->body, "metadata", "resourceVersion", NULL));
        text_set(&writer->error, NULL);
        target->not_before = clock_now() + WATCH_PATIENCE;
        target->failures = 0;
        if (target->done)
            log_info("%s", target->done);
    } else if (reply->outcome == KUBE_CONFLICT || reply->outcome == KUBE_NOT_FOUND) {
        /* The cache is behind, as a rule, and its next version is tried at once. */
        log_debug("cannot %s: %s", target->action, reply->message);
        if (target->failures > 2)
            note_failure(target, reply);
        else
            target->not_before = clock_now() + clock_backoff(++target->failures, RETRY_FIRST, RETRY_LIMIT);
    } else {
        note_failure(target, reply);
    }
    wake_up(&writer->wake);
}

static bool must_wait(Writer *writer, const Target *target, const Write *write, uint64_t digest)
{
    /* The server made something else of this very write, and would do so again. */
    if (target->busy ||
        (target->digest == digest && write->version && text_equal(target->result, write->version)))
        return true;

    uint64_t now = clock_now();
    if (!text_equal(target->version, write->version) || now >= target->not_before)
        return false;
    if (target->not_before < writer->timer_at) {
        writer->timer_at = target->not_before;
        oneshot_arm(writer->timer, target->not_before - now);
    }
    return true;
}

static json_t *guard(const Write *write)
{
    json_auto_t *pins = must(json_pack("{ss* ss*}", "uid", write->uid, "resourceVersion", write->version));
    if (write->method == KUBE_DELETE)
        return must(
            json_pack("{ss ss sO}", "apiVersion", "v1", "kind", "DeleteOptions", "preconditions", pins));

    json_auto_t *metadata = must(json_pack("{sO}", "metadata", pins));
    json_object_update_recursive(write->body, metadata);
    return json_incref(write->body);
}

static char *request_path(const Write *write, const char *object_path)
{
    const char *path = write->method == KUBE_CREATE ? write->collection : object_path;
    return write->subresource ? path_join(path, write->subresource) : xstrdup(path);
}

bool writer_send(Writer *writer, const Write *write)
{
    if (writer->forbidden || writer->in_flight >= writer->width)
        return false;

    _cleanup_free_ char *name = kube_escape(write->name);
    _cleanup_free_ char *object_path = path_join(write->collection, name);
    uint64_t digest = json_digest(write->body);
    Target *target = map_get(&writer->targets, object_path);
    if (target && must_wait(writer, target, write, digest))
        return false;
    if (!target) {
        target = xcalloc(1, sizeof *target);
        *target = (Target){.writer = writer, .path = xstrdup(object_path)};
        map_put(&writer->targets, target->path, target);
    }

    text_set(&target->action, write->action);
    text_set(&target->done, write->done);
    text_set(&target->version, write->version);
    text_set(&target->result, NULL);
    target->digest = digest;
    target->busy = true;
    writer->in_flight++;

    _cleanup_free_ char *path = request_path(write, object_path);
    json_auto_t *body = guard(write);
    kube_request(writer->client, write->method, path, body, on_written, target);
    return true;
}

void writer_rescan(Writer *writer)
{
    writer->forbidden = false;
    MAP_FOREACH(Target, target, &writer->targets) {
        if (target->busy)
            continue;
        map_remove(&writer->targets, target->path);
        free(target->path);
        free(target->action);
        free(target->done);
        free(target->version);
        free(target->result);
        free(target);
    }
}
