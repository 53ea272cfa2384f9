/* The table of reconcilers, and when each runs. */
#include "agent/controller/controller.h"

#include "agent/objects/pv.h"
#include "agent/plan/claim_class.h"
#include "common/log.h"

#define WRITES_AT_ONCE 8

static const ReconcilerType *const types[] = {
    &label_claims_reconciler,   &return_claims_reconciler,   &report_loops_reconciler,
    &keep_driver_reconciler,    &keep_classes_reconciler,    &explain_claims_reconciler,
    &clean_nodes_reconciler,    &mark_shared_reconciler,     &check_affinity_reconciler,
    &notice_silence_reconciler, &expire_erasures_reconciler, &keep_contents_reconciler,
    &steer_copies_reconciler,
};

void reconciler_wake(void *userdata)
{
    Reconciler *reconciler = userdata;
    reconciler->due = 0;
    controller_wake(reconciler->controller);
}

void reconciler_say(Reconciler *reconciler, const char *trouble)
{
    if (trouble && !text_equal(trouble, reconciler->trouble))
        log_warning("%s", trouble);
    text_set(&reconciler->trouble, trouble);
}

bool reconciler_write_claim(Reconciler *reconciler, const Claim *claim, json_t *patch, const char *action,
                            const char *done)
{
    const char *namespace = claim->meta.namespace;
    _cleanup_free_ char *collection = xasprintf("/api/v1/namespaces/%s/persistentvolumeclaims", namespace);
    return writer_send(&reconciler->writer, &(Write){.method = patch ? KUBE_MERGE_PATCH : KUBE_DELETE,
                                                     .collection = collection,
                                                     .name = claim->meta.name,
                                                     .uid = claim->meta.uid,
                                                     .version = claim->meta.version,
                                                     .body = patch,
                                                     .action = action,
                                                     .done = done});
}

bool reconciler_write_pv(Reconciler *reconciler, const ClusterPv *pv, json_t *patch, const char *action,
                         const char *done)
{
    return writer_send(&reconciler->writer, &(Write){.method = patch ? KUBE_MERGE_PATCH : KUBE_DELETE,
                                                     .collection = PV_COLLECTION,
                                                     .name = pv->meta.name,
                                                     .uid = pv->meta.uid,
                                                     .version = pv->meta.version,
                                                     .body = patch,
                                                     .action = action,
                                                     .done = done});
}

void reconciler_warn_pv(Reconciler *reconciler, const ClusterPv *pv, const char *reason, const char *message)
{
    const EventTarget target = {"PersistentVolume", NULL, pv->meta.name, pv->meta.uid};
    events_warn(&reconciler->controller->events, &target, reason, "", message);
}

void reconciler_warn_claim(Reconciler *reconciler, const Claim *claim, const char *reason,
                           const char *message)
{
    const char *namespace = claim->meta.namespace;
    const EventTarget target = {"PersistentVolumeClaim", namespace, claim->meta.name, claim->meta.uid};
    events_warn(&reconciler->controller->events, &target, reason, "", message);
}

void reconciler_note_claim(Reconciler *reconciler, const Claim *claim, const ClusterPv *pv,
                           const char *reason)
{
    const char *node = !pv ? claim->selected_node : pv->node_name ? pv->node_name : pv->node_label;
    *ARRAY_APPEND(reconciler->claim_troubles, reconciler->claim_trouble_count) = (ClaimTrouble){
        .claim = xstrdup(claim->meta.key),
        .reason = reason,
        .class_name = xstrdup(claim->class_name),
        .node = xstrdup(node),
        .volume = pv ? xstrdup(pv->meta.name) : NULL,
        .path = pv && pv->path ? path_absolute(pv->path) : NULL,
    };
}

static void forget_claim_troubles(Reconciler *reconciler)
{
    for (size_t i = 0; i < reconciler->claim_trouble_count; i++) {
        const ClaimTrouble *trouble = &reconciler->claim_troubles[i];
        char *const texts[] = {trouble->claim, trouble->class_name, trouble->node, trouble->volume,
                               trouble->path};
        for (size_t j = 0; j < ARRAY_SIZE(texts); j++)
            free(texts[j]);
    }
    free(take_ptr(&reconciler->claim_troubles));
    reconciler->claim_trouble_count = 0;
}

void reconcilers_describe(const Controller *controller, ControllerStatus *status)
{
    for (size_t i = 0; i < ARRAY_SIZE(types); i++)
        for (size_t j = 0; j < controller->reconcilers[i].claim_trouble_count; j++)
            *ARRAY_APPEND(status->troubles, status->trouble_count) =
                &controller->reconcilers[i].claim_troubles[j];
}

