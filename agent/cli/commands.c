#include "agent/cli/commands.h"

#include <string.h>

#include "agent/cli/remote.h"
#include "agent/cli/spelling.h"
#include "agent/cli/table.h"
#include "agent/controller/controller.h"
#include "agent/node/run.h"
#include "common/log.h"

#define DEBUG_VERBOSITY 4

static ExitCode run_agent(const Invocation *invocation)
{
    return command_run(&invocation->options);
}

static ExitCode run_controller(const Invocation *invocation)
{
    return controller_run(&invocation->options);
}

#define FLAGS_CLIENT (FLAGS_STATE | FLAGS_JSON)
#define FLAGS_AGENT (FLAGS_CLIENT | FLAGS_REMOTE | FLAGS_CLUSTER)
#define FLAGS_API (FLAGS_CLUSTER | FLAGS_NAMESPACE)

static const Command commands[] = {
    {"run", run_agent, OPERAND_NONE,
     FLAGS_CONFIG | FLAGS_NODE | FLAGS_PROC | FLAGS_API | FLAGS_HTTP | FLAGS_STATE, "",
     "Run the node agent: offer volumes, wipe them on release, offer them again",
     "  localvol run --config discovery.yaml --kubeconfig /etc/localvol/kubeconfig\n"},
    {"controller", run_controller, OPERAND_NONE, FLAGS_CONFIG | FLAGS_API | FLAGS_HTTP, "",
     "Run the cluster-wide part, which static volumes do not need",
     "  localvol controller --kubeconfig /etc/localvol/controller.kubeconfig --namespace localvol\n"},
    {"csi", command_csi, OPERAND_NONE, FLAGS_NODE | FLAGS_KUBELET | FLAGS_ENDPOINT, "",
     "Run the CSI node service, which mounts Thin volumes for the kubelet; needs no credentials",
     "  localvol csi\n"
     "  localvol csi --kubelet-dir /var/lib/k0s/kubelet\n"},
    {"scan", command_scan, OPERAND_NONE, FLAGS_CONFIG | FLAGS_NODE | FLAGS_PROC | FLAGS_CLIENT, "",
     "Show what would be offered, and why not the rest; needs no cluster, writes nothing",
     "  localvol scan                      # with no configuration, also prints a starter one\n"
     "  localvol scan --config new.yaml    # try an edit before it goes live\n"},
    {"status", command_status, OPERAND_OPTIONAL, FLAGS_AGENT | FLAGS_FLEET | FLAGS_WATCH | FLAGS_NAMESPACE,
     "[VOLUME]", "Show the agent's volumes, claims, wipes and capacity",
     "  localvol status --watch\n"
     "  localvol status --cluster --kubeconfig ~/.kube/config\n"
     "  localvol status /dev/sdb           # why is there no PV for this disk?\n"},
    {"disks", command_disks, OPERAND_NONE, FLAGS_AGENT | FLAGS_FLEET | FLAGS_PROBLEMS, "",
     "Show each disk with its place, health and claims",
     "  localvol disks\n"
     "  localvol disks --cluster --problems\n"},
    {"erasures", command_erasures, OPERAND_NONE, FLAGS_AGENT | FLAGS_FLEET | FLAGS_ERASURES,
     "[--serial SERIAL] [--claim NS/NAME]", "Show the record of each wipe; -o csv prints CSV",
     "  localvol erasures --serial S4EVNX0N\n"
     "  localvol erasures --cluster --claim db/data-postgres-0 -o csv\n"},
    {"release", command_release, OPERAND_VOLUME, FLAGS_AGENT | FLAGS_WIPE | FLAGS_CONSENT | FLAGS_KEEP,
     "VOLUME (--wipe [--yes] | --keep-data [--claim NS/NAME])",
     "Settle a held volume: wipe it, or offer it with its data",
     "  localvol release /mnt/disks/ssd1 --wipe\n"
     "  localvol release ssd1 --keep-data --claim db/data-postgres-0\n"},
    {"cordon", command_cordon, OPERAND_VOLUME, FLAGS_AGENT | FLAGS_ALL, "(VOLUME | --all)",
     "Stop offering a volume; a claim that has it keeps it", "  localvol cordon /dev/nvme1n1\n"},
    {"uncordon", command_uncordon, OPERAND_VOLUME, FLAGS_AGENT | FLAGS_ALL, "(VOLUME | --all)",
     "Offer a cordoned or retired volume again, or one whose disk is Failing", "  localvol uncordon --all\n"},
    {"retire", command_retire, OPERAND_VOLUME,
     FLAGS_AGENT | FLAGS_ALL | FLAGS_WIPE | FLAGS_CONSENT | FLAGS_WAIT | FLAGS_TIMEOUT,
     "(VOLUME | --all) [--wipe [--yes]]", "Take a volume out of service, and wait until it is safe to pull",
     "  localvol retire /dev/sdc           # before replacing a disk\n"
     "  localvol retire --all --wipe       # before giving the machine back\n"},
    {"forget", command_forget, OPERAND_VOLUME, FLAGS_AGENT, "VOLUME",
     "Drop the record, and the stuck PV, of storage that is gone", "  localvol forget local-pv-8a3f21c7\n"},
    {"takeover", command_takeover, OPERAND_NODE,
     FLAGS_AGENT | FLAGS_NAMESPACE | FLAGS_CONSENT | FLAGS_TIMEOUT | FLAGS_FROM,
     "OLD-NODE [--from FILE] [--yes]",
     "Give each claim of a node that is gone its data, from the disks that are now here",
     "  localvol takeover n7 --kubeconfig admin.kubeconfig\n"
     "  localvol takeover n7 --from n7-status.json    # on n7 itself, in a rebuilt cluster\n"},
    {"why", command_why, OPERAND_SUBJECT, FLAGS_SUBJECT | FLAGS_CLUSTER | FLAGS_JSON,
     "(pvc/NAME | pv/NAME | pod/NAME)", "Say what a claim, PV or pod waits for, and what to do",
     "  localvol why pod/postgres-0 -n db\n"
     "  localvol why pv/local-pv-8a3f21c7\n"},
    {"resume", command_resume, OPERAND_NONE, FLAGS_NODE | FLAGS_PROC, "",
     "Resume the LVM volumes that a killed agent has left suspended; needs no agent",
     "  localvol resume                    # the unit and the container run this by themselves\n"},
    {"check-config", command_check_config, OPERAND_OPTIONAL, FLAGS_CONFIG | FLAGS_STRICT, "[PATH]",
     "Validate a configuration, and print it as JSON with its defaults",
     "  localvol check-config --strict configmap.yaml\n"},
    {"manifests", command_manifests, OPERAND_NONE,
     FLAGS_CONFIG | FLAGS_MANIFESTS | FLAGS_KUBELET | FLAGS_NAMESPACE | FLAGS_CLIENT, "",
     "Print the Kubernetes objects that install localvol with this configuration",
     "  localvol manifests --config discovery.yaml --image IMAGE | kubectl apply --server-side -f -\n"
     "  localvol manifests --only access,policy,crd    # for agents that run under systemd\n"},
};

