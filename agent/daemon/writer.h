/* Writes for code that compares a cache with what should be, and says what is missing on every pass. The
 * writer drops a write that is in flight, that the cache has yet to show, that changed nothing last time, or
 * that failed a moment ago; and it asks for another pass when one is worth making. */
#pragma once

#include "agent/kube/client.h"
#include "common/map.h"
#include "common/wake.h"

typedef struct Write {
    KubeMethod method;
    const char *collection;
    const char *name;
    const char *subresource; /* may be NULL */
    const char *uid;         /* these two are preconditions, from the cache; NULL for a create */
    const char *version;
    json_t *body;       /* borrowed, and given the preconditions; NULL for a delete */
    const char *action; /* follows "cannot" in the log: "label a claim" */
    const char *done;   /* to log after a success; may be NULL */
} Write;

typedef struct Writer {
    KubeClient *client;
    Wake wake;
    size_t width;  /* how many writes may be in flight */
    bool optional; /* if it lacks the right, send nothing until writer_rescan() */
    char *error;   /* of the last write, if it failed; each new one is logged */
    long status;   /* likewise */

    Map targets;
    size_t in_flight;
    bool forbidden;
    sd_event_source *timer;
    uint64_t timer_at;
} Writer;

/* Lives as long as the client. */
void writer_start(Writer *writer, KubeClient *client, size_t width, Wake wake);

/* True if it was sent. */
bool writer_send(Writer *writer, const Write *write);

/* Forgets the past, so that everything is tried again. */
void writer_rescan(Writer *writer);
