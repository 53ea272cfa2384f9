/* The owner, mode, flags, ACLs and extended attributes of a tree's root, which a wipe puts back. */
#pragma once

#include "common/error.h"

/* The text is printable ASCII. The ledger and the PV keep it, so it is a released format. */
int root_state_capture(int root_fd, char **ret, Error *error);
