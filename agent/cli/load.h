/* The configuration, for a command that reads it once and tells the operator what is wrong with it. */
#pragma once

#include "agent/config/config.h"
#include "agent/config/source.h"

/* Prints the warnings. After an error, which it prints too, it gives NULL. See source_load() for `source`. */
Config *load_config(const char *path, Source *source);

void print_warnings(const Config *config);
