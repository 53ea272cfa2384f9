#include "agent/cli/flags.h"

#include <ctype.h>
#include <string.h>

#include "agent/cli/spelling.h"
#include "agent/cli/table.h"
#include "agent/config/names.h"
#include "agent/manifests/installation.h"
#include "agent/manifests/trial.h"
#include "common/clock.h"
#include "common/quantity.h"

#define DEFAULT_REQUEST_TIMEOUT (30 * USEC_PER_SEC)

typedef enum FlagType {
    FLAG_SWITCH,
    FLAG_TEXT,
    FLAG_TEXT_OR_EMPTY,
    FLAG_GROUPS,
    FLAG_NUMBER,
    FLAG_DURATION,
    FLAG_IGNORED_SWITCH,
    FLAG_IGNORED_TEXT,
} FlagType;

typedef struct Flag {
    const char *name;
    FlagType type;
    FlagGroup group;
    size_t offset;
    const char *value_name;
    const char *help; /* NULL hides the flag */
} Flag;

#define FIELD(name) offsetof(Invocation, name)
#define IGNORED(flag_name, flag_type) \
    { \
        .name = (flag_name), .type = (flag_type), .group = FLAGS_GENERAL \
    }

static const Flag flags[] = {
    {"wipe", FLAG_SWITCH, FLAGS_WIPE, FIELD(wipe), NULL, "destroy the data"},
    {"keep-data", FLAG_SWITCH, FLAGS_KEEP, FIELD(keep_data), NULL, "offer the volume with its data"},
    {"claim", FLAG_TEXT, FLAGS_KEEP, FIELD(claim), "NS/NAME",
     "with --keep-data: reserve the PV for this claim, under Retain"},
    {"claim", FLAG_TEXT, FLAGS_ERASURES, FIELD(claim), "NS/NAME", "only those of this claim's data"},
    {"serial", FLAG_TEXT, FLAGS_ERASURES, FIELD(serial), "SERIAL", "only those of this disk"},
    {"all", FLAG_SWITCH, FLAGS_ALL, FIELD(all), NULL, "the whole node, including disks that appear later"},
    {"yes", FLAG_SWITCH, FLAGS_CONSENT, FIELD(yes), NULL, "do not ask first; needed without a terminal"},
    {"y", FLAG_SWITCH, FLAGS_CONSENT, FIELD(yes), NULL, NULL},
    {"no-wait", FLAG_SWITCH, FLAGS_WAIT, FIELD(no_wait), NULL, "return once the order is on record"},
    {"timeout", FLAG_DURATION, FLAGS_TIMEOUT, FIELD(timeout_usec), "DURATION",
     "stop waiting after this long, as in 90s or 2h; the order stands"},
    {"from", FLAG_TEXT, FLAGS_FROM, FIELD(from), "FILE",
     "the old node's saved `localvol status --json`, if its PVs are lost too"},
    {"watch", FLAG_SWITCH, FLAGS_WATCH, FIELD(watch), NULL, "keep showing changes until interrupted"},
    {"problems", FLAG_SWITCH, FLAGS_PROBLEMS, FIELD(problems), NULL, "only disks that need attention"},
    {"strict", FLAG_SWITCH, FLAGS_STRICT, FIELD(strict), NULL, "a warning is an error"},
    {"cluster", FLAG_SWITCH, FLAGS_FLEET, FIELD(cluster), NULL, "all nodes, as the API server has them"},
    {"node", FLAG_TEXT, FLAGS_REMOTE, FIELD(node), "NODE", "reach that node's agent through the API server"},
    {"request-timeout", FLAG_DURATION, FLAGS_REMOTE, FIELD(request_timeout_usec), "DURATION",
     "with --node: an order expires unless the agent takes it within this time; default 30s"},
    {"w", FLAG_SWITCH, FLAGS_WATCH, FIELD(watch), NULL, NULL},
    {"image", FLAG_TEXT, FLAGS_MANIFESTS, FIELD(image), "IMAGE", "default localvol:" PACKAGE_VERSION},
    {"only", FLAG_TEXT, FLAGS_MANIFESTS, FIELD(only), "PART,...",
     "of access, policy, crd, config, agent, controller"},
    {"patch-stdin", FLAG_SWITCH, FLAGS_MANIFESTS, FIELD(patch_stdin), NULL,
     "patch the objects on standard input instead, as a Helm post-renderer"},
    {"kubelet-dir", FLAG_TEXT, FLAGS_KUBELET, FIELD(kubelet_dir), "DIR",
     "the kubelet's --root-dir, for Thin volumes; default " DEFAULT_KUBELET_DIR},
    {"endpoint", FLAG_TEXT, FLAGS_ENDPOINT, FIELD(endpoint), "SOCKET",
     "a path or unix://PATH; default one in the kubelet's plugins_registry"},
    {"config", FLAG_TEXT, FLAGS_CONFIG, FIELD(options.config), "PATH",
     "default /etc/localvol/discovery.yaml, else /etc/provisioner/config"},
    {"kubeconfig", FLAG_TEXT_OR_EMPTY, FLAGS_CLUSTER, FIELD(options.kube.kubeconfig), "PATH",
     "default $KUBECONFIG, else the plugin's ~/.kube/config, else the pod's service account"},
    {"context", FLAG_TEXT_OR_EMPTY, FLAGS_CLUSTER, FIELD(options.kube.context), "NAME",
     "the kubeconfig's context"},
    {"user", FLAG_TEXT, FLAGS_CLUSTER, FIELD(options.kube.user), "NAME", "the kubeconfig's user"},
    {"as", FLAG_TEXT, FLAGS_CLUSTER, FIELD(options.kube.as), "USER", "impersonate this user"},
    {"as-group", FLAG_GROUPS, FLAGS_CLUSTER, FIELD(options.kube.as_groups), "GROUP",
     "and this group; may be repeated"},
    {"namespace", FLAG_TEXT_OR_EMPTY, FLAGS_NAMESPACE, FIELD(namespace), "NAME",
     "where localvol is installed; default $MY_NAMESPACE"},
    {"namespace", FLAG_TEXT_OR_EMPTY, FLAGS_SUBJECT, FIELD(namespace), "NAME",
     "or -n: that of the claim or pod; default the context's"},
    {"n", FLAG_TEXT_OR_EMPTY, FLAGS_NAMESPACE, FIELD(namespace), NULL, NULL},
    {"node-name", FLAG_TEXT, FLAGS_NODE, FIELD(options.node_name), "NAME",
     "default $MY_NODE_NAME, else the host name in lower case"},
    {"host-proc", FLAG_TEXT, FLAGS_PROC, FIELD(options.host_proc), "DIR",
     "the node's procfs; default /host/proc, else /proc"},
    {"state-dir", FLAG_TEXT, FLAGS_STATE, FIELD(options.state_dir), "DIR",
     "the agent's ledger and socket; default " DEFAULT_STATE_DIR},
    {"listen-address", FLAG_TEXT_OR_EMPTY, FLAGS_HTTP, FIELD(options.listen_address), "[HOST]:PORT",
     "for metrics and probes; default :8080, empty for none"},
    {"metrics-path", FLAG_TEXT, FLAGS_HTTP, FIELD(options.metrics_path), "PATH", "default /metrics"},
    {"json", FLAG_SWITCH, FLAGS_JSON, FIELD(options.json), NULL, "print JSON; also -o json"},
    {"output", FLAG_TEXT, FLAGS_JSON, FIELD(output), NULL, NULL},
    {"o", FLAG_TEXT, FLAGS_JSON, FIELD(output), NULL, NULL},
    {"v", FLAG_NUMBER, FLAGS_GENERAL, FIELD(verbosity), "LEVEL", "4 or more gives debug logs"},
    {"help", FLAG_SWITCH, FLAGS_GENERAL, FIELD(help), NULL, "show this help"},
    {"h", FLAG_SWITCH, FLAGS_GENERAL, FIELD(help), NULL, NULL},
    {"version", FLAG_SWITCH, FLAGS_GENERAL, FIELD(version), NULL, "show the version"},

    /* Upstream's and klog's, so that existing manifests work. Nothing is polled, and logs go to one place. */
    IGNORED("discovery-period", FLAG_IGNORED_TEXT),
    IGNORED("config-sync-period", FLAG_IGNORED_TEXT),
    IGNORED("add_dir_header", FLAG_IGNORED_SWITCH),
    IGNORED("alsologtostderr", FLAG_IGNORED_SWITCH),
    IGNORED("alsologtostderrthreshold", FLAG_IGNORED_TEXT),
    IGNORED("legacy_stderr_threshold_behavior", FLAG_IGNORED_SWITCH),
    IGNORED("log_backtrace_at", FLAG_IGNORED_TEXT),
    IGNORED("log_dir", FLAG_IGNORED_TEXT),
    IGNORED("log_file", FLAG_IGNORED_TEXT),
    IGNORED("log_file_max_size", FLAG_IGNORED_TEXT),
    IGNORED("logtostderr", FLAG_IGNORED_SWITCH),
    IGNORED("one_output", FLAG_IGNORED_SWITCH),
    IGNORED("skip_headers", FLAG_IGNORED_SWITCH),
    IGNORED("skip_log_headers", FLAG_IGNORED_SWITCH),
    IGNORED("stderrthreshold", FLAG_IGNORED_TEXT),
    IGNORED("vmodule", FLAG_IGNORED_TEXT),
};

