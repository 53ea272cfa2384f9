#include "cleaner/remover.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>

#include "cleaner/root_state.h"
#include "discovery/mounts.h"
#include "discovery/path.h"

#define HELPER_LIMIT 4
#define QUEUE_LIMIT 4
#define FILES_BEFORE_HELPERS 512
#define SMALLEST_SHARED_BATCH 8
#define LARGEST_SHARED_BATCH 2048
#define LEVELS_PER_CLIMB 64

typedef struct Task {
    Directory directory;
    Batch batch;
} Task;

struct Remover {
    WipeJob *job;
    struct stat root;
    bool whole_filesystem; /* so nothing can be moved out of it */
    uint64_t used_at_start;

    /* Held shared by each thread that works, and exclusively to ask the observer: a pause holds them all. */
    pthread_rwlock_t working;
    uint64_t next_gate;
    atomic_bool ended;
    _Atomic(uint64_t) removed;
    _Atomic(uint64_t) deep_removals;
    atomic_bool strayed; /* a directory has moved, so this round removes no more */

    pthread_mutex_t mutex; /* for what follows, and for ending the job */
    pthread_cond_t changed;
    Task queue[QUEUE_LIMIT];
    size_t queued;
    bool closed;
    Error trouble;

    pthread_t helpers[HELPER_LIMIT]; /* these belong to the job's own thread */
    size_t helper_count;
    uint64_t submitted;
};

int open_within(int directory, const char *name, int flags)
{
    flags |= O_NOFOLLOW | O_CLOEXEC;
    struct open_how how = {.flags = (unsigned)flags, .resolve = RESOLVE_NO_XDEV | RESOLVE_NO_SYMLINKS};
    int opened = (int)syscall(SYS_openat2, directory, name, &how, sizeof how);
    if (opened >= 0 || (errno != ENOSYS && errno != EPERM))
        return opened;

    /* Before Linux 5.6, or under a seccomp filter that does not know the call. */
    _cleanup_close_ int fd = openat(directory, name, flags);
    if (fd < 0)
        return -1;
    uint64_t outer, inner;
    bool known = mount_id_of_fd(directory, &outer, NULL) >= 0 && mount_id_of_fd(fd, &inner, NULL) >= 0;
    if (known && outer == inner)
        return take_fd(&fd);
    errno = known ? EXDEV : EIO;
    return -1;
}

static uint64_t used_bytes(int fd)
{
    struct statvfs fs;
    return fstatvfs(fd, &fs) < 0 ? 0 : (uint64_t)(fs.f_blocks - fs.f_bfree) * fs.f_frsize;
}

static bool is_whole_filesystem(const WipeJob *job)
{
    _cleanup_cached_ MountTable *table = NULL;
    _cleanup_free_ char *inner_path = NULL;
    const Mount *mount;
    return mount_locate(job->host, job->fd, &table, &mount, &inner_path, NULL) >= 0 &&
           text_equal(inner_path, "/");
}

Remover *remover_new(WipeJob *job, const struct stat *root)
{
    Remover *remover = xcalloc(1, sizeof *remover);
    remover->job = job;
    remover->root = *root;
    remover->whole_filesystem = is_whole_filesystem(job);
    remover->used_at_start = used_bytes(job->fd);
    remover->next_gate = clock_now() + JOB_POLL_USEC;
    pthread_rwlock_init(&remover->working, NULL);
    pthread_mutex_init(&remover->mutex, NULL);
    pthread_cond_init(&remover->changed, NULL);
    pthread_rwlock_rdlock(&remover->working);
    return remover;
}

void remover_free(Remover *remover)
{
    pthread_rwlock_unlock(&remover->working);
    pthread_rwlock_destroy(&remover->working);
    pthread_mutex_destroy(&remover->mutex);
    pthread_cond_destroy(&remover->changed);
    free(remover);
}

static void ask_observer(Remover *remover)
{
    if (job_gate(remover->job) < 0)
        remover->ended = true;
    uint64_t used = used_bytes(remover->job->fd);
    uint64_t total = remover->used_at_start;
    job_progress(remover->job, used < total ? total - used : 0, total);
    remover->next_gate = clock_now() + JOB_POLL_USEC;
}

