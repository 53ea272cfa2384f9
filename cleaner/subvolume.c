#include "cleaner/subvolume.h"

#include <errno.h>
#include <linux/btrfs.h>
#include <stdint.h>
#include <string.h>
#include <sys/ioctl.h>

/* btrfs answers this only for the top directory of a subvolume. */
static bool read_flags(int fd, uint64_t *ret)
{
    *ret = 0;
    return ioctl(fd, BTRFS_IOC_SUBVOL_GETFLAGS, ret) == 0;
}

bool subvolume_is_read_only(int fd)
{
    uint64_t flags;
    return read_flags(fd, &flags) && (flags & BTRFS_SUBVOL_RDONLY);
}

int subvolume_make_writable(int fd)
{
    uint64_t flags;
    if (!read_flags(fd, &flags) || !(flags & BTRFS_SUBVOL_RDONLY))
        return 0;
    flags &= ~(uint64_t)BTRFS_SUBVOL_RDONLY;
    return ioctl(fd, BTRFS_IOC_SUBVOL_SETFLAGS, &flags) < 0 ? -errno : 0;
}

int subvolume_forget_received(int fd)
{
    uint64_t flags;
    if (!read_flags(fd, &flags) || (flags & BTRFS_SUBVOL_RDONLY))
        return 0;
    struct btrfs_ioctl_get_subvol_info_args info = {0};
    struct btrfs_ioctl_received_subvol_args none = {0};
    if (ioctl(fd, BTRFS_IOC_GET_SUBVOL_INFO, &info) == 0 &&
        memcmp(info.received_uuid, none.uuid, sizeof none.uuid) == 0 &&
        (info.stransid | info.stime.sec | info.stime.nsec) == 0)
        return 0;
    return ioctl(fd, BTRFS_IOC_SET_RECEIVED_SUBVOL, &none) < 0 ? -errno : 0;
}
