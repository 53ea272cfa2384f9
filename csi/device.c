#include "csi/device.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "agent/model/handle.h"
#include "discovery/mapping.h"
#include "discovery/path.h"

bool thin_name_matches(const char *name, const char *id)
{
    _cleanup_(buffer_clear) Buffer volume = {0};
    buffer_printf(&volume, "localvol--");
    for (; *id; id++)
        buffer_append(&volume, *id == '-' ? "--" : id, *id == '-' ? 2 : 1);

    size_t length = name ? strlen(name) : 0;
    if (length <= volume.length || !text_equal(name + length - volume.length, volume.data))
        return false;

    /* LVM doubles the dashes within names, so only an odd one parts the group from the volume. */
    size_t end = length - volume.length;
    size_t start = end;
    while (start > 0 && name[start - 1] == '-')
        start--;
    return start > 0 && (end - start) % 2 == 1;
}

static int find_thin(const Block *block, Block *ret)
{
    _cleanup_(mapping_clear) CryptMapping mapping = {0};
    if (!mapping_read(block->name, &mapping))
        return block_from_path(block->directory, ret, NULL);

    _cleanup_(text_list_clear) TextList slaves = {0};
    if (!mapping.ready || block_related(block, "slaves", &slaves, NULL) < 0 || slaves.count != 1)
        return -ENODEV;
    return block_from_path(slaves.items[0], ret, NULL);
}

bool thin_device_identify(dev_t number, const char *id, ThinDevice *device)
{
    uint64_t sectors = 0;
    if (block_from_number(number, &device->block, NULL) < 0 || find_thin(&device->block, &device->thin) < 0 ||
        block_read_number(&device->block, "size", &sectors, NULL) < 0)
        return false;
    device->size = sectors * SYSFS_SECTOR;

    _cleanup_free_ char *uuid = block_text(&device->thin, "dm/uuid");
    _cleanup_free_ char *name = block_text(&device->thin, "dm/name");
    return uuid && text_starts_with(uuid, "LVM-") && thin_name_matches(name, id);
}

static GrpcStatus refuse_link(const char *link, Error *error)
{
    return grpc_say(error, GRPC_FAILED_PRECONDITION,
                    "%s leads to something other than its volume; restart the agent, which makes that link",
                    link);
}

GrpcStatus thin_device_open(const char *id, ThinDevice *device, Error *error)
{
    /* With O_PATH at first, since merely opening some character devices sets them off. */
    _cleanup_free_ char *link = thin_link_path(id);
    _cleanup_close_ int found = open(link, O_PATH | O_CLOEXEC);
    if (found < 0 && errno == ENOENT)
        return grpc_say(error, GRPC_NOT_FOUND,
                        "the volume %s is not available on this node, as %s leads nowhere; the agent may be "
                        "starting, else `localvol status` says why",
                        id, link);

    struct stat status;
    if (found < 0 || fstat(found, &status) < 0)
        return grpc_failed(error, "cannot follow %s", link);
    if (!S_ISBLK(status.st_mode))
        return refuse_link(link, error);
    device->fd = path_reopen(found, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (device->fd < 0)
        return grpc_failed(error, "cannot open %s", link);
    if (!thin_device_identify(status.st_rdev, id, device))
        return refuse_link(link, error);

    /* Mounts go by this name, because the programs that grow a filesystem look for it in the mount table. */
    if (stat(device->block.node, &status) < 0 || !S_ISBLK(status.st_mode) ||
        status.st_rdev != device->block.number)
        return grpc_say(error, GRPC_FAILED_PRECONDITION,
                        "%s is not the device that the kernel calls %s; mount the node's /dev at /dev",
                        device->block.node, device->block.name);
    return GRPC_OK;
}

void thin_device_close(ThinDevice *device)
{
    close_fd(&device->fd);
    block_clear(&device->block);
    block_clear(&device->thin);
}
