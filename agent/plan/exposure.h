/* Which StorageClass an infra class is offered under, and which may draw on it. The mapping in force is on
 * the StorageClasses that the controller keeps, and wins over the agent's own configuration. */
#pragma once

#include "agent/plan/snapshot.h"

typedef enum Exposure {
    EXPOSURE_OPEN,
    EXPOSURE_AWAITED, /* its StorageClass does not exist, or is not yet mapped to it */
    EXPOSURE_UNMAPPED,
    EXPOSURE_FORBIDDEN,
} Exposure;

/* For a static class. `ret` may be NULL, and is set only for EXPOSURE_OPEN. */
Exposure class_exposure(const Snapshot *snapshot, const ClassConfig *class, const StorageClass **ret);

/* The name under which its volumes appear: for a static class, its guest's if there is one. */
const char *class_public_name(const Snapshot *snapshot, const ClassConfig *class);

/* Whether a static class on this node feeds the StorageClass. */
bool storage_class_is_fed(const Snapshot *snapshot, const StorageClass *storage_class);

/* The verdict of infraStorageClassEnforcement. */
bool class_is_allowed(const Config *config, const StorageClass *storage_class, const char *infra_class);