_Static_assert(ARRAY_SIZE(flags) <= 64, "Invocation.given has one bit for each flag");

const char *flags_dashes(const char *name)
{
    return strlen(name) == 1 ? "-" : "--";
}

static bool is_switch(const Flag *flag)
{
    return flag->type == FLAG_SWITCH || flag->type == FLAG_IGNORED_SWITCH;
}

static const char *nearest_flag(const char *name)
{
    const char *names[ARRAY_SIZE(flags)];
    size_t count = 0;
    for (const Flag *flag = flags; flag < flags + ARRAY_SIZE(flags); flag++)
        if (strlen(flag->name) > 1)
            names[count++] = flag->name;
    return spelling_nearest(names, count, name);
}

static int find_flag(const char *name, const Flag **ret, Error *error)
{
    for (const Flag *flag = flags; flag < flags + ARRAY_SIZE(flags); flag++) {
        if (text_equal(flag->name, name)) {
            *ret = flag;
            return 0;
        }
    }

    const char *nearest = nearest_flag(name);
    if (nearest)
        return error_say(error, EINVAL, "unknown flag --%s; did you mean --%s?", name, nearest);
    return error_say(error, EINVAL, "unknown flag %s%s", flags_dashes(name), name);
}

bool flags_await_value(const char *argument)
{
    const Flag *flag = NULL;
    return argument[0] == '-' && find_flag(argument + (argument[1] == '-' ? 2 : 1), &flag, NULL) >= 0 &&
           !is_switch(flag);
}

