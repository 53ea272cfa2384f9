#include "agent/cli/why_gather.h"

#include <string.h>

#include "agent/config/names.h"
#include "agent/plan/claim_class.h"

void gathering_note(Gathering *gathering, Resource resource, int result)
{
    if (result == -EACCES)
        gathering->facts->forbidden[resource] = true;
    else if (result < 0 && result != -ENOENT)
        gathering->result = result;
}

void gathering_list(Gathering *gathering, Resource resource, const KubeQuery *query, KubeItemCallback *item)
{
    if (gathering->result >= 0)
        gathering_note(gathering, resource,
                       api_list(gathering->api, query, item, gathering, gathering->error));
}

static char *collection_of(const Facts *facts, Resource resource)
{
    if (resource == RESOURCE_PVS || resource == RESOURCE_NODES)
        return xasprintf("/api/v1/%s", resource_names[resource]);
    if (resource == RESOURCE_CONTENTS)
        return xstrdup(CONTENT_COLLECTION);
    _cleanup_free_ char *namespace = kube_escape(facts->namespace);
    return xasprintf("%s/namespaces/%s/%s", resource == RESOURCE_SNAPSHOTS ? SNAPSHOT_API : "/api/v1",
                     namespace, resource_names[resource]);
}

/* A reference may hold any text, and one that is no name leads to no object. */
static int fetch(const Gathering *gathering, Resource resource, Cache *cache, const char *name)
{
    _cleanup_free_ char *collection = collection_of(gathering->facts, resource);
    json_auto_t *object = NULL;
    int r =
        check_object_name(name) ? 0 : api_get(gathering->api, collection, name, &object, gathering->error);
    if (object)
        cache_notice(cache, KUBE_LISTED, object);
    return r;
}

static void gather_one(Gathering *gathering, Resource resource, Cache *cache, const char *name)
{
    if (gathering->result >= 0 && name)
        gathering_note(gathering, resource, fetch(gathering, resource, cache, name));
}

static bool uses_known_claim(const Facts *facts, const FullPod *pod)
{
    for (size_t i = 0; i < pod->volume_count; i++)
        if (facts_claim(facts, pod->volumes[i].claim))
            return true;
    return false;
}

static void on_pod(json_t *object, void *userdata)
{
    Facts *facts = ((Gathering *)userdata)->facts;
    FullPod pod = {0};
    if (!object_meta_read(&pod.meta, object))
        return;
    full_pod_read(&pod.meta, object);
    if (uses_known_claim(facts, &pod))
        cache_notice(&facts->pods, KUBE_LISTED, object);
    full_pod_clear(&pod.meta);
    object_meta_clear(&pod.meta);
}

static void gather_users(Gathering *gathering, const FullClaim *claim)
{
    _cleanup_free_ char *path = collection_of(gathering->facts, RESOURCE_PODS);
    if (claim && (!claim->bound || claim->base.meta.terminating))
        gathering_list(gathering, RESOURCE_PODS, &(KubeQuery){.path = path}, on_pod);
}

static void gather_claims_of(Gathering *gathering, const FullPod *pod)
{
    for (size_t i = 0; pod && i < pod->volume_count; i++)
        if (!facts_claim(gathering->facts, pod->volumes[i].claim))
            gather_one(gathering, RESOURCE_CLAIMS, &gathering->facts->claims, pod->volumes[i].claim);
}

static void on_class(json_t *object, void *userdata)
{
    cache_notice(&((Gathering *)userdata)->facts->classes, KUBE_LISTED, object);
}

static void on_node(json_t *object, void *userdata)
{
    cache_notice(&((Gathering *)userdata)->facts->nodes, KUBE_LISTED, object);
}

