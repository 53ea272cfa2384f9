#include "tests/sim/server.h"

#include <string.h>

#include "agent/model/handle.h"
#include "agent/model/keys.h"
#include "agent/objects/pv.h"
#include "tests/sim/promises.h"
#include "tests/sim/world.h"

static const char *const phases[] = {"Pending", "Available", "Bound", "Released", "Failed"};

const char *const space_names[SPACE_COUNT] = {"ns", "other"};

ApiPv pvs[PV_LIMIT];

static struct {
    unsigned serial;
    json_t *node;
    bool node_exists;
} server;

void server_reset(void)
{
    memset(pvs, 0, sizeof pvs);
    memset(&server, 0, sizeof server);
    objects_reset();
    server_set_node(true);
}

void server_set_node(bool exists)
{
    if (exists == server.node_exists)
        return;
    if (exists)
        server.node =
            json_pack("{s{ss so s{ss}}}", "metadata", "name", NODE_NAME, "uid",
                      json_sprintf("%036u", ++server.serial), "labels", "kubernetes.io/hostname", "host-1");
    server.node_exists = exists;
    trace("the Node %s", exists ? "registers" : "is deleted");
    client_publish(COLLECTION_NODES, exists ? KUBE_CHANGED : KUBE_DELETED, server.node);
}

static json_t *own_member(json_t *object, const char *key)
{
    json_t *shared = json_object_get(object, key);
    json_t *copy = shared ? json_copy(shared) : json_object();
    json_object_set_new(object, key, copy);
    return copy;
}

static json_t *render(const ApiPv *pv)
{
    json_t *object = json_copy(pv->base);
    json_t *metadata = own_member(object, "metadata");
    json_object_set_new(metadata, "uid", json_sprintf("%u", pv->uid));
    json_object_set_new(metadata, "resourceVersion", json_sprintf("%u", pv->version));
    json_object_set_new(metadata, "labels", json_pack("{ss*}", LABEL_NODE, pv->labelled ? NODE_NAME : NULL));
    json_object_set_new(metadata, "finalizers",
                        json_pack("[s* s*]", pv->protected ? "kubernetes.io/pv-protection" : NULL,
                                  pv->held ? "example.com/hold" : NULL));
    if (pv->terminating)
        json_object_set_new(metadata, "deletionTimestamp", json_string("2000-01-01T00:00:00Z"));

    if (pv->bound_by_controller)
        json_object_set_new(own_member(metadata, "annotations"), ANNOTATION_BOUND_BY_CONTROLLER,
                            json_string("yes"));

    json_t *spec = own_member(object, "spec");
    json_object_set_new(spec, "persistentVolumeReclaimPolicy",
                        json_string(pv->reclaim_delete ? "Delete" : "Retain"));
    json_object_del(spec, "claimRef");
    if (pv->claim || pv->reserved)
        json_object_set_new(spec, "claimRef",
                            json_pack("{ss so so*}", "namespace",
                                      space_names[pv->claim ? pv->claim->name.space : SPACE_OWN], "name",
                                      json_sprintf(CLAIM_NAME, pv->claim ? pv->claim->name.number : 0), "uid",
                                      pv->claim ? json_sprintf(CLAIM_UID, pv->claim->id) : NULL));
    json_object_set_new(object, "status", json_pack("{ss}", "phase", phases[pv->phase]));
    return object;
}

/* The binder's and the protection controller's work, one write at a time. */
static void reconcile(void *argument)
{
    ApiPv *pv = argument;
    PvPhase phase = !pv->claim ? PHASE_AVAILABLE : pv->claim->exists ? PHASE_BOUND : PHASE_RELEASED;
    if (phase == PHASE_RELEASED &&
        (pv->phase == PHASE_FAILED || (pv->phase != phase && world_strikes(FAULT_FAILED, 5))))
        phase = PHASE_FAILED;

    if (pv->terminating && pv->protected && pv->phase != PHASE_BOUND)
        pv->protected = false;
    else if (pv->phase != phase)
        pv->phase = phase;
    else
        return;
    server_update(pv);
    world_provoke();
}