/* These work on the machine that they run on, which for the plugin is someone's laptop. */
static bool is_offered(const Command *command, bool plugin)
{
    return !plugin || !(command->flags & (FLAGS_NODE | FLAGS_HTTP));
}

const Command *commands_next(const Command *previous, bool plugin)
{
    const Command *command = previous ? previous + 1 : commands;
    while (command < commands + ARRAY_SIZE(commands) && !is_offered(command, plugin))
        command++;
    return command < commands + ARRAY_SIZE(commands) ? command : NULL;
}

unsigned command_flags(const Command *command, bool plugin)
{
    unsigned unheeded =
        plugin && (command->flags & FLAGS_REMOTE) ? FLAGS_STATE | FLAGS_NAMESPACE | FLAGS_FLEET : 0;
    return (command->flags | FLAGS_GENERAL) & ~unheeded;
}

static const char *program_name(const Invocation *invocation)
{
    return invocation->plugin ? "kubectl localvol" : "localvol";
}

static const char volume_help[] =
    "\nVOLUME is a PV's name, a path, an entry's name, a device or a link to one, a serial,\n"
    "an identity, or its claim as NS/NAME or NAME.\n";

static const char node_examples[] =
    "  localvol scan                      # which disks are free?\n"
    "  localvol status                    # why is there no PV?\n"
    "  localvol retire --help             # a command's own flags and examples\n";

