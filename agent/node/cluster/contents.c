#include "agent/node/cluster/contents.h"

#include <string.h>

#include "agent/config/names.h"
#include "agent/model/handle.h"
#include "agent/objects/content.h"
#include "common/clock.h"

#define WRITES_AT_ONCE 4
#define RETRY_FIRST USEC_PER_SEC
#define RETRY_LIMIT USEC_PER_MINUTE

/* A node that watched all VolumeSnapshots would pay for every other node's. */
typedef struct SourceWatch {
    char *key;
    Cache cache;
    bool wanted;
} SourceWatch;

static void wake_contents(void *userdata)
{
    wake_up(&((Contents *)userdata)->cluster->wake_scoped);
}

static bool notice_source(ObjectMeta *old, ObjectMeta *new, void *userdata)
{
    Contents *contents = userdata;
    if (old)
        map_remove(&contents->sources, old->key);
    if (new)
        map_put(&contents->sources, new->key, new);
    return true;
}

static const CacheType content_type = {sizeof(Content), content_read, content_clear,
                                       .if_refused =
                                           "no snapshot is taken until VolumeSnapshotContents can be read"};
static const CacheType source_type = {sizeof(VolumeSnapshot), volume_snapshot_read, volume_snapshot_clear,
                                      .notice = notice_source};

static void want_source(Contents *contents, const Claim *claim)
{
    SourceWatch *watch = map_get(&contents->watches, claim->source);
    if (!watch) {
        _cleanup_free_ char *namespace = kube_escape(claim->meta.namespace);
        _cleanup_free_ char *path = xasprintf(SNAPSHOT_API "/namespaces/%s/volumesnapshots", namespace);
        _cleanup_free_ char *selector = xasprintf("metadata.name=%s", strchr(claim->source, '/') + 1);
        watch = xcalloc(1, sizeof *watch);
        watch->key = xstrdup(claim->source);
        map_put(&contents->watches, watch->key, watch);
        cache_start(&watch->cache, contents->cluster->client, &source_type,
                    &(KubeQuery){.path = path, .field_selector = selector}, (Wake){wake_contents, contents});
    }
    watch->wanted = true;
}

/* A tenant chooses the name, so only one that an object can have goes into a selector. */
static void reconcile_sources(Contents *contents, const Claims *claims)
{
    MAP_FOREACH(const Claim, claim, &claims->waiting)
        if (contents->cache.listed && claim->source_kind == SOURCE_SNAPSHOT &&
            !check_object_name(strchr(claim->source, '/') + 1))
            want_source(contents, claim);

    MAP_FOREACH(SourceWatch, watch, &contents->watches) {
        if (watch->wanted) {
            watch->wanted = false;
            continue;
        }
        map_remove(&contents->watches, watch->key);
        cache_stop(&watch->cache);
        free(watch->key);
        free(watch);
    }
}

uint64_t contents_reconcile(Contents *contents, const Claims *claims, uint64_t now)
{
    Cluster *cluster = contents->cluster = claims->cluster;
    const Wake wake = {wake_contents, contents};
    bool wanted = config_has_thin_class(cluster->context.config);
    if (wanted && !contents->writer.client)
        writer_start(&contents->writer, cluster->client, WRITES_AT_ONCE, wake);
    if (wanted && !contents->cache.client) {
        _cleanup_free_ char *selector = xasprintf(LABEL_NODE "=%s", cluster->context.node_label);
        cache_start(&contents->cache, cluster->client, &content_type,
                    &(KubeQuery){.path = CONTENT_COLLECTION, .label_selector = selector}, wake);
    } else if (!wanted && contents->cache.client) {
        cache_stop(&contents->cache);
    }
    reconcile_sources(contents, claims);

    /* The definitions may be installed at any time. */
    if (!wanted || contents->cache.watch)
        return UINT64_MAX;
    if (now < contents->retry.at)
        return contents->retry.at;
    contents->retry.at = now + clock_backoff(++contents->retry.failures, RETRY_FIRST, RETRY_LIMIT);
    cache_retry(&contents->cache);
    return UINT64_MAX;
}

static void warn(TextList *warnings, const char *what, const char *trouble)
{
    if (trouble)
        *ARRAY_APPEND(warnings->items, warnings->count) = xasprintf("cannot follow %s: %s", what, trouble);
}

void contents_describe(const Contents *contents, Snapshot *snapshot, TextList *warnings)
{
    snapshot->contents = cache_is_current(&contents->cache) ? &contents->cache.items : NULL;
    snapshot->sources = &contents->sources;
    warn(warnings, "VolumeSnapshotContents",
         contents->cache.refusal == HTTP_FORBIDDEN
             ? "the agent's account lacks localvol's RBAC rules for them"
             : cache_trouble(&contents->cache));
    MAP_FOREACH(const SourceWatch, watch, &contents->watches)
        warn(warnings, watch->key, cache_trouble(&watch->cache));
    if (contents->writer.error && contents->cache.items.count > 0)
        text_list_add(warnings, contents->writer.error);
}

static json_t *render_patch(const Contents *contents, const ContentUpdate *update)
{
    const Content *content = update->content;
    if (update->step == CONTENT_READY) {
        _cleanup_free_ char *handle =
            handle_make(contents->cluster->context.node_label, update->snapshot->id);
        return content_ready_patch(content->snapshot_handle ? content->snapshot_handle : handle,
                                   update->snapshot);
    }
    if (update->step == CONTENT_FAILED)
        return content_error_patch(update->message);
    return update->step == CONTENT_CONFIRM ? content_confirm_patch(content) : content_let_go_patch(content);
}

void contents_answer(Contents *contents, const Plan *plan)
{
    for (size_t i = 0; i < plan->content_update_count; i++) {
        const ContentUpdate *update = &plan->content_updates[i];
        const ObjectMeta *meta = &update->content->meta;
        json_auto_t *patch = render_patch(contents, update);
        _cleanup_free_ char *done = update->step == CONTENT_FAILED
                                        ? xasprintf("%s is not ready: %s", meta->name, update->message)
                                        : NULL;
        writer_send(&contents->writer,
                    &(Write){.method = KUBE_MERGE_PATCH,
                             .collection = CONTENT_COLLECTION,
                             .name = meta->name,
                             .subresource = json_object_get(patch, "status") ? "status" : NULL,
                             .uid = meta->uid,
                             .version = meta->version,
                             .body = patch,
                             .action = "write a VolumeSnapshotContent",
                             .done = done});
    }
}
