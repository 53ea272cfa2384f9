/* The text is "v2 UID GID MODE FLAGS TRAITS XFLAGS EXTSIZE COWEXTSIZE PROJECT GENERATION", with the mode in
 * octal, the three after it in hex and the rest in decimal, and then " NAME=VALUE", both in hex, for each
 * extended attribute. ACLs are extended attributes. "v1" has no numbers after FLAGS. */
#include "cleaner/root_state.h"

#include <ctype.h>
#include <fcntl.h>
#include <linux/fs.h>
#include <linux/limits.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#include "cleaner/subvolume.h"
#include "cleaner/xattr_names.h"
#include "common/text.h"

#define TEXT_LIMIT ((size_t)64 * 1024) /* it has to fit in an annotation */
#define PROTECTING_FLAGS ((unsigned)(FS_IMMUTABLE_FL | FS_APPEND_FL))
/* What chattr can change. The other flags describe the layout on disk. */
#define SETTABLE_FLAGS \
    (PROTECTING_FLAGS | FS_SECRM_FL | FS_UNRM_FL | FS_COMPR_FL | FS_SYNC_FL | FS_NODUMP_FL | FS_NOATIME_FL | \
     FS_NOCOMP_FL | FS_JOURNAL_DATA_FL | FS_NOTAIL_FL | FS_DIRSYNC_FL | FS_TOPDIR_FL | FS_NOCOW_FL | \
     FS_DAX_FL | FS_PROJINHERIT_FL | FS_CASEFOLD_FL)

/* What FS_IOC_FSSETXATTR can change on a directory. The second kind says where and how files are stored. */
#define HINT_XFLAGS \
    ((unsigned)(FS_XFLAG_NOSYMLINKS | FS_XFLAG_EXTSZINHERIT | FS_XFLAG_COWEXTSIZE | FS_XFLAG_NODEFRAG | \
                FS_XFLAG_FILESTREAM))
#define PLACING_XFLAGS ((unsigned)(FS_XFLAG_PROJINHERIT | FS_XFLAG_RTINHERIT | FS_XFLAG_DAX))

/* From OpenZFS. An owner can set readonly, hidden, system, nounlink, reparse, offline and sparse. */
#define ZFS_GET_DOS_FLAGS _IOR(0x83, 1, uint64_t)
#define ZFS_SET_DOS_FLAGS _IOW(0x83, 2, uint64_t)
#define ZFS_OWNER_FLAGS (UINT64_C(0x3827) << 32)

/* The bits of TRAITS. */
enum {
    TRAIT_LOST_AND_FOUND = 1 << 0,
    TRAIT_READ_ONLY = 1 << 1,
    TRAIT_ENCRYPTED = 1 << 2,
    TRAIT_EXTENTS = 1 << 3,
};

typedef struct Attribute {
    Buffer name;
    Buffer value;
} Attribute;

