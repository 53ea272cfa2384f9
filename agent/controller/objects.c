#include "agent/controller/objects.h"

#include <string.h>

#include "agent/daemon/guests.h"
#include "agent/daemon/keys.h"
#include "agent/node/pv_json.h"
#include "agent/plan/naming.h"
#include "common/quantity.h"

#define UID_PATTERN "-xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx"

static const char *const access_mode_names[] = {"ReadWriteOnce", "ReadWriteOncePod", "ReadOnlyMany",
                                                "ReadWriteMany"};

char *access_modes_text(unsigned modes)
{
    Buffer text = {0};
    for (size_t i = 0; i < ARRAY_SIZE(access_mode_names); i++)
        if (modes & (1U << i))
            buffer_printf(&text, "%s%s", text.length > 0 ? " and " : "", access_mode_names[i]);
    return buffer_take(&text);
}

static unsigned read_access_modes(const json_t *spec)
{
    unsigned modes = 0;
    size_t index;
    const json_t *name;
    json_array_foreach(json_object_get(spec, "accessModes"), index, name) {
        int bit = text_lookup(access_mode_names, ARRAY_SIZE(access_mode_names), json_string_value(name));
        modes |= bit < 0 ? 0 : 1U << bit;
    }
    return modes;
}

static VolumeMode read_mode(const json_t *spec)
{
    return text_equal(json_text_in(spec, "volumeMode", NULL), "Block") ? VOLUME_MODE_BLOCK
                                                                       : VOLUME_MODE_FILESYSTEM;
}

/* Kubernetes still lets the old annotation win. */
static char *read_class_name(const json_t *object)
{
    const char *old =
        json_text_in(object, "metadata", "annotations", "volume.beta.kubernetes.io/storage-class", NULL);
    return xstrdup(old ? old : json_text_in(object, "spec", "storageClassName", NULL));
}

static void read_claim(CacheItem *item, json_t *object)
{
    ClusterClaim *claim = (ClusterClaim *)item;
    const json_t *spec = json_object_get(object, "spec");
    claim->class_name = read_class_name(object);
    claim->volume_name = xstrdup(json_text_in(spec, "volumeName", NULL));
    claim->selected_node =
        xstrdup(json_text_in(object, "metadata", "annotations", ANNOTATION_SELECTED_NODE, NULL));
    claim->node_label = xstrdup(json_string_value(json_in(object, "metadata", "labels", LABEL_NODE, NULL)));
    claim->companions = xstrdup(json_text_in(object, "metadata", "annotations", ANNOTATION_COMPANIONS, NULL));
    claim->size = quantity_from_api(json_text_in(spec, "resources", "requests", "storage", NULL));
    claim->access_modes = read_access_modes(spec);
    claim->mode = read_mode(spec);
    claim->has_attributes_class = json_text_in(spec, "volumeAttributesClassName", NULL) != NULL;
    claim->has_selector = json_is_object(json_object_get(spec, "selector"));
    claim->has_data_source = json_is_object(json_object_get(spec, "dataSource")) ||
                             json_is_object(json_object_get(spec, "dataSourceRef"));
}

static void clear_claim(CacheItem *item)
{
    ClusterClaim *claim = (ClusterClaim *)item;
    free(claim->class_name);
    free(claim->volume_name);
    free(claim->selected_node);
    free(claim->node_label);
    free(claim->companions);
}

static bool claim_is_active(const CacheItem *item)
{
    const ClusterClaim *claim = (const ClusterClaim *)item;
    if (!claim->volume_name || !claim->node_label)
        return !claim->volume_name;
    _cleanup_free_ char *label = claim->selected_node ? node_label_value(claim->selected_node) : NULL;
    return !text_equal(label, claim->node_label);
}

