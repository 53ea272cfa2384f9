/* Finds what others have made, or are still doing, on this node. */
#include "agent/node/cluster/cluster.h"

#include "common/clock.h"

static bool was_made_since(const json_t *object, uint64_t since)
{
    return clock_parse(json_text_in(object, "metadata", "creationTimestamp", NULL)) > since;
}

/* Takes note of a PV on this node that lacks our label. `expected` if no search for more is called for. */
void pv_scan_meet(Cluster *cluster, PvTracker *tracker, const Pv *pv, const json_t *object, bool expected)
{
    if (pv->labelled || pv->owner == PV_ELSEWHERE || text_equal(tracker->outside_uid, pv->uid))
        return;
    text_set(&tracker->outside_uid, pv->uid);

    bool upstreams = pv->owner == PV_ADOPTABLE && pv->identity.kind == IDENTITY_NONE;
    if (upstreams && (cluster->pv_scan.done || was_made_since(object, cluster->started))) {
        text_set(&cluster->upstream_pv, pv->name);
        cluster->upstream_seen = clock_now();
    }
    if (!expected && cluster->pv_scan.state == PV_SCAN_IDLE)
        cluster->pv_scan.state = PV_SCAN_WANTED;
}

static void on_scanned_pv(json_t *object, void *userdata)
{
    Cluster *cluster = userdata;
    _cleanup_(pv_freep) Pv *pv = pv_from_json(object, &cluster->context);
    if (pv && pv->owner == PV_ELSEWHERE && cluster->pv_scan.notes_other_nodes) {
        sieve_add(&cluster->other_nodes.storage, pv->identity.primary);
        for (size_t i = 0; i < pv->beneath.count; i++)
            sieve_add(&cluster->other_nodes.beneath, pv->beneath.items[i]);
    }
    /* A PV can lose its label between this list and the watch's first one. */
    if (!pv || (pv->labelled && cluster->pv_scan.done) || pv->owner == PV_ELSEWHERE)
        return;

    PvTracker *tracker = trackers_obtain(&cluster->trackers, pv->name);
    scope_touch_pv(cluster->scope, pv->name);
    pv_scan_meet(cluster, tracker, pv, object, true);
    /* Enough to put it on record, and too old to act on. */
    if (!tracker_pv(tracker))
        tracker->reading = (Reading){.valid = true, .pv = take_ptr(&pv)};
}

static void on_pv_scan_done(const KubeReply *reply, void *userdata)
{
    Cluster *cluster = userdata;
    PvScan *pv_scan = &cluster->pv_scan;
    bool done = reply->outcome == KUBE_OK;

    pv_scan->state = done ? PV_SCAN_IDLE : PV_SCAN_WANTED;
    pv_scan->done |= done;
    cluster->other_nodes.listed = done && pv_scan->notes_other_nodes ? clock_now() : 0;
    pv_scan->retry =
        done ? (Retry){0}
             : (Retry){pv_scan->retry.failures + 1, reply_retry_at(reply, pv_scan->retry.failures)};
    text_set(&pv_scan->error, done ? NULL : reply->message);
    wake_up(&cluster->wake);
}

void pv_scan_start(Cluster *cluster)
{
    /* Only a class that wipes new disks needs to know, and the others should not pay the memory. */
    const Config *config = cluster->context.config;
    cluster->pv_scan.notes_other_nodes = false;
    for (size_t i = 0; i < config->class_count; i++)
        cluster->pv_scan.notes_other_nodes |= config->classes[i].on_existing_data == EXISTING_DATA_WIPE;
    cluster->other_nodes.listed = 0;
    sieve_clear(&cluster->other_nodes.storage);
    sieve_clear(&cluster->other_nodes.beneath);

    cluster->pv_scan.state = PV_SCAN_RUNNING;
    kube_list(cluster->client, &(KubeQuery){.path = PV_COLLECTION}, on_scanned_pv, on_pv_scan_done, cluster);
}

typedef struct JobQuery {
    Cluster *cluster;
    TextList running;
} JobQuery;

static bool has_ended(const json_t *job)
{
    size_t index;
    const json_t *condition;
    json_array_foreach(json_in(job, "status", "conditions", NULL), index, condition) {
        const char *type = json_text_in(condition, "type", NULL);
        if ((text_equal(type, "Complete") || text_equal(type, "Failed")) &&
            text_equal(json_text_in(condition, "status", NULL), "True"))
            return true;
    }
    return false;
}

static void on_job(json_t *object, void *userdata)
{
    JobQuery *query = userdata;
    const char *name = json_text_in(object, "metadata", "name", NULL);
    if (text_starts_with(name, "cleanup-") && !has_ended(object))
        text_list_add(&query->running, name);
}

static void on_jobs_done(const KubeReply *reply, void *userdata)
{
    _cleanup_free_ JobQuery *query = userdata;
    Cluster *cluster = query->cluster;

    text_list_clear(&cluster->jobs.running);
    free(cluster->jobs.error);
    cluster->jobs = (JobList){.asked = clock_now(), .running = query->running};
    if (reply->outcome != KUBE_OK)
        cluster->jobs.error = xasprintf("cannot look for upstream's cleaning Jobs: %s", reply->message);
    cluster->listing_jobs = false;
    wake_up(&cluster->wake);
}

void jobs_list(Cluster *cluster)
{
    if (cluster->listing_jobs)
        return;
    cluster->listing_jobs = true;

    _cleanup_free_ char *namespace = kube_escape(cluster->namespace);
    _cleanup_free_ char *path = xasprintf("/apis/batch/v1/namespaces/%s/jobs", namespace);
    JobQuery *query = xcalloc(1, sizeof *query);
    query->cluster = cluster;
    kube_list(cluster->client, &(KubeQuery){.path = path}, on_job, on_jobs_done, query);
}