static int parse_switch(const Flag *flag, const char *value, bool *ret, Error *error)
{
    /* Go's spellings, false and true in turn. */
    static const char *const words[] = {"false", "true", "f", "t", "0", "1"};

    int index = value ? text_lookup(words, ARRAY_SIZE(words), value) : 1;
    if (index < 0)
        return error_say(error, EINVAL, "%s%s takes true or false, not \"%s\"", flags_dashes(flag->name),
                         flag->name, value);
    *ret = index % 2 == 1;
    return 0;
}

static int parse_number(const Flag *flag, const char *value, int *ret, Error *error)
{
    char *end = NULL;
    long number = strtol(value, &end, 10);
    if (end == value || *end || number < INT_MIN || number > INT_MAX)
        return error_say(error, EINVAL, "-%s takes a number, not \"%s\"", flag->name, value);
    *ret = (int)number;
    return 0;
}

static int add_group(UserGroups *groups, const char *name, Error *error)
{
    if (groups->count == GROUP_LIMIT)
        return error_say(error, E2BIG, "--as-group can be given %d times at most", GROUP_LIMIT);
    groups->names[groups->count++] = name;
    return 0;
}

static int apply_flag(const Flag *flag, const char *value, Invocation *invocation, Error *error)
{
    void *field = (char *)invocation + flag->offset;
    bool unused;

    invocation->given |= UINT64_C(1) << (flag - flags);
    if (is_switch(flag))
        return parse_switch(flag, value, flag->type == FLAG_SWITCH ? field : &unused, error);
    if (!value || (flag->type == FLAG_TEXT && !*value))
        return error_say(error, EINVAL, "%s%s needs a value", flags_dashes(flag->name), flag->name);
    if (flag->type == FLAG_GROUPS)
        return add_group(field, value, error);
    if (flag->type == FLAG_NUMBER)
        return parse_number(flag, value, field, error);
    if (flag->type == FLAG_DURATION)
        return duration_parse(value, field, NULL) < 0
                   ? error_say(error, EINVAL, "--%s takes a duration such as 90s, not \"%s\"", flag->name,
                               value)
                   : 0;
    if (flag->type != FLAG_IGNORED_TEXT)
        *(const char **)field = value;
    return 0;
}

/* Returns 1 if the flag took `next` as its value, else 0. */
static int parse_flag(const char *argument, const char *next, Invocation *invocation, Error *error)
{
    const char *start = argument + (argument[1] == '-' ? 2 : 1);
    const char *equals = strchr(start, '=');
    _cleanup_free_ char *name = xstrndup(start, strcspn(start, "="));
    const Flag *flag = NULL;
    int r = find_flag(name, &flag, error);
    /* As kubectl takes -ojson and -ndb. */
    if (r < 0 && invocation->plugin && (argument[1] == 'n' || argument[1] == 'o') &&
        find_flag(argument[1] == 'n' ? "n" : "o", &flag, NULL) >= 0)
        return apply_flag(flag, argument + 2, invocation, error);
    if (r < 0)
        return r;

    /* With an unset shell variable as its value, a flag must not swallow the one after it. */
    bool takes_next = !equals && !is_switch(flag) && next && !text_starts_with(next, "--");
    const char *value = equals ? equals + 1 : NULL;
    r = apply_flag(flag, takes_next ? next : value, invocation, error);
    return r < 0 ? r : takes_next;
}

