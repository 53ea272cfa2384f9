#include "discovery/mounts.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <libmount.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/utsname.h>

#include "common/file.h"
#include "discovery/path.h"

#define TABLE_BYTES_LIMIT ((size_t)1 << 30)
#define READ_ATTEMPTS 50

DEFINE_CLEANUP(FILE *, fclose)
DEFINE_CLEANUP(struct libmnt_table *, mnt_unref_table)
DEFINE_CLEANUP(struct libmnt_iter *, mnt_free_iter)

static void table_destroy(void *cached)
{
    MountTable *table = cached;
    for (size_t i = 0; i < table->count; i++) {
        Mount *mount = &table->mounts[i];
        free(mount->root.path);
        free(mount->covered.path);
        free(mount->target);
        free(mount->source);
        free(mount->type);
        free(mount->overlay_options);
    }
    free(table->mounts);
    free(table->by_root);
    free(table->by_covered);
}

static bool is_pod_target(const char *target)
{
    if (strstr(target, "/plugins/kubernetes.io/local-volume/mounts/"))
        return true;
    return strstr(target, "/pods/") && (fnmatch("*/pods/*/volumes/kubernetes.io~*/*", target, 0) == 0 ||
                                        fnmatch("*/pods/*/volume-subpaths/*", target, 0) == 0);
}

static char *copy_or_empty(const char *text)
{
    return xstrdup(text ? text : "");
}

/* The kernel prints "rw" or "ro" first. */
static bool is_read_only(const char *options)
{
    return text_equal(options, "ro") || text_starts_with(options, "ro,");
}

static Mount mount_from_entry(struct libmnt_fs *entry)
{
    const char *options = mnt_fs_get_options(entry);
    const char *tags = mnt_fs_get_optional_fields(entry);
    Mount mount = {
        .id = (uint64_t)mnt_fs_get_id(entry),
        .parent_id = (uint64_t)mnt_fs_get_parent_id(entry),
        .root = {mnt_fs_get_devno(entry), copy_or_empty(mnt_fs_get_root(entry))},
        .target = copy_or_empty(mnt_fs_get_target(entry)),
        .source = copy_or_empty(mnt_fs_get_source(entry)),
        .type = copy_or_empty(mnt_fs_get_fstype(entry)),
        .options_digest = text_digest(options ? options : ""),
        .receives = tags && (strstr(tags, "shared:") || strstr(tags, "master:")),
        .writable =
            !is_read_only(mnt_fs_get_vfs_options(entry)) && !is_read_only(mnt_fs_get_fs_options(entry)),
    };
    mount.for_pod = is_pod_target(mount.target);
    if (text_equal(mount.type, "overlay"))
        mount.overlay_options = copy_or_empty(mnt_fs_get_fs_options(entry));
    return mount;
}

static int compare_ids(const void *a, const void *b)
{
    const Mount *first = a, *second = b;
    return (first->id > second->id) - (first->id < second->id);
}

/* A slash sorts before every other byte, so that all that lies in a directory directly follows it. */
static int path_rank(char byte)
{
    return byte == '\0' ? 0 : byte == '/' ? 1 : (unsigned char)byte + 1;
}

int place_compare(const void *a, const void *b)
{
    const Place *first = a, *second = b;
    if (first->filesystem != second->filesystem)
        return first->filesystem < second->filesystem ? -1 : 1;
    size_t i = 0;
    while (first->path[i] && first->path[i] == second->path[i])
        i++;
    return path_rank(first->path[i]) - path_rank(second->path[i]);
}

MountTable *mount_table_new(uint64_t stamp)
{
    return cached_new(sizeof(MountTable), stamp, table_destroy);
}

void mount_table_add(MountTable *table, const Mount *mount)
{
    Mount *copy = ARRAY_APPEND(table->mounts, table->count);
    *copy = *mount;
    copy->root.path = xstrdup(mount->root.path);
    copy->covered = (Place){0};
    copy->target = xstrdup(mount->target);
    copy->source = xstrdup(mount->source);
    copy->type = xstrdup(mount->type);
    copy->overlay_options = NULL;
}