static void on_cache(void *userdata)
{
    const Feed *feed = userdata;
    Controller *controller = feed->controller;
    for (size_t i = 0; i < ARRAY_SIZE(types); i++)
        if (types[i]->caches & CACHE_BIT(feed->id))
            controller->reconcilers[i].due = 0;
    controller_wake(controller);
}

void reconcilers_init(Controller *controller)
{
    controller->reconcilers = xcalloc(ARRAY_SIZE(types), sizeof(Reconciler));
    for (size_t i = 0; i < ARRAY_SIZE(types); i++) {
        Reconciler *reconciler = &controller->reconcilers[i];
        *reconciler = (Reconciler){
            .type = types[i], .controller = controller, .state = xcalloc(1, types[i]->state_size + 1)};
        writer_start(&reconciler->writer, controller->daemon.client, WRITES_AT_ONCE,
                     (Wake){reconciler_wake, reconciler});
    }
}

/* Pods and snapshots are many, and none of our business unless a class needs them. */
static bool is_wanted(const Config *config, CacheId id)
{
    if (id == CACHE_CONTENTS || id == CACHE_SNAPSHOTS)
        return config_has_thin_class(config);
    return id != CACHE_PODS || config_is_dynamic(config);
}

static void start_wanted_caches(Controller *controller)
{
    for (CacheId id = 0; id < CACHE_COUNT; id++) {
        Cache *cache = &controller->caches[id];
        controller->feeds[id] = (Feed){controller, id};
        if (!is_wanted(controller->config, id))
            cache_stop(cache);
        else if (!cache->client)
            cache_start_as(cache, id, controller->daemon.client, controller->daemon.namespace,
                           (Wake){on_cache, &controller->feeds[id]});
    }
}

/* Each term starts from fresh lists, so that nothing is done on what was true under another leader. */
void reconcilers_begin(Controller *controller)
{
    start_wanted_caches(controller);
    reconcilers_rescan(controller);
}

void reconcilers_end(Controller *controller)
{
    for (size_t i = 0; i < ARRAY_SIZE(types); i++) {
        reconciler_say(&controller->reconcilers[i], NULL);
        forget_claim_troubles(&controller->reconcilers[i]);
        if (types[i]->reset)
            types[i]->reset(&controller->reconcilers[i]);
    }
    for (CacheId id = 0; id < CACHE_COUNT; id++)
        cache_stop(&controller->caches[id]);
}

void reconcilers_wake_all(Controller *controller)
{
    for (size_t i = 0; i < ARRAY_SIZE(types); i++)
        reconciler_wake(&controller->reconcilers[i]);
}

void reconcilers_rescan(Controller *controller)
{
    for (CacheId id = 0; id < CACHE_COUNT; id++)
        cache_retry(&controller->caches[id]);
    for (size_t i = 0; i < ARRAY_SIZE(types); i++)
        writer_rescan(&controller->reconcilers[i].writer);
    events_tidy(&controller->events);
    reconcilers_wake_all(controller);
}

bool reconcilers_are_writing(const Controller *controller)
{
    for (size_t i = 0; i < ARRAY_SIZE(types); i++)
        if (controller->reconcilers[i].writer.in_flight > 0)
            return true;
    return controller->events.busy;
}

static bool is_informed(const Controller *controller, const ReconcilerType *type)
{
    for (CacheId id = 0; id < CACHE_COUNT; id++) {
        const Cache *cache = &controller->caches[id];
        if ((type->caches & CACHE_BIT(id)) && cache->client && !cache_is_current(cache) &&
            cache->refusal == 0)
            return false;
    }
    return true;
}

static uint64_t next_call(const Reconciler *reconciler)
{
    return reconciler->due > reconciler->rest_until ? reconciler->due : reconciler->rest_until;
}

uint64_t reconcilers_run(Controller *controller)
{
    uint64_t wake = UINT64_MAX;
    start_wanted_caches(controller);
    for (size_t i = 0; i < ARRAY_SIZE(types); i++) {
        Reconciler *reconciler = &controller->reconcilers[i];
        uint64_t now = clock_now();
        if (!is_informed(controller, reconciler->type)) {
            if (reconciler->type->interrupt)
                reconciler->type->interrupt(reconciler);
            continue;
        }

        if (now >= next_call(reconciler)) {
            forget_claim_troubles(reconciler);
            reconciler->due = reconciler->type->reconcile(reconciler, now);
            reconciler->rest_until = now + reconciler->type->rest;
        }
        if (next_call(reconciler) < wake)
            wake = next_call(reconciler);
    }
    return wake;
}
