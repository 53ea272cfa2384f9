/* A pool on a filesystem, with a directory for each volume.
 *
 * A volume is made, and taken apart, under a name that says so, and renamed in one step. Nothing here removes
 * a directory that is not empty: an unfinished one that holds more than we put there stays, at the cost of
 * its own space. */
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include "common/file.h"
#include "common/log.h"
#include "discovery/note.h"
#include "pool/directory/quota.h"
#include "pool/kind.h"

#define POOL_NOTE "localvol-pool"
#define FRESH_FLAG "fresh"
#define UNFINISHED ".unfinished-"
#define VOLUME_LIMIT 4096

/* One part in this many is left for the filesystem's own records, which no quota counts. */
#define HEADROOM_SHARE 100

#define INODES_BESIDE_VOLUME 3 /* its directory and the two notes, which are in no project */
#define INODES_LEAST 16

static int open_directory(int parent, const char *name)
{
    return openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

static int list(int fd, TextList *ret, Error *error)
{
    _cleanup_free_ char *path = xasprintf("/proc/self/fd/%d", fd);
    return storage_list_directory(path, ret, error);
}

static bool is_unfinished(const char *name)
{
    return text_starts_with(name, UNFINISHED) && pool_id_is_valid(name + strlen(UNFINISHED));
}

/* The volume's own id, unless a directory that could not be removed has that name. */
static char *unfinished_name(int root, const char *id)
{
    char *name = xasprintf(UNFINISHED "%s", id);
    for (uint32_t i = 0; faccessat(root, name, F_OK, AT_SYMLINK_NOFOLLOW) == 0; i++) {
        free(name);
        name = xasprintf(UNFINISHED "%08" PRIx32 "%s", i, strchr(id, '-'));
    }
    return name;
}

/* Whether `name` has this type, and neither a flag nor a mount would keep it from being removed. */
static bool is_plain(int directory, const char *name, mode_t type)
{
    const uint64_t obstacles = STATX_ATTR_IMMUTABLE | STATX_ATTR_APPEND | STATX_ATTR_MOUNT_ROOT;
    struct statx status;
    return statx(directory, name, AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT, STATX_TYPE, &status) == 0 &&
           (status.stx_mode & S_IFMT) == type && !(status.stx_attributes & obstacles);
}

static bool is_empty(int parent, const char *name)
{
    _cleanup_close_ int fd = open_directory(parent, name);
    _cleanup_(text_list_clear) TextList names = {0};
    return fd >= 0 && list(fd, &names, NULL) >= 0 && names.count == 0;
}

/* Whether an unfinished directory holds only what take_apart() removes. One that cannot be read does not. */
static bool can_take_apart(int root, const char *name)
{
    _cleanup_close_ int fd = is_plain(root, name, S_IFDIR) ? open_directory(root, name) : -1;
    _cleanup_(text_list_clear) TextList names = {0};
    if (fd < 0 || list(fd, &names, NULL) < 0)
        return false;

    for (size_t i = 0; i < names.count; i++) {
        const char *part = names.items[i];
        bool is_note = text_equal(part, VOLUME_NOTE) || text_equal(part, FRESH_FLAG);
        bool is_data = text_equal(part, VOLUME_DATA);
        if (!(is_note && is_plain(fd, part, S_IFREG)) &&
            !(is_data && is_plain(fd, part, S_IFDIR) && is_empty(fd, part)))
            return false;
    }
    return true;
}

static int recognise(int fd, const Storage *storage, Error *error)
{
    Note note;
    int r = note_read(fd, POOL_NOTE, &note, error);
    return r != 0 ? r : note_read(fd, "../" VOLUME_NOTE, &note, error);
}

/* Returns 1, or 0 if it is not as we left it. */
static int read_volume(int root, const char *name, PoolVolume *ret, Error *error)
{
    _cleanup_close_ int fd = open_directory(root, name);
    if (fd < 0)
        return errno == ENOTDIR || errno == ELOOP ? 0 : error_set(error, errno, "cannot open %s", name);

    Note note;
    uint64_t size, project;
    int r = note_read(fd, VOLUME_NOTE, &note, error);
    if (r <= 0)
        return r;
    if (!note_get(&note, "size", &size) || !note_get(&note, "project", &project) || project > UINT32_MAX)
        return 0;

    r = note_read(fd, FRESH_FLAG, &note, error);
    *ret = (PoolVolume){.fresh = r > 0, .number = (uint32_t)project, .size = size};
    snprintf(ret->id, sizeof ret->id, "%s", name);
    memcpy(ret->uuid, ret->id, sizeof ret->uuid);
    return r < 0 ? r : 1;
}

/* One that stays keeps its size, which a pod that still has it mounted could use up. */
static int read_unfinished(int root, const char *name, PoolLayout *layout, Error *error)
{
    layout->stamp = 0; /* what is inside it may change unseen */
    if (can_take_apart(root, name)) {
        layout->damaged = true;
        return 0;
    }
    PoolVolume volume = {0};
    int r = read_volume(root, name, &volume, error);
    uint64_t rest = layout->end - layout->start - layout->stranded;
    layout->stranded += volume.size < rest ? volume.size : rest;
    return r == -ENOENT ? 0 : r;
}

static PoolMember member_of(const Storage *storage, const PoolVolume *volume)
{
    return (PoolMember){*volume, xasprintf("%s/%s/" VOLUME_DATA, storage->target, volume->id)};
}

static int list_members(int fd, const Storage *storage, PoolLayout *layout, Error *error)
{
    _cleanup_(text_list_clear) TextList names = {0};
    int r = list(fd, &names, error);
    for (size_t i = 0; r >= 0 && i < names.count; i++) {
        const char *name = names.items[i];
        if (is_unfinished(name))
            r = read_unfinished(fd, name, layout, error);
        if (!pool_id_is_valid(name))
            continue;

        PoolVolume volume;
        r = read_volume(fd, name, &volume, error);
        if (r > 0)
            *ARRAY_APPEND(layout->members, layout->member_count) = member_of(storage, &volume);
        else if (r == 0)
            layout_set_fault(layout, POOL_FOREIGN_PARTS,
                             xasprintf("%s/%s has no valid " VOLUME_NOTE, storage->target, name));
    }
    return r;
}

static bool lacks_inode_limit(const Storage *storage, bool quota, const PoolLayout *layout, size_t index)
{
    uint32_t project = layout->members[index].volume.number;
    return quota && layout->fault == POOL_SOUND && project != 0 && quota_lacks_inode_limit(storage, project);
}

/* A volume comes, goes or grows only by a rename in the root. */
static uint64_t stamp_of(int root)
{
    struct stat status;
    if (fstat(root, &status) < 0)
        return 0;
    return (uint64_t)status.st_ctim.tv_sec * 1000000000 + (uint64_t)status.st_ctim.tv_nsec;
}

static int read_members(const PoolAccess *pool, PoolLayout *layout, Error *error)
{
    PoolLayout *known = pool->request->known;
    layout->stamp = stamp_of(pool->fd);
    if (known && known->stamp != 0 && known->stamp == layout->stamp) {
        layout->members = take_ptr(&known->members);
        layout->member_count = known->member_count;
        known->member_count = known->stamp = 0;
        return 0;
    }

    int r = list_members(pool->fd, pool->storage, layout, error);
    for (size_t i = 0; i < layout->member_count && !layout->damaged; i++)
        layout->damaged = lacks_inode_limit(pool->storage, pool->request->quota, layout, i);
    if (layout->damaged || layout->fault != POOL_SOUND)
        layout->stamp = 0;
    return r;
}

/* No more is promised than the filesystem really has left. */
static void count_space(PoolLayout *layout, uint64_t free_bytes)
{
    uint64_t at = layout->start + layout->stranded;
    for (size_t i = 0; i < layout->member_count; i++)
        at += layout->members[i].volume.size;
    space_add(&layout->space, at,
              at < layout->end && layout->end - at > free_bytes ? at + free_bytes : layout->end);
    for (size_t i = 0; i < layout->member_count; i++)
        layout->members[i].volume.room = layout->space.gap_count > 0 ? layout->space.gaps[0].size : 0;
    layout->space.slots = layout->member_count < VOLUME_LIMIT ? VOLUME_LIMIT - layout->member_count : 0;
}

static int read_pool(const PoolAccess *pool, PoolLayout *layout, Error *error)
{
    const Storage *storage = pool->storage;
    struct statvfs space;
    if (fstatvfs(pool->fd, &space) < 0)
        return error_set(error, errno, "cannot examine the filesystem at %s", storage->target);
    char *obstacle = pool->request->quota ? quota_obstacle(pool->fd, storage) : NULL;
    if (obstacle)
        layout_set_fault(layout, POOL_NO_QUOTA, obstacle);

    Note note;
    int r = note_read(pool->fd, POOL_NOTE, &note, error);
    uint64_t size = (uint64_t)space.f_blocks * space.f_frsize;
    uint64_t free_bytes = (uint64_t)space.f_bavail * space.f_frsize;
    uint64_t owner = 0, uid_digest = 0;
    layout->marked = r > 0;

    /* What was not free when the pool was made is never ours to promise. */
    uint64_t taken = size - free_bytes;
    if (r > 0 && !(note_get(&note, "owner", &owner) && note_get(&note, "era", &uid_digest) &&
                   note_get(&note, "taken", &taken)))
        layout_set_fault(layout, POOL_FOREIGN_PARTS,
                         xasprintf("%s/" POOL_NOTE " is not valid", storage->target));
    layout->mark = (PoolMark){(uint32_t)owner, (uint32_t)uid_digest};
    layout->start = taken;
    uint64_t usable = size > taken ? size - taken : 0;
    layout->end = taken + (usable - usable / HEADROOM_SHARE) / POOL_GRAIN * POOL_GRAIN;

    if (r > 0)
        r = read_members(pool, layout, error);
    count_space(layout, free_bytes);
    if (r < 0)
        error_prefix(error, "%s", storage->target);
    return r < 0 ? r : 0;
}

/* The file gets its name only when it is whole, so a crash leaves nothing behind. */
static int write_note(int directory, const char *name, const char *text, Error *error)
{
    _cleanup_close_ int fd = openat(directory, ".", O_TMPFILE | O_WRONLY | O_CLOEXEC, 0600);
    _cleanup_free_ char *handle = xasprintf("/proc/self/fd/%d", fd);
    if (fd < 0 || file_write_all(fd, text, strlen(text)) < 0 || fsync(fd) < 0 ||
        linkat(AT_FDCWD, handle, directory, name, AT_SYMLINK_FOLLOW) < 0)
        return error_set(error, errno, "cannot write %s", name);
    return 0;
}

static int write_volume_note(int directory, const char *name, const PoolVolume *volume, Error *error)
{
    _cleanup_free_ char *text =
        xasprintf("size=%" PRIu64 "\nproject=%" PRIu32 "\n", volume->size, volume->number);
    return write_note(directory, name, text, error);
}

static int write_mark(int root, const PoolLayout *layout, PoolMark mark, Error *error)
{
    _cleanup_free_ char *text = xasprintf("owner=%" PRIu32 "\nera=%" PRIu32 "\ntaken=%" PRIu64 "\n",
                                          mark.owner, mark.uid_digest, layout->start);
    if (!layout->marked)
        return write_note(root, POOL_NOTE, text, error);

    unlinkat(root, POOL_NOTE ".new", 0);
    int r = write_note(root, POOL_NOTE ".new", text, error);
    if (r >= 0 && renameat(root, POOL_NOTE ".new", root, POOL_NOTE) < 0)
        return error_set(error, errno, "cannot replace " POOL_NOTE);
    return r;
}

static bool remove_name(int directory, const char *name, int flags)
{
    return unlinkat(directory, name, flags) == 0 || errno == ENOENT;
}

static bool has_project(const PoolLayout *layout, uint32_t project)
{
    for (size_t i = 0; layout && i < layout->member_count; i++)
        if (layout->members[i].volume.number == project)
            return true;
    return false;
}

/* The project of one that never got its limit may have gone since to a volume of `others`, which may be NULL.
 * Returns 1 if it has to stay. */
static int take_apart(const PoolAccess *pool, const char *name, const PoolLayout *others, Error *error)
{
    if (!can_take_apart(pool->fd, name)) {
        log_warning("%s/%s holds files, a mount or a flag that localvol did not put there; its space returns "
                    "once you remove it",
                    pool->storage->target, name);
        return 1;
    }

    PoolVolume volume = {0};
    int r = read_volume(pool->fd, name, &volume, error);
    if (r < 0)
        return r;

    _cleanup_close_ int fd = open_directory(pool->fd, name);
    if (fd < 0 || !remove_name(fd, VOLUME_DATA, AT_REMOVEDIR))
        return error_set(error, errno, "cannot remove %s/" VOLUME_DATA, name);

    /* This fails where quotas have been turned off, and a limit that stays only keeps its project unused. */
    if (volume.number != 0 && !has_project(others, volume.number))
        quota_set_limit(pool->storage, volume.number, 0, NULL);
    if (!remove_name(fd, FRESH_FLAG, 0) || !remove_name(fd, VOLUME_NOTE, 0) ||
        !remove_name(pool->fd, name, AT_REMOVEDIR))
        return error_set(error, errno, "cannot remove %s", name);
    return 0;
}

/* A volume gets the same share of the filesystem's inodes as of its bytes. */
static int limit_inodes(const PoolAccess *pool, const PoolVolume *volume, Error *error)
{
    struct statvfs space;
    if (fstatvfs(pool->fd, &space) < 0)
        return error_set(error, errno, "cannot count the inodes");
    double part = (double)volume->size / ((double)space.f_blocks * (double)space.f_frsize);
    uint64_t share = (uint64_t)(part * (double)space.f_files);
    share = share > INODES_LEAST + INODES_BESIDE_VOLUME ? share - INODES_BESIDE_VOLUME : INODES_LEAST;
    return quota_limit_inodes(pool->storage, volume->number, share, error);
}

static int set_limits(const PoolAccess *pool, const PoolVolume *volume, Error *error)
{
    if (volume->number == 0)
        return 0;
    int r = quota_set_limit(pool->storage, volume->number, volume->size, error);
    return r < 0 ? r : limit_inodes(pool, volume, error);
}

static int repair(const PoolAccess *pool, const PoolLayout *layout, Error *error)
{
    _cleanup_(text_list_clear) TextList names = {0};
    int r = list(pool->fd, &names, error);
    for (size_t i = 0; r >= 0 && i < names.count; i++)
        if (is_unfinished(names.items[i]))
            r = take_apart(pool, names.items[i], layout, error);
    for (size_t i = 0; r >= 0 && layout->damaged && i < layout->member_count; i++)
        if (lacks_inode_limit(pool->storage, pool->request->quota, layout, i))
            r = limit_inodes(pool, &layout->members[i].volume, error);
    return r;
}

/* Open to all, since a pod may run as anyone. The directory above keeps the node's other users out. */
static int make_data(const PoolAccess *pool, int parent, const PoolVolume *volume, Error *error)
{
    _cleanup_close_ int fd =
        mkdirat(parent, VOLUME_DATA, 0700) < 0 ? -1 : open_directory(parent, VOLUME_DATA);
    if (fd < 0 || fchmod(fd, 0777) < 0)
        return error_set(error, errno, "cannot make the directory of %s", volume->id);

    int r = volume->number == 0 ? 0 : quota_assign(fd, volume->number, error);
    if (r >= 0)
        r = set_limits(pool, volume, error);
    if (r >= 0 && (fsync(fd) < 0 || fsync(parent) < 0))
        return error_set(error, errno, "cannot flush the directory of %s", volume->id);
    return r;
}

static int provision(const PoolAccess *pool, PoolSpace *space, PoolVolume *volume, Error *error)
{
    if (!space_take(space, volume->size, NULL))
        return error_say(error, ENOSPC, "there is no room for the volume %s", volume->id);

    volume->number = 0;
    int r = pool->request->quota ? quota_find_project(pool->storage, volume->id, &volume->number, error) : 0;
    if (r < 0)
        return r;

    _cleanup_free_ char *name = unfinished_name(pool->fd, volume->id);
    _cleanup_close_ int fd = mkdirat(pool->fd, name, 0700) < 0 ? -1 : open_directory(pool->fd, name);
    if (fd < 0)
        return error_set(error, errno, "cannot make %s", name);

    r = write_volume_note(fd, VOLUME_NOTE, volume, error);
    if (r >= 0)
        r = write_note(fd, FRESH_FLAG, "", error);
    if (r >= 0)
        r = make_data(pool, fd, volume, error);
    if (r >= 0 && renameat2(pool->fd, name, pool->fd, volume->id, RENAME_NOREPLACE) < 0)
        return error_set(error, errno, "cannot rename %s", name);
    return r;
}

static int hand_out(int root, const PoolVolume *volume, Error *error)
{
    _cleanup_close_ int fd = open_directory(root, volume->id);
    if (fd < 0 || !remove_name(fd, FRESH_FLAG, 0) || fsync(fd) < 0)
        return error_set(error, errno, "cannot remove %s/" FRESH_FLAG, volume->id);
    return 0;
}

/* Returns 1 if the volume's data directory is empty or gone. */
static int is_vacant(int root, const char *id, Error *error)
{
    _cleanup_free_ char *path = path_join(id, VOLUME_DATA);
    _cleanup_close_ int fd = open_directory(root, path);
    if (fd < 0)
        return errno == ENOENT ? 1 : error_set(error, errno, "cannot open %s", path);

    /* A wipe may leave one of these, empty, if the tenant made it. */
    unlinkat(fd, "lost+found", AT_REMOVEDIR);
    _cleanup_(text_list_clear) TextList names = {0};
    int r = list(fd, &names, error);
    return r < 0 && r != -E2BIG ? r : r >= 0 && names.count == 0;
}

static int release(const PoolAccess *pool, PoolOp *op, Error *error)
{
    int r = is_vacant(pool->fd, op->volume.id, error);
    if (r == 0)
        op->refusal = ENOTEMPTY;
    if (r <= 0)
        return r;

    _cleanup_free_ char *name = unfinished_name(pool->fd, op->volume.id);
    if (renameat(pool->fd, op->volume.id, pool->fd, name) < 0 || fsync(pool->fd) < 0)
        return error_set(error, errno, "cannot rename %s", op->volume.id);
    return take_apart(pool, name, NULL, error);
}

/* Reads the one volume anew, and puts the layout's members right about it. */
static int refresh_member(const PoolAccess *pool, PoolLayout *layout, const char *id, Error *error)
{
    size_t at = 0;
    while (at < layout->member_count && strcmp(layout->members[at].volume.id, id) < 0)
        at++;
    if (at < layout->member_count && text_equal(layout->members[at].volume.id, id)) {
        free(layout->members[at].path);
        memmove(layout->members + at, layout->members + at + 1,
                (--layout->member_count - at) * sizeof(PoolMember));
    }

    PoolVolume volume;
    int r = read_volume(pool->fd, id, &volume, error);
    if (r <= 0)
        return r == 0 ? error_say(error, ESTALE, "%s has no valid " VOLUME_NOTE, id) : r == -ENOENT ? 0 : r;
    layout->members = array_grow(layout->members, layout->member_count, sizeof(PoolMember));
    memmove(layout->members + at + 1, layout->members + at,
            (layout->member_count++ - at) * sizeof(PoolMember));
    layout->members[at] = member_of(pool->storage, &volume);
    return 0;
}

static int change_volume(const PoolAccess *pool, PoolLayout *layout, PoolOp *op, Error *error)
{
    const PoolMember *member = layout_find(layout, op->volume.id);
    if (op->kind == POOL_PROVISION ? member != NULL : !member || member->volume.fresh != op->volume.fresh)
        return error_say(error, ESTALE, "the volume %s has changed", op->volume.id);
    if (op->kind == POOL_PROVISION && layout->fault != POOL_SOUND)
        return error_say(error, EPERM, "%s", layout->fault_detail);
    if (op->kind == POOL_PROVISION)
        return provision(pool, &layout->space, &op->volume, error);
    return op->kind == POOL_FREE ? release(pool, op, error) : hand_out(pool->fd, &op->volume, error);
}

static int apply(const PoolAccess *pool, PoolLayout *layout, PoolOp *op, Error *error)
{
    if (op->kind == POOL_FORMAT || op->kind == POOL_ADOPT)
        return write_mark(pool->fd, layout, op->mark, error);
    if (op->kind == POOL_REPAIR)
        return 0;

    int r = refresh_member(pool, layout, op->volume.id, error);
    if (r >= 0)
        r = change_volume(pool, layout, op, error);
    if (r > 0)
        layout->stamp = 0;
    return r < 0 ? r : refresh_member(pool, layout, op->volume.id, error);
}

static int read_for_change(const PoolAccess *pool, PoolLayout *layout, Error *error)
{
    int r = pool_lock(pool->fd, pool->storage->target, error);
    if (r >= 0)
        r = read_pool(pool, layout, error);
    return r < 0 ? r : pool_check_change(pool, layout, error);
}

static int change_pool(const PoolAccess *pool, int *ret_guard, Error *error)
{
    const Storage *storage = pool->storage;
    _cleanup_(layout_clear) PoolLayout layout = {0};
    *ret_guard = -1;
    int r = read_for_change(pool, &layout, error);
    if (r < 0)
        return r;

    r = layout.stamp == 0 ? repair(pool, &layout, error) : 0;
    for (size_t i = 0; r >= 0 && i < pool->count; i++)
        r = apply(pool, &layout, &pool->ops[i], error);
    if (r >= 0 && fsync(pool->fd) < 0)
        r = error_set(error, errno, "cannot flush it");
    if (r < 0)
        error_prefix(error, "%s", storage->target);

    PoolLayout *known = pool->request->known;
    if (known) {
        layout_clear(known);
        *known = layout;
        known->stamp = r >= 0 && layout.stamp != 0 ? stamp_of(pool->fd) : 0;
        layout = (PoolLayout){0};
    }
    return r < 0 ? r : 0;
}

/* The note goes last, since it says that the growth is done. */
static int grow(const PoolAccess *pool, const PoolWork *work, Error *error)
{
    const PoolTask *task = &work->task;
    _cleanup_(layout_clear) PoolLayout layout = {0};
    int r = read_for_change(pool, &layout, error);
    const PoolMember *member = layout_find(&layout, task->volume.id);
    if (r < 0 || task->kind != TASK_GROW || (member && member->volume.size >= task->size))
        return r;
    if (!member || task->size - member->volume.size > member->volume.room)
        return error_say(error, ENOSPC, "there is no room to grow the volume %s", task->volume.id);

    PoolVolume volume = member->volume;
    volume.size = task->size;
    _cleanup_free_ char *note = path_join(volume.id, VOLUME_NOTE);
    unlinkat(pool->fd, VOLUME_NOTE ".new", 0);
    r = set_limits(pool, &volume, error);
    if (r >= 0)
        r = write_volume_note(pool->fd, VOLUME_NOTE ".new", &volume, error);
    if (r >= 0 && (renameat(pool->fd, VOLUME_NOTE ".new", pool->fd, note) < 0 || fsync(pool->fd) < 0))
        return error_set(error, errno, "cannot replace %s", note);
    return r;
}

const PoolKind directory_pool = {
    .name = "Directory",
    .storage = STORAGE_TREE,
    .data_directory = VOLUME_DATA,
    .read = read_pool,
    .change = change_pool,
    .recognise = recognise,
    .work = grow,
};
