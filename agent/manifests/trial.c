#include "agent/manifests/trial.h"

#include <string.h>

#include "agent/config/fields.h"
#include "agent/manifests/samples.h"
#include "common/json.h"

/* A test is about real values, and would hide the operations after it. This one keeps their numbers. */
static json_t *without_tests(const Patch *patch)
{
    json_t *body = must(json_deep_copy(patch->body));
    size_t index;
    const json_t *operation;
    json_array_foreach(body, index, operation)
        if (text_equal(json_text_in(operation, "op", NULL), "test"))
            json_array_set_new(body, index, json_pack("{ss ss ss}", "op", "move", "from", "", "path", ""));
    return body;
}

/* Whether a name that begins with `prefix` can match. */
static bool can_begin_with(const char *glob, const char *prefix)
{
    size_t literal = strcspn(glob, "*?[\\");
    size_t length = strlen(prefix);
    return (glob[literal] || literal > length) &&
           strncmp(glob, prefix, literal < length ? literal : length) == 0;
}

static bool can_match(const Patch *patch, const Sample *sample)
{
    const char *kind = json_text_in(sample->object, "kind", NULL);
    if (sample->name_prefix)
        return patch_matches_kind(patch, kind) && can_begin_with(patch->name, sample->name_prefix);
    return patch_matches(patch, kind, json_text_in(sample->object, "metadata", "name", NULL));
}

typedef enum Fit {
    FIT_NO_SAMPLE,
    FIT_NONE,
    FIT_SOME,
} Fit;

/* A Fit, or a negative errno. A sample goes on both patched and unpatched, as a real object may meet only
 * some of the patches before this one. */
static int try_patch(const Patch *written, Samples *samples, Error *error)
{
    json_auto_t *body = without_tests(written);
    Patch patch = *written;
    patch.body = body;

    Fit fit = FIT_NO_SAMPLE;
    for (size_t i = 0; i < samples->count; i++) {
        Sample *sample = &samples->items[i];
        if (!can_match(&patch, sample))
            continue;

        Error cause;
        int r = patch_apply(&patch, &sample->patched, &cause);
        if (r == -ENOENT && sample->partly_patched) {
            json_auto_t *fresh = json_incref(sample->object);
            r = patch_apply(&patch, &fresh, &cause);
        }
        sample->partly_patched |= sample->name_prefix && !text_equal(patch.name, "*");
        if (r >= 0) {
            fit = FIT_SOME;
            continue;
        }
        if (r != -ENOENT || fit == FIT_NO_SAMPLE)
            error_say(error, r, "fails on a %s: %s", json_text_in(sample->object, "kind", NULL),
                      cause.message);
        if (r != -ENOENT)
            return r;
        fit = fit == FIT_SOME ? FIT_SOME : FIT_NONE;
    }
    return (int)fit;
}

static int check_patches(const Patches *patches, const YamlNode *nodes, Error *error)
{
    for (size_t i = 0; i < patches->count; i++) {
        Error cause;
        if (patch_check(&patches->items[i], &cause) >= 0)
            continue;
        int r = yaml_error(yaml_get(&nodes[i], "patch"), error, "%s", cause.message);
        error_prefix(error, "customizeComponents.patches[%zu]", i);
        return r;
    }
    return 0;
}

static int try_patches(const Reader *reader, const YamlNode *section, const Config *config)
{
    const Patches *patches = config->patches;
    if (!patches || patches->count == 0)
        return 0;

    size_t count;
    const YamlNode *nodes = field_items(yaml_get(section, "patches"), &count);
    int r = check_patches(patches, nodes, reader->error);
    if (r < 0)
        return r;

    _cleanup_(samples_clear) Samples samples = samples_make(config, reader->root);
    for (size_t i = 0; i < patches->count; i++) {
        Patch *patch = &patches->items[i];
        _cleanup_free_ char *name = xasprintf("customizeComponents.patches[%zu]", i);
        const YamlNode place = {.file = nodes[i].file, .line = nodes[i].line, .name = name};

        Error cause = {0};
        int fit = try_patch(patch, &samples, &cause);
        if (fit < 0 || fit == FIT_NONE)
            return yaml_error(&place, reader->error, "%s", cause.message);
        patch->matches_nothing = fit == FIT_NO_SAMPLE && !samples_may_lack(patch);
        if (patch->matches_nothing)
            reader_warn(reader, &place, "matches nothing: localvol makes no %s named %s that takes patches",
                        patch->kind, patch->name);
    }
    return 0;
}

int config_load_with_source(const char *path, Source *source, Config **ret, Error *error)
{
    _cleanup_(config_freep) Config *config = NULL;
    int r = config_read(path, source, &config, error);
    if (r < 0)
        return r;

    const Reader reader = {.root = &source->root, .warnings = &config->warnings, .error = error};
    r = try_patches(&reader, yaml_get(&source->root, "customizeComponents"), config);
    if (r >= 0)
        *ret = take_ptr(&config);
    return r;
}

int config_load(const char *path, Config **ret, Error *error)
{
    _cleanup_(source_clear) Source source = {0};
    return config_load_with_source(path, &source, ret, error);
}