static void read_pod(CacheItem *item, json_t *object)
{
    TextList *claims = &((ClusterPod *)item)->claims;
    _cleanup_free_ char *namespace = cache_item_namespace(item);
    size_t index;
    const json_t *volume;
    json_array_foreach(json_in(object, "spec", "volumes", NULL), index, volume) {
        const char *name = json_text_in(volume, "persistentVolumeClaim", "claimName", NULL);
        const char *suffix = json_object_get(volume, "ephemeral") ? json_text_in(volume, "name", NULL) : NULL;
        _cleanup_free_ char *key = name     ? xasprintf("%s/%s", namespace, name)
                                   : suffix ? xasprintf("%s-%s", item->key, suffix)
                                            : NULL;
        if (key && claims->count < POD_CLAIMS_LIMIT && !text_list_contains(claims, key))
            text_list_add(claims, key);
    }
    text_list_sort(claims);
}

static void clear_pod(CacheItem *item)
{
    text_list_clear(&((ClusterPod *)item)->claims);
}

static bool pod_is_active(const CacheItem *item)
{
    return !item->terminating && ((const ClusterPod *)item)->claims.count > 0;
}

/* The length of the node's name in "NAME" or "NAME-UID". */
static size_t length_without_uid(const char *text)
{
    size_t length = strlen(text);
    if (length <= strlen(UID_PATTERN))
        return length;
    size_t start = length - strlen(UID_PATTERN);
    for (size_t i = 0; UID_PATTERN[i]; i++)
        if (!strchr(UID_PATTERN[i] == '-' ? "-" : "0123456789abcdef", text[start + i]))
            return length;
    return start;
}

static void read_origin(ClusterPv *pv, const json_t *annotations)
{
    const char *provisioner = json_text_in(annotations, ANNOTATION_PROVISIONER, NULL);
    pv->node_name = xstrdup(json_text_in(annotations, ANNOTATION_NODE_NAME, NULL));
    pv->node_uid = xstrdup(json_text_in(annotations, ANNOTATION_NODE_UID, NULL));
    if (!text_starts_with(provisioner, PROVISIONER_PREFIX))
        return;

    const char *origin = provisioner + strlen(PROVISIONER_PREFIX);
    size_t length = text_equal(origin, pv->node_name) ? strlen(origin) : length_without_uid(origin);
    if (!pv->node_name)
        pv->node_name = xstrndup(origin, length);
    if (origin[length])
        text_set(&pv->node_uid, origin + length + 1);
}

const ClusterNode *pv_named_node(const Cache *nodes, const ClusterPv *pv)
{
    const ClusterNode *node = map_get(&nodes->items, pv->node_name);
    if (!node)
        node = map_get(&nodes->items, pv->node_label);
    if (node || !pv->node_name || !pv->node_uid)
        return node;

    /* With useNodeNameOnly, what looks like a UID is the end of the name. */
    _cleanup_free_ char *whole = xasprintf("%s-%s", pv->node_name, pv->node_uid);
    return map_get(&nodes->items, whole);
}

static char *read_path(const json_t *local)
{
    const char *path = json_text_in(local, "path", NULL);
    _cleanup_free_ char *rooted = xasprintf("/%s", path ? path : "");
    _cleanup_free_ char *normal = path_absolute(rooted);
    return xasprintf("%s%s", normal, normal[1] ? "/" : "");
}

