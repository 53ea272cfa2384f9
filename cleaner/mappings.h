/* Takes down the device-mapper and md devices that the node activated from a tenant's data. */
#pragma once

#include "cleaner/job.h"

/* Only reads. From a volume's directory in sysfs, lists those of all mappings on it, each before whatever it
 * stands on. Fails if any of them is not the volume's alone. */
int mappings_plan(const char *directory, TextList *order, Error *error);

/* Refuses with VERDICT_HOLDERS, and a detail that begins with `holders`, if one has to stay. */
int mappings_deactivate(WipeJob *job, const char *holders);
