/* Runs an `exec` credential plugin without blocking the loop. */
#pragma once

#include <systemd/sd-event.h>
#include <time.h>

#include "agent/kube/profile.h"

typedef struct KubePlugin KubePlugin;

typedef struct KubeGrant {
    KubeSecrets secrets;
    time_t expiry; /* 0 if it lasts until the server refuses it */
} KubeGrant;

/* Gets either a grant, whose secrets it then owns, or a failure. It may free the plugin. */
typedef void KubePluginCallback(const KubeGrant *grant, const Error *failure, void *userdata);

int kube_plugin_start(sd_event *event, const KubePluginSpec *spec, uint64_t timeout_usec,
                      KubePluginCallback *callback, void *userdata, KubePlugin **ret, Error *error);

/* Kills the plugin if it still runs. */
void kube_plugin_free(KubePlugin *plugin);

/* Reads the ExecCredential that a plugin printed. Never quotes it. */
int kube_grant_parse(const char *output, const char *api_version, KubeGrant *ret, Error *error);
