/* The table of commands, and the function behind each. */
#pragma once

#include "agent/cli/flags.h"

/* The whole program. */
ExitCode commands_main(size_t argc, const char *const *argv);

/* Each prints its own result or complaint. The flags and the operand are already known to suit it. */
ExitCode command_check_config(const Invocation *invocation);
ExitCode command_manifests(const Invocation *invocation);
ExitCode command_scan(const Invocation *invocation);
ExitCode command_status(const Invocation *invocation);
ExitCode command_cluster_status(const Invocation *invocation);
ExitCode command_release(const Invocation *invocation);
ExitCode command_cordon(const Invocation *invocation);
ExitCode command_uncordon(const Invocation *invocation);
ExitCode command_takeover(const Invocation *invocation);
ExitCode command_retire(const Invocation *invocation);
ExitCode command_forget(const Invocation *invocation);
ExitCode command_resume(const Invocation *invocation);

/* `host_proc` is as for host_new(). */
ExitCode resume_volumes(const char *host_proc);
