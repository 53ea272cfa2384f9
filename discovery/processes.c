#include "discovery/processes.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/capability.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>

#include "common/file.h"
#include "common/log.h"
#include "discovery/path.h"

/* Flags in /proc/PID/stat. */
#define FORKED_WITHOUT_EXEC 0x40UL
#define KERNEL_THREAD 0x200000UL

#define ANCESTOR_LIMIT 64
#define TEXT_LIMIT ((size_t)1 << 20)

typedef struct Status {
    char command[64];
    pid_t parent;
    unsigned long flags;
} Status;

typedef struct Scan {
    const Host *host;
    Processes *processes;
    int procfs;
    pid_t self;
    uint64_t known_namespaces[VIEW_COUNT];
    size_t examined;
    size_t denied;
    pid_t first_denied;
} Scan;

typedef int NumberVisitor(Scan *scan, pid_t pid, int directory, const char *name);

void writers_clear(Writers *writers)
{
    for (size_t i = 0; i < writers->count; i++)
        free(writers->items[i].place.path);
    free(writers->items);
    *writers = (Writers){0};
}

Span writers_within(const Writers *writers, const Place *directory)
{
    return places_within(writers->items, writers->count, sizeof *writers->items, directory);
}

void processes_clear(Processes *processes)
{
    writers_clear(&processes->devices);
    writers_clear(&processes->files);
    free(processes->members);
    *processes = (Processes){0};
}

static bool read_text(const Host *host, pid_t pid, const char *name, Buffer *ret)
{
    _cleanup_free_ char *path = xasprintf("%s/%d/%s", host_procfs(host), pid, name);
    return file_read(path, TEXT_LIMIT, ret, NULL) >= 0;
}

/* The line reads "PID (COMMAND) STATE PARENT GROUP SESSION TERMINAL FOREGROUND FLAGS ...". */
static bool read_status(const Host *host, pid_t pid, Status *ret)
{
    _cleanup_(buffer_clear) Buffer line = {0};
    if (!read_text(host, pid, "stat", &line))
        return false;
    char *start = strchr(line.data, '('), *field = strrchr(line.data, ')');
    if (!start || !field || field < start || strlen(field) < strlen(") S "))
        return false;
    snprintf(ret->command, sizeof ret->command, "%.*s", (int)(field - start - 1), start + 1);
    ret->parent = (pid_t)strtol(field + strlen(") S "), &field, 10);
    for (int i = 0; i < 5; i++)
        ret->flags = strtoul(field, &field, 10);
    return true;
}

/* The number in a link such as "812" or "mnt:[4026531841]". 0, with errno, if there is none. */
static uint64_t link_number(int directory, const char *path)
{
    char target[64];
    ssize_t length = readlinkat(directory, path, target, sizeof target - 1);
    if (length < 0)
        return 0;
    target[length] = '\0';
    errno = EBADMSG;
    return strtoull(target + strcspn(target, "0123456789"), NULL, 10);
}

/* Our ID as the node knows it, which in a container is not getpid(). */
static pid_t own_pid(const Host *host)
{
    _cleanup_free_ char *path = path_join(host_procfs(host), "self");
    return (pid_t)link_number(AT_FDCWD, path);
}

static bool has_ended(int r)
{
    return r == -ENOENT || r == -ESRCH;
}

static bool is_denied(int r)
{
    return r == -EACCES || r == -EPERM;
}

