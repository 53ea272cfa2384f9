/* Stand-ins for what has no part in the simulation. They ignore their arguments, so they declare none. */
#include "agent/model/status.h"
#include "tests/sim/engine.h"

#define SUCCEEDS(name) \
    STAND_IN(int, name, void) \
    { \
        return 0; \
    }
#define RETURNS_NULL(name) \
    STAND_IN(void *, name, void) \
    { \
        return NULL; \
    }
#define DOES_NOTHING(name) \
    STAND_IN(void, name, void) \
    { \
    }

SUCCEEDS(sd_event_new)
SUCCEEDS(sd_event_add_signal)
SUCCEEDS(sd_event_set_watchdog)
SUCCEEDS(sd_event_loop)
SUCCEEDS(sigprocmask)
SUCCEEDS(mallopt)
SUCCEEDS(malloc_trim)
SUCCEEDS(host_new)
SUCCEEDS(workers_new)
SUCCEEDS(monitor_new)
SUCCEEDS(monitor_fd)
SUCCEEDS(monitor_watch)
SUCCEEDS(upstream_find_process)
SUCCEEDS(root_state_capture)
RETURNS_NULL(host_proc_dir)
RETURNS_NULL(kube_client_namespace)
RETURNS_NULL(kube_client_event)
RETURNS_NULL(workers_event)
DOES_NOTHING(config_free)
DOES_NOTHING(device_list_add_links)
DOES_NOTHING(host_check_container)
DOES_NOTHING(kube_client_observe)
DOES_NOTHING(monitor_unwatch)
DOES_NOTHING(udev_marks_follow)
DOES_NOTHING(usage_describe)

STAND_IN(Usage, usage_of, void)
{
    return (Usage){0};
}
