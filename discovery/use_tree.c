/* The checks for use of a mount point, or of a directory that a pool has provisioned. */
#include <dirent.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "discovery/loop.h"
#include "discovery/path.h"
#include "discovery/use_context.h"

#define SEARCH_DEPTH_LIMIT 128 /* each level takes a descriptor */

DEFINE_CLEANUP(DIR *, closedir)

static bool ends_with(const char *text, const char *end)
{
    return strlen(text) >= strlen(end) && text_equal(text + strlen(text) - strlen(end), end);
}

/* What to call a place within the tree. */
static char *path_in_tree(const UseContext *context, const Place *place)
{
    const char *rest = path_below(place->path, context->tree.root.path);
    return *rest ? path_join(context->tree.target, rest) : xstrdup(context->tree.target);
}

static Finding mount_finding(const UseContext *context, const Mount *mount)
{
    /* A second mount of the whole is how a discovery directory is filled, and every namespace that was made
     * since has a copy of it. A mount of something deleted leads to nothing in the tree. */
    bool whole = text_equal(mount->root.path, context->tree.root.path);
    if (!mount->for_pod && ((whole && !mount->in_container) || ends_with(mount->root.path, "//deleted")))
        return (Finding){0};

    _cleanup_free_ char *where = NULL;
    if (use_describe_mount(context, mount, &where))
        return finding_make(VERDICT_POD_MOUNT, "%s is mounted for a pod at %s", context->tree.target, where);

    _cleanup_free_ char *part = path_in_tree(context, &mount->root);
    Finding finding = finding_make(VERDICT_MOUNTED, "%s is mounted at %s", part, where);
    finding.by_host = mount->writable;
    return finding;
}

static Finding check_mounts(const UseContext *context)
{
    Finding found = {0};
    for (size_t t = 0; t < TABLE_COUNT; t++) {
        Span span = mounts_within(context->tables[t], &context->tree.root);
        for (size_t i = span.first; i < span.end; i++)
            if (use_weigh(&found, mount_finding(context, context->tables[t]->by_root[i].mount)))
                return found;
    }
    return found;
}

static Finding check_overlays(const UseContext *context)
{
    const Layers *layers = &context->users->layers;
    Span span = places_within(layers->items, layers->count, sizeof *layers->items, &context->tree.root);
    Finding found = {0};
    for (size_t i = span.first; i < span.end; i++) {
        const Layer *layer = &layers->items[i];
        _cleanup_free_ char *where = NULL;
        bool of_pod =
            use_describe_mount(context, &(Mount){.target = layer->target, .viewer = layer->viewer}, &where);
        _cleanup_free_ char *part = path_in_tree(context, &layer->place);
        Finding finding =
            finding_make(VERDICT_MOUNTED, "%s is part of the overlay that is mounted at %s", part, where);
        finding.by_host = layer->writable && !of_pod;
        if (use_weigh(&found, finding))
            break;
    }
    return found;
}

/* A mount in another namespace is no obstacle: the wipe cannot enter it, and the kernel detaches it. */
static Finding check_nested_mounts(const UseContext *context)
{
    for (MountView view = 0; view < VIEW_COUNT; view++) {
        const Mount *mount = mount_nested_in(context->tables[view], &context->tree.root);
        if (mount)
            return finding_make(VERDICT_NESTED_MOUNT, "%s has a mount inside it, at %s", context->tree.target,
                                mount->target);
    }
    return (Finding){0};
}

static bool tree_has_file(const UseContext *context, int fd)
{
    _cleanup_cached_ MountTable *table = NULL;
    _cleanup_free_ char *inner_path = NULL;
    const Mount *mount;
    return mount_locate(context->host, fd, &table, &mount, &inner_path, NULL) >= 0 &&
           mount->root.filesystem == context->tree.root.filesystem &&
           path_below(inner_path, context->tree.root.path);
}

static Finding check_swap_file(const UseContext *context)
{
    for (size_t i = 0; i < context->swaps.count; i++)
        for (MountView view = 0; view < VIEW_COUNT; view++) {
            _cleanup_close_ int fd = mount_view_open(context->host, view, context->swaps.items[i]);
            if (fd >= 0 && tree_has_file(context, fd))
                return use_swap_finding(context->swaps.items[i]);
        }
    return (Finding){0};
}

