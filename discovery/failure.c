#include "discovery/failure.h"

#include <fcntl.h>
#include <string.h>
#include <sys/xattr.h>

#include "common/file.h"
#include "discovery/path.h"
#include "discovery/sysfs.h"

#define OPTIONS_LIMIT 65536

static Finding shut_down(const Mount *mount, const char *path)
{
    return finding_make(VERDICT_FILESYSTEM_FAILED, "the %s filesystem of %s has shut down", mount->type,
                        path);
}

/* The mount table has this option too, but signals no change, so a cached one lacks it. */
static bool is_emergency_read_only(const Block *device)
{
    _cleanup_free_ char *path = xasprintf("/proc/fs/ext4/%s/options", device->name);
    _cleanup_(buffer_clear) Buffer options = {0};
    return file_read(path, OPTIONS_LIMIT, &options, NULL) >= 0 && options.length > 0 &&
           strstr(options.data, "\nemergency_ro\n");
}

Finding failure_of_directory(int fd, const Mount *mount, const char *path)
{
    _cleanup_(block_clear) Block device = {0};
    if (!text_starts_with(mount->type, "ext") || block_from_number(mount->root.filesystem, &device, NULL) < 0)
        return (Finding){0};
    if (is_emergency_read_only(&device))
        return finding_make(VERDICT_FILESYSTEM_FAILED,
                            "the %s filesystem of %s stopped writing after an error", mount->type, path);

    /* Before Linux 6.15 no option tells of a shutdown, and a directory still opens and lists. */
    if (fgetxattr(fd, "user.localvol", NULL, 0) < 0 && errno == EIO)
        return shut_down(mount, path);
    return (Finding){0};
}

Finding failure_behind_path(Host *host, const char *path)
{
    /* Nothing can be looked up in it any more, but its mount point still opens as a path. */
    _cleanup_free_ char *nearest = path_resolve(path, NULL, NULL);
    _cleanup_close_ int fd = open(nearest, O_PATH | O_CLOEXEC);
    while (fd < 0 && path_ascend(nearest))
        fd = open(nearest, O_PATH | O_CLOEXEC);

    _cleanup_cached_ MountTable *table = NULL;
    _cleanup_free_ char *inner_path = NULL;
    _cleanup_(block_clear) Block device = {0};
    const Mount *mount;
    if (fd < 0 || mount_locate(host, fd, &table, &mount, &inner_path, NULL) < 0 ||
        block_from_number(mount->root.filesystem, &device, NULL) < 0)
        return (Finding){0};
    return shut_down(mount, path);
}
