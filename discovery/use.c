#include "discovery/use.h"

#include <fcntl.h>
#include <libmount.h>
#include <libudev.h>
#include <string.h>
#include <sys/stat.h>

#include "discovery/disk.h"
#include "discovery/loop.h"
#include "discovery/mounts.h"
#include "discovery/path.h"

DEFINE_CLEANUP(struct libmnt_table *, mnt_unref_table)
DEFINE_CLEANUP(struct libmnt_iter *, mnt_free_iter)
DEFINE_CLEANUP(struct udev *, udev_unref)
DEFINE_CLEANUP(struct udev_device *, udev_device_unref)

/* What one check looks at. */
typedef struct Survey {
    Host *host;
    const Storage *storage;
    MountTable *tables[VIEW_COUNT];
    TextList swaps;

    /* For a device: itself, then its partitions or else its disk. */
    Block *blocks;
    size_t block_count;

    /* For a tree. One that is no mount point is described as if it were. */
    const Mount *mount;
    Mount as_mount;
} Survey;

typedef Finding Check(const Survey *survey);

static void survey_clear(Survey *survey)
{
    for (size_t i = 0; i < VIEW_COUNT; i++)
        cached_unref(survey->tables[i]);
    for (size_t i = 0; i < survey->block_count; i++)
        block_clear(&survey->blocks[i]);
    free(survey->blocks);
    free(survey->as_mount.root.path);
    text_list_clear(&survey->swaps);
}

static int read_swaps(TextList *swaps, Error *error)
{
    _cleanup_(mnt_unref_tablep) struct libmnt_table *table = must(mnt_new_table());
    int r = mnt_table_parse_swaps(table, "/proc/swaps");
    if (r < 0 && r != -ENOENT) /* a kernel without swap has no such file */
        return error_set(error, r, "cannot read /proc/swaps");

    _cleanup_(mnt_free_iterp) struct libmnt_iter *cursor = must(mnt_new_iter(MNT_ITER_FORWARD));
    for (struct libmnt_fs *entry; mnt_table_next_fs(table, cursor, &entry) == 0;)
        if (mnt_fs_get_source(entry))
            text_list_add(swaps, mnt_fs_get_source(entry));
    return 0;
}

static int read_blocks(Survey *survey, Error *error)
{
    Block block;
    int r = block_from_number(survey->storage->device_number, &block, error);
    if (r < 0)
        return r;
    *ARRAY_APPEND(survey->blocks, survey->block_count) = block;
    if (block.is_partition)
        return block_parent(&block, ARRAY_APPEND(survey->blocks, survey->block_count), error);

    _cleanup_(text_list_clear) TextList names = {0};
    r = block_list(&block, ".", &names, error);
    for (size_t i = 0; r >= 0 && i < names.count; i++) {
        Block partition;
        if (!text_starts_with(names.items[i], block.name))
            continue;
        r = block_from_name(names.items[i], &partition, error);
        if (r >= 0)
            *ARRAY_APPEND(survey->blocks, survey->block_count) = partition;
        if (r == -ENOENT)
            r = 0;
    }
    return r;
}

static int find_mount(Survey *survey, Error *error)
{
    const Storage *storage = survey->storage;
    const Mount *mount = mount_by_id(survey->tables[VIEW_OWN], storage->mount_id);
    char *inner_path = mount ? mount_inner_path(mount, storage->target) : NULL;
    if (!inner_path)
        return error_say(error, ESTALE, "%s is no longer mounted", storage->target);

    survey->as_mount = *mount;
    survey->as_mount.root.path = inner_path;
    survey->as_mount.target = storage->target;
    survey->mount = &survey->as_mount;
    return 0;
}

static int survey_read(Survey *survey, Error *error)
{
    int r = read_swaps(&survey->swaps, error);
    for (MountView view = 0; r >= 0 && view < VIEW_COUNT; view++)
        r = host_mounts(survey->host, view, &survey->tables[view], error);
    if (r < 0)
        return r;
    return survey->storage->kind == STORAGE_TREE ? find_mount(survey, error) : read_blocks(survey, error);
}

