#include "cleaner/sysfs.h"

#include <dirent.h>
#include <string.h>
#include <sys/sysmacros.h>

#include "common/file.h"

DEFINE_CLEANUP(DIR *, closedir)

char *blockdir_of(dev_t number)
{
    return xasprintf("/sys/dev/block/%u:%u", major(number), minor(number));
}

bool blockdir_has(const char *directory, const char *name)
{
    _cleanup_free_ char *path = path_join(directory, name);
    return access(path, F_OK) == 0;
}

char *blockdir_text(const char *directory, const char *name)
{
    _cleanup_free_ char *path = path_join(directory, name);
    _cleanup_(buffer_clear) Buffer text = {0};
    if (file_read(path, 4096, &text, NULL) < 0)
        return NULL;
    return xstrndup(text.data, strcspn(text.data, "\n"));
}

int blockdir_number(const char *directory, const char *name, uint64_t *ret)
{
    _cleanup_free_ char *text = blockdir_text(directory, name);
    if (!text)
        return -ENOENT;
    char *end;
    uint64_t number = strtoull(text, &end, 10);
    if (end == text || *end)
        return -EINVAL;
    *ret = number;
    return 0;
}

int blockdir_device_number(const char *directory, dev_t *ret)
{
    _cleanup_free_ char *text = blockdir_text(directory, "dev");
    const char *colon = text ? strchr(text, ':') : NULL;
    if (!colon)
        return -ENODEV;
    *ret = makedev((unsigned)strtoul(text, NULL, 10), (unsigned)strtoul(colon + 1, NULL, 10));
    return 0;
}

static int list_devices(const char *directory, bool partitions, TextList *list)
{
    _cleanup_(closedirp) DIR *stream = opendir(directory);
    if (!stream)
        return -errno;
    for (;;) {
        errno = 0;
        const struct dirent *entry = readdir(stream);
        if (!entry)
            return -errno;
        if (entry->d_name[0] == '.' || (partitions && entry->d_type != DT_DIR))
            continue;
        _cleanup_free_ char *path = path_join(directory, entry->d_name);
        if (partitions && !blockdir_has(path, "partition"))
            continue;
        _cleanup_free_ char *resolved = realpath(path, NULL);
        if (!resolved)
            return -errno;
        text_list_add(list, resolved);
    }
}

int blockdir_partitions(const char *directory, TextList *list)
{
    return list_devices(directory, true, list);
}

int blockdir_relatives(const char *directory, const char *relation, TextList *list)
{
    _cleanup_free_ char *path = path_join(directory, relation);
    return list_devices(path, false, list);
}