/* Visits the entries that are numbers, until a visit returns other than 0. */
static int visit_numbers(Scan *scan, pid_t pid, const char *path, NumberVisitor *visit)
{
    _cleanup_close_ int directory = openat(scan->procfs, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (directory < 0)
        return -errno;
    for (;;) {
        _Alignas(struct dirent64) char listing[8192];
        ssize_t length = getdents64(directory, listing, sizeof listing);
        if (length <= 0)
            return length < 0 ? -errno : 0;
        for (ssize_t at = 0; at < length;) {
            const struct dirent64 *entry = (const void *)(listing + at);
            at += entry->d_reclen;
            bool is_number = entry->d_name[0] >= '0' && entry->d_name[0] <= '9';
            int r = is_number ? visit(scan, pid, directory, entry->d_name) : 0;
            if (r != 0)
                return r;
        }
    }
}

/* Without a word to the server of a network or FUSE filesystem, which may never answer. */
static int examine_file(int directory, const char *name, struct statx *ret)
{
    return statx(directory, name, AT_STATX_DONT_SYNC, STATX_TYPE | STATX_INO | STATX_NLINK | STATX_MNT_ID,
                 ret);
}

/* A program that we are starting has copies of our descriptors until it runs. */
static bool is_our_copy(const Scan *scan, pid_t pid, int directory, const char *name,
                        const struct statx *file)
{
    Status status;
    if (read_status(scan->host, pid, &status)) {
        if (status.parent != scan->self)
            return false;
        if (status.flags & FORKED_WITHOUT_EXEC)
            return true;
    }
    struct statx now;
    return examine_file(directory, name, &now) < 0 || now.stx_ino != file->stx_ino;
}

static int visit_descriptor(Scan *scan, pid_t pid, int directory, const char *name)
{
    /* Most are sockets, pipes and /dev/null, which this one call rules out. */
    char path[PATH_MAX];
    ssize_t length = readlinkat(directory, name, path, sizeof path - 1);
    if (length < 0 && errno != ENAMETOOLONG)
        return errno == ENOENT ? 0 : -errno;
    path[length < 0 ? 0 : length] = '\0';
    if ((length > 0 && path[0] != '/') || text_equal(path, "/dev/null"))
        return 0;

    /* The link's own mode says how the file was opened. A file that gives no answer is on a filesystem that
     * is broken or another user's FUSE, and so on no volume that could be wiped. */
    struct stat link;
    struct statx file;
    if (fstatat(directory, name, &link, AT_SYMLINK_NOFOLLOW) < 0)
        return errno == ENOENT ? 0 : -errno;
    if (!(link.st_mode & S_IWUSR))
        return 0;
    if (examine_file(directory, name, &file) < 0)
        return errno == ENOMEM ? -ENOMEM : 0;

    Writers *devices = &scan->processes->devices, *files = &scan->processes->files;
    if (S_ISBLK(file.stx_mode) && !is_our_copy(scan, pid, directory, name, &file))
        *ARRAY_APPEND(devices->items, devices->count) =
            (Writer){.place = {makedev(file.stx_rdev_major, file.stx_rdev_minor), xstrdup("/")}, .pid = pid};
    if (!S_ISREG(file.stx_mode) || file.stx_nlink == 0)
        return 0;

    Writer *writer = ARRAY_APPEND(files->items, files->count);
    *writer = (Writer){
        .place = {makedev(file.stx_dev_major, file.stx_dev_minor), xstrdup(path)},
        .inode = file.stx_ino,
        .pid = pid,
    };
    if (file.stx_mask & STATX_MNT_ID) {
        writer->mount_id = file.stx_mnt_id;
    } else {
        _cleanup_free_ char *info = xasprintf("%s/%d/fdinfo/%s", host_procfs(scan->host), pid, name);
        mount_id_of_fdinfo(info, &writer->mount_id, NULL);
    }
    return 0;
}

static void add_member(Scan *scan, uint64_t namespace, pid_t pid)
{
    *ARRAY_APPEND(scan->processes->members, scan->processes->member_count) = (Member){namespace, pid};
}

static int examine_task(Scan *scan, pid_t pid)
{
    char path[32];
    snprintf(path, sizeof path, "%d/ns/mnt", pid);
    uint64_t namespace = link_number(scan->procfs, path);
    if (namespace == 0)
        return -errno;
    if (namespace != scan->known_namespaces[VIEW_OWN] && namespace != scan->known_namespaces[VIEW_NODE])
        add_member(scan, namespace, pid);

    snprintf(path, sizeof path, "%d/fd", pid);
    return visit_numbers(scan, pid, path, visit_descriptor);
}

/* Returns 1 for the first thread that is still alive. */
static int visit_thread(Scan *scan, pid_t pid, int directory, const char *name)
{
    int r = examine_task(scan, (pid_t)strtol(name, NULL, 10));
    return has_ended(r) ? 0 : r < 0 ? r : 1;
}

static int visit_process(Scan *scan, pid_t none, int directory, const char *name)
{
    pid_t pid = (pid_t)strtol(name, NULL, 10);
    if (pid == scan->self)
        return 0;
    int r = examine_task(scan, pid);
    if (has_ended(r)) {
        /* When its first thread has ended, only the others show what a process has. */
        char path[32];
        snprintf(path, sizeof path, "%d/task", pid);
        r = visit_numbers(scan, pid, path, visit_thread);
    }
    scan->examined += r >= 0;
    if (!is_denied(r))
        return r >= 0 || has_ended(r) ? 0 : r;

    /* The kernel gives the same answer for a process that has just gone. */
    Status status;
    if (!read_status(scan->host, pid, &status) || (status.flags & KERNEL_THREAD))
        return 0;
    if (scan->denied++ == 0)
        scan->first_denied = pid;
    if (pid != 1)
        add_member(scan, 0, pid); /* anyone may read its mount table */
    return 0;
}

static bool may_examine_others(void)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {0};
    return syscall(SYS_capget, &header, sets) == 0 && (sets[0].effective & CAP_TO_MASK(CAP_SYS_PTRACE)) &&
           (sets[0].effective & (CAP_TO_MASK(CAP_DAC_OVERRIDE) | CAP_TO_MASK(CAP_DAC_READ_SEARCH)));
}

