#include "discovery/loop.h"

#include <inttypes.h>
#include <linux/loop.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include "discovery/mounts.h"
#include "discovery/path.h"

bool block_is_loop(const Block *block)
{
    return !block->is_partition && text_starts_with(block->name, "loop");
}

static void set_backing_key(Loop *loop)
{
    if (loop->backing_device)
        snprintf(loop->backing_key, sizeof loop->backing_key, "%jx", (uintmax_t)loop->backing_device);
    else
        snprintf(loop->backing_key, sizeof loop->backing_key, "%jx/%" PRIx64, (uintmax_t)loop->file_device,
                 loop->file_inode);
}

static Loop loop_by_path(const Block *block)
{
    char *file = block_text(block, "loop/backing_file");
    return (Loop){.node = xstrdup(block->node),
                  .number = block->number,
                  .file = file ? file : xstrdup(""),
                  .unplaced = true};
}

/* For a device that cannot be opened. The path is most likely one of the node's, as the kubelet's are. */
static Loop loop_from_sysfs(const Host *host, const Block *block)
{
    Loop loop = loop_by_path(block);
    block_read_number(block, "loop/offset", &loop.offset, NULL);
    block_read_number(block, "loop/sizelimit", &loop.size_limit, NULL);

    static const MountView views[] = {VIEW_NODE, VIEW_OWN};
    for (size_t i = 0; loop.unplaced && i < ARRAY_SIZE(views); i++) {
        _cleanup_close_ int fd = mount_view_open(host, views[i], loop.file);
        struct stat status;
        if (fd < 0 || fstat(fd, &status) < 0 || !(S_ISREG(status.st_mode) || S_ISBLK(status.st_mode)))
            continue;
        loop.file_device = status.st_dev;
        loop.file_inode = status.st_ino;
        loop.backing_device = status.st_rdev;
        loop.unplaced = false;
        set_backing_key(&loop);
    }
    return loop;
}

int loop_read(const Host *host, const Block *block, Loop *ret, Error *error)
{
    if (!block_has(block, "loop"))
        return 0;

    /* Sysfs has only a path, and the kubelet's leads nowhere in a container. */
    struct loop_info64 status;
    _cleanup_close_ int fd = block_open(host, block, 0, NULL);
    if (fd == -ENXIO || (fd < 0 && !block_has(block, "loop")))
        return 0;
    if (fd < 0) {
        *ret = loop_from_sysfs(host, block);
        return 1;
    }
    if (ioctl(fd, LOOP_GET_STATUS64, &status) < 0)
        return errno == ENXIO ? 0 : error_set(error, errno, "cannot ask %s what backs it", block->node);

    char *file = block_text(block, "loop/backing_file");
    *ret = (Loop){
        .node = xstrdup(block->node),
        .number = block->number,
        .file = file ? file : xstrdup(""),
        .file_device = status.lo_device,
        .file_inode = status.lo_inode,
        .backing_device = status.lo_rdevice,
        .offset = status.lo_offset,
        .size_limit = status.lo_sizelimit,
    };
    set_backing_key(ret);
    return 1;
}

void loop_clear(Loop *loop)
{
    free(loop->node);
    free(loop->file);
    *loop = (Loop){0};
}

int loop_open_file(const Host *host, const Loop *loop)
{
    for (MountView view = 0; view < VIEW_COUNT; view++) {
        _cleanup_close_ int fd = mount_view_open(host, view, loop->file);
        struct stat status;
        if (fd >= 0 && fstat(fd, &status) == 0 && S_ISREG(status.st_mode) &&
            status.st_dev == loop->file_device && status.st_ino == loop->file_inode)
            return take_fd(&fd);
    }
    return -1;
}

static void list_destroy(void *cached)
{
    LoopList *list = cached;
    for (size_t i = 0; i < list->count; i++)
        loop_clear(&list->loops[i]);
    free(list->loops);
    map_clear(&list->by_backing);
}

static int list_add(const Host *host, LoopList *list, const char *name, Error *error)
{
    _cleanup_(block_clear) Block block = {0};
    int r = block_from_name(name, &block, error);
    if (r < 0)
        return r == -ENOENT ? 0 : r;

    /* The kernel cannot answer once the filesystem of the file has failed. That must not cost other storage.
     */
    Loop loop;
    r = loop_read(host, &block, &loop, NULL);
    if (r != 0)
        *ARRAY_APPEND(list->loops, list->count) = r > 0 ? loop : loop_by_path(&block);
    return 0;
}

/* A device that was bound to a path shows as "/" once that is unmounted. */
static bool may_be_on_device(const Loop *loop)
{
    return loop->unplaced && (text_starts_with(loop->file, "/dev/") ||
                              strstr(loop->file, "/volumeDevices/") || text_equal(loop->file, "/"));
}

int loop_list_get(Host *host, LoopList **ret, Error *error)
{
    uint64_t stamp;
    int r = host_device_stamp(&stamp, error);
    if (r < 0)
        return r;
    _cleanup_cached_ LoopList *old = host_recall(host, CACHE_LOOPS);
    if (old && old->cached.stamp == stamp) {
        *ret = take_ptr(&old);
        return 0;
    }

    _cleanup_(text_list_clear) TextList names = {0};
    _cleanup_cached_ LoopList *list = cached_new(sizeof *list, stamp, list_destroy);
    r = path_list("/sys/block", &names, error);
    for (size_t i = 0; r >= 0 && i < names.count; i++)
        if (text_starts_with(names.items[i], "loop"))
            r = list_add(host, list, names.items[i], error);
    if (r < 0)
        return r;

    for (size_t i = 0; i < list->count; i++) {
        Loop *loop = &list->loops[i];
        if (may_be_on_device(loop))
            list->doubtful = loop;
        if (!loop->unplaced)
            loop->next_on_backing = map_put(&list->by_backing, loop->backing_key, loop);
    }
    host_remember(host, CACHE_LOOPS, list);
    *ret = take_ptr(&list);
    return 0;
}

const Loop *loop_on_device(const LoopList *list, dev_t device)
{
    Loop wanted = {.backing_device = device};
    set_backing_key(&wanted);
    return map_get(&list->by_backing, wanted.backing_key);
}

static bool ends_before(const Loop *a, const Loop *b)
{
    return a->size_limit != 0 && a->offset + a->size_limit <= b->offset;
}

const Loop *loop_sharing_bytes(const LoopList *list, const Loop *loop)
{
    for (const Loop *other = map_get(&list->by_backing, loop->backing_key); other;
         other = other->next_on_backing)
        if (other->number != loop->number && !ends_before(other, loop) && !ends_before(loop, other))
            return other;
    return NULL;
}
