/* A collection of API objects as small structs, kept current by a watch. */
#pragma once

#include "agent/kube/watch.h"
#include "agent/objects/object.h"
#include "common/map.h"
#include "common/wake.h"

/* Each cached struct begins with an ObjectMeta. The next event may free it, so keep keys and not pointers. */
typedef struct CacheType {
    size_t size;
    void (*read)(ObjectMeta *item, json_t *object); /* fills in the rest of a zeroed struct */
    void (*clear)(ObjectMeta *item);                /* may be NULL */
    bool (*is_active)(const ObjectMeta *item);      /* may be NULL */

    /* May be NULL. Told of each change, with the userdata of the cache's Wake; `old` or `new` is NULL where
     * there is none. False if it is not worth a wake-up. */
    bool (*notice)(ObjectMeta *old, ObjectMeta *new, void *userdata);

    /* For a collection that one can do without: what is lost then, as a sentence. If the server forbids or
     * lacks it, that is logged once and nothing is asked until cache_retry(). */
    const char *if_refused;
} CacheType;

typedef struct Cache {
    const CacheType *type;
    Wake wake;   /* after each change, and whenever cache_is_current() may have changed */
    Map items;   /* by key */
    Map active;  /* the few that is_active() picks, so that a pass need not visit all */
    bool listed; /* at least once */
    bool listing;
    long refusal; /* 403 or 404 while the server refuses a collection that one can do without */
    long said_refusal;

    KubeClient *client;
    KubeWatch *watch;
    sd_event_source *timer;
    char *collection;
    char *label_selector;
    char *field_selector;
} Cache;

void cache_start(Cache *cache, KubeClient *client, const CacheType *type, const KubeQuery *query, Wake wake);

/* Leaves the cache zeroed. Accepts a zeroed one. */
void cache_stop(Cache *cache);

/* Asks again for a collection that was refused. */
void cache_retry(Cache *cache);

/* Whether it is complete, and the watch is working. */
bool cache_is_current(const Cache *cache);

/* Why the watch is failing, or NULL. */
const char *cache_trouble(const Cache *cache);

/* What the watch does with its news. */
void cache_notice(Cache *cache, KubeEvent event, json_t *object);
