#include "csi/mounting.h"

#include <fcntl.h>
#include <sys/syscall.h>

#include "common/clock.h"
#include "common/log.h"

#define BUSY_ATTEMPTS 20 /* a call for statistics holds the mount for a moment */
#define BUSY_PAUSE (25 * USEC_PER_MSEC)

/* From <linux/mount.h>, which clashes with <sys/mount.h> in C libraries that lack them. */
#define TREE_CLONE 1
#define MOVE_BY_DESCRIPTORS 0x44

/* For the restrictions, its bits are those of mount(2). */
typedef struct MountAttributes {
    uint64_t set;
    uint64_t clear;
    uint64_t propagation;
    uint64_t user_namespace;
} MountAttributes;

static char *descriptor_path(int fd)
{
    return xasprintf("/proc/self/fd/%d", fd);
}

GrpcStatus mount_filesystem(const ThinDevice *device, const VolumeAccess *access, Target *target,
                            Error *error)
{
    _cleanup_free_ char *where = descriptor_path(target->fd);
    if (mount(device->block.node, where, access->fs_type, access->flags, access->data) == 0)
        return target_refresh(target, error);
    if (errno != EINVAL)
        return grpc_failed(error, "cannot mount %s as %s", device->block.node, access->fs_type);
    return grpc_say(
        error, GRPC_INTERNAL,
        "cannot mount %s as %s: a mount option is wrong, or it has no such filesystem or a damaged "
        "one; the kernel's log says which",
        device->block.node, access->fs_type);
}

/* Our own descriptor would keep the mount busy. Works like umount(). */
static int unmount(Target *target)
{
    _cleanup_free_ char *where = xasprintf("/proc/self/fd/%d/%s", target->parent, target->name);
    close_fd(&target->fd);
    int r = umount2(where, UMOUNT_NOFOLLOW);
    for (unsigned attempt = 1; r < 0 && errno == EBUSY && attempt < BUSY_ATTEMPTS; attempt++) {
        usleep(BUSY_PAUSE);
        r = umount2(where, UMOUNT_NOFOLLOW);
    }
    return r;
}

/* A mount reaches other namespaces with the flags that it has when it is attached, so they are set first. */
static bool bind_at_once(int source, unsigned long restrictions, const Target *target)
{
    MountAttributes attributes = {.set = restrictions};
    _cleanup_close_ int tree =
        (int)syscall(SYS_open_tree, source, "", TREE_CLONE | O_CLOEXEC | AT_EMPTY_PATH);
    return tree >= 0 &&
           syscall(SYS_mount_setattr, tree, "", AT_EMPTY_PATH, &attributes, sizeof attributes) == 0 &&
           syscall(SYS_move_mount, tree, "", target->fd, "", MOVE_BY_DESCRIPTORS) == 0;
}

/* For Linux before 5.12. */
static GrpcStatus bind_then_restrict(int source, unsigned long restrictions, Target *target, Error *error)
{
    _cleanup_free_ char *from = descriptor_path(source);
    _cleanup_free_ char *below = descriptor_path(target->fd);
    if (mount(from, below, NULL, MS_BIND, NULL) < 0)
        return grpc_failed(error, "cannot mount on %s", target->path);

    GrpcStatus status = target_refresh(target, error);
    _cleanup_free_ char *above = descriptor_path(target->fd);
    if (!status && (restrictions & ~target->mount.flags) &&
        mount(NULL, above, NULL, MS_REMOUNT | MS_BIND | target->mount.flags | restrictions, NULL) < 0)
        status = grpc_failed(error, "cannot set the options of %s", target->path);
    if (status)
        unmount(target);
    GrpcStatus refreshed = target_refresh(target, status ? NULL : error);
    return status ? status : refreshed;
}

GrpcStatus mount_bind(int source, unsigned long restrictions, Target *target, Error *error)
{
    if (bind_at_once(source, restrictions, target))
        return target_refresh(target, error);
    return errno == ENOSYS ? bind_then_restrict(source, restrictions, target, error)
                           : grpc_failed(error, "cannot mount on %s", target->path);
}

/* A mounted node does not keep its device from being removed. It is then nobody's, and must not keep a pod
 * from ending. */
static bool is_stale_node(const Target *target)
{
    _cleanup_(block_clear) Block block = {0};
    return target_is_device(target) &&
           (target->mount.deleted || block_from_number(target_device(target), &block, NULL) == -ENOENT);
}

GrpcStatus unmount_volume(const char *id, Target *target, Error *error)
{
    GrpcStatus status = GRPC_OK;
    while (!status && target->mounted) {
        _cleanup_(thin_device_close) ThinDevice device = THIN_DEVICE_CLOSED;
        if (!thin_device_identify(target_device(target), id, &device) && !is_stale_node(target))
            return grpc_say(error, GRPC_FAILED_PRECONDITION,
                            "what is mounted at %s is not the volume %s, so it stays; unmount it yourself",
                            target->path, id);
        if (unmount(target) < 0)
            return grpc_failed(error, "cannot unmount %s", target->path);
        log_message(LOG_INFO, id, "unmounted from %s", target->path);
        status = target_refresh(target, error);
    }
    return status;
}