static void read_local(ClusterPv *pv, const json_t *object)
{
    const json_t *annotations = json_in(object, "metadata", "annotations", NULL);
    const json_t *local = json_in(object, "spec", "local", NULL);
    const json_t *terms = json_in(object, "spec", "nodeAffinity", "required", "nodeSelectorTerms", NULL);
    if (!local || json_array_size(terms) == 0)
        return;

    pv->path = read_path(local);
    pv->affinity = must(json_dumps(terms, JSON_COMPACT | JSON_SORT_KEYS));
    pv->shared = json_array_size(terms) > 1;
    pv->shared_with = xstrdup(json_text_in(annotations, ANNOTATION_SHARED_WITH, NULL));
    read_origin(pv, annotations);

    const char *provisioner = json_text_in(annotations, ANNOTATION_PROVISIONER, NULL);
    pv->provisioned =
        text_equal(provisioner, DYNAMIC_PROVISIONER) || text_starts_with(provisioner, PROVISIONER_PREFIX);
    if (!pv->provisioned)
        return;
    const char *infra_class = json_text_in(annotations, ANNOTATION_INFRA_CLASS, NULL);
    pv->infra_class = xstrdup(infra_class ? infra_class : pv->class_name);
    pv->cleanup_mark = xstrdup(json_text_in(annotations, ANNOTATION_CLEANUP, NULL));
    pv->replaced_report = xstrdup(json_text_in(annotations, ANNOTATION_REPLACED, NULL));
}

static void read_pv(CacheItem *item, json_t *object)
{
    ClusterPv *pv = (ClusterPv *)item;
    const json_t *spec = json_object_get(object, "spec");
    const char *claim_namespace = json_text_in(spec, "claimRef", "namespace", NULL);
    const char *claim_name = json_text_in(spec, "claimRef", "name", NULL);

    pv->class_name = read_class_name(object);
    pv->node_label = xstrdup(json_text_in(object, "metadata", "labels", LABEL_NODE, NULL));
    pv->claim = claim_name ? xasprintf("%s/%s", claim_namespace ? claim_namespace : "", claim_name) : NULL;
    pv->claim_uid = xstrdup(json_text_in(spec, "claimRef", "uid", NULL));
    pv->capacity = quantity_from_api(json_text_in(spec, "capacity", "storage", NULL));
    pv->access_modes = read_access_modes(spec);
    pv->mode = read_mode(spec);
    pv->phase = pv_phase_from_json(object);
    read_local(pv, object);
    pv->reclaim_delete = text_equal(json_text_in(spec, "persistentVolumeReclaimPolicy", NULL), "Delete");
}

static void clear_pv(CacheItem *item)
{
    ClusterPv *pv = (ClusterPv *)item;
    free(pv->class_name);
    free(pv->node_label);
    free(pv->claim);
    free(pv->claim_uid);
    free(pv->path);
    free(pv->affinity);
    free(pv->shared_with);
    free(pv->node_name);
    free(pv->node_uid);
    free(pv->infra_class);
    free(pv->cleanup_mark);
    free(pv->replaced_report);
}

static bool pv_is_active(const CacheItem *item)
{
    return ((const ClusterPv *)item)->phase != PHASE_BOUND;
}

static void read_node(CacheItem *item, json_t *object)
{
    ((ClusterNode *)item)->labels = labels_from_json(json_in(object, "metadata", "labels", NULL));
}

static void clear_node(CacheItem *item)
{
    labels_clear(&((ClusterNode *)item)->labels);
}

static void read_class(CacheItem *item, json_t *object)
{
    ClusterClass *class = (ClusterClass *)item;
    const char *infra_class = json_text_in(object, "parameters", "infraStorageClassName", NULL);
    class->infra_class = xstrdup(infra_class ? infra_class : item->name);
    const char *provisioner = json_text_in(object, "provisioner", NULL);
    class->ours = text_equal(provisioner, DYNAMIC_PROVISIONER);
    class->provisioned_by_others = !class->ours && !text_equal(provisioner, "kubernetes.io/no-provisioner");
    class->waits_for_consumer =
        text_equal(json_text_in(object, "volumeBindingMode", NULL), "WaitForFirstConsumer");

    const json_t *annotations = json_in(object, "metadata", "annotations", NULL);
    class->is_default = text_equal(json_text_in(annotations, ANNOTATION_DEFAULT_CLASS, NULL), "true") ||
                        text_equal(json_text_in(annotations, ANNOTATION_BETA_DEFAULT_CLASS, NULL), "true");
    class->mapped_from = guest_infra_classes(object);
    class->json = class->mapped_from.count > 0 ? json_incref(object) : NULL;
}

