#include "agent/objects/pv.h"

#include <string.h>

#include "agent/model/handle.h"
#include "agent/model/keys.h"
#include "agent/model/naming.h"
#include "agent/objects/pv_patches.h"
#include "common/quantity.h"

#define UID_LENGTH 36

static bool lists(const json_t *values, const char *wanted)
{
    size_t index;
    const json_t *value;
    json_array_foreach(values, index, value)
        if (wanted && text_equal(json_string_value(value), wanted))
            return true;
    return false;
}

/* Only an `In` can rule this node in. Other operators are left out, which errs towards "on this node". */
static bool is_pinned(const json_t *object, const NodeContext *context)
{
    static const char *const groups[] = {"matchExpressions", "matchFields"};
    const json_t *term =
        json_array_get(json_in(object, "spec", "nodeAffinity", "required", "nodeSelectorTerms", NULL), 0);
    bool pinned = false;

    for (size_t group = 0; group < ARRAY_SIZE(groups); group++) {
        size_t index;
        const json_t *requirement;
        json_array_foreach(json_object_get(term, groups[group]), index, requirement) {
            const char *key = json_text_in(requirement, "key", NULL);
            if (!key || !text_equal(json_text_in(requirement, "operator", NULL), "In"))
                continue;
            const char *ours = group == 0 ? labels_get(&context->node->labels, key) : context->node_name;
            if (!lists(json_object_get(requirement, "values"), ours))
                return false;
            pinned = true;
        }
    }
    return pinned;
}

/* What follows this node's provisioner name: "" or "-<Node UID>". NULL for anyone else's, such as n10's on
 * n1. */
static const char *provisioner_suffix(const json_t *object, const char *node_name)
{
    const char *name = json_text_in(object, "metadata", "annotations", ANNOTATION_PROVISIONER, NULL);
    if (!text_starts_with(name, PROVISIONER_PREFIX) ||
        !text_starts_with(name + strlen(PROVISIONER_PREFIX), node_name))
        return NULL;

    const char *rest = name + strlen(PROVISIONER_PREFIX) + strlen(node_name);
    return *rest == '\0' || (*rest == '-' && strlen(rest + 1) == UID_LENGTH) ? rest : NULL;
}

static void read_ownership(Pv *pv, const json_t *object, const NodeContext *context)
{
    const char *label = json_text_in(object, "metadata", "labels", LABEL_NODE, NULL);
    const char *suffix = provisioner_suffix(object, context->node_name);

    pv->labelled = text_equal(label, context->node_label);
    pv->pinned = pv->path && is_pinned(object, context);
    pv->node_uid = suffix && *suffix ? xstrdup(suffix + 1) : NULL;

    const json_t *annotations = json_in(object, "metadata", "annotations", NULL);
    pv->pooled = text_equal(json_text_in(annotations, ANNOTATION_PROVISIONER, NULL), DYNAMIC_PROVISIONER);
    const char *infra_class = json_text_in(annotations, ANNOTATION_INFRA_CLASS, NULL);
    pv->infra_class = pv->pooled ? xstrdup(infra_class ? infra_class : pv->class_name) : NULL;
    if (pv->pooled && text_equal(json_text_in(annotations, ANNOTATION_NODE_NAME, NULL), context->node_name)) {
        suffix = "";
        text_set(&pv->node_uid, json_text_in(annotations, ANNOTATION_NODE_UID, NULL));
    }

    /* The admission policy cannot tell the digests of two long names apart, but it guards the name in full.
     */
    bool named = suffix || text_equal(context->node_label, context->node_name) ||
                 text_equal(json_text_in(object, "metadata", "annotations", ANNOTATION_NODE_NAME, NULL),
                            context->node_name);

    /* An agent made or adopted it here, so it is the Node's labels that have changed. */
    bool relabelled = suffix && pv->identity.kind != IDENTITY_NONE;
    bool made_under_this_node = !pv->node_uid || text_equal(pv->node_uid, context->node->uid);

    /* Anyone who may write a PV can label it, so the label alone never makes it ours. */
    if (pv->labelled && pv->path && (pv->pinned || suffix))
        pv->owner = (pv->pinned || relabelled) && named ? PV_OURS : PV_FOREIGN;
    else if (!pv->pinned && !(suffix && pv->path && !label && made_under_this_node))
        pv->owner = PV_ELSEWHERE;
    else
        pv->owner = suffix && !label ? PV_ADOPTABLE : PV_FOREIGN;
    pv->other_node = pv->labelled ? NULL : xstrdup(label);
}

static PvPhase read_phase(const json_t *object)
{
    static const char *const phases[] = {[PHASE_PENDING] = "Pending",
                                         [PHASE_AVAILABLE] = "Available",
                                         [PHASE_BOUND] = "Bound",
                                         [PHASE_RELEASED] = "Released",
                                         [PHASE_FAILED] = "Failed"};
    int phase = text_lookup(phases, ARRAY_SIZE(phases), json_text_in(object, "status", "phase", NULL));
    return phase < 0 ? PHASE_PENDING : (PvPhase)phase;
}

