/* The text is "v1 UID GID MODE FLAGS", in decimal, decimal, octal and hex, and then " NAME=VALUE", both in
 * hex, for each extended attribute. ACLs are extended attributes. */
#include "cleaner/root_state.h"

#include <ctype.h>
#include <linux/fs.h>
#include <linux/limits.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#include "common/text.h"

#define TEXT_LIMIT ((size_t)64 * 1024) /* it has to fit in an annotation */
#define PROTECTING_FLAGS ((unsigned)(FS_IMMUTABLE_FL | FS_APPEND_FL))
/* What chattr can change. The other flags describe the layout on disk. */
#define SETTABLE_FLAGS \
    (PROTECTING_FLAGS | FS_SECRM_FL | FS_UNRM_FL | FS_COMPR_FL | FS_SYNC_FL | FS_NODUMP_FL | FS_NOATIME_FL | \
     FS_NOCOMP_FL | FS_JOURNAL_DATA_FL | FS_NOTAIL_FL | FS_DIRSYNC_FL | FS_TOPDIR_FL | FS_NOCOW_FL | \
     FS_DAX_FL | FS_PROJINHERIT_FL | FS_CASEFOLD_FL)

typedef struct Attribute {
    Buffer name;
    Buffer value;
} Attribute;

typedef struct RootState {
    unsigned uid, gid, mode, flags;
    Attribute *attributes;
    size_t count;
} RootState;

static void state_clear(RootState *state)
{
    for (size_t i = 0; i < state->count; i++) {
        buffer_clear(&state->attributes[i].name);
        buffer_clear(&state->attributes[i].value);
    }
    free(state->attributes);
}

static int flags_read(int fd, unsigned *ret)
{
    *ret = 0;
    if (ioctl(fd, FS_IOC_GETFLAGS, ret) < 0 && errno != ENOTTY && errno != EOPNOTSUPP && errno != EINVAL &&
        errno != ENOSYS)
        return -errno;
    return 0;
}

static int flags_change(int fd, unsigned mask, unsigned wanted)
{
    unsigned flags;
    int r = flags_read(fd, &flags);
    if (r < 0 || (flags & mask) == (wanted & mask))
        return r;
    flags = (flags & ~mask) | (wanted & mask);
    return ioctl(fd, FS_IOC_SETFLAGS, &flags) < 0 ? -errno : 0;
}

int inode_unprotect(int fd)
{
    return flags_change(fd, PROTECTING_FLAGS, 0);
}

/* Sorted, so that equal states have equal texts. */
static int list_attributes(int fd, TextList *names, Error *error)
{
    _cleanup_free_ char *list = must(malloc(XATTR_LIST_MAX));
    ssize_t length = flistxattr(fd, list, XATTR_LIST_MAX);
    if (length < 0 && errno != EOPNOTSUPP)
        return error_set(error, errno, "cannot list extended attributes");
    for (ssize_t at = 0; at < length; at += (ssize_t)strlen(list + at) + 1)
        if (!text_starts_with(list + at, "trusted.SGI_ACL_")) /* XFS lists each ACL under two names */
            text_list_add(names, list + at);
    text_list_sort(names);
    return 0;
}

static void append_hex(Buffer *text, char separator, const char *bytes, size_t length)
{
    buffer_append(text, &separator, 1);
    for (size_t i = 0; i < length; i++)
        buffer_printf(text, "%02x", (unsigned char)bytes[i]);
}

int root_state_capture(int root_fd, char **ret, Error *error)
{
    struct stat st;
    if (fstat(root_fd, &st) < 0)
        return error_set(error, errno, "cannot read the root directory's owner");
    unsigned flags;
    int r = flags_read(root_fd, &flags);
    if (r < 0)
        return error_set(error, r, "cannot read the root directory's flags");
    _cleanup_(text_list_clear) TextList names = {0};
    r = list_attributes(root_fd, &names, error);
    if (r < 0)
        return r;

    _cleanup_(buffer_clear) Buffer text = {0};
    _cleanup_free_ char *value = must(malloc(XATTR_SIZE_MAX));
    buffer_printf(&text, "v1 %u %u %o %x", st.st_uid, st.st_gid, st.st_mode & 07777, flags & SETTABLE_FLAGS);
    for (size_t i = 0; i < names.count; i++) {
        ssize_t length = fgetxattr(root_fd, names.items[i], value, XATTR_SIZE_MAX);
        if (length < 0)
            return error_set(error, errno, "cannot read the extended attribute %s", names.items[i]);
        append_hex(&text, ' ', names.items[i], strlen(names.items[i]));
        append_hex(&text, '=', value, (size_t)length);
        if (text.length > TEXT_LIMIT)
            return error_say(error, E2BIG, "the root directory has more than %zu KiB of extended attributes",
                             TEXT_LIMIT / 2048);
    }
    *ret = buffer_take(&text);
    return 0;
}

