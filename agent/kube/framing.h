/* Cuts a stream of JSON into objects, so that only one is in memory at a time. */
#pragma once

#include <jansson.h>

#include "common/error.h"
#include "common/text.h"

/* The API server stores 2 MiB at most, and JSON spends up to six bytes on each. */
#define KUBE_OBJECT_LIMIT ((size_t)16 << 20)
#define KUBE_OBJECT_REFUSAL "the API server sent an object that is larger than the limit of 16 MiB"

typedef enum KubeFraming {
    KUBE_FRAMING_WATCH, /* one object after another */
    KUBE_FRAMING_LIST,  /* the elements of one object's "items" */
} KubeFraming;

/* `object` is borrowed. A negative result ends the stream. */
typedef int KubeFrameCallback(json_t *object, void *userdata, Error *error);

/* Set the first three fields and leave the rest zero. */
typedef struct KubeFramer {
    KubeFraming framing;
    KubeFrameCallback *callback;
    void *userdata;

    Buffer object;
    Buffer envelope; /* a list without its items */
    size_t depth;
    size_t key_start; /* of the envelope's latest string */
    bool in_object;
    bool in_items;
    bool in_string;
    bool escaped;
} KubeFramer;

/* Takes the stream in pieces of any size. After a failure, only kube_framer_reset() may follow. */
int kube_framer_feed(KubeFramer *framer, const char *bytes, size_t length, Error *error);

/* At the end of a list: what surrounded the items, provided that the list was whole. */
int kube_framer_envelope(const KubeFramer *framer, json_t **ret, Error *error);

/* Frees its memory, and makes it ready for another stream. */
void kube_framer_reset(KubeFramer *framer);

/* Parses one JSON object. No text in the result holds a NUL; see kube_json_legible(). */
int kube_object_parse(const Buffer *text, json_t **ret, Error *error);
