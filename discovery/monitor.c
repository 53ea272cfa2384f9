#include "discovery/monitor.h"

#include <fcntl.h>
#include <libmount.h>
#include <libudev.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/sysmacros.h>

#include "common/log.h"
#include "discovery/device.h"
#include "discovery/mounts.h"
#include "discovery/watches.h"

#define UEVENT_BUFFER_BYTES (8 << 20)
#define UEVENTS_PER_DISPATCH 1024

typedef enum Source {
    SOURCE_KERNEL, /* uevents, which come with or without udevd */
    SOURCE_UDEV,   /* the same again, once udevd has made its links and records */
    SOURCE_INOTIFY,
    SOURCE_UDEV_RECORDS, /* udevd is heard only in its own network namespace, so not in most pods */
    SOURCE_OWN_MOUNTS,
    SOURCE_NODE_MOUNTS,
    SOURCE_SWAPS,
    SOURCE_COUNT,
} Source;

struct Monitor {
    Host *host;
    int epoll_fd;
    Watches watches;
    Watches records;
    struct udev *udev;
    struct udev_monitor *uevents[SOURCE_UDEV + 1];
    struct libmnt_monitor *own_mounts;
    MountTable *reported_mounts;
    int node_mounts_fd;
    int swaps_fd;
};

DEFINE_CLEANUP(Monitor *, monitor_free)
DEFINE_CLEANUP(struct udev_device *, udev_device_unref)

static int add_source(Monitor *monitor, int fd, uint32_t events, Source source)
{
    struct epoll_event event = {.events = events, .data.u32 = source};
    return epoll_ctl(monitor->epoll_fd, EPOLL_CTL_ADD, fd, &event) < 0 ? -errno : 0;
}

/* A table in procfs signals a change to one poll only, which would be the caller's poll of our descriptor.
 * It is always readable, though, so its wake-ups get through as edges. A table that is missing is skipped. */
static int listen_to_table(Monitor *monitor, const char *path, Source source)
{
    _cleanup_close_ int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0 || add_source(monitor, fd, EPOLLIN | EPOLLET, source) < 0)
        return -1;
    return take_fd(&fd);
}

static int listen_to_mounts(Monitor *monitor, Error *error)
{
    _cleanup_free_ char *node_table = path_join(host_process(monitor->host, VIEW_NODE), "mountinfo");
    monitor->node_mounts_fd = listen_to_table(monitor, node_table, SOURCE_NODE_MOUNTS);
    monitor->swaps_fd = listen_to_table(monitor, "/proc/swaps", SOURCE_SWAPS);

    /* Each starts with an edge that means nothing. */
    struct epoll_event initial[SOURCE_COUNT];
    epoll_wait(monitor->epoll_fd, initial, SOURCE_COUNT, 0);

    monitor->own_mounts = must(mnt_new_monitor());
    int r = mnt_monitor_enable_kernel(monitor->own_mounts, 1);
    if (r >= 0)
        r = mnt_monitor_get_fd(monitor->own_mounts);
    if (r >= 0)
        r = add_source(monitor, r, EPOLLIN, SOURCE_OWN_MOUNTS);
    if (r < 0)
        return error_set(error, r, "cannot watch the mount table");
    mnt_monitor_event_cleanup(monitor->own_mounts);
    return host_mounts(monitor->host, VIEW_OWN, &monitor->reported_mounts, error);
}

static int listen_to_uevents(Monitor *monitor, Source source, Error *error)
{
    const char *name = source == SOURCE_KERNEL ? "kernel" : "udev";
    struct udev_monitor *uevents = monitor->uevents[source] =
        udev_monitor_new_from_netlink(monitor->udev, name);
    if (!uevents)
        return error_set(error, errno, "cannot listen to %s device events", name);

    udev_monitor_set_receive_buffer_size(uevents, UEVENT_BUFFER_BYTES);
    int r = udev_monitor_filter_add_match_subsystem_devtype(uevents, "block", NULL);
    if (r >= 0)
        r = udev_monitor_enable_receiving(uevents);
    if (r >= 0)
        r = add_source(monitor, udev_monitor_get_fd(uevents), EPOLLIN, source);
    return r < 0 ? error_set(error, r, "cannot listen to %s device events", name) : 0;
}

static int listen_to_records(Monitor *monitor, Error *error)
{
    int r = watches_init(&monitor->records, error);
    if (r >= 0)
        r = watches_add(&monitor->records, UDEV_RECORDS, error);
    if (r < 0)
        return r;
    r = add_source(monitor, monitor->records.fd, EPOLLIN, SOURCE_UDEV_RECORDS);
    return r < 0 ? error_set(error, r, "cannot listen to inotify") : 0;
}

static int listen_to_node(Monitor *monitor, Error *error)
{
    /* With no inotify instance to spare, the rescan stands in. */
    Error ignored;
    if (access(UDEV_RECORDS, F_OK) == 0 && listen_to_records(monitor, &ignored) < 0)
        log_debug("%s", ignored.message);

    int r = listen_to_mounts(monitor, error);
    if (r >= 0)
        r = listen_to_uevents(monitor, SOURCE_KERNEL, error);
    return r < 0 ? r : listen_to_uevents(monitor, SOURCE_UDEV, error);
}

int monitor_new(Host *host, Monitor **ret, Error *error)
{
    _cleanup_(monitor_freep) Monitor *monitor = xcalloc(1, sizeof *monitor);
    *monitor =
        (Monitor){.host = host, .watches.fd = -1, .records.fd = -1, .node_mounts_fd = -1, .swaps_fd = -1};
    monitor->udev = must(udev_new());
    monitor->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
    if (monitor->epoll_fd < 0)
        return error_set(error, errno, "cannot create an epoll instance");

    int r = host ? listen_to_node(monitor, error) : 0;
    if (r >= 0)
        r = watches_init(&monitor->watches, error);
    if (r < 0)
        return r;
    r = add_source(monitor, monitor->watches.fd, EPOLLIN, SOURCE_INOTIFY);
    if (r < 0)
        return error_set(error, r, "cannot listen to inotify");

    *ret = take_ptr(&monitor);
    return 0;
}

