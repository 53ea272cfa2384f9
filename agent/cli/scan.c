/* `localvol scan` */
#include <sys/stat.h>

#include "agent/cli/commands.h"
#include "agent/cli/load.h"
#include "agent/cli/starter.h"
#include "agent/cli/terminal.h"
#include "agent/cli/view.h"
#include "agent/node/scan.h"

/* A default configuration that is there but cannot be read is an error, not an absence. */
static bool has_config(const Options *options)
{
    struct stat status;
    return options->config_given || lstat(options->config, &status) == 0 || errno != ENOENT;
}

static int make_starter(const Options *options, const Listing *scan, Starter *ret, Error *error)
{
    _cleanup_(host_freep) Host *host = NULL;
    int r = host_new(options->host_proc, &host, error);
    if (r < 0)
        return r;

    _cleanup_(device_list_clear) DeviceList devices = {0};
    r = device_list_read(host, &devices, error);
    if (r < 0)
        return r;

    *ret = starter_from_scan(scan, &devices);
    return 0;
}

static void view_starter(Buffer *out, const Starter *starter)
{
    if (starter->globs.count == 0) {
        buffer_printf(out, "\nThere is no configuration yet, and no disk is blank and unused.\n");
        return;
    }
    buffer_printf(out, "\n# There is no configuration yet. To offer the free disks, save this as "
                       "/etc/localvol/discovery.yaml:\n");
    starter_to_yaml(starter, out);
}

ExitCode command_scan(const Invocation *invocation)
{
    const Options *options = &invocation->options;
    _cleanup_(config_freep) Config *config = NULL;
    if (has_config(options)) {
        _cleanup_(source_clear) Source source = {0};
        config = load_config(options->config, &source);
        if (!config)
            return EXIT_USAGE;
    }
    /* The packages ship a default file with no classes, which is no configuration yet. */
    if (config && !options->config_given && config->class_count == 0)
        config_free(take_ptr(&config));
    if (geteuid() != 0)
        complain("warning: only root can look at every disk; try sudo");

    Error error;
    json_t *status = NULL;
    if (scan_node(options, config, &status, &error) < 0)
        return fail_with(&error);

    _cleanup_(listing_clear) Listing scan = listing_from_json(status);
    _cleanup_(starter_clear) Starter starter = {0};
    if (!config && make_starter(options, &scan, &starter, &error) < 0)
        return fail_with(&error);

    if (options->json) {
        if (starter.globs.count > 0)
            json_object_set_new(scan.json, "starterConfig", starter_to_json(&starter));
        print_json(scan.json);
        return EXIT_OK;
    }

    Buffer out = {0};
    view_scan(&out, &scan);
    if (config)
        view_classes(&out, &scan);
    else
        view_starter(&out, &starter);
    terminal_write(stdout, &out);
    return EXIT_OK;
}