/* Takes `fd` over. What cannot be searched may have the file, except for another mount. */
static bool directory_has_inode(const UseContext *context, int fd, dev_t device, uint64_t inode,
                                unsigned depth)
{
    _cleanup_(closedirp) DIR *stream = must(fdopendir(fd));
    uint64_t mount_id;
    if (depth > SEARCH_DEPTH_LIMIT || mount_id_of_fd(fd, &mount_id, NULL) < 0)
        return true;
    if (mount_id != context->tree.id)
        return false;

    for (const struct dirent *entry; errno = 0, (entry = readdir(stream));) {
        struct stat status;
        if (entry->d_ino == inode && fstatat(fd, entry->d_name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
            status.st_dev == device)
            return true;
        if ((entry->d_type != DT_DIR && entry->d_type != DT_UNKNOWN) || text_equal(entry->d_name, ".") ||
            text_equal(entry->d_name, ".."))
            continue;
        int inner = openat(fd, entry->d_name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
        if (inner >= 0 ? directory_has_inode(context, inner, device, inode, depth + 1)
                       : errno != ENOENT && errno != ENOTDIR && errno != ELOOP)
            return true;
    }
    return errno != 0 && errno != ENOENT;
}

static bool is_whole_filesystem(const UseContext *context, dev_t device)
{
    return device == context->storage->device_number && text_equal(context->tree.root.path, "/");
}

static bool may_share_filesystem(const UseContext *context, dev_t device)
{
    /* Each btrfs subvolume has a made-up device number of its own. */
    return device == context->storage->device_number ||
           (major(device) == 0 && text_equal(context->tree.type, "btrfs"));
}

/* For a file whose path says nothing, since it was opened through a mount that is detached or out of view. */
static bool tree_has_inode(const UseContext *context, dev_t device, uint64_t inode)
{
    if (!may_share_filesystem(context, device))
        return false;
    if (is_whole_filesystem(context, device))
        return true;
    int fd = open(context->tree.target, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return fd < 0 || directory_has_inode(context, fd, device, inode, 0);
}

/* The path may lead through any mount of the tree, such as a pod's, so each of its tails is tried. */
static bool tree_may_have_path(const UseContext *context, const char *path)
{
    for (const char *tail = strchr(path, '/'); tail; tail = strchr(tail + 1, '/')) {
        _cleanup_free_ char *candidate = path_join(context->tree.target, tail + 1);
        struct stat status;
        if (lstat(candidate, &status) == 0 && S_ISREG(status.st_mode))
            return true;
    }
    return false;
}

static bool tree_backs_loop(const UseContext *context, const Loop *loop)
{
    if (loop->unplaced)
        return tree_may_have_path(context, loop->file);
    if (loop->backing_device || !may_share_filesystem(context, loop->file_device))
        return false;
    if (is_whole_filesystem(context, loop->file_device))
        return true;

    _cleanup_close_ int fd = loop_open_file(context->host, loop);
    return fd >= 0 ? tree_has_file(context, fd)
                   : tree_has_inode(context, loop->file_device, loop->file_inode);
}

static Finding check_loop_on_file(const UseContext *context)
{
    Error error;
    _cleanup_cached_ LoopList *loops = NULL;
    if (loop_list_get(context->host, &loops, &error) < 0)
        return finding_unreadable(&error);

    for (size_t i = 0; i < loops->count; i++)
        if (tree_backs_loop(context, &loops->loops[i]))
            return finding_make(VERDICT_LOOP_ON_TOP, "%s backs the loop device %s", loops->loops[i].file,
                                loops->loops[i].node);
    return (Finding){0};
}

static Finding check_writers(const UseContext *context)
{
    const Writers *files = &context->users->files, *unplaced = &context->users->unplaced;
    Finding found = {0};
    Span span = writers_within(files, &context->tree.root);
    for (size_t i = span.first; i < span.end; i++) {
        _cleanup_free_ char *path = path_in_tree(context, &files->items[i].place);
        if (use_weigh(&found, use_writer_finding(context, &files->items[i], path)))
            return found;
    }
    for (size_t i = 0; i < unplaced->count; i++) {
        const Writer *writer = &unplaced->items[i];
        if (!tree_has_inode(context, writer->place.filesystem, writer->inode))
            continue;
        _cleanup_free_ char *file = xasprintf("a file in %s", context->tree.target);
        if (use_weigh(&found, use_writer_finding(context, writer, file)))
            break;
    }
    return found;
}

Finding use_of_tree(UseContext *context)
{
    static UseCheck *const checks[] = {
        check_mounts, check_overlays, check_nested_mounts, check_swap_file, check_loop_on_file, check_writers,
        NULL};

    const Storage *storage = context->storage;
    const Mount *mount = mount_by_id(context->tables[VIEW_OWN], storage->mount_id);
    _cleanup_free_ char *inner_path = mount ? mount_inner_path(mount, storage->target) : NULL;
    if (!inner_path)
        return finding_make(VERDICT_UNREADABLE, "%s is no longer mounted", storage->target);

    context->tree = *mount;
    context->tree.root.path = inner_path;
    context->tree.target = storage->target;
    return use_run(context, checks);
}
