#include "tests/sim/files.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "tests/sim/engine.h"
#include "tests/sim/erasures.h"
#include "tests/sim/node.h"
#include "tests/sim/process.h"

#define DIRECTORY_FD (VOLUME_FD + VOLUME_LIMIT) /* a file's descriptor is this plus its inode number */

typedef struct Inode {
    Buffer content;
    size_t synced;
} Inode;

/* The inode under each of `names`, or 0. */
typedef struct Directory {
    size_t inodes[3];
} Directory;

static const char *const names[] = {"ledger", "ledger.new", "ledger.damaged"};

static struct {
    bool simulated;
    bool full;
    Inode *inodes;
    size_t inode_count;
    Directory live;
    Directory durable;
} files;

SimLink sim_links[LINK_LIMIT];

int __real_open(const char *path, int flags, ...);
int __real_close(int fd);
int __real_stat(const char *path, struct stat *ret);
int __real_fstat(int fd, struct stat *ret);
ssize_t __real_write(int fd, const void *bytes, size_t length);

static int fail_with(int code)
{
    errno = code;
    return -1;
}

static size_t new_inode(void)
{
    ARRAY_APPEND(files.inodes, files.inode_count)->synced = 0;
    return files.inode_count - 1;
}

static Inode *inode_of(int fd)
{
    return &files.inodes[fd - DIRECTORY_FD];
}

static size_t *entry_of(const char *name)
{
    int index = text_lookup(names, ARRAY_SIZE(names), name);
    if (index < 0)
        sim_fail("the model has no file %s", name);
    return &files.live.inodes[index];
}

void files_reset(void)
{
    for (size_t i = 0; i < files.inode_count; i++)
        buffer_clear(&files.inodes[i].content);
    free(files.inodes);
    memset(&files, 0, sizeof files);
    memset(sim_links, 0, sizeof sim_links);
    files.simulated = true;
    new_inode();
    erasures_reset();
}

void files_set_simulated(bool simulated)
{
    files.simulated = simulated;
}

void files_set_full(bool full)
{
    if (full != files.full)
        trace("the state directory's disk %s", full ? "is full" : "has room");
    files.full = full;
}

bool files_are_full(void)
{
    return files.full;
}

void files_lose_power(void)
{
    erasures_lose_power();
    if (one_in(2))
        files.live = files.durable;
    files.durable = files.live;

    for (Inode *inode = files.inodes; inode < files.inodes + files.inode_count; inode++) {
        size_t unsynced = inode->content.length - inode->synced;
        size_t kept = (size_t[]){0, unsynced, random_below(unsynced)}[random_below(3)];
        if (kept > 0 && one_in(3))
            inode->content.data[inode->synced + random_below(kept)] = '\0';
        inode->content.length = inode->synced += kept;
    }
    for (size_t i = 0; i < LINK_LIMIT; i++)
        if (text_starts_with(sim_links[i].path, "/dev/"))
            sim_links[i] = (SimLink){0};
}

void ledger_remove(void)
{
    trace("THE LEDGER IS REMOVED");
    files.live = files.durable = (Directory){0};
}

void ledger_damage(void)
{
    trace("THE LEDGER IS DAMAGED");
    Buffer *content = &files.inodes[*entry_of("ledger")].content;
    if (content->length > 0)
        content->data[random_below(content->length)] ^= 1;
}

STAND_IN(int, open, const char *path, int flags, ...)
{
    if (!files.simulated)
        return __real_open(path, flags, 0);
    return text_equal(path, STATE_DIR) ? DIRECTORY_FD : fail_with(ENOENT);
}

STAND_IN(int, openat, int directory, const char *name, int flags, ...)
{
    if (!(flags & O_TRUNC))
        return fail_with(ENOENT);
    return DIRECTORY_FD + (int)(*entry_of(name) = new_inode());
}

STAND_IN(FILE *, fopen, const char *path, const char *mode)
{
    const Buffer *content = &files.inodes[*entry_of("ledger")].content;
    errno = ENOENT;
    return text_equal(path, STATE_DIR "/ledger") && content->length > 0
               ? fmemopen(content->data, content->length, "r")
               : NULL;
}

STAND_IN(int, close, int fd)
{
    return fd < VOLUME_FD ? __real_close(fd) : 0;
}

STAND_IN(int, stat, const char *path, struct stat *ret)
{
    if (!files.simulated)
        return __real_stat(path, ret);
    *ret = (struct stat){.st_ino = text_equal(path, STATE_DIR "/ledger") ? *entry_of("ledger") : 0};
    return ret->st_ino > 0 || text_equal(path, STATE_DIR) ? 0 : fail_with(ENOENT);
}

