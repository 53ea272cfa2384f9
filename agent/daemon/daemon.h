/* What the node agent and the controller have in common as processes: the event loop, signals, the journal,
 * systemd, the API client, and a configuration that reloads. */
#pragma once

#include "agent/config/options.h"
#include "agent/kube/client.h"
#include "agent/report/http.h"
#include "agent/report/metrics.h"
#include "discovery/monitor.h"

typedef struct DaemonHooks {
    void (*configure)(Config *config, void *userdata); /* the old one is freed afterwards */
    void (*wake)(void *userdata);                      /* `config_error` has changed */
    void (*rescan)(void *userdata);                    /* the slow backstop, and SIGHUP */
    void (*stop)(void *userdata);                      /* once; must lead to sd_event_exit() */
    MonitorCallback *change;                           /* may be NULL */
    void *userdata;
} DaemonHooks;

typedef struct Daemon {
    const Options *options;
    DaemonHooks hooks;
    sd_event *event;
    KubeClient *client;
    char *namespace;
    Metrics *metrics;
    Monitor *monitor;

    Config *config;
    char *config_path;  /* absolute */
    char *config_error; /* why the last edit was refused */
    sd_event_source *reload_timer;
    sd_event_source *rescan_timer;
    bool stopping;
} Daemon;

/* Comes before any thread starts, so that all of them inherit the signal mask. Calls no hook, and logs its
 * own failure. */
ExitCode daemon_open(Daemon *daemon, const Options *options, const DaemonHooks *hooks);

/* Has the monitor watch the configuration, and dispatches it from now on. */
int daemon_watch(Daemon *daemon, Monitor *monitor, Error *error);

/* Leaves *ret alone if the options ask for no endpoint. */
int daemon_serve(Daemon *daemon, const HttpHandlers *handlers, HttpServer **ret, Error *error);

/* Hands over the first configuration, and runs until sd_event_exit(). */
ExitCode daemon_run(Daemon *daemon);

/* The line that `systemctl status` shows. */
void daemon_set_status(const char *line);

/* Logs the error, and gives `code`. */
ExitCode daemon_fail(ExitCode code, const Error *error);
