#include "discovery/zfs.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "common/text.h"

#define CONTROL_NAME ".zfs"
#define CONTROL_INODE UINT64_C(0xffffffffffff) /* ZFSCTL_INO_ROOT */

DEFINE_CLEANUP(DIR *, closedir)

bool zfs_is_control_directory(int parent_fd, const char *name)
{
    struct statx status;
    return text_equal(name, CONTROL_NAME) &&
           statx(parent_fd, name, AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT, STATX_INO, &status) == 0 &&
           status.stx_ino == CONTROL_INODE;
}

Finding zfs_check_snapshots(int root_fd, const char *path)
{
    if (!zfs_is_control_directory(root_fd, CONTROL_NAME))
        return (Finding){0};

    _cleanup_close_ int fd = openat(root_fd, CONTROL_NAME "/snapshot", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    _cleanup_(closedirp) DIR *stream = fd < 0 ? NULL : fdopendir(fd);
    if (stream)
        take_fd(&fd);
    for (const struct dirent *entry; stream && (errno = 0, entry = readdir(stream));) {
        if (text_equal(entry->d_name, ".") || text_equal(entry->d_name, ".."))
            continue;
        _cleanup_free_ char *printable = text_printable(entry->d_name);
        return finding_make(VERDICT_SNAPSHOTS, "a tenant of %s could read its ZFS snapshots, such as \"%s\"",
                            path, printable);
    }
    if (errno == 0 || errno == ENOENT) /* snapdir=disabled */
        return (Finding){0};
    Error error;
    error_format(&error, errno, true, "cannot list the ZFS snapshots of %s", path);
    return finding_unreadable(&error);
}
