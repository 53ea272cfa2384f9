#include "agent/manifests/samples.h"

#include <string.h>

#include "agent/config/options.h"
#include "agent/manifests/installation.h"
#include "agent/objects/capacity.h"
#include "agent/objects/driver.h"
#include "agent/objects/pv.h"
#include "agent/objects/storage_class.h"

#define SAMPLE "sample"

/* Takes ownership of `object`. */
static void add(Samples *samples, json_t *object, const char *name_prefix)
{
    *ARRAY_APPEND(samples->items, samples->count) =
        (Sample){.object = must(object), .name_prefix = name_prefix, .patched = json_incref(object)};
}

/* It has every field that a real one can have. */
static void add_storage_class(Samples *samples, const char *class_name)
{
    _cleanup_free_ char *name = xstrdup(class_name);
    const GuestClass guest = {
        .name = name, .infra_classes = {&name, 1}, .dynamic = true, .mount_options = {&name, 1}};
    add(samples, storage_class_render(&guest, true), NULL);
}

/* A full one has every optional field, and the other none. */
static json_t *render_pv(const NodeContext *context, const ClassConfig *class, bool full)
{
    char word[] = SAMPLE;
    char path[] = "/" SAMPLE;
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
    const StorageClass storage_class = {
        .meta.name = class->name, .reclaim_delete = true, .mount_options = {&option, full}};

    return pv_render(context, &record, &entry, &storage_class);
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
                                 .state_dir = state_dir,
                                 .kubelet_dir = DEFAULT_KUBELET_DIR};
    for (size_t i = 0; i < PART_COUNT; i++)
        installation.parts[i] = true;

    json_auto_t *objects = NULL;
    installation_render(&installation, &objects, NULL);
    for (size_t i = 0; i < json_array_size(objects); i++)
        add(samples, json_incref(json_array_get(objects, i)), NULL);
}

Samples samples_make(const Config *config, const YamlNode *written)
{
    NodeInfo node = {.exists = true, .uid = (char[]){SAMPLE}};
    for (size_t i = 0; i < config->topology_keys.count; i++)
        labels_set(&node.labels, config->topology_keys.items[i], SAMPLE);
    for (size_t i = 0; i < config->node_labels_for_pv.count; i++)
        labels_set(&node.labels, config->node_labels_for_pv.items[i], SAMPLE);
    const NodeContext context = {.node_name = SAMPLE, .node_label = SAMPLE, .node = &node, .config = config};

    Samples samples = {0};
    for (size_t i = 0; i < config->class_count; i++) {
        const ClassConfig *class = &config->classes[i];
        const char *prefix = !class->pool ? "local-pv-" : POOL_VOLUME_PREFIX;
        add(&samples, render_pv(&context, class, false), prefix);
        add(&samples, render_pv(&context, class, true), prefix);
        add_storage_class(&samples, class->name);
    }
    for (size_t i = 0; i < config->guest_count; i++)
        add_storage_class(&samples, config->guests[i].name);
    add(&samples, driver_render(false), NULL);
    add(&samples, capacity_render(&context, SAMPLE, SAMPLE, 1 << 30, 1 << 30), "localvol-");
    labels_clear(&node.labels);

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
