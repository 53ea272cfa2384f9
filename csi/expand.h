#pragma once

#include "csi/device.h"
#include "csi/target.h"

/* Grows the filesystem that is mounted writable at `target` until it fills the device. */
GrpcStatus filesystem_grow(const ThinDevice *device, const Target *target, Error *error);
