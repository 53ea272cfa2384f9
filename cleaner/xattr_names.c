#include "cleaner/xattr_names.h"

#include <endian.h>
#include <errno.h>
#include <linux/btrfs.h>
#include <linux/btrfs_tree.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#define LISTING_SIZE ((size_t)64 * 1024) /* the most that XFS takes, and the largest item of btrfs */

/* XFS_IOC_FD_TO_HANDLE and XFS_IOC_ATTRLIST_BY_HANDLE, whose header comes only with xfsprogs. */
typedef struct XfsHandleRequest {
    uint32_t fd;
    void *path;
    uint32_t open_flags;
    void *given;
    uint32_t given_length;
    void *returned;
    uint32_t *returned_length;
} XfsHandleRequest;

typedef struct XfsListRequest {
    XfsHandleRequest handle;
    uint32_t cursor[4];
    uint32_t namespace; /* 0 for user. */
    uint32_t size;
    void *listing;
} XfsListRequest;

typedef struct XfsListing {
    int32_t count;
    int32_t more;
    int32_t offsets[]; /* of a value's length, which its name follows */
} XfsListing;

#define GET_XFS_HANDLE _IOWR('X', 106, XfsHandleRequest)
#define LIST_XFS_ATTRIBUTES _IOW('X', 122, XfsListRequest)

static int list_on_xfs(int fd, TextList *names)
{
    uint64_t handle[8] = {0};
    uint32_t length = 0;
    XfsHandleRequest lookup = {.fd = (uint32_t)fd, .returned = handle, .returned_length = &length};
    if (ioctl(fd, GET_XFS_HANDLE, &lookup) < 0)
        return -errno;

    _cleanup_free_ XfsListing *listing = xcalloc(1, LISTING_SIZE);
    XfsListRequest request = {
        .handle = {.given = handle, .given_length = length}, .size = LISTING_SIZE, .listing = listing};
    do {
        if (ioctl(fd, LIST_XFS_ATTRIBUTES, &request) < 0)
            return -errno;
        for (int32_t i = 0; i < listing->count; i++) {
            _cleanup_free_ char *name =
                xasprintf("user.%s", (const char *)listing + listing->offsets[i] + sizeof(uint32_t));
            text_list_add(names, name);
        }
    } while (listing->more);
    return 0;
}

/* Names with the same hash share an item. */
static void add_btrfs_item(const char *item, size_t length, TextList *names)
{
    struct btrfs_dir_item entry;
    for (size_t at = 0; at + sizeof entry <= length;) {
        memcpy(&entry, item + at, sizeof entry);
        at += sizeof entry;
        _cleanup_free_ char *name = xstrndup(item + at, le16toh(entry.name_len));
        if (text_starts_with(name, "user."))
            text_list_add(names, name);
        at += (size_t)le16toh(entry.name_len) + le16toh(entry.data_len);
    }
}

static int list_on_btrfs(int fd, uint64_t inode, TextList *names)
{
    _cleanup_free_ struct btrfs_ioctl_search_args_v2 *search = xcalloc(1, sizeof *search + 2 * LISTING_SIZE);
    for (uint64_t from = 0;;) {
        search->buf_size = 2 * LISTING_SIZE;
        search->key = (struct btrfs_ioctl_search_key){
            .min_objectid = inode,
            .max_objectid = inode,
            .min_type = BTRFS_XATTR_ITEM_KEY,
            .max_type = BTRFS_XATTR_ITEM_KEY,
            .min_offset = from,
            .max_offset = UINT64_MAX,
            .max_transid = UINT64_MAX,
            .nr_items = UINT32_MAX,
        };
        if (ioctl(fd, BTRFS_IOC_TREE_SEARCH_V2, search) < 0)
            return -errno;
        if (search->key.nr_items == 0)
            return 0;

        const char *at = (const char *)search->buf;
        for (uint32_t i = 0; i < search->key.nr_items; i++) {
            struct btrfs_ioctl_search_header header;
            memcpy(&header, at, sizeof header);
            add_btrfs_item(at + sizeof header, header.len, names);
            at += sizeof header + header.len;
            from = header.offset + 1;
        }
    }
}

int xattr_list_user_names(int directory_fd, TextList *names)
{
    struct statfs fs;
    struct stat st;
    if (fstatfs(directory_fd, &fs) < 0 || fstat(directory_fd, &st) < 0)
        return -errno;
    if ((uint32_t)fs.f_type == BTRFS_SUPER_MAGIC)
        return list_on_btrfs(directory_fd, st.st_ino, names);
    return fs.f_type == XFS_SUPER_MAGIC ? list_on_xfs(directory_fd, names) : -E2BIG;
}