/* A filtered watch reports the last version that it matched. */
static void leave_watch(ApiPv *pv)
{
    json_auto_t *last = take_ptr(&pv->shown);
    if (last)
        client_publish(COLLECTION_PVS, KUBE_DELETED, last);
}

void server_update(ApiPv *pv)
{
    steps_cancel(pv);
    if (pv->terminating && !pv->protected && !pv->held) {
        trace("%s is gone", pv->name);
        promises_note_removal(pv);
        leave_watch(pv);
        pv->exists = false;
        return;
    }

    pv->version = ++server.serial;
    trace("%s (%s, UID %u): %s, %s, claim %u%s%s%s", pv->name, pv->volume ? pv->volume->name : "elsewhere",
          pv->uid, phases[pv->phase], pv->reclaim_delete ? "Delete" : "Retain", pv->claim ? pv->claim->id : 0,
          pv->labelled ? "" : ", unlabelled", pv->terminating ? ", terminating" : "",
          pv->held ? ", held" : "");
    step_after(random_lag(2 * USEC_PER_SEC), reconcile, pv);
    if (!pv->labelled) {
        leave_watch(pv);
        return;
    }
    json_decref(pv->shown);
    pv->shown = render(pv);
    client_publish(COLLECTION_PVS, KUBE_CHANGED, pv->shown);
}

void server_delete(ApiPv *pv)
{
    pv->terminating = true;
    server_update(pv);
}

ApiPv *server_find(const char *name)
{
    FOREACH_PV(pv)
    if (text_equal(pv->name, name))
        return pv;
    return NULL;
}

uint64_t server_offer_mark(const ApiPv *pv)
{
    const char *mark = json_text_in(pv->base, "metadata", "annotations", ANNOTATION_OFFER, NULL);
    return text_digest(mark ? mark : "");
}

static Volume *volume_named_in(const json_t *object)
{
    _cleanup_(identity_clear) Identity identity = {0};
    const char *text = json_text_in(object, "metadata", "annotations", ANNOTATION_IDENTITY, NULL);
    return text && identity_parse(text, &identity, NULL) >= 0 ? volume_of(&identity) : NULL;
}

static ApiPv *vacancy(void)
{
    ApiPv *pv = pvs;
    while (pv->exists)
        if (++pv == pvs + PV_LIMIT)
            sim_fail("PVs pile up");
    json_decref(pv->base);
    return pv;
}

void server_lose(ApiPv *pv)
{
    steps_cancel(pv);
    json_decref(take_ptr(&pv->shown));
    pv->exists = false;
}

ApiPv *server_revive(const ApiPv *saved, bool new_uid)
{
    ApiPv *pv = vacancy();
    *pv = *saved;
    pv->base = json_incref(saved->base);
    pv->shown = NULL;
    pv->created = clock_now();
    if (new_uid) {
        pv->uid = ++server.serial;
        pv->phase = PHASE_PENDING;
        pv->terminating = false;
        pv->protected = true;
    }
    server_update(pv);
    return pv;
}