void mount_table_index(MountTable *table)
{
    if (table->count == 0)
        return;
    qsort(table->mounts, table->count, sizeof *table->mounts, compare_ids);
    table->by_root = xcalloc(table->count, sizeof *table->by_root);
    table->by_covered = xcalloc(table->count, sizeof *table->by_covered);

    for (size_t i = 0; i < table->count; i++) {
        Mount *mount = &table->mounts[i];
        const Mount *parent = mount_by_id(table, mount->parent_id);
        char *path = parent ? mount_inner_path(parent, mount->target) : NULL;
        mount->covered = path ? (Place){parent->root.filesystem, path} : (Place){0, xstrdup("")};
        if ((!parent || parent == mount) && text_equal(mount->target, "/"))
            table->top = mount;
        table->by_root[i] = (PlaceEntry){mount->root, mount};
        table->by_covered[i] = (PlaceEntry){mount->covered, mount};
    }
    qsort(table->by_root, table->count, sizeof *table->by_root, place_compare);
    qsort(table->by_covered, table->count, sizeof *table->by_covered, place_compare);
}

/* libmount would skip the line, which may be the very mount that matters. */
static int refuse_bad_line(struct libmnt_table *table, const char *path, int line)
{
    return -EBADMSG;
}

/* Before Linux 5.8 each read() finds its place by counting lines, so an unmount makes it skip another mount.
 */
static bool kernel_skips_lines(void)
{
    struct utsname system;
    return uname(&system) < 0 || strverscmp(system.release, "5.8") < 0;
}

static int read_whole_table(const char *path, Buffer *ret, Error *error)
{
    for (unsigned attempt = 0; attempt < READ_ATTEMPTS; attempt++) {
        _cleanup_close_ int fd = open(path, O_RDONLY | O_CLOEXEC);
        if (fd < 0)
            return error_set(error, errno, "cannot open the mount table %s", path);
        int r = file_read_fd(fd, path, TABLE_BYTES_LIMIT, ret, error);
        struct pollfd change = {.fd = fd, .events = POLLPRI};
        if (r < 0 || poll(&change, 1, 0) == 0 || !kernel_skips_lines())
            return r;
        buffer_clear(ret);
        usleep(attempt * 1000);
    }
    return error_say(error, EAGAIN, "the mount table %s keeps changing while it is read", path);
}

int mount_table_read(const char *path, uint64_t stamp, MountTable **ret, Error *error)
{
    _cleanup_(buffer_clear) Buffer text = {0};
    int r = read_whole_table(path, &text, error);
    if (r < 0)
        return r;

    if (text.length == 0)
        return error_say(error, ENODATA, "the mount table %s is empty", path);

    _cleanup_(fclosep) FILE *stream = must(fmemopen(text.data, text.length, "r"));
    _cleanup_(mnt_unref_tablep) struct libmnt_table *parsed = must(mnt_new_table());
    mnt_table_set_parser_errcb(parsed, refuse_bad_line);
    r = mnt_table_parse_stream(parsed, stream, path);
    if (r < 0)
        return error_set(error, r, "cannot read the mount table %s", path);

    _cleanup_cached_ MountTable *table = mount_table_new(stamp);
    _cleanup_(mnt_free_iterp) struct libmnt_iter *cursor = must(mnt_new_iter(MNT_ITER_FORWARD));
    for (struct libmnt_fs *entry; mnt_table_next_fs(parsed, cursor, &entry) == 0;) {
        if (!mnt_fs_get_root(entry))
            return error_say(error, EBADMSG, "the mount table %s is not in the mountinfo format", path);
        *ARRAY_APPEND(table->mounts, table->count) = mount_from_entry(entry);
    }
    if (table->count == 0)
        return error_say(error, ENODATA, "the mount table %s is empty", path);

    mount_table_index(table);
    *ret = take_ptr(&table);
    return 0;
}

const Mount *mount_by_id(const MountTable *table, uint64_t id)
{
    return bsearch(&(Mount){.id = id}, table->mounts, table->count, sizeof *table->mounts, compare_ids);
}

/* The position of the first item that does not sort before `place`, or with `past`, that sorts after all that
 * lies within it. */
