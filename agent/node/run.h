#pragma once

#include "agent/config/options.h"

/* `localvol run`: the node agent. Returns on SIGTERM or SIGINT. */
ExitCode command_run(const Options *options);
