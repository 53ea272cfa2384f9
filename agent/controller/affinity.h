/* Kubernetes' rules for node selector terms. Pure. */
#pragma once

#include "agent/config/config.h"

/* Whether the node satisfies any of the terms. What cannot be understood counts as satisfied, so that it
 * never makes a node look lost. */
bool affinity_matches(const json_t *terms, const char *node_name, const Labels *labels);

/* The same for one term's matchExpressions, all of which must hold. */
bool expressions_match(const json_t *expressions, const Labels *labels);

/* The values of a requirement whose operator is In, else NULL. */
const json_t *requirement_choices(const json_t *requirement);
