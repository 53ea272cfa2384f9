/* Consistent, paged lists in bounded memory, and watches that keep themselves going. */
#pragma once

#include "agent/kube/client.h"

typedef struct KubeQuery {
    const char *path;           /* of the collection */
    const char *label_selector; /* these two may be NULL, and are not yet escaped */
    const char *field_selector;
} KubeQuery;

typedef void KubeItemCallback(json_t *object, void *userdata);

/* Visits each object, one in memory at a time, and then calls `done` once. After a failure the visit was
 * partial. An expired continue token is such a failure, with status 410: list again. */
void kube_list(KubeClient *client, const KubeQuery *query, KubeItemCallback *item, KubeCallback *done,
               void *userdata);

typedef enum KubeEvent {
    KUBE_LIST_BEGIN, /* changes may have been missed; comes again if the list fails midway */
    KUBE_LISTED,
    KUBE_LIST_END, /* whatever was not listed since the last KUBE_LIST_BEGIN is gone */
    KUBE_CHANGED,
    KUBE_DELETED,
    KUBE_TROUBLE, /* kube_watch_trouble() has changed */
} KubeEvent;

typedef struct KubeWatch KubeWatch;

/* `object` is borrowed, and NULL unless the event is about one. The callback must not free the watch. */
typedef void KubeWatchCallback(KubeEvent event, json_t *object, void *userdata);

/* Lists, then watches, and retries for ever. Between two lists no change is missed.
 *
 * A version means nothing to a cluster that was restored from a backup, which may even have reached the same
 * number again. So only a stream that the server ended at the agreed time is resumed, and only at once. Any
 * other break leads to a list. */
KubeWatch *kube_watch_new(KubeClient *client, const KubeQuery *query, KubeWatchCallback *callback,
                          void *userdata);
void kube_watch_free(KubeWatch *watch);

/* Why the watch is failing, or NULL. The routine renewal of a watch is no trouble. */
const char *kube_watch_trouble(const KubeWatch *watch);

/* The HTTP status of the request that caused the trouble, or 0. */
long kube_watch_status(const KubeWatch *watch);
