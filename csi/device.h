/* From a volume's id to its block device, and back. */
#pragma once

#include "csi/status.h"
#include "discovery/sysfs.h"

typedef struct ThinDevice {
    int fd;      /* while it is open, the device's number cannot pass to another volume */
    Block block; /* what a pod gets: the thin volume, or the encryption on it */
    Block thin;
    uint64_t size;
} ThinDevice;

#define THIN_DEVICE_CLOSED ((ThinDevice){.fd = -1})

/* Follows the agent's link, and proves that it leads to this volume. */
GrpcStatus thin_device_open(const char *id, ThinDevice *device, Error *error);

/* The same for a device that is known by its number, which needs no link. It is not opened. */
bool thin_device_identify(dev_t number, const char *id, ThinDevice *device);

/* Due also after a failure of either. */
void thin_device_close(ThinDevice *device);

/* Whether that is the device mapper's name for the volume, in any volume group. */
bool thin_name_matches(const char *name, const char *id);
