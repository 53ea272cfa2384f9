#include "agent/daemon/cache.h"

#include <string.h>

#include "agent/kube/call.h"
#include "agent/kube/framing.h"
#include "agent/kube/timer.h"
#include "common/log.h"
#include "common/text.h"

static void drop(Cache *cache, const char *key)
{
    CacheItem *item = map_remove(&cache->items, key);
    if (!item)
        return;
    map_remove(&cache->active, key);
    if (cache->type->clear)
        cache->type->clear(item);
    free(item->key);
    free(item->uid);
    free(item->version);
    free(item);
}

static void drop_all(Cache *cache, bool keep_listed)
{
    MAP_FOREACH(CacheItem, item, &cache->items)
        if (!keep_listed || !item->listed)
            drop(cache, item->key);
}

static void replace(Cache *cache, json_t *object, bool deleted)
{
    const char *name = kube_object_metadata(object, "name");
    const char *namespace = kube_object_metadata(object, "namespace");
    if (!name)
        return;
    _cleanup_free_ char *key = namespace ? xasprintf("%s/%s", namespace, name) : xstrdup(name);
    drop(cache, key);
    if (deleted)
        return;

    CacheItem *item = xcalloc(1, cache->type->size);
    *item = (CacheItem){.key = take_ptr(&key),
                        .uid = xstrdup(kube_object_metadata(object, "uid")),
                        .version = xstrdup(kube_object_metadata(object, "resourceVersion")),
                        .terminating = kube_object_metadata(object, "deletionTimestamp") != NULL,
                        .listed = true};
    item->name = item->key + strlen(item->key) - strlen(name);
    cache->type->read(item, object);
    map_put(&cache->items, item->key, item);
    if (cache->type->is_active && cache->type->is_active(item))
        map_put(&cache->active, item->key, item);
}

static bool is_refused(const Cache *cache)
{
    long status = cache->watch ? kube_watch_status(cache->watch) : 0;
    return cache->type->if_refused && (status == 403 || status == 404);
}

void cache_notice(Cache *cache, KubeEvent event, json_t *object)
{
    switch (event) {
    case KUBE_LIST_BEGIN:
        MAP_FOREACH(CacheItem, item, &cache->items)
            item->listed = false;
        cache->listing = true;
        break;
    case KUBE_LISTED:
        replace(cache, object, false);
        return;
    case KUBE_LIST_END:
        drop_all(cache, true);
        cache->listed = true;
        cache->listing = false;
        cache->refusal = 0;
        break;
    case KUBE_CHANGED:
    case KUBE_DELETED:
        cache->said_refusal = 0;
        replace(cache, object, event == KUBE_DELETED);
        break;
    case KUBE_TROUBLE:
        /* A watch cannot be freed from its own callback. */
        if (is_refused(cache))
            kube_timer_arm(cache->timer, 0);
        break;
    }
    wake_up(&cache->wake);
}

static void on_event(KubeEvent event, json_t *object, void *userdata)
{
    cache_notice(userdata, event, object);
}

static void start_watch(Cache *cache)
{
    const KubeQuery query = {cache->collection, cache->label_selector, cache->field_selector};
    cache->watch = kube_watch_new(cache->client, &query, on_event, cache);
}

static int on_refused(sd_event_source *source, uint64_t time, void *userdata)
{
    Cache *cache = userdata;
    if (!is_refused(cache))
        return 0;

    long status = kube_watch_status(cache->watch);
    _cleanup_free_ char *cause = xstrdup(kube_watch_trouble(cache->watch));
    kube_watch_free(take_ptr(&cache->watch));
    drop_all(cache, false);
    cache->listed = false;

    if (status == 404 && cache->other_collection && !cache->tried_other) {
        char *missing = cache->collection;
        cache->collection = cache->other_collection;
        cache->other_collection = missing;
        cache->tried_other = true;
        start_watch(cache);
        return 0;
    }
    if (cache->said_refusal != status)
        log_info("%s: %s", cache->type->if_refused, status == 404 ? "the cluster has no such kind" : cause);
    cache->refusal = cache->said_refusal = status;
    wake_up(&cache->wake);
    return 0;
}

void cache_start(Cache *cache, KubeClient *client, const CacheType *type, const KubeQuery *query,
                 const char *older_path, Wake wake)
{
    *cache = (Cache){.type = type,
                     .wake = wake,
                     .client = client,
                     .timer = kube_timer_new(kube_client_event(client), on_refused, cache),
                     .collection = xstrdup(query->path),
                     .other_collection = xstrdup(older_path),
                     .label_selector = xstrdup(query->label_selector),
                     .field_selector = xstrdup(query->field_selector)};
    start_watch(cache);
}

void cache_stop(Cache *cache)
{
    kube_watch_free(cache->watch);
    sd_event_source_disable_unref(cache->timer);
    drop_all(cache, false);
    map_clear(&cache->items);
    map_clear(&cache->active);
    free(cache->collection);
    free(cache->other_collection);
    free(cache->label_selector);
    free(cache->field_selector);
    *cache = (Cache){0};
}

void cache_retry(Cache *cache)
{
    cache->tried_other = false;
    if (cache->client && !cache->watch)
        start_watch(cache);
}

const char *cache_trouble(const Cache *cache)
{
    return cache->watch && !is_refused(cache) ? kube_watch_trouble(cache->watch) : NULL;
}

bool cache_is_current(const Cache *cache)
{
    return cache->listed && !cache->listing && !(cache->watch && kube_watch_trouble(cache->watch));
}

char *cache_item_namespace(const CacheItem *item)
{
    return item->name == item->key ? NULL : xstrndup(item->key, (size_t)(item->name - item->key) - 1);
}