/* A security module may shield a few processes even from root. That must not stop the whole node. */
static int judge_denials(const Scan *scan, Error *error)
{
    if (scan->denied == 0)
        return 0;
    _cleanup_free_ char *name = process_name(scan->host, scan->first_denied);
    if (!may_examine_others() || scan->denied > scan->examined)
        return error_say(
            error, EACCES,
            "cannot see what %zu processes have open, among them %s; localvol needs CAP_SYS_PTRACE and "
            "CAP_DAC_OVERRIDE, and no AppArmor or SELinux profile that confines it",
            scan->denied, name);
    log_debug("cannot see what %zu processes have open, among them %s", scan->denied, name);
    return 0;
}

static int compare_members(const void *a, const void *b)
{
    const Member *first = a, *second = b;
    if (first->namespace != second->namespace)
        return first->namespace < second->namespace ? -1 : 1;
    return (first->pid > second->pid) - (first->pid < second->pid);
}

int processes_read(const Host *host, Processes *processes, Error *error)
{
    _cleanup_close_ int procfs = open(host_procfs(host), O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (procfs < 0)
        return error_set(error, errno, "cannot open %s", host_procfs(host));

    Scan scan = {.host = host, .processes = processes, .procfs = procfs, .self = own_pid(host)};
    for (MountView view = 0; view < VIEW_COUNT; view++) {
        _cleanup_free_ char *path = path_join(host_process(host, view), "ns/mnt");
        scan.known_namespaces[view] = link_number(AT_FDCWD, path);
    }
    int r = visit_numbers(&scan, 0, ".", visit_process);
    if (r < 0)
        return error_set(error, r, "cannot examine the processes in %s", host_procfs(host));
    if (processes->member_count > 1)
        qsort(processes->members, processes->member_count, sizeof *processes->members, compare_members);
    return judge_denials(&scan, error);
}

char *process_name(const Host *host, pid_t pid)
{
    Status status;
    return xasprintf("process %d (%s)", pid, read_status(host, pid, &status) ? status.command : "now ended");
}

/* Seen from a cgroup namespace, a path may lack "kubepods" and begin with "/../pod<UID>". */
static bool names_pod(const char *cgroups)
{
    for (const char *at = cgroups; (at = strstr(at, "/pod")); at++)
        if (strspn(at + strlen("/pod"), "0123456789abcdef-") >= 32)
            return true;
    return strstr(cgroups, "kubepods");
}

/* The kubelet runs mkfs and fsck. Some distributions build it into a larger program. */
static bool is_kubelet(const char *command)
{
    static const char *const names[] = {"kubelet",   "kubelite",   "hyperkube", "k3s",
                                        "k3s-agent", "k3s-server", "microshift"};
    return text_lookup(names, ARRAY_SIZE(names), command) >= 0;
}

/* Tells what a cleaner command has started, even once the command or the agent is gone. */
static bool has_cleaner_environment(const Host *host, pid_t pid)
{
    _cleanup_(buffer_clear) Buffer variables = {0};
    if (!read_text(host, pid, "environ", &variables))
        return false;
    for (size_t at = 0; at < variables.length; at += strlen(variables.data + at) + 1)
        if (text_starts_with(variables.data + at, "LOCAL_PV_BLKDEVICE="))
            return true;
    return false;
}

bool process_is_hosts(const Host *host, pid_t pid)
{
    _cleanup_(buffer_clear) Buffer cgroups = {0};
    if ((read_text(host, pid, "cgroup", &cgroups) && names_pod(cgroups.data)) ||
        has_cleaner_environment(host, pid))
        return false;

    pid_t self = own_pid(host);
    Status status;
    for (unsigned depth = 0; pid > 0 && depth < ANCESTOR_LIMIT; depth++, pid = status.parent) {
        if (!read_status(host, pid, &status))
            return depth > 0;
        if (pid == self || is_kubelet(status.command))
            return false;
    }
    return true;
}
