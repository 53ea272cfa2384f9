#include "agent/kube/list.h"

#include <string.h>

#include "agent/kube/call.h"
#include "agent/kube/framing.h"
#include "common/json.h"

/* Items are streamed, so this bounds the server's memory rather than ours. */
#define PAGE_SIZE_TEXT "500"

struct KubeList {
    KubeClient *client;
    uint64_t server;
    char *path;
    char *token; /* of the page that is being read; NULL for the first */
    KubeCall *call;
    KubeFramer framer;
    KubeItemCallback *item;
    KubeCallback *done;
    void *userdata;
};

static void request_page(KubeList *list);

void kube_query_add(Buffer *path, const char *name, const char *value)
{
    if (!value)
        return;
    _cleanup_free_ char *escaped = kube_escape(value);
    buffer_printf(path, "%c%s=%s", strchr(path->data, '?') ? '&' : '?', name, escaped);
}

char *kube_query_path(const KubeQuery *query)
{
    Buffer path = {0};
    buffer_printf(&path, "%s", query->path);
    kube_query_add(&path, "labelSelector", query->label_selector);
    kube_query_add(&path, "fieldSelector", query->field_selector);
    return buffer_take(&path);
}

static void list_free(void *userdata)
{
    KubeList *list = userdata;
    kube_framer_reset(&list->framer);
    free(list->path);
    free(list->token);
    free(list);
}

void kube_list_cancel(KubeList *list)
{
    if (!list)
        return;
    kube_call_cancel(list->call);
    list_free(list);
}

static void finish(KubeList *list, const KubeReply *reply)
{
    KubeCallback *done = list->done;
    void *userdata = list->userdata;
    list_free(list);
    done(reply, userdata);
}

static int on_item(json_t *object, void *userdata, Error *error)
{
    const KubeList *list = userdata;
    list->item(object, list->userdata);
    return 0;
}

static int on_bytes(const char *bytes, size_t length, void *userdata, Error *error)
{
    KubeList *list = userdata;
    return kube_framer_feed(&list->framer, bytes, length, error);
}

static void on_page(const KubeReply *reply, void *userdata)
{
    KubeList *list = userdata;
    KubeReply result = *reply;
    list->call = NULL;
    if (reply->outcome != KUBE_OK) {
        /* The server offers a token to go on with, but the rest would come from another moment. */
        if (reply->status == 410)
            result.message = "the list expired before its last page was read (HTTP 410)";
        finish(list, &result);
        return;
    }

    json_auto_t *envelope = NULL;
    Error error;
    int r = kube_framer_envelope(&list->framer, &envelope, &error);
    const char *token = json_text_in(envelope, "metadata", "continue", NULL);
    if (token && text_equal(token, list->token))
        r = error_say(&error, EBADMSG, "the server sent the same page of a list twice");
    if (r >= 0 && token) {
        text_set(&list->token, token);
        request_page(list);
        return;
    }
    result.outcome = r < 0 ? KUBE_UNKNOWN : KUBE_OK;
    result.message = r < 0 ? error.message : NULL;
    result.body = envelope;
    finish(list, &result);
}

/* With no resourceVersion the server answers from its latest state, never from a cache that lags. */
static void request_page(KubeList *list)
{
    _cleanup_(buffer_clear) Buffer path = {0};
    buffer_printf(&path, "%s", list->path);
    kube_query_add(&path, "limit", PAGE_SIZE_TEXT);
    kube_query_add(&path, "continue", list->token);

    KubeCallSpec spec = {
        .kind = KUBE_CALL_LIST,
        .path = path.data,
        .sink = on_bytes,
        .done = on_page,
        .abandon = list_free,
        .userdata = list,
        .server = list->server,
    };
    kube_framer_reset(&list->framer);
    list->call = kube_call_start(list->client, &spec);
}

KubeList *kube_list_start(KubeClient *client, const char *path, KubeItemCallback *item, KubeCallback *done,
                          void *userdata)
{
    KubeList *list = xcalloc(1, sizeof *list);
    *list = (KubeList){
        .client = client,
        .server = kube_client_server(client),
        .path = xstrdup(path),
        .framer = {.framing = KUBE_FRAMING_LIST, .callback = on_item, .userdata = list},
        .item = item,
        .done = done,
        .userdata = userdata,
    };
    request_page(list);
    return list;
}

void kube_list(KubeClient *client, const KubeQuery *query, KubeItemCallback *item, KubeCallback *done,
               void *userdata)
{
    _cleanup_free_ char *path = kube_query_path(query);
    kube_list_start(client, path, item, done, userdata);
}
