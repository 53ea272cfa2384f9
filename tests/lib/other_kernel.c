/* Preloaded into `localvol csi`, this plays a kernel with no open_tree(), and with a device mapper whose
 * every device is a thin pool. Its status is the text of /dev/mapper/control, which the test makes as a plain
 * file. */
#include <errno.h>
#include <linux/dm-ioctl.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define STATUS_LIMIT 256

/* The service makes only the new mount calls in this way. */
long syscall(long number, ...)
{
    errno = ENOSYS;
    return -1;
}

int ioctl(int fd, unsigned long command, ...)
{
    if (command != DM_TABLE_STATUS) {
        errno = ENOTTY;
        return -1;
    }
    va_list arguments;
    va_start(arguments, command);
    struct dm_ioctl *request = va_arg(arguments, struct dm_ioctl *);
    va_end(arguments);

    struct dm_target_spec *target = (void *)((char *)request + request->data_start);
    request->target_count = 1;
    snprintf(target->target_type, sizeof target->target_type, "thin-pool");
    return read(fd, target + 1, STATUS_LIMIT) < 0 ? -1 : 0;
}