static const Block *whole_disk(const Survey *survey)
{
    return &survey->blocks[survey->blocks[0].is_partition ? 1 : 0];
}

static char *holder_text(const Block *block, const char *holder, const char *attribute)
{
    _cleanup_free_ char *path = xasprintf("holders/%s/%s", holder, attribute);
    return block_text(block, path);
}

/* multipathd claims a path in udev's database before it has built the map. */
static bool udev_marks_multipath(const Block *disk)
{
    _cleanup_(udev_unrefp) struct udev *udev = must(udev_new());
    _cleanup_(udev_device_unrefp) struct udev_device *device =
        udev_device_new_from_syspath(udev, disk->directory);
    return device && text_equal(udev_device_get_property_value(device, "DM_MULTIPATH_DEVICE_PATH"), "1");
}

static Finding check_multipath(const Survey *survey)
{
    const Block *disk = whole_disk(survey);
    Error error;
    _cleanup_(text_list_clear) TextList holders = {0};
    _cleanup_free_ char *other = NULL;
    if (block_list(disk, "holders", &holders, &error) < 0 ||
        disk_find_other_path(survey->host, disk, &other, &error) < 0)
        return finding_unreadable(&error);

    for (size_t i = 0; i < holders.count; i++) {
        _cleanup_free_ char *uuid = holder_text(disk, holders.items[i], "dm/uuid");
        _cleanup_free_ char *name = holder_text(disk, holders.items[i], "dm/name");
        if (name && text_starts_with(uuid, "mpath-"))
            return finding_make(VERDICT_MULTIPATH_MEMBER, "%s is a path of /dev/mapper/%s", disk->node, name);
    }
    if (other)
        return finding_make(VERDICT_MULTIPATH_MEMBER, "%s and %s are two paths to one disk", disk->node,
                            other);
    if (udev_marks_multipath(disk))
        return finding_make(VERDICT_MULTIPATH_MEMBER, "%s is claimed by multipath", disk->node);
    return (Finding){0};
}

static Finding check_mounted(const Survey *survey)
{
    for (size_t i = 0; i < survey->block_count; i++)
        for (MountView view = 0; view < VIEW_COUNT; view++) {
            const Mount *mount = mount_of_filesystem(survey->tables[view], survey->blocks[i].number);
            if (mount)
                return finding_make(VERDICT_MOUNTED, "%s is mounted at %s", survey->blocks[i].node,
                                    mount->target);
        }
    return (Finding){0};
}

/* A btrfs mount is known by its source alone. */
static Finding check_mounted_for_pod(const Survey *survey)
{
    for (MountView view = 0; view < VIEW_COUNT; view++)
        for (size_t m = 0; m < survey->tables[view]->count; m++) {
            const Mount *mount = &survey->tables[view]->mounts[m];
            for (size_t i = 0; mount->for_pod && i < survey->block_count; i++) {
                const Block *block = &survey->blocks[i];
                if (mount->root.filesystem == block->number || text_equal(mount->source, block->node))
                    return finding_make(VERDICT_POD_MOUNT, "%s is mounted for a pod at %s", block->node,
                                        mount->target);
            }
        }
    return (Finding){0};
}

static Finding btrfs_member_finding(const Survey *survey, const Block *block)
{
    for (MountView view = 0; view < VIEW_COUNT; view++)
        for (size_t i = 0; i < survey->tables[view]->count; i++) {
            const Mount *mount = &survey->tables[view]->mounts[i];
            if (text_equal(mount->source, block->node))
                return finding_make(VERDICT_MOUNTED, "%s is mounted at %s", block->node, mount->target);
        }
    return finding_make(VERDICT_MOUNTED, "%s is part of a mounted btrfs filesystem", block->node);
}

/* A btrfs mount shows a made-up device number, and only one of its devices. */
static Finding check_btrfs(const Survey *survey)
{
    Error error;
    _cleanup_(text_list_clear) TextList filesystems = {0};
    if (path_list("/sys/fs/btrfs", &filesystems, &error) < 0)
        return finding_unreadable(&error);

    for (size_t f = 0; f < filesystems.count; f++)
        for (size_t i = 0; i < survey->block_count; i++) {
            _cleanup_free_ char *link =
                xasprintf("/sys/fs/btrfs/%s/devices/%s", filesystems.items[f], survey->blocks[i].name);
            if (access(link, F_OK) == 0)
                return btrfs_member_finding(survey, &survey->blocks[i]);
        }
    return (Finding){0};
}

