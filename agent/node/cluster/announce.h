/* Says in the log and in Events what has changed, and nothing when nothing has. */
#pragma once

#include "agent/daemon/events.h"
#include "agent/plan/plan.h"

typedef struct Announcer {
    Events events;
    Map told;          /* by class and path */
    TextList troubles; /* of the node, as last logged */
} Announcer;

void announce_volumes(Announcer *announcer, const Snapshot *snapshot, const Plan *plan);
void announce_warning(Announcer *announcer, const Action *action);
void announce_troubles(Announcer *announcer, const TextList *problems, const TextList *warnings);
