#include "discovery/path.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

#define LINK_LIMIT 40 /* the kernel's */

DEFINE_CLEANUP(DIR *, closedir)

static char *read_link(const char *path)
{
    char target[PATH_MAX];
    ssize_t length = readlink(path, target, sizeof target);
    return length < 0 ? NULL : xstrndup(target, (size_t)length);
}

static void replace(char **slot, char *text)
{
    free(*slot);
    *slot = text;
}

char *path_resolve(const char *path, PathVisitor *visit, void *userdata)
{
    char *done = path[0] == '/' ? NULL : getcwd(NULL, 0);
    if (!done)
        done = xstrdup("/");
    _cleanup_free_ char *pending = xstrdup(path);
    bool lost = false;
    unsigned links = 0;

    for (char *rest = pending; rest;) {
        const char *name = strsep(&rest, "/");
        if (!*name || text_equal(name, "."))
            continue;
        if (text_equal(name, "..")) {
            path_ascend(done);
            continue;
        }
        if (visit && !lost)
            visit(done, name, userdata);

        _cleanup_free_ char *next = path_join(done, name);
        _cleanup_free_ char *target = lost ? NULL : read_link(next);
        if (!target || ++links > LINK_LIMIT) {
            lost = lost || target || errno != EINVAL;
            replace(&done, take_ptr(&next));
            continue;
        }
        if (target[0] == '/')
            text_set(&done, "/");
        replace(&pending, path_join(target, rest ? rest : ""));
        rest = pending;
    }
    return done;
}

const char *path_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

bool path_ascend(char *path)
{
    char *slash = strrchr(path, '/');
    if (!slash || text_equal(path, "/"))
        return false;
    slash[slash == path] = '\0';
    return true;
}

int path_of_fd(int fd, char **ret, Error *error)
{
    char link[32];
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    char *path = read_link(link);
    if (!path)
        return error_set(error, errno, "cannot read %s", link);
    *ret = path;
    return 0;
}

int path_reopen(int fd, int flags)
{
    char link[32];
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    return open(link, (flags & ~O_NOFOLLOW) | O_CLOEXEC | O_NOCTTY);
}

int path_list(const char *directory, TextList *ret, Error *error)
{
    _cleanup_(closedirp) DIR *stream = opendir(directory);
    if (!stream && errno != ENOENT)
        return error_set(error, errno, "cannot open %s", directory);

    _cleanup_(text_list_clear) TextList names = {0};
    while (stream) {
        errno = 0;
        const struct dirent *entry = readdir(stream);
        if (!entry && errno != 0 && errno != ENOENT)
            return error_set(error, errno, "cannot read %s", directory);
        if (!entry)
            break;
        if (!text_equal(entry->d_name, ".") && !text_equal(entry->d_name, ".."))
            text_list_add(&names, entry->d_name);
    }
    *ret = names;
    names = (TextList){0};
    return 0;
}
