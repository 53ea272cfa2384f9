#include "agent/patch/samples.h"

#include <string.h>

#include "agent/cli/options.h"
#include "agent/manifests/installation.h"
#include "agent/node/pv_json.h"

#define SAMPLE "sample"

/* Each has every field that a real object can have. */
static const char driver_sample[] = "{\"apiVersion\": \"storage.k8s.io/v1\", \"kind\": \"CSIDriver\", "
                                    "\"metadata\": {\"name\": \"localvol.io\","
                                    " \"labels\": {\"app.kubernetes.io/managed-by\": \"localvol\"}},"
                                    " \"spec\": {\"attachRequired\": false, \"storageCapacity\": false}}";
static const char capacity_sample[] =
    "{\"apiVersion\": \"storage.k8s.io/v1\", \"kind\": \"CSIStorageCapacity\", \"metadata\": {"
    " \"name\": \"sample\", \"namespace\": \"sample\", \"labels\": {\"localvol.io/node\": \"sample\"},"
    " \"ownerReferences\": [{\"kind\": \"Node\", \"name\": \"sample\", \"uid\": \"sample\"}]},"
    " \"storageClassName\": \"sample\", \"nodeTopology\": {\"matchLabels\": {\"sample\": \"sample\"}},"
    " \"capacity\": \"1Gi\", \"maximumVolumeSize\": \"1Gi\"}";
static const char class_sample[] =
    "{\"apiVersion\": \"storage.k8s.io/v1\", \"kind\": \"StorageClass\", \"metadata\": {\"name\": \"sample\","
    " \"labels\": {\"app.kubernetes.io/managed-by\": \"localvol\"}, \"annotations\": {"
    " \"localvol.io/infra-classes\": \"sample\", \"storageclass.kubernetes.io/is-default-class\": \"true\"}},"
    " \"provisioner\": \"sample\", \"volumeBindingMode\": \"WaitForFirstConsumer\","
    " \"reclaimPolicy\": \"Delete\", \"mountOptions\": [\"sample\"],"
    " \"parameters\": {\"infraStorageClassName\": \"sample\"}}";

/* Takes ownership of `object`. */
static void add(Samples *samples, json_t *object, const char *name_prefix)
{
    *ARRAY_APPEND(samples->items, samples->count) =
        (Sample){.object = must(object), .name_prefix = name_prefix, .patched = json_incref(object)};
}

static void add_storage_class(Samples *samples, const char *name)
{
    json_t *object = must(json_loads(class_sample, 0, NULL));
    json_object_set_new(json_object_get(object, "metadata"), "name", json_string(name));
    add(samples, object, NULL);
}

/* A full one has every optional field, and the other none. */
static json_t *render_pv(const Config *config, const ClassConfig *class, bool full)
{
    char word[] = SAMPLE;
    char path[] = "/" SAMPLE;
    NodeInfo node = {.exists = true, .uid = word};
    for (size_t i = 0; i < config->topology_keys.count; i++)
        labels_set(&node.labels, config->topology_keys.items[i], SAMPLE);
    for (size_t i = 0; i < config->node_labels_for_pv.count; i++)
        labels_set(&node.labels, config->node_labels_for_pv.items[i], SAMPLE);

    char *option = word;
    const Record record = {.name = word,
                           .path = path,
                           .class_name = class->name,
                           .offer = word,
                           .reserved_for = full ? word : NULL};
    const Entry entry = {.class = class,
                         .storage = {.kind = full ? STORAGE_DEVICE : STORAGE_TREE,
                                     .size = UINT64_C(1) << 30,
                                     .model = full ? word : NULL}};
    const StorageClassInfo storage_class = {
        .name = class->name, .reclaim_delete = true, .mount_options = {&option, full}};

    json_t *pv =
        pv_render(&(PvContext){.node_name = SAMPLE, .node_label = SAMPLE, .node = &node, .config = config},
                  &record, &entry, &storage_class);
    labels_clear(&node.labels);
    return pv;
}

/* A configuration that `localvol manifests` refuses can still serve a node, and then has no such samples. */
static void add_installation(Samples *samples, const Config *config, const YamlNode *written,
                             const char *state_dir)
{
    Config unpatched = *config;
    unpatched.patches = NULL;
    Installation installation = {.config = &unpatched,
                                 .written = written,
                                 .namespace = DEFAULT_NAMESPACE,
                                 .image = DEFAULT_IMAGE,
                                 .state_dir = state_dir};
    for (size_t i = 0; i < PART_COUNT; i++)
        installation.parts[i] = true;

    json_auto_t *objects = NULL;
    installation_render(&installation, &objects, NULL);
    for (size_t i = 0; i < json_array_size(objects); i++)
        add(samples, json_incref(json_array_get(objects, i)), NULL);
}

Samples samples_make(const Config *config, const YamlNode *written)
{
    Samples samples = {0};
    for (size_t i = 0; i < config->class_count; i++) {
        const ClassConfig *class = &config->classes[i];
        const char *prefix = class->provisioning == PROVISIONING_STATIC ? "local-pv-" : CARVED_PREFIX;
        add(&samples, render_pv(config, class, false), prefix);
        add(&samples, render_pv(config, class, true), prefix);
        add_storage_class(&samples, class->name);
    }
    for (size_t i = 0; i < config->guest_count; i++)
        add_storage_class(&samples, config->guests[i].name);
    add(&samples, json_loads(driver_sample, 0, NULL), NULL);
    add(&samples, json_loads(capacity_sample, 0, NULL), "localvol-");

    /* Only with a state directory of one's own has the agent's container any arguments. */
    add_installation(&samples, config, written, DEFAULT_STATE_DIR);
    add_installation(&samples, config, written, "/" SAMPLE);
    return samples;
}

void samples_clear(Samples *samples)
{
    for (size_t i = 0; i < samples->count; i++) {
        json_decref(samples->items[i].object);
        json_decref(samples->items[i].patched);
    }
    free(samples->items);
    *samples = (Samples){0};
}

bool samples_may_lack(const Patch *patch)
{
    static const char *const named_by_release[] = {"ClusterRole",
                                                   "ClusterRoleBinding",
                                                   "ConfigMap",
                                                   "DaemonSet",
                                                   "Deployment",
                                                   "PrometheusRule",
                                                   "ResourceQuota",
                                                   "Role",
                                                   "RoleBinding",
                                                   "Service",
                                                   "ServiceAccount",
                                                   "ServiceMonitor",
                                                   "ValidatingAdmissionPolicy",
                                                   "ValidatingAdmissionPolicyBinding"};
    /* A release's names hold the chart's, which after a move from upstream is that chart's. */
    bool plausible =
        strstr(patch->name, "localvol") || strstr(patch->name, "provisioner") || strchr(patch->name, '*');
    for (size_t i = 0; plausible && i < ARRAY_SIZE(named_by_release); i++)
        if (patch_matches_kind(patch, named_by_release[i]))
            return true;
    return patch_matches_kind(patch, "Namespace");
}
