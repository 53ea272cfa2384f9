/* Holds all pods together to a volume's ioLimits, through io.max of the cgroup that they share. */
#pragma once

#include "agent/node/storage/live_entry.h"

void throttle_apply(LiveEntry *live, const IoLimits *limits);
