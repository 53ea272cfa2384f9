#include "discovery/overlay.h"

#include <fcntl.h>
#include <libmount.h>
#include <linux/openat2.h>
#include <string.h>
#include <sys/syscall.h>

#include "discovery/path.h"

void layers_clear(Layers *layers)
{
    for (size_t i = 0; i < layers->count; i++) {
        free(layers->items[i].place.path);
        free(layers->items[i].target);
    }
    free(layers->items);
    *layers = (Layers){0};
}

/* The mount that a path with no links in it leads to. Each step is a look-up, so a large table costs little.
 */
static const Mount *mount_at_path(const MountTable *table, const char *path)
{
    const Mount *mount = table->top;
    _cleanup_free_ char *walked = xstrdup(path);
    for (size_t end = 1, length = strlen(path); mount && end <= length; end++) {
        if (end > 1 && path[end] != '/' && path[end] != '\0')
            continue;
        walked[end] = '\0';
        for (const Mount *above; (above = mount_on(table, mount, walked));)
            mount = above;
        walked[end] = path[end];
    }
    return mount;
}

/* A look-up there could wait for a server that never answers. */
static bool is_remote(const Mount *mount)
{
    return mnt_fstype_is_netfs(mount->type) || text_starts_with(mount->type, "fuse") ||
           text_equal(mount->type, "ceph") || text_equal(mount->type, "autofs");
}

static int open_in_root(int root, const char *path)
{
    struct open_how how = {.flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_IN_ROOT};
    int fd = (int)syscall(SYS_openat2, root, path, &how, sizeof how);
    /* Before Linux 5.6 an absolute link leads into our own root, and the result is then in no table of
     * theirs. */
    return fd >= 0 || errno == ENOENT ? fd : openat(root, path + strspn(path, "/"), O_PATH | O_CLOEXEC);
}

/* Follows links where it can: a container runtime's directory is often a link to another disk. */
static bool locate(const Viewpoint *view, const char *path, Place *ret)
{
    const Mount *mount = mount_at_path(view->table, path);
    _cleanup_free_ char *root_path = path_join(view->process, "root");
    _cleanup_close_ int root = mount && is_remote(mount) ? -1 : open(root_path, O_PATH | O_CLOEXEC);
    _cleanup_close_ int fd = root < 0 ? -1 : open_in_root(root, path);
    if (root >= 0 && fd < 0 && errno == ENOENT)
        return false;

    uint64_t id;
    _cleanup_free_ char *resolved = NULL;
    if (fd >= 0 && mount_id_of_fd(fd, &id, NULL) >= 0 && mount_by_id(view->table, id) &&
        path_of_fd(fd, &resolved, NULL) >= 0)
        mount = mount_by_id(view->table, id);
    char *inner_path = mount ? mount_inner_path(mount, resolved ? resolved : path) : NULL;
    if (inner_path)
        *ret = (Place){mount->root.filesystem, inner_path};
    return inner_path;
}

/* Cuts off the text up to an unescaped `separator`, in place, and drops the backslashes. */
static char *next_path(char **rest, char separator)
{
    char *path = *rest, *from = path, *to = path;
    for (; *from && *from != separator; from++) {
        from += from[0] == '\\' && from[1];
        *to++ = *from;
    }
    *rest = *from ? from + 1 : NULL;
    *to = '\0';
    return path;
}

void layers_add(Layers *layers, const Mount *overlay, const Viewpoint *seen, const Viewpoint *node)
{
    static const struct {
        const char *prefix;
        char separator;
        bool written;
    } options[] = {
        {"upperdir=", '\0', true},   {"workdir=", '\0', true},   {"lowerdir=", ':', false},
        {"lowerdir+=", '\0', false}, {"datadir+=", '\0', false},
    };

    _cleanup_free_ char *text = xstrdup(overlay->overlay_options);
    for (char *option = text, *end; option; option = end) {
        /* A comma in a path has a backslash before it. */
        for (end = option; (end = strchr(end, ',')) && end > option && end[-1] == '\\';)
            end++;
        if (end)
            *end++ = '\0';

        for (size_t i = 0; i < ARRAY_SIZE(options); i++) {
            char *rest =
                text_starts_with(option, options[i].prefix) ? option + strlen(options[i].prefix) : NULL;
            while (rest) {
                const char *path = next_path(&rest, options[i].separator);
                Layer layer = {.viewer = overlay->viewer,
                               .writable = options[i].written && overlay->writable};
                if (path[0] != '/' || !(locate(seen, path, &layer.place) || locate(node, path, &layer.place)))
                    continue;
                layer.target = xstrdup(overlay->target);
                *ARRAY_APPEND(layers->items, layers->count) = layer;
            }
        }
    }
}
