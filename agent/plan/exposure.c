#include "agent/plan/exposure.h"

#include <string.h>

#include "agent/plan/planner.h"

/* While a class moves from one guest to another both may list it, and each pass must choose the same. */
static const StorageClass *find_guest(const Snapshot *snapshot, const ClassConfig *class)
{
    const StorageClass *found = NULL;
    MAP_FOREACH(const StorageClass, guest, snapshot->storage_classes)
        if (text_list_contains(&guest->mapped_from, class->name) &&
            (!found || strcmp(guest->meta.name, found->meta.name) < 0))
            found = guest;
    return found;
}

bool class_is_allowed(const Config *config, const StorageClass *storage_class, const char *infra_class)
{
    const Enforcement *rules = config->enforcement;
    bool is_guest = text_list_contains(&storage_class->mapped_from, infra_class);
    if (!rules)
        return is_guest || config_driver_type(config) == STORAGE_DRIVER_NONE ||
               config_guest_of(config, infra_class);
    return rules->allow_all || text_list_contains(&rules->allow_list, infra_class) ||
           (rules->allow_default && !is_guest && !storage_class->names_infra_class);
}

Exposure class_exposure(const Snapshot *snapshot, const ClassConfig *class, const StorageClass **ret)
{
    const Config *config = snapshot->config;
    const StorageClass *storage_class = find_guest(snapshot, class);
    if (!storage_class && config_driver_type(config) != STORAGE_DRIVER_NONE)
        return config_guest_of(config, class->name) ? EXPOSURE_AWAITED : EXPOSURE_UNMAPPED;

    if (!storage_class) {
        storage_class = map_get(snapshot->storage_classes, class->name);
        /* A guest StorageClass of this name is mapped to another class. */
        if (!storage_class || storage_class->mapped_from.count > 0)
            return EXPOSURE_AWAITED;
    }
    if (!class_is_allowed(config, storage_class, class->name))
        return EXPOSURE_FORBIDDEN;
    if (ret)
        *ret = storage_class;
    return EXPOSURE_OPEN;
}

const char *class_public_name(const Snapshot *snapshot, const ClassConfig *class)
{
    const StorageClass *guest = !class->pool ? find_guest(snapshot, class) : NULL;
    return guest ? guest->meta.name : class->name;
}

bool storage_class_is_fed(const Snapshot *snapshot, const StorageClass *storage_class)
{
    for (size_t i = 0; i < snapshot->config->class_count; i++) {
        const ClassConfig *class = &snapshot->config->classes[i];
        const StorageClass *fed = NULL;
        if (!class->pool && class_applies(snapshot, class) &&
            class_exposure(snapshot, class, &fed) == EXPOSURE_OPEN && fed == storage_class)
            return true;
    }
    return false;
}

bool require_exposure(Planner *planner, Volume *volume)
{
    /* A pool is open to any StorageClass that is allowed, which is settled claim by claim. */
    if (volume->class->pool)
        return true;

    const char *name = volume->class->name;
    Exposure exposure = class_exposure(planner->snapshot, volume->class, NULL);
    if (exposure == EXPOSURE_UNMAPPED)
        volume_skip(planner, volume, ADMISSION_EXCLUDED, WHY_CLASS_NOT_MAPPED,
                    "storageDriver maps no StorageClass to %s", name);
    else if (exposure == EXPOSURE_FORBIDDEN)
        volume_skip(planner, volume, ADMISSION_EXCLUDED, WHY_CLASS_NOT_ALLOWED,
                    "infraStorageClassEnforcement does not allow the class %s", name);
    else
        return true;
    return false;
}

bool require_storage_class(Planner *planner, Volume *volume)
{
    const Snapshot *snapshot = planner->snapshot;
    const char *name = volume->class->name;
    if (class_exposure(snapshot, volume->class, NULL) == EXPOSURE_OPEN)
        return true;

    const GuestClass *guest = config_guest_of(snapshot->config, name);
    if (guest || map_get(snapshot->storage_classes, name))
        volume_say(planner, volume, VOLUME_WAITING, WHY_MAPPING_NOT_IN_FORCE,
                   "the controller has not mapped the StorageClass %s to %s", guest ? guest->name : name,
                   name);
    else
        volume_say(planner, volume, VOLUME_WAITING, WHY_NO_STORAGE_CLASS,
                   "the StorageClass %s does not exist", name);
    return false;
}

/* A PV stays when its StorageClass is deleted, unless that name is now mapped to another class. */
static bool is_as_awaited(const Snapshot *snapshot, const Volume *volume)
{
    const GuestClass *guest = config_guest_of(snapshot->config, volume->class->name);
    const char *name = guest ? guest->name : volume->class->name;
    const StorageClass *present = map_get(snapshot->storage_classes, name);
    return text_equal(volume->pv->class_name, name) && (!present || present->mapped_from.count == 0);
}

const char *mapping_reason_to_withdraw(const Planner *planner, const Volume *volume)
{
    const Snapshot *snapshot = planner->snapshot;
    const Pv *pv = volume->pv;
    const StorageClass *storage_class = NULL;
    if (snapshot->stop.reason)
        return NULL; /* the StorageClasses may be unread */

    if (class_exposure(snapshot, volume->class, &storage_class) == EXPOSURE_AWAITED &&
        is_as_awaited(snapshot, volume))
        return NULL;
    if (!storage_class || !text_equal(storage_class->meta.name, pv->class_name))
        return "it is no longer configured for that StorageClass";

    return !volume->record->used && class_settings_changed(volume, storage_class)
               ? "its StorageClass has changed"
               : NULL;
}
