/* Changes to the mount table. Each leaves its target up to date. */
#pragma once

#include <sys/mount.h>

#include "csi/access.h"
#include "csi/device.h"
#include "csi/target.h"

/* The flags that a bind mount can add to those of its source. */
#define MOUNT_RESTRICTIONS ((unsigned long)(MS_RDONLY | MS_NOSUID | MS_NODEV | MS_NOEXEC))

GrpcStatus mount_filesystem(const ThinDevice *device, const VolumeAccess *access, Target *target,
                            Error *error);

/* `source` is an open directory or device node. */
GrpcStatus mount_bind(int source, unsigned long restrictions, Target *target, Error *error);

/* Unmounts the volume until nothing is mounted there, and refuses to unmount anything else. */
GrpcStatus unmount_volume(const char *id, Target *target, Error *error);
