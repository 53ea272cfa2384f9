/* Labels each VolumeSnapshotContent with the node in its handle, so that each agent watches only its own, and
 * answers for those that no agent will. A label that is there stays: a takeover changes it. */
#include "agent/controller/controller.h"

#include "agent/controller/sightings.h"
#include "agent/model/handle.h"

#define DEFINITION_RETRY (5 * USEC_PER_SEC)
#define NODE_PATIENCE (5 * USEC_PER_SEC) /* a kubelet may be about to register again */

typedef struct Memory {
    Map orphans; /* of Sightings: contents whose node does not exist */
    uint64_t next_retry;
} Memory;

static void write_content(Reconciler *reconciler, const Content *content, json_t *patch, const char *action,
                          const char *done)
{
    writer_send(&reconciler->writer, &(Write){.method = KUBE_MERGE_PATCH,
                                              .collection = CONTENT_COLLECTION,
                                              .name = content->meta.name,
                                              .uid = content->meta.uid,
                                              .version = content->meta.version,
                                              .body = patch,
                                              .action = action,
                                              .done = done});
    json_decref(patch);
}

static void warn(Reconciler *reconciler, const Content *content, const char *reason, const char *message)
{
    const EventTarget target = {"VolumeSnapshotContent", NULL, content->meta.name, content->meta.uid};
    events_warn(&reconciler->controller->events, &target, reason, "", message);
}

/* That erases nothing. If the node's disks return, the snapshot is listed there with no content. */
static void let_go(Reconciler *reconciler, const Content *content, const char *cause)
{
    _cleanup_free_ char *done =
        xasprintf("let the VolumeSnapshotContent %s go: %s", content->meta.name, cause);
    write_content(reconciler, content, content_let_go_patch(content), "let a VolumeSnapshotContent go", done);
}

static void label(Reconciler *reconciler, const Content *content)
{
    _cleanup_free_ char *node =
        handle_node(content->snapshot_handle ? content->snapshot_handle : content->volume_handle);
    if (node)
        write_content(reconciler, content, content_label_patch(node),
                      "label a VolumeSnapshotContent with its node", NULL);
    else if (content->released && content->protected)
        let_go(reconciler, content, "its handle names no node");
    else
        warn(reconciler, content, "BadHandle", "its handle is not NODE:UUID, as `localvol status` shows it");
}

static bool cleans_thin_class(const Controller *controller)
{
    const NodeCleanup *cleanup = controller->config->node_cleanup;
    for (size_t i = 0; cleanup && !cleanup->dry_run && i < cleanup->class_names.count; i++) {
        const StorageClass *class =
            map_get(&controller->caches[CACHE_CLASSES].items, cleanup->class_names.items[i]);
        if (class && class_is_thin(config_find_class(controller->config, class->infra_class)))
            return true;
    }
    return false;
}

/* Returns when to look again. */
static uint64_t answer_for_node(Reconciler *reconciler, const Content *content, uint64_t now)
{
    const Controller *controller = reconciler->controller;
    Memory *memory = reconciler->state;
    bool cleans = content->released && content->protected && cleans_thin_class(controller);
    uint64_t due = sighted_since(&memory->orphans, content->meta.name, now) +
                   (cleans ? controller->config->node_cleanup->delay_usec : NODE_PATIENCE);
    if (now < due)
        return due;

    _cleanup_free_ char *cause = xasprintf("the node %s does not exist", content->node_label);
    _cleanup_free_ char *message = xasprintf(
        "%s; run `localvol takeover` where its disks are now, or have nodeCleanup cover a thin class", cause);
    if (cleans)
        let_go(reconciler, content, cause);
    else
        warn(reconciler, content, "NodeGone", message);
    return UINT64_MAX;
}

/* The definitions may be installed at any time. */
static uint64_t await_definitions(Reconciler *reconciler, uint64_t now)
{
    Cache *caches = reconciler->controller->caches;
    Memory *memory = reconciler->state;
    if (caches[CACHE_CONTENTS].refusal == 0 && caches[CACHE_SNAPSHOTS].refusal == 0)
        return UINT64_MAX;
    if (now >= memory->next_retry) {
        cache_retry(&caches[CACHE_CONTENTS]);
        cache_retry(&caches[CACHE_SNAPSHOTS]);
        memory->next_retry = now + DEFINITION_RETRY;
    }
    return memory->next_retry;
}

static uint64_t reconcile(Reconciler *reconciler, uint64_t now)
{
    const Cache *caches = reconciler->controller->caches;
    uint64_t wake = await_definitions(reconciler, now);
    MAP_FOREACH(const Content, content, &caches[CACHE_CONTENTS].active) {
        uint64_t due = UINT64_MAX;
        if (!content->node_label)
            label(reconciler, content);
        else if (!labelled_node(&caches[CACHE_NODES], content->node_label))
            due = answer_for_node(reconciler, content, now);
        wake = due < wake ? due : wake;
    }
    sightings_sweep(&((Memory *)reconciler->state)->orphans);
    return wake;
}

/* A node may have come and gone unseen. */
static void reset(Reconciler *reconciler)
{
    sightings_sweep(&((Memory *)reconciler->state)->orphans);
    reconciler->due = 0;
}

const ReconcilerType keep_contents_reconciler = {
    .reconcile = reconcile,
    .caches = CACHE_BIT(CACHE_CONTENTS) | CACHE_BIT(CACHE_SNAPSHOTS) | CACHE_BIT(CACHE_NODES) |
              CACHE_BIT(CACHE_CLASSES),
    .state_size = sizeof(Memory),
    .reset = reset,
    .interrupt = reset,
};
