#include "agent/manifests/installation.h"

#include <string.h>

#include "agent/config/options.h"
#include "agent/config/sections.h"
#include "agent/manifests/templates.h"
#include "agent/manifests/yaml_print.h"
#include "agent/patch/patches.h"
#include "common/json.h"

#define NAME "localvol"
#define VOLUME_NAME_MAX 63
#define KEYS_VOLUME "localvol-keys"
#define MASTER_KEY_VOLUME "localvol-master-key"

const char *const part_names[PART_COUNT] = {
    [PART_ACCESS] = "access", [PART_POLICY] = "policy", [PART_CRD] = "crd",
    [PART_CONFIG] = "config", [PART_AGENT] = "agent",   [PART_CONTROLLER] = "controller",
};

static const char template_config[] =
    "{apiVersion: v1, kind: ConfigMap, metadata: {name: '${NAME}-config', namespace: '${NAMESPACE}'}}";

static bool has_shared_disks(const Config *config)
{
    for (size_t i = 0; i < config->class_count; i++)
        if (json_array_size(config->classes[i].selector) > 0)
            return true;
    return false;
}

static char *expand_text(const Installation *installation, const char *text)
{
    const struct {
        const char *placeholder;
        const char *value;
    } variables[] = {
        {"${NAME}", NAME},
        {"${ACCOUNT}", NAME},
        {"${NAMESPACE}", installation->namespace},
        {"${IMAGE}", installation->image},
        {"${STATE_DIR}", installation->state_dir},
        {"${KUBELET_DIR}", installation->kubelet_dir},
        {"${TAINT_KEY}", installation->config->taint_key},
        {"${SHARED_DISKS}", has_shared_disks(installation->config) ? "true" : "false"},
    };

    Buffer out = {0};
    while (*text) {
        size_t i = 0;
        while (i < ARRAY_SIZE(variables) && !text_starts_with(text, variables[i].placeholder))
            i++;
        if (i < ARRAY_SIZE(variables)) {
            buffer_printf(&out, "%s", variables[i].value);
            text += strlen(variables[i].placeholder);
        } else {
            buffer_append(&out, text++, 1);
        }
    }
    return buffer_take(&out);
}

/* After parsing, so that no value can change the structure. */
static void expand(const Installation *installation, json_t *value)
{
    const char *key;
    size_t index;
    json_t *child;
    json_object_foreach(value, key, child)
        expand(installation, child);
    json_array_foreach(value, index, child)
        expand(installation, child);
    if (json_is_string(value)) {
        _cleanup_free_ char *text = expand_text(installation, json_string_value(value));
        json_string_set(value, text);
    }
}

/* As it was written, not as it was understood: defaults stay defaults, and upstream can still read its own
 * keys. */
static int complete_config(const Installation *installation, json_t *object, Error *error)
{
    json_t *data = must(json_object());
    json_object_set_new(object, "data", data);
    for (size_t i = 0; i < installation->written->child_count; i++) {
        const YamlNode *node = &installation->written->children[i];
        const Field *field = schema_find(&config_schema, node->key);
        if (!field || json_object_get(data, field->key))
            continue;

        _cleanup_(buffer_clear) Buffer text = {0};
        yaml_print_tree(node, &text);
        bool one_line = strcspn(text.data, "\n") + 1 == text.length;
        json_object_set_new(data, field->key, json_stringn(text.data, text.length - one_line));
    }
    return 0;
}

/* Classes may share a directory, but a container can mount each path only once. */
static int mount_class(const ClassConfig *class, size_t number, json_t *volumes, json_t *mounts, Error *error)
{
    bool usable = !strchr(class->name, '.') && strlen(class->name) <= VOLUME_NAME_MAX;
    _cleanup_free_ char *name = usable ? xstrdup(class->name) : xasprintf("class-%zu", number);
    if (json_find_item(volumes, "name", name))
        return error_say(error, EINVAL, "the DaemonSet already has a volume named %s; rename the class %s",
                         name, class->name);
    json_array_append_new(volumes, json_pack("{ss s{ss ss}}", "name", name, "hostPath", "path",
                                             class->host_dir, "type", "DirectoryOrCreate"));

    const json_t *mount = json_find_item(mounts, "mountPath", class->mount_dir);
    if (!mount) {
        json_array_append_new(mounts, json_pack("{ss ss ss}", "name", name, "mountPath", class->mount_dir,
                                                "mountPropagation", "HostToContainer"));
        return 0;
    }

    const json_t *volume = json_find_item(volumes, "name", json_text_in(mount, "name", NULL));
    if (!text_equal(json_text_in(volume, "hostPath", "path", NULL), class->host_dir))
        return error_say(error, EINVAL, "something else is mounted at %s; give the class %s another mountDir",
                         class->mount_dir, class->name);
    return 0;
}

