/* The kernel's table for a move. pvmove's own passes over errors: it would let the tenant read a region that
 * was never copied, and acknowledge a write that missed the old place. */
#pragma once

#include "pool/lvm/group.h"

/* The device mapper's UUID for the volume's move, or NULL if it has no active move of the sort that we make.
 */
char *move_table_uuid(const Group *group, const LogicalVolume *lv);

/* Has the mirror heed errors, and then copy from the start. It holds writes back after one, until it is
 * halted. Both accept NULL and a table that is no mirror, and return 0 or a negative errno. */
int move_table_guard(const char *uuid);

/* Leads all I/O to the old place. lvm would wait for ever to suspend a volume whose writes are held back. */
int move_table_halt(const char *uuid);
