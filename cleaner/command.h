/* A class's blockCleanerCommand. */
#pragma once

#include "cleaner/job.h"

int command_wipe(WipeJob *job);

/* A command that is being started holds copies of every wipe's descriptors for a moment. After this, those
 * that the caller has closed are really closed. */
void command_await_spawns(void);