typedef struct RootState {
    unsigned uid, gid, mode, flags;
    bool complete; /* the next line is on record */
    unsigned traits, xflags, extent_size, cow_extent_size, project, generation;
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

static bool is_unsupported(int code)
{
    return code == ENOTTY || code == EOPNOTSUPP || code == EINVAL || code == ENOSYS;
}

static int flags_read(int fd, unsigned *ret)
{
    *ret = 0;
    return ioctl(fd, FS_IOC_GETFLAGS, ret) < 0 && !is_unsupported(errno) ? -errno : 0;
}

static int fsxattr_read(int fd, struct fsxattr *ret)
{
    *ret = (struct fsxattr){0};
    return ioctl(fd, FS_IOC_FSGETXATTR, ret) < 0 && !is_unsupported(errno) ? -errno : 0;
}

/* 0 where there is none. The kernel writes an int, though the request says long. */
static unsigned generation_read(int fd)
{
    unsigned generation[2] = {0};
    return ioctl(fd, FS_IOC_GETVERSION, generation) < 0 ? 0 : generation[0];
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
    int r = flags_change(fd, PROTECTING_FLAGS, 0);
    uint64_t zfs = 0;
    if (r < 0 || ioctl(fd, ZFS_GET_DOS_FLAGS, &zfs) < 0 || !(zfs & ZFS_OWNER_FLAGS))
        return r;
    zfs &= ~ZFS_OWNER_FLAGS;
    return ioctl(fd, ZFS_SET_DOS_FLAGS, &zfs) < 0 ? -errno : 0;
}

bool inode_is_encrypted(int fd)
{
    unsigned flags;
    return flags_read(fd, &flags) >= 0 && (flags & FS_ENCRYPT_FL);
}

bool root_has_lost_and_found(int root_fd)
{
    struct statx st;
    return statx(root_fd, LOST_AND_FOUND, AT_SYMLINK_NOFOLLOW, STATX_TYPE, &st) == 0 &&
           S_ISDIR(st.stx_mode) && !(st.stx_attributes & STATX_ATTR_ENCRYPTED);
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
    struct fsxattr fsx;
    int r = flags_read(root_fd, &flags);
    if (r >= 0)
        r = fsxattr_read(root_fd, &fsx);
    if (r < 0)
        return error_set(error, r, "cannot read the root directory's flags");
    _cleanup_(text_list_clear) TextList names = {0};
    r = list_attributes(root_fd, &names, error);
    if (r < 0)
        return r;

    _cleanup_(buffer_clear) Buffer text = {0};
    _cleanup_free_ char *value = must(malloc(XATTR_SIZE_MAX));
    unsigned traits = (root_has_lost_and_found(root_fd) ? TRAIT_LOST_AND_FOUND : 0) |
                      (subvolume_is_read_only(root_fd) ? TRAIT_READ_ONLY : 0) |
                      (flags & FS_ENCRYPT_FL ? TRAIT_ENCRYPTED : 0) |
                      (flags & FS_EXTENT_FL ? TRAIT_EXTENTS : 0);
    buffer_printf(&text, "v2 %u %u %o %x %x %x %u %u %u %u", st.st_uid, st.st_gid, st.st_mode & 07777,
                  flags & SETTABLE_FLAGS, traits, fsx.fsx_xflags & (HINT_XFLAGS | PLACING_XFLAGS),
                  fsx.fsx_extsize, fsx.fsx_cowextsize, fsx.fsx_projid, generation_read(root_fd));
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
    state->complete = text_starts_with(text, "v2");
    bool valid = state->complete || text_starts_with(text, "v1");
    const char *cursor = valid ? text + 2 : text;
    valid = valid && parse_number(&cursor, 10, UINT32_MAX - 1, &state->uid) &&
            parse_number(&cursor, 10, UINT32_MAX - 1, &state->gid) &&
            parse_number(&cursor, 8, 07777, &state->mode) &&
            parse_number(&cursor, 16, UINT32_MAX, &state->flags);
    if (valid && state->complete)
        valid = parse_number(&cursor, 16, UINT32_MAX, &state->traits) &&
                parse_number(&cursor, 16, UINT32_MAX, &state->xflags) &&
                parse_number(&cursor, 10, UINT32_MAX, &state->extent_size) &&
                parse_number(&cursor, 10, UINT32_MAX, &state->cow_extent_size) &&
                parse_number(&cursor, 10, UINT32_MAX, &state->project) &&
                parse_number(&cursor, 10, UINT32_MAX, &state->generation);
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

RootTraits root_state_traits(const char *text)
{
    _cleanup_(state_clear) RootState state = {0};
    if (!text || parse(text, &state, NULL) < 0)
        return (RootTraits){0};
    return (RootTraits){
        .known = state.complete,
        .lost_and_found = state.traits & TRAIT_LOST_AND_FOUND,
        .read_only = state.traits & TRAIT_READ_ONLY,
        .encrypted = state.traits & TRAIT_ENCRYPTED,
    };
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

static int drop_listed(int fd, const TextList *names, const RootState *state, Error *error)
{
    for (size_t i = 0; i < names->count; i++) {
        const char *name = names->items[i];
        if (!is_unwanted(name, state) || fremovexattr(fd, name) == 0 || errno == ENODATA)
            continue;
        /* Where these exist, every file has one. */
        if (!text_equal(name, "security.selinux") && !text_equal(name, "system.nfs4_acl"))
            return error_set(error, errno, "cannot remove the extended attribute %s", name);
    }
    return 0;
}

static int drop_attributes(int fd, const RootState *state, Error *error)
{
    _cleanup_(text_list_clear) TextList names = {0};
    if (flistxattr(fd, NULL, 0) > XATTR_LIST_MAX) {
        int r = xattr_list_user_names(fd, &names);
        if (r < 0)
            return error_set(error, r, "cannot list extended attributes");
        r = drop_listed(fd, &names, state, error);
        if (r < 0)
            return r;
        text_list_clear(&names);
    }
    int r = list_attributes(fd, &names, error);
    return r < 0 ? r : drop_listed(fd, &names, state, error);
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

/* In two steps, since btrfs refuses to go from compression straight to nodatacow, or back. */
static int set_flags(int fd, const RootState *state, Error *error)
{
    unsigned wanted = state->flags & ~PROTECTING_FLAGS;
    int r = flags_change(fd, SETTABLE_FLAGS & ~wanted, 0);
    if (r >= 0)
        r = flags_change(fd, SETTABLE_FLAGS, wanted);
    if (r < 0)
        return error_set(error, r, "cannot restore the flags");

    /* Only ext4 lets these two be changed, and not with every set of features. */
    if (state->traits & TRAIT_EXTENTS)
        (void)flags_change(fd, FS_EXTENT_FL, FS_EXTENT_FL);
    if (state->complete && generation_read(fd) != state->generation)
        (void)ioctl(fd, FS_IOC_SETVERSION, (unsigned[2]){state->generation});
    return 0;
}

/* With no record of them the hints go. A project that is inherited stays, as it may be the operator's quota.
 */
static int set_fsxattr(int fd, const RootState *state, Error *error)
{
    struct fsxattr present;
    int r = fsxattr_read(fd, &present);
    if (r < 0)
        return error_set(error, r, "cannot read the project and the extent size hints");

    unsigned mask = HINT_XFLAGS | (state->complete ? PLACING_XFLAGS : 0);
    struct fsxattr wanted = present;
    wanted.fsx_xflags = (present.fsx_xflags & ~mask) | (state->xflags & mask);
    wanted.fsx_extsize = state->extent_size;
    wanted.fsx_cowextsize = state->cow_extent_size;
    if (state->complete || !(present.fsx_xflags & FS_XFLAG_PROJINHERIT))
        wanted.fsx_projid = state->project;
    if (memcmp(&wanted, &present, sizeof wanted) != 0 && ioctl(fd, FS_IOC_FSSETXATTR, &wanted) < 0)
        return error_set(error, errno, "cannot restore the project and the extent size hints");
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
    r = subvolume_forget_received(root_fd);
    if (r < 0)
        return error_set(error, r, "cannot clear the subvolume's received UUID");

    /* On btrfs a change of flags rewrites the compression attribute, and a change of mode rewrites the ACL
     * anywhere. So attributes come after both, and the flags that would forbid all this come last. */
    r = text ? set_flags(root_fd, &state, error) : 0;
    if (r >= 0)
        r = set_fsxattr(root_fd, &state, error);
    if (r >= 0)
        r = drop_attributes(root_fd, text ? &state : NULL, error);
    if (r < 0 || !text)
        return r;
    r = set_owner_and_mode(root_fd, &state, error);
    if (r >= 0)
        r = set_attributes(root_fd, &state, error);
    if (r < 0)
        return r;
    r = flags_change(root_fd, SETTABLE_FLAGS, state.flags);
    return r < 0 ? error_set(error, r, "cannot restore the flags") : 0;
}
