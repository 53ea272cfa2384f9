/* Carries out the planner's reads and writes of PVs, and files each answer in the PV's tracker. */
#include "agent/node/cluster/cluster.h"

#include <string.h>

#include "agent/objects/pv_patches.h"
#include "common/clock.h"
#include "common/log.h"
#include "common/quantity.h"

#define RETRY_FIRST (200 * USEC_PER_MSEC)
#define RETRY_LIMIT (15 * USEC_PER_SEC)

typedef struct Call {
    Cluster *cluster;
    PvTracker *tracker; /* a busy tracker is never dropped */
    ActionKind kind;
    bool foreign;
    bool outranked; /* it is read for a PV of ours whose name sorts first */
    VolumeMode mode;
    char *success; /* what to log */
} Call;

uint64_t reply_retry_at(const KubeReply *reply, unsigned earlier_failures)
{
    uint64_t delay = clock_backoff(earlier_failures + 1, RETRY_FIRST, RETRY_LIMIT);
    return clock_now() + (reply && reply->retry_after_usec > delay ? reply->retry_after_usec : delay);
}

static void send_call(Call *call, KubeMethod method, const char *path, const json_t *body,
                      KubeCallback *callback)
{
    call->cluster->calls++;
    kube_request(call->cluster->client, method, path, body, callback, call);
}

static void end_call(const Call *call)
{
    call->cluster->calls--;
    scope_touch_pv(call->cluster->scope, call->tracker->name);
    wake_up(&call->cluster->wake_scoped);
}

static void on_read(const KubeReply *reply, void *userdata)
{
    _cleanup_free_ Call *call = userdata;
    PvTracker *tracker = call->tracker;
    Pv *pv = reply->outcome == KUBE_OK ? pv_from_json(reply->body, &call->cluster->context) : NULL;

    /* The controller has judged its whole affinity, where we go by the first term alone. Of two agents that
     * offer one shared disk, only one may give way. */
    bool gives_way = pv && call->outranked && pv->other_node && !pv->claim;
    if (pv && call->foreign && pv->path && pv->owner == PV_ELSEWHERE && !gives_way)
        pv->owner = PV_FOREIGN;
    if (pv)
        pv_scan_meet(call->cluster, tracker, pv, reply->body, call->foreign && pv->owner == PV_FOREIGN);
    if (pv || reply->outcome == KUBE_NOT_FOUND) {
        tracker_end_read(tracker, pv, clock_now());
    } else {
        _cleanup_free_ char *error =
            xasprintf("cannot read the PV: %s", reply->message ? reply->message : "the answer is no PV");
        tracker_fail_read(tracker, error, reply_retry_at(reply, tracker->read_retry.failures));
    }
    end_call(call);
}

static CallResult result_of(const KubeReply *reply, ActionKind kind)
{
    switch (reply->outcome) {
    case KUBE_OK:
        return CALL_DONE;
    case KUBE_CONFLICT:
        return CALL_CONFLICT;
    case KUBE_NOT_FOUND:
        return kind == ACTION_CREATE ? CALL_REFUSED : CALL_CONFLICT;
    case KUBE_FORBIDDEN:
    case KUBE_REJECTED:
        return CALL_REFUSED;
    case KUBE_UNKNOWN:
        break;
    }
    return CALL_UNKNOWN;
}

static void on_written(const KubeReply *reply, void *userdata)
{
    _cleanup_free_ Call *call = userdata;
    _cleanup_free_ char *success = call->success;
    PvTracker *tracker = call->tracker;
    uint64_t now = clock_now();

    const char *verb = call->kind == ACTION_CREATE   ? "create"
                       : call->kind == ACTION_DELETE ? "delete"
                                                     : "patch";
    _cleanup_free_ char *error =
        reply->outcome == KUBE_OK ? NULL : xasprintf("cannot %s the PV: %s", verb, reply->message);
    if (!error)
        log_message(LOG_INFO, tracker->name, "%s", success);
    if (!error && call->kind == ACTION_CREATE)
        metrics_count_offer(call->cluster->metrics, call->mode, now - tracker->call_started);

    tracker_end_write(tracker, result_of(reply, call->kind), error, now,
                      reply_retry_at(reply, tracker->write_retry.failures));
    end_call(call);
}