static void read_life(Pv *pv, const json_t *object)
{
    pv->phase = read_phase(object);

    const json_t *claim = json_in(object, "spec", "claimRef", NULL);
    if (json_is_object(claim)) {
        const char *namespace = json_text_in(claim, "namespace", NULL);
        const char *name = json_text_in(claim, "name", NULL);
        pv->claim = xasprintf("%s/%s", namespace ? namespace : "", name ? name : "");
        pv->claim_uid = xstrdup(json_text_in(claim, "uid", NULL));
    }
    pv->unreserved = json_in(object, "metadata", "annotations", ANNOTATION_BOUND_BY_CONTROLLER, NULL) != NULL;
    pv->seen_reserved = pv->claim && !pv->claim_uid;
    pv->was_claimed = pv->claim_uid || pv->phase >= PHASE_BOUND;

    const char *mark = json_text_in(object, "metadata", "annotations", ANNOTATION_CLEANUP, NULL);
    pv->given_up = mark && text_equal(mark, pv->claim_uid);
    pv->reclaim_delete =
        !pv->given_up &&
        text_equal(json_text_in(object, "spec", "persistentVolumeReclaimPolicy", NULL), "Delete");
    pv->terminating = json_text_in(object, "metadata", "deletionTimestamp", NULL) != NULL;

    size_t index;
    const json_t *finalizer;
    json_array_foreach(json_in(object, "metadata", "finalizers", NULL), index, finalizer) {
        pv->has_finalizers = true;
        if (!pv->finalizer && !text_equal(json_string_value(finalizer), "kubernetes.io/pv-protection"))
            pv->finalizer = xstrdup(json_string_value(finalizer));
    }
}

static Hold read_hold(const json_t *annotations)
{
    const char *name = json_text_in(annotations, ANNOTATION_HOLD, NULL);
    int hold = text_lookup(hold_names, HOLD_COUNT, name);
    return hold >= 0 ? (Hold)hold : name ? HOLD_OTHER_WRITER : HOLD_NONE;
}

static Encryption read_encryption(const json_t *object)
{
    const json_t *annotations = json_in(object, "metadata", "annotations", NULL);
    int mode = text_lookup(encryption_names, ENCRYPTION_COUNT,
                           json_text_in(annotations, ANNOTATION_ENCRYPTION, NULL));
    bool whole = mode >= 0 && json_text_in(annotations, ANNOTATION_STORAGE_PATH, NULL) &&
                 mapped_path_key(json_text_in(object, "spec", "local", "path", NULL));
    return whole ? (Encryption)mode : ENCRYPTION_NONE;
}

/* What a PV shares with others, or is wiped by, is the storage below its mapping. */
static const char *read_storage_path(const json_t *object)
{
    return read_encryption(object) == ENCRYPTION_NONE
               ? json_text_in(object, "spec", "local", "path", NULL)
               : json_text_in(object, "metadata", "annotations", ANNOTATION_STORAGE_PATH, NULL);
}

/* To all but the kubelet, a `csi` PV of ours is a local one at its link. */
static json_t *as_local(const json_t *object)
{
    const json_t *csi = json_in(object, "spec", "csi", NULL);
    const char *id = handle_id(json_text_in(csi, "volumeHandle", NULL));
    if (!id || !text_equal(json_text_in(csi, "driver", NULL), DYNAMIC_PROVISIONER))
        return json_incref((json_t *)object);

    _cleanup_free_ char *path = thin_link_path(id);
    json_t *copy = must(json_deep_copy(object));
    json_object_set_new(json_object_get(copy, "spec"), "local",
                        json_pack("{ss ss*}", "path", path, "fsType", json_text_in(csi, "fsType", NULL)));
    return copy;
}

Pv *pv_from_json(const json_t *given, const NodeContext *context)
{
    json_auto_t *object = as_local(given);
    const json_t *metadata = json_object_get(object, "metadata");
    const json_t *annotations = json_object_get(metadata, "annotations");
    const json_t *spec = json_object_get(object, "spec");
    if (!json_text_in(metadata, "name", NULL) || !json_text_in(metadata, "uid", NULL))
        return NULL;

    Pv *pv = xcalloc(1, sizeof *pv);
    *pv = (Pv){
        .name = xstrdup(json_text_in(metadata, "name", NULL)),
        .uid = xstrdup(json_text_in(metadata, "uid", NULL)),
        .resource_version = xstrdup(json_text_in(metadata, "resourceVersion", NULL)),
        .class_name = xstrdup(json_text_in(spec, "storageClassName", NULL)),
        .path = xstrdup(read_storage_path(object)),
        .encryption = read_encryption(object),
        .fs_type = xstrdup(json_text_in(spec, "local", "fsType", NULL)),
        .access_mode = xstrdup(json_string_value(json_array_get(json_object_get(spec, "accessModes"), 0))),
        .offer = xstrdup(json_text_in(annotations, ANNOTATION_OFFER, NULL)),
        .stamped_claim_uid = xstrdup(json_text_in(annotations, ANNOTATION_CLAIM_UID, NULL)),
        .class_settings = xstrdup(json_text_in(annotations, ANNOTATION_CLASS_SETTINGS, NULL)),
        .beneath = text_split(json_text_in(annotations, ANNOTATION_BENEATH, NULL), " "),
        .shared_with = text_split(json_text_in(annotations, ANNOTATION_SHARED_WITH, NULL), ","),
        .hold = read_hold(annotations),
        .slot = xstrdup(json_text_in(annotations, ANNOTATION_SLOT, NULL)),
        .replaced_report = xstrdup(json_text_in(annotations, ANNOTATION_REPLACED, NULL)),
        .root_state = xstrdup(json_text_in(annotations, ANNOTATION_ROOT, NULL)),
        .mode = object_volume_mode(object),
    };

    if (pv->encryption != ENCRYPTION_NONE)
        pv->mapped_path = xstrdup(json_text_in(spec, "local", "path", NULL));
    pv->capacity = quantity_from_api(json_text_in(spec, "capacity", "storage", NULL));

    /* An identity that cannot be read still says that there was one, so it must not pass for "whatever is
     * there". */
    const char *identity = json_text_in(annotations, ANNOTATION_IDENTITY, NULL);
    pv->identity_unreadable = identity && identity_parse(identity, &pv->identity, NULL) < 0;

    read_life(pv, object);
    read_ownership(pv, object, context);
    if (pv->owner == PV_OURS && context->config)
        pv_patches_judge(context->config->patches, object, pv);
    return pv;
}

