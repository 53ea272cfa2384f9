/* What both ends of the control socket share. A connection carries one line of JSON each way:
 * a ControlRequest, then {"status"} or {"errno","error"}. */
#pragma once

#include <sys/un.h>

#include "agent/report/control.h"

#define CONTROL_SOCKET_NAME "control.sock"

/* `directory_fd` is the open state directory, through which a path too long for an address is reached. */
struct sockaddr_un control_address(const char *state_dir, int directory_fd);

/* NULL if a text in the request is not UTF-8. */
char *control_request_format(const ControlRequest *request);

/* The texts in *ret are borrowed from `message`. */
int control_request_parse(json_t *message, ControlRequest *ret, Error *error);
