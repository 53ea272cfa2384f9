/* What an operator can ask of an agent. */
#pragma once

#include <stdbool.h>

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