STAND_IN(int, fstat, int fd, struct stat *ret)
{
    if (fd < DIRECTORY_FD)
        return __real_fstat(fd, ret);
    *ret = (struct stat){.st_ino = (ino_t)(fd - DIRECTORY_FD)};
    return 0;
}

STAND_IN(ssize_t, write, int fd, const void *bytes, size_t length)
{
    if (fd < DIRECTORY_FD)
        return __real_write(fd, bytes, length);
    process_may_die();
    if (files.full && !one_in(4))
        return fail_with(ENOSPC);
    size_t written = files.full ? 1 + random_below(length) : length;
    buffer_append(&inode_of(fd)->content, bytes, written);
    return (ssize_t)written;
}

STAND_IN(off_t, lseek, int fd, off_t offset, int whence)
{
    return (off_t)inode_of(fd)->content.length;
}

STAND_IN(int, ftruncate, int fd, off_t length)
{
    process_may_die();
    inode_of(fd)->content.length = (size_t)length;
    return 0;
}

STAND_IN(int, syncfs, int fd)
{
    volume_flush(&volumes[fd - VOLUME_FD]);
    return 0;
}

STAND_IN(int, fdatasync, int fd)
{
    if (fd < DIRECTORY_FD)
        return __wrap_syncfs(fd);
    process_may_die();
    if (files.full)
        return fail_with(ENOSPC);
    inode_of(fd)->synced = inode_of(fd)->content.length;
    process_may_die();
    return 0;
}

STAND_IN(int, fsync, int fd)
{
    if (fd != DIRECTORY_FD)
        return __wrap_fdatasync(fd);
    process_may_die();
    files.durable = files.live;
    return 0;
}

STAND_IN(int, linkat, int from_directory, const char *from, int to_directory, const char *to, int flags)
{
    *entry_of(to) = *entry_of(from);
    return 0;
}

STAND_IN(int, faccessat, int directory, const char *name, int mode, int flags)
{
    return *entry_of(name) > 0 ? 0 : fail_with(ENOENT);
}

STAND_IN(int, unlinkat, int directory, const char *name, int flags)
{
    *entry_of(name) = 0;
    return 0;
}

STAND_IN(int, renameat, int from_directory, const char *from, int to_directory, const char *to)
{
    process_may_die();
    *entry_of(to) = *entry_of(from);
    *entry_of(from) = 0;
    return 0;
}

STAND_IN(int, flock, int fd, int operation)
{
    return 0;
}

STAND_IN(int, mkdir, const char *path, mode_t mode)
{
    return 0;
}

static SimLink *link_at(const char *path)
{
    for (size_t i = 0; i < LINK_LIMIT; i++)
        if (path ? sim_links[i].path && text_equal(sim_links[i].path, path) : !sim_links[i].path)
            return &sim_links[i];
    return NULL;
}

const char *link_target(const char *path)
{
    const SimLink *link = link_at(path);
    return link ? link->target : NULL;
}

void link_set(const char *path, const char *target)
{
    SimLink *link = link_at(path) ? link_at(path) : link_at(NULL);
    if (!link)
        sim_fail("links pile up");
    if (!strstr(path, "/."))
        trace("%s -> %s", path, target ? target : "(removed)");
    process_notify(CHANGE_PATH, path, 0);
    text_set(&link->target, target);
    text_set(&link->path, target ? path : NULL);
    node_announce_links();
}

STAND_IN(int, symlink, const char *target, const char *path)
{
    link_set(path, target);
    return 0;
}

STAND_IN(int, unlink, const char *path)
{
    if (!link_target(path))
        return fail_with(ENOENT);
    link_set(path, NULL);
    return 0;
}

STAND_IN(int, rename, const char *from, const char *to)
{
    process_may_die();
    link_set(to, link_target(from));
    return __wrap_unlink(from);
}

STAND_IN(ssize_t, readlink, const char *path, char *buffer, size_t size)
{
    const char *target = link_target(path);
    return target ? snprintf(buffer, size, "%s", target) : fail_with(ENOENT);
}

STAND_IN(int, lstat, const char *path, struct stat *ret)
{
    *ret = (struct stat){.st_mode = S_IFLNK};
    return link_target(path) ? 0 : fail_with(ENOENT);
}

STAND_IN(int, access, const char *path, int mode)
{
    return link_target(path) ? 0 : fail_with(ENOENT);
}
