/* All that the owner of a tree's root can set on it, which a wipe puts back. */
#pragma once

#include "common/error.h"
#include "common/text.h"

#define LOST_AND_FOUND "lost+found"

/* The text is printable ASCII. The ledger and the PV keep it, so it is a released format. */
int root_state_capture(int root_fd, char **ret, Error *error);

/* Whether root_state_restore() will understand `text`. */
int root_state_check(const char *text, Error *error);

/* Whether `text` is of the first version, which lacks the traits, the project and the hints. */
static inline bool root_state_is_partial(const char *text)
{
    return text && text_starts_with(text, "v1 ");
}

/* What is on record, but is not for root_state_restore() to put back. */
typedef struct RootTraits {
    bool known;
    bool lost_and_found;
    bool read_only; /* a btrfs subvolume that is */
    bool encrypted;
} RootTraits;

RootTraits root_state_traits(const char *text);

/* The directory must be empty, or its casefold flag cannot change. With a NULL `text`, keeps owner and mode,
 * and drops ACLs, user. and trusted. attributes, XFS's hints and the immutable and append-only flags. */
int root_state_restore(int root_fd, const char *text, Error *error);

/* Clears the flags that keep a file or directory from being removed. Returns 0 or a negative errno. */
int inode_unprotect(int fd);

bool inode_is_encrypted(int fd);
bool root_has_lost_and_found(int root_fd);
