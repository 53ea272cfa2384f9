/* Empties the directory tree that a job has open. */
#pragma once

#include "cleaner/job.h"

int tree_wipe(WipeJob *job);
