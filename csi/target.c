#include "csi/target.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>

#include "discovery/mounts.h"
#include "discovery/path.h"

static GrpcStatus refuse_link(const Target *target, Error *error)
{
    return grpc_say(error, GRPC_INVALID_ARGUMENT,
                    "%s has a link in it, or a file where a directory should be", target->path);
}

static GrpcStatus open_parent(const TextList *parts, Target *target, Error *error)
{
    _cleanup_close_ int fd = open(target->top, O_PATH | O_DIRECTORY | O_CLOEXEC);
    for (size_t i = 0; fd >= 0 && i + 1 < parts->count; i++) {
        _cleanup_close_ int above = fd;
        fd = openat(above, parts->items[i], O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    }
    if (fd < 0 && errno == ENOTDIR)
        return refuse_link(target, error);
    if (fd < 0 && errno != ENOENT)
        return grpc_failed(error, "cannot reach %s", target->path);
    target->parent = take_fd(&fd);
    return GRPC_OK;
}

GrpcStatus target_open(const char *kubelet_dir, const char *path, Target *target, Error *error)
{
    target->top = realpath(kubelet_dir, NULL);
    const char *top = target->top;
    if (!top)
        return grpc_failed(error, "cannot find the kubelet's directory %s", kubelet_dir);
    const char *below = path_below(path, kubelet_dir);
    _cleanup_(text_list_clear) TextList parts = text_split(below ? below : path_below(path, top), "/");
    if (parts.count == 0)
        return grpc_say(
            error, GRPC_INVALID_ARGUMENT,
            "%.300s is not below %s; if the kubelet has another directory, set --kubelet-dir or the "
            "chart's kubeletDir",
            path, kubelet_dir);

    Buffer whole = {0};
    bool plain = true;
    buffer_printf(&whole, "%s", top);
    for (size_t i = 0; i < parts.count; i++) {
        const char *part = parts.items[i];
        plain = plain && !text_equal(part, "..") && !text_equal(part, ".") && strlen(part) <= NAME_MAX;
        buffer_printf(&whole, "/%s", part);
    }
    target->path = buffer_take(&whole);
    target->name = path_name(target->path);
    if (!plain || strlen(target->path) >= PATH_MAX)
        return grpc_say(error, GRPC_INVALID_ARGUMENT, "%.300s has \".\" or \"..\" in it, or is too long",
                        path);

    GrpcStatus status = open_parent(&parts, target, error);
    return status || target->parent < 0 ? status : target_refresh(target, error);
}

GrpcStatus target_refresh(Target *target, Error *error)
{
    close_fd(&target->fd);
    target->stat = (struct stat){0};
    target->mounted = false;
    target->fd = openat(target->parent, target->name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    if (target->fd < 0)
        return errno == ENOENT ? GRPC_OK : grpc_failed(error, "cannot open %s", target->path);

    uint64_t own, above;
    if (mount_id_of_fd(target->fd, &own, error) < 0 || mount_id_of_fd(target->parent, &above, error) < 0)
        return GRPC_INTERNAL;
    target->mounted = own != above;
    if (fstat(target->fd, &target->stat) < 0 && !target->mounted)
        return grpc_failed(error, "cannot examine %s", target->path);
    if (S_ISLNK(target->stat.st_mode))
        return refuse_link(target, error);
    return target->mounted ? mount_info_read(own, &target->mount, error) : GRPC_OK;
}

void target_close(Target *target)
{
    free(target->top);
    free(target->path);
    close_fd(&target->parent);
    close_fd(&target->fd);
    *target = TARGET_CLOSED;
}

GrpcStatus target_check_empty(const Target *target, bool for_device, Error *error)
{
    _cleanup_(text_list_clear) TextList names = {0};
    if (target->fd < 0)
        return grpc_say(error, GRPC_FAILED_PRECONDITION, "%s does not exist", target->path);
    if (S_ISDIR(target->stat.st_mode) && path_list(target->path, &names, error) < 0)
        return GRPC_INTERNAL;
    if (for_device ? S_ISREG(target->stat.st_mode) && target->stat.st_size == 0
                   : S_ISDIR(target->stat.st_mode) && names.count == 0)
        return GRPC_OK;
    return grpc_say(error, GRPC_FAILED_PRECONDITION, "%s is not an empty %s; move away what is there",
                    target->path, for_device ? "file" : "directory");
}

dev_t target_device(const Target *target)
{
    if (target_is_device(target))
        return target->stat.st_rdev;
    return target->mounted && target->mount.whole ? target->mount.filesystem : 0;
}
