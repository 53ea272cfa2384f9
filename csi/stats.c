/* NodeGetVolumeStats: how full a volume is, and whether anything is wrong with it. */
#include <sys/mount.h>
#include <sys/statfs.h>
#include <sys/xattr.h>

#include "common/file.h"
#include "csi/csi.pb-c.h"
#include "csi/device.h"
#include "csi/service.h"
#include "csi/target.h"
#include "discovery/mapper.h"

#define COUNTER_LIMIT 64

/* Both ext4 and XFS then fail this before they look for the attribute. */
static bool has_shut_down(const Target *target)
{
    _cleanup_free_ char *path = xasprintf("/proc/self/fd/%d", target->fd);
    return getxattr(path, "trusted.localvol", NULL, 0) < 0 && errno == EIO;
}

static bool has_recorded_errors(const ThinDevice *device)
{
    _cleanup_free_ char *path = xasprintf("/sys/fs/ext4/%s/errors_count", device->block.name);
    _cleanup_(buffer_clear) Buffer count = {0};
    return file_read(path, COUNTER_LIMIT, &count, NULL) >= 0 && strtoull(count.data, NULL, 10) > 0;
}

static bool pool_refuses_writes(const ThinDevice *device)
{
    _cleanup_(text_list_clear) TextList slaves = {0};
    block_related(&device->thin, "slaves", &slaves, NULL);
    for (size_t i = 0; i < slaves.count; i++) {
        _cleanup_(block_clear) Block pool = {0};
        ThinPoolStatus status;
        if (block_from_path(slaves.items[i], &pool, NULL) >= 0 &&
            mapper_thin_pool_status(pool.number, &status) && !status.writable)
            return true;
    }
    return false;
}

/* NULL if nothing is wrong. A cause comes before its effects. */
static const char *find_trouble(const char *id, const ThinDevice *device, const Target *target)
{
    bool filesystem = !target_is_device(target);
    if (pool_refuses_writes(device))
        return "the thin pool is full or has failed, so writes fail; see `localvol status` on the node";
    if (filesystem && has_shut_down(target))
        return "the filesystem has shut down; see the kernel's log, and stop all pods of the claim so that "
               "it "
               "is mounted again";
    if (filesystem && has_recorded_errors(device))
        return "the filesystem has recorded errors; stop all pods of the claim, and run e2fsck on the volume";
    if (filesystem && target->mount.filesystem_read_only && !(target->mount.flags & MS_RDONLY))
        return "the filesystem has turned read-only; see the kernel's log";

    _cleanup_(thin_device_close) ThinDevice linked = THIN_DEVICE_CLOSED;
    if (thin_device_open(id, &linked, NULL) || linked.block.number != device->block.number)
        return "the agent's link to the volume is gone or leads elsewhere, so no further pod can use it; see "
               "`localvol status` on the node";
    return NULL;
}

static Csi__Usage usage_of(Csi__Usage__Unit unit, uint64_t total, uint64_t used, uint64_t available)
{
    Csi__Usage usage = CSI__USAGE__INIT;
    usage.unit = unit;
    usage.total = (int64_t)total;
    usage.used = (int64_t)used;
    usage.available = (int64_t)available;
    return usage;
}

/* Returns how many it filled in. The kubelet drops a reply with none, and the condition with it. */
static size_t measure(const ThinDevice *device, const Target *target, Csi__Usage usage[2])
{
    struct statfs space;
    if (target_is_device(target) || fstatfs(target->fd, &space) < 0) {
        usage[0] = usage_of(CSI__USAGE__UNIT__BYTES, device->size, 0, 0);
        return 1;
    }
    uint64_t block = (uint64_t)space.f_frsize;
    usage[0] = usage_of(CSI__USAGE__UNIT__BYTES, space.f_blocks * block,
                        (space.f_blocks - space.f_bfree) * block, space.f_bavail * block);
    usage[1] =
        usage_of(CSI__USAGE__UNIT__INODES, space.f_files, space.f_files - space.f_ffree, space.f_ffree);
    return 2;
}

GrpcStatus node_stats(const GrpcCall *call, Error *error)
{
    Service *service = call->context;
    const Csi__PathRequest *request = call->request;
    _cleanup_(volume_unlock) VolumeLock lock = {0};
    _cleanup_(target_close) Target target = TARGET_CLOSED;
    _cleanup_(thin_device_close) ThinDevice device = THIN_DEVICE_CLOSED;

    GrpcStatus status = service_begin(service, request->volume_id, request->path, false, &lock, error);
    if (status)
        return status;
    status = target_open(service->kubelet_dir, request->path, &target, error);
    if (status)
        return status == GRPC_INVALID_ARGUMENT ? GRPC_NOT_FOUND : status;
    if (!thin_device_identify(target_device(&target), lock.id, &device))
        return grpc_say(error, GRPC_NOT_FOUND, "the volume %s is not mounted at %s", lock.id, target.path);

    const char *trouble = find_trouble(lock.id, &device, &target);
    _cleanup_free_ char *message = xstrdup(trouble ? trouble : "the volume is in order");
    Csi__Condition condition = CSI__CONDITION__INIT;
    condition.abnormal = trouble != NULL;
    condition.message = message;

    Csi__Usage usage[2];
    Csi__Stats reply = CSI__STATS__INIT;
    reply.n_usage = measure(&device, &target, usage);
    reply.usage = (Csi__Usage *[]){&usage[0], &usage[1]};
    reply.volume_condition = &condition;
    message_write(call->reply, &reply.base);
    return GRPC_OK;
}
