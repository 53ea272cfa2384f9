/* The node's file system, in memory: the state directory, and links and mount points. */
#pragma once

#include <stdbool.h>

#define STATE_DIR "/state"
#define LINK_LIMIT 64

/* Descriptors from here up are not real: first one for each volume, then the state directory's and its
 * files'. */
#define VOLUME_FD 100000

typedef struct SimLink {
    char *path; /* NULL for a free slot */
    char *target;
    unsigned attachment; /* of what it led to when the agent was last told */
} SimLink;

extern SimLink sim_links[LINK_LIMIT];

void files_reset(void);
const char *link_target(const char *path);

/* A NULL target removes the link. */
void link_set(const char *path, const char *target);

/* Drops or tears what was not synced, and empties /dev. */
void files_lose_power(void);

/* Files are real for as long as a configuration is read. */
void files_set_simulated(bool simulated);

void files_set_full(bool full);
bool files_are_full(void);
void ledger_remove(void);
void ledger_damage(void);
