#include "agent/daemon/cache.h"

#include "agent/kube/call.h"
#include "common/log.h"
#include "common/text.h"
#include "common/timer.h"

/* Puts `new`, which may be NULL, in the place of what has the key. True if that calls for a wake-up. */
static bool replace(Cache *cache, const char *key, ObjectMeta *new)
{
    const CacheType *type = cache->type;
    ObjectMeta *old = map_remove(&cache->items, key);
    map_remove(&cache->active, key);
    if (new)
        map_put(&cache->items, new->key, new);
    if (new && type->is_active && type->is_active(new))
        map_put(&cache->active, new->key, new);

    bool news = !type->notice || type->notice(old, new, cache->wake.userdata);
    if (old && type->clear)
        type->clear(old);
    if (old)
        object_meta_clear(old);
    free(old);
    return news;
}

static void drop_all(Cache *cache, bool keep_listed)
{
    MAP_FOREACH(ObjectMeta, item, &cache->items)
        if (!keep_listed || !item->listed)
            replace(cache, item->key, NULL);
}

static bool take_object(Cache *cache, json_t *object, bool deleted)
{
    _cleanup_(object_meta_clear) ObjectMeta meta = {0};
    if (!object_meta_read(&meta, object))
        return false;
    if (deleted)
        return replace(cache, meta.key, NULL);

    ObjectMeta *item = xcalloc(1, cache->type->size);
    *item = meta;
    meta = (ObjectMeta){0};
    item->listed = true;
    cache->type->read(item, object);
    return replace(cache, item->key, item);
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
        MAP_FOREACH(ObjectMeta, item, &cache->items)
            item->listed = false;
        cache->listing = true;
        break;
    case KUBE_LISTED:
        take_object(cache, object, false);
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
        if (!take_object(cache, object, event == KUBE_DELETED))
            return;
        break;
    case KUBE_TROUBLE:
        /* A watch cannot be freed from its own callback. */
        if (is_refused(cache))
            oneshot_arm(cache->timer, 0);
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

    if (cache->said_refusal != status)
        log_info("%s: %s", cache->type->if_refused, status == 404 ? "the cluster has no such kind" : cause);
    cache->refusal = cache->said_refusal = status;
    wake_up(&cache->wake);
    return 0;
}

void cache_start(Cache *cache, KubeClient *client, const CacheType *type, const KubeQuery *query, Wake wake)
{
    *cache = (Cache){.type = type,
                     .wake = wake,
                     .client = client,
                     .timer = oneshot_new(kube_client_event(client), on_refused, cache),
                     .collection = xstrdup(query->path),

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
    free(cache->label_selector);
    free(cache->field_selector);
    *cache = (Cache){0};
}

void cache_retry(Cache *cache)
{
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
