#include "agent/objects/driver.h"

json_t *driver_render(bool enforce)
{
    json_t *object = must(json_pack("{ss ss s{ss} s{sb sb}}", "apiVersion", "storage.k8s.io/v1", "kind",
                                    "CSIDriver", "metadata", "name", DRIVER_NAME, "spec", "attachRequired",
                                    false, "storageCapacity", enforce));
    mark_managed_by_us(object);
    return object;
}

bool driver_enforces(const WholeObject *driver)
{
    return driver && json_is_true(json_in(driver->json, "spec", "storageCapacity", NULL));
}
