#pragma once

#include "agent/cli/flags.h"
#include "agent/config/config.h"
#include "agent/config/source.h"

/* The whole program. */
ExitCode commands_main(size_t argc, const char *const *argv);

/* Prints warnings. After an error, which it prints too, it gives NULL. */
Config *load_config(const char *path, Source *source);

ExitCode command_check_config(const Invocation *invocation);
ExitCode command_manifests(const Invocation *invocation);
ExitCode command_scan(const Invocation *invocation);
ExitCode command_status(const Invocation *invocation);
ExitCode command_cluster_status(const Invocation *invocation);
ExitCode command_release(const Invocation *invocation);
ExitCode command_cordon(const Invocation *invocation);
ExitCode command_uncordon(const Invocation *invocation);
ExitCode command_retire(const Invocation *invocation);
ExitCode command_forget(const Invocation *invocation);