static void add_word(Invocation *invocation, const char *word)
{
    if (!invocation->command)
        invocation->command = word;
    else if (!invocation->operand)
        invocation->operand = word;
    else if (!invocation->excess)
        invocation->excess = word;
    else if (!invocation->surplus)
        invocation->surplus = word;
}

static const char *first_set(const char *first, const char *second)
{
    if (first && *first)
        return first;
    return second && *second ? second : NULL;
}

static int fill_in_defaults(Invocation *invocation, Error *error)
{
    Options *options = &invocation->options;
    options->load_config = config_load;

    options->config_given = options->config != NULL;
    if (!options->config)
        options->config = config_default_path();
    options->kube.kubeconfig = first_set(options->kube.kubeconfig, NULL);
    options->kube.context = first_set(options->kube.context, NULL);
    options->kube.personal = invocation->plugin;
    invocation->namespace = first_set(invocation->namespace, NULL);
    /* Whoever gives kubectl a namespace means that of their claims. */
    if (!invocation->plugin)
        options->namespace = first_set(invocation->namespace, getenv("MY_NAMESPACE"));
    bool has_csv = text_equal(invocation->command, "erasures");
    if (invocation->output && !text_equal(invocation->output, "json") &&
        !(has_csv && text_equal(invocation->output, "csv")))
        return error_say(error, EINVAL, "-o takes only json%s, not \"%s\"", has_csv ? " or csv" : "",
                         invocation->output);
    if (invocation->node && check_object_name(invocation->node))
        return error_say(error, EINVAL, "--node: no Node can have the name \"%s\"", invocation->node);
    options->node_name = first_set(options->node_name, getenv("MY_NODE_NAME"));
    if (options->node_name)
        return 0;

    if (gethostname(invocation->host_name, sizeof invocation->host_name) < 0)
        return error_set(error, errno, "give --node-name, since the host name cannot be read");
    for (char *at = invocation->host_name; *at; at++)
        *at = (char)tolower((unsigned char)*at);
    options->node_name = invocation->host_name;
    return 0;
}

int flags_parse(size_t count, const char *const *arguments, bool plugin, Invocation *invocation, Error *error)
{
    *invocation = (Invocation){
        .options = {.state_dir = DEFAULT_STATE_DIR, .listen_address = ":8080", .metrics_path = "/metrics"},
        .kubelet_dir = DEFAULT_KUBELET_DIR,
        .request_timeout_usec = DEFAULT_REQUEST_TIMEOUT,
        .plugin = plugin};

    /* It goes on after a mistake, since a later --json says how to tell of that. */
    int r = 0;
    bool flags_ended = false;
    for (size_t i = 0; i < count; i++) {
        const char *argument = arguments[i];
        if (flags_ended || argument[0] != '-' || argument[1] == '\0') {
            add_word(invocation, argument);
        } else if (text_equal(argument, "--")) {
            flags_ended = true;
        } else {
            int taken = parse_flag(argument, i + 1 < count ? arguments[i + 1] : NULL, invocation,
                                   r < 0 ? NULL : error);
            r = r < 0 || taken >= 0 ? r : taken;
            i += taken > 0;
        }
    }
    invocation->options.json |= text_equal(invocation->output, "json");
    return r < 0 ? r : fill_in_defaults(invocation, error);
}

/* A name may have several rows, and the first stands for them all. */
static bool is_in_groups(const char *name, unsigned groups)
{
    for (const Flag *flag = flags; flag < flags + ARRAY_SIZE(flags); flag++)
        if ((flag->group & groups) && text_equal(flag->name, name))
            return true;
    return false;
}

const char *flags_find_stray(const Invocation *invocation, unsigned groups)
{
    for (size_t i = 0; i < ARRAY_SIZE(flags); i++)
        if ((invocation->given >> i & 1) && !is_in_groups(flags[i].name, groups))
            return flags[i].name;
    return NULL;
}

void flags_describe(Buffer *out, unsigned groups)
{
    _cleanup_(table_clear) Table table = {.columns = 2, .indent = 2};

    for (const Flag *flag = flags; flag < flags + ARRAY_SIZE(flags); flag++) {
        if (!flag->help || !(flag->group & groups))
            continue;
        _cleanup_free_ char *usage = xasprintf("%s%s %s", flags_dashes(flag->name), flag->name,
                                               flag->value_name ? flag->value_name : "");
        table_add(&table, usage);
        table_add(&table, flag->help);
    }
    table_render(&table, out);
}

const char *invocation_namespace(const Invocation *invocation)
{
    const char *namespace = first_set(invocation->namespace, kube_client_namespace(invocation->api->client));
    return namespace ? namespace : "default";
}
