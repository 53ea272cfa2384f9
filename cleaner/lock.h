/* A lock per volume that a cleaner command inherits, so that it outlives a killed agent. */
#pragma once

#include "discovery/identity.h"
#include "discovery/verdict.h"

/* Returns the lock's descriptor, or -1 with VERDICT_CLEANER_RUNNING or VERDICT_UNREADABLE in *ret_finding. */
int volume_lock_take(const char *lock_dir, const Identity *identity, Finding *ret_finding);

/* Whether anyone holds the lock. Creates nothing. */
Finding volume_lock_check(const char *lock_dir, const Identity *identity);
