/* All volumes share one file, in which each text of an identity names a byte. Locks on an open file
 * description are inherited like flock()'s, but one descriptor can hold several, and looking takes none. */
#include "cleaner/lock.h"

#include <fcntl.h>
#include <string.h>

#include "common/file.h"

#define LOCK_FILE "volumes.lock"

static Finding visit_bytes(int fd, int command, const char *path, const Identity *identity)
{
    /* Disks that share a serial must not wait for each other, yet each excludes its former strong self. */
    short lasting = identity->weak && identity->attachment ? F_RDLCK : F_WRLCK;
    const struct {
        const char *text;
        short type;
    } bytes[] = {
        {identity->primary, lasting},
        {identity->secondary, lasting},
        {identity->attachment, F_WRLCK},
    };
    if (!identity->primary && !identity->secondary && !identity->attachment)
        return finding_make(VERDICT_UNREADABLE, "storage with no identity cannot be locked");

    for (size_t i = 0; i < ARRAY_SIZE(bytes); i++) {
        if (!bytes[i].text)
            continue;
        struct flock range = {
            .l_type = bytes[i].type,
            .l_whence = SEEK_SET,
            .l_start = (off_t)(text_digest(bytes[i].text) >> 2),
            .l_len = 1,
        };
        int r = fcntl(fd, command, &range);
        if (r < 0 && errno != EAGAIN && errno != EACCES)
            return finding_make(VERDICT_UNREADABLE, "cannot lock %s: %s", path, strerror(errno));
        if (r < 0 || (command == F_OFD_GETLK && range.l_type != F_UNLCK))
            return finding_make(VERDICT_CLEANER_RUNNING,
                                "a wipe, or a process that a cleaner command started, still holds %s", path);
    }
    return (Finding){0};
}

int volume_lock_take(const char *lock_dir, const Identity *identity, Finding *ret_finding)
{
    Error error;
    if (directory_create(lock_dir, 0700, &error) < 0) {
        *ret_finding = finding_make(VERDICT_UNREADABLE, "%s", error.message);
        return -1;
    }
    _cleanup_free_ char *path = path_join(lock_dir, LOCK_FILE);
    _cleanup_close_ int fd = open(path, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (fd < 0) {
        *ret_finding = finding_make(VERDICT_UNREADABLE, "cannot open %s: %s", path, strerror(errno));
        return -1;
    }
    *ret_finding = visit_bytes(fd, F_OFD_SETLK, path, identity);
    return ret_finding->verdict == VERDICT_OK ? take_fd(&fd) : -1;
}

Finding volume_lock_check(const char *lock_dir, const Identity *identity)
{
    _cleanup_free_ char *path = path_join(lock_dir, LOCK_FILE);
    _cleanup_close_ int fd = open(path, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0 && errno == ENOENT)
        return (Finding){0};
    if (fd < 0)
        return finding_make(VERDICT_UNREADABLE, "cannot open %s: %s", path, strerror(errno));
    return visit_bytes(fd, F_OFD_GETLK, path, identity);
}
