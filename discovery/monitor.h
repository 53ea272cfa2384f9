/* Tells, without polling, that something on the node may have changed. For one thread. */
#pragma once

#include <sys/types.h>

#include "discovery/host.h"

typedef enum ChangeKind {
    CHANGE_PATH,   /* `path`, a watched path or a name in a watched directory, was changed */
    CHANGE_MOUNT,  /* `number` was mounted, unmounted or remounted at `path`, as this process sees it */
    CHANGE_USE,    /* the node's mounts or swap areas changed, so storage may have become free */
    CHANGE_DEVICE, /* the block device `number` came, went or changed */
    CHANGE_LOST,   /* events were dropped: look at everything again */
} ChangeKind;

typedef struct Change {
    ChangeKind kind;
    const char *path;
    dev_t number;
} Change;

typedef struct Monitor Monitor;
typedef void MonitorCallback(const Change *change, void *userdata);

int monitor_new(Host *host, Monitor **ret, Error *error);

/* One that hears of watched paths alone. */
int monitor_new_for_paths(Monitor **ret, Error *error);

void monitor_free(Monitor *monitor);

/* When this is readable, call monitor_dispatch(). The callback must not change the watches. */
int monitor_fd(const Monitor *monitor);
void monitor_dispatch(Monitor *monitor, MonitorCallback *callback, void *userdata);

/* Watches a path, which need not exist, until as many monitor_unwatch() calls. CHANGE_PATH names the path
 * itself when it, or a directory or link on the way to it, appears, vanishes, is replaced or is mounted over,
 * and when a file or device there is closed after writing. For a directory it also names each child that is
 * created, removed, renamed or closed after writing. Reading never causes a change. */
int monitor_watch(Monitor *monitor, const char *path, Error *error);
void monitor_unwatch(Monitor *monitor, const char *path);
