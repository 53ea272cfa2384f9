#include "agent/node/claims.h"

#include <string.h>

#include "common/clock.h"
#include "common/log.h"
#include "common/quantity.h"

/* The scheduler tries a pod again within 10 s. A longer time lets it get past several such nodes. */
#define CEILING_FIRST (20 * USEC_PER_SEC)
#define CEILING_LIMIT (2 * USEC_PER_MINUTE)

/* For a while, the most that a StorageClass is published to have room for. */
typedef struct Ceiling {
    char *storage_class;
    uint64_t size;
    uint64_t until;
    unsigned repeats;
} Ceiling;

/* Each version of a claim is told once of each reason. */
typedef struct KnownClaim {
    Claim claim;
    const char *told;
} KnownClaim;

typedef struct HandBack {
    Claims *claims;
    char *uid;
} HandBack;

static void claim_free(Claim *claim)
{
    if (!claim)
        return;
    char *const texts[] = {claim->uid,           claim->namespace,  claim->name, claim->resource_version,
                           claim->storage_class, claim->access_mode};
    for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
        free(texts[i]);
    text_list_clear(&claim->companions);
    free(claim);
}

static void drop_all(Map *map)
{
    MAP_FOREACH(Claim, claim, map)
        claim_free(claim);
    map_clear(map);
}

static const char *access_mode_of(const json_t *spec)
{
    const char *found = NULL;
    size_t index;
    const json_t *mode;
    json_array_foreach(json_object_get(spec, "accessModes"), index, mode)
        if (!found || access_mode_is_dynamic(found))
            found = json_string_value(mode);
    return found;
}

static TextList companions_of(const json_t *metadata)
{
    TextList uids = {0};
    _cleanup_free_ char *text = xstrdup(json_text_in(metadata, "annotations", ANNOTATION_COMPANIONS, NULL));
    for (char *rest = text; rest && uids.count < POD_CLAIMS_LIMIT;)
        text_list_add(&uids, strsep(&rest, ","));
    return uids;
}

/* NULL unless it waits for a volume on this node. */
static Claim *claim_from_json(const json_t *object, const char *node_name)
{
    const json_t *metadata = json_object_get(object, "metadata");
    const json_t *spec = json_object_get(object, "spec");
    if (!text_equal(json_text_in(metadata, "annotations", ANNOTATION_SELECTED_NODE, NULL), node_name) ||
        json_text_in(spec, "volumeName", NULL) || json_text_in(metadata, "deletionTimestamp", NULL) ||
        !json_text_in(metadata, "uid", NULL) || !json_text_in(metadata, "namespace", NULL) ||
        !json_text_in(metadata, "name", NULL))
        return NULL;

    /* Kubernetes still lets the annotation of old override the field. */
    const char *old_class =
        json_text_in(metadata, "annotations", "volume.beta.kubernetes.io/storage-class", NULL);
    KnownClaim *known = xcalloc(1, sizeof *known);
    known->claim = (Claim){
        .uid = xstrdup(json_text_in(metadata, "uid", NULL)),
        .namespace = xstrdup(json_text_in(metadata, "namespace", NULL)),
        .name = xstrdup(json_text_in(metadata, "name", NULL)),
        .resource_version = xstrdup(json_text_in(metadata, "resourceVersion", NULL)),
        .storage_class = xstrdup(old_class ? old_class : json_text_in(spec, "storageClassName", NULL)),
        .access_mode = xstrdup(access_mode_of(spec)),
        .companions = companions_of(metadata),
        .size = quantity_from_api(json_text_in(spec, "resources", "requests", "storage", NULL)),
        .mode = text_equal(json_text_in(spec, "volumeMode", NULL), "Block") ? VOLUME_MODE_BLOCK
                                                                            : VOLUME_MODE_FILESYSTEM,
        .has_source = json_is_object(json_object_get(spec, "dataSource")) ||
                      json_is_object(json_object_get(spec, "dataSourceRef")),
        .has_selector = json_is_object(json_object_get(spec, "selector")),
        .has_attributes_class = json_text_in(spec, "volumeAttributesClassName", NULL) != NULL,
    };
    return &known->claim;
}

/* True if a claim was or is waiting. */
static bool file(Claims *claims, Map *map, const json_t *object, bool exists)
{
    Claim *old = map_remove(map, json_text_in(object, "metadata", "uid", NULL));
    Claim *claim = exists ? claim_from_json(object, claims->cluster->context.node_name) : NULL;
    bool news = old || claim;
    claim_free(old);
    if (claim)
        map_put(map, claim->uid, claim);
    return news;
}

static void on_claim(KubeEvent event, json_t *object, void *userdata)
{
    Claims *claims = userdata;
    switch (event) {
    case KUBE_LIST_BEGIN:
        drop_all(&claims->listed);
        return;
    case KUBE_LISTED:
        file(claims, &claims->listed, object, true);
        return;
    case KUBE_LIST_END:
        drop_all(&claims->waiting);
        claims->waiting = claims->listed;
        claims->listed = (Map){0};
        claims->known = true;
        break;
    case KUBE_CHANGED:
    case KUBE_DELETED:
        if (!file(claims, &claims->waiting, object, event == KUBE_CHANGED))
            return;
        break;
    case KUBE_TROUBLE:
        break;
    }
    wake_up(&claims->cluster->wake);
}

