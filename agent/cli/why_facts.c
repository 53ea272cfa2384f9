#include "agent/cli/why_facts.h"

#include <string.h>

#include "agent/controller/affinity.h"

const char *const resource_names[RESOURCE_COUNT] = {
    [RESOURCE_CLAIMS] = "persistentvolumeclaims",
    [RESOURCE_PODS] = "pods",
    [RESOURCE_EVENTS] = "events",
    [RESOURCE_CLASSES] = "storageclasses",
    [RESOURCE_PVS] = "persistentvolumes",
    [RESOURCE_NODES] = "nodes",
    [RESOURCE_INVENTORIES] = "localvolumenodes",
    [RESOURCE_CAPACITIES] = "csistoragecapacities",
    [RESOURCE_LEASES] = "leases",
    [RESOURCE_DRIVER] = "csidrivers",
    [RESOURCE_SNAPSHOTS] = "volumesnapshots",
    [RESOURCE_CONTENTS] = "volumesnapshotcontents",
};

Facts facts_new(const char *namespace)
{
    static const CacheType claims = {sizeof(FullClaim), full_claim_read, .clear = full_claim_clear};
    static const CacheType pods = {sizeof(FullPod), full_pod_read, .clear = full_pod_clear};
    static const CacheType classes = {sizeof(FullClass), full_class_read, .clear = full_class_clear};
    static const CacheType pvs = {sizeof(FullPv), full_pv_read, .clear = full_pv_clear};
    static const CacheType nodes = {sizeof(FullNode), full_node_read, .clear = node_clear};
    Facts facts = {.namespace = xstrdup(namespace),
                   .claims.type = &claims,
                   .pods.type = &pods,
                   .classes.type = &classes,
                   .pvs.type = &pvs,
                   .nodes.type = &nodes};
    for (CacheId id = 0; id < CACHE_COUNT; id++)
        facts.sources[id] = (Cache){.type = cache_type_of(id), .listed = true};
    return facts;
}

static void report_free(NodeReport *report)
{
    for (size_t i = 0; i < report->volume_count; i++) {
        const ReportedVolume *volume = &report->volumes[i];
        free(volume->name);
        free(volume->class_name);
        free(volume->label);
        free(volume->reason);
        free(volume->message);
        free(volume->remedy);
        free(volume->progress);
    }
    free(report->volumes);
    free(report->rooms);
    free(report->problem);
    inventory_object_clear(&report->inventory.meta);
    object_meta_clear(&report->inventory.meta);
    free(report);
}

void facts_clear(Facts *facts)
{
    MAP_FOREACH(NodeReport, report, &facts->reports)
        report_free(report);
    MAP_FOREACH(PvList, list, &facts->offers) {
        free(list->items);
        free(list);
    }
    for (size_t i = 0; i < facts->event_count; i++) {
        free(facts->events[i].host);
        free(facts->events[i].message);
        free(facts->events[i].time);
    }
    free(facts->events);
    free(facts->namespace);
    map_clear(&facts->reports);
    map_clear(&facts->offers);
    map_clear(&facts->published);
    cache_stop(&facts->claims);
    cache_stop(&facts->pods);
    cache_stop(&facts->classes);
    cache_stop(&facts->pvs);
    cache_stop(&facts->nodes);
    for (CacheId id = 0; id < CACHE_COUNT; id++)
        cache_stop(&facts->sources[id]);
}

static void add_offer(Facts *facts, const FullNode *node, const FullPv *pv)
{
    PvList *list = map_get(&facts->offers, node->base.meta.name);
    if (!list)
        map_put(&facts->offers, node->base.meta.name, list = xcalloc(1, sizeof *list));
    *ARRAY_APPEND(list->items, list->count) = pv;
}

void facts_index_offers(Facts *facts)
{
    MAP_FOREACH(const FullPv, pv, &facts->pvs.items) {
        if (!pv_is_free(pv))
            continue;
        /* Trying every PV on every Node would take minutes in a large cluster. */
        const FullNode *own = pv->base.shared ? NULL : facts_node(facts, pv_node_name(pv));
        if (own && pv_reaches(pv, own)) {
            add_offer(facts, own, pv);
            continue;
        }
        MAP_FOREACH(const FullNode, node, &facts->nodes.items)
            if (pv_reaches(pv, node))
                add_offer(facts, node, pv);
    }
}

const FullClaim *facts_claim(const Facts *facts, const char *name)
{
    _cleanup_free_ char *key = name ? xasprintf("%s/%s", facts->namespace, name) : NULL;
    return map_get(&facts->claims.items, key);
}

const FullClass *facts_class(const Facts *facts, const FullClaim *claim)
{
    return map_get(&facts->classes.items, claim->base.class_name);
}

