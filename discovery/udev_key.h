#pragma once

#include <sys/types.h>

/* The name by which systemd/63-withhold-localvol.rules knows a block device, from properties that no tenant
 * can change. NULL while udev's database lacks the device; empty if it has no such name. */
char *udev_key_of(dev_t number);
