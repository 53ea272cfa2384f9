#include "csi/mount_info.h"

#include <libmount.h>
#include <stdio.h>
#include <string.h>
#include <sys/sysmacros.h>

#include "common/text.h"

#define TABLE "/proc/self/mountinfo"
#define ATTEMPTS 3 /* before Linux 5.8, an unmount elsewhere can make a reader miss a line */

enum {
    WORD_DEVICE = 2,
    WORD_ROOT,
    WORD_TARGET,
    WORD_OPTIONS
};

DEFINE_CLEANUP(FILE *, fclose)

/* "36 35 253:4 / /mnt rw,noatime shared:1 - ext4 /dev/dm-4 rw,discard" */
static bool parse_line(const char *line, MountInfo *ret)
{
    _cleanup_(text_list_clear) TextList words = text_split(line, " ");
    const char *type = strstr(line, " - ");
    char *colon = words.count > WORD_OPTIONS ? strchr(words.items[WORD_DEVICE], ':') : NULL;
    if (!type || !colon)
        return false;

    MountInfo info = {
        .filesystem = makedev((unsigned)strtoul(words.items[WORD_DEVICE], NULL, 10),
                              (unsigned)strtoul(colon + 1, NULL, 10)),
        .whole = text_equal(words.items[WORD_ROOT], "/"),
        .deleted = strstr(words.items[WORD_ROOT], "//deleted") != NULL,
        .filesystem_read_only = text_starts_with(words.items[words.count - 1], "ro"),
    };
    type += strlen(" - ");
    snprintf(info.type, sizeof info.type, "%.*s", (int)strcspn(type, " "), type);
    if (mnt_optstr_get_flags(words.items[WORD_OPTIONS], &info.flags, mnt_get_builtin_optmap(MNT_LINUX_MAP)) <
        0)
        return false;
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