static bool swap_is_on(const char *swap, const Block *block)
{
    struct stat status;
    if (stat(swap, &status) == 0)
        return S_ISBLK(status.st_mode) && status.st_rdev == block->number;

    /* Seen from another mount namespace, the path may lack its "/dev". */
    return text_equal(swap, block->node + strlen("/dev"));
}

static Finding check_swap_device(const Survey *survey)
{
    for (size_t s = 0; s < survey->swaps.count; s++)
        for (size_t i = 0; i < survey->block_count; i++)
            if (swap_is_on(survey->swaps.items[s], &survey->blocks[i]))
                return finding_make(VERDICT_SWAP, "%s is in use as swap", survey->blocks[i].node);
    return (Finding){0};
}

static Finding check_holders(const Survey *survey)
{
    _cleanup_(buffer_clear) Buffer names = {0};
    _cleanup_(text_list_clear) TextList named = {0}; /* an array may hold several partitions */
    for (size_t i = 0; i < survey->block_count; i++) {
        Error error;
        _cleanup_(text_list_clear) TextList holders = {0};
        if (block_list(&survey->blocks[i], "holders", &holders, &error) < 0)
            return finding_unreadable(&error);

        for (size_t h = 0; h < holders.count; h++) {
            if (text_list_contains(&named, holders.items[h]))
                continue;
            text_list_add(&named, holders.items[h]);
            _cleanup_free_ char *name = holder_text(&survey->blocks[i], holders.items[h], "dm/name");
            buffer_printf(&names, "%s/dev/%s%s", names.length > 0 ? ", " : "", name ? "mapper/" : "",
                          name ? name : holders.items[h]);
        }
    }
    if (names.length == 0)
        return (Finding){0};
    return finding_make(VERDICT_HOLDERS, "%s is held by %s", survey->blocks[0].node, names.data);
}

static Finding check_loop_on_device(const Survey *survey)
{
    Error error;
    _cleanup_cached_ LoopList *loops = NULL;
    _cleanup_(loop_clear) Loop own = {0};
    if (loop_list_get(survey->host, &loops, &error) < 0 || loop_read(whole_disk(survey), &own, &error) < 0)
        return finding_unreadable(&error);

    for (size_t i = 0; i < survey->block_count; i++) {
        const Loop *loop = loop_on_device(loops, survey->blocks[i].number);
        if (loop)
            return finding_make(VERDICT_LOOP_ON_TOP, "%s backs the loop device %s", survey->blocks[i].node,
                                loop->node);
    }
    const Loop *other = own.node ? loop_sharing_bytes(loops, &own) : NULL;
    if (other)
        return finding_make(VERDICT_LOOP_ON_TOP, "%s shares bytes of %s with the loop device %s", own.node,
                            own.file, other->node);
    return (Finding){0};
}

static Finding check_exclusive(const Survey *survey)
{
    Error error;
    _cleanup_close_ int fd = block_open(&survey->blocks[0], O_EXCL, &error);
    if (fd == -EBUSY)
        return finding_make(VERDICT_BUSY, "%s is open exclusively, or mounted in another mount namespace",
                            survey->blocks[0].node);
    return fd < 0 ? finding_unreadable(&error) : (Finding){0};
}

static Finding check_pod_mounts(const Survey *survey)
{
    for (MountView view = 0; view < VIEW_COUNT; view++) {
        const Mount *mount = mount_for_pod_within(survey->tables[view], &survey->mount->root);
        if (mount)
            return finding_make(VERDICT_POD_MOUNT, "%s is mounted for a pod at %s", survey->mount->target,
                                mount->target);
    }
    return (Finding){0};
}