static bool parse_number(const char **cursor, int base, unsigned limit, unsigned *ret)
{
    if (**cursor != ' ' || !isxdigit((unsigned char)(*cursor)[1]))
        return false;
    char *end;
    unsigned long long number = strtoull(*cursor + 1, &end, base);
    if (end == *cursor + 1 || number > limit)
        return false;
    *cursor = end;
    *ret = (unsigned)number;
    return true;
}

static bool parse_hex(const char **cursor, char separator, Buffer *bytes)
{
    if (**cursor != separator)
        return false;
    const char *at = *cursor + 1;
    for (; isxdigit((unsigned char)at[0]) && isxdigit((unsigned char)at[1]); at += 2) {
        unsigned char byte = (unsigned char)strtoul((char[]){at[0], at[1], '\0'}, NULL, 16);
        buffer_append(bytes, &byte, 1);
    }
    *cursor = at;
    return true;
}

static int parse(const char *text, RootState *state, Error *error)
{
    bool valid = text_starts_with(text, "v1");
    const char *cursor = valid ? text + 2 : text;
    valid = valid && parse_number(&cursor, 10, UINT32_MAX - 1, &state->uid) &&
            parse_number(&cursor, 10, UINT32_MAX - 1, &state->gid) &&
            parse_number(&cursor, 8, 07777, &state->mode) &&
            parse_number(&cursor, 16, UINT32_MAX, &state->flags);
    while (valid && *cursor) {
        Attribute *attribute = ARRAY_APPEND(state->attributes, state->count);
        valid = parse_hex(&cursor, ' ', &attribute->name) && parse_hex(&cursor, '=', &attribute->value) &&
                attribute->name.data && strlen(attribute->name.data) == attribute->name.length;
    }
    if (!valid)
        return error_say(error, EINVAL,
                         "the recorded state of the root directory is damaged at character %td",
                         cursor - text + 1);
    return 0;
}

int root_state_check(const char *text, Error *error)
{
    _cleanup_(state_clear) RootState state = {0};
    return text ? parse(text, &state, error) : 0;
}

static bool is_unwanted(const char *name, const RootState *state)
{
    if (!state)
        return text_starts_with(name, "user.") || text_starts_with(name, "trusted.") ||
               text_starts_with(name, "system.posix_acl_");
    for (size_t i = 0; i < state->count; i++)
        if (text_equal(name, state->attributes[i].name.data))
            return false;
    return true;
}

static int drop_attributes(int fd, const RootState *state, Error *error)
{
    _cleanup_(text_list_clear) TextList names = {0};
    int r = list_attributes(fd, &names, error);
    if (r < 0)
        return r;
    for (size_t i = 0; i < names.count; i++) {
        const char *name = names.items[i];
        if (!is_unwanted(name, state) || fremovexattr(fd, name) == 0 || errno == ENODATA)
            continue;
        /* Where these exist, every file has one. */
        if (!text_equal(name, "security.selinux") && !text_equal(name, "system.nfs4_acl"))
            return error_set(error, errno, "cannot remove the extended attribute %s", name);
    }
    return 0;
}

static int set_attributes(int fd, const RootState *state, Error *error)
{
    _cleanup_free_ char *present = must(malloc(XATTR_SIZE_MAX));
    for (size_t i = 0; i < state->count; i++) {
        const char *name = state->attributes[i].name.data;
        const Buffer *value = &state->attributes[i].value;
        const char *bytes = value->data ? value->data : "";
        if (fgetxattr(fd, name, present, XATTR_SIZE_MAX) == (ssize_t)value->length &&
            memcmp(present, bytes, value->length) == 0)
            continue;
        if (fsetxattr(fd, name, bytes, value->length, 0) < 0)
            return error_set(error, errno, "cannot restore the extended attribute %s", name);
    }
    return 0;
}

static int set_owner_and_mode(int fd, const RootState *state, Error *error)
{
    struct stat st;
    if (fstat(fd, &st) < 0)
        return error_set(error, errno, "cannot read the owner");
    if ((st.st_uid != state->uid || st.st_gid != state->gid) && fchown(fd, state->uid, state->gid) < 0)
        return error_set(error, errno, "cannot restore the owner");
    if ((st.st_mode & 07777) != state->mode && fchmod(fd, state->mode) < 0)
        return error_set(error, errno, "cannot restore the mode");
    return 0;
}

int root_state_restore(int root_fd, const char *text, Error *error)
{
    _cleanup_(state_clear) RootState state = {0};
    int r = text ? parse(text, &state, error) : 0;
    if (r < 0)
        return r;
    r = inode_unprotect(root_fd);
    if (r < 0)
        return error_set(error, r, "cannot clear the immutable and append-only flags");
    r = drop_attributes(root_fd, text ? &state : NULL, error);
    if (r < 0 || !text)
        return r;

    /* A change of mode rewrites the ACL, so attributes come second. Flags may forbid both. */
    r = set_owner_and_mode(root_fd, &state, error);
    if (r >= 0)
        r = set_attributes(root_fd, &state, error);
    if (r < 0)
        return r;
    r = flags_change(root_fd, SETTABLE_FLAGS, state.flags);
    return r < 0 ? error_set(error, r, "cannot restore the flags") : 0;
}
