/* `localvol resume` */
#include "agent/cli/commands.h"
#include "agent/cli/terminal.h"

ExitCode resume_volumes(const char *host_proc)
{
    Error error;
    _cleanup_(host_freep) Host *host = NULL;
    int r = host_new(host_proc, &host, &error);
    for (const PoolKind *const *kind = pool_kinds; r >= 0 && *kind; kind++)
        r = (*kind)->resume ? (*kind)->resume(host, &error) : 0;
    return r < 0 ? fail_with(&error) : EXIT_OK;
}

ExitCode command_resume(const Invocation *invocation)
{
    return resume_volumes(invocation->options.host_proc);
}
