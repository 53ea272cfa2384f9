#pragma once

#include "agent/kube/profile.h"

/* Fills a zeroed profile from the current context. The files are merged as kubectl merges them: the first to
 * define a name wins, and missing files are skipped as long as one exists. The caller clears `profile` and
 * `sources`, also after a failure. */
int kubeconfig_load(const TextList *paths, KubeProfile *profile, KubeSources *sources, Error *error);
