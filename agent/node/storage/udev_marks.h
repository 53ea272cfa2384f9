/* The files by which the udev rules know the volumes that have a tenant's data. Each is named by
 * udev_key_of(), and holds the name of its PV. */
#pragma once

#include "agent/plan/plan.h"

typedef struct UdevMarks {
    char *directory;
    Map by_volume;
    bool loaded;
} UdevMarks;

/* Adds a warning for each mark that cannot be made. */
void udev_marks_follow(UdevMarks *marks, const Snapshot *snapshot, const Plan *plan, TextList *warnings);
