#include "discovery/udev_key.h"

#include <libudev.h>
#include <limits.h>
#include <string.h>

#include "common/text.h"

DEFINE_CLEANUP(struct udev *, udev_unref)
DEFINE_CLEANUP(struct udev_device *, udev_device_unref)

static const char *property(struct udev_device *device, const char *name)
{
    const char *value = udev_device_get_property_value(device, name);
    return value ? value : "";
}

char *udev_key_of(dev_t number)
{
    _cleanup_(udev_unrefp) struct udev *udev = must(udev_new());
    _cleanup_(udev_device_unrefp) struct udev_device *device = udev_device_new_from_devnum(udev, 'b', number);
    if (!device || udev_device_get_is_initialized(device) <= 0)
        return NULL;

    /* The member of an array gets its MD_UUID too. */
    bool is_array = text_starts_with(udev_device_get_sysname(device), "md");
    _cleanup_free_ char *disk =
        xasprintf("%s+%s+%s%s", property(device, "ID_WWN"), property(device, "ID_SERIAL"),
                  property(device, "DM_UUID"), is_array ? property(device, "MD_UUID") : "");
    _cleanup_free_ char *key = text_equal(udev_device_get_devtype(device), "partition")
                                   ? xasprintf("%s@%s", disk, property(device, "ID_PART_ENTRY_OFFSET"))
                                   : xstrdup(disk);
    bool usable = !text_equal(disk, "++") && !strchr(key, '/') && strlen(key) <= NAME_MAX;
    return usable ? take_ptr(&key) : xstrdup("");
}
