#pragma once

#include <jansson.h>

#include "agent/config/config.h"
#include "agent/config/options.h"

/* A dry run with no cluster that writes nothing. Gives status_to_json() of every entry and of every disk,
 * where VOLUME_AVAILABLE means "would be offered". With a NULL `config` it means "blank and unused". */
int scan_node(const Options *options, const Config *config, json_t **ret_status, Error *error);