static size_t seek(const void *items, size_t count, size_t size, const Place *place, bool past)
{
    size_t low = 0;
    for (size_t high = count; low < high;) {
        size_t middle = low + (high - low) / 2;
        const Place *item = (const void *)((const char *)items + middle * size);
        if (place_compare(item, place) < 0 ||
            (past && item->filesystem == place->filesystem && path_below(item->path, place->path)))
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

Span places_within(const void *items, size_t count, size_t size, const Place *directory)
{
    return (Span){seek(items, count, size, directory, false), seek(items, count, size, directory, true)};
}

Span mounts_within(const MountTable *table, const Place *directory)
{
    return places_within(table->by_root, table->count, sizeof *table->by_root, directory);
}

Span mounts_of_filesystem(const MountTable *table, dev_t filesystem)
{
    return (Span){
        seek(table->by_root, table->count, sizeof *table->by_root, &(Place){filesystem, (char[]){""}}, false),
        seek(table->by_root, table->count, sizeof *table->by_root, &(Place){filesystem + 1, (char[]){""}},
             false),
    };
}

const Mount *mount_nested_in(const MountTable *table, const Place *directory)
{
    const PlaceEntry *entries = table->by_covered;
    Span span = places_within(entries, table->count, sizeof *entries, directory);
    for (size_t i = span.first; i < span.end; i++)
        if (!text_equal(entries[i].place.path, directory->path))
            return entries[i].mount;
    return NULL;
}

const Mount *mount_on(const MountTable *table, const Mount *parent, const char *target)
{
    _cleanup_free_ char *path = mount_inner_path(parent, target);
    if (!path)
        return NULL;
    const Place place = {parent->root.filesystem, path};
    const PlaceEntry *entries = table->by_covered;
    for (size_t i = seek(entries, table->count, sizeof *entries, &place, false);
         i < table->count && place_compare(&entries[i].place, &place) == 0; i++)
        if (entries[i].mount->parent_id == parent->id && entries[i].mount != parent)
            return entries[i].mount;
    return NULL;
}

bool mount_is_virtual(const Mount *mount)
{
    static const char *const types[] = {"proc", "sysfs", "cgroup", "cgroup2", "devpts", "mqueue", "nsfs"};
    return text_lookup(types, ARRAY_SIZE(types), mount->type) >= 0;
}

int mount_id_of_fdinfo(const char *path, uint64_t *ret, Error *error)
{
    _cleanup_(buffer_clear) Buffer content = {0};
    int r = file_read(path, 65536, &content, error);
    if (r < 0)
        return r;
    const char *field = strstr(content.data, "mnt_id:");
    if (!field)
        return error_say(error, ENODATA, "%s has no mount ID", path);
    *ret = strtoull(field + strlen("mnt_id:"), NULL, 10);
    return 0;
}

int mount_id_of_fd(int fd, uint64_t *ret, Error *error)
{
    struct statx status;
    if (statx(fd, "", AT_EMPTY_PATH, STATX_MNT_ID, &status) == 0 && (status.stx_mask & STATX_MNT_ID)) {
        *ret = status.stx_mnt_id;
        return 0;
    }

    /* Kernels before 5.8. */
    _cleanup_free_ char *path = xasprintf("/proc/self/fdinfo/%d", fd);
    return mount_id_of_fdinfo(path, ret, error);
}

char *mount_inner_path(const Mount *mount, const char *path)
{
    const char *rest = path_below(path, mount->target);
    if (!rest)
        return NULL;
    return *rest ? path_join(mount->root.path, rest) : xstrdup(mount->root.path);
}

int mount_locate(Host *host, int fd, MountTable **ret_table, const Mount **ret_mount, char **ret_inner_path,
                 Error *error)
{
    uint64_t id;
    _cleanup_free_ char *path = NULL;
    int r = mount_id_of_fd(fd, &id, error);
    if (r >= 0)
        r = path_of_fd(fd, &path, error);
    if (r < 0)
        return r;

    for (MountView view = 0; view < VIEW_COUNT; view++) {
        _cleanup_cached_ MountTable *table = NULL;
        r = host_mounts(host, view, &table, error);
        if (r < 0)
            return r;
        const Mount *mount = mount_by_id(table, id);
        if (mount && !path_below(path, mount->target)) {
            cached_unref(take_ptr(&table));
            host_forget_mounts(host);
            r = host_mounts(host, view, &table, error);
            if (r < 0)
                return r;
            mount = mount_by_id(table, id);
        }
        char *inner_path = mount ? mount_inner_path(mount, path) : NULL;
        if (inner_path) {
            *ret_table = take_ptr(&table);
            *ret_mount = mount;
            *ret_inner_path = inner_path;
            return 0;
        }
    }
    return error_say(error, ENOENT, "the mount of %s is in no mount table", path);
}

int mount_view_open(const Host *host, MountView view, const char *path)
{
    _cleanup_free_ char *full = xasprintf("%s/root%s", host_process(host, view), path);
    return open(full, O_PATH | O_CLOEXEC);
}
