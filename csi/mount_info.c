#include "csi/mount_info.h"

#include <libmount.h>
#include <stdio.h>
#include <string.h>
#include <sys/sysmacros.h>

#include "common/text.h"
#include "discovery/path.h"

#define TABLE "/proc/self/mountinfo"
#define ATTEMPTS 3 /* before Linux 5.8, an unmount elsewhere can make a reader miss a line */

/* "36 35 253:4 / /mnt rw,noatime shared:1 - ext4 /dev/dm-4 rw,discard" */
enum {
    WORD_DEVICE = 2,
    WORD_ROOT,
    WORD_TARGET,
    WORD_OPTIONS
};

DEFINE_CLEANUP(FILE *, fclose)

/* 0 if the line is cut short. */
static dev_t filesystem_of(const TextList *words)
{
    const char *colon = words->count > WORD_OPTIONS ? strchr(words->items[WORD_DEVICE], ':') : NULL;
    if (!colon)
        return 0;
    return makedev((unsigned)strtoul(words->items[WORD_DEVICE], NULL, 10),
                   (unsigned)strtoul(colon + 1, NULL, 10));
}

static bool parse_line(const char *line, MountInfo *ret)
{
    _cleanup_(text_list_clear) TextList words = text_split(line, " ");
    const char *type = strstr(line, " - ");
    MountInfo info = {.filesystem = filesystem_of(&words)};
    if (!type || !info.filesystem ||
        mnt_optstr_get_flags(words.items[WORD_OPTIONS], &info.flags, mnt_get_builtin_optmap(MNT_LINUX_MAP)) <
            0)
        return false;

    type += strlen(" - ");
    snprintf(info.type, sizeof info.type, "%.*s", (int)strcspn(type, " "), type);
    info.whole = text_equal(words.items[WORD_ROOT], "/");
    info.deleted = strstr(words.items[WORD_ROOT], "//deleted") != NULL;
    info.filesystem_read_only = text_starts_with(words.items[words.count - 1], "ro");
    *ret = info;
    return true;
}

GrpcStatus mount_info_read(uint64_t mount_id, MountInfo *ret, Error *error)
{
    _cleanup_(fclosep) FILE *table = fopen(TABLE, "re");
    if (!table)
        return grpc_failed(error, "cannot read " TABLE);

    _cleanup_free_ char *line = NULL;
    size_t size = 0;
    for (unsigned attempt = 0; attempt < ATTEMPTS && fseek(table, 0, SEEK_SET) == 0; attempt++)
        while (getline(&line, &size, table) > 0)
            if (strtoull(line, NULL, 10) == mount_id && parse_line(line, ret))
                return GRPC_OK;
    return grpc_say(error, GRPC_ABORTED, "a mount left " TABLE " while it was being examined; try again");
}

GrpcStatus mount_info_list(dev_t filesystem, const char *name, TextList *paths, Error *error)
{
    _cleanup_(fclosep) FILE *table = fopen(TABLE, "re");
    if (!table)
        return grpc_failed(error, "cannot read " TABLE);

    _cleanup_free_ char *line = NULL;
    for (size_t size = 0; getline(&line, &size, table) > 0;) {
        _cleanup_(text_list_clear) TextList words = text_split(line, " ");
        if (filesystem_of(&words) != filesystem || !text_equal(path_name(words.items[WORD_ROOT]), name))
            continue;
        _cleanup_free_ char *path = must(mnt_unmangle(words.items[WORD_TARGET]));
        text_list_add(paths, path);
    }
    return GRPC_OK;
}
