#include "agent/kube/reply.h"

#include "agent/kube/framing.h"

static const char *status_field(const json_t *body, const char *field)
{
    if (!text_equal(json_string_value(json_object_get(body, "kind")), "Status"))
        return NULL;
    return json_string_value(json_object_get(body, field));
}

static KubeOutcome classify_failure(long status, const json_t *body)
{
    /* A proxy answers 408 or 499 also when it has passed the request on and tired of waiting. */
    if (status < 400 || status >= 500 || status == 408 || status == 499)
        return KUBE_UNKNOWN;
    if (status == 404 && text_equal(status_field(body, "reason"), "NotFound"))
        return KUBE_NOT_FOUND;
    if (status == 409 && status_field(body, "kind"))
        return KUBE_CONFLICT;
    return status == 403 ? KUBE_FORBIDDEN : KUBE_REJECTED;
}

static char *describe_failure(long status, const json_t *body, const char *server)
{
    const char *message = status_field(body, "message");
    if (status == 401)
        return xasprintf("%s did not accept the credentials (HTTP 401 Unauthorized)", server);
    if (status >= 300 && status < 400)
        return xasprintf("%s answered with a redirect (HTTP %ld), which is never followed", server, status);
    if (message && *message)
        return xasprintf("%s (HTTP %ld)", message, status);
    return xasprintf("%s answered HTTP %ld", server, status);
}

KubeReply kube_reply_from(const KubeProgress *progress, const char *server, bool streamed)
{
    KubeReply reply = {
        .outcome = KUBE_UNKNOWN, .status = progress->status, .retry_after_usec = progress->retry_after_usec};
    const char *failure = progress->failure ? progress->failure : "the reply has no status";
    Error error;
    if (!progress->sent) {
        reply.outcome = KUBE_REJECTED;
        reply.message = xasprintf("cannot reach %s: %s", server, failure);
    } else if (reply.status >= 300) {
        kube_object_parse(&progress->body, &reply.body, NULL);
        reply.outcome = classify_failure(reply.status, reply.body);
        reply.message = describe_failure(reply.status, reply.body, server);
    } else if (progress->failure || reply.status == 0) {
        reply.message = xasprintf("no usable reply from %s: %s", server, failure);
    } else if (streamed) {
        reply.outcome = KUBE_OK;
        reply.body = must(json_object());
    } else if (kube_object_parse(&progress->body, &reply.body, &error) < 0) {
        reply.message = xasprintf("no usable reply from %s: %s", server, error.message);
    } else {
        reply.outcome = KUBE_OK;
    }
    return reply;
}

void kube_reply_clear(KubeReply *reply)
{
    json_decref(reply->body);
    free((char *)reply->message);
    *reply = (KubeReply){0};
}
