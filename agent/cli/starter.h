/* A first configuration, which selects exactly the disks that a scan found free. */
#pragma once

#include "agent/cli/listing.h"
#include "discovery/device.h"

typedef struct Starter {
    TextList globs; /* each matches one path */
    bool types[DEVICE_TYPE_COUNT];
    bool has_kernel_names; /* which may lead to other disks after a reboot */
} Starter;

Starter starter_from_scan(const Listing *scan, const DeviceList *devices);
void starter_clear(Starter *starter);

/* Both need at least one glob, as an empty list would match every disk. */
json_t *starter_to_json(const Starter *starter);
void starter_to_yaml(const Starter *starter, Buffer *out);
