#include "agent/node/cluster/claims.h"

#include "agent/objects/claim.h"
#include "common/clock.h"
#include "common/log.h"

/* The scheduler tries a pod again within 10 s. A longer time lets it get past several such nodes. */
#define CEILING_FIRST (20 * USEC_PER_SEC)
#define CEILING_LIMIT (2 * USEC_PER_MINUTE)

#define STATUS_WRITES 4

/* For a while, the most that a StorageClass is published to have room for. */
typedef struct Ceiling {
    char *storage_class;
    uint64_t size;
    uint64_t until;
    unsigned repeats;
} Ceiling;

typedef struct HandBack {
    Claims *claims;
    char *uid;
} HandBack;

static void wake_claims(void *userdata)
{
    wake_up(&((Claims *)userdata)->cluster->wake_scoped);
}

static bool notice_claim(ObjectMeta *old, ObjectMeta *new, void *userdata)
{
    Claims *claims = userdata;
    const Claim *claim = (Claim *)new;
    bool waited = old && map_remove(&claims->waiting, old->uid);
    bool waits = new &&new->uid &&new->namespace && !new->terminating &&
                 !claim->volume_name &&text_equal(claim->selected_node, claims->cluster->context.node_name);
    if (waits)
        map_put(&claims->waiting, new->uid, new);

    bool grew = old && map_remove(&claims->growing, old->uid);
    bool grows = claim && claim->meta.uid && claim->meta.namespace && claim_is_growing(claim);
    if (grows)
        map_put(&claims->growing, new->uid, new);
    return waited || waits || grew || grows;
}

static const CacheType claim_type = {sizeof(Claim), claim_read, claim_clear, .notice = notice_claim};

void claims_reconcile(Claims *claims, Cluster *cluster)
{
    bool wanted = config_is_dynamic(cluster->context.config);
    claims->cluster = cluster;
    if (wanted && !claims->writer.client)
        writer_start(&claims->writer, cluster->client, STATUS_WRITES, (Wake){wake_claims, claims});
    if (wanted && !claims->cache.watch) {
        _cleanup_free_ char *selector = xasprintf(LABEL_NODE "=%s", cluster->context.node_label);
        cache_start(&claims->cache, cluster->client, &claim_type,
                    &(KubeQuery){.path = CLAIM_COLLECTION, .label_selector = selector},
                    (Wake){wake_claims, claims});
    } else if (!wanted && claims->cache.watch) {
        cache_stop(&claims->cache);
        text_set(&claims->error, NULL);
    }
}

void claims_describe(const Claims *claims, Snapshot *snapshot, TextList *warnings)
{
    snapshot->claims = claims->cache.listed ? &claims->waiting : NULL;
    snapshot->growing = claims->cache.listed ? &claims->growing : NULL;

    snapshot->all_claims = &claims->cache.items;
    const char *trouble = cache_trouble(&claims->cache);
    if (trouble)
        *ARRAY_APPEND(warnings->items, warnings->count) =
            xasprintf("cannot follow claims, so no volume is provisioned: %s", trouble);
    if (claims->error)
        text_list_add(warnings, claims->error);
    if (claims->writer.error && claims->growing.count > 0)
        text_list_add(warnings, claims->writer.error);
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
    wake_up(&claims->cluster->wake_scoped);
}

/* The preconditions keep a later choice of the scheduler's from being undone. */
static void hand_back(Claims *claims, Claim *claim)
{
    _cleanup_free_ char *namespace = kube_escape(claim->meta.namespace);
    _cleanup_free_ char *name = kube_escape(claim->meta.name);
    _cleanup_free_ char *path = xasprintf("/api/v1/namespaces/%s/persistentvolumeclaims/%s", namespace, name);
    json_auto_t *patch =
        must(json_pack("{s{ss ss? s{sn}}}", "metadata", "uid", claim->meta.uid, "resourceVersion",
                       claim->meta.version, "annotations", ANNOTATION_SELECTED_NODE));

    HandBack *call = xcalloc(1, sizeof *call);
    *call = (HandBack){claims, xstrdup(claim->meta.uid)};
    claim->answering = true;
    kube_request(claims->cluster->client, KUBE_MERGE_PATCH, path, patch, on_handed_back, call);
}

