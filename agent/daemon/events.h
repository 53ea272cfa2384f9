/* Warning Events. One trouble with one object is one Event, across restarts too, whose count goes up. */
#pragma once

#include "agent/kube/client.h"
#include "common/map.h"

typedef struct EventTarget {
    const char *kind;
    const char *namespace; /* NULL for the cluster's own objects */
    const char *name;
    const char *uid;
} EventTarget;

typedef struct Events {
    KubeClient *client;
    const char *node_name;
    bool cluster_wide; /* a successor on another host carries on with the same Events */
    Map sent;          /* by the Event's name */
    struct Event *queue;
    struct Event *queue_end;
    bool busy;
} Events;

/* `topic` tells apart the troubles of one object that share a reason. Returns at once. */
void events_warn(Events *events, const EventTarget *target, const char *reason, const char *topic,
                 const char *message);

/* For a caller that paces itself: puts a new message on the Event now. False if the last is still unsent. */
bool events_restate(Events *events, const EventTarget *target, const char *reason, const char *message);

/* Tries again those that failed, and forgets those that the server has dropped by now. */
void events_tidy(Events *events);
