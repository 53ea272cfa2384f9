#include "csi/listener.h"

#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

static int socket_new(void)
{
    return socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
}

static int remove_stale(const struct sockaddr_un *address, Error *error)
{
    const char *path = address->sun_path;
    struct stat status;
    if (lstat(path, &status) < 0)
        return 0;
    if (!S_ISSOCK(status.st_mode))
        return error_say(error, EEXIST, "%s is not a socket; remove it or give another --endpoint", path);

    _cleanup_close_ int fd = socket_new();
    if (fd >= 0 && (connect(fd, (const struct sockaddr *)address, sizeof *address) == 0 || errno == EAGAIN))
        return error_say(error, EADDRINUSE, "another process serves %s; run one `localvol csi` on a node",
                         path);
    if (errno != ECONNREFUSED || unlink(path) < 0)
        return error_set(error, errno, "cannot replace %s", path);
    return 0;
}

int listener_open(Listener *listener, Error *error)
{
    const char *path = listener->path;
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    if (strlen(path) >= sizeof address.sun_path)
        return error_say(error, ENAMETOOLONG, "%s is too long for a socket, which may have %zu bytes", path,
                         sizeof address.sun_path - 1);
    memcpy(address.sun_path, path, strlen(path));
    int r = remove_stale(&address, error);
    if (r < 0)
        return r;

    _cleanup_close_ int fd = socket_new();
    mode_t mask = umask(0177);
    r = fd < 0 ? fd : bind(fd, (const struct sockaddr *)&address, sizeof address);
    umask(mask);
    if (r < 0 && errno == ENOENT)
        return error_say(error, ENOENT,
                         "the directory of %s does not exist; start the kubelet, or correct --kubelet-dir",
                         path);

    struct stat status;
    if (r < 0 || listen(fd, SOMAXCONN) < 0 || lstat(path, &status) < 0)
        return error_set(error, errno, "cannot listen on %s", path);
    *listener = (Listener){path, take_fd(&fd), status.st_dev, status.st_ino};
    return 0;
}

bool listener_is_in_place(const Listener *listener)
{
    struct stat status;
    return listener->fd >= 0 && lstat(listener->path, &status) == 0 &&
           status.st_dev == listener->filesystem && status.st_ino == listener->inode;
}

void listener_close(Listener *listener)
{
    if (listener_is_in_place(listener))
        unlink(listener->path);
    close_fd(&listener->fd);
}