static void on_pv(json_t *object, void *userdata)
{
    Facts *facts = ((Gathering *)userdata)->facts;
    json_t *spec = json_object_get(object, "spec");
    _cleanup_free_ char *class_name = object_class_name(object);
    bool named = text_equal(json_text_in(spec, "claimRef", "namespace", NULL), facts->namespace) &&
                 facts_claim(facts, json_text_in(spec, "claimRef", "name", NULL));
    bool wanted = named;
    MAP_FOREACH(const FullClaim, claim, &facts->claims.items)
        wanted |= !claim->base.volume_name && text_equal(claim->base.class_name, class_name);

    /* Most PVs are other claims', and are only counted. Their affinity is the bulk of them. */
    if (!named && text_equal(json_text_in(object, "status", "phase", NULL), "Bound"))
        json_object_del(spec, "nodeAffinity");
    if (wanted)
        cache_notice(&facts->pvs, KUBE_LISTED, object);
}

static void on_event(json_t *object, void *userdata)
{
    const Facts *facts = ((Gathering *)userdata)->facts;
    ClaimEvent *event = &facts->events[facts->event_count - 1];
    const char *reason = json_text_in(object, "reason", NULL);
    const char *time = json_text_in(object, "lastTimestamp", NULL);
    bool no_room = text_equal(reason, REASON_NO_ROOM);
    if (!(no_room || text_equal(reason, REASON_FAILED) || text_equal(reason, REASON_DELAYED)) || !time ||
        (event->time && strcmp(time, event->time) < 0))
        return;

    event->no_room = no_room;
    text_set(&event->time, time);
    text_set(&event->host, json_text_in(object, "source", "host", NULL));
    text_set(&event->message, json_text_in(object, "message", NULL));
}

static void gather_events(Gathering *gathering, const FullClaim *claim)
{
    Facts *facts = gathering->facts;
    if (!claim->base.meta.uid)
        return;
    _cleanup_free_ char *path = collection_of(facts, RESOURCE_EVENTS);
    _cleanup_free_ char *fields = xasprintf("source=localvol,involvedObject.uid=%s", claim->base.meta.uid);
    ARRAY_APPEND(facts->events, facts->event_count)->claim = claim;
    gathering_list(gathering, RESOURCE_EVENTS, &(KubeQuery){.path = path, .field_selector = fields},
                   on_event);
}

static void gather_source(Gathering *gathering, const Claim *claim)
{
    Cache *caches = gathering->facts->sources;
    const char *name = strchr(claim->source, '/') + 1;
    if (claim->source_kind == SOURCE_CLAIM) {
        gather_one(gathering, RESOURCE_CLAIMS, &caches[CACHE_CLAIMS], name);
        const Claim *source = map_get(&caches[CACHE_CLAIMS].items, claim->source);
        gather_one(gathering, RESOURCE_PVS, &caches[CACHE_PVS], source ? source->volume_name : NULL);
    } else {
        gather_one(gathering, RESOURCE_SNAPSHOTS, &caches[CACHE_SNAPSHOTS], name);
        const VolumeSnapshot *source = map_get(&caches[CACHE_SNAPSHOTS].items, claim->source);
        gather_one(gathering, RESOURCE_CONTENTS, &caches[CACHE_CONTENTS], source ? source->content : NULL);
    }
}

/* For claims that have no PV yet, any PV or node may matter. */
static void gather_supply(Gathering *gathering)
{
    Facts *facts = gathering->facts;
    bool dynamic = false;
    bool classless = false;
    MAP_FOREACH(const FullClaim, claim, &facts->claims.items) {
        const FullClass *class = facts_class(facts, claim);
        if (claim->base.volume_name)
            continue;
        classless |= !class;
        dynamic |= class && class->base.dynamic;
        if (class && class->base.dynamic)
            gather_events(gathering, claim);
        if (class && class->base.dynamic && claim->base.source)
            gather_source(gathering, &claim->base);
    }

    gathering_list(gathering, RESOURCE_PVS, &(KubeQuery){.path = PV_COLLECTION}, on_pv);
    gather_reports(gathering, NULL);
    if (dynamic)
        gather_capacities(gathering);
    if (dynamic || classless)
        gather_controller(gathering);
}