int monitor_new_for_paths(Monitor **ret, Error *error)
{
    return monitor_new(NULL, ret, error);
}

void monitor_free(Monitor *monitor)
{
    if (!monitor)
        return;
    watches_clear(&monitor->watches);
    watches_clear(&monitor->records);
    for (size_t i = 0; i < ARRAY_SIZE(monitor->uevents); i++)
        udev_monitor_unref(monitor->uevents[i]);
    udev_unref(monitor->udev);
    mnt_unref_monitor(monitor->own_mounts);
    cached_unref(monitor->reported_mounts);
    close_fd(&monitor->node_mounts_fd);
    close_fd(&monitor->swaps_fd);
    close_fd(&monitor->epoll_fd);
    free(monitor);
}

int monitor_fd(const Monitor *monitor)
{
    return monitor->epoll_fd;
}

int monitor_watch(Monitor *monitor, const char *path, Error *error)
{
    return watches_add(&monitor->watches, path, error);
}

void monitor_unwatch(Monitor *monitor, const char *path)
{
    watches_remove(&monitor->watches, path);
}

static void dispatch_uevents(struct udev_monitor *uevents, MonitorCallback *callback, void *userdata)
{
    for (int i = 0; i < UEVENTS_PER_DISPATCH; i++) {
        errno = 0;
        _cleanup_(udev_device_unrefp) struct udev_device *device = udev_monitor_receive_device(uevents);
        if (device)
            callback(&(Change){.kind = CHANGE_DEVICE, .number = udev_device_get_devnum(device)}, userdata);
        else if (errno == ENOBUFS)
            callback(&(Change){.kind = CHANGE_LOST}, userdata);
        else
            return;
    }
}

typedef struct Listener {
    MonitorCallback *callback;
    void *userdata;
} Listener;

/* A block device's record is named bMAJOR:MINOR. */
static void on_record(const Change *change, void *userdata)
{
    static const char prefix[] = UDEV_RECORDS "/b";
    const Listener *listener = userdata;
    if (change->kind == CHANGE_LOST)
        listener->callback(change, listener->userdata);
    if (!change->path || !text_starts_with(change->path, prefix))
        return;

    char *end = NULL;
    unsigned major_number = (unsigned)strtoul(change->path + strlen(prefix), &end, 10);
    if (*end != ':')
        return;
    dev_t number = makedev(major_number, (unsigned)strtoul(end + 1, NULL, 10));
    listener->callback(&(Change){.kind = CHANGE_DEVICE, .number = number}, listener->userdata);
}

/* Mount IDs are reused at once, so an equal ID proves little. */
static bool same_mount(const Mount *a, const Mount *b)
{
    return b && a->root.filesystem == b->root.filesystem && a->options_digest == b->options_digest &&
           text_equal(a->target, b->target) && text_equal(a->root.path, b->root.path) &&
           text_equal(a->source, b->source);
}

static void report_missing(Monitor *monitor, const MountTable *from, const MountTable *in,
                           MonitorCallback *callback, void *userdata)
{
    for (size_t i = 0; i < from->count; i++) {
        const Mount *mount = &from->mounts[i];
        if (same_mount(mount, mount_by_id(in, mount->id)))
            continue;
        watches_note_mount(&monitor->watches, mount->target);
        callback(&(Change){.kind = CHANGE_MOUNT, .path = mount->target, .number = mount->root.filesystem},
                 userdata);
    }
}

static void dispatch_mounts(Monitor *monitor, MonitorCallback *callback, void *userdata)
{
    mnt_monitor_event_cleanup(monitor->own_mounts);
    MountTable *current;
    if (host_mounts(monitor->host, VIEW_OWN, &current, NULL) < 0) {
        callback(&(Change){.kind = CHANGE_LOST}, userdata);
        return;
    }
    report_missing(monitor, monitor->reported_mounts, current, callback, userdata);
    report_missing(monitor, current, monitor->reported_mounts, callback, userdata);
    cached_unref(monitor->reported_mounts);
    monitor->reported_mounts = current;
}

void monitor_dispatch(Monitor *monitor, MonitorCallback *callback, void *userdata)
{
    struct epoll_event events[SOURCE_COUNT];
    bool ready[SOURCE_COUNT] = {0};
    int count = epoll_wait(monitor->epoll_fd, events, SOURCE_COUNT, 0);
    for (int i = 0; i < count; i++)
        ready[events[i].data.u32] = true;

    for (size_t i = 0; i < ARRAY_SIZE(monitor->uevents); i++)
        if (ready[i])
            dispatch_uevents(monitor->uevents[i], callback, userdata);
    if (ready[SOURCE_UDEV_RECORDS])
        watches_dispatch(&monitor->records, on_record, &(Listener){callback, userdata});
    if (ready[SOURCE_OWN_MOUNTS])
        dispatch_mounts(monitor, callback, userdata);
    if (ready[SOURCE_OWN_MOUNTS] || ready[SOURCE_INOTIFY])
        watches_dispatch(&monitor->watches, callback, userdata);
    if (ready[SOURCE_OWN_MOUNTS] || ready[SOURCE_NODE_MOUNTS] || ready[SOURCE_SWAPS])
        callback(&(Change){.kind = CHANGE_USE}, userdata);
}
