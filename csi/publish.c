/* NodePublishVolume and NodeUnpublishVolume: a pod's own mount, of the staged filesystem or of the device. */
#include <fcntl.h>

#include "common/log.h"
#include "csi/mounting.h"
#include "csi/service.h"

/* Sticky, with no permissions. By this mode we know the mount points that we made, also after a restart. */
#define OWN_MODE S_ISVTX

static GrpcStatus make_mount_point(Target *target, bool for_device, Error *error)
{
    if (target->fd >= 0)
        return target_check_empty(target, for_device, error);
    if (target->parent < 0)
        return grpc_say(error, GRPC_FAILED_PRECONDITION, "the directory of %s does not exist", target->path);
    if ((for_device ? mknodat(target->parent, target->name, S_IFREG | OWN_MODE, 0)
                    : mkdirat(target->parent, target->name, OWN_MODE)) < 0)
        return grpc_failed(error, "cannot make %s", target->path);
    return target_refresh(target, error);
}

static GrpcStatus remove_mount_point(const Target *target, Error *error)
{
    mode_t mode = target->stat.st_mode;
    if (target->mounted || (mode & (S_ISVTX | ACCESSPERMS)) != OWN_MODE)
        return GRPC_OK;
    GrpcStatus status = target_check_empty(target, !S_ISDIR(mode), error);
    if (!status && unlinkat(target->parent, target->name, S_ISDIR(mode) ? AT_REMOVEDIR : 0) < 0)
        return grpc_failed(error, "cannot remove %s", target->path);
    return status;
}

static GrpcStatus check_staged(const Target *staging, const ThinDevice *device, const VolumeAccess *access,
                               Error *error)
{
    if (!access->fs_type)
        return staging->mounted
                   ? grpc_say(error, GRPC_FAILED_PRECONDITION,
                              "%s has a filesystem, but a block device is asked for", staging->path)
                   : GRPC_OK;
    if (target_device(staging) != device->block.number || !text_equal(staging->mount.type, access->fs_type))
        return grpc_say(error, GRPC_FAILED_PRECONDITION, "the volume is not staged at %s as %s",
                        staging->path, access->fs_type);
    return GRPC_OK;
}

static GrpcStatus check_published(const Target *target, const Target *staging, const ThinDevice *device,
                                  const VolumeAccess *access, Error *error)
{
    bool block = !access->fs_type;
    unsigned long compared = block ? MS_RDONLY : MOUNT_RESTRICTIONS;
    unsigned long expected = access->flags | (staging->mounted ? staging->mount.flags : 0);
    if (target_device(target) == device->block.number && target_is_device(target) == block &&
        ((target->mount.flags ^ expected) & compared) == 0)
        return GRPC_OK;
    return grpc_say(error, GRPC_ALREADY_EXISTS,
                    "%s has another mount already, or this volume in another mode or with other options",
                    target->path);
}

/* Outside the kubelet's directory, the table may show the staging mount a second time. */
static GrpcStatus check_unpublished(const Target *staging, const ThinDevice *device, Error *error)
{
    struct stat node;
    if (fstat(device->fd, &node) < 0)
        return grpc_failed(error, "cannot examine %s", device->block.node);

    _cleanup_(text_list_clear) TextList paths = {0};
    GrpcStatus status = staging->mounted ? mount_info_list(device->block.number, "", &paths, error)
                                         : mount_info_list(node.st_dev, device->block.name, &paths, error);
    for (size_t i = 0; !status && i < paths.count; i++)
        if (path_below(paths.items[i], staging->top) && !text_equal(paths.items[i], staging->path))
            return grpc_say(error, GRPC_FAILED_PRECONDITION,
                            "the volume is for one pod at a time, and is still mounted at %s",
                            paths.items[i]);
    return status;
}

static GrpcStatus publish(const char *id, int source, const VolumeAccess *access, Target *target,
                          Error *error)
{
    GrpcStatus status = make_mount_point(target, !access->fs_type, error);
    status = status ? status : mount_bind(source, access->flags & MOUNT_RESTRICTIONS, target, error);
    if (status)
        remove_mount_point(target, NULL);
    else
        log_message(LOG_INFO, id, "mounted at %s", target->path);
    return status;
}

static GrpcStatus open_staging(const Service *service, const char *path, const Target *target,
                               Target *staging, Error *error)
{
    if (!*path)
        return grpc_say(error, GRPC_FAILED_PRECONDITION, "the request names no staging path");
    GrpcStatus status = target_open(service->kubelet_dir, path, staging, error);
    if (!status && path_below(target->path, staging->path))
        return grpc_say(error, GRPC_INVALID_ARGUMENT, "%s is within the staging path", target->path);
    return status;
}

GrpcStatus node_publish(const GrpcCall *call, Error *error)
{
    Service *service = call->context;
    const Csi__PublishRequest *request = call->request;
    _cleanup_(volume_unlock) VolumeLock lock = {0};
    _cleanup_(volume_access_clear) VolumeAccess access = {0};
    _cleanup_(target_close) Target target = TARGET_CLOSED;
    _cleanup_(target_close) Target staging = TARGET_CLOSED;
    _cleanup_(thin_device_close) ThinDevice device = THIN_DEVICE_CLOSED;

    GrpcStatus status = volume_access_parse(request->volume_capability, &access, error);
    status = status ? status
                    : service_begin(service, request->volume_id, request->target_path, true, &lock, error);
    status = status ? status : target_open(service->kubelet_dir, request->target_path, &target, error);
    status = status ? status : open_staging(service, request->staging_target_path, &target, &staging, error);
    status = status ? status : thin_device_open(lock.id, &device, error);
    if (status)
        return status;
    if (request->readonly)
        access.flags |= MS_RDONLY;

    status = target.mounted ? check_published(&target, &staging, &device, &access, error) : GRPC_OK;
    status = status ? status : check_staged(&staging, &device, &access, error);
    if (status || target.mounted)
        return status;
    status = access.single_pod ? check_unpublished(&staging, &device, error) : GRPC_OK;
    return status ? status
                  : publish(lock.id, access.fs_type ? staging.fd : device.fd, &access, &target, error);
}

GrpcStatus node_unpublish(const GrpcCall *call, Error *error)
{
    Service *service = call->context;
    const Csi__PathRequest *request = call->request;
    _cleanup_(volume_unlock) VolumeLock lock = {0};
    _cleanup_(target_close) Target target = TARGET_CLOSED;

    GrpcStatus status = service_begin(service, request->volume_id, request->path, true, &lock, error);
    status = status ? status : target_open(service->kubelet_dir, request->path, &target, error);
    status = status ? status : unmount_volume(lock.id, &target, error);
    return status ? status : remove_mount_point(&target, error);
}
