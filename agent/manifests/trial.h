/* Loads a configuration and tries each of its patches on samples, so that a bad one fails the load and not
 * the first object that it meets. */
#pragma once

#include "agent/config/config.h"
#include "agent/config/source.h"

int config_load(const char *path, Config **ret, Error *error);

/* Also gives the text as it was written. See source_load() for the care of `source`. */
int config_load_with_source(const char *path, Source *source, Config **ret, Error *error);
