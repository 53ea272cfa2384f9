/* NodeExpandVolume. The agent has grown the device by then. */
#include "csi/expand.h"

#include <inttypes.h>
#include <sys/mount.h>

#include "common/clock.h"
#include "common/log.h"
#include "common/program.h"
#include "csi/csi.pb-c.h"
#include "csi/service.h"

#define GROW_LIMIT (30 * USEC_PER_MINUTE)

GrpcStatus filesystem_grow(const ThinDevice *device, const Target *target, Error *error)
{
    bool xfs = text_equal(target->mount.type, "xfs");
    _cleanup_(text_list_clear) TextList arguments = {0};
    text_list_add(&arguments, xfs ? "xfs_growfs" : "resize2fs");
    text_list_add(&arguments, xfs ? target->path : device->block.node);
    if (program_run(&(Program){.arguments = &arguments, .limit_usec = GROW_LIMIT}, error) >= 0)
        return GRPC_OK;
    error_prefix(error, "cannot grow the filesystem on %s", device->block.node);
    return GRPC_INTERNAL;
}

static GrpcStatus find_mount(const Service *service, const char *path, const ThinDevice *device,
                             Target *target, Error *error)
{
    GrpcStatus status = target_open(service->kubelet_dir, path, target, error);
    if (status)
        return status == GRPC_INVALID_ARGUMENT ? GRPC_NOT_FOUND : status;
    if (target_device(target) != device->block.number)
        return grpc_say(error, GRPC_NOT_FOUND, "the volume is not mounted at %s", target->path);
    return GRPC_OK;
}

static GrpcStatus expand_mount(const Service *service, const Csi__ExpandRequest *request, const char *id,
                               const ThinDevice *device, Error *error)
{
    _cleanup_(target_close) Target target = TARGET_CLOSED;
    GrpcStatus status = find_mount(service, request->volume_path, device, &target, error);
    if (status || target_is_device(&target))
        return status;

    /* A pod's own mount may be read-only. */
    if (*request->staging_target_path) {
        target_close(&target);
        status = find_mount(service, request->staging_target_path, device, &target, error);
        if (status)
            return status;
    }
    if ((target.mount.flags & MS_RDONLY) || target.mount.filesystem_read_only)
        return grpc_say(error, GRPC_FAILED_PRECONDITION,
                        "%s is read-only; its filesystem will grow when it is next mounted for writing",
                        target.path);
    status = filesystem_grow(device, &target, error);
    if (!status)
        log_message(LOG_INFO, id, "the filesystem fills its %" PRIu64 " bytes", device->size);
    return status;
}

GrpcStatus node_expand(const GrpcCall *call, Error *error)
{
    Service *service = call->context;
    const Csi__ExpandRequest *request = call->request;
    _cleanup_(volume_unlock) VolumeLock lock = {0};
    _cleanup_(thin_device_close) ThinDevice device = THIN_DEVICE_CLOSED;
    GrpcStatus status = service_begin(service, request->volume_id, request->volume_path, true, &lock, error);
    status = status ? status : thin_device_open(lock.id, &device, error);
    if (status)
        return status;

    int64_t required = request->capacity_range ? request->capacity_range->required_bytes : 0;
    if (required < 0 || (uint64_t)required > device.size)
        return grpc_say(error, GRPC_OUT_OF_RANGE,
                        "the volume has %" PRIu64 " bytes, not %" PRId64
                        "; the agent grows it when its claim asks",
                        device.size, required);

    /* A device needs nothing. Its path is not examined, since the kubelet resolves the links in that one. */
    bool block = request->volume_capability && request->volume_capability->block;
    status = block ? GRPC_OK : expand_mount(service, request, lock.id, &device, error);
    if (status)
        return status;

    Csi__Expanded reply = CSI__EXPANDED__INIT;
    reply.capacity_bytes = (int64_t)device.size;
    message_write(call->reply, &reply.base);
    return GRPC_OK;
}