static void lower_ceiling(Claims *claims, const Claim *claim, uint64_t now)
{
    Ceiling *ceiling = map_get(&claims->ceilings, claim->class_name);
    if (!ceiling) {
        ceiling = xcalloc(1, sizeof *ceiling);
        ceiling->storage_class = xstrdup(claim->class_name);
        map_put(&claims->ceilings, ceiling->storage_class, ceiling);
    }
    uint64_t size = pool_round(claim->size) - POOL_GRAIN;
    if (now >= ceiling->until || size < ceiling->size)
        ceiling->size = size;
    ceiling->until = now + clock_backoff(++ceiling->repeats, CEILING_FIRST, CEILING_LIMIT);
}

/* Returns when the next one ends. One that has ended is remembered for a while, to count repeats. */
static uint64_t reconcile_ceilings(Claims *claims, uint64_t now)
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

static void warn(const Claims *claims, Events *events, const Claim *claim, const char *reason,
                 const char *message)
{
    const EventTarget target = {"PersistentVolumeClaim", claim->meta.namespace, claim->meta.name,
                                claim->meta.uid};
    const char *verb = text_equal(reason, REASON_IGNORED)   ? "warned"
                       : claim->volume_name                 ? "cannot grow"
                       : text_equal(reason, REASON_DELAYED) ? "cannot yet serve"
                                                            : "refused";
    log_info("%s the claim %s/%s: %s", verb, claim->meta.namespace, claim->meta.name, message);
    events_warn(events, &target, reason, claims->cluster->context.node_name, message);
}

/* False if this version of the claim has been told so already. */
static bool tell(const Claims *claims, Events *events, Claim *claim, const char *reason, const char *message)
{
    bool is_aside = text_equal(reason, REASON_IGNORED);
    if (is_aside ? claim->warned : text_equal(claim->told, reason))
        return false;
    warn(claims, events, claim, reason, message);
    claim->warned |= is_aside;
    claim->told = is_aside ? claim->told : reason;
    return true;
}

static void update_status(Claims *claims, Events *events, const ClaimUpdate *update)
{
    Claim *claim = map_get(&claims->growing, update->claim->meta.uid);
    _cleanup_free_ char *namespace = kube_escape(claim->meta.namespace);
    _cleanup_free_ char *collection = xasprintf("/api/v1/namespaces/%s/persistentvolumeclaims", namespace);
    json_auto_t *patch = claim_resize_patch(claim, update->resize, update->size, update->message);
    writer_send(&claims->writer, &(Write){.method = KUBE_MERGE_PATCH,
                                          .collection = collection,
                                          .name = claim->meta.name,
                                          .subresource = "status",
                                          .uid = claim->meta.uid,
                                          .version = claim->meta.version,
                                          .body = patch,
                                          .action = "write the status of a growing claim"});
    if (claims->writer.error && claims->writer.status == HTTP_FORBIDDEN)
        tell(claims, events, claim, REASON_RESIZE_DELAYED, claims->writer.error);
}

uint64_t claims_answer(Claims *claims, Events *events, const Plan *plan)
{
    uint64_t now = clock_now();
    bool due = now >= claims->retry.at;
    for (size_t i = 0; i < plan->refusal_count; i++) {
        const ClaimRefusal *refusal = &plan->refusals[i];
        Claim *claim = map_get(refusal->claim->volume_name ? &claims->growing : &claims->waiting,
                               refusal->claim->meta.uid);
        if (tell(claims, events, claim, refusal->reason, refusal->message) && refusal->misleading)
            lower_ceiling(claims, claim, now);
        if (refusal->hand_back && due)
            hand_back(claims, claim);
    }
    for (size_t i = 0; i < plan->update_count; i++)
        update_status(claims, events, &plan->updates[i]);
    uint64_t wake = reconcile_ceilings(claims, now);
    return due || wake < claims->retry.at ? wake : claims->retry.at;
}
