/* One-shot timers on the monotonic clock. Like allocation, these abort when they fail. */
#pragma once

#include <systemd/sd-event.h>

/* The timer starts out disarmed. */
sd_event_source *oneshot_new(sd_event *event, sd_event_time_handler_t handler, void *userdata);
void oneshot_arm(sd_event_source *timer, uint64_t delay_usec);
void oneshot_disarm(sd_event_source *timer);
