/* The root-only socket in the state directory, through which the operator's commands reach the agent. */
#pragma once

#include <jansson.h>
#include <systemd/sd-event.h>

#include "common/error.h"

typedef enum ControlCommand {
    CONTROL_STATUS,
    CONTROL_RELEASE_WIPE,
    CONTROL_RELEASE_KEEP,
    CONTROL_CORDON,
    CONTROL_UNCORDON,
    CONTROL_RETIRE,
    CONTROL_RETIRE_WIPE,
    CONTROL_FORGET,
    CONTROL_COMMAND_COUNT,
} ControlCommand;

/* The client finds the volume in a status and then names it exactly, so that the agent acts on the very
 * storage that the operator was shown, or refuses. */
typedef struct ControlRequest {
    ControlCommand command;
    bool all;             /* the whole node, including disks that appear later */
    const char *name;     /* the volume's, as in the status */
    const char *identity; /* the same; NULL if the status had none */
    const char *claim;    /* namespace/name, for CONTROL_RELEASE_KEEP */
} ControlRequest;

/* Returns once the order is on record, with the status after it in *ret_status. */
typedef int ControlHandler(const ControlRequest *request, json_t **ret_status, Error *error, void *userdata);

typedef struct ControlServer ControlServer;

/* The caller holds the ledger's lock, so a socket that is already there is stale. */
int control_server_new(sd_event *event, const char *state_dir, ControlHandler *handler, void *userdata,
                       ControlServer **ret, Error *error);
void control_server_free(ControlServer *server);

/* The client's side; blocks. */
int control_call(const char *state_dir, const ControlRequest *request, json_t **ret_status, Error *error);
