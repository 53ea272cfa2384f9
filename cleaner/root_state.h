/* The owner, mode, flags, ACLs and extended attributes of a tree's root, which a wipe puts back. */
#pragma once

#include "common/error.h"

/* The text is printable ASCII. The ledger and the PV keep it, so it is a released format. */
int root_state_capture(int root_fd, char **ret, Error *error);

/* Whether root_state_restore() will understand `text`. */
int root_state_check(const char *text, Error *error);

/* With a NULL `text`, keeps owner and mode, and drops ACLs, user. and trusted. attributes and the immutable
 * and append-only flags. */
int root_state_restore(int root_fd, const char *text, Error *error);

/* Clears the immutable and append-only flags of a file or directory. Returns 0 or a negative errno. */
int inode_unprotect(int fd);
