#include "discovery/selector.h"

#include <fnmatch.h>
#include <string.h>

#include "common/clock.h"
#include "discovery/cloud.h"

static bool glob_matches(const char *glob, const char *text)
{
    return text && fnmatch(glob, text, 0) == 0;
}

static bool list_allows(const TextList *globs, const char *text)
{
    for (size_t i = 0; i < globs->count; i++)
        if (glob_matches(globs->items[i], text))
            return true;
    return globs->count == 0;
}

static bool glob_finds(const char *glob, const Device *device)
{
    for (size_t i = 0; i < device->links.count; i++)
        if (glob_matches(glob, device->links.items[i]))
            return true;
    return glob_matches(glob, device->node);
}

static bool any_glob_finds(const TextList *globs, const Device *device)
{
    for (size_t i = 0; i < globs->count; i++)
        if (glob_finds(globs->items[i], device))
            return true;
    return false;
}

static bool has_property(const Device *device, const char *wanted)
{
    size_t name_length = strcspn(wanted, "=") + 1;
    for (size_t i = 0; wanted[name_length - 1] == '=' && i < device->properties.count; i++) {
        const char *property = device->properties.items[i];
        if (strncmp(property, wanted, name_length) == 0)
            return glob_matches(wanted + name_length, property + name_length);
    }
    return false;
}

static bool type_matches(const DeviceSelector *selector, DeviceType type)
{
    for (size_t i = 0; i < DEVICE_TYPE_COUNT; i++)
        if (selector->types[i])
            return type != DEVICE_OTHER && selector->types[type];
    return type == DEVICE_DISK;
}

bool selector_matches(const DeviceSelector *selector, const Device *device)
{
    for (size_t i = 0; i < selector->udev.count; i++)
        if (!has_property(device, selector->udev.items[i]))
            return false;

    return type_matches(selector, device->type) &&
           (selector->paths.count == 0 || any_glob_finds(&selector->paths, device)) &&
           !any_glob_finds(&selector->exclude_paths, device) &&
           list_allows(&selector->models, device->model) && list_allows(&selector->vendors, device->vendor) &&
           list_allows(&selector->serials, device->serial) &&
           (selector->rotation == ROTATION_ANY ||
            device->rotational == (selector->rotation == ROTATION_YES)) &&
           device->size >= selector->min_size &&
           (selector->max_size == 0 || device->size <= selector->max_size);
}

/* Whether the glob's author cannot have meant local disks alone: it is an exact path, spells out a network
 * transport, or is in a directory of the operator's own links. */
static bool is_deliberate(const char *glob)
{
    static const char *const transports[] = {"nbd", "rbd", "iscsi", "etherd", "/ip-", "-fc-", "/fc-"};
    for (size_t i = 0; i < ARRAY_SIZE(transports); i++)
        if (strstr(glob, transports[i]))
            return true;

    size_t fixed = strcspn(glob, "*?[");
    if (glob[fixed] == '\0')
        return true;
    return fixed > 1 && memchr(glob + 1, '/', fixed - 1) && !text_starts_with(glob, "/dev/");
}

static bool is_named_cloud_disk(const DeviceSelector *selector, const Device *device)
{
    const char *word = cloud_disk_word(device->vendor, device->model);
    if (!word)
        return false;
    for (size_t i = 0; i < selector->models.count; i++)
        if (strstr(selector->models.items[i], word) && glob_matches(selector->models.items[i], device->model))
            return true;
    for (size_t i = 0; i < selector->paths.count; i++)
        if (strstr(selector->paths.items[i], word) && glob_finds(selector->paths.items[i], device))
            return true;
    return device->serial && text_list_contains(&selector->serials, device->serial);
}

static bool is_named(const DeviceSelector *selector, const Device *device)
{
    if (is_named_cloud_disk(selector, device))
        return true;
    for (size_t i = 0; i < selector->paths.count; i++)
        if (is_deliberate(selector->paths.items[i]) && glob_finds(selector->paths.items[i], device))
            return true;
    return false;
}

Finding selector_judge(const DeviceSelector *selector, const Device *device, uint64_t now,
                       uint64_t *ret_settled)
{
    if (device->size == 0)
        return finding_make(VERDICT_EMPTY, "%s has a size of zero", device->node);
    if (device->read_only)
        return finding_make(VERDICT_READ_ONLY, "%s is read-only", device->node);
    if (device->suspended)
        return finding_make(VERDICT_SUSPENDED, "%s is suspended", device->node);
    if (device->removable)
        return finding_make(VERDICT_REMOVABLE, "%s is removable", device->node);
    if (device->boot_partition)
        return finding_make(VERDICT_BOOT_PARTITION, "%s is a boot or firmware partition", device->node);
    if (device->network_backed && !is_named(selector, device))
        return finding_make(VERDICT_NETWORK_BACKED, "%s is reached over a network", device->node);

    /* At boot nothing else makes a disk wait for the link that would exclude it. udev's event ends the wait.
     */
    if (device->awaits_udev && selector->exclude_paths.count > 0) {
        if (ret_settled)
            *ret_settled = UINT64_MAX;
        return finding_make(VERDICT_SETTLING,
                            "udevd has yet to make the links of %s, which excludePaths may name",
                            device->node);
    }

    uint64_t settled;
    if (__builtin_add_overflow(device->appeared, selector->settle_usec, &settled))
        settled = UINT64_MAX;
    if (device->appeared == 0 || selector->settle_usec == 0 || now >= settled)
        return (Finding){0};
    if (ret_settled)
        *ret_settled = settled;
    return finding_make(VERDICT_SETTLING, "%s was plugged in less than %g s ago", device->node,
                        (double)selector->settle_usec / (double)USEC_PER_SEC);
}