static Finding check_nested_mounts(const Survey *survey)
{
    for (MountView view = 0; view < VIEW_COUNT; view++) {
        const Mount *mount = mount_nested_in(survey->tables[view], &survey->mount->root);
        if (mount)
            return finding_make(VERDICT_NESTED_MOUNT, "%s has a mount inside it, at %s",
                                survey->mount->target, mount->target);
    }
    return (Finding){0};
}

static bool tree_has_file(const Survey *survey, int fd)
{
    _cleanup_cached_ MountTable *table = NULL;
    _cleanup_free_ char *inner_path = NULL;
    const Mount *mount;
    return mount_locate(survey->host, fd, &table, &mount, &inner_path, NULL) >= 0 &&
           mount->root.filesystem == survey->mount->root.filesystem &&
           path_below(inner_path, survey->mount->root.path);
}

static Finding check_swap_file(const Survey *survey)
{
    for (size_t i = 0; i < survey->swaps.count; i++)
        for (MountView view = 0; view < VIEW_COUNT; view++) {
            _cleanup_close_ int fd = mount_view_open(survey->host, view, survey->swaps.items[i]);
            if (fd >= 0 && tree_has_file(survey, fd))
                return finding_make(VERDICT_SWAP, "%s is in use as swap", survey->swaps.items[i]);
        }
    return (Finding){0};
}

static bool tree_backs_loop(const Survey *survey, const Loop *loop)
{
    /* Each btrfs subvolume has a device number of its own. */
    bool same_device = loop->file_device == survey->storage->device_number;
    if (loop->backing_device || (!same_device && !text_equal(survey->mount->type, "btrfs")))
        return false;
    if (same_device && text_equal(survey->mount->root.path, "/"))
        return true;

    _cleanup_close_ int fd = loop_open_file(survey->host, loop);
    if (fd >= 0)
        return tree_has_file(survey, fd);

    /* The path is one of a container, which had the volume mounted at some leading part of it. */
    for (const char *tail = loop->file; (tail = strchr(tail, '/')); tail++) {
        _cleanup_free_ char *path = path_join(survey->mount->target, tail + 1);
        struct stat status;
        if (lstat(path, &status) == 0 && status.st_dev == loop->file_device &&
            status.st_ino == loop->file_inode)
            return true;
    }
    return false;
}

static Finding check_loop_on_file(const Survey *survey)
{
    Error error;
    _cleanup_cached_ LoopList *loops = NULL;
    if (loop_list_get(survey->host, &loops, &error) < 0)
        return finding_unreadable(&error);

    for (size_t i = 0; i < loops->count; i++)
        if (tree_backs_loop(survey, &loops->loops[i]))
            return finding_make(VERDICT_LOOP_ON_TOP, "%s backs the loop device %s", loops->loops[i].file,
                                loops->loops[i].node);
    return (Finding){0};
}

Finding use_check(Host *host, const Storage *storage, UseProbe probe)
{
    /* The most telling reason comes first. Holders come last, since they may be taken down, but never from
     * under a pod that still has the device pinned. */
    static Check *const device_checks[] = {
        check_multipath,      check_mounted, check_btrfs, check_swap_device,
        check_loop_on_device, check_holders, NULL};
    static Check *const pod_checks[] = {check_mounted_for_pod, check_loop_on_device, NULL};
    static Check *const tree_checks[] = {check_pod_mounts, check_nested_mounts, check_swap_file,
                                         check_loop_on_file, NULL};

    if (storage->kind == STORAGE_NONE)
        return finding_make(VERDICT_UNREADABLE, "there is no storage whose use could be checked");

    Error error;
    _cleanup_(survey_clear) Survey survey = {.host = host, .storage = storage};
    if (survey_read(&survey, &error) < 0)
        return finding_unreadable(&error);

    bool is_tree = storage->kind == STORAGE_TREE;
    Check *const *checks = is_tree ? tree_checks : probe == USE_PODS_ONLY ? pod_checks : device_checks;
    for (Check *const *check = checks; *check; check++) {
        Finding finding = (*check)(&survey);
        if (finding.verdict != VERDICT_OK)
            return finding;
    }
    return !is_tree && probe == USE_TRY_EXCLUSIVE ? check_exclusive(&survey) : (Finding){0};
}
