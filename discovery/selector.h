/* Which disks a class asks for. Pure. */
#pragma once

#include "discovery/device.h"

typedef enum Rotation {
    ROTATION_ANY,
    ROTATION_YES,
    ROTATION_NO,
} Rotation;

/* Lists hold globs. An empty list matches everything, except that `types` defaults to whole disks. */
typedef struct DeviceSelector {
    TextList paths;
    TextList exclude_paths;
    bool types[DEVICE_TYPE_COUNT];
    TextList models;
    TextList vendors;
    TextList serials;
    TextList udev; /* PROPERTY=glob; all must match */
    Rotation rotation;
    uint64_t min_size;
    uint64_t max_size; /* 0 for no limit */
    uint64_t settle_usec;
} DeviceSelector;

bool selector_matches(const DeviceSelector *selector, const Device *device);

/* Why a device that matches is refused all the same, use and content aside. `now` is clock_now(); for
 * VERDICT_SETTLING, *ret_settled is when to ask again. */
Finding selector_judge(const DeviceSelector *selector, const Device *device, uint64_t now,
                       uint64_t *ret_settled);