static void clear_class(CacheItem *item)
{
    ClusterClass *class = (ClusterClass *)item;
    free(class->infra_class);
    text_list_clear(&class->mapped_from);
    json_decref(class->json);
}

static void read_capacity(CacheItem *item, json_t *object)
{
    ((ClusterCapacity *)item)->class_name = xstrdup(json_text_in(object, "storageClassName", NULL));
}

static void clear_capacity(CacheItem *item)
{
    free(((ClusterCapacity *)item)->class_name);
}

static void read_inventory(CacheItem *item, json_t *object)
{
    ClusterInventory *inventory = (ClusterInventory *)item;
    size_t index;
    const json_t *class;
    json_array_foreach(json_in(object, "status", "classes", NULL), index, class)
        for (VolumeState state = 0; state < VOLUME_STATE_COUNT; state++) {
            json_int_t count = json_integer_value(json_in(class, "states", volume_state_names[state], NULL));
            if (count > 0)
                *ARRAY_APPEND(inventory->tallies, inventory->tally_count) =
                    (Tally){xstrdup(json_text_in(class, "name", NULL)), state, (size_t)count};
        }
}

static void clear_inventory(CacheItem *item)
{
    ClusterInventory *inventory = (ClusterInventory *)item;
    for (size_t i = 0; i < inventory->tally_count; i++)
        free(inventory->tallies[i].class_name);
    free(inventory->tallies);
}

static const struct {
    KubeQuery query;
    CacheType type;
} kinds[CACHE_COUNT] = {
    [CACHE_CLAIMS] = {{.path = "/api/v1/persistentvolumeclaims"},
                      {sizeof(ClusterClaim), read_claim, clear_claim, .is_active = claim_is_active}},
    [CACHE_PVS] = {{.path = PV_COLLECTION},
                   {sizeof(ClusterPv), read_pv, clear_pv, .is_active = pv_is_active}},
    [CACHE_NODES] = {{.path = "/api/v1/nodes"}, {sizeof(ClusterNode), read_node, .clear = clear_node}},
    [CACHE_CLASSES] = {{.path = CLASS_COLLECTION}, {sizeof(ClusterClass), read_class, .clear = clear_class}},
    [CACHE_DRIVERS] = {{.path = DRIVER_COLLECTION, .field_selector = "metadata.name=" DRIVER_NAME},
                       {sizeof(WholeObject), whole_object_read, whole_object_clear,
                        .if_refused =
                            "the CSIDriver is not kept, so storageCapacity: Enforce has no effect"}},
    [CACHE_CAPACITIES] = {{.label_selector = LABEL_NODE},
                          {sizeof(ClusterCapacity), read_capacity, clear_capacity,
                           .if_refused = "CSIStorageCapacity objects cannot be read, so enforcement is never "
                                         "turned on"}},
    [CACHE_INVENTORIES] = {{.path = INVENTORY_COLLECTION},
                           {sizeof(ClusterInventory), read_inventory, clear_inventory,
                            .if_refused = "LocalVolumeNodes cannot be read, so Events on claims tell only of "
                                          "volumes that have a PV"}},
    [CACHE_PODS] = {{.path = "/api/v1/pods", .field_selector = "spec.nodeName="},
                    {sizeof(ClusterPod), read_pod, clear_pod, .is_active = pod_is_active,
                     .if_refused = "pods cannot be read, so the claims of one pod are served one by one"}},
};

const CacheType *cache_type_of(CacheId id)
{
    return &kinds[id].type;
}

void cache_start_as(Cache *cache, CacheId id, KubeClient *client, const char *namespace, Wake wake)
{
    if (id == CACHE_CAPACITIES)
        capacity_cache_start(cache, client, &kinds[id].type, namespace, kinds[id].query.label_selector, wake);
    else
        cache_start(cache, client, &kinds[id].type, &kinds[id].query, NULL, wake);
}