bool remover_gate(Remover *remover)
{
    while (!remover->ended && clock_now() >= remover->next_gate) {
        pthread_rwlock_unlock(&remover->working);
        /* Blocking for the exclusive lock could last until the others' next turn, if one of them won it. */
        if (pthread_rwlock_trywrlock(&remover->working) == 0) {
            if (!remover->ended && clock_now() >= remover->next_gate)
                ask_observer(remover);
            pthread_rwlock_unlock(&remover->working);
        } else {
            usleep(200);
        }
        pthread_rwlock_rdlock(&remover->working);
    }
    return !remover->ended;
}

void remover_note(Remover *remover, int code, const char *action, const char *name)
{
    if (code == ENOENT)
        return;
    pthread_mutex_lock(&remover->mutex);
    if (code == EXDEV || code == EBUSY) {
        _cleanup_free_ char *printable = text_printable(name);
        job_end(remover->job, finding_make(VERDICT_NESTED_MOUNT, "something is mounted on \"%s\" inside %s",
                                           printable, job_subject(remover->job)));
        remover->ended = true;
    } else if (code != ENOTEMPTY || remover->trouble.code == 0) { /* its content has the better reason */
        error_format(&remover->trouble, code, true, "cannot %s \"%s\"", action, name);
    }
    pthread_mutex_unlock(&remover->mutex);
}

/* Opening anything but a file or directory could have effects of its own, so the type is proven first. */
static void unprotect_entry(int directory, const char *name)
{
    _cleanup_close_ int place = open_within(directory, name, O_PATH);
    struct stat st;
    if (place < 0 || fstat(place, &st) < 0 || !(S_ISREG(st.st_mode) || S_ISDIR(st.st_mode)))
        return;
    _cleanup_close_ int fd = path_reopen(place, O_RDONLY | O_NONBLOCK);
    if (fd >= 0)
        inode_unprotect(fd);
}

static bool remove_entry(Remover *remover, int directory, const char *name, int flags)
{
    int r = unlinkat(directory, name, flags);
    if (r < 0 && errno == EPERM) {
        inode_unprotect(directory);
        unprotect_entry(directory, name);
        r = unlinkat(directory, name, flags);
    }
    if (r < 0)
        remover_note(remover, errno, "remove", name);
    return r == 0;
}

static bool leads_to_root(const Remover *remover, Directory directory)
{
    char up[3 * LEVELS_PER_CLIMB];
    _cleanup_close_ int reached = -1;
    for (size_t left = directory.depth;;) {
        size_t levels = left < LEVELS_PER_CLIMB ? left : LEVELS_PER_CLIMB;
        for (size_t i = 0; i < 3 * levels; i++)
            up[i] = i % 3 == 2 ? '/' : '.';
        up[3 * levels - 1] = '\0';
        left -= levels;

        int from = reached >= 0 ? reached : directory.fd;
        struct stat st;
        if (left == 0)
            return fstatat(from, up, &st, 0) == 0 && st.st_dev == remover->root.st_dev &&
                   st.st_ino == remover->root.st_ino;
        int next = openat(from, up, O_PATH | O_CLOEXEC);
        close_fd(&reached);
        if (next < 0)
            return false;
        reached = next;
    }
}

/* The kernel denies that a directory has a parent once it has left the bind mount through which we see it. */
static bool has_parent(int directory)
{
    struct stat st;
    return fstatat(directory, "..", &st, 0) == 0 || errno != ENOENT;
}

/* Where the volume is a part of a filesystem, a directory can be moved out of it while we have it open. So
 * each removal first climbs to the root. Far down only some do, since under a bind mount the time of a climb
 * grows with the square of the depth. */
static bool is_inside(Remover *remover, Directory directory)
{
    if (remover->whole_filesystem || directory.depth == 0 || remover->strayed)
        return !remover->strayed;
    size_t climbs = directory.depth / LEVELS_PER_CLIMB;
    bool due = climbs <= 1 || ++remover->deep_removals % (climbs * climbs) == 0;
    if (!(due ? leads_to_root(remover, directory) : has_parent(directory.fd)))
        remover->strayed = true;
    return !remover->strayed;
}

void remover_remove_directory(Remover *remover, Directory parent, const char *name)
{
    if (remover_gate(remover) && is_inside(remover, parent) &&
        remove_entry(remover, parent.fd, name, AT_REMOVEDIR))
        remover->removed++;
}

static int compare_inodes(const void *a, const void *b)
{
    uint64_t left = ((const NameEntry *)a)->inode;
    uint64_t right = ((const NameEntry *)b)->inode;
    return (left > right) - (left < right);
}

