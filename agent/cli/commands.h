#pragma once

#include "agent/cli/flags.h"

/* The whole program. */
ExitCode commands_main(size_t argc, const char *const *argv);

ExitCode command_check_config(const Invocation *invocation);
ExitCode command_scan(const Invocation *invocation);
ExitCode command_status(const Invocation *invocation);
ExitCode command_release(const Invocation *invocation);
ExitCode command_cordon(const Invocation *invocation);
ExitCode command_uncordon(const Invocation *invocation);
ExitCode command_retire(const Invocation *invocation);
ExitCode command_forget(const Invocation *invocation);
