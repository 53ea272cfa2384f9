/* A collection of API objects as small structs, kept current by a watch. */
#pragma once

#include "agent/daemon/wake.h"
#include "agent/kube/watch.h"
#include "common/map.h"

/* The first member of each cached struct. The next event may free it, so keep keys and not pointers. */
typedef struct CacheItem {
    char *key;        /* namespace/name, or the name alone */
    const char *name; /* the end of `key` */
    char *uid;
    char *version;
    bool terminating;
    bool listed;
} CacheItem;

typedef struct CacheType {
    size_t size;
    void (*read)(CacheItem *item, json_t *object); /* fills in the rest of a zeroed struct */
    void (*clear)(CacheItem *item);                /* may be NULL */
    bool (*is_active)(const CacheItem *item);      /* may be NULL */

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
    char *other_collection;
    bool tried_other;
    char *label_selector;
    char *field_selector;
} Cache;

/* `older_path` may name the collection in an older API version, for a server that lacks the query's. */
void cache_start(Cache *cache, KubeClient *client, const CacheType *type, const KubeQuery *query,
                 const char *older_path, Wake wake);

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

/* The item's namespace, or NULL. */
char *cache_item_namespace(const CacheItem *item);
