/* The table of duties, and when each runs. */
#include "agent/controller/controller.h"

#include "agent/objects/pv.h"
#include "agent/plan/claim_class.h"
#include "common/log.h"

#define WRITES_AT_ONCE 8

static const Duty *const duties[] = {
    &duty_label_claims,   &duty_return_claims, &duty_report_loops, &duty_keep_driver,    &duty_keep_classes,
    &duty_explain_claims, &duty_clean_nodes,   &duty_mark_shared,  &duty_check_affinity,
};

void shift_wake(void *userdata)
{
    Shift *shift = userdata;
    shift->due = 0;
    controller_wake(shift->controller);
}

void shift_say(Shift *shift, const char *trouble)
{
    if (trouble && !text_equal(trouble, shift->trouble))
        log_warning("%s", trouble);
    text_set(&shift->trouble, trouble);
}

bool shift_write_claim(Shift *shift, const Claim *claim, json_t *patch, const char *action, const char *done)
{
    const char *namespace = claim->meta.namespace;
    _cleanup_free_ char *collection = xasprintf("/api/v1/namespaces/%s/persistentvolumeclaims", namespace);
    return writer_send(&shift->writer, &(Write){.method = patch ? KUBE_MERGE_PATCH : KUBE_DELETE,
                                                .collection = collection,
                                                .name = claim->meta.name,
                                                .uid = claim->meta.uid,
                                                .version = claim->meta.version,
                                                .body = patch,
                                                .action = action,
                                                .done = done});
}

bool shift_write_pv(Shift *shift, const ClusterPv *pv, json_t *patch, const char *action, const char *done)
{
    return writer_send(&shift->writer, &(Write){.method = patch ? KUBE_MERGE_PATCH : KUBE_DELETE,
                                                .collection = PV_COLLECTION,
                                                .name = pv->meta.name,
                                                .uid = pv->meta.uid,
                                                .version = pv->meta.version,
                                                .body = patch,
                                                .action = action,
                                                .done = done});
}

void shift_warn_pv(Shift *shift, const ClusterPv *pv, const char *reason, const char *message)
{
    const EventTarget target = {"PersistentVolume", NULL, pv->meta.name, pv->meta.uid};
    events_warn(&shift->controller->events, &target, reason, "", message);
}

void shift_warn_claim(Shift *shift, const Claim *claim, const char *reason, const char *message)
{
    const char *namespace = claim->meta.namespace;
    const EventTarget target = {"PersistentVolumeClaim", namespace, claim->meta.name, claim->meta.uid};
    events_warn(&shift->controller->events, &target, reason, "", message);
}

static void on_cache(void *userdata)
{
    const Feed *feed = userdata;
    Controller *controller = feed->controller;
    for (size_t i = 0; i < ARRAY_SIZE(duties); i++)
        if (duties[i]->caches & CACHE_BIT(feed->id))
            controller->shifts[i].due = 0;
    controller_wake(controller);
}

void duties_init(Controller *controller)
{
    controller->shifts = xcalloc(ARRAY_SIZE(duties), sizeof(Shift));
    for (size_t i = 0; i < ARRAY_SIZE(duties); i++) {
        Shift *shift = &controller->shifts[i];
        *shift = (Shift){
            .duty = duties[i], .controller = controller, .state = xcalloc(1, duties[i]->state_size + 1)};
        writer_start(&shift->writer, controller->daemon.client, WRITES_AT_ONCE, (Wake){shift_wake, shift});
    }
}

/* Pods are many, and none of our business unless a class is dynamic. */
static void start_wanted_caches(Controller *controller)
{
    for (CacheId id = 0; id < CACHE_COUNT; id++) {
        Cache *cache = &controller->caches[id];
        controller->feeds[id] = (Feed){controller, id};
        if (id == CACHE_PODS && !config_is_dynamic(controller->config))
            cache_stop(cache);
        else if (!cache->client)
            cache_start_as(cache, id, controller->daemon.client, controller->daemon.namespace,
                           (Wake){on_cache, &controller->feeds[id]});
    }
}

/* Each term starts from fresh lists, so that nothing is done on what was true under another leader. */
void duties_begin(Controller *controller)
{
    start_wanted_caches(controller);
    duties_rescan(controller);
}

void duties_end(Controller *controller)
{
    for (size_t i = 0; i < ARRAY_SIZE(duties); i++) {
        shift_say(&controller->shifts[i], NULL);
        if (duties[i]->reset)
            duties[i]->reset(&controller->shifts[i]);
    }
    for (CacheId id = 0; id < CACHE_COUNT; id++)
        cache_stop(&controller->caches[id]);
}

void duties_wake_all(Controller *controller)
{
    for (size_t i = 0; i < ARRAY_SIZE(duties); i++)
        shift_wake(&controller->shifts[i]);
}

void duties_rescan(Controller *controller)
{
    for (CacheId id = 0; id < CACHE_COUNT; id++)
        cache_retry(&controller->caches[id]);
    for (size_t i = 0; i < ARRAY_SIZE(duties); i++)
        writer_rescan(&controller->shifts[i].writer);
    events_tidy(&controller->events);
    duties_wake_all(controller);
}

bool duties_are_writing(const Controller *controller)
{
    for (size_t i = 0; i < ARRAY_SIZE(duties); i++)
        if (controller->shifts[i].writer.in_flight > 0)
            return true;
    return controller->events.busy;
}

static bool is_informed(const Controller *controller, const Duty *duty)
{
    for (CacheId id = 0; id < CACHE_COUNT; id++) {
        const Cache *cache = &controller->caches[id];
        if ((duty->caches & CACHE_BIT(id)) && cache->client && !cache_is_current(cache) &&
            cache->refusal == 0)
            return false;
    }
    return true;
}

static uint64_t next_call(const Shift *shift)
{
    return shift->due > shift->rest_until ? shift->due : shift->rest_until;
}

uint64_t duties_run(Controller *controller)
{
    uint64_t wake = UINT64_MAX;
    start_wanted_caches(controller);
    for (size_t i = 0; i < ARRAY_SIZE(duties); i++) {
        Shift *shift = &controller->shifts[i];
        uint64_t now = clock_now();
        if (!is_informed(controller, shift->duty)) {
            if (shift->duty->interrupt)
                shift->duty->interrupt(shift);
            continue;
        }

        if (now >= next_call(shift)) {
            shift->due = shift->duty->tend(shift, now);
            shift->rest_until = now + shift->duty->rest;
        }
        if (next_call(shift) < wake)
            wake = next_call(shift);
    }
    return wake;
}
