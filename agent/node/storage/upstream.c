#include "agent/node/storage/upstream.h"

#include <dirent.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/file.h"

#define ENVIRONMENT_LIMIT ((size_t)4 << 20)

DEFINE_CLEANUP(DIR *, closedir)

static bool read_field(const char *process, const char *name, size_t limit, Buffer *ret)
{
    _cleanup_free_ char *path = path_join(process, name);
    return file_read(path, limit, ret, NULL) >= 0;
}

/* We answer to upstream's name as well, through a link. In another container that leads to another file. */
static bool is_this_program(const char *process)
{
    _cleanup_free_ char *path = path_join(process, "exe");
    char target[PATH_MAX] = {0};
    const char *name = readlink(path, target, sizeof target - 1) > 0 ? strrchr(target, '/') : NULL;
    if (name && text_equal(name + 1, PACKAGE_NAME))
        return true;

    struct stat theirs;
    struct stat ours;
    return stat(path, &theirs) == 0 && stat("/proc/self/exe", &ours) == 0 && theirs.st_dev == ours.st_dev &&
           theirs.st_ino == ours.st_ino;
}

static bool is_upstream(const char *process, const char *node_setting)
{
    _cleanup_(buffer_clear) Buffer name = {0};
    _cleanup_(buffer_clear) Buffer environment = {0};

    /* The kernel keeps 15 characters of "local-provisioner" or "local-volume-provisioner". */
    if (!read_field(process, "comm", 64, &name) ||
        (!text_equal(name.data, "local-provision\n") && !text_equal(name.data, "local-volume-pr\n")))
        return false;
    if (is_this_program(process) || !read_field(process, "environ", ENVIRONMENT_LIMIT, &environment))
        return false;

    for (size_t at = 0; at < environment.length; at += strlen(environment.data + at) + 1)
        if (text_equal(environment.data + at, node_setting))
            return true;
    return false;
}

pid_t upstream_find_process(const char *proc_dir, const char *node_name)
{
    _cleanup_(closedirp) DIR *directory = opendir(proc_dir);
    _cleanup_free_ char *node_setting = xasprintf("MY_NODE_NAME=%s", node_name);

    for (const struct dirent *entry; directory && (entry = readdir(directory));) {
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
        _cleanup_free_ char *process = pid > 0 ? path_join(proc_dir, entry->d_name) : NULL;
        if (process && is_upstream(process, node_setting))
            return pid;
    }
    return 0;
}
