/* NodeStageVolume and NodeUnstageVolume: the one mount of a volume's filesystem that its pods share. */
#include "common/log.h"
#include "csi/expand.h"
#include "csi/mounting.h"
#include "csi/service.h"

/* The mount table shows a filesystem's own options in another form, or not at all, so those cannot count. */
static bool is_staged_as_asked(const Target *staging, const ThinDevice *device, const VolumeAccess *access)
{
    unsigned long compared =
        MOUNT_RESTRICTIONS | MS_NODIRATIME | (access->flags & MS_STRICTATIME ? 0 : MS_NOATIME);
    return target_device(staging) == device->block.number && !target_is_device(staging) &&
           text_equal(staging->mount.type, access->fs_type) &&
           ((staging->mount.flags ^ access->flags) & compared) == 0;
}

/* A copy may be larger than the filesystem that it began with. */
static GrpcStatus fill_device(const ThinDevice *device, const Target *staging, Error *error)
{
    return staging->mount.filesystem_read_only || (staging->mount.flags & MS_RDONLY)
               ? GRPC_OK
               : filesystem_grow(device, staging, error);
}

static GrpcStatus stage_filesystem(const char *id, const ThinDevice *device, const VolumeAccess *access,
                                   Target *staging, Error *error)
{
    GrpcStatus status = target_check_empty(staging, false, error);
    status = status ? status : mount_filesystem(device, access, staging, error);
    if (status)
        return status;
    log_message(LOG_INFO, id, "mounted at %s", staging->path);

    /* The kubelet does not unstage after a failure, and a mount that stayed would hold up the release. */
    status = fill_device(device, staging, error);
    if (status)
        unmount_volume(id, staging, NULL);
    return status;
}

GrpcStatus node_stage(const GrpcCall *call, Error *error)
{
    Service *service = call->context;
    const Csi__StageRequest *request = call->request;
    const char *path = request->staging_target_path;
    _cleanup_(volume_unlock) VolumeLock lock = {0};
    _cleanup_(volume_access_clear) VolumeAccess access = {0};
    _cleanup_(target_close) Target staging = TARGET_CLOSED;
    _cleanup_(thin_device_close) ThinDevice device = THIN_DEVICE_CLOSED;

    GrpcStatus status = volume_access_parse(request->volume_capability, &access, error);
    status = status ? status : service_begin(service, request->volume_id, path, true, &lock, error);
    status = status ? status : target_open(service->kubelet_dir, path, &staging, error);
    status = status ? status : thin_device_open(lock.id, &device, error);
    if (status)
        return status;

    if (!staging.mounted)
        return access.fs_type ? stage_filesystem(lock.id, &device, &access, &staging, error) : GRPC_OK;
    if (!is_staged_as_asked(&staging, &device, &access))
        return grpc_say(
            error, GRPC_ALREADY_EXISTS,
            "%s has another mount already, or this volume with another type or other options; stop "
            "the pods that use it",
            staging.path);
    /* The earlier call may have been cut off. */
    return fill_device(&device, &staging, error);
}

GrpcStatus node_unstage(const GrpcCall *call, Error *error)
{
    Service *service = call->context;
    const Csi__PathRequest *request = call->request;
    _cleanup_(volume_unlock) VolumeLock lock = {0};
    _cleanup_(target_close) Target staging = TARGET_CLOSED;

    GrpcStatus status = service_begin(service, request->volume_id, request->path, true, &lock, error);
    status = status ? status : target_open(service->kubelet_dir, request->path, &staging, error);
    return status ? status : unmount_volume(lock.id, &staging, error);
}
