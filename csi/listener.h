/* The service's socket. The kubelet registers a plugin when its socket appears, and drops it when that goes.
 */
#pragma once

#include <sys/types.h>

#include "common/error.h"

typedef struct Listener {
    const char *path;
    int fd; /* -1 while closed */
    dev_t filesystem;
    ino_t inode;
} Listener;

/* Replaces only a socket on which nobody listens. It changes the umask for a moment. */
int listener_open(Listener *listener, Error *error);

/* Whether the path still leads to this socket. */
bool listener_is_in_place(const Listener *listener);

void listener_close(Listener *listener);
