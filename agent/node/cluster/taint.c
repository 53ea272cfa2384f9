#include "agent/node/cluster/taint.h"

#include "agent/plan/exposure.h"
#include "common/clock.h"
#include "common/log.h"

#define WATCH_PATIENCE (2 * USEC_PER_SEC)

/* Whether a pod that came now might not find a volume that is about to be there. */
static bool is_on_its_way(const VolumeStatus *volume)
{
    if (volume->has_pv)
        return false;
    return volume->state == VOLUME_PENDING || volume->reason == verdict_reason(VERDICT_SETTLING) ||
           volume->reason == why_reason(WHY_NO_STORAGE_CLASS) ||
           volume->reason == why_reason(WHY_MAPPING_NOT_IN_FORCE) ||
           volume->reason == why_reason(WHY_API_ERROR);
}

static bool has_enough(const Plan *plan, const ClassConfig *class)
{
    size_t count = 0;
    for (size_t i = 0; i < plan->volume_count; i++) {
        const VolumeStatus *volume = &plan->volumes[i];
        const Entry *entry = plan->subjects[i].entry;
        bool in_class =
            entry && entry->class ? entry->class == class : text_equal(volume->class_name, class->name);
        count += (volume->state == VOLUME_AVAILABLE || volume->state == VOLUME_CLAIMED) && in_class;
    }
    return count >= class->min_volumes;
}

static bool volumes_are_ready(const Snapshot *snapshot, const Plan *plan)
{
    for (size_t i = 0; i < plan->volume_count; i++)
        if (is_on_its_way(&plan->volumes[i]))
            return false;

    for (size_t i = 0; i < snapshot->config->class_count; i++) {
        const ClassConfig *class = &snapshot->config->classes[i];
        Exposure exposure = class_exposure(snapshot, class, NULL);
        bool exposed = exposure == EXPOSURE_OPEN || exposure == EXPOSURE_AWAITED;
        if (exposed && class_applies(snapshot, class) && !has_enough(plan, class))
            return false;
    }
    return snapshot->listed;
}

static void on_patched(const KubeReply *reply, void *userdata)
{
    Taint *taint = userdata;
    taint->busy = false;
    text_set(&taint->error, NULL);

    if (reply->outcome == KUBE_OK) {
        log_info("removed the start-up taint from the Node");
        taint->retry = (Retry){.at = clock_now() + WATCH_PATIENCE};
    } else {
        taint->retry = (Retry){taint->retry.failures + 1, reply_retry_at(reply, taint->retry.failures)};
        /* One failure is most likely a race with the kubelet's own taints. */
        if (taint->retry.failures > 1)
            taint->error = xasprintf("cannot remove the start-up taint: %s", reply->message);
    }
    wake_up(&taint->cluster->wake);
}

/* Each removal first tests its key, since someone else may have changed the list. NULL if there is none. */
static json_t *removal_patch(const json_t *taints, const char *key)
{
    json_auto_t *patch = must(json_array());
    for (size_t i = json_array_size(taints); i-- > 0;) {
        if (!text_equal(json_text_in(json_array_get(taints, i), "key", NULL), key))
            continue;
        _cleanup_free_ char *path = xasprintf("/spec/taints/%zu", i);
        json_array_append_new(patch,
                              json_pack("{ss ss+ ss}", "op", "test", "path", path, "/key", "value", key));
        json_array_append_new(patch, json_pack("{ss ss}", "op", "remove", "path", path));
    }
    return json_array_size(patch) > 0 ? take_ptr(&patch) : NULL;
}

static json_t *due_patch(const Taint *taint, const Snapshot *snapshot)
{
    const Config *config = snapshot->config;
    const Node *node = map_get(&taint->cluster->nodes.items, snapshot->node_name);
    return config->remove_taint && node ? removal_patch(node->taints, config->taint_key) : NULL;
}

bool taint_is_set(const Taint *taint, const Snapshot *snapshot)
{
    json_auto_t *patch = due_patch(taint, snapshot);
    return patch;
}

uint64_t taint_reconcile(Taint *taint, const Snapshot *snapshot, const Plan *plan)
{
    json_auto_t *patch = due_patch(taint, snapshot);
    if (!patch)
        text_set(&taint->error, NULL);
    if (!patch || taint->busy || !volumes_are_ready(snapshot, plan))
        return UINT64_MAX;
    if (snapshot->now < taint->retry.at)
        return taint->retry.at;

    _cleanup_free_ char *name = kube_escape(snapshot->node_name);
    _cleanup_free_ char *path = path_join(NODE_COLLECTION, name);
    taint->busy = true;
    kube_request(taint->cluster->client, KUBE_JSON_PATCH, path, patch, on_patched, taint);
    return UINT64_MAX;
}