void batch_add(Batch *batch, uint64_t inode, const char *name)
{
    *ARRAY_APPEND(batch->entries, batch->count) = (NameEntry){inode, batch->names.length};
    buffer_append(&batch->names, name, strlen(name) + 1);
}

static void batch_clear(Batch *batch)
{
    buffer_clear(&batch->names);
    free(batch->entries);
    *batch = (Batch){0};
}

static void remove_batch(Remover *remover, Directory directory, Batch *batch)
{
    uint64_t removed = 0;
    for (size_t i = 0; i < batch->count && remover_gate(remover) && is_inside(remover, directory); i++)
        removed += remove_entry(remover, directory.fd, batch->names.data + batch->entries[i].name, 0);
    remover->removed += removed;
    batch_clear(batch);
}

static void *help(void *argument)
{
    Remover *remover = argument;
    for (;;) {
        pthread_mutex_lock(&remover->mutex);
        while (remover->queued == 0 && !remover->closed)
            pthread_cond_wait(&remover->changed, &remover->mutex);
        Task task = remover->queued > 0 ? remover->queue[--remover->queued] : (Task){.directory.fd = -1};
        pthread_mutex_unlock(&remover->mutex);
        if (task.directory.fd < 0)
            return NULL;
        pthread_rwlock_rdlock(&remover->working);
        remove_batch(remover, task.directory, &task.batch);
        pthread_rwlock_unlock(&remover->working);
        close(task.directory.fd);
    }
}

static void start_helpers(Remover *remover)
{
    cpu_set_t cpus;
    int wanted = sched_getaffinity(0, sizeof cpus, &cpus) == 0 ? CPU_COUNT(&cpus) - 1 : 1;
    for (int i = 0; i < HELPER_LIMIT && (i == 0 || i < wanted); i++)
        if (pthread_create(&remover->helpers[remover->helper_count], NULL, help, remover) == 0)
            remover->helper_count++;
}

static bool enqueue(Remover *remover, Directory directory, Batch *batch)
{
    pthread_mutex_lock(&remover->mutex);
    int copy = remover->queued < QUEUE_LIMIT ? fcntl(directory.fd, F_DUPFD_CLOEXEC, 0) : -1;
    if (copy >= 0) {
        remover->queue[remover->queued++] = (Task){{copy, directory.depth}, *batch};
        *batch = (Batch){0};
        pthread_cond_signal(&remover->changed);
    }
    pthread_mutex_unlock(&remover->mutex);
    return copy >= 0;
}

static void share_or_remove(Remover *remover, Directory directory, Batch *batch)
{
    /* Later rounds work alone, so that each directory is empty by the time that it is left. */
    bool few = remover->submitted < FILES_BEFORE_HELPERS;
    remover->submitted += batch->count;
    if (few && remover->submitted >= FILES_BEFORE_HELPERS && !remover->closed)
        start_helpers(remover);
    if (remover->helper_count == 0 || batch->count < SMALLEST_SHARED_BATCH ||
        !enqueue(remover, directory, batch))
        remove_batch(remover, directory, batch);
}

void remover_submit(Remover *remover, Directory directory, Batch *batch)
{
    /* In this order the inode table is read and written in sequence. */
    if (batch->count > 1)
        qsort(batch->entries, batch->count, sizeof *batch->entries, compare_inodes);

    Batch part = {0};
    for (size_t i = 0; i < batch->count; i++) {
        batch_add(&part, batch->entries[i].inode, batch->names.data + batch->entries[i].name);
        if (part.count == LARGEST_SHARED_BATCH || i + 1 == batch->count)
            share_or_remove(remover, directory, &part);
    }
    batch_clear(batch);
}

uint64_t remover_finish_round(Remover *remover, Error *ret_trouble)
{
    pthread_mutex_lock(&remover->mutex);
    remover->closed = true;
    pthread_cond_broadcast(&remover->changed);
    pthread_mutex_unlock(&remover->mutex);

    pthread_rwlock_unlock(&remover->working);
    help(remover);
    while (remover->helper_count > 0)
        pthread_join(remover->helpers[--remover->helper_count], NULL);
    pthread_rwlock_rdlock(&remover->working);

    *ret_trouble = remover->trouble;
    remover->trouble.code = 0;
    remover->strayed = false;
    return atomic_exchange(&remover->removed, 0);
}