/* Adds a volume and its mount, and takes both. */
static int add_mount(json_t *volumes, json_t *mounts, json_t *volume, json_t *mount, Error *error)
{
    const char *name = json_text_in(volume, "name", NULL);
    bool taken = json_find_item(volumes, "name", name);
    json_array_append_new(volumes, volume);
    json_array_append_new(mounts, mount);
    return taken ? error_say(error, EINVAL, "the DaemonSet needs a volume named %s; rename that class", name)
                 : 0;
}

/* The path of a mount that `directory` is in or, with `or_below`, that is in `directory`. Else NULL. */
static const char *find_overlap(const json_t *mounts, const char *directory, bool or_below)
{
    size_t index;
    const json_t *mount;
    json_array_foreach(mounts, index, mount) {
        const char *path = json_text_in(mount, "mountPath", NULL);
        if (path_below(directory, path) || (or_below && path_below(path, directory)))
            return path;
    }
    return NULL;
}

static int mount_key_directory(const Installation *installation, json_t *volumes, json_t *mounts,
                               Error *error)
{
    const char *directory = installation->config->key_directory;
    if (!directory || path_below(directory, installation->state_dir))
        return 0;
    const char *other = find_overlap(mounts, directory, false);
    if (other)
        return error_say(error, EINVAL, "something else is mounted at %s; choose another keyDirectory",
                         other);
    return add_mount(volumes, mounts,
                     must(json_pack("{ss s{ss ss}}", "name", KEYS_VOLUME, "hostPath", "path", directory,
                                    "type", "DirectoryOrCreate")),
                     must(json_pack("{ss ss}", "name", KEYS_VOLUME, "mountPath", directory)), error);
}

static char *parent_of(const char *path)
{
    size_t length = (size_t)(strrchr(path, '/') - path);
    return xstrndup(path, length > 0 ? length : 1);
}

/* The Secret is optional, so that the agent still starts without it and can say which volumes wait. */
static int mount_master_key(const TextList *files, json_t *volumes, json_t *mounts, Error *error)
{
    if (files->count == 0)
        return 0;
    _cleanup_free_ char *directory = parent_of(files->items[0]);
    for (size_t i = 1; i < files->count; i++) {
        _cleanup_free_ char *parent = parent_of(files->items[i]);
        if (!text_equal(parent, directory))
            return error_say(error, EINVAL,
                             "the files of masterKeyFile come from one Secret; put them in one directory");
    }
    const char *other = find_overlap(mounts, directory, true);
    if (other)
        return error_say(
            error, EINVAL,
            "a Secret at %s would collide with the mount at %s; give masterKeyFile a directory of its own",
            directory, other);
    return add_mount(
        volumes, mounts,
        must(json_pack("{ss s{ss sb si}}", "name", MASTER_KEY_VOLUME, "secret", "secretName",
                       NAME "-master-key", "optional", true, "defaultMode", 0400)),
        must(json_pack("{ss ss sb}", "name", MASTER_KEY_VOLUME, "mountPath", directory, "readOnly", true)),
        error);
}

static int add_csi(const Installation *installation, json_t *template, Error *error)
{
    _cleanup_(yaml_freep) YamlNode *documents = NULL;
    int r = yaml_parse(&(YamlOrigin){.file = "csi", .line = 1}, template_csi, strlen(template_csi),
                       &documents, error);
    if (r < 0)
        return r;
    json_auto_t *csi = yaml_to_json(&documents->children[0]);
    expand(installation, csi);

    json_t *volumes = json_in(template, "spec", "volumes", NULL);
    size_t index;
    json_t *volume;
    json_array_foreach(json_object_get(csi, "volumes"), index, volume) {
        const char *name = json_text_in(volume, "name", NULL);
        if (json_find_item(volumes, "name", name))
            return error_say(error, EINVAL, "the DaemonSet needs a volume named %s; rename that class", name);
        json_array_append(volumes, volume);
    }
    json_array_append(json_in(template, "spec", "containers", NULL), json_object_get(csi, "container"));
    json_object_set(json_object_get(template, "metadata"), "annotations",
                    json_object_get(csi, "annotations"));
    return 0;
}

static void tolerate_taint(const Config *config, json_t *pod)
{
    if (config->remove_taint)
        json_object_set_new(pod, "tolerations",
                            json_pack("[{ss ss}]", "key", config->taint_key, "operator", "Exists"));
}

/* The taint can wait for a StorageClass that the controller makes, and every node may have it. */
static int complete_deployment(const Installation *installation, json_t *object, Error *error)
{
    tolerate_taint(installation->config, json_in(object, "spec", "template", "spec", NULL));
    return 0;
}