const FullPv *facts_pv(const Facts *facts, const char *name)
{
    return map_get(&facts->pvs.items, name);
}

const FullNode *facts_node(const Facts *facts, const char *name)
{
    return map_get(&facts->nodes.items, name);
}

const NodeReport *facts_report(const Facts *facts, const char *node)
{
    return map_get(&facts->reports, node);
}

const ClaimEvent *facts_event(const Facts *facts, const FullClaim *claim)
{
    for (size_t i = 0; i < facts->event_count; i++)
        if (facts->events[i].claim == claim && facts->events[i].message)
            return &facts->events[i];
    return NULL;
}

const ClassRoom *report_room(const NodeReport *report, const FullClass *class)
{
    for (size_t i = 0; report && i < report->room_count; i++)
        if (report->rooms[i].class == class)
            return &report->rooms[i];
    return NULL;
}

const ReportedVolume *report_volume(const NodeReport *report, const char *name)
{
    /* A missing disk and its replacement can share a name. The PV is the missing one's. */
    const ReportedVolume *found = NULL;
    for (size_t i = 0; report && i < report->volume_count; i++)
        if (text_equal(report->volumes[i].name, name) &&
            (!found || report->volumes[i].state == VOLUME_MISSING))
            found = &report->volumes[i];
    return found;
}

CopySource facts_source(const Facts *facts, const FullClaim *claim)
{
    Cache caches[CACHE_COUNT];
    memcpy(caches, facts->sources, sizeof caches);
    caches[CACHE_NODES] = facts->nodes;
    return copy_source_of(caches, &claim->base);
}

static int pod_order(const FullPod *pod)
{
    return 2 * (pod->finished || pod->meta.terminating) + (pod->node_name != NULL);
}

const FullPod *facts_first_pod(const Facts *facts)
{
    const FullPod *first = NULL;
    MAP_FOREACH(const FullPod, pod, &facts->pods.items)
        if (!first || pod_order(pod) < pod_order(first) ||
            (pod_order(pod) == pod_order(first) && sorts_before(pod->meta.name, first->meta.name)))
            first = pod;
    return first;
}

bool facts_draws_on(const Facts *facts, const FullClaim *claim, const char *class_name)
{
    const FullClass *class = facts_class(facts, claim);
    if (!class_name || !class)
        return class_name && text_equal(class_name, claim->base.class_name);
    return text_equal(class_name, class->base.dynamic ? class->base.infra_class : class->base.meta.name) ||
           text_list_contains(&class->base.mapped_from, class_name);
}

bool facts_know_room(const Facts *facts, const FullClass *class)
{
    MAP_FOREACH(const NodeReport, report, &facts->reports)
        if (report->itemised || report_room(report, class))
            return true;
    return false;
}

const char *pv_node_name(const FullPv *pv)
{
    return pv->base.node_name ? pv->base.node_name : pv->base.node_label;
}

bool pv_reaches(const FullPv *pv, const FullNode *node)
{
    return affinity_matches(pv->terms, node->base.meta.name, &node->base.labels);
}

bool pv_is_free(const FullPv *pv)
{
    return !pv->base.claim && !pv->base.meta.terminating && pv->base.phase <= PHASE_AVAILABLE;
}

bool pv_is_promised_to(const FullPv *pv, const FullClaim *claim)
{
    return text_equal(pv->base.claim, claim->base.meta.key) &&
           (!pv->base.claim_uid || text_equal(pv->base.claim_uid, claim->base.meta.uid));
}

bool pv_suits(const FullPv *pv, const FullClaim *claim)
{
    return pv->base.capacity >= claim->base.size && pv->base.mode == claim->base.mode &&
           (pv->base.access_modes & claim->base.access_modes) == claim->base.access_modes;
}

bool pv_matches(const FullPv *pv, const FullClaim *claim)
{
    return text_equal(pv->base.class_name, claim->base.class_name) && pv_suits(pv, claim) &&
           label_selector_matches(claim->selector, &pv->labels);
}

const FullPv *facts_find_pv(const Facts *facts, const FullClaim *claim,
                            bool (*test)(const FullPv *pv, const FullClaim *claim))
{
    const FullPv *first = NULL;
    MAP_FOREACH(const FullPv, pv, &facts->pvs.items)
        if (test(pv, claim) && sorts_before(pv->base.meta.name, first ? first->base.meta.name : NULL))
            first = pv;
    return first;
}

static bool is_offer(const FullPv *pv, const FullClaim *claim)
{
    return pv_is_free(pv) && pv_matches(pv, claim);
}

const FullPv *facts_find_offer(const Facts *facts, const FullClaim *claim)
{
    return facts_find_pv(facts, claim, is_offer);
}

bool sorts_before(const char *name, const char *other)
{
    return !other || strverscmp(name, other) < 0;
}
