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
    }
    free(table->mounts);
    free(table->by_root);
    free(table->by_covered);
}

static bool is_pod_target(const char *target)
{
    return strstr(target, "/pods/") && (fnmatch("*/pods/*/volumes/kubernetes.io~*/*", target, 0) == 0 ||
                                        fnmatch("*/pods/*/volume-subpaths/*", target, 0) == 0);
}

static char *copy_or_empty(const char *text)
{
    return xstrdup(text ? text : "");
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
    };
    mount.for_pod = is_pod_target(mount.target);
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

static int compare_places(const void *a, const void *b)
{
    const Place *first = a, *second = b;
    if (first->filesystem != second->filesystem)
        return first->filesystem < second->filesystem ? -1 : 1;
    size_t i = 0;
    while (first->path[i] && first->path[i] == second->path[i])
        i++;
    return path_rank(first->path[i]) - path_rank(second->path[i]);
}

static void table_index(MountTable *table)
{
    qsort(table->mounts, table->count, sizeof *table->mounts, compare_ids);
    table->by_root = xcalloc(table->count, sizeof *table->by_root);
    table->by_covered = xcalloc(table->count, sizeof *table->by_covered);

    for (size_t i = 0; i < table->count; i++) {
        Mount *mount = &table->mounts[i];
        const Mount *parent = mount_by_id(table, mount->parent_id);
        char *path = parent ? mount_inner_path(parent, mount->target) : NULL;
        mount->covered = path ? (Place){parent->root.filesystem, path} : (Place){0, xstrdup("")};
        table->by_root[i] = (PlaceEntry){mount->root, mount};
        table->by_covered[i] = (PlaceEntry){mount->covered, mount};
    }
    qsort(table->by_root, table->count, sizeof *table->by_root, compare_places);
    qsort(table->by_covered, table->count, sizeof *table->by_covered, compare_places);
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

    _cleanup_(fclosep) FILE *stream = must(fmemopen(text.data, text.length, "r"));
    _cleanup_(mnt_unref_tablep) struct libmnt_table *parsed = must(mnt_new_table());
    mnt_table_set_parser_errcb(parsed, refuse_bad_line);
    r = mnt_table_parse_stream(parsed, stream, path);
    if (r < 0)
        return error_set(error, r, "cannot read the mount table %s", path);

    _cleanup_cached_ MountTable *table = cached_new(sizeof *table, stamp, table_destroy);
    _cleanup_(mnt_free_iterp) struct libmnt_iter *cursor = must(mnt_new_iter(MNT_ITER_FORWARD));
    for (struct libmnt_fs *entry; mnt_table_next_fs(parsed, cursor, &entry) == 0;) {
        if (!mnt_fs_get_root(entry))
            return error_say(error, EBADMSG, "the mount table %s is not in the mountinfo format", path);
        *ARRAY_APPEND(table->mounts, table->count) = mount_from_entry(entry);
    }
    if (table->count == 0)
        return error_say(error, ENODATA, "the mount table %s is empty", path);

    table_index(table);
    *ret = take_ptr(&table);
    return 0;
}

const Mount *mount_by_id(const MountTable *table, uint64_t id)
{
    return bsearch(&(Mount){.id = id}, table->mounts, table->count, sizeof *table->mounts, compare_ids);
}

/* The position of the first entry that does not sort before `place`. */
static size_t seek(const PlaceEntry *entries, size_t count, const Place *place)
{
    size_t low = 0;
    for (size_t high = count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (compare_places(&entries[middle].place, place) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static bool is_within(const Place *place, const Place *directory)
{
    return place->filesystem == directory->filesystem && path_below(place->path, directory->path);
}

const Mount *mount_of_filesystem(const MountTable *table, dev_t filesystem)
{
    size_t i = seek(table->by_root, table->count, &(Place){filesystem, (char[]){""}});
    return i < table->count && table->by_root[i].place.filesystem == filesystem ? table->by_root[i].mount
                                                                                : NULL;
}

const Mount *mount_for_pod_within(const MountTable *table, const Place *directory)
{
    const PlaceEntry *entries = table->by_root;
    for (size_t i = seek(entries, table->count, directory);
         i < table->count && is_within(&entries[i].place, directory); i++)
        if (entries[i].mount->for_pod)
            return entries[i].mount;
    return NULL;
}

const Mount *mount_nested_in(const MountTable *table, const Place *directory)
{
    const PlaceEntry *entries = table->by_covered;
    for (size_t i = seek(entries, table->count, directory);
         i < table->count && is_within(&entries[i].place, directory); i++)
        if (!text_equal(entries[i].place.path, directory->path))
            return entries[i].mount;
    return NULL;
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
