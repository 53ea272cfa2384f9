#pragma once

/* How a part says that what it knows has changed. It only asks for a pass, and never runs one. */
typedef struct Wake {
    void (*call)(void *userdata);
    void *userdata;
} Wake;

static inline void wake_up(const Wake *wake)
{
    wake->call(wake->userdata);
}
