/* `localvol manifests`. */
#include <regex.h>
#include <string.h>

#include "agent/cli/commands.h"
#include "agent/cli/load.h"
#include "agent/cli/terminal.h"
#include "agent/config/names.h"
#include "agent/manifests/installation.h"
#include "agent/manifests/stream.h"
#include "agent/manifests/yaml_print.h"

static bool matches(const char *pattern, const char *text)
{
    regex_t regex;
    if (regcomp(&regex, pattern, REG_EXTENDED | REG_NOSUB) != 0)
        return false;
    bool found = regexec(&regex, text, 0, NULL, 0) == 0;
    regfree(&regex);
    return found;
}

static int check_settings(const Installation *installation, Error *error)
{
    const char *fault = check_namespace(installation->namespace);
    if (fault)
        return error_say(error, EINVAL, "--namespace: \"%s\" %s", installation->namespace, fault);
    if (!matches("^[!-~]+$", installation->image))
        return error_say(error, EINVAL, "--image: \"%s\" is not the name of an image", installation->image);
    if (matches("(^|/)local-(volume|static)-provisioner(-[a-z0-9]+)?([:@][^/]*)?$", installation->image))
        return error_say(error, EINVAL, "--image: %s is upstream's provisioner; name a localvol image",
                         installation->image);
    if (!matches("^/[!-~]+$", installation->state_dir))
        return error_say(error, EINVAL, "--state-dir: \"%s\" is not a directory below / with a plain name",
                         installation->state_dir);
    if (!matches("^/[!-~]+$", installation->kubelet_dir))
        return error_say(error, EINVAL, "--kubelet-dir: \"%s\" is not a directory below / with a plain name",
                         installation->kubelet_dir);
    return 0;
}

static int choose_parts(const char *list, Installation *installation, Error *error)
{
    for (size_t i = 0; i < PART_COUNT; i++)
        installation->parts[i] = !list;

    _cleanup_free_ char *copy = xstrdup(list);
    char *rest = copy;
    for (const char *name; (name = strsep(&rest, ","));) {
        int part = text_lookup(part_names, PART_COUNT, name);
        if (part < 0)
            return error_say(error, EINVAL,
                             "--only: \"%s\" is none of access, policy, crd, config, agent and controller",
                             name);
        installation->parts[part] = true;
    }
    return 0;
}

static void print_objects(json_t *objects, bool as_json)
{
    if (as_json) {
        json_auto_t *list =
            must(json_pack("{ss ss sO}", "apiVersion", "v1", "kind", "List", "items", objects));
        print_json(list);
        return;
    }

    Buffer out = {0};
    size_t index;
    const json_t *object;
    json_array_foreach(objects, index, object) {
        buffer_printf(&out, "---\n");
        yaml_print(object, &out);
    }
    terminal_write(stdout, &out);
}

static void warn_of_misses(const Config *config, const json_t *objects)
{
    for (size_t i = 0; config->patches && i < config->patches->count; i++) {
        const Patch *patch = &config->patches->items[i];
        if (stream_misses(patch, objects) && !patch->matches_nothing)
            complain("warning: customizeComponents.patches[%zu] matches nothing: no %s here is named %s", i,
                     patch->kind, patch->name);
    }
}

/* Without --config, the patches are those of the very configuration that is being installed. */
static Config *load_config_for(const Invocation *invocation, const json_t *objects, Source *source)
{
    const json_t *config_map = invocation->options.config_given ? NULL : stream_find_config(objects);
    if (!config_map)
        return load_config(invocation->options.config, source);

    Error error;
    Config *config = NULL;
    if (stream_load_config(config_map, &config, &error) < 0)
        complain("%s", error.message);
    else
        print_warnings(config);
    return config;
}

static ExitCode patch_standard_input(const Invocation *invocation)
{
    if (invocation->image || invocation->only)
        return fail_usage("--patch-stdin renders nothing, so it takes neither --image nor --only");

    Error error;
    json_auto_t *objects = NULL;
    if (stream_read(STDIN_FILENO, "standard input", &objects, &error) < 0)
        return fail_usage("%s", error.message);

    _cleanup_(source_clear) Source source = {0};
    _cleanup_(config_freep) Config *config = load_config_for(invocation, objects, &source);
    if (!config)
        return EXIT_USAGE;
    if (stream_patch(config->patches, objects, &error) < 0)
        return fail_usage("%s", error.message);
    warn_of_misses(config, objects);
    print_objects(objects, invocation->options.json);
    return EXIT_OK;
}

ExitCode command_manifests(const Invocation *invocation)
{
    if (invocation->patch_stdin)
        return patch_standard_input(invocation);

    const Options *options = &invocation->options;
    _cleanup_(source_clear) Source source = {0};
    _cleanup_(config_freep) Config *config = load_config(options->config, &source);
    if (!config)
        return EXIT_USAGE;

    _cleanup_free_ char *state_dir = path_absolute(options->state_dir);
    /* It is a path on the nodes, so our working directory has no part in it. */
    _cleanup_free_ char *kubelet_dir = invocation->kubelet_dir[0] == '/'
                                           ? path_absolute(invocation->kubelet_dir)
                                           : xstrdup(invocation->kubelet_dir);
    Installation installation = {
        .config = config,
        .written = &source.root,
        .namespace = invocation->namespace ? invocation->namespace
                     : options->namespace  ? options->namespace
                                           : DEFAULT_NAMESPACE,
        .image = invocation->image ? invocation->image : DEFAULT_IMAGE,
        .state_dir = state_dir,
        .kubelet_dir = kubelet_dir,
    };

    Error error;
    json_auto_t *objects = NULL;
    if (check_settings(&installation, &error) < 0 ||
        choose_parts(invocation->only, &installation, &error) < 0 ||
        installation_render(&installation, &objects, &error) < 0)
        return fail_usage("%s", error.message);
    if (!invocation->only)
        warn_of_misses(config, objects);
    print_objects(objects, options->json);
    return EXIT_OK;
}
