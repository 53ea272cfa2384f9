/* A class's blockCleanerCommand. */
#pragma once

#include "cleaner/job.h"

/* Runs the command on the device that the job has proved, but does not hold, and flushes after it. */
int command_wipe(WipeJob *job);
