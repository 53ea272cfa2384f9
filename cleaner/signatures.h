/* The Quick method. */
#pragma once

#include "cleaner/disk.h"

/* Erases every signature on the disk, in the partitions of its table and in `partitions`, and reads back. */
int signatures_erase(Disk *disk, const ExtentList *partitions);