static const char plugin_examples[] =
    "  kubectl localvol disks --problems          # which disks need attention?\n"
    "  kubectl localvol why pod/postgres-0 -n db  # what does it wait for?\n"
    "  kubectl localvol retire --node n7 /dev/sdc # an order names its node\n";

static void print_overview(FILE *stream, const Invocation *invocation)
{
    bool plugin = invocation->plugin;
    _cleanup_(buffer_clear) Buffer out = {0};
    _cleanup_(table_clear) Table table = {.columns = 2, .indent = 2};
    for (const Command *command = NULL; (command = commands_next(command, plugin));) {
        table_add(&table, command->name);
        table_add(&table, command->summary);
    }

    buffer_printf(&out, "Usage: %s COMMAND [FLAGS]\n\n%s\n\nCommands:\n", program_name(invocation),
                  plugin
                      ? "Shows the cluster's local disks and volumes, and gives orders to their agents."
                      : "Turns this node's disks and mount points into Kubernetes local PersistentVolumes.");
    table_render(&table, &out);
    buffer_printf(&out, "\nFlags:\n");
    flags_describe(&out, plugin ? FLAGS_PLUGIN : FLAGS_SHARED);
    buffer_printf(&out, "\nExamples:\n%s", plugin ? plugin_examples : node_examples);
    fputs(out.data, stream);
}

static void print_help(const Command *command, const Invocation *invocation)
{
    _cleanup_(buffer_clear) Buffer out = {0};
    bool needs_node = invocation->plugin && command_is_order(command);

    buffer_printf(&out, "Usage: %s %s %s%s%s[FLAGS]\n\n%s.\n%s\nFlags:\n", program_name(invocation),
                  command->name, needs_node ? "--node NODE " : "", command->synopsis,
                  *command->synopsis ? " " : "", command->summary,
                  strstr(command->synopsis, "VOLUME") ? volume_help : "");
    flags_describe(&out, command_flags(command, invocation->plugin));
    buffer_printf(&out, "\nExamples:\n");

    _cleanup_(text_list_clear) TextList lines = text_split(command->examples, "\n");
    for (size_t i = 0; i < lines.count; i++) {
        const char *arguments = lines.items[i] + strlen("  localvol ");
        bool for_node =
            invocation->plugin && (command->flags & FLAGS_REMOTE) && !strstr(arguments, "--cluster");
        buffer_printf(&out, "  %s %s%s\n", program_name(invocation), for_node ? "--node n8 " : "", arguments);
    }
    fputs(out.data, stdout);
}

static int find_command(const char *name, const Command **ret, Error *error)
{
    const char *names[ARRAY_SIZE(commands)];

    for (size_t i = 0; i < ARRAY_SIZE(commands); i++) {
        names[i] = commands[i].name;
        if (text_equal(names[i], name)) {
            *ret = &commands[i];
            return 0;
        }
    }

    const char *nearest = spelling_nearest(names, ARRAY_SIZE(names), name);
    if (nearest)
        return error_say(error, EINVAL, "unknown command \"%s\"; did you mean %s?", name, nearest);
    return error_say(error, EINVAL, "unknown command \"%s\"", name);
}

