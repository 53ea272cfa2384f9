/* Kubernetes' rules for node selector terms. Pure. */
#pragma once

#include "agent/config/config.h"

/* Whether the node satisfies any of the terms. What cannot be understood counts as satisfied, so that it
 * never makes a node look lost. */
bool affinity_matches(const json_t *terms, const char *node_name, const Labels *labels);
