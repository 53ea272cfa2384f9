/* The built-in methods for a device that the job holds exclusively. */
#pragma once

#include "cleaner/job.h"

/* Drops the partitions, runs the method from the request's position to the device's end, and flushes. */
int methods_wipe(WipeJob *job);