static int check_usage(const Command *command, const Invocation *invocation, Error *error)
{
    const char *stray = flags_find_stray(invocation, command->flags | FLAGS_SHARED);
    if (stray)
        return error_say(error, EINVAL, "%s does not take %s%s", command->name, flags_dashes(stray), stray);

    if (!is_offered(command, invocation->plugin))
        return error_say(error, EINVAL, "%s works only on a node, as `localvol %s`", command->name,
                         command->name);
    if (invocation->node && invocation->cluster)
        return error_say(error, EINVAL, "give --node or --cluster, not both");
    if (invocation->plugin && command_is_order(command) && !invocation->node)
        return error_say(error, EINVAL, "%s needs --node; `kubectl localvol disks` lists the nodes",
                         command->name);
    if (invocation->request_timeout_usec == 0)
        return error_say(error, EINVAL, "--request-timeout cannot be 0, since an order must expire");

    const char *excess = command->operand == OPERAND_NONE      ? invocation->operand
                         : command->operand == OPERAND_SUBJECT ? invocation->surplus
                                                               : invocation->excess;
    if (excess)
        return error_say(error, EINVAL, "unexpected argument \"%s\"", excess);
    if (text_equal(invocation->operand, ""))
        return error_say(error, EINVAL, "the argument to %s is empty", command->name);
    if (invocation->operand && invocation->all)
        return error_say(error, EINVAL, "%s takes a VOLUME or --all, not both", command->name);
    if (command->operand == OPERAND_NODE && !invocation->operand)
        return error_say(error, EINVAL, "%s needs the name of a node", command->name);
    if (command->operand == OPERAND_VOLUME && !invocation->operand && !invocation->all)
        return error_say(error, EINVAL, "%s needs a VOLUME%s", command->name,
                         command->flags & FLAGS_ALL ? " or --all" : "");
    return 0;
}

static ExitCode refuse(const Invocation *invocation, const Command *command, const Error *error)
{
    fail_usage("%s", error->message);
    fprintf(stderr, "Try `%s %s%s--help`.\n", program_name(invocation), command ? command->name : "",
            command ? " " : "");
    return EXIT_USAGE;
}

static ExitCode run(const Command *command, Invocation *invocation)
{
    Error error;
    _cleanup_(api_close) Api api = {0};
    invocation->api = &api;
    invocation->cluster |= invocation->plugin && !invocation->node;

    ExitCode code = invocation->node && api_open(&api, &invocation->options, &error) < 0
                        ? fail_usage("%s", error.message)
                        : command->run(invocation);
    fflush(stdout);
    remote_tidy(invocation);
    invocation->api = NULL;
    return code;
}

static ExitCode dispatch(const char *program, Invocation *invocation)
{
    if (invocation->version || text_equal(invocation->command, "version")) {
        puts(PACKAGE_STRING);
        return EXIT_OK;
    }
    if (text_equal(invocation->command, "help")) {
        invocation->help = true;
        invocation->command = invocation->operand;
    }
    /* Upstream's image runs its program under this name, with no command. */
    if (!invocation->command && !invocation->help && text_equal(program, "local-provisioner"))
        invocation->command = "run";
    if (!invocation->command) {
        print_overview(invocation->help ? stdout : stderr, invocation);
        return invocation->help ? EXIT_OK : EXIT_USAGE;
    }

    Error error;
    const Command *command = NULL;
    if (find_command(invocation->command, &command, &error) < 0)
        return refuse(invocation, NULL, &error);
    if (invocation->help) {
        print_help(command, invocation);
        return EXIT_OK;
    }
    if (check_usage(command, invocation, &error) < 0)
        return refuse(invocation, command, &error);
    return run(command, invocation);
}

ExitCode commands_main(size_t argc, const char *const *argv)
{
    Error error;
    Invocation invocation;
    if (argc == 0)
        return EXIT_USAGE;
    const char *program = basename(argv[0]);
    bool plugin = text_equal(program, "kubectl-localvol");
    if (text_equal(program, "kubectl_complete-localvol"))
        return complete_plugin(argc - 1, argv + 1);
    if (plugin && text_equal(argv[1], "__complete"))
        return complete_plugin(argc - 2, argv + 2);

    int r = flags_parse(argc - 1, argv + 1, plugin, &invocation, &error);
    if (invocation.options.json)
        terminal_refuse_in_json();
    if (r < 0)
        return refuse(&invocation, NULL, &error);
    if (invocation.verbosity >= DEBUG_VERBOSITY)
        log_set_level(LOG_DEBUG);

    ExitCode code = dispatch(program, &invocation);
    if (fflush(stdout) == 0 && !ferror(stdout))
        return code;
    complain("cannot write to standard output");
    return code == EXIT_OK ? EXIT_FAILED : code;
}
