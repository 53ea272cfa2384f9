/* Finds the disks of claimed volumes that no selector takes any more. Their links die with a reboot, and
 * nothing else would look for them. It also tells a spare disk that has vanished from one that is only no
 * longer selected. Costs nothing while no volume is missing. */
#pragma once

#include "agent/node/storage/workers.h"
#include "agent/plan/snapshot.h"
#include "common/wake.h"
#include "discovery/host.h"

typedef struct DiskSearch {
    Host *host;
    Workers *workers;
    Wake wake;

    struct SearchJob *wanted; /* what the present pass has asked for in vain */
    struct SearchJob *running;
    struct SearchJob *result; /* NULL once devices have changed */
    bool outdated;            /* they have changed since `running` began */
} DiskSearch;

/* False while the answer is not known. `*ret_node` is the device of the record's storage, or NULL if it is
 * absent. */
bool disk_search_find(DiskSearch *search, const Record *record, const char **ret_node);

/* After the last disk_search_find() of a pass: looks for whatever has no answer yet. */
void disk_search_run(DiskSearch *search);

void disk_search_describe(const DiskSearch *search, Snapshot *snapshot);
void disk_search_devices_changed(DiskSearch *search);
