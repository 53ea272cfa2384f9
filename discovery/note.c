#include "discovery/note.h"

#include <ctype.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

int note_read(int directory_fd, const char *name, Note *ret, Error *error)
{
    struct stat status;
    if (fstatat(directory_fd, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return errno == ENOENT ? 0 : error_set(error, errno, "cannot look for %s", name);
    if (!S_ISREG(status.st_mode))
        return 0;

    Note note = {0};
    _cleanup_close_ int fd = openat(directory_fd, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0 || read(fd, note.text, sizeof note.text - 1) < 0)
        return error_set(error, errno, "cannot read %s", name);
    *ret = note;
    return 1;
}

bool note_get(const Note *note, const char *key, uint64_t *ret)
{
    size_t length = strlen(key);
    for (const char *line = note->text, *end; (end = strchr(line, '\n')); line = end + 1) {
        if (strncmp(line, key, length) != 0 || line[length] != '=' ||
            !isdigit((unsigned char)line[length + 1]))
            continue;
        char *rest;
        uint64_t value = strtoull(line + length + 1, &rest, 10);
        if (rest != end || value > INT64_MAX)
            return false;
        *ret = value;
        return true;
    }
    return false;
}
