/* The built-in methods for a device that the job holds exclusively. */
#pragma once

#include "cleaner/job.h"

int methods_wipe(WipeJob *job);
