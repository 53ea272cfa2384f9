/* The inotify half of the monitor. Private to discovery/. */
#pragma once

#include "common/map.h"
#include "discovery/monitor.h"

typedef struct Watches {
    int fd;
    Map by_path;
    Map topics;
    Map stale; /* the watches whose path may now lead elsewhere */
} Watches;

int watches_init(Watches *watches, Error *error);
void watches_clear(Watches *watches);

int watches_add(Watches *watches, const char *path, Error *error);
void watches_remove(Watches *watches, const char *path);

/* inotify says nothing when something is mounted over a directory. */
void watches_note_mount(Watches *watches, const char *target);

/* Reports what inotify has queued and what was noted. */
void watches_dispatch(Watches *watches, MonitorCallback *callback, void *userdata);
