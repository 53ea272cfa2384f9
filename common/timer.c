#include "common/timer.h"

#include "common/clock.h"
#include "common/memory.h"

sd_event_source *oneshot_new(sd_event *event, sd_event_time_handler_t handler, void *userdata)
{
    /* A loop that has ended takes no new source, and would never run it: the functions below accept NULL. */
    if (sd_event_get_state(event) == SD_EVENT_FINISHED)
        return NULL;

    /* The default accuracy would add up to 250 ms to every request. */
    sd_event_source *timer = NULL;
    sd_event_add_time(event, &timer, CLOCK_MONOTONIC, UINT64_MAX, 1, handler, userdata);
    oneshot_disarm(must(timer));
    return timer;
}

void oneshot_arm(sd_event_source *timer, uint64_t delay_usec)
{
    if (!timer)
        return;
    sd_event_source_set_time(timer, delay_usec > 0 ? clock_now() + delay_usec : 0);
    sd_event_source_set_enabled(timer, SD_EVENT_ONESHOT);
}

void oneshot_disarm(sd_event_source *timer)
{
    if (timer)
        sd_event_source_set_enabled(timer, SD_EVENT_OFF);
}
