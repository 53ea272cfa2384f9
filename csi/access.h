/* How a volume is to be used: a request's VolumeCapability, checked. */
#pragma once

#include "csi/csi.pb-c.h"
#include "csi/status.h"

typedef struct VolumeAccess {
    const char *fs_type; /* NULL for Block; may point into the capability */
    unsigned long flags; /* these two are for mount(2) */
    char *data;
    bool single_pod;
} VolumeAccess;

/* Fills in a zeroed `access`, which the caller clears also after a failure. `capability` may be NULL. */
GrpcStatus volume_access_parse(const Csi__VolumeCapability *capability, VolumeAccess *access, Error *error);
void volume_access_clear(VolumeAccess *access);
