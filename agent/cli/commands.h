/* The table of commands, and the function behind each. */
#pragma once

#include "agent/cli/flags.h"

typedef enum Operand {
    OPERAND_NONE,
    OPERAND_OPTIONAL,
    OPERAND_NODE,
    OPERAND_SUBJECT, /* KIND/NAME, or the two as words; the command checks it */
    OPERAND_VOLUME,  /* required, unless --all stands in for it */
} Operand;

typedef struct Command {
    const char *name;
    ExitCode (*run)(const Invocation *invocation);
    Operand operand;
    unsigned flags; /* FlagGroup */
    const char *synopsis;
    const char *summary;
    const char *examples;
} Command;

static inline bool command_is_order(const Command *command)
{
    return command->operand == OPERAND_VOLUME || command->operand == OPERAND_NODE;
}

/* Goes through the commands of the program or of the plugin. NULL comes before the first and after the last.
 */
const Command *commands_next(const Command *previous, bool plugin);

/* The groups of flags that it heeds. */
unsigned command_flags(const Command *command, bool plugin);

/* Prints what kubectl may offer for the last of the words. */
ExitCode complete_plugin(size_t count, const char *const *words);

/* The whole program. */
ExitCode commands_main(size_t argc, const char *const *argv);

/* Each prints its own result or complaint. The flags and the operand are already known to suit it. */
ExitCode command_check_config(const Invocation *invocation);
ExitCode command_csi(const Invocation *invocation);
ExitCode command_manifests(const Invocation *invocation);
ExitCode command_scan(const Invocation *invocation);
ExitCode command_status(const Invocation *invocation);
ExitCode command_cluster_status(const Invocation *invocation);
ExitCode command_disks(const Invocation *invocation);
ExitCode command_erasures(const Invocation *invocation);
ExitCode command_release(const Invocation *invocation);
ExitCode command_cordon(const Invocation *invocation);
ExitCode command_uncordon(const Invocation *invocation);
ExitCode command_takeover(const Invocation *invocation);
ExitCode command_why(const Invocation *invocation);
ExitCode command_retire(const Invocation *invocation);
ExitCode command_forget(const Invocation *invocation);
ExitCode command_resume(const Invocation *invocation);

/* `host_proc` is as for host_new(). */
ExitCode resume_volumes(const char *host_proc);
