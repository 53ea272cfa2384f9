/* The process between the agent and a cleaner command. It holds the command, and all that the command starts,
 * to the wipe's lease even if the agent is stopped or killed.
 *
 * It is this program, run under the name GUARD_NAME with the command as its arguments. Its standard input is
 * a SOCK_SEQPACKET socket on which it takes GuardOrders. When that is shut, it kills everything. */
#pragma once

#include <stdint.h>

/* Unlike the agent's, so that a signal that is sent by name does not reach both. */
#define GUARD_NAME "cleaner-guard"

#define GUARD_LOCK_DESCRIPTOR 40 /* above those that scripts redirect by habit */

typedef struct GuardOrder {
    uint64_t run_until; /* clock_now(); from then on everything is paused */
    uint64_t signal;    /* to send to everything, or 0 */
} GuardOrder;

typedef enum GuardEnding {
    GUARD_ENDED,       /* `code` is the command's wait status */
    GUARD_NOT_STARTED, /* `code` is an errno */
    GUARD_KILLED,
    GUARD_NOT_PAUSED, /* killed, since it went on in the kernel */
} GuardEnding;

/* The one answer, sent when no process is left. There is none if the guard itself was killed. */
typedef struct GuardReport {
    GuardEnding ending;
    int code;
} GuardReport;

/* Returns only if this process was not started as the guard. Call it before any thread starts. */
void guard_run_if_asked(char **argv);
