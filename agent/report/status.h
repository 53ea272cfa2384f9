/* The status as JSON. */
#pragma once

#include "agent/model/status.h"

/* What `status --json` and `scan --json` print. */
json_t *status_to_json(const NodeStatus *status);
