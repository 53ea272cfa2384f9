/* The steps by which a takeover replaces a PV. Each follows from what the agent and the API server show, so a
 * run that is cut short can be repeated. The claim stays, and names its PV throughout, so it can bind no
 * other. */
#pragma once

#include "agent/cli/heirs.h"

typedef struct Handover {
    const Api *api;
    const Invocation *invocation;
    Listing here;
    char *waits_for; /* after a step that gave 0 */
    char *command;   /* likewise: what someone with more rights is to run, or NULL */
} Handover;

void handover_clear(Handover *handover);

/* These take what steps they can. They give 1 once all is done, and 0 until then. */
int handover_reserve(Handover *handover, const Heir *heir, Error *error);
int handover_replace(Handover *handover, const Heir *heir, Error *error);
/* Gives -EBUSY if the PV no longer has `claim_uid`, which is NULL for none. */
int handover_remove(Handover *handover, const char *pv_name, const char *uid, const char *claim_uid,
                    Error *error);

/* Says what a step waits for, takes the texts over, and gives 0. */
int handover_wait(Handover *handover, char *what, char *command);
