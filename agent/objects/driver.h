/* The CSIDriver, which tells the scheduler whether to heed the capacity objects. */
#pragma once

#include "agent/objects/object.h"

#define DRIVER_NAME DYNAMIC_PROVISIONER /* that is how the scheduler finds it */
#define DRIVER_COLLECTION "/apis/storage.k8s.io/v1/csidrivers"

json_t *driver_render(bool enforce);

/* `driver` may be NULL. */
bool driver_enforces(const WholeObject *driver);