static json_t *prepare_write(const Cluster *cluster, const Action *action, Call *call, KubeMethod *ret_method)
{
    const Pv *pv = action->pv;
    const Entry *entry = action->entry;
    _cleanup_free_ char *size = entry ? quantity_human(action->record && action->record->key_id
                                                           ? crypt_payload_size(entry->storage.size)
                                                           : entry->storage.size)
                                      : NULL;

    *ret_method = KUBE_MERGE_PATCH;
    if (action->kind == ACTION_STAMP) {
        call->success =
            xasprintf(pv->labelled ? "updated the record of %s on its PV" : "adopted the PV of %s", pv->path);
        return pv_stamp_patch(&cluster->context, pv, action->record);
    }
    if (action->kind == ACTION_RETAIN) {
        call->success = xasprintf("gave the PV of %s the policy Retain, which its class now has", pv->path);
        return pv_retain_patch(pv);
    }
    if (action->kind == ACTION_REPORT) {
        call->success = xasprintf(action->message ? "reported new, blank storage in place of %s"
                                                  : "withdrew the report of new storage in place of %s",
                                  pv->path);
        return pv_report_patch(pv, action->message);
    }
    if (action->kind == ACTION_RESIZE && entry && action->record) {
        call->success = xasprintf("%s has grown to %s", pv->path, size);
        return pv_resize_patch(pv, action->record, entry);
    }
    if (action->kind == ACTION_REPATCH) {
        call->success = xasprintf("brought the PV of %s in line with the patches", pv->path);
        return must(json_loads(pv->patching.update, 0, NULL));
    }
    if (action->kind == ACTION_CREATE && entry && action->record) {
        *ret_method = KUBE_CREATE;
        const Record *record = action->record;
        call->mode = entry_volume_mode(entry);
        call->success =
            xasprintf("%s %s (%s, %s) in the class %s", record->claim_uid ? "provisioned" : "offered",
                      entry->path, size, volume_mode_names[call->mode], action->record->class_name);
        return pv_render(&cluster->context, action->record, entry,
                         map_get(&cluster->classes.items, record->kind == KIND_POOL_VOLUME
                                                              ? record->storage_class
                                                              : record->class_name));
    }

    /* The preconditions let a racing bind win. */
    *ret_method = KUBE_DELETE;
    call->success = xasprintf("deleted the PV of %s: %s", pv->path, action->message);
    return must(json_pack("{ss ss s{ss ss?}}", "apiVersion", "v1", "kind", "DeleteOptions", "preconditions",
                          "uid", pv->uid, "resourceVersion", pv->resource_version));
}

/* A failure ends the call. */
static bool patch_new_pv(Call *call, const Record *record, json_t **body)
{
    Error error;
    Cluster *cluster = call->cluster;
    bool keeps_policy = record->used || record->reserved_for || record->retain;
    if (pv_patches_apply(cluster->context.config->patches, body, keeps_policy, &error) >= 0) {
        pv_settle_source(*body);
        return true;
    }

    pv_refuse_create(cluster, record, error.message);
    call->tracker->unpatchable = true;
    free(call->success);
    free(call);
    return false;
}

static bool is_shared_with_name(const Action *action)
{
    return action->pv && text_list_contains(&action->pv->shared_with, action->name);
}

void pv_call(Cluster *cluster, const Action *action)
{
    PvTracker *tracker = trackers_obtain(&cluster->trackers, action->name);
    if (tracker->busy)
        return;

    Call *call = xcalloc(1, sizeof *call);
    bool shared = action->kind == ACTION_READ && is_shared_with_name(action);
    *call = (Call){.cluster = cluster,
                   .tracker = tracker,
                   .kind = action->kind,
                   .foreign = shared || (action->record && action->record->state == RECORD_FOREIGN),
                   .outranked = shared && strcmp(action->pv->name, action->name) < 0};
    _cleanup_free_ char *name = kube_escape(action->name);
    _cleanup_free_ char *path =
        action->kind == ACTION_CREATE ? xstrdup(PV_COLLECTION) : path_join(PV_COLLECTION, name);

    if (action->kind == ACTION_CREATE)
        tracker_begin_create(tracker, clock_now());
    else
        tracker_begin_call(tracker, clock_now());
    if (action->kind == ACTION_READ) {
        send_call(call, KUBE_GET, path, NULL, on_read);
        return;
    }

    KubeMethod method;
    json_auto_t *body = prepare_write(cluster, action, call, &method);
    if (action->kind != ACTION_CREATE || !action->record || patch_new_pv(call, action->record, &body))
        send_call(call, method, path, body, on_written);
}

/* For a create that could not even be sent. */
void pv_refuse_create(Cluster *cluster, const Record *record, const char *error)
{
    PvTracker *tracker = trackers_obtain(&cluster->trackers, record->name);
    uint64_t now = clock_now();
    tracker_begin_create(tracker, now);
    tracker_end_write(tracker, CALL_REFUSED, error, now, reply_retry_at(NULL, tracker->write_retry.failures));
}
