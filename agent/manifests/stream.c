#include "agent/manifests/stream.h"

#include <sys/mman.h>

#include "agent/config/source.h"
#include "agent/manifests/trial.h"
#include "common/file.h"
#include "common/json.h"

static int add_object(json_t *objects, const YamlNode *node, Error *error)
{
    json_auto_t *object = yaml_to_json(node);
    const char *kind = json_text_in(object, "kind", NULL);
    if (!kind)
        return yaml_error(node, error, "this is no Kubernetes object: it has no kind");
    if (!text_equal(kind, "List"))
        return json_array_append(objects, object);

    const YamlNode *items = yaml_get(node, "items");
    int r = 0;
    for (size_t i = 0; r >= 0 && items && i < items->child_count; i++)
        r = add_object(objects, &items->children[i], error);
    return r;
}

int stream_read(int fd, const char *name, json_t **ret, Error *error)
{
    _cleanup_(buffer_clear) Buffer text = {0};
    _cleanup_(yaml_freep) YamlNode *documents = NULL;
    int r = file_read_fd(fd, name, YAML_MAX_BYTES, &text, error);
    if (r >= 0)
        r = yaml_parse(&(YamlOrigin){.file = name, .line = 1}, text.data, text.length, &documents, error);

    json_auto_t *objects = must(json_array());
    for (size_t i = 0; r >= 0 && i < documents->child_count; i++)
        r = add_object(objects, &documents->children[i], error);
    if (r >= 0)
        *ret = take_ptr(&objects);
    return r;
}

const json_t *stream_find_config(const json_t *objects)
{
    size_t index;
    const json_t *object;
    json_array_foreach(objects, index, object)
        if (text_equal(json_text_in(object, "kind", NULL), "ConfigMap") &&
            json_in(object, "data", SOURCE_CLASSES_KEY, NULL))
            return object;
    return NULL;
}

/* Through a file in memory, so that it is read exactly as the agent will read it. */
int stream_load_config(const json_t *config_map, Config **ret, Error *error)
{
    _cleanup_close_ int fd = memfd_create("config", MFD_CLOEXEC);
    if (fd < 0 || json_dumpfd(config_map, fd, JSON_INDENT(1)) < 0)
        return error_set(error, errno, "cannot keep the ConfigMap in memory");

    _cleanup_free_ char *path = xasprintf("/proc/self/fd/%d", fd);
    int r = config_load(path, ret, error);
    if (r < 0)
        error_prefix(error, "the ConfigMap on standard input");
    return r;
}

int stream_patch(const Patches *patches, json_t *objects, Error *error)
{
    for (size_t i = 0; i < json_array_size(objects); i++) {
        json_auto_t *object = json_incref(json_array_get(objects, i));
        int r = patches_apply(patches, &object, error);
        if (r < 0)
            return r;
        json_array_set(objects, i, object);
    }
    return 0;
}

bool stream_misses(const Patch *patch, const json_t *objects)
{
    static const char *const made_later[] = {"PersistentVolume", "StorageClass", "CSIDriver",
                                             "CSIStorageCapacity"};
    for (size_t i = 0; i < ARRAY_SIZE(made_later); i++)
        if (patch_matches_kind(patch, made_later[i]))
            return false;

    size_t index;
    const json_t *object;
    json_array_foreach(objects, index, object)
        if (patch_matches(patch, json_text_in(object, "kind", NULL),
                          json_text_in(object, "metadata", "name", NULL)))
            return false;
    return true;
}
