#pragma once

#include "agent/cli/options.h"

/* `localvol run`: the node agent. Returns on SIGTERM or SIGINT. */
ExitCode command_run(const Options *options);
