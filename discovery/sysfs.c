#include "discovery/sysfs.h"

#include <ctype.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "common/file.h"
#include "discovery/cache.h"
#include "discovery/path.h"

#define ATTRIBUTE_LIMIT 65536
#define VPD_HEADER 4

/* Stand-ins for the disk sequence number of kernels before 5.15 must not collide with real ones. */
#define SEQUENCE_FROM_INODE (UINT64_C(1) << 63)

int block_from_path(const char *link, Block *ret, Error *error)
{
    _cleanup_(block_clear) Block block = {.directory = realpath(link, NULL)};
    if (!block.directory)
        return error_set(error, errno, "cannot find %s", link);
    block.name = path_name(block.directory);
    block.is_partition = block_has(&block, "partition");

    /* Sysfs writes "cciss/c0d0" as "cciss!c0d0". */
    block.node = path_join("/dev", block.name);
    for (char *mark; (mark = strchr(block.node, '!'));)
        *mark = '/';

    _cleanup_free_ char *number = NULL;
    int r = block_read(&block, "dev", &number, error);
    if (r < 0 && r != -ENODEV)
        return r;
    if (!number || !strchr(number, ':'))
        return error_say(error, ENOENT, "%s has no device number", link);
    block.number =
        makedev((unsigned)strtoul(number, NULL, 10), (unsigned)strtoul(strchr(number, ':') + 1, NULL, 10));

    *ret = block;
    block = (Block){0};
    return 0;
}

int block_from_number(dev_t number, Block *ret, Error *error)
{
    _cleanup_free_ char *link = xasprintf("/sys/dev/block/%u:%u", major(number), minor(number));
    return block_from_path(link, ret, error);
}

int block_from_name(const char *name, Block *ret, Error *error)
{
    _cleanup_free_ char *link = path_join("/sys/class/block", name);
    return block_from_path(link, ret, error);
}

int block_parent(const Block *partition, Block *ret, Error *error)
{
    _cleanup_free_ char *link = path_join(partition->directory, "..");
    return block_from_path(link, ret, error);
}

void block_clear(Block *block)
{
    free(block->directory);
    free(block->node);
    *block = (Block){0};
}

/* Drivers have several ways of saying that a device has no such identifier. */
static bool means_missing(int r)
{
    return r == -ENOENT || r == -ENXIO || r == -EINVAL || r == -EOPNOTSUPP || r == -ENODATA;
}

static int read_after(const Block *block, const char *attribute, size_t start, char **ret, Error *error)
{
    _cleanup_free_ char *path = path_join(block->directory, attribute);
    _cleanup_(buffer_clear) Buffer content = {0};
    int r = file_read(path, ATTRIBUTE_LIMIT, &content, error);
    if (r < 0 && !means_missing(r))
        return r;

    size_t end = content.length;
    for (size_t i = start; i < end; i++)
        if (content.data[i] == '\0')
            content.data[i] = ' ';
    while (start < end && isspace((unsigned char)content.data[start]))
        start++;
    while (start < end && isspace((unsigned char)content.data[end - 1]))
        end--;
    *ret = start < end ? xstrndup(content.data + start, end - start) : NULL;
    return *ret != NULL;
}

int block_read(const Block *block, const char *attribute, char **ret, Error *error)
{
    return read_after(block, attribute, 0, ret, error);
}

int block_read_scsi_serial(const Block *block, char **ret, Error *error)
{
    return read_after(block, "device/vpd_pg80", VPD_HEADER, ret, error);
}

int block_read_number(const Block *block, const char *attribute, uint64_t *ret, Error *error)
{
    _cleanup_free_ char *text = NULL;
    int r = block_read(block, attribute, &text, error);
    if (r < 0)
        return r;
    if (!text || !isdigit((unsigned char)text[0]))
        return error_say(error, ENOENT, "%s has no number in %s", block->directory, attribute);
    *ret = strtoull(text, NULL, 10);
    return 0;
}

char *block_text(const Block *block, const char *attribute)
{
    char *text = NULL;
    block_read(block, attribute, &text, NULL);
    return text;
}

bool block_flag(const Block *block, const char *attribute)
{
    _cleanup_free_ char *text = block_text(block, attribute);
    return text_equal(text, "1");
}

bool block_has(const Block *block, const char *attribute)
{
    _cleanup_free_ char *path = path_join(block->directory, attribute);
    return access(path, F_OK) == 0;
}

int block_list(const Block *block, const char *subdirectory, TextList *ret, Error *error)
{
    _cleanup_free_ char *path = path_join(block->directory, subdirectory);
    int r = path_list(path, ret, error);
    if (r >= 0)
        text_list_sort(ret);
    return r;
}

int block_related(const Block *block, const char *subdirectory, TextList *directories, Error *error)
{
    bool partitions = text_equal(subdirectory, BLOCK_PARTITIONS);
    _cleanup_(text_list_clear) TextList names = {0};
    if (!block_has(block, subdirectory))
        return error_set(error, ENOENT, "cannot read %s/%s", block->directory, subdirectory);

    int r = block_list(block, subdirectory, &names, error);
    for (size_t i = 0; r >= 0 && i < names.count; i++) {
        _cleanup_free_ char *mark = path_join(names.items[i], "partition");
        if (partitions && !block_has(block, mark))
            continue;
        _cleanup_free_ char *path = xasprintf("%s/%s/%s", block->directory, subdirectory, names.items[i]);
        _cleanup_(block_clear) Block other = {0};
        r = block_from_path(path, &other, error);
        if (r >= 0)
            text_list_add(directories, other.directory);
    }
    return r;
}

int block_sequence(const Block *block, uint64_t *ret, Error *error)
{
    int r = block_read_number(block, block->is_partition ? "../diskseq" : "diskseq", ret, error);
    if (r != -ENOENT)
        return r;

    /* Sysfs does not reuse inode numbers, and a loop device gets its subdirectory anew with each file. */
    _cleanup_free_ char *disk = path_join(block->directory, block->is_partition ? ".." : ".");
    _cleanup_free_ char *loop = path_join(disk, "loop");
    struct stat status;
    if (stat(loop, &status) < 0 && stat(disk, &status) < 0)
        return error_set(error, errno, "cannot find %s", block->directory);
    *ret = SEQUENCE_FROM_INODE | status.st_ino;
    return 0;
}

static int open_node(const Block *block, const char *path, int flags, Error *error)
{
    _cleanup_close_ int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC | flags);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0)
        return error_set(error, errno, "cannot open %s", block->node);
    if (!S_ISBLK(status.st_mode) || status.st_rdev != block->number)
        return error_say(error, ESTALE, "%s is not the device that the kernel calls %s", block->node,
                         block->name);
    return take_fd(&fd);
}

int block_open(const Host *host, const Block *block, int flags, Error *error)
{
    int fd = open_node(block, block->node, flags, error);
    if (fd != -ENOENT && fd != -ESTALE)
        return fd;
    _cleanup_free_ char *path = xasprintf("%s/root%s", host_process(host, VIEW_NODE), block->node);
    int other = open_node(block, path, flags, NULL);
    return other >= 0 ? other : fd;
}
