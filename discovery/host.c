#include "discovery/host.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <poll.h>
#include <pthread.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "common/clock.h"
#include "common/file.h"
#include "discovery/cache.h"
#include "discovery/identity.h"
#include "discovery/mounts.h"

typedef struct MountSource {
    char *process;
    int fd;          /* mountinfo, kept open because it signals changes */
    ino_t namespace; /* that `fd` belongs to; 0 if not known */
    MountTable *table;
} MountSource;

struct Host {
    char *boot_id;
    char *procfs;
    pthread_mutex_t scan_lock;
    pthread_mutex_t slots_lock;
    void *slots[CACHE_SLOT_COUNT];
    pthread_mutex_t mounts_lock; /* held while mountinfo is read, which touches no disk */
    MountSource sources[VIEW_COUNT];
    uint64_t tables_read;
};

static int read_boot_id(const char *proc_dir, char **ret, Error *error)
{
    _cleanup_free_ char *path = path_join(proc_dir, "sys/kernel/random/boot_id");
    _cleanup_(buffer_clear) Buffer content = {0};
    int r = file_read(path, 128, &content, error);
    if (r < 0)
        return r;
    content.data[strcspn(content.data, "\n")] = '\0';
    if (!content.data[0])
        return error_say(error, ENODATA, "%s is empty", path);
    *ret = identity_escape(content.data);
    return 0;
}

int host_new(const char *proc_dir, Host **ret, Error *error)
{
    if (!proc_dir)
        proc_dir = access("/host/proc/1", F_OK) == 0 ? "/host/proc" : "/proc";

    char *boot_id = NULL;
    int r = read_boot_id(proc_dir, &boot_id, error);
    if (r < 0)
        r = read_boot_id("/proc", &boot_id, error);
    if (r < 0)
        return r;

    Host *host = xcalloc(1, sizeof *host);
    host->boot_id = boot_id;
    host->procfs = xstrdup(proc_dir);
    pthread_mutex_init(&host->scan_lock, NULL);
    pthread_mutex_init(&host->slots_lock, NULL);
    pthread_mutex_init(&host->mounts_lock, NULL);
    host->sources[VIEW_OWN] = (MountSource){.process = xstrdup("/proc/self"), .fd = -1};
    host->sources[VIEW_NODE] = (MountSource){.process = path_join(proc_dir, "1"), .fd = -1};
    *ret = host;
    return 0;
}

static void source_reset(MountSource *source)
{
    close_fd(&source->fd);
    cached_unref(take_ptr(&source->table));
}

void host_free(Host *host)
{
    if (!host)
        return;
    for (size_t i = 0; i < CACHE_SLOT_COUNT; i++)
        cached_unref(host->slots[i]);
    for (size_t i = 0; i < VIEW_COUNT; i++) {
        source_reset(&host->sources[i]);
        free(host->sources[i].process);
    }
    pthread_mutex_destroy(&host->slots_lock);
    pthread_mutex_destroy(&host->mounts_lock);
    pthread_mutex_destroy(&host->scan_lock);
    free(host->procfs);
    free(host->boot_id);
    free(host);
}

const char *host_process(const Host *host, MountView view)
{
    return host->sources[view].process;
}

const char *host_procfs(const Host *host)
{
    return host->procfs;
}

const char *host_boot_id(const Host *host)
{
    return host->boot_id;
}

void *host_recall(Host *host, CacheSlot slot)
{
    pthread_mutex_lock(&host->slots_lock);
    void *cached = cached_ref(host->slots[slot]);
    pthread_mutex_unlock(&host->slots_lock);
    return cached;
}

void host_remember(Host *host, CacheSlot slot, void *cached)
{
    pthread_mutex_lock(&host->slots_lock);
    Cached *old = host->slots[slot];
    bool newer = !old || old->stamp <= ((Cached *)cached)->stamp;
    if (newer)
        host->slots[slot] = cached_ref(cached);
    pthread_mutex_unlock(&host->slots_lock);
    if (newer)
        cached_unref(old);
}

bool host_begin_scan(Host *host, uint64_t deadline)
{
    struct timespec until = {(time_t)(deadline / USEC_PER_SEC), (long)(deadline % USEC_PER_SEC) * 1000};
    return pthread_mutex_clocklock(&host->scan_lock, CLOCK_MONOTONIC, &until) == 0;
}

void host_end_scan(Host *host)
{
    pthread_mutex_unlock(&host->scan_lock);
}

int host_device_stamp(uint64_t *ret, Error *error)
{
    _cleanup_(buffer_clear) Buffer content = {0};
    int r = file_read("/sys/kernel/uevent_seqnum", 64, &content, error);
    if (r < 0)
        return r;
    *ret = strtoull(content.data, NULL, 10);
    return 0;
}

static ino_t namespace_of(const MountSource *source)
{
    _cleanup_free_ char *path = path_join(source->process, "ns/mnt");
    struct stat status;
    return stat(path, &status) < 0 ? 0 : status.st_ino;
}

static bool source_is_current(const MountSource *source, ino_t namespace)
{
    struct pollfd change = {.fd = source->fd, .events = POLLPRI};
    struct statfs filesystem;
    return source->table && source->namespace == namespace && fstatfs(source->fd, &filesystem) == 0 &&
           filesystem.f_type == PROC_SUPER_MAGIC && poll(&change, 1, 0) == 0;
}

static int source_refresh(Host *host, MountSource *source, ino_t namespace, Error *error)
{
    if (source_is_current(source, namespace))
        return 0;
    source_reset(source);

    /* Opened before the table is read, so that no change falls between the two. */
    _cleanup_free_ char *path = path_join(source->process, "mountinfo");
    source->fd = open(path, O_RDONLY | O_CLOEXEC);
    if (source->fd < 0)
        return error_set(error, errno, "cannot open the mount table %s", path);
    source->namespace = namespace;
    return mount_table_read(path, ++host->tables_read, &source->table, error);
}

int host_mounts(Host *host, MountView view, MountTable **ret, Error *error)
{
    ino_t namespace = namespace_of(&host->sources[view]);
    if (view == VIEW_NODE && namespace != 0 && namespace == namespace_of(&host->sources[VIEW_OWN]))
        view = VIEW_OWN;

    pthread_mutex_lock(&host->mounts_lock);
    int r = source_refresh(host, &host->sources[view], namespace, error);
    if (r >= 0)
        *ret = cached_ref(host->sources[view].table);
    pthread_mutex_unlock(&host->mounts_lock);
    return r;
}

void host_forget_mounts(Host *host)
{
    pthread_mutex_lock(&host->mounts_lock);
    for (size_t i = 0; i < VIEW_COUNT; i++)
        source_reset(&host->sources[i]);
    pthread_mutex_unlock(&host->mounts_lock);
}

char *host_proc_dir(const Host *host)
{
    return path_join(host_process(host, VIEW_NODE), "..");
}