void claims_tend(Claims *claims, Cluster *cluster)
{
    bool wanted = config_is_dynamic(cluster->context.config);
    claims->cluster = cluster;
    if (wanted && !claims->watch) {
        _cleanup_free_ char *selector = xasprintf(LABEL_NODE "=%s", cluster->context.node_label);
        const KubeQuery query = {.path = "/api/v1/persistentvolumeclaims", .label_selector = selector};
        claims->watch = kube_watch_new(cluster->client, &query, on_claim, claims);
    } else if (!wanted && claims->watch) {
        kube_watch_free(take_ptr(&claims->watch));
        drop_all(&claims->waiting);
        drop_all(&claims->listed);
        text_set(&claims->error, NULL);
        claims->known = false;
    }
}

void claims_describe(const Claims *claims, Snapshot *snapshot, TextList *warnings)
{
    snapshot->claims = claims->known ? &claims->waiting : NULL;

    const char *trouble = claims->watch ? kube_watch_trouble(claims->watch) : NULL;
    if (trouble)
        *ARRAY_APPEND(warnings->items, warnings->count) =
            xasprintf("cannot follow claims, so no volume is provisioned: %s", trouble);
    if (claims->error)
        text_list_add(warnings, claims->error);
}

static void on_handed_back(const KubeReply *reply, void *userdata)
{
    _cleanup_free_ HandBack *call = userdata;
    _cleanup_free_ char *uid = call->uid;
    Claims *claims = call->claims;

    /* In each of these cases the watch is about to show another version, or none. */
    bool settled =
        reply->outcome == KUBE_OK || reply->outcome == KUBE_CONFLICT || reply->outcome == KUBE_NOT_FOUND;
    free(claims->error);
    claims->error =
        settled ? NULL : xasprintf("cannot hand a claim back to the scheduler: %s", reply->message);
    claims->retry = settled
                        ? (Retry){0}
                        : (Retry){claims->retry.failures + 1, reply_retry_at(reply, claims->retry.failures)};

    Claim *claim = map_get(&claims->waiting, uid);
    if (claim && !settled)
        claim->answering = false;
    wake_up(&claims->cluster->wake);
}

/* The preconditions keep a later choice of the scheduler's from being undone. */
static void hand_back(Claims *claims, Claim *claim)
{
    _cleanup_free_ char *namespace = kube_escape(claim->namespace);
    _cleanup_free_ char *name = kube_escape(claim->name);
    _cleanup_free_ char *path = xasprintf("/api/v1/namespaces/%s/persistentvolumeclaims/%s", namespace, name);
    _cleanup_json_ json_t *patch =
        must(json_pack("{s{ss ss? s{sn}}}", "metadata", "uid", claim->uid, "resourceVersion",
                       claim->resource_version, "annotations", ANNOTATION_SELECTED_NODE));

    HandBack *call = xcalloc(1, sizeof *call);
    *call = (HandBack){claims, xstrdup(claim->uid)};
    claim->answering = true;
    kube_request(claims->cluster->client, KUBE_MERGE_PATCH, path, patch, on_handed_back, call);
}

static void lower_ceiling(Claims *claims, const Claim *claim, uint64_t now)
{
    Ceiling *ceiling = map_get(&claims->ceilings, claim->storage_class);
    if (!ceiling) {
        ceiling = xcalloc(1, sizeof *ceiling);
        ceiling->storage_class = xstrdup(claim->storage_class);
        map_put(&claims->ceilings, ceiling->storage_class, ceiling);
    }
    uint64_t size = pool_round(claim->size) - POOL_GRAIN;
    if (now >= ceiling->until || size < ceiling->size)
        ceiling->size = size;
    ceiling->until = now + clock_backoff(++ceiling->repeats, CEILING_FIRST, CEILING_LIMIT);
}

/* Returns when the next one ends. One that has ended is remembered for a while, to count repeats. */
static uint64_t tend_ceilings(Claims *claims, uint64_t now)
{
    uint64_t wake = UINT64_MAX;
    MAP_FOREACH(Ceiling, ceiling, &claims->ceilings) {
        if (now < ceiling->until && ceiling->until < wake)
            wake = ceiling->until;
        if (now < ceiling->until + CEILING_LIMIT)
            continue;
        map_remove(&claims->ceilings, ceiling->storage_class);
        free(ceiling->storage_class);
        free(ceiling);
    }
    return wake;
}

uint64_t claims_ceiling(const Claims *claims, const char *storage_class)
{
    const Ceiling *ceiling = map_get(&claims->ceilings, storage_class);
    return ceiling && clock_now() < ceiling->until ? ceiling->size : UINT64_MAX;
}

uint64_t claims_answer(Claims *claims, Events *events, const Plan *plan)
{
    uint64_t now = clock_now();
    bool due = now >= claims->retry.at;
    for (size_t i = 0; i < plan->refusal_count; i++) {
        const ClaimRefusal *refusal = &plan->refusals[i];
        KnownClaim *known = map_get(&claims->waiting, refusal->claim->uid);
        Claim *claim = &known->claim;

        if (!text_equal(known->told, refusal->reason)) {
            const EventTarget target = {"PersistentVolumeClaim", claim->namespace, claim->name, claim->uid};
            log_info("%s the claim %s/%s: %s",
                     text_equal(refusal->reason, REASON_DELAYED) ? "cannot yet serve" : "refused",
                     claim->namespace, claim->name, refusal->message);
            events_warn(events, &target, refusal->reason, claims->cluster->context.node_name,
                        refusal->message);
            known->told = refusal->reason;
            if (refusal->misleading)
                lower_ceiling(claims, claim, now);
        }
        if (refusal->hand_back && due)
            hand_back(claims, claim);
    }
    uint64_t wake = tend_ceilings(claims, now);
    return due || wake < claims->retry.at ? wake : claims->retry.at;
}