#define UID_PATTERN "-xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx"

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

static char *read_path(const json_t *object)
{
    const char *path = read_storage_path(object);
    _cleanup_free_ char *rooted = xasprintf("/%s", path ? path : "");
    _cleanup_free_ char *normal = path_absolute(rooted);
    return xasprintf("%s%s", normal, normal[1] ? "/" : "");
}

static void read_local(ClusterPv *pv, const json_t *given)
{
    json_auto_t *object = as_local(given);
    const json_t *annotations = json_in(object, "metadata", "annotations", NULL);
    const json_t *local = json_in(object, "spec", "local", NULL);
    const json_t *terms = json_in(object, "spec", "nodeAffinity", "required", "nodeSelectorTerms", NULL);
    if (!local || json_array_size(terms) == 0)
        return;

    pv->path = read_path(object);
    pv->affinity = must(json_dumps(terms, JSON_COMPACT | JSON_SORT_KEYS));
    pv->shared = json_array_size(terms) > 1;
    pv->shared_with = xstrdup(json_text_in(annotations, ANNOTATION_SHARED_WITH, NULL));
    read_origin(pv, annotations);

    const char *provisioner = json_text_in(annotations, ANNOTATION_PROVISIONER, NULL);
    pv->pooled = text_equal(provisioner, DYNAMIC_PROVISIONER);
    pv->provisioned = pv->pooled || text_starts_with(provisioner, PROVISIONER_PREFIX);
    if (!pv->provisioned)
        return;
    const char *infra_class = json_text_in(annotations, ANNOTATION_INFRA_CLASS, NULL);
    pv->infra_class = xstrdup(infra_class ? infra_class : pv->class_name);
    pv->cleanup_mark = xstrdup(json_text_in(annotations, ANNOTATION_CLEANUP, NULL));
    pv->replaced_report = xstrdup(json_text_in(annotations, ANNOTATION_REPLACED, NULL));
}

/* Each populator has its own prefix for the annotation. */
static bool is_populated(const json_t *object)
{
    const char *key;
    const json_t *value;
    json_object_foreach(json_in(object, "metadata", "annotations", NULL), key, value)
        if (text_equal(strchr(key, '/'), "/populated-from"))
            return true;
    return false;
}

void cluster_pv_read(ObjectMeta *meta, json_t *object)
{
    ClusterPv *pv = (ClusterPv *)meta;
    const json_t *spec = json_object_get(object, "spec");
    const char *claim_namespace = json_text_in(spec, "claimRef", "namespace", NULL);
    const char *claim_name = json_text_in(spec, "claimRef", "name", NULL);

    pv->class_name = object_class_name(object);
    pv->node_label = xstrdup(json_text_in(object, "metadata", "labels", LABEL_NODE, NULL));
    pv->claim = claim_name ? xasprintf("%s/%s", claim_namespace ? claim_namespace : "", claim_name) : NULL;
    pv->claim_uid = xstrdup(json_text_in(spec, "claimRef", "uid", NULL));
    pv->capacity = quantity_from_api(json_text_in(spec, "capacity", "storage", NULL));
    pv->access_modes = object_access_modes(object);
    pv->mode = object_volume_mode(object);
    pv->phase = read_phase(object);
    pv->unreserved = json_in(object, "metadata", "annotations", ANNOTATION_BOUND_BY_CONTROLLER, NULL) != NULL;
    pv->populated = is_populated(object);
    read_local(pv, object);
    pv->reclaim_delete = text_equal(json_text_in(spec, "persistentVolumeReclaimPolicy", NULL), "Delete");
}

void cluster_pv_clear(ObjectMeta *meta)
{
    ClusterPv *pv = (ClusterPv *)meta;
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
