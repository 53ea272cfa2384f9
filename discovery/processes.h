/* The node's processes, as its procfs shows them. Private to discovery/. */
#pragma once

#include "discovery/mounts.h"

/* A descriptor that is open for writing. */
typedef struct Writer {
    /* For a block device, its number and "/". For a file, st_dev and the path that the kernel prints, until
     * it has been found in a mount table. */
    Place place;
    uint64_t inode;
    uint64_t mount_id;
    pid_t pid;
} Writer;

typedef struct Writers {
    Writer *items;
    size_t count;
} Writers;

void writers_clear(Writers *writers);

/* They must be sorted by place_compare(). */
Span writers_within(const Writers *writers, const Place *directory);

typedef struct Member {
    uint64_t namespace; /* of mounts; 0 if the process may not be examined */
    pid_t pid;
} Member;

typedef struct Processes {
    Writers devices;
    Writers files;
    Member *members; /* of every mount namespace but our own and process 1's, by namespace and then ID */
    size_t member_count;
} Processes;

/* Looks at every process but this one. Fails if we lack the right to examine processes in general. Fills in a
 * zeroed Processes, which the caller clears also after a failure. */
int processes_read(const Host *host, Processes *processes, Error *error);
void processes_clear(Processes *processes);

/* As in "process 812 (dd)". */
char *process_name(const Host *host, pid_t pid);

/* False if it belongs to a pod, the kubelet or a cleaner command, or has ended. */
bool process_is_hosts(const Host *host, pid_t pid);
