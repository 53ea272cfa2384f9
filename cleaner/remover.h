/* Removes directory entries for a tree wipe, on several threads once there are many.
 * A failed removal is only noted, since it may succeed once others have made room. */
#pragma once

#include <sys/stat.h>

#include "cleaner/job.h"

typedef struct Remover Remover;

typedef struct Directory {
    int fd;
    size_t depth; /* below the root, where it was found */
} Directory;

typedef struct NameEntry {
    uint64_t inode;
    size_t name; /* an offset into `names` */
} NameEntry;

/* Entries of one directory that are not directories. */
typedef struct Batch {
    Buffer names;
    NameEntry *entries;
    size_t count;
} Batch;

void batch_add(Batch *batch, uint64_t inode, const char *name);

/* Between these two, the job is only used through the remover. */
Remover *remover_new(WipeJob *job, const struct stat *root);
void remover_free(Remover *remover);
DEFINE_CLEANUP(Remover *, remover_free)

/* job_gate() for all threads at once, when it is due. False once the job has ended. */
bool remover_gate(Remover *remover);

/* Takes the batch over. Its files may outlast the call, until remover_finish_round(). */
void remover_submit(Remover *remover, Directory directory, Batch *batch);
void remover_remove_directory(Remover *remover, Directory parent, const char *name);

/* Notes that `action` failed on `name`. A mount there ends the job. */
void remover_note(Remover *remover, int code, const char *action, const char *name);

/* Waits for the other threads. Returns how much the round removed, and its last trouble if it had any. */
uint64_t remover_finish_round(Remover *remover, Error *ret_trouble);

/* Opens one name, never through a link or into a mount (EXDEV). Returns the descriptor, or -1 with errno. */
int open_within(int directory, const char *name, int flags);
