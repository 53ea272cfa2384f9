#include "agent/node/claims.h"

#include "common/clock.h"
#include "common/log.h"
#include "common/quantity.h"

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

/* The API server writes a size with a fraction of a byte, such as 1.1Gi, in thousandths. */
static uint64_t size_of(const json_t *spec)
{
    const char *text = json_text_in(spec, "resources", "requests", "storage", NULL);
    uint64_t size;
    if (!text || quantity_parse(text, &size, NULL) >= 0)
        return text ? size : 0;

    char *unit;
    size = strtoull(text, &unit, 10);
    return text_equal(unit, "m") ? size / 1000 + (size % 1000 > 0) : UINT64_MAX;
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
        .size = size_of(spec),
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

uint64_t claims_answer(Claims *claims, Events *events, const Plan *plan)
{
    bool due = clock_now() >= claims->retry.at;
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
        }
        if (refusal->hand_back && due)
            hand_back(claims, claim);
    }
    return due ? UINT64_MAX : claims->retry.at;
}
