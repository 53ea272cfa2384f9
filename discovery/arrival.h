/* When each device was plugged in. Private to discovery/. */
#pragma once

#include "discovery/cache.h"
#include "discovery/sysfs.h"

typedef struct Arrivals Arrivals;

/* Starts a listing of all devices. Release it with cached_unref(). */
Arrivals *arrivals_begin(Host *host);

/* The device's Device.appeared, which stays the same from one listing to the next. `udev_usec` is udev's
 * USEC_INITIALIZED, or NULL. */
uint64_t arrivals_note(Arrivals *arrivals, const Block *block, const char *udev_usec);

/* Makes the finished listing the one that the next is compared with. */
void arrivals_commit(Arrivals *arrivals, Host *host);
