/* Whether anything uses a piece of storage. May hang on a sick disk. */
#pragma once

#include "discovery/storage.h"

typedef enum UseProbe {
    USE_TRY_EXCLUSIVE,  /* also try, and drop, a read-only exclusive open */
    USE_HELD_BY_CALLER, /* the caller has the device open exclusively */
    USE_PODS_ONLY, /* the caller may itself mount or map the device: only the kubelet's mount or loop counts
                    */
} UseProbe;

/* A device is in use if it or a partition of it is mounted, swap, held, a multipath member, open exclusively
 * or under a loop device. A tree is in use if a pod has it or part of it mounted, if anything is mounted
 * inside it, or if a file in it is swap or backs a loop device. */
Finding use_check(Host *host, const Storage *storage, UseProbe probe);
