/* Which free extents are known to hold only zeros. That is kept in the state directory, and holds only until
 * someone else changes the group or a disk is attached anew. Losing it costs only time. */
#pragma once

#include "pool/lvm/group.h"

/* Both are called under the group's lock. The file is gone in between, so a crash leaves nothing that is
 * untrue.
 */
Extents clean_take(const char *state_dir, const Group *group);
void clean_store(const char *state_dir, const Group *group, const Extents *clean);