ApiPv *server_create(const json_t *object, Volume *volume)
{
    ApiPv *pv = vacancy();
    *pv = (ApiPv){
        .exists = true,
        .base = json_incref((json_t *)object),
        .name = json_text_in(object, "metadata", "name", NULL),
        .path = json_text_in(object, "spec", "local", "path", NULL),
        .uid = ++server.serial,
        .reserved = json_in(object, "spec", "claimRef", NULL) != NULL,
        .labelled = json_in(object, "metadata", "labels", LABEL_NODE, NULL) != NULL,
        .reclaim_delete =
            text_equal(json_text_in(object, "spec", "persistentVolumeReclaimPolicy", NULL), "Delete"),
        .protected = true,
        .volume = volume,
        .created = clock_now(),
        .stamped = volume_named_in(object) != NULL,
    };
    const char *handle = json_text_in(object, "spec", "csi", "volumeHandle", NULL);
    if (handle)
        pv->path = thin_link_path(handle_id(handle));
    const char *below = json_text_in(object, "metadata", "annotations", ANNOTATION_STORAGE_PATH, NULL);
    pv->mapped_path = below ? pv->path : NULL;
    pv->path = below ? below : pv->path;

    const char *claim_uid = json_text_in(object, "spec", "claimRef", "uid", NULL);
    if (claim_uid)
        tenant_take_provisioned(tenant_by_uid(claim_uid), pv);
    server_update(pv);
    return pv;
}

void server_restore(void)
{
    FOREACH_PV(pv)
    {
        pv->uid = ++server.serial;
        pv->phase = PHASE_PENDING;
        pv->terminating = false;
        pv->protected = true;
        server_update(pv);
    }
}

json_t *server_list(Collection collection, bool by_label)
{
    json_t *items = json_array();
    FOREACH_PV(pv)
    if (collection == COLLECTION_PVS && (pv->labelled || !by_label))
        json_array_append_new(items, pv->shown ? json_incref(pv->shown) : render(pv));
    if (collection == COLLECTION_NODES && server.node_exists)
        json_array_append(items, server.node);
    for (const char *letter = "abrs"; collection == COLLECTION_CLASSES && *letter; letter++)
        json_array_append_new(items, json_pack("{s{ss#}}", "metadata", "name", letter, 1));
    if (collection == COLLECTION_CLASSES)
        json_array_append_new(items,
                              json_pack("{s{ss} ss ss}", "metadata", "name", POOL_CLASS, "provisioner",
                                        DYNAMIC_PROVISIONER, "volumeBindingMode", "WaitForFirstConsumer"));

    const char *name;
    json_t *object;
    json_object_foreach(objects_in(collection), name, object)
        json_array_append(items, object);
    return items;
}

static bool differs(const json_t *conditions, const char *key, unsigned actual)
{
    const char *wanted = json_text_in(conditions, key, NULL);
    return wanted && strtoul(wanted, NULL, 10) != actual;
}

static void patch(ApiPv *pv, const json_t *body)
{
    json_t *base = json_deep_copy(pv->base);
    json_object_update_recursive(base, (json_t *)body);
    if (json_in(body, "spec", "persistentVolumeReclaimPolicy", NULL))
        pv->reclaim_delete = false;
    pv->base = base;
    pv->labelled |= json_in(body, "metadata", "labels", LABEL_NODE, NULL) != NULL;
    if (volume_named_in(body)) {
        pv->volume = volume_named_in(body);
        pv->stamped = true;
    }
    promises_check_size(pv, json_text_in(body, "spec", "capacity", "storage", NULL));
    server_update(pv);
}

KubeOutcome server_handle(KubeMethod method, const char *name, const json_t *body, json_t **ret)
{
    ApiPv *pv = server_find(name);
    if (method == KUBE_CREATE && !pv) {
        promises_check_offer(server_create(body, volume_named_in(body)));
        return KUBE_OK;
    }
    if (!pv)
        return KUBE_NOT_FOUND;
    if (method == KUBE_GET) {
        *ret = pv->shown ? json_incref(pv->shown) : render(pv);
        return KUBE_OK;
    }

    const json_t *conditions = json_object_get(body, method == KUBE_DELETE ? "preconditions" : "metadata");
    if (method == KUBE_CREATE || differs(conditions, "uid", pv->uid) ||
        differs(conditions, "resourceVersion", pv->version))
        return KUBE_CONFLICT;
    promises_check_write(pv, method);
    if (method == KUBE_DELETE)
        server_delete(pv);
    else
        patch(pv, body);
    return KUBE_OK;
}
