#include "agent/kube/framing.h"

#include <string.h>

#include "agent/kube/client.h"
#include "agent/kube/legible.h"
#include "common/json.h"

/* A buffer that one large object blew up is not kept. */
#define KEPT_CAPACITY ((size_t)32 << 10)

int kube_object_parse(const Buffer *text, json_t **ret, Error *error)
{
    /* jansson's own message is left out because it quotes the text. */
    json_auto_t *object = json_loadb(text->data, text->length, 0, NULL);
    if (!object) {
        /* Anyone who may make a claim can bring this about, and it must not stop a list. */
        _cleanup_(buffer_clear) Buffer legible = kube_json_legible(text);
        object = json_loadb(legible.data, legible.length, 0, NULL);
    }
    if (!json_is_object(object))
        return error_say(error, EBADMSG, "the reply is not a valid JSON object");
    *ret = take_ptr(&object);
    return 0;
}

static void track(KubeFramer *framer, char byte)
{
    if (framer->escaped)
        framer->escaped = false;
    else if (byte == '"')
        framer->in_string = !framer->in_string;
    else if (framer->in_string)
        framer->escaped = byte == '\\';
    else if (byte == '{' || byte == '[')
        framer->depth++;
    else if ((byte == '}' || byte == ']') && framer->depth > 0)
        framer->depth--;
}

static int append(Buffer *buffer, const char *bytes, size_t length, Error *error)
{
    if (length > KUBE_OBJECT_LIMIT - buffer->length)
        return error_say(error, EFBIG, KUBE_OBJECT_REFUSAL);
    buffer_append(buffer, bytes, length);
    return 0;
}

static int deliver(KubeFramer *framer, Error *error)
{
    json_auto_t *object = NULL;
    int r = kube_object_parse(&framer->object, &object, error);
    framer->object.length = 0;
    if (framer->object.capacity > KEPT_CAPACITY)
        buffer_clear(&framer->object);
    return r < 0 ? r : framer->callback(object, framer->userdata, error);
}

/* Takes bytes up to the end of the current object. */
static int feed_object(KubeFramer *framer, const char *bytes, size_t length, size_t *ret_used, Error *error)
{
    size_t outside = framer->in_items ? 2 : 0;
    size_t used = 0;
    while (used < length && framer->in_object) {
        track(framer, bytes[used++]);
        framer->in_object = framer->depth > outside;
    }
    *ret_used = used;
    int r = append(&framer->object, bytes, used, error);
    return r < 0 || framer->in_object ? r : deliver(framer, error);
}

static int feed_envelope(KubeFramer *framer, char byte, Error *error)
{
    if (!framer->in_string && byte == '"')
        framer->key_start = framer->envelope.length;
    framer->in_items = !framer->in_string && byte == '[' && framer->depth == 1 &&
                       text_starts_with(framer->envelope.data + framer->key_start, "\"items\"");
    track(framer, byte);
    return append(&framer->envelope, &byte, 1, error);
}

int kube_framer_feed(KubeFramer *framer, const char *bytes, size_t length, Error *error)
{
    for (size_t at = 0; at < length;) {
        char byte = bytes[at];
        bool between_objects = framer->framing == KUBE_FRAMING_WATCH || (framer->in_items && byte != ']');
        size_t used = 1;
        int r = 0;
        if (framer->in_object || (between_objects && byte == '{')) {
            framer->in_object = true;
            r = feed_object(framer, bytes + at, length - at, &used, error);
        } else if (!between_objects) {
            r = feed_envelope(framer, byte, error);
        } else if (byte == '\0' || !strchr(framer->in_items ? ", \t\r\n" : " \t\r\n", byte)) {
            r = error_say(error, EBADMSG, "the reply holds something other than JSON objects");
        }
        if (r < 0)
            return r;
        at += used;
    }
    return 0;
}

int kube_framer_envelope(const KubeFramer *framer, json_t **ret, Error *error)
{
    /* Taking any other reply for an empty list would make every object look deleted. */
    json_auto_t *envelope = NULL;
    if (kube_object_parse(&framer->envelope, &envelope, NULL) < 0)
        return error_say(error, EBADMSG, "the reply is not a complete list");
    const json_t *items = json_object_get(envelope, "items");
    bool all_delivered = json_is_null(items) || (json_is_array(items) && json_array_size(items) == 0);
    if (!all_delivered || !json_text_in(envelope, "metadata", "resourceVersion", NULL))
        return error_say(error, EBADMSG, "the reply is not a list with items and a resourceVersion");
    *ret = take_ptr(&envelope);
    return 0;
}

void kube_framer_reset(KubeFramer *framer)
{
    buffer_clear(&framer->object);
    buffer_clear(&framer->envelope);
    *framer =
        (KubeFramer){.framing = framer->framing, .callback = framer->callback, .userdata = framer->userdata};
}