static int complete_daemonset(const Installation *installation, json_t *object, Error *error)
{
    const Config *config = installation->config;
    json_t *pod = json_in(object, "spec", "template", "spec", NULL);
    json_t *container = json_array_get(json_object_get(pod, "containers"), 0);
    json_t *volumes = json_object_get(pod, "volumes");
    json_t *mounts = json_object_get(container, "volumeMounts");

    if (!text_equal(installation->state_dir, DEFAULT_STATE_DIR))
        json_object_set_new(container, "args",
                            json_pack("[ss+]", "run", "--state-dir=", installation->state_dir));
    tolerate_taint(config, pod);

    for (size_t i = 0, number = 0; i < config->class_count; i++) {
        if (!config->classes[i].host_dir)
            continue;
        int r = mount_class(&config->classes[i], number++, volumes, mounts, error);
        if (r < 0)
            return r;
    }
    int r = mount_key_directory(installation, volumes, mounts, error);
    if (r >= 0)
        r = mount_master_key(&config->master_key_files, volumes, mounts, error);
    if (r >= 0 && config_has_thin_class(config))
        r = add_csi(installation, json_in(object, "spec", "template", NULL), error);
    return r;
}

static bool removes_taint(const Installation *installation)
{
    return installation->config->remove_taint;
}

static bool deletes_claims(const Installation *installation)
{
    return installation->config->node_cleanup && installation->config->node_cleanup->delete_claims;
}

/* Kubernetes' own namespaces are not ours to label, or to delete. */
static bool has_own_namespace(const Installation *installation)
{
    return !text_equal(installation->namespace, "default") &&
           !text_starts_with(installation->namespace, "kube-");
}

typedef struct Template {
    Part part;
    const char *text;
    bool (*wanted)(const Installation *installation); /* NULL for always */
    int (*complete)(const Installation *installation, json_t *object, Error *error);
} Template;

/* The policy comes before the rights that it narrows. */
static const Template templates[] = {
    {PART_ACCESS, template_namespace, .wanted = has_own_namespace},
    {PART_POLICY, .text = template_agent_policy},
    {PART_POLICY, .text = template_controller_policy},
    {PART_ACCESS, .text = template_accounts},
    {PART_ACCESS, .text = template_controller_rights},
    {PART_ACCESS, .text = template_agent_rights},
    {PART_ACCESS, .text = template_user_rights},
    {PART_ACCESS, template_taint_rights, .wanted = removes_taint},
    {PART_ACCESS, template_cleanup_rights, .wanted = deletes_claims},
    {PART_CRD, .text = template_crd},
    {PART_CRD, .text = template_erasure_crd},
    {PART_CONFIG, template_config, .complete = complete_config},
    {PART_AGENT, .text = template_quota},
    {PART_AGENT, template_daemonset, .complete = complete_daemonset},
    {PART_CONTROLLER, template_deployment, .complete = complete_deployment},
};

/* The last step of every object. It may be replaced by another. */
static int finish_object(const Installation *installation, json_t **object, Error *error)
{
    json_auto_t *common = must(json_pack("{s{ss ss}}", "labels", "app.kubernetes.io/name", NAME,
                                         "app.kubernetes.io/instance", NAME));
    json_t *metadata = json_object_get(*object, "metadata");
    json_object_update_missing(metadata, common);
    json_object_update_missing(json_object_get(metadata, "labels"), json_object_get(common, "labels"));
    return patches_apply(installation->config->patches, object, error);
}

static int render_template(const Installation *installation, const Template *template, json_t *objects,
                           Error *error)
{
    _cleanup_(yaml_freep) YamlNode *documents = NULL;
    int r = yaml_parse(&(YamlOrigin){.file = part_names[template->part], .line = 1}, template->text,
                       strlen(template->text), &documents, error);

    for (size_t i = 0; r >= 0 && i < documents->child_count; i++) {
        json_auto_t *object = yaml_to_json(&documents->children[i]);
        expand(installation, object);
        if (template->complete)
            r = template->complete(installation, object, error);
        if (r >= 0)
            r = finish_object(installation, &object, error);
        json_array_append(objects, object);
    }
    return r;
}

int installation_render(const Installation *installation, json_t **ret, Error *error)
{
    json_auto_t *objects = must(json_array());
    for (size_t i = 0; i < ARRAY_SIZE(templates); i++) {
        const Template *template = &templates[i];
        if (!installation->parts[template->part] || (template->wanted && !template->wanted(installation)))
            continue;
        int r = render_template(installation, template, objects, error);
        if (r < 0)
            return r;
    }
    *ret = take_ptr(&objects);
    return 0;
}
