/* The command line. A flag takes one dash or two, its value with or without "=", and stands anywhere. */
#pragma once

#include <limits.h>

#include "agent/cli/api.h"

/* Which commands a flag belongs to. Each command names its groups. */
typedef enum FlagGroup {
    FLAGS_GENERAL = 1 << 0,
    FLAGS_CONFIG = 1 << 1,
    FLAGS_NODE = 1 << 2,
    FLAGS_CLUSTER = 1 << 3,
    FLAGS_HTTP = 1 << 4,
    FLAGS_STATE = 1 << 5,
    FLAGS_JSON = 1 << 6,
    FLAGS_WATCH = 1 << 7,
    FLAGS_ALL = 1 << 8,
    FLAGS_WIPE = 1 << 9,
    FLAGS_KEEP = 1 << 10,
    FLAGS_WAIT = 1 << 11,
    FLAGS_MANIFESTS = 1 << 12,
    FLAGS_NAMESPACE = 1 << 13,
    FLAGS_CONSENT = 1 << 14,
    FLAGS_TIMEOUT = 1 << 15,
    FLAGS_FROM = 1 << 16,
    FLAGS_REMOTE = 1 << 17,
    FLAGS_FLEET = 1 << 18,
    FLAGS_STRICT = 1 << 19,
    FLAGS_PROBLEMS = 1 << 20,
    FLAGS_SUBJECT = 1 << 21,
    FLAGS_ERASURES = 1 << 22,
    FLAGS_KUBELET = 1 << 23,
    FLAGS_ENDPOINT = 1 << 24,
    FLAGS_PROC = 1 << 25,
} FlagGroup;

/* Settings, which any command tolerates, so that one alias or wrapper serves them all. */
#define FLAGS_SHARED \
    (FLAGS_GENERAL | FLAGS_CONFIG | FLAGS_NODE | FLAGS_PROC | FLAGS_CLUSTER | FLAGS_NAMESPACE | FLAGS_HTTP | \
     FLAGS_STATE | FLAGS_JSON)

#define FLAGS_PLUGIN (FLAGS_GENERAL | FLAGS_CLUSTER | FLAGS_SUBJECT | FLAGS_REMOTE | FLAGS_JSON)

/* Texts are borrowed from the arguments and the environment. */
typedef struct Invocation {
    Options options;
    Api *api;         /* open under --node, and for a command that reads the cluster */
    const char *node; /* from --node: its agent is reached through the API server */
    const char
        *namespace; /* the flag alone. To `why` it is the claim's, and not where localvol is installed. */
    const char *output;
    const char *command; /* the first word that is not a flag, or NULL */
    const char *operand; /* the second */
    const char *excess;  /* the third, which only `why` takes */
    const char *surplus; /* the fourth */
    const char *claim;
    const char *serial;
    const char *image;
    const char *only;
    const char *from;
    const char *kubelet_dir;
    const char *endpoint;
    uint64_t timeout_usec; /* 0 for none */
    uint64_t request_timeout_usec;
    int verbosity;
    bool plugin; /* it runs as `kubectl localvol` */
    bool strict;
    bool problems;
    bool help;
    bool version;
    bool watch;
    bool cluster;
    bool all;
    bool wipe;
    bool keep_data;
    bool yes;
    bool no_wait;
    bool patch_stdin;
    uint64_t given; /* a bit for each row of the table of flags */
    char host_name[HOST_NAME_MAX + 1];
} Invocation;

/* `arguments` leaves out the program's name. Fills in defaults. `invocation` must not move afterwards. */
int flags_parse(size_t count, const char *const *arguments, bool plugin, Invocation *invocation,
                Error *error);

/* The name of a flag that was given but is in none of `groups`, or NULL. */
const char *flags_find_stray(const Invocation *invocation, unsigned groups);

/* "-" or "--", as the help shows that flag. */
const char *flags_dashes(const char *name);

/* Appends a line of help for each flag in `groups`. */
void flags_describe(Buffer *out, unsigned groups);

/* Whether that argument is a flag whose value is the next one. */
bool flags_await_value(const char *argument);

/* The namespace of a claim or pod that is named without one, as kubectl chooses it. The API must be open. */
const char *invocation_namespace(const Invocation *invocation);
