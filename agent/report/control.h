/* The root-only socket in the state directory, through which the operator's commands reach the agent. */
#pragma once

#include <jansson.h>
#include <systemd/sd-event.h>

#include "agent/model/order.h"
#include "common/error.h"

/* Returns once the order is on record, with the status after it in *ret_status. */
typedef int ControlHandler(const ControlRequest *request, json_t **ret_status, Error *error, void *userdata);

typedef struct ControlServer ControlServer;

/* The caller holds the ledger's lock, so a socket that is already there is stale. */
int control_server_new(sd_event *event, const char *state_dir, ControlHandler *handler, void *userdata,
                       ControlServer **ret, Error *error);
void control_server_free(ControlServer *server);

/* The client's side; blocks. */
int control_call(const char *state_dir, const ControlRequest *request, json_t **ret_status, Error *error);
