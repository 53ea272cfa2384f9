/* `localvol csi`. */
#include <string.h>

#include "agent/cli/commands.h"
#include "agent/cli/terminal.h"
#include "csi/server.h"

#define SCHEME "unix://"

ExitCode command_csi(const Invocation *invocation)
{
    const char *socket = invocation->endpoint;
    if (socket && text_starts_with(socket, SCHEME))
        socket += strlen(SCHEME);
    if (socket && (!*socket || strstr(socket, "://")))
        return fail_usage("--endpoint takes the path of a socket, or " SCHEME "PATH, not \"%s\"",
                          invocation->endpoint);

    _cleanup_free_ char *kubelet_dir = path_absolute(invocation->kubelet_dir);
    if (invocation->kubelet_dir[0] != '/' || text_equal(kubelet_dir, "/"))
        return fail_usage("--kubelet-dir: \"%s\" is not a directory below /", invocation->kubelet_dir);

    Error error;
    const CsiSettings settings = {invocation->options.node_name, kubelet_dir, socket};
    return csi_serve(&settings, &error) < 0 ? fail_with(&error) : EXIT_OK;
}