/* False if the PVs' own Nodes do not settle whether they can be reached. */
static bool gather_homes(Gathering *gathering)
{
    Facts *facts = gathering->facts;
    bool settled = true;
    MAP_FOREACH(const FullPv, pv, &facts->pvs.items) {
        const char *name = pv->base.node_label ? pv_node_name(pv) : NULL;
        if (!name)
            continue;
        if (!facts_node(facts, name))
            gather_one(gathering, RESOURCE_NODES, &facts->nodes, name);
        if (!facts_report(facts, name) && !check_object_name(name))
            gather_reports(gathering, name);
        settled &= facts_node(facts, name) && pv_reaches(pv, facts_node(facts, name));
    }
    return settled;
}

static void gather_surroundings(Gathering *gathering)
{
    Facts *facts = gathering->facts;
    const FullPod *pod = facts_first_pod(facts);
    bool unbound = false;
    bool growing = false;

    gather_claims_of(gathering, pod);
    MAP_FOREACH(const FullClaim, claim, &facts->claims.items) {
        unbound |= !claim->base.volume_name;
        growing |= claim_is_growing(&claim->base);
        if (!facts_pv(facts, claim->base.volume_name))
            gather_one(gathering, RESOURCE_PVS, &facts->pvs, claim->base.volume_name);
    }

    bool placing = unbound || (pod && !pod->node_name && facts->pvs.items.count > 0);
    if (placing)
        gathering_list(gathering, RESOURCE_CLASSES, &(KubeQuery){.path = CLASS_COLLECTION}, on_class);
    if (unbound)
        gather_supply(gathering);
    if (growing && facts->controller == CONTROLLER_UNKNOWN)
        gather_controller(gathering);

    if (unbound || !gather_homes(gathering) || placing)
        gathering_list(gathering, RESOURCE_NODES, &(KubeQuery){.path = NODE_COLLECTION}, on_node);
    else if (pod && facts->pvs.items.count > 0 && !facts_node(facts, pod->node_name))
        gather_one(gathering, RESOURCE_NODES, &facts->nodes, pod->node_name);
    facts_index_offers(facts);
}

/* A PV's claim says whether it is to grow or to go. Its namespace becomes that of the facts. */
static void gather_tenant(Gathering *gathering, const FullPv *pv)
{
    Facts *facts = gathering->facts;
    const char *slash = pv->base.phase == PHASE_BOUND && pv->base.claim ? strchr(pv->base.claim, '/') : NULL;
    _cleanup_free_ char *namespace =
        slash ? xstrndup(pv->base.claim, (size_t)(slash - pv->base.claim)) : NULL;
    if (!namespace || check_namespace(namespace))
        return;
    text_set(&facts->namespace, namespace);
    gather_one(gathering, RESOURCE_CLAIMS, &facts->claims, slash + 1);
    gather_users(gathering, facts_claim(facts, slash + 1));
}

int why_gather(const Api *api, SubjectKind kind, const char *name, Facts *facts, Error *error)
{
    const struct {
        Resource resource;
        Cache *cache;
        const char *noun;
    } kinds[] = {[SUBJECT_CLAIM] = {RESOURCE_CLAIMS, &facts->claims, "claim"},
                 [SUBJECT_PV] = {RESOURCE_PVS, &facts->pvs, "PV"},
                 [SUBJECT_POD] = {RESOURCE_PODS, &facts->pods, "pod"}};

    Gathering gathering = {api, facts, error, 0};
    int r = fetch(&gathering, kinds[kind].resource, kinds[kind].cache, name);
    if (r < 0)
        return r;
    if (kinds[kind].cache->items.count == 0)
        return kind == SUBJECT_PV
                   ? error_say(error, ENOENT, "there is no PV %s", name)
                   : error_say(error, ENOENT, "there is no %s %s in the namespace %s; -n names another",
                               kinds[kind].noun, name, facts->namespace);
    if (kind == SUBJECT_PV ? !facts_pv(facts, name) : kind == SUBJECT_CLAIM && !facts_claim(facts, name))
        return error_say(error, EBADMSG, "the API server answered with another object than %s", name);

    if (kind == SUBJECT_PV)
        gather_tenant(&gathering, facts_pv(facts, name));
    if (kind == SUBJECT_CLAIM)
        gather_users(&gathering, facts_claim(facts, name));
    gather_surroundings(&gathering);
    return gathering.result;
}
